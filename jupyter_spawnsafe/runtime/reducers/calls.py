"""Small pieces that reduce values are made of."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Call:
    """Is unpickled as the result of a call."""

    def __init__(self, function: Callable[..., Any], *args: object) -> None:
        self.reduced: Any = (function, args)

    def __reduce_ex__(self, protocol: object) -> Any:
        return self.reduced


def first(value: Any, *ignored: object) -> Any:
    """The others are there for what unpickling them does."""
    return value


def ignore(*ignored: object) -> None:
    """A state setter for state that does its work while it is unpickled."""
