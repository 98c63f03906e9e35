"""Keep placeholders out of libraries' objects, whose native code may read one and crash. The whole object stays."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace

from jupyter_spawnsafe.objects.contents import CONTAINERS, LEAVES
from jupyter_spawnsafe.runtime.pickling.base import Call, Unsendable
from jupyter_spawnsafe.runtime.pickling.reducers import instances

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

# These only keep what they are given, and hand it to Python code.
_KEEPERS = (type, FunctionType, MethodType, CellType, ModuleType, partial, property, staticmethod, classmethod)
_KEEPERS_BY_NAME = ("BaseProcess", "Namespace", "SimpleNamespace", "_lru_cache_wrapper", "_local")
_COLLECTIONS = (*CONTAINERS, OrderedDict, defaultdict, deque)


class Whole(Unsendable):
    """A library's object that cannot be sent because a part of it cannot."""

    def __init__(self, value: object, part: Unsendable, reduce: Callable[[Any], Any]) -> None:
        super().__init__(value, part.cause)
        self.part: Unsendable = part.part if isinstance(part, Whole) else part
        self.reduce = reduce
        """With which to search for the path to the part."""


def can_hold_placeholder(kind: type) -> bool:
    """Whether a class that is not the user's is known to do nothing with what its instances hold."""
    if issubclass(kind, (*_KEEPERS, SimpleNamespace, Call)):
        return True
    if issubclass(kind, _COLLECTIONS) and instances.is_plain(kind):
        return True
    return any(ancestor.__name__ in _KEEPERS_BY_NAME for ancestor in kind.__mro__)


def find(
    reduced_objects: list[tuple[object, Any]], unsendables: dict[int, Unsendable], reduce: Callable[[Any], Any]
) -> dict[int, Unsendable]:
    """By id, those of these libraries' objects, each given with its reduce value, that hold something unsendable."""
    holders = _holders(reduced_objects)
    objects = {id(obj): obj for obj, _ in reduced_objects}
    wholes: dict[int, Unsendable] = {}
    # A whole is refused if any of its parts is, so those that are only left behind come last.
    parts = sorted(unsendables.values(), key=lambda part: isinstance(part.cause, instances.LeftBehindError))
    seen = set(unsendables)
    for part in parts:
        waiting = [id(part.value)]
        while waiting:
            for holder in holders.get(waiting.pop(), ()):
                if holder in seen:
                    continue
                seen.add(holder)
                waiting.append(holder)
                if holder in objects:
                    wholes[holder] = Whole(objects[holder], part, reduce)
    return wholes


def _holders(reduced_objects: list[tuple[object, Any]]) -> dict[int, list[int]]:
    """By id, what holds each object: one of these objects, or a collection inside one."""
    holders: dict[int, list[int]] = {}
    waiting: list[tuple[object, Iterable[object]]] = list(reduced_objects)
    while waiting:
        holder, parts = waiting.pop()
        for part in parts:
            if type(part) in LEAVES:
                continue
            if id(part) not in holders and (type(part) in _COLLECTIONS or type(part) is Call):
                waiting.append((part, _items(part)))
            holders.setdefault(id(part), []).append(id(holder))
    return holders


def _items(collection: Any) -> list[object]:
    if type(collection) is Call:
        return list(collection.reduced)
    if isinstance(collection, dict):
        return [*collection, *collection.values()]
    return list(collection)
