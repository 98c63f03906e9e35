"""Classes by value: an empty shell, made without running any hook of the notebook, and then its attributes."""

from __future__ import annotations

import operator
import sys
import types
from abc import ABCMeta
from contextlib import contextmanager, suppress

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import is_immutable_class, is_native
from jupyter_spawnsafe.runtime.pickling.base import Call
from jupyter_spawnsafe.runtime.pickling.reducers import functions
from jupyter_spawnsafe.runtime.process import main_namespace
from jupyter_spawnsafe.runtime.process.peers import tokens

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import BasePickler

_SLOT_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_METHODS = (types.FunctionType, classmethod, staticmethod, property)
_LAZY_ANNOTATIONS = ("__annotate__", "__annotate_func__", "__annotations_cache__")  # Of Python 3.14.

_unfilled: dict[int, type] = {}


def is_unfilled(cls: type) -> bool:
    """Whether this is a shell whose attributes are still being unpickled."""
    return id(cls) in _unfilled


def reduce(pickler: BasePickler, cls: type, global_name: str | None) -> Any:
    """Reduce a class. A receiver that has its own under `global_name` uses that instead."""
    if is_native(cls):
        return _reduce_native(cls)
    shape = private.ctypes_array_shape(cls)
    if shape:
        return operator.mul, shape
    body = _body(cls)
    # Methods come first: the other attributes may hold instances, which need `__hash__` or `__setstate__`.
    methods = {name: value for name, value in body.items() if type(value) in _METHODS}
    registered = private.virtual_subclasses(cls) if private.ABC_STATE in vars(cls) else []
    state = (Call(_set_all, cls, methods), body, registered, global_name, pickler.sent_with_class(cls))
    arguments = (_metaclass(cls), cls.__name__, cls.__bases__, _shell(cls, body), tokens.issue(cls), global_name)
    return _make, arguments, state, None, None, _fill


def _reduce_native(cls: type) -> Any:
    for name, value in vars(types).items():
        if value is cls:
            return getattr, (types, name)
    raise TypeError(f"cannot pickle the class {cls.__qualname__}: it is not found under its name")


def _body(cls: type) -> dict[str, Any]:
    """The attributes to set once the shell is made."""
    body = {name: value for name, value in vars(cls).items() if not _comes_with_shell(cls, name, value)}
    lazy = [body.pop(name, None) for name in _LAZY_ANNOTATIONS]
    if sys.version_info >= (3, 14) and any(lazy):
        body["__annotations__"] = functions.annotations_of(cls)
    return body


def _shell(cls: type, body: dict[str, Any]) -> dict[str, Any]:
    """The attributes that count only if they are there when the class is made."""
    shell: dict[str, Any] = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    if "__slots__" in body:  # Taken from the descriptors, whose names are mangled already and cannot have changed.
        shell["__slots__"] = tuple(name for name, value in vars(cls).items() if _is_own_slot(cls, value))
    if "_type_" in body and "_ctypes" in type(cls).__module__:
        shell |= {name: body[name] for name in ("_type_", "_length_") if name in body}
    return shell


def _metaclass(cls: type) -> object:
    meta = type(cls)
    if main_namespace.find(meta.__module__, meta.__qualname__) is meta or not is_native(meta):
        return meta
    # Those of ctypes have no importable name, so the receiver takes it from a base.
    return Call(type, next(base for base in cls.__bases__ if type(base) is meta))


def _is_own_slot(cls: type, value: Any) -> bool:
    if type(value) not in _SLOT_DESCRIPTORS:
        return False
    # Since Python 3.15 all classes share these two descriptors, which then name `object` as their class.
    is_shared = value.__objclass__ is object and value.__name__ in ("__dict__", "__weakref__")
    return is_shared or value.__objclass__ is cls


def _comes_with_shell(cls: type, name: str, value: Any) -> bool:
    return _is_own_slot(cls, value) or name == private.ABC_STATE or type(value).__name__ == "CField"


