"""Functions by value. Their globals are never copied with them: they use the receiver's real module."""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import import_module
from types import CellType, FunctionType

from jupyter_spawnsafe.runtime import codes, namespace, peers
from jupyter_spawnsafe.runtime.reducers.calls import Call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from jupyter_spawnsafe.runtime.pickler import Pickler


def reduce(pickler: Pickler, function: FunctionType, token: str | None, public: str | None) -> Any:
    """`public` is its name in the notebook, if a receiver that has its own version of it should use that."""
    code, scope = function.__code__, function.__globals__
    packed = codes.pack(code)
    attributes = _attributes(function)
    home = None
    if scope is namespace.current():
        names = packed.names
        if "__annotations__" in attributes:
            names |= quoted_names(attributes["__annotations__"])
        carried = pickler.globals_for(packed, names)
    else:
        home = pickler.scope(scope)
        carried = None
        if type(home) is Call:
            every = codes.EVERY_NAME in packed.names
            names = frozenset(scope) - {"__builtins__"} if every else packed.names
            carried = Call(_update, home, {name: scope[name] for name in names if name in scope})
    arguments = (packed.data, home, function.__closure__, function.__qualname__, token, public)
    if not (attributes or carried or public):
        return _make, arguments
    return _make, arguments, (attributes, public, carried), None, None, _fill


def _attributes(function: FunctionType) -> dict[str, Any]:
    """Those that a new function with this code would not have."""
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
    if found := annotations_of(function):
        attributes["__annotations__"] = found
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
                if type(inner := cell.cell_contents) is FunctionType and inner not in seen:
                    seen.add(inner)
                    wrappers.append(inner)
    return any(wrapper.__qualname__ == name for wrapper in wrappers)


def bound_definitions() -> list[FunctionType]:
    found = list(namespace.current().items())
    return [value for name, value in found if type(value) is FunctionType and acts_as_a_definition(name, value)]


def annotations_of(definition: Any) -> dict[str, Any]:
    try:
        found: dict[str, Any] = definition.__annotations__
    except Exception:
        if sys.version_info < (3, 14):
            raise
        # They are evaluated on first use, and may name what does not exist.
        annotationlib = import_module("annotationlib")
        found = annotationlib.get_annotations(definition, format=annotationlib.Format.STRING)
    return found


def quoted_names(annotations: object) -> frozenset[str]:
    """The globals that `typing.get_type_hints` would look up."""
    texts = annotations.values() if type(annotations) is dict else ()
    return frozenset(name for text in texts if type(text) is str for name in codes.identifiers(text))


def _make(
    data: bytes,
    home: ModuleType | None,
    closure: tuple[CellType, ...] | None,
    qualname: str,
    token: str | None,
    public: str | None,
) -> Any:
    if public and (own := namespace.own_definition(public)) is not namespace.ABSENT:
        return own
    if token and (known := peers.registered(token)):
        return known
    code, names = codes.unpack(data)
    if home is None:
        namespace.provide(names)
    function = FunctionType(code, namespace.current() if home is None else vars(home), None, None, closure)
    function.__qualname__ = qualname
    if token:
        peers.register(token, function)
    return function


def _fill(function: FunctionType, state: tuple[dict[str, Any], str | None, object]) -> None:
    attributes, public, _ = state
    if public and namespace.own_definition(public) is function:
        return
    for name, value in attributes.items():
        setattr(function, name, value)
    if public and "." not in public:
        namespace.lend(public, function)


def _update(home: ModuleType, values: dict[str, Any]) -> None:
    vars(home).update(values)


def reduce_cell(pickler: Pickler, cell: CellType) -> Any:
    """A cell is an object of its own, so closures that share a variable go on sharing it."""
    try:
        return _make_cell, (), (cell.cell_contents,), None, None, _fill_cell
    except ValueError:
        return _make_cell, ()


def _make_cell() -> CellType:
    return CellType()


def _fill_cell(cell: CellType, state: tuple[object]) -> None:
    (cell.cell_contents,) = state
