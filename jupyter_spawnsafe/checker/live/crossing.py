"""The values that pass between the stages of a live check."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Moment = Literal["start", "message", "save"]
"""When a value is pickled: as a worker starts, on its way to a running one, or into a file."""


@dataclass(frozen=True, eq=False, repr=False)
class Crossing:
    """A value that would be pickled."""

    value: object
    path: str
    """An expression that gives it; empty if no name leads to it."""
    entry: str = ""
    """Where it enters a worker API, such as `DataLoader(dataset)`."""
    receiver: str = ""
    """Ends the sentence "this is sent to ...". Empty for a value that was only asked about."""
    moment: Moment = "start"
    idle: bool = False
    """Whether it would cross only with a worker count above 0."""


class Link:
    """An object, and the way to it from a crossing."""

    __slots__ = ("depth", "holder", "step", "value")

    def __init__(self, value: object, holder: Link | None = None, step: str = "") -> None:
        self.value = value
        self.holder = holder
        self.step = step
        """The code that gives it from its holder, unless it is an item, which is looked up when a path is needed."""
        self.depth: int = holder.depth + 1 if holder else 0

    def chain(self) -> list[Link]:
        """From the crossing to this."""
        links = [self]
        while holder := links[-1].holder:
            links.append(holder)
        return links[::-1]


FaultKind = Literal[
    "refused", "unnamed", "inherit-only", "graph", "renamed-method", "in-main", "device", "too-deep", "unread"
]
"""`unnamed` goes by a name that does not lead back to it; `in-main` by a name in a `__main__` without a file."""


@dataclass(frozen=True, eq=False, repr=False)
class Fault:
    kind: FaultKind
    crossing: Crossing
    link: Link
    detail: str = ""
