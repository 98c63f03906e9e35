"""Settings that are made by calls: those of the standard library, and the common shapes that adapters use too.

`random` is not here, because fork reseeds it in every worker too.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import is_module
from jupyter_spawnsafe.runtime.errors import describe, warn
from jupyter_spawnsafe.runtime.pickling import changes
from jupyter_spawnsafe.runtime.pickling.base import update_attributes
from jupyter_spawnsafe.runtime.process import streams, tables
from jupyter_spawnsafe.runtime.process.tables import Setting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.changes import Change

_LEFT_TO_THE_PROCESS = """abc asyncio atexit builtins concurrent dataclasses faulthandler functools gc importlib
    linecache locale logging mimetypes nt os posix random resource signal subprocess threading tracemalloc typing
    unittest warnings"""
_STOCK_DIALECTS = {"excel", "excel-tab", "unix"}
_DIALECT_FIELDS = "delimiter doublequote escapechar lineterminator quotechar quoting skipinitialspace strict"


carried_calls = {
    # A spawned process inherits these, or they are rows below, or they mean nothing to a forked worker either.
    *(f"{module}.*" for module in _LEFT_TO_THE_PROCESS.split()),
    *("socket.setdefaulttimeout", "decimal.setcontext", "csv.register_dialect", "sys.setrecursionlimit"),
}
"""Calls that need no comparison and no warning, since what they set arrives in another way, or need not.

Each is a package, a dot, and the name of a function or a global in any of its modules; or a module and ".*".
"""


def is_carried(module: str, name: str) -> bool:
    steps = module.split(".")
    if f"{steps[0]}.{name}" in carried_calls:
        return True
    return any(f"{'.'.join(steps[:count])}.*" in carried_calls for count in range(1, len(steps) + 1))


def _note_carried(module: str, setter: str) -> None:
    carried_calls.add(f"{module.partition('.')[0]}.{setter}")


def _is_the_users(value: object) -> bool:
    from jupyter_spawnsafe.runtime.process.user_modules import holds_own_code

    return holds_own_code(value)


def read_all() -> list[Change]:
    """The changes that repeat each setting of each imported module. One that cannot be read draws a warning."""
    found = []
    for setting in (*_STANDARD, *tables.settings):
        module = sys.modules.get(setting.module)
        if not is_module(module):
            continue
        try:
            value = setting.read(module)
        except Exception as error:
            if _is_the_library(setting.module):
                warn(f"workers will not see {setting.label}, which cannot be read in this release ({describe(error)})")
            continue
        if value:
            found.append(changes.setting(setting.module, setting.label, setting.apply, value))
    return found


def _is_the_library(name: str) -> bool:
    """Whether a module is ready, and not a file or a stub of the user's that has a library's name."""
    from jupyter_spawnsafe.runtime.process.user_modules import is_installed

    module = sys.modules[name]
    is_in_a_package = "." in name or "__path__" in vars(module)  # Those of `pip install --target` look local.
    return (is_in_a_package or is_installed(name)) and not private.is_being_imported(module)


def value_setting(module: str, getter: str, setter: str, *, is_recent: bool = False, **keywords: object) -> Setting:
    """A setting whose `setter` takes what `getter(**keywords)` returns. Older releases lack one that `is_recent`."""

    def read(library: Any) -> tuple[str, str, object] | None:
        if is_recent and not hasattr(library, getter) and not hasattr(library, setter):
            return None
        return getter, setter, getattr(library, getter)(**keywords)

    _note_carried(module, setter)
    return Setting(module, f"{module}.{getter}()", read, _set_value)


def _set_value(module: Any, setting: tuple[str, str, object]) -> None:
    getter, setter, value = setting
    # Some setters do more than set: they start threads, or import a compiler.
    if type(value) not in (bool, int, str) or getattr(module, getter)() != value:
        getattr(module, setter)(value)


def keywords_setting(module: str, getter: str, setter: str) -> Setting:
    """A setting whose `getter` returns a dictionary, which its `setter` takes as keywords."""

    def read(library: Any) -> tuple[str, dict[str, Any]]:
        return setter, getattr(library, getter)()

    _note_carried(module, setter)
    return Setting(module, f"{module}.{getter}()", read, _set_keywords)


def _set_keywords(module: Any, setting: tuple[str, dict[str, Any]]) -> None:
    setter, keywords = setting
    getattr(module, setter)(**keywords)


def _get_redirections(_: Any) -> dict[str, object]:
    return {name: getattr(sys, name) for name in streams.NAMES if streams.is_redirection(getattr(sys, name))}


def _get_umask(_: Any) -> tuple[int] | None:
    """The umask, in a tuple since it may be 0. Only Linux can tell it without setting it."""
    with suppress(OSError), open("/proc/self/status") as status:
        for line in status:
            if line.startswith("Umask:"):
                return (int(line.split()[1], 8),)
    return None


def _set_umask(_: Any, mask: tuple[int]) -> None:
    os.umask(*mask)


def _get_limits(_: Any) -> object:
    if "multiprocessing.forkserver" not in sys.modules or sys.platform == "win32":
        return None
    from jupyter_spawnsafe.runtime.library_state import limits

    return limits.read()


def _set_limits(_: Any, value: Any) -> None:
    from jupyter_spawnsafe.runtime.library_state import limits

    limits.apply(value)


def _get_signals(_: Any) -> dict[int, Any]:
    import signal

    handlers = {int(number): signal.getsignal(number) for number in signal.valid_signals()}
    return {number: handler for number, handler in handlers.items() if _is_the_users(handler)}


def _set_signals(_: Any, handlers: dict[int, Any]) -> None:
    import signal

    for number, handler in handlers.items():
        signal.signal(number, handler)


def _get_locale(locale: Any) -> Any:
    return locale.setlocale(locale.LC_ALL)


def _set_locale(locale: Any, name: str) -> None:
    if _get_locale(locale) != name:
        locale.setlocale(locale.LC_ALL, name)


def _get_filters(warnings: Any) -> tuple[list[tuple[Any, ...]]]:
    """The warning filters, in a tuple since there may be none."""
    filters = []
    for action, text, category, *rest in warnings.filters:
        if category.__module__ not in ("builtins", "__main__"):
            # It goes as its name, so that a filter does not make every worker import a library.
            category = (category.__module__, category.__qualname__)
        filters.append((action, text, category, *rest))
    return (filters,)


class _NamedCategory(type):
    """The class of a warning category that stands for the library's category with the same name."""

    def __subclasscheck__(cls, other: type) -> bool:
        return any((each.__module__, each.__qualname__) == (cls.__module__, cls.__name__) for each in other.__mro__)


