"""Tell the user's own modules from installed ones. Their data is as much the notebook's state as its globals are."""

from __future__ import annotations

import os
import sys
import time
from functools import cache, lru_cache
from types import FunctionType

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import instance_dict, is_class, is_module
from jupyter_spawnsafe.objects.patching import ContextLoader, ImportWatcher
from jupyter_spawnsafe.runtime.process import code_objects, streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import CodeType, ModuleType
    from typing import Any

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_NEITHER = ("__main__", "__mp_main__", "jupyter_spawnsafe", "sitecustomize", "usercustomize")
_RECENTLY = time.time() - 24 * 3600  # A file that is older is taken to be as it was imported.


def _file(module: object) -> str | None:
    if not is_module(module):
        return None
    file = (instance_dict(module) or {}).get("__file__")
    return file if type(file) is str else None


@cache
def _is_local(name: str, file: str) -> bool:
    if not file.endswith(".py") or name.partition(".")[0] in _NEITHER or file.startswith(_STANDARD_LIBRARY):
        return False
    return "site-packages" not in file and "dist-packages" not in file and os.path.isabs(file)


def is_installed(name: str) -> bool:
    """Whether this imported module is of the standard library or of an installed package."""
    if name not in sys.modules or name.partition(".")[0] in _NEITHER:
        return False
    file = _file(sys.modules[name])
    if file is None:
        return name in sys.builtin_module_names
    return not _is_local(name, file)


def local_modules() -> dict[str, ModuleType]:
    """The user's own modules that have been run, by name."""
    found = {}
    for name, module in list(sys.modules.items()):
        file = _file(module)
        if file and _is_local(name, file) and not private.is_lazy_module(module):
            found[name] = module
    return found


def functions_of(module: ModuleType) -> list[FunctionType]:
    """The functions and methods that a module defines."""
    scope = vars(module)
    values = list(scope.values())
    values += [member for value in values if is_class(value) for member in vars(value).values()]
    values = [value.__func__ if type(value) in (classmethod, staticmethod) else value for value in values]
    return [value for value in values if type(value) is FunctionType and value.__globals__ is scope]


def is_stale(module: ModuleType) -> bool:
    """Whether importing a module's file now would give other code, or nothing."""
    file = str(_file(module))
    loader = vars(module).get("__loader__")
    try:
        status = os.stat(file)
    except OSError:
        return not os.path.isfile(getattr(loader, "archive", ""))
    if status.st_mtime < _RECENTLY or type(loader).__name__ != "SourceFileLoader":
        return False
    on_disk = _compiled(file, status.st_mtime_ns, status.st_size)
    in_memory = [function.__code__ for function in functions_of(module)]
    return any(code.co_filename == file and code not in on_disk for code in in_memory)


@lru_cache(maxsize=1024)
def _compiled(file: str, *version: int) -> set[CodeType]:
    """All the code objects of a file. `version` is there for the cache."""
    try:
        with open(file, "rb") as source:
            return set(code_objects.nested(compile(source.read(), file, "exec", dont_inherit=True)))
    except (OSError, SyntaxError, ValueError):
        return set()


class _Finder:
    def __init__(self, locations: dict[str, str]) -> None:
        self._locations = locations

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._locations or target is not None or not os.path.isfile(self._locations[name]):
            return None
        from importlib.util import spec_from_file_location

        spec = spec_from_file_location(name, self._locations[name])
        if spec is not None:
            spec.loader = ContextLoader(spec.loader, streams.muted)  # type: ignore[assignment]
        return spec


def import_from(locations: dict[str, str]) -> None:
    """In a worker: find the user's modules in the parent's files, and do not print again what they printed there."""
    after_watchers = sum(type(finder) is ImportWatcher for finder in sys.meta_path)
    sys.meta_path.insert(after_watchers, _Finder(locations))
