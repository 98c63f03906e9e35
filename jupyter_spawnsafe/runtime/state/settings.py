"""Settings that are made by calls. Each row says how to read one in the parent and how to make it in a worker."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from jupyter_spawnsafe.runtime import internals, streams
from jupyter_spawnsafe.runtime.state import originals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jupyter_spawnsafe.runtime.state.originals import Change

# The module, its function that reads the setting, and the one that takes what that returns.
_PAIRS = (
    ("sys", "getrecursionlimit", "setrecursionlimit"),
    ("sys", "get_int_max_str_digits", "set_int_max_str_digits"),
    ("csv", "field_size_limit", "field_size_limit"),
    ("socket", "getdefaulttimeout", "setdefaulttimeout"),
    ("decimal", "getcontext", "setcontext"),
    ("calendar", "firstweekday", "setfirstweekday"),
    ("numpy.random", "get_bit_generator", "set_bit_generator"),
    ("numpy.random", "get_state", "set_state"),
    ("torch", "get_rng_state", "set_rng_state"),
    ("torch", "get_default_dtype", "set_default_dtype"),
    ("torch", "get_num_threads", "set_num_threads"),
    ("torch", "is_grad_enabled", "set_grad_enabled"),
    ("torch", "get_deterministic_debug_mode", "set_deterministic_debug_mode"),
    ("torch", "get_float32_matmul_precision", "set_float32_matmul_precision"),
    ("torch", "is_anomaly_enabled", "set_anomaly_enabled"),
    ("torch.multiprocessing", "get_sharing_strategy", "set_sharing_strategy"),
    ("torchvision", "get_image_backend", "set_image_backend"),
    ("cv2", "getNumThreads", "setNumThreads"),
)
# The same, where the setting is a dictionary of keywords.
_KEYWORDS = (
    ("numpy", "get_printoptions", "set_printoptions"),
    ("numpy", "geterr", "seterr"),
    ("sklearn", "get_config", "set_config"),
)


def _set_pair(module: Any, setting: tuple[str, str, object]) -> None:
    getter, setter, value = setting
    # Some setters do more than set: they start threads, or import a compiler.
    if type(value) not in (bool, int, str) or getattr(module, getter)() != value:
        getattr(module, setter)(value)


def _set_keywords(module: Any, setting: tuple[str, dict[str, Any]]) -> None:
    getattr(module, setting[0])(**setting[1])


def _get_redirections(_: Any) -> dict[str, object]:
    return {name: stream for name in streams.NAMES if streams.is_redirection(stream := getattr(sys, name))}


def _set_attributes(module: Any, values: dict[str, object]) -> None:
    vars(module).update(values)


def _get_umask(_: Any) -> tuple[int] | None:
    """There is no way to read it without setting it, but on Linux."""
    with suppress(OSError, StopIteration), open("/proc/self/status") as status:
        return (next(int(line.split()[1], 8) for line in status if line.startswith("Umask:")),)
    return None


def _set_umask(_: Any, mask: tuple[int]) -> None:
    os.umask(*mask)


def _get_signals(signal: Any) -> dict[int, Any]:
    handlers = {int(number): signal.getsignal(number) for number in signal.valid_signals()}
    return {number: handler for number, handler in handlers.items() if _is_notebook_s(handler)}


def _set_signals(_: Any, handlers: dict[int, Any]) -> None:
    import signal

    for number, handler in handlers.items():
        signal.signal(number, handler)


def _is_notebook_s(value: object) -> bool:
    from jupyter_spawnsafe.runtime.state.assignments import is_notebook_s

    return is_notebook_s(value)


def _set_locale(locale: Any, name: str) -> None:
    if locale.setlocale(locale.LC_ALL) != name:
        locale.setlocale(locale.LC_ALL, name)


def _get_filters(warnings: Any) -> tuple[list[tuple[Any, ...]]]:
    """A library's category goes as its name, so that a filter does not make every worker import the library."""

    def portable(category: type) -> object:
        at_hand = category.__module__ in ("builtins", "__main__")
        return category if at_hand else (category.__module__, category.__qualname__)

    return ([(action, text, portable(category), *rest) for action, text, category, *rest in warnings.filters],)


class _NamedCategory(type):
    def __subclasscheck__(cls, other: type) -> bool:
        return any((each.__module__, each.__qualname__) == (cls.__module__, cls.__name__) for each in other.__mro__)