def _native_ancestor(meta: type) -> Any:
    """The nearest metaclass that is written in C, whose methods run no code of the notebook."""
    return next(ancestor for ancestor in meta.__mro__ if is_native(ancestor))


def _make(
    meta: type, name: str, bases: tuple[type, ...], shell: dict[str, Any], token: str, global_name: str | None
) -> Any:
    if global_name:
        own = main_namespace.own_definition(global_name)
        if own is not main_namespace.ABSENT:
            return own
    known = tokens.definition(token)
    if known is not None:
        return known
    native = _native_ancestor(meta)
    with _without_subclass_hooks(bases):
        cls = native.__new__(meta, name, bases, shell)
    native.__init__(cls, name, bases, shell)
    if issubclass(meta, ABCMeta):
        private.start_abstract_class(cls)
    tokens.register(token, cls)
    _unfilled[id(cls)] = cls
    return cls


@contextmanager
def _without_subclass_hooks(bases: tuple[type, ...]) -> Iterator[None]:
    """Switch off each `__init_subclass__` of these bases. It ran in the parent, and its effects are sent."""
    hooks = _subclass_hooks(ancestor for base in bases for ancestor in base.__mro__)
    for ancestor, _ in hooks:
        _set(ancestor, "__init_subclass__", classmethod(lambda cls, **options: None))
    try:
        yield
    finally:
        for ancestor, hook in hooks:
            _set(ancestor, "__init_subclass__", hook)


def _subclass_hooks(ancestors: Iterable[type]) -> list[tuple[type, Any]]:
    hooked = [cls for cls in ancestors if "__init_subclass__" in vars(cls) and not is_immutable_class(cls)]
    return [(cls, vars(cls)["__init_subclass__"]) for cls in hooked]


def _set(cls: type, name: str, value: object) -> None:
    _native_ancestor(type(cls)).__setattr__(cls, name, value)


def _set_all(cls: type, attributes: dict[str, Any]) -> None:
    if is_unfilled(cls):
        for name, value in attributes.items():
            if name != "_fields_" or name not in vars(cls):  # ctypes takes it only once.
                _set(cls, name, value)


def _delete_all(cls: type, names: Iterable[str]) -> None:
    for name in names:
        with suppress(AttributeError, TypeError):  # Some cannot be deleted, and need not be.
            type.__delattr__(cls, name)


def _fill(cls: Any, state: tuple[None, dict[str, Any], list[type], str | None, object]) -> None:
    _, body, registered, global_name, _ = state
    if is_unfilled(cls):
        # The methods were set ahead. They are set again, so that the attributes end up in their first order.
        set_ahead = body.keys() & vars(cls).keys()
        _delete_all(cls, set_ahead - {"__module__", "__doc__", "__slots__"})
        _set_all(cls, body)
        if _run_library_hook(cls):
            _set_all(cls, body)
        for subclass in registered:
            ABCMeta.register(cls, subclass)
        del _unfilled[id(cls)]
    if global_name and "." not in global_name:
        main_namespace.borrow(global_name, cls)


def _run_library_hook(cls: type) -> bool:
    """Run an installed package's `__init_subclass__`, whose registry is not sent. Return whether there was one."""
    hooks = _subclass_hooks(cls.__mro__[1:])
    owners = [ancestor.__module__ for ancestor, _ in hooks]
    if all(owner.partition(".")[0] in sys.stdlib_module_names for owner in owners):
        return False
    from jupyter_spawnsafe.runtime.process.user_modules import is_installed

    if not all(map(is_installed, owners)):
        return False
    before = set(vars(cls))
    _, nearest = hooks[0]
    with suppress(Exception):  # It may need the keywords of the class statement, which are gone.
        nearest.__get__(None, cls)()
    _delete_all(cls, vars(cls).keys() - before)
    return True
