"""Classes by value: an empty shell, made without running any hook of the notebook, and then its attributes."""

from __future__ import annotations

import operator
import sys
import types
from abc import ABCMeta
from contextlib import contextmanager, suppress

from jupyter_spawnsafe.runtime import internals, namespace, peers
from jupyter_spawnsafe.runtime.reducers import functions
from jupyter_spawnsafe.runtime.reducers.calls import Call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from jupyter_spawnsafe.runtime.pickler import Pickler

_MADE_BY_PYTHON = (types.MemberDescriptorType, types.GetSetDescriptorType)
_METHODS = (types.FunctionType, classmethod, staticmethod, property)
_LAZY_ANNOTATIONS = ("__annotate__", "__annotate_func__", "__annotations_cache__")
_IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE

_unfilled: dict[int, type] = {}


def is_unfilled(cls: type) -> bool:
    return id(cls) in _unfilled


def is_native(cls: type) -> bool:
    """Whether C code, not a class statement, made this class."""
    return bool(cls.__flags__ & _IMMUTABLE) or type(vars(cls).get("__new__")) is types.BuiltinFunctionType


def reduce(pickler: Pickler, cls: type, public: str | None) -> Any:
    """`public` is its name in the notebook, if a receiver that has its own version of it should use that."""
    if is_native(cls):
        return _reduce_native(cls)
    if shape := internals.ctypes_array_shape(cls):
        return operator.mul, shape
    body = {name: value for name, value in vars(cls).items() if not _comes_with_shell(cls, name, value)}
    if sys.version_info >= (3, 14) and any(body.pop(name, None) for name in _LAZY_ANNOTATIONS):
        body["__annotations__"] = functions.annotations_of(cls)
    for name in _LAZY_ANNOTATIONS:
        body.pop(name, None)
    shell = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    if "__slots__" in body:
        shell["__slots__"] = _slots(cls)  # type: ignore[assignment]
    if "_type_" in body and "_ctypes" in type(cls).__module__:  # ctypes lays these out when the class is made.
        shell |= {name: body[name] for name in ("_type_", "_length_") if name in body}
    # Methods come first: the other attributes may hold instances, which need `__hash__` or `__setstate__`.
    methods = {name: value for name, value in body.items() if type(value) in _METHODS}
    others = internals.virtual_subclasses(cls) if internals.ABC_STATE in vars(cls) else []
    state = (Call(_set_all, cls, methods), body, others, public, pickler.companions(cls))
    meta = type(cls)
    if namespace.find(meta.__module__, meta.__qualname__) is not meta and is_native(meta):  # Those of ctypes.
        meta = Call(type, next(base for base in cls.__bases__ if type(base) is meta))  # type: ignore[assignment]
    arguments = (meta, cls.__name__, cls.__bases__, shell, peers.token(cls), public)
    return _make, arguments, state, None, None, _fill


def _reduce_native(cls: type) -> Any:
    for name, value in vars(types).items():
        if value is cls:
            return getattr, (types, name)
    raise TypeError(f"cannot pickle the class {cls.__qualname__}: it is not found under its name")


def _comes_with_shell(cls: type, name: str, value: Any) -> bool:
    if type(value) in _MADE_BY_PYTHON:
        return value.__objclass__ is cls
    return name == internals.ABC_STATE or type(value).__name__ == "CField"


def _slots(cls: type) -> tuple[str, ...]:
    """As they were when the class was made, and with private names already mangled."""
    made = [(name, value) for name, value in vars(cls).items() if type(value) in _MADE_BY_PYTHON]
    return tuple(name for name, value in made if value.__objclass__ is cls)


def _make(meta: type, name: str, bases: tuple[type, ...], shell: dict[str, Any], token: str, public: str | None) -> Any:
    if public and (own := namespace.own_definition(public)) is not namespace.ABSENT:
        return own
    if (known := peers.registered(token)) is not None:
        return known
    native: Any = next(ancestor for ancestor in meta.__mro__ if is_native(ancestor))
    with _without_subclass_hooks(bases):
        cls = native.__new__(meta, name, bases, shell)
    native.__init__(cls, name, bases, shell)
    if issubclass(meta, ABCMeta):
        internals.start_abstract_class(cls)
    peers.register(token, cls)
    _unfilled[id(cls)] = cls
    return cls


@contextmanager
def _without_subclass_hooks(bases: tuple[type, ...]) -> Iterator[None]:
    """They ran in the parent, and what they did arrives with the class and the globals."""
    hooks = _subclass_hooks([ancestor for base in bases for ancestor in base.__mro__])
    for ancestor, _ in hooks:
        _set(ancestor, "__init_subclass__", classmethod(lambda cls, **options: None))
    try:
        yield
    finally:
        for ancestor, hook in hooks:
            _set(ancestor, "__init_subclass__", hook)


def _subclass_hooks(ancestors: Any) -> list[tuple[type, Any]]:
    hooked = [cls for cls in ancestors if "__init_subclass__" in vars(cls) and not cls.__flags__ & _IMMUTABLE]
    return [(cls, vars(cls)["__init_subclass__"]) for cls in hooked]


def _set(cls: type, name: str, value: object) -> None:
    native: Any = next(ancestor for ancestor in type(cls).__mro__ if is_native(ancestor))
    native.__setattr__(cls, name, value)


def _set_all(cls: type, attributes: dict[str, Any]) -> None:
    if is_unfilled(cls):
        for name, value in attributes.items():
            if name != "_fields_" or name not in vars(cls):  # ctypes takes it only once.
                _set(cls, name, value)


def _fill(cls: Any, state: tuple[None, dict[str, Any], list[type], str | None, object]) -> None:
    _, body, others, public, _ = state
    if is_unfilled(cls):
        for name in body.keys() & vars(cls).keys() - {"__module__", "__doc__", "__slots__"}:
            with suppress(AttributeError, TypeError):
                type.__delattr__(cls, name)  # So that the attributes end up in their first order.
        _set_all(cls, body)
        if _tell_library(cls):
            _set_all(cls, body)
        for other in others:
            ABCMeta.register(cls, other)
        del _unfilled[id(cls)]
    if public and "." not in public:
        namespace.lend(public, cls)


def _tell_library(cls: type) -> bool:
    """Run an installed package's `__init_subclass__`, because the registry that it may fill is not sent."""
    hooks = _subclass_hooks(cls.__mro__[1:])
    owners = [ancestor.__module__ for ancestor, _ in hooks]
    if all(owner.partition(".")[0] in sys.stdlib_module_names for owner in owners):
        return False
    from jupyter_spawnsafe.runtime.state.origins import is_installed

    if not all(map(is_installed, owners)):
        return False
    before = set(vars(cls))
    with suppress(Exception):  # It may need the keywords of the class statement, which are gone.
        hooks[0][1].__get__(None, cls)()
    for name in vars(cls).keys() - before:
        with suppress(AttributeError, TypeError):
            type.__delattr__(cls, name)
    return True
