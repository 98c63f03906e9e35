"""In a worker: the user's own modules, which are never run again. Each starts as a shell, and thaws as it is read."""

from __future__ import annotations

import builtins
import os
import sys
from importlib import machinery
from types import ModuleType

from jupyter_spawnsafe.runtime.process.code_objects import EVERY_NAME
from jupyter_spawnsafe.runtime.process.main_namespace import key_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

    from jupyter_spawnsafe.runtime.snapshot.format import ModuleEntry

_read = ModuleType.__getattribute__


def install(entry: ModuleEntry, frozen: set[str], thaw: Callable[[Iterable[str]], bool]) -> dict[str, Any]:
    """Put a shell in `sys.modules`, and return its globals.

    `frozen` has the names that were sent. `thaw` loads the entries with some keys, and says whether it could load all.
    """

    def wake(shell: ModuleType, name: str) -> None:
        scope = _read(shell, "__dict__")
        has_own_class = "__class__" in frozen and not name.startswith("__")
        if name == "__dict__" or has_own_class:
            if thaw([key_of(entry.name, EVERY_NAME)]):
                frozen.clear()
        elif name in frozen and name != "__class__":
            if thaw([key_of(entry.name, name)]):
                frozen.discard(name)
        elif "__getattr__" in frozen and name not in scope:
            wake(shell, "__getattr__")
        if not frozen:
            shell.__class__ = scope.pop("__class__", ModuleType)

    def get(shell: ModuleType, name: str) -> Any:
        if name in frozen or name not in scope:
            wake(shell, name)
            if type(shell) is not cls:
                return getattr(shell, name)
        return _read(shell, name)

    def delete(shell: ModuleType, name: str) -> None:
        wake(shell, name)
        ModuleType.__delattr__(shell, name)

    cls = type("module", (ModuleType,), {"__getattribute__": get, "__delattr__": delete, "__slots__": ()})
    shell = cls(entry.name)
    scope: dict[str, Any] = _read(shell, "__dict__")
    scope.update(entry.attributes, __builtins__=vars(builtins))
    if entry.has_spec:
        spec = _spec(entry.name, scope)
        scope.update(__spec__=spec, __loader__=spec.loader)
    for name in (entry.name, *entry.aliases):
        sys.modules[name] = shell
    return scope


def _spec(name: str, scope: dict[str, Any]) -> machinery.ModuleSpec:
    """What `importlib.resources`, `inspect` and `reload` ask of a module."""
    file = scope.get("__file__")
    spec = machinery.ModuleSpec(name, _loader(name, file) if file else None, origin=file)
    spec.has_location = bool(file)
    spec.submodule_search_locations = scope.get("__path__")
    return spec


def _loader(name: str, file: str) -> Any:
    folder = os.path.dirname(file)
    if os.path.basename(file).startswith("__init__."):
        folder = os.path.dirname(folder)
    if not os.path.isdir(folder):
        import zipimport

        try:
            return zipimport.zipimporter(folder)
        except zipimport.ZipImportError:  # It is no archive, but a folder that has been deleted.
            pass
    if file.endswith(".pyc"):
        return machinery.SourcelessFileLoader(name, file)
    return machinery.SourceFileLoader(name, file)
