"""Functions by value. Their globals are never copied with them: they use the receiver's real module."""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import import_module
from types import CellType, FunctionType

from jupyter_spawnsafe.objects.contents import instance_dict
from jupyter_spawnsafe.runtime.pickling.base import Call, update_attributes
from jupyter_spawnsafe.runtime.process import code_objects, main_namespace
from jupyter_spawnsafe.runtime.process.peers import tokens

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import BasePickler


def reduce(pickler: BasePickler, function: FunctionType, token: str | None, global_name: str | None) -> Any:
    """Reduce a function. A receiver that has its own under `global_name` uses that instead."""
    scope = function.__globals__
    packed = code_objects.pack(function.__code__)
    attributes = _attributes(function)
    module = None  # Stands for the receiver's `__main__`.
    carried = None
    names = packed.names
    if "__annotations__" in attributes:
        names |= quoted_names(attributes["__annotations__"])
    pickler.note_code(scope, packed, names)
    if scope is main_namespace.current():
        carried = pickler.carry_globals(packed, names)
    else:
        module = pickler.module_of(scope)
        if type(module) is Call:  # The receiver has no such module, so it gets an empty one.
            carried = Call(update_attributes, module, _globals_read(scope, packed.names))
    arguments = (packed.data, module, function.__closure__, function.__qualname__, token, global_name)
    if not (attributes or carried or global_name):
        return _make, arguments
    return _make, arguments, (attributes, global_name, carried), None, None, _fill


def _globals_read(scope: dict[str, Any], names: frozenset[str]) -> dict[str, Any]:
    if code_objects.EVERY_NAME in names:
        names = frozenset(scope) - {"__builtins__"}
    return {name: scope[name] for name in names if name in scope}


def _attributes(function: FunctionType) -> dict[str, Any]:
    """The attributes that a new function with the same code would not have."""
    attributes: dict[str, Any] = {}
    if function.__name__ != function.__code__.co_name:
        attributes["__name__"] = function.__name__
    if function.__module__ != function.__globals__.get("__name__"):
        attributes["__module__"] = function.__module__
    if function.__doc__ is not None:
        attributes["__doc__"] = function.__doc__
    if function.__defaults__:
        attributes["__defaults__"] = function.__defaults__
    if function.__kwdefaults__:
        attributes["__kwdefaults__"] = function.__kwdefaults__
    if function.__dict__:
        attributes["__dict__"] = function.__dict__
    annotations = annotations_of(function)
    if annotations:
        attributes["__annotations__"] = annotations
    if sys.version_info >= (3, 12) and function.__type_params__:
        attributes["__type_params__"] = function.__type_params__
    return attributes


def acts_as_a_definition(name: str, function: FunctionType) -> bool:
    """Whether a message may refer to the receiver's own copy of this global, as it would to a `def`.

    A decorator's wrapper may. Any other closure is data: it goes afresh, and may share objects with the message.
    """
    if not (function.__closure__ or function.__defaults__ or function.__kwdefaults__):
        return True
    wrappers, seen = [function], {function}
    for wrapper in wrappers:
        for cell in wrapper.__closure__ or ():
            with suppress(ValueError):  # It is empty.
                inner = cell.cell_contents
                if type(inner) is FunctionType and inner not in seen:
                    seen.add(inner)
                    wrappers.append(inner)
    return any(wrapper.__qualname__ == name for wrapper in wrappers)


def global_definitions() -> list[FunctionType]:
    """The functions among the globals that act as definitions."""
    found = list(main_namespace.current().items())
    return [value for name, value in found if type(value) is FunctionType and acts_as_a_definition(name, value)]


def annotations_of(definition: Any) -> dict[str, Any]:
    try:
        found: dict[str, Any] = definition.__annotations__
    except Exception:
        if sys.version_info < (3, 14):
            raise
        # Annotations are evaluated on first use, and may name what does not exist.
        annotationlib = import_module("annotationlib")
        found = annotationlib.get_annotations(definition, format=annotationlib.Format.STRING)
    return found


def quoted_names(annotations: object) -> frozenset[str]:
    """The globals that `typing.get_type_hints` would look up."""
    texts = annotations.values() if type(annotations) is dict else ()
    return frozenset(name for text in texts if type(text) is str for name in code_objects.identifiers(text))


def _make(
    data: bytes,
    module: ModuleType | None,
    closure: tuple[CellType, ...] | None,
    qualname: str,
    token: str | None,
    global_name: str | None,
) -> Any:
    if global_name:
        own = main_namespace.own_definition(global_name)
        if own is not main_namespace.ABSENT:
            return own
    if token:
        known = tokens.definition(token)
        if known is not None:
            return known
    code, names = code_objects.unpack(data)
    if module is None:
        main_namespace.provide(names)
        scope = main_namespace.current()
    else:
        scope = instance_dict(module) or {}
        main_namespace.provide([main_namespace.key_of(scope["__name__"], name) for name in names])
    function = FunctionType(code, scope, None, None, closure)
    function.__qualname__ = qualname
    if token:
        tokens.register(token, function)
    return function


def _fill(function: FunctionType, state: tuple[dict[str, Any], str | None, object]) -> None:
    attributes, global_name, _ = state
    if global_name and main_namespace.own_definition(global_name) is function:
        return
    for name, value in attributes.items():
        setattr(function, name, value)
    if global_name and "." not in global_name:
        main_namespace.borrow(global_name, function)


def reduce_cell(pickler: BasePickler, cell: CellType) -> Any:
    """Reduce a cell as an object of its own, so that closures that share a variable go on sharing it."""
    try:
        return _make_cell, (), (cell.cell_contents,), None, None, _fill_cell
    except ValueError:  # It is empty.
        return _make_cell, ()


def _make_cell() -> CellType:
    return CellType()


def _fill_cell(cell: CellType, state: tuple[object]) -> None:
    (cell.cell_contents,) = state
