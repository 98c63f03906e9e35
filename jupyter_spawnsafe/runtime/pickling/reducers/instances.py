"""Instances whose class makes pickle's default go wrong, copied as fork copies them: with no user code run."""

from __future__ import annotations

import sys
from collections import OrderedDict, defaultdict, deque
from enum import Enum
from functools import lru_cache
from types import FunctionType

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import ATOMS, instance_dict, is_native, slot_values, slots_of
from jupyter_spawnsafe.objects.ownership import package_of
from jupyter_spawnsafe.runtime.pickling.base import update_attributes
from jupyter_spawnsafe.runtime.pickling.reducers import classes
from jupyter_spawnsafe.runtime.process import main_namespace, tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import BasePickler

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
_CONTAINERS = (dict, OrderedDict, defaultdict, list, set, deque)
_BASES = {object, *_VALUES, *_CONTAINERS}  # The classes of C whose state `copy` can read.


class LeftBehindError(TypeError):
    """A reducer's refusal of what a forked worker could hold but not use. Even as an argument it is a placeholder."""


def reduce(pickler: BasePickler, obj: Any) -> Any:
    cls: Any = type(obj)
    reduce_family = _family_reducer(cls, len(tables.family_reducers))
    reduced = NotImplemented if reduce_family is None else reduce_family(pickler, obj)
    if reduced is not NotImplemented:
        return reduced
    if issubclass(cls, Enum):
        return _reduce_member(pickler, obj)
    if pickler.is_snapshot and issubclass(cls, BaseException):
        return _reduce_exception(obj)
    intercepts = _defines(cls, _INTERCEPTORS)
    if intercepts or (pickler.is_snapshot and _runs_code_on_load(cls)):
        if is_plain(cls):
            return copy(obj)
        if intercepts and not _defines(cls, ("__setstate__",)):
            return _with_safe_state(cls.__reduce_ex__(obj, 4))
    return NotImplemented


@lru_cache(maxsize=256)
def _family_reducer(cls: type, rows: int) -> tables.Reducer | None:
    """The number of rows is a part of the cache's key, since an adapter may be loaded at any time."""
    for position, ancestor in enumerate(cls.__mro__[:-1]):
        reducer = tables.family_reducers.get(f"{ancestor.__module__}.{ancestor.__name__}")
        if reducer is not None:
            foreign = [each for each in cls.__mro__[:position] if package_of(each) != package_of(ancestor)]
            has_own_way = any(not vars(each).keys().isdisjoint(_HOOKS) for each in foreign)
            return None if has_own_way else reducer
    return None


def with_attributes(make: Any, arguments: tuple[object, ...], attributes: dict[str, Any] | None) -> Any:
    """A reduce value that makes an object and then gives it these attributes, without asking its class."""
    return make, arguments, attributes or None, None, None, update_attributes


def is_left_to_pickle(cls: type) -> bool:
    """Whether `reduce` has nothing to do for any instance, in a snapshot."""
    if _family_reducer(cls, len(tables.family_reducers)) or issubclass(cls, (Enum, BaseException)):
        return False
    return not _defines(cls, _INTERCEPTORS) and not (_runs_code_on_load(cls) and is_plain(cls))


def _native_base(cls: type) -> type:
    """The class of C that decides how the instances are laid out."""
    return next(ancestor for ancestor in cls.__mro__ if is_native(ancestor) and not _is_mixin(ancestor))


def _is_mixin(cls: type) -> bool:
    return cls.__module__ == "typing" and cls.__name__ == "Generic"


def _defines(cls: type, names: tuple[str, ...]) -> bool:
    """Whether a class statement gave this class any of these methods."""
    for ancestor in cls.__mro__[:-1]:
        if not ancestor.__dict__.keys().isdisjoint(names) and not is_native(ancestor):
            return True
    return False


def is_plain(cls: type) -> bool:
    """Whether all of an instance is in sight, and its class has no opinion on pickling."""
    return _native_base(cls) in _BASES and not _defines(cls, _HOOKS)


def is_ordinary(cls: type) -> bool:
    """Whether pickle's default copies its instances faithfully."""
    return is_plain(cls) and not (_defines(cls, _INTERCEPTORS) or _runs_code_on_load(cls))


def _runs_code_on_load(cls: type) -> bool:
    """Whether stock unpickling would call a method that the class may have overridden."""
    base = _native_base(cls)
    if base is not cls and base is not object:  # It would call `append`, `__setitem__` or the like.
        return True
    if _defines(cls, ("__new__",)) or _has_own_hash(cls):
        return True
    return _defines(cls, ("__setattr__",)) and _defines(cls, ("__slots__",))


def _has_own_hash(cls: type) -> bool:
    return type(cls.__hash__) is FunctionType


