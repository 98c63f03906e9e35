"""Modules: by name if they are in `sys.modules`, where a worker has the same or a shell, and otherwise by value."""

from __future__ import annotations

import sys
from importlib import import_module

from jupyter_spawnsafe.objects.contents import instance_dict
from jupyter_spawnsafe.runtime.pickling.base import identity, update_attributes
from jupyter_spawnsafe.runtime.process import main_namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from types import ModuleType
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import BasePickler

_SET_BY_IMPORT = ("__builtins__", "__spec__", "__loader__")


def reduce(pickler: BasePickler, module: ModuleType) -> Any:
    scope = instance_dict(module) or {}
    if scope is main_namespace.current():
        pickler.note_module("__main__")
        return import_module, ("__main__",)
    name = scope.get("__name__")
    if sys.modules.get(name) is not module:  # type: ignore[arg-type]
        name = next((key for key, value in list(sys.modules.items()) if value is module), None)
    if name is not None:
        pickler.note_module(name)
        return import_module, (name,)
    content = {key: value for key, value in scope.items() if key not in _SET_BY_IMPORT}
    return identity, (pickler.module_copy(scope),), content, None, None, update_attributes


def submodules(package: str, attributes: Collection[str]) -> list[str]:
    """The imported submodules that code with these attribute names may reach from a package."""
    candidates = [f"{package}.{attribute}" for attribute in attributes]
    found = []
    for name in sorted(name for name in candidates if sys.modules.get(name) is not None):
        found += [name, *submodules(name, attributes)]
    return found