def _set_filters(warnings: Any, value: tuple[list[tuple[Any, ...]]]) -> None:
    warnings.resetwarnings()
    for action, text, category, *rest in value[0]:
        if type(category) is tuple:
            category = _NamedCategory(category[1], (Warning,), {"__module__": category[0]})
        warnings.filters.append((action, text, category, *rest))


def _get_reducers(_: Any) -> dict[type, Any]:
    return {cls: reducer for cls, reducer in internals.registered_reducers().items() if _is_notebook_s(reducer)}


def _set_reducers(_: Any, reducers: dict[type, Any]) -> None:
    internals.registered_reducers().update(reducers)


def _get_mime_types(mimetypes: Any) -> dict[str, str] | None:
    return dict(mimetypes.types_map) if mimetypes.inited else None


def _set_mime_types(mimetypes: Any, types: dict[str, str]) -> None:
    mimetypes.init()
    for extension, name in types.items() - mimetypes.types_map.items():
        mimetypes.add_type(name, extension)


def _get_dialects(csv: Any) -> dict[str, dict[str, Any]]:
    fields = ("delimiter", "doublequote", "escapechar", "lineterminator", "quotechar", "quoting", "skipinitialspace")
    names = set(csv.list_dialects()) - {"excel", "excel-tab", "unix"}
    return {name: {field: getattr(csv.get_dialect(name), field) for field in (*fields, "strict")} for name in names}


def _set_dialects(csv: Any, dialects: dict[str, dict[str, Any]]) -> None:
    for name, fields in dialects.items():
        csv.register_dialect(name, **fields)


def _set_torch_printing(torch: Any, values: dict[str, Any]) -> None:
    torch.set_printoptions(**values)


def _set_pandas(pandas: Any, values: dict[str, Any]) -> None:
    for key, value in values.items():
        pandas.set_option(key, value)


def _get_style(matplotlib: Any) -> dict[str, Any]:
    values, originally = dict.items(matplotlib.rcParams), dict(dict.items(matplotlib.rcParamsOrig))
    changed = {key: value for key, value in values if originally.get(key) != value and key != "interactive"}
    if "inline" in str(changed.get("backend")) or type(changed.get("backend", "")) is not str:
        del changed["backend"]
    return changed


def _set_style(matplotlib: Any, values: dict[str, Any]) -> None:
    matplotlib.rcParams.update(values)


# The module, what it is, how to read it (nothing to send if that is false), and how to set it.
_OTHERS: tuple[tuple[str, str, Callable[[Any], Any], Callable[[Any, Any], None]], ...] = (
    ("sys", "the redirection of output", _get_redirections, _set_attributes),
    ("os", "the umask", _get_umask, _set_umask),
    ("signal", "the signal handlers", _get_signals, _set_signals),
    ("locale", "the locale", lambda locale: locale.setlocale(locale.LC_ALL), _set_locale),
    ("warnings", "the warning filters", _get_filters, _set_filters),
    ("multiprocessing.reduction", "the registered reducers", _get_reducers, _set_reducers),
    ("mimetypes", "the MIME types", _get_mime_types, _set_mime_types),
    ("csv", "the CSV dialects", _get_dialects, _set_dialects),
    ("torch", "torch's print options", internals.torch_print_options, _set_torch_printing),
    ("pandas", "pandas' options", internals.changed_pandas_options, _set_pandas),
    ("matplotlib", "matplotlib's rcParams", _get_style, _set_style),
)


def changes() -> list[Change]:
    """`random` is not here: fork reseeds it in every worker too."""
    found = []
    for name, getter, setter in _PAIRS:
        with suppress(KeyError, AttributeError):  # Not imported, or too old.
            value = getattr(sys.modules[name], getter)(**({"legacy": False} if getter == "get_state" else {}))
            found.append(originals.setting(name, f"{name}.{getter}()", _set_pair, (getter, setter, value)))
    for name, getter, setter in _KEYWORDS:
        with suppress(KeyError, AttributeError):
            value = getattr(sys.modules[name], getter)()
            found.append(originals.setting(name, f"{name}.{getter}()", _set_keywords, (setter, value)))
    for name, label, read, apply in _OTHERS:
        with suppress(KeyError, AttributeError):
            if value := read(sys.modules[name]):
                found.append(originals.setting("sys" if name == "signal" else name, label, apply, value))
    return found
