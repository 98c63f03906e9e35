"""Turn a chain of links into a route, whose path can be pasted into a cell."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

from jupyter_spawnsafe.checker.finding import Route
from jupyter_spawnsafe.checker.live.parts import CLASS_STEP
from jupyter_spawnsafe.checker.live.payload import Link, Payload
from jupyter_spawnsafe.libraries import loaded_classes, submodules_attribute
from jupyter_spawnsafe.objects.contents import attributes, is_class
from jupyter_spawnsafe.objects.route import attribute_step, key_step

_LONGEST_PATH = 40
_HIDDEN_LINKS = 4
"""How many links pickling can put between an object and its attribute: the state, a tuple in it, and so on."""


def route_to(payload: Payload, link: Link, names: Mapping[int, str]) -> Route:
    """The route to an object in a payload. `names` gives the notebook's variables by the ids of their values."""
    while link.step == CLASS_STEP and link.holder:  # An instance says more than its class.
        link = link.holder
    chain = link.chain()
    path, start = _starting_point(payload, chain, names)
    is_pasteable = bool(path)
    if not is_pasteable:
        path = f"<{type(payload.value).__name__}>"
    return Route(payload.entry, [_follow(path, chain, start)], is_pasteable=is_pasteable)


def _starting_point(payload: Payload, chain: list[Link], names: Mapping[int, str]) -> tuple[str, int]:
    """An expression, and the index of the link that it gives. A variable is better than a private attribute."""
    is_private = bool(payload.entry) and payload.path.rpartition(".")[2].startswith("_")
    if is_private or not payload.path:
        for index, link in enumerate(chain):
            if id(link.value) in names:
                return names[id(link.value)], index
    return payload.path, 0


def _follow(path: str, chain: list[Link], index: int) -> str:
    """Extend the path of `chain[index]` to the end of the chain."""
    last = len(chain) - 1
    for _ in range(_LONGEST_PATH):
        if index == last:
            break
        path, index = _advance(path, chain, index)
    if index < last:
        return f"{path} ... (and {last - index} more links)"
    return path


def _advance(path: str, chain: list[Link], index: int) -> tuple[str, int]:
    """Take one step: the longer path, and the index of the link that it gives."""
    holder = chain[index].value
    shortcut = _attribute_ahead(chain, index)
    if shortcut is None:
        following = chain[index + 1]
        if following.step:
            return path + following.step, index + 1
        return _item_step(path, holder, following.value), index + 1
    name, reached = shortcut
    if name == submodules_attribute(type(holder)) and reached + 1 < len(chain):
        return _submodule_step(path, holder, chain[reached].value, chain[reached + 1].value), reached + 1
    return attribute_step(path, name), reached


def _attribute_ahead(chain: list[Link], index: int) -> tuple[str, int] | None:
    """The attribute of `chain[index]` that leads furthest along the chain, and the index that it leads to."""
    holder = chain[index].value
    if is_class(holder):
        return None
    nearby = chain[index + 1 : index + 1 + _HIDDEN_LINKS]
    indexes = {id(link.value): position for position, link in enumerate(nearby, index + 1)}
    found = [(name, indexes[id(value)]) for name, value in attributes(holder) if id(value) in indexes]
    return max(found, key=lambda pair: pair[1], default=None)


def _submodule_step(path: str, parent: object, submodules: Any, child: object) -> str:
    """The way to a model's layer as its user would write it, not through the private table."""
    position = _position(child, submodules.values())
    assert position is not None
    name = list(submodules)[position]
    if name.isdigit() and issubclass(type(parent), loaded_classes("module list")):
        return f"{path}[{position}]"
    return attribute_step(path, name)


def _item_step(path: str, holder: Any, item: object) -> str:
    if issubclass(type(holder), dict):
        return _dict_step(path, holder, item)
    path, members = _as_sequence(path, holder)
    position = _position(item, members)
    if position is None:  # Another thread has removed it.
        return f"{path}[...]"
    return f"{path}[{position}]"


def _dict_step(path: str, holder: dict[Any, Any], item: object) -> str:
    for position, (key, value) in enumerate(dict.items(holder)):
        if value is item:
            return key_step(path, key, position)
        if key is item:
            return f"list({path})[{position}]"
    return f"{path}[...]"


def _as_sequence(path: str, holder: Any) -> tuple[str, Iterable[object]]:
    """An expression that can be indexed, and its items. A subclass's own `__iter__` is not run."""
    if issubclass(type(holder), loaded_classes("array")):
        return f"{path}.flat", holder.flat
    for base in (list, tuple, deque):
        if issubclass(type(holder), base):
            return path, base.__iter__(holder)
    return f"list({path})", holder


def _position(item: object, members: Iterable[object]) -> int | None:
    for position, member in enumerate(members):
        if member is item:
            return position
    return None
