"""Modules: by name where the receiver can import the same one, and by value otherwise."""

from __future__ import annotations

import sys
from importlib import import_module

from jupyter_spawnsafe.runtime import namespace
from jupyter_spawnsafe.runtime.reducers.calls import first

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from types import ModuleType
    from typing import Any

    from jupyter_spawnsafe.runtime.pickler import Pickler

_OF_THE_IMPORT = ("__builtins__", "__spec__", "__loader__")


def reduce(pickler: Pickler, module: ModuleType) -> Any:
    scope = vars(module)
    if scope is namespace.current():
        pickler.note_module("__main__")
        return import_module, ("__main__",)
    name = scope.get("__name__")
    if sys.modules.get(name) is not module:  # type: ignore[arg-type]
        name = next((key for key, value in list(sys.modules.items()) if value is module), None)
    if name is not None and pickler.can_name(name, ""):
        pickler.note_module(name)
        return import_module, (name,)
    content = {key: value for key, value in scope.items() if key not in _OF_THE_IMPORT}
    return first, (pickler.private_scope(scope),), content, None, None, _fill


def _fill(module: ModuleType, content: dict[str, Any]) -> None:
    vars(module).update(content)


def submodules(package: str, attributes: Collection[str]) -> list[str]:
    """The imported submodules that code with these attribute names may reach from a package."""
    found = [name for attribute in attributes if sys.modules.get(name := f"{package}.{attribute}") is not None]
    return [inner for name in sorted(found) for inner in (name, *submodules(name, attributes))]