def copy(obj: Any) -> Any:
    """Reduce an instance to what it stores, without asking its class."""
    cls = type(obj)
    base = _native_base(cls)
    if base not in _BASES:
        raise TypeError(f"cannot pickle {cls.__name__!r} object: it is not found under its name")
    state = _state(base, obj)
    arguments = (cls, *_value(base, obj))
    if not _has_own_hash(cls):
        return _make, arguments, state, None, None, fill
    # In a cycle, a set asks for the hash of an instance whose state is still to come. So its simple parts go ahead.
    stored, slots, _ = state
    early = (_simple_parts(stored or {}) or None, _simple_parts(slots))
    return _make_hashable, (*early, *arguments), state, None, None, fill


def _simple_parts(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if _is_simple(value)}


def _is_simple(value: Any) -> bool:
    if type(value) in (tuple, frozenset):
        return all(type(item) in ATOMS for item in value)
    return type(value) in ATOMS


def _make_hashable(stored: dict[str, Any] | None, slots: dict[str, Any], cls: type, *value: object) -> Any:
    obj = _make(cls, *value)
    fill(obj, (stored, slots, None))
    return obj


def _value(base: type, obj: object) -> tuple[object, ...]:
    """The arguments of an immutable base's `__new__`."""
    return (_VALUES[base](obj),) if base in _VALUES else ()


def _state(base: Any, obj: Any) -> tuple[Any, ...]:
    """What `fill` takes: the `__dict__`, the slots, and a container's items with its factory or greatest length."""
    content: Any = None
    if issubclass(base, dict):
        factory = obj.default_factory if base is defaultdict else None
        content = (list(base.items(obj)), factory)
    elif base in _CONTAINERS:
        longest = obj.maxlen if base is deque else None
        content = (list(base.__iter__(obj)), longest)
    return instance_dict(obj), slot_values(obj), content


def _make(cls: type, *value: object) -> Any:
    base: Any = _native_base(cls)
    return base.__new__(cls, *value)


def fill(obj: Any, state: tuple[Any, ...]) -> None:
    stored, slots, content = state
    if stored is obj:  # The `self.__dict__ = self` of attribute dictionaries.
        object.__setattr__(obj, "__dict__", obj)
    elif stored is not None:
        try:
            object.__setattr__(obj, "__dict__", stored)  # The same dictionary, which others may share.
        except (AttributeError, TypeError):
            object.__getattribute__(obj, "__dict__").update(stored)
    if slots:
        for name, slot in slots_of(type(obj)):
            if name in slots:
                slot.__set__(obj, slots[name])
    if content is not None:
        _fill_container(obj, *content)


def _fill_container(obj: Any, items: list[Any], option: Any) -> None:
    base: Any = _native_base(type(obj))
    if base is defaultdict:
        base.__init__(obj, option)
    if issubclass(base, dict):
        for key, value in items:
            base.__setitem__(obj, key, value)
    elif base is deque:
        base.__init__(obj, items, option)
    else:
        base.__init__(obj, items)


def _with_safe_state(reduced: Any) -> Any:
    """Keep pickle from asking an empty instance for `__setstate__`, which sends `__getattr__` round in circles."""
    if type(reduced) is str or not 3 <= len(reduced) <= 5 or reduced[2] is None:
        return reduced
    padded = (*reduced, None, None)[:5]
    return (*padded, _set_default_state)


def _set_default_state(obj: object, state: Any) -> None:
    stored, slots = state if type(state) is tuple else (state, None)
    fill(obj, (dict(stored) if stored else None, slots, None))


def _reduce_exception(error: BaseException) -> Any:
    """Reduce an exception without its `__init__`, which pickle would call with `args` whatever it takes."""
    cls = type(error)
    if _defines(cls, _HOOKS) or is_native(cls):
        return NotImplemented
    arguments = _native_base(cls).__reduce__(error)[1]  # type: ignore[call-arg]
    return _make_exception, (cls, arguments), _state(object, error), None, None, fill


def _make_exception(cls: type, arguments: tuple[object, ...]) -> Any:
    base: Any = _native_base(cls)
    error = base.__new__(cls, *arguments)
    base.__init__(error, *arguments)
    return error


def _reduce_member(pickler: BasePickler, member: Any) -> Any:
    """Reduce an enum's member. If the enum goes by value, it is made while the shell is filled, and then looked up."""
    cls = type(member)
    module, qualname = cls.__module__, cls.__qualname__
    if main_namespace.find(module, qualname) is cls and pickler.can_name(module, qualname):
        if pickler.is_snapshot and sys.version_info < (3, 12):  # Comparing values may fail, with arrays for one.
            return private.enum_member, (cls, *private.enum_identity(member))
        return NotImplemented
    base: Any = _native_base(cls)
    is_readable = base is object or base in _VALUES
    mixed_in = _value(base, member) if is_readable else base.__reduce__(member)[1]
    arguments = (cls, *private.enum_identity(member), mixed_in)
    return _make_member, arguments, _state(object, member), None, None, _fill_member


def _make_member(cls: type, name: str | None, value: object, mixed_in: tuple[object, ...]) -> object:
    if classes.is_unfilled(cls):
        return _make(cls, *mixed_in)
    return private.enum_member(cls, name, value)


def _fill_member(member: object, state: tuple[Any, ...]) -> None:
    if not instance_dict(member):
        fill(member, state)
