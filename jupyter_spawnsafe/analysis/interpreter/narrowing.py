"""What a passed test tells of a variable. Registries pick a class from all of a module's members with `issubclass`."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.values.abstract import (
    UNKNOWN,
    Bound,
    Class,
    Const,
    External,
    Function,
    Instance,
    Module,
    Obj,
    Values,
)

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter


def narrow(run: Interpreter, test: ast.expr) -> None:
    """Drop the values of a function's variable with which the test would have failed."""
    if not run.imports.finder.in_project:
        return
    match test:
        case ast.BoolOp(op=ast.And(), values=tests):
            for each in tests:
                narrow(run, each)
        case ast.Call(func=ast.Name(id="issubclass"), args=[ast.Name(id=name), base]):
            if frame := run.frame.owner_of(name):
                bases = run.expressions.value(base) if isinstance(base, ast.Name | ast.Attribute) else UNKNOWN
                kept = tuple(obj for obj in frame.attrs.get(name, ()) if _may_derive(obj, bases))
                run.heap.write(frame.attrs, name, kept or UNKNOWN)


def _may_derive(obj: Obj, bases: Values) -> bool:
    if isinstance(obj, Function | Bound | Module | Const) or (isinstance(obj, Instance) and obj.kind != "object"):
        return False
    if not all(isinstance(base, Class) and not _has_virtual_subclasses(base) for base in bases):
        return True
    if isinstance(obj, Class):
        return any(base in obj.lineage for base in bases)
    return not isinstance(obj, External)


def _has_virtual_subclasses(cls: Class) -> bool:
    """Whether it has a hook for that, or was given a class, as by `register`."""
    has_hook = any("__subclasshook__" in ancestor.attrs for ancestor in cls.lineage)
    return has_hook or bool(cls.retained) or any(isinstance(metaclass, Class) for metaclass in cls.metaclass)
