"""Lazy imports (Python 3.15). One that has not run stays lazy, and runs in the process that first uses it."""

from __future__ import annotations

import sys

from jupyter_spawnsafe.objects.contents import instance_dict, is_lazy_import
from jupyter_spawnsafe.runtime.pickling.base import identity
from jupyter_spawnsafe.runtime.process import cpython_layout
from jupyter_spawnsafe.runtime.process.main_namespace import ABSENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import BasePickler


def reduce(pickler: BasePickler, proxy: object) -> Any:
    module, has_from, attributes = cpython_layout.lazy_import_parts(proxy)
    package = module.partition(".")[0]
    if module in sys.modules:
        value = _already_imported(module if has_from else package, attributes)
        if value is not ABSENT:  # The receiver could not tell from a name that it will need this.
            return identity, (value,)
    # Code may reach through it any submodule that is imported here, or that would be on being read.
    submodules = [name for name in (*list(sys.modules), *pending_submodules()) if str(name).startswith(f"{package}.")]
    if has_from:
        return make, (f"lazy from {module} import {attributes[0]} as proxy", "proxy", submodules)
    if attributes:
        return make, (f"lazy import {module} as proxy", "proxy", submodules)
    return make, (f"lazy import {module}", package, submodules)


def _already_imported(module: str, attributes: list[str]) -> object:
    """What the import would give, if that can be read without running any code."""
    value: object = sys.modules.get(module, ABSENT)
    for attribute in attributes:
        value = (instance_dict(value) or {}).get(attribute, ABSENT)
    return ABSENT if is_lazy_import(value) else value


def make(statement: str, name: str, submodules: list[str]) -> object:
    add_pending_submodules(submodules)
    scope: dict[str, object] = {"__name__": "__main__"}
    exec(statement, scope)
    return scope[name]


def pending_submodules() -> list[str]:
    """After `lazy import a.b`, reading `a.b` imports it. The interpreter keeps that, and no global does."""
    pending: list[str] = list(getattr(sys, "lazy_modules", ()))
    return sorted(name for name in pending if "." in name and name not in sys.modules)


def add_pending_submodules(names: list[str]) -> None:
    """Python allows a lazy import only at the top level of a module."""
    exec("for name in names: __lazy_import__(name, globals())", {"__name__": "__main__", "names": names})
