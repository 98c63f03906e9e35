"""What a value is made of, and when any of that was changed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from jupyter_spawnsafe.analysis.values.abstract import (
    STORED,
    Definition,
    Event,
    Frame,
    Function,
    Instance,
    Module,
    Obj,
)


def parts_of(values: Iterable[Obj]) -> list[Obj]:
    """The values with their attributes, items, defaults and captures. Other top-level definitions stand alone."""
    found = [obj for obj in dict.fromkeys(values) if not isinstance(obj, Module)]
    seen = set(found)
    for obj in found:
        for part in _inside(obj):
            if part not in seen and part.allocated and not isinstance(part, Module) and not _is_top_level(part):
                seen.add(part)
                found.append(part)
    return found


def _inside(obj: Obj) -> Iterable[Obj]:
    # A frame counts for its changes only: a closure holds just the variables that it names.
    if isinstance(obj, Frame):
        return ()
    if not obj.allocated:
        return obj.targets("receiver")
    if not isinstance(obj, Function):
        return obj.targets("attribute", "retained", "item", "summarized")
    inside = list(obj.targets(*STORED, "default"))
    for name, frame in obj.captures():
        inside += (frame, *frame.attrs.get(name, ()))
    return inside


def changes_to(values: Iterable[Obj], *, certain_only: bool = False) -> list[Event]:
    """The changes to the values and their parts, in order of time.

    Calling a library's method on a class does not count as changing the class.
    """
    events = []
    for part in parts_of(values):
        events += part.changes
        if not certain_only and not isinstance(part, Definition):
            events += part.possible_changes
        if not certain_only and part.escape:
            events.append(part.escape)
    return sorted(events, key=lambda event: event.time)


def spread_escapes(escaped: Mapping[Obj, Event]) -> None:
    """Mark the objects that escaped, and all their parts. `escaped` is in order of time."""
    seen: set[Obj] = set()
    for root, event in escaped.items():
        todo = [root]
        while todo:
            obj = todo.pop()
            if obj in seen or isinstance(obj, Module | Function):
                continue
            seen.add(obj)
            if obj.allocated and not (isinstance(obj, Instance) and obj.kind == "tuple"):
                obj.escape = event
            todo += (part for part in _inside(obj) if part.allocated and not _is_top_level(part))


def _is_top_level(obj: Obj) -> bool:
    return isinstance(obj, Definition) and obj.qualname.isidentifier()
