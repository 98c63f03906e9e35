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


_parent: Holdings | None = None
_workers: weakref.WeakKeyDictionary[Any, Holdings] = weakref.WeakKeyDictionary()
_count = 0
_lock = threading.RLock()

shared: Holdings | None = None
"""What all of them hold, because a message does not know its receiver. None while we know of none."""


def set_parent(holdings: Holdings) -> None:
    global _parent, _lock
    _lock = threading.RLock()  # After a fork, the thread that held it is gone.
    _parent = holdings
    _workers.clear()
    _update()


def add_worker(popen: object, holdings: Holdings) -> None:
    _workers[popen] = holdings
    _update()


def forget_the_dead() -> None:
    """Before a message that may wait in a queue for a worker that has yet to start."""
    if shared is not None and (len(_workers) != _count or any(popen.returncode is not None for popen in _popens())):
        _update()


def _popens() -> list[Any]:
    """Iterating the dictionary itself would fail when another thread starts a worker."""
    return [popen for reference in _workers.keyrefs() if (popen := reference()) is not None]


def _update() -> None:
    global shared, _count
    with _lock:
        for popen in _popens():
            if popen.returncode is not None:
                del _workers[popen]
        found = [_parent, *(_workers[popen] for popen in _popens())]
        everyone = list({id(holdings): holdings for holdings in found if holdings is not None}.values())
        shared, _count = _common(everyone) if everyone else None, len(_workers)


def _common(everyone: list[Holdings]) -> Holdings:
    common = Holdings(
        frozenset.intersection(*(holdings.names for holdings in everyone)),
        frozenset.intersection(*(holdings.tokens for holdings in everyone)),
    )
    for holdings in everyone:
        for name, value in holdings.replaceable.items():
            # Where workers differ, no value is up to date in all of them.
            is_same = common.replaceable.get(name, value) is value and name not in holdings.marks
            common.replaceable[name] = value if is_same else namespace.ABSENT
    return common


def holds_global(name: str, value: object) -> bool:
    if namespace.lent.get(name, namespace.ABSENT) is value and _parent is not None and not _workers:
        return True  # It came from the parent.
    return shared is not None and name in shared.names and shared.replaceable.get(name, value) is value


def holds_definition(name: str) -> bool:
    """With no known peer this is assumed, as stock pickle does: the receiver may be another program."""
    return shared is None or name in shared.names or (name in namespace.lent and not _workers)
