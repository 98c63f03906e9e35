"""The values that pass between the stages of a live check."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.facts import Transfer


@dataclass(frozen=True, eq=False, repr=False)
class Payload:
    """An object that would be pickled, with all that it holds."""

    value: object
    path: str
    """An expression that gives it; empty if no name leads to it."""
    entry: str = ""
    """Where it enters a worker API, such as `DataLoader(dataset)`."""
    receiver: str = ""
    """Ends the sentence "this is sent to ...". Empty for an object that was only asked about."""
    transfer: Transfer = "start"
    """When it is pickled: as a worker starts, on its way to a running one, or into a file."""
    idle: bool = False
    """Whether it would be sent only with a worker count above 0."""
    unread: str = ""
    """For a launcher whose parts could not be found: where the check stopped. It is not walked."""


class Link:
    """An object inside a payload, and the object that holds it."""

    __slots__ = ("depth", "holder", "step", "value")

    def __init__(self, value: object, holder: Link | None = None, step: str = "") -> None:
        self.value = value
        self.holder = holder
        self.step = step
        """The code that gives it from its holder. Empty for an item, whose index is looked up only if it is shown."""
        self.depth: int = holder.depth + 1 if holder else 0

    def chain(self) -> list[Link]:
        """The links from the payload down to this one."""
        links = []
        link: Link | None = self
        while link is not None:
            links.append(link)
            link = link.holder
        return links[::-1]


ObstacleKind = Literal[
    "refused",  # Pickle raises.
    "unnamed",  # It is pickled by a name that does not lead back to it.
    "in-main",  # It is pickled by a name in a `__main__` that has no file.
    "inherit-only",  # A queue or a lock, which can be sent only as a process starts.
    "graph",  # A tensor in an autograd graph.
    "device",  # A tensor that is not on the CPU.
    "renamed-method",  # A bound method that its object does not have under the function's name.
    "too-deep",  # It is nested deeper than pickle may recurse.
    "unread",  # The walk stopped before it had seen all of it.
]


@dataclass(frozen=True, eq=False, repr=False)
class Obstacle:
    """An object that keeps a payload from arriving, before it is put into words."""

    kind: ObstacleKind
    payload: Payload
    link: Link
    detail: str = ""
    """For `device`, the type of device. For other kinds, a phrase for the message."""
