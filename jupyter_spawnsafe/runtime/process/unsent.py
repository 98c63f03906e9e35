"""The placeholder that a worker holds in place of a value that could not be sent."""

from __future__ import annotations

from functools import cache

from jupyter_spawnsafe.runtime.errors import UnsentError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and xor or"
_PROTOCOLS = """getattribute setattr delattr dir call repr str bytes format bool len iter next reversed contains getitem
    setitem delitem enter exit aenter aexit aiter anext await eq ne lt le gt ge neg pos abs invert int float complex
    index round trunc floor ceil fspath instancecheck subclasscheck buffer"""


class Unsent:
    """Raises its reason at any use. Until then it does no harm, like the value itself under fork."""

    __slots__ = ("__weakref__", "reason")
    __hash__ = object.__hash__


def _refuse(self: Unsent, *args: object, **kwargs: object) -> None:
    raise UnsentError(reason(self))


_REFLECTED = [f"r{name}" for name in _OPERATORS.split()]
for _name in [*_PROTOCOLS.split(), *_OPERATORS.split(), *_REFLECTED]:
    setattr(Unsent, f"__{_name}__", _refuse)


@cache
def _named(kind: str) -> type[Unsent]:
    """A subclass with the name of the value's type, which is what errors from C code show."""
    return type(kind, (Unsent,), {"__slots__": ()})


def make(kind: str, why: str) -> Any:
    placeholder = object.__new__(_named(kind))
    object.__setattr__(placeholder, "reason", why)
    return placeholder


def is_unsent(value: object) -> bool:
    return issubclass(type(value), Unsent)


def reason(placeholder: object) -> str:
    why: str = object.__getattribute__(placeholder, "reason")
    return why


def excluded(name: str) -> str:
    """The reason of a global that the user kept at home."""
    return f"the global {name!r} was not sent to this worker, because --exclude (or exclude=) names it"
