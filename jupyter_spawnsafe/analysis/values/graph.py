"""What a value is made of, and when any of that was changed."""

from __future__ import annotations

from collections.abc import Iterable

from jupyter_spawnsafe.analysis.values.abstract import Bound, Definition, Event, Frame, Function, Instance, Module, Obj


def parts_of(values: Iterable[Obj]) -> list[Obj]:
    """The values with their attributes, items, defaults and captures. Other top-level definitions stand alone."""
    found = [obj for obj in dict.fromkeys(values) if not isinstance(obj, Module)]
    seen = set(found)
    for obj in found:
        inner = [*obj.attrs.everything(), *obj.held.everything()] if obj.born and not isinstance(obj, Frame) else []
        if isinstance(obj, Instance):
            inner += (*obj.items.everything(), *obj.speaks_for)
        elif isinstance(obj, Bound):
            inner += obj.receiver
        elif isinstance(obj, Function):
            inner += (part for default in obj.defaults.values() for part in default)
            for name, frame in obj.captures():
                inner += (frame, *frame.attrs.get(name, ()))
        for part in inner:
            if part not in seen and part.born and not isinstance(part, Module) and not _is_top_level(part):
                seen.add(part)
                found.append(part)
    return found


def changes_to(values: Iterable[Obj], *, certain_only: bool = False) -> list[Event]:
    """In order of time. Calling a library's method on a class does not count as changing the class."""
    events = []
    for part in parts_of(values):
        events += part.changes
        if not certain_only and not isinstance(part, Definition):
            events += part.possible_changes
    return sorted(events, key=lambda event: event.time)


def _is_top_level(obj: Obj) -> bool:
    return isinstance(obj, Definition) and obj.qualname.isidentifier()
