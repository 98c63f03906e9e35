"""This process's `__main__`: what it holds, what it has yet to thaw, and what it has borrowed from messages."""

from __future__ import annotations

import marshal
import sys

from jupyter_spawnsafe.runtime.process import unsent
from jupyter_spawnsafe.runtime.process.state import worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

ABSENT: Any = object()

_LONGEST_FINGERPRINTED = 1000
_MARSHAL_VERSION = 2  # The last that writes equal values alike, whatever their reference counts.


def current() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def key_of(module: str, name: str) -> str:
    """What a snapshot calls a global of one of the user's own modules. One of the notebook's goes by its bare name."""
    return f"{module}:{name}"


def split_key(key: str) -> tuple[str, str]:
    """The module and the name of a global. The module is "" for the notebook."""
    module, _, name = key.rpartition(":")
    return module, name


def provide(names: Iterable[str]) -> None:
    """Thaw those of these globals that the parent froze and that are still frozen."""
    if worker.frozen_globals is not None:
        worker.frozen_globals.provide(names)


def get(name: str) -> Any:
    """The value of a global, thawed if need be, or ABSENT."""
    scope = current()
    if name not in scope:
        provide((name,))
    return scope.get(name, ABSENT)


def owns(name: str) -> bool:
    """Whether this process has its own value for a global, which no message may replace."""
    value = get(name)
    return value is not ABSENT and value is not worker.borrowed.get(name, ABSENT)


def borrow(name: str, value: object, fingerprint: bytes | None = None) -> None:
    """Take a global from a message, unless this process has its own.

    While the sender's value keeps its fingerprint, the copy that is here stays, with what tasks have done to it.
    """
    if owns(name):
        return
    is_unchanged = fingerprint is not None and worker.fingerprints.get(name) == fingerprint
    if is_unchanged and name in current():
        return
    current()[name] = worker.borrowed[name] = value
    worker.fingerprints[name] = fingerprint


def fingerprint_of(value: Any) -> bytes | None:
    """The content of a small container of plain values. None for anything else."""
    if type(value) not in (list, dict, set) or len(value) > _LONGEST_FINGERPRINTED:
        return None
    try:
        return marshal.dumps(value, _MARSHAL_VERSION)
    except ValueError:
        return None


def find(module: Any, qualname: str) -> Any:
    """What pickle would find under this name, or ABSENT. It imports nothing."""
    top, *rest = qualname.split(".")
    try:
        found = get(top) if module == "__main__" else getattr(sys.modules[module], top)
        for step in rest:
            found = getattr(found, step)
    except Exception:  # Pickle would not find it either, so it goes by value.
        return ABSENT
    return found


def own_definition(qualname: str) -> Any:
    """This process's own version of a notebook definition, which is the one that it would have under fork."""
    if not owns(qualname.partition(".")[0]):
        return ABSENT
    found = find("__main__", qualname)
    return ABSENT if unsent.is_unsent(found) else found
