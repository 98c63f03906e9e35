"""Attributes that the user's code has set on a library's object, and that the library's own pickling may leave out."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from types import FunctionType, GetSetDescriptorType

from jupyter_spawnsafe.objects.contents import ATOMS, CONTAINERS, instance_dict
from jupyter_spawnsafe.runtime.pickling.reducers import instances

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STATE, _SETTER = 2, 5  # Positions in a reduce value.


def add(obj: Any, reduced: tuple[Any, ...], names: frozenset[str]) -> tuple[Any, ...]:
    """A reduce value that also gives the copy those of these attributes that it would lack."""
    parts = [*reduced, *[None] * (_SETTER + 1 - len(reduced))]
    state = parts[_STATE]
    attributes = instance_dict(obj) or {}
    if state is attributes or parts[_SETTER] is not None:  # All is there, or the reducer is one of ours.
        return reduced
    left_out = [name for name in attributes if name in names and not (type(state) is dict and name in state)]
    stored = {name: attributes[name] for name in left_out if _is_data_or_code(attributes[name])}
    native = _native_options(obj, names)
    if not (stored or native):
        return reduced
    parts[_STATE], parts[_SETTER] = (state, stored, native), _fill
    return tuple(parts)


def _is_data_or_code(value: Any) -> bool:
    """Anything else may be left out because it cannot be sent, and would then keep the whole object at home."""
    if type(value) in CONTAINERS:
        items = [*value, *value.values()] if type(value) is dict else value
        return all(type(item) in ATOMS for item in items)
    return type(value) in (*ATOMS, FunctionType)


def _native_options(obj: Any, names: frozenset[str]) -> dict[str, object]:
    """The numbers, flags and strings among the properties that C code keeps."""
    found = {}
    cls: Any = type(obj)
    for name, descriptor in _native_properties(cls, names).items():
        with suppress(Exception):  # It has no value now.
            found[name] = descriptor.__get__(obj)
    return {name: value for name, value in found.items() if type(value) in ATOMS}


@lru_cache(maxsize=256)
def _native_properties(cls: type, names: frozenset[str]) -> dict[str, Any]:
    members = {name: vars(each)[name] for each in reversed(cls.__mro__) for name in vars(each).keys() & names}
    return {name: member for name, member in members.items() if type(member) is GetSetDescriptorType}


def _fill(obj: Any, parts: tuple[Any, dict[str, object], dict[str, object]]) -> None:
    state, stored, native = parts
    if state is not None and hasattr(type(obj), "__setstate__"):
        obj.__setstate__(state)
    elif state is not None:
        attributes, slots = state if type(state) is tuple else (state, None)
        instances.fill(obj, ((instance_dict(obj) or {}) | attributes if attributes else None, slots, None))
    if stored:
        vars(obj).update(stored)
    for name, value in native.items():
        if getattr(obj, name) != value:
            with suppress(AttributeError):  # It is read-only, so the user's code set its namesake elsewhere.
                setattr(obj, name, value)
