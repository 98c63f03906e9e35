"""Read what an object holds, without running any code of its own."""

from __future__ import annotations

import sys
from collections import defaultdict
from contextlib import suppress
from functools import partial
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, MethodType, ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any

# These are tuples, because a metaclass can make a class unhashable.
ATOMS: tuple[type, ...] = (type(None), bool, int, float, complex, str, bytes)
"""The immutable types that hold no other object, and whose identity does not matter."""

LEAVES: tuple[type, ...] = (*ATOMS, bytearray, range)
"""The types that always pickle and hold no other object. A walk can stop at them."""

CONTAINERS: tuple[type, ...] = (dict, list, tuple, set, frozenset)
"""The containers that pickle writes by itself, without asking them how."""

_LAZY_IMPORT = getattr(sys.modules["types"], "LazyImportType", None)

_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_CANNOT_BE_CALLED = 1 << 7  # Py_TPFLAGS_DISALLOW_INSTANTIATION
_NATIVE_FIELDS: dict[type, tuple[str, ...]] = {
    BuiltinFunctionType: ("__self__",),
    BaseException: ("args",),
    defaultdict: ("default_factory",),
    partial: ("func", "args", "keywords"),
}


def is_lazy_import(value: object) -> bool:
    """Whether this is what a global holds, from Python 3.15 on, until its first use runs its `lazy import`."""
    return type(value) is _LAZY_IMPORT


def is_module(value: object) -> bool:
    return issubclass(type(value), ModuleType)


def is_class(value: object) -> bool:
    return issubclass(type(value), type)


def is_immutable_class(cls: type) -> bool:
    return bool(cls.__flags__ & _IMMUTABLE_TYPE)


def is_native(cls: type) -> bool:
    """Whether C code, not a class statement, made this class."""
    return (
        bool(cls.__flags__ & (_IMMUTABLE_TYPE | _CANNOT_BE_CALLED))
        or type(vars(cls).get("__new__")) is BuiltinFunctionType
    )


def loaded_class(module: str, name: str) -> type | tuple[()]:
    """A library's class if the user's code has imported it, or else a value that nothing is a subclass of."""
    found = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return found if isinstance(found, type) else ()


def code_of(value: Any) -> CodeType | None:
    """The code of a Python function or of a bound method."""
    if type(value) is MethodType:
        value = value.__func__
    return value.__code__ if type(value) is FunctionType else None


def instance_dict(value: object) -> dict[str, Any] | None:
    """An object's own `__dict__`, read without asking its class. Asking a lazy module would import it."""
    try:
        found = object.__getattribute__(value, "__dict__")
    except Exception:  # It has none, or it is a proxy with a property of this name.
        return None
    return found if issubclass(type(found), dict) else None


def slots_of(cls: type) -> Iterator[tuple[str, MemberDescriptorType]]:
    """The name and the descriptor of each slot that a class statement gave to instances of this class."""
    for ancestor in cls.__mro__:
        if is_native(ancestor):
            continue
        for name, member in list(vars(ancestor).items()):
            if type(member) is MemberDescriptorType and member.__objclass__ is ancestor:
                yield name, member


def slot_values(value: object) -> dict[str, Any]:
    """The slots of an object that have been set."""
    values = {}
    for name, slot in slots_of(type(value)):
        with suppress(AttributeError):
            values[name] = slot.__get__(value)
    return values


def attributes(value: object) -> Iterator[tuple[str, object]]:
    """All that an object stores under a name: its `__dict__`, its slots, a named tuple's fields and those of C."""
    kind = type(value)
    with suppress(Exception):  # Unlike `instance_dict`, this takes the read-only mapping of a class too.
        yield from list(object.__getattribute__(value, "__dict__").items())
    yield from slot_values(value).items()
    for native, names in _NATIVE_FIELDS.items():
        if issubclass(kind, native):
            for name in names:
                yield name, vars(native)[name].__get__(value)
    if issubclass(kind, tuple):
        yield from zip(getattr(kind, "_fields", ()), tuple.__iter__(value), strict=False)  # type: ignore[arg-type]
