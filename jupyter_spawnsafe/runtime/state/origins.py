"""Where modules come from. The user's own, beside the notebook, are as much part of its state as its globals."""

from __future__ import annotations

import os
import sys
import time
from functools import lru_cache
from types import FunctionType

from jupyter_spawnsafe.runtime import codes, hooks, namespace, streams
from jupyter_spawnsafe.runtime.reducers import instances

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import CodeType, ModuleType
    from typing import Any

_STANDARD = os.path.dirname(os.__file__) + os.sep
_NOT_THE_USER_S = ("__main__", "__mp_main__", "jupyter_spawnsafe", "sitecustomize", "usercustomize")
_RECENTLY = time.time() - 24 * 3600

inherited_scan = b""
"""In a worker, what the parent found in the notebook's code."""


def _file(module: object) -> str | None:
    file = (instances.attributes(module) or {}).get("__file__") if namespace.is_module(module) else None
    return file if type(file) is str else None


@lru_cache(maxsize=None)  # noqa: UP033
def _is_local(name: str, file: str) -> bool:
    if not file.endswith(".py") or name.partition(".")[0] in _NOT_THE_USER_S or file.startswith(_STANDARD):
        return False
    return "site-packages" not in file and "dist-packages" not in file and os.path.isabs(file)


def is_installed(name: str) -> bool:
    if name not in sys.modules or name.partition(".")[0] in _NOT_THE_USER_S:
        return False
    file = _file(sys.modules[name])
    return name in sys.builtin_module_names if file is None else not _is_local(name, file)


def local_modules() -> dict[str, ModuleType]:
    found = list(sys.modules.items())
    return {
        name: module
        for name, module in found
        if (file := _file(module)) and _is_local(name, file) and _is_loaded(module)
    }


def _is_loaded(module: object) -> bool:
    return type(module).__name__ != "_LazyModule"


def functions_of(module: ModuleType) -> list[FunctionType]:
    """The functions and methods that a module defines."""
    scope = vars(module)
    values = list(scope.values())
    values += [member for value in values if namespace.is_class(value) for member in vars(value).values()]
    values = [value.__func__ if type(value) in (classmethod, staticmethod) else value for value in values]
    return [value for value in values if type(value) is FunctionType and value.__globals__ is scope]


def is_stale(module: ModuleType) -> bool:
    """Whether importing its file now would give other code, or nothing."""
    file = str(_file(module))
    try:
        status = os.stat(file)
    except OSError:
        return not os.path.isfile(getattr(vars(module).get("__loader__"), "archive", ""))
    if status.st_mtime < _RECENTLY or type(vars(module).get("__loader__")).__name__ != "SourceFileLoader":
        return False
    on_disk = _compiled(file, status.st_mtime_ns, status.st_size)
    own = [function.__code__ for function in functions_of(module)]
    return any(code.co_filename == file and code not in on_disk for code in own)


@lru_cache(maxsize=1024)
def _compiled(file: str, *version: int) -> set[CodeType]:
    try:
        with open(file, "rb") as source:
            return set(codes.nested(compile(source.read(), file, "exec", dont_inherit=True)))
    except (OSError, SyntaxError, ValueError):
        return set()


class _Finder:
    """Finds the user's modules where the parent did, and runs them without printing again what it printed."""

    def __init__(self, locations: dict[str, str]) -> None:
        self._locations = locations

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._locations or target is not None or not os.path.isfile(self._locations[name]):
            return None
        from importlib.util import spec_from_file_location

        spec = spec_from_file_location(name, self._locations[name])
        if spec is not None:
            spec.loader = hooks.Loader(spec.loader, streams.muted)  # type: ignore[assignment]
        return spec


def inherit(locations: dict[str, str], scan: bytes) -> None:
    global inherited_scan
    inherited_scan = scan
    if locations:
        sys.meta_path.insert(sum(type(finder) is hooks.ImportWatcher for finder in sys.meta_path), _Finder(locations))
