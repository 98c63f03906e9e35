"""This process's `__main__`: what it holds, what it has yet to thaw, and what messages have lent it."""

from __future__ import annotations

import marshal
import sys
from types import ModuleType

from jupyter_spawnsafe.runtime import unsent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from jupyter_spawnsafe.runtime.start.thaw import Thaw

ABSENT: Any = object()

thaw: Thaw | None = None
"""In a spawned worker, the parent's globals."""

lent: dict[str, object] = {}
"""Globals that a message may replace, as long as this process has not assigned them itself."""

marks: dict[str, bytes | None] = {}
_SMALL = 1000


def current() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def provide(names: Iterable[str]) -> None:
    """Make sure that those of these globals which the parent froze are thawed."""
    if thaw is not None:
        thaw.provide(names)


def get(name: str) -> Any:
    scope = current()
    if name not in scope:
        provide((name,))
    return scope.get(name, ABSENT)


def owns(name: str) -> bool:
    """Whether this process has its own value for a global, which no message may replace."""
    value = get(name)
    return value is not ABSENT and value is not lent.get(name, ABSENT)


def lend(name: str, value: object, mark: bytes | None = None) -> None:
    """While the sender's value has the same `mark`, the copy that is here stays, with what tasks have done to it."""
    if not owns(name) and (mark is None or marks.get(name) != mark or name not in current()):
        current()[name] = lent[name] = value
        marks[name] = mark


def mark_of(value: object) -> bytes | None:
    """The content of a small container of plain values."""
    if type(value) not in (list, dict, set) or len(value) > _SMALL:  # type: ignore[arg-type]
        return None
    try:
        return marshal.dumps(value, 2)  # type: ignore[arg-type]
    except ValueError:
        return None


def find(module: object, qualname: str) -> Any:
    """What pickle would find under this name, without importing anything."""
    top, *rest = qualname.split(".")
    try:
        found = get(top) if module == "__main__" else getattr(sys.modules[module], top)  # type: ignore[index]
        for step in rest:
            found = getattr(found, step)
    except Exception:
        return ABSENT
    return found


def own_definition(qualname: str) -> Any:
    """This process's own version of a notebook definition: the one that it would have under fork."""
    found = find("__main__", qualname) if owns(qualname.partition(".")[0]) else ABSENT
    return ABSENT if unsent.is_unsent(found) else found


def is_module(value: object) -> bool:
    return issubclass(type(value), ModuleType)


def is_class(value: object) -> bool:
    return issubclass(type(value), type)


def is_ipython_s(name: str, value: object) -> bool:
    """Whether IPython put this global here, in front of a builtin that does the same."""
    if name not in ("open", "exit", "quit"):
        return False
    home = getattr(value, "__globals__", {}).get("__name__") or type(value).__module__
    return str(home).startswith("IPython")
