"""Instances whose class makes pickle's default go wrong, copied as fork copies them: with no user code run."""

from __future__ import annotations

import sys
from collections import OrderedDict, defaultdict, deque
from contextlib import suppress
from enum import Enum
from types import FunctionType, MemberDescriptorType

from jupyter_spawnsafe.runtime import internals, namespace
from jupyter_spawnsafe.runtime.reducers import classes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickler import Pickler

_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__", "__getnewargs__", "__getnewargs_ex__")
_INTERCEPTORS = ("__getattr__", "__getattribute__")
_VALUES: dict[type, Any] = {  # How to get the plain value out of a subclass.
    int: int.__index__,
    float: float.__float__,
    str: str.__str__,
    bytes: lambda value: bytes(memoryview(value)),
    tuple: lambda value: tuple(tuple.__iter__(value)),
    frozenset: lambda value: list(frozenset.__iter__(value)),
}
_ATOMS = (type(None), bool, int, float, str, bytes)
_CONTAINERS = (dict, OrderedDict, defaultdict, list, set, deque)
_BASES = {object, *_VALUES, *_CONTAINERS}


def reduce(pickler: Pickler, obj: Any) -> Any:
    cls: Any = type(obj)
    if issubclass(cls, Enum):
        return _reduce_member(pickler, obj)
    if pickler.inherits and issubclass(cls, BaseException):
        return _reduce_exception(obj)
    intercepts = _defines(cls, _INTERCEPTORS)
    if intercepts or (pickler.inherits and _runs_code_on_load(cls)):
        if is_plain(cls):
            return copy(pickler, obj)
        if intercepts and not _defines(cls, ("__setstate__",)):
            return _with_safe_state(cls.__reduce_ex__(obj, 4))
    return NotImplemented


def _python_classes(cls: type) -> list[type]:
    return [ancestor for ancestor in cls.__mro__ if not classes.is_native(ancestor)]


def _native_base(cls: type) -> type:
    return next(ancestor for ancestor in cls.__mro__ if classes.is_native(ancestor) and not _is_mixin(ancestor))


def _is_mixin(cls: type) -> bool:
    return cls.__module__ == "typing" and cls.__name__ == "Generic"


def _defines(cls: type, names: tuple[str, ...]) -> bool:
    for ancestor in cls.__mro__[:-1]:
        if not ancestor.__dict__.keys().isdisjoint(names) and not classes.is_native(ancestor):
            return True
    return False


def is_plain(cls: type) -> bool:
    """Whether all of an instance is in sight, and its class has no opinion on pickling."""
    return _native_base(cls) in _BASES and not _defines(cls, _HOOKS)


def is_ordinary(cls: type) -> bool:
    """Whether pickle's default copies its instances faithfully."""
    return is_plain(cls) and not (_defines(cls, _INTERCEPTORS) or _runs_code_on_load(cls))


def _runs_code_on_load(cls: type) -> bool:
    if cls is not _native_base(cls) is not object:
        return True
    return (
        _defines(cls, ("__new__",))
        or _has_own_hash(cls)
        or (_defines(cls, ("__setattr__",)) and _defines(cls, ("__slots__",)))
    )


def _has_own_hash(cls: type) -> bool:
    return type(cls.__hash__) is FunctionType


def _slots(cls: type) -> list[tuple[type, str, Any]]:
    found = [(owner, name, value) for owner in _python_classes(cls) for name, value in vars(owner).items()]
    return [slot for slot in found if type(slot[2]) is MemberDescriptorType and slot[2].__objclass__ is slot[0]]


def attributes(obj: object) -> dict[str, Any] | None:
    """Its `__dict__`, without asking its class. Asking a lazy module would import it."""
    try:
        found = object.__getattribute__(obj, "__dict__")
    except Exception:  # A proxy may have a property of this name.
        return None
    return found if issubclass(type(found), dict) else None


def slot_values(obj: object) -> dict[str, Any]:
    values = {}
    for _, name, slot in _slots(type(obj)):
        with suppress(AttributeError):
            values[name] = slot.__get__(obj)
    return values


def copy(pickler: Pickler, obj: Any) -> Any:
    cls = type(obj)
    base = _native_base(cls)
    if base not in _BASES:
        raise TypeError(f"cannot pickle {cls.__name__!r} object: it is not found under its name")
    state = _state(base, obj)
    if _has_own_hash(cls):  # In a cycle, a set asks for the hash of an instance whose state is still to come.
        early = [{name: value for name, value in (part or {}).items() if _is_simple(value)} for part in state[:2]]
        return _make_hashable, (early[0] or None, early[1], cls, *_value(base, obj)), state, None, None, fill
    return _make, (cls, *_value(base, obj)), state, None, None, fill


