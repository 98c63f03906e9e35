"""What the processes that we talk to already hold, so that messages can name it instead of carrying it."""

from __future__ import annotations

import os
import threading
import weakref

from jupyter_spawnsafe.runtime import namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

# A token names a class or function across processes, where its name cannot.
_by_token: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_tokens: dict[int, str] = {}


def token(definition: object) -> str:
    if (known := known_token(definition)) is None:
        known = os.urandom(8).hex()
        register(known, definition)
    return known


def known_token(definition: object) -> str | None:
    known = _tokens.get(id(definition))
    return known if known is not None and _by_token.get(known) is definition else None


def register(name: str, definition: object) -> None:
    _by_token[name] = definition
    _tokens[id(definition)] = name
    weakref.finalize(definition, _tokens.pop, id(definition), None).atexit = False


def registered(name: str) -> Any:
    """The definition with this token, or None."""
    if name not in _by_token:
        namespace.provide((name,))
    return _by_token.get(name)


class Holdings:
    """The globals and the tokens that another process has."""

    def __init__(self, names: Iterable[str], tokens: Iterable[str], keep: object = None) -> None:
        self.names = frozenset(names)
        self.tokens = frozenset(tokens)
        self.keep = keep  # What must stay alive here for as long as that process may refer to it.
        self.replaceable: dict[str, object] = {}  # Globals that it has, but that a message may bring up to date.
        self.marks: dict[str, bytes] = {}  # Of those among them that can be seen to change in place.
        self.is_parent = False
        self.started = 0  # On the clock of `now`.

    def has_global(self, name: str, value: object) -> bool:
        if self.is_parent and namespace.lent.get(name, namespace.ABSENT) is value:
            return True
        return name in self.names and self.replaceable.get(name, value) is value

    def has_definition(self, name: str) -> bool:
        return name in self.names or (self.is_parent and name in namespace.lent)


_parent: Holdings | None = None
_workers: weakref.WeakKeyDictionary[Any, Holdings] = weakref.WeakKeyDictionary()
_audiences: dict[int, Holdings | None] = {}
_starts = _count = 0
_lock = threading.RLock()


def now() -> int:
    """A time that is earlier than every worker still to start, and later than all others."""
    return _starts + 1


def set_parent(holdings: Holdings) -> None:
    global _parent, _lock
    _lock = threading.RLock()  # After a fork, the thread that held it is gone.
    _parent, holdings.is_parent, holdings.started = holdings, True, _starts
    _workers.clear()
    _audiences.clear()


def add_worker(popen: object, holdings: Holdings) -> None:
    global _starts
    with _lock:
        _starts = holdings.started = now()
        _workers[popen] = holdings
        _audiences.clear()
        forget_the_dead()


def forget_the_dead() -> None:
    """Also before a message that may wait in a queue for a worker that has yet to start."""
    global _count
    if _workers or _count:
        with _lock:
            for popen in [popen for popen in _workers if popen.returncode is not None]:
                del _workers[popen]
            if len(_workers) != _count:
                _count = len(_workers)
                _audiences.clear()


def audience(since: int) -> Holdings | None:
    """What is held by all who may read a queue that was made at this time. None if we know of nobody.

    Leaving out older workers keeps a forgotten pool from making every later task carry all that it lacks.
    """
    if (common := _audiences.get(since, namespace.ABSENT)) is namespace.ABSENT:
        with _lock:
            found = [each for each in (_parent, *_workers.values()) if each is not None and each.started >= since]
            everyone = list({id(holdings): holdings for holdings in found}.values())
            common = _audiences[since] = _common(everyone) if everyone else None
    return common


def _common(everyone: list[Holdings]) -> Holdings:
    common = Holdings(
        frozenset.intersection(*(holdings.names for holdings in everyone)),
        frozenset.intersection(*(holdings.tokens for holdings in everyone)),
    )
    common.is_parent = all(holdings.is_parent for holdings in everyone)
    for holdings in everyone:
        for name, value in holdings.replaceable.items():
            # Where workers differ, no value is up to date in all of them.
            is_same = common.replaceable.get(name, value) is value and name not in holdings.marks
            common.replaceable[name] = value if is_same else namespace.ABSENT
    return common