def _set_filters(warnings: Any, value: tuple[list[tuple[Any, ...]]]) -> None:
    (filters,) = value
    warnings.resetwarnings()
    for action, text, category, *rest in filters:
        if type(category) is tuple:
            module, name = category
            category = _NamedCategory(name, (Warning,), {"__module__": module})
        warnings.filters.append((action, text, category, *rest))


def _get_reducers(_: Any) -> dict[type, Any]:
    return {cls: reducer for cls, reducer in private.registered_reducers().items() if _is_the_users(reducer)}


def _set_reducers(_: Any, reducers: dict[type, Any]) -> None:
    private.registered_reducers().update(reducers)


def _get_mime_types(mimetypes: Any) -> dict[str, str] | None:
    return dict(mimetypes.types_map) if mimetypes.inited else None


def _set_mime_types(mimetypes: Any, types: dict[str, str]) -> None:
    mimetypes.init()
    for extension, name in types.items() - mimetypes.types_map.items():
        mimetypes.add_type(name, extension)


def _get_dialects(csv: Any) -> dict[str, dict[str, Any]]:
    dialects = {}
    for name in set(csv.list_dialects()) - _STOCK_DIALECTS:
        dialect = csv.get_dialect(name)
        dialects[name] = {field: getattr(dialect, field) for field in _DIALECT_FIELDS.split()}
    return dialects


def _set_dialects(csv: Any, dialects: dict[str, dict[str, Any]]) -> None:
    for name, fields in dialects.items():
        csv.register_dialect(name, **fields)


def _get_lazy_submodules(_: Any) -> list[str]:
    from jupyter_spawnsafe.runtime.pickling.reducers import lazy_imports

    return lazy_imports.pending_submodules()


def _set_lazy_submodules(_: Any, names: list[str]) -> None:
    from jupyter_spawnsafe.runtime.pickling.reducers import lazy_imports

    lazy_imports.add_pending_submodules(names)


_STANDARD = (
    value_setting("sys", "getrecursionlimit", "setrecursionlimit"),
    value_setting("sys", "get_int_max_str_digits", "set_int_max_str_digits", is_recent=True),
    value_setting("csv", "field_size_limit", "field_size_limit"),
    value_setting("socket", "getdefaulttimeout", "setdefaulttimeout"),
    value_setting("decimal", "getcontext", "setcontext"),
    value_setting("calendar", "firstweekday", "setfirstweekday"),
    Setting("sys", "the redirection of output", _get_redirections, update_attributes),
    Setting("sys", "the lazy imports of submodules", _get_lazy_submodules, _set_lazy_submodules),
    Setting("os", "the umask", _get_umask, _set_umask),
    Setting("os", "the limits of the process", _get_limits, _set_limits),
    Setting("sys", "the signal handlers", _get_signals, _set_signals),  # They apply whether or not `signal` is used.
    Setting("locale", "the locale", _get_locale, _set_locale),
    Setting("warnings", "the warning filters", _get_filters, _set_filters),
    Setting("multiprocessing.reduction", "the registered reducers", _get_reducers, _set_reducers),
    Setting("mimetypes", "the MIME types", _get_mime_types, _set_mime_types),
    Setting("csv", "the CSV dialects", _get_dialects, _set_dialects),
)