def _is_simple(value: Any) -> bool:
    return type(value) in _ATOMS or (type(value) in (tuple, frozenset) and all(type(item) in _ATOMS for item in value))


def _make_hashable(found: dict[str, Any] | None, slots: dict[str, Any], cls: type, *value: object) -> Any:
    obj = _make(cls, *value)
    fill(obj, (found, slots, None))
    return obj


def _value(base: type, obj: object) -> tuple[object, ...]:
    return (_VALUES[base](obj),) if base in _VALUES else ()


def _state(base: Any, obj: Any) -> tuple[Any, ...]:
    content: Any = None
    if issubclass(base, dict):
        content = (list(base.items(obj)), obj.default_factory if base is defaultdict else None)
    elif base in _CONTAINERS:
        content = (list(base.__iter__(obj)), obj.maxlen if base is deque else None)
    return attributes(obj), slot_values(obj), content


def _make(cls: type, *value: object) -> Any:
    base: Any = _native_base(cls)
    return base.__new__(cls, *value)


def fill(obj: Any, state: tuple[Any, ...]) -> None:
    found, slots, content = state
    if found is obj:  # The `self.__dict__ = self` of attribute dictionaries.
        object.__setattr__(obj, "__dict__", obj)
    elif found is not None:
        try:
            object.__setattr__(obj, "__dict__", found)  # The same dictionary, which others may share.
        except (AttributeError, TypeError):
            object.__getattribute__(obj, "__dict__").update(found)
    for _, name, slot in _slots(type(obj)) if slots else ():
        if name in slots:
            slot.__set__(obj, slots[name])
    if content is None:
        return
    base: Any = _native_base(type(obj))
    items, option = content
    if base is defaultdict:
        base.__init__(obj, option)
    if issubclass(base, dict):
        for key, value in items:
            base.__setitem__(obj, key, value)
    else:
        base.__init__(obj, items, *([option] if base is deque else []))


def _with_safe_state(reduced: Any) -> Any:
    """Keep pickle from asking an empty instance for `__setstate__`, which sends `__getattr__` round in circles."""
    if type(reduced) is str or not 3 <= len(reduced) <= 5 or reduced[2] is None:
        return reduced
    return (*reduced, None, None)[:5] + (_set_default_state,)  # noqa: RUF005


def _set_default_state(obj: object, state: Any) -> None:
    found, slots = state if type(state) is tuple else (state, None)
    fill(obj, (dict(found) if found else None, slots, None))


def _reduce_exception(error: BaseException) -> Any:
    """Pickle calls the class with `args`, which fails or differs when `__init__` takes anything else."""
    cls = type(error)
    if _defines(cls, _HOOKS) or classes.is_native(cls):
        return NotImplemented
    arguments = _native_base(cls).__reduce__(error)[1]  # type: ignore[call-arg]
    return _make_exception, (cls, arguments), _state(object, error), None, None, fill


def _make_exception(cls: type, arguments: tuple[object, ...]) -> Any:
    base: Any = _native_base(cls)
    error = base.__new__(cls, *arguments)
    base.__init__(error, *arguments)
    return error


def _reduce_member(pickler: Pickler, member: Any) -> Any:
    """The members of an enum that goes by value are made while its shell is filled, and looked up after that."""
    cls = type(member)
    module, qualname = cls.__module__, cls.__qualname__
    if namespace.find(module, qualname) is cls and pickler.can_name(module, qualname):
        if pickler.inherits and sys.version_info < (3, 12):  # Comparing values may fail, with arrays for one.
            return internals.enum_member, (cls, *internals.enum_identity(member))
        return NotImplemented
    base: Any = _native_base(cls)
    value = _value(base, member) if base is object or base in _VALUES else base.__reduce__(member)[1]
    arguments = (cls, *internals.enum_identity(member), value)
    return _make_member, arguments, _state(object, member), None, None, _fill_member


def _make_member(cls: type, name: str | None, value: object, mixed_in: tuple[object, ...]) -> object:
    return _make(cls, *mixed_in) if classes.is_unfilled(cls) else internals.enum_member(cls, name, value)


def _fill_member(member: object, state: tuple[Any, ...]) -> None:
    if not attributes(member):
        fill(member, state)
