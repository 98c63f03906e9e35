"""What the processes that we talk to already hold, so that messages can name it instead of carrying it."""

from __future__ import annotations

import os
import threading
import weakref

from jupyter_spawnsafe.runtime.process import main_namespace, state
from jupyter_spawnsafe.runtime.process.main_namespace import ABSENT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any


class Tokens:
    """Random names that identify a class or a function across processes, where its own name cannot."""

    def __init__(self) -> None:
        self._definitions: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._by_id: dict[int, str] = {}

    def issue(self, definition: object) -> str:
        """The token of a definition, which is given one if it has none."""
        token = self.of(definition)
        if token is None:
            token = os.urandom(8).hex()
            self.register(token, definition)
        return token

    def of(self, definition: object) -> str | None:
        token = self._by_id.get(id(definition))
        if token is not None and self._definitions.get(token) is definition:
            return token
        return None

    def register(self, token: str, definition: object) -> None:
        self._definitions[token] = definition
        self._by_id[id(definition)] = token
        weakref.finalize(definition, self._by_id.pop, id(definition), None).atexit = False

    def definition(self, token: str) -> Any:
        """The definition with this token, thawed if need be, or None."""
        if token not in self._definitions:
            main_namespace.provide((token,))
        return self._definitions.get(token)


class Inventory:
    """The globals and the tokens that another process has."""

    def __init__(self, names: Iterable[str], tokens: Iterable[str], keep_alive: object = None) -> None:
        self.names = frozenset(names)
        self.tokens = frozenset(tokens)
        self.keep_alive = keep_alive
        """What must live here for as long as that process may refer to it."""
        self.replaceable: dict[str, object] = {}
        """Globals that it has, but that a message may bring up to date."""
        self.fingerprints: dict[str, bytes] = {}
        """Of the replaceable globals that can be seen to change in place."""
        self.is_parent = False
        self.started = 0
        """On the clock of `Peers.now`."""

    def has_global(self, name: str, value: object) -> bool:
        if self.is_parent and state.worker.borrowed.get(name, ABSENT) is value:
            return True
        return name in self.names and self.replaceable.get(name, value) is value

    def has_definition(self, name: str) -> bool:
        return name in self.names or (self.is_parent and name in state.worker.borrowed)


class Peers:
    """The inventories of this process's parent and of its living workers."""

    def __init__(self) -> None:
        self._parent: Inventory | None = None
        self._workers: weakref.WeakKeyDictionary[Any, Inventory] = weakref.WeakKeyDictionary()  # By `Popen`.
        self._common: dict[int, Inventory | None] = {}  # The answers of `common_inventory`.
        self._started = 0
        self._living = 0
        self.renew_lock()

    def renew_lock(self) -> None:
        self._lock = threading.RLock()

    def now(self) -> int:
        """A time that is later than the start of every worker so far, and no later than that of any other."""
        return self._started + 1

    def set_parent(self, inventory: Inventory) -> None:
        """Note that this process has just become a worker, which has no workers of its own."""
        inventory.is_parent = True
        inventory.started = self._started
        self._parent = inventory
        self._workers.clear()
        self._common.clear()

    def add_worker(self, popen: object, inventory: Inventory) -> None:
        with self._lock:
            self._started = inventory.started = self.now()
            self._workers[popen] = inventory
            self._common.clear()
            self.forget_the_dead()

    def forget_the_dead(self) -> None:
        """Drop the workers that have ended. A message that waits in a queue may be read by one that starts later."""
        if not (self._workers or self._living):
            return
        with self._lock:
            for popen in list(self._workers):
                if popen.returncode is not None:
                    del self._workers[popen]
            if len(self._workers) != self._living:
                self._living = len(self._workers)
                self._common.clear()

    def common_inventory(self, since: int) -> Inventory | None:
        """What is held by all who may read a queue that was made at this time. None if we know of nobody.

        Leaving out older workers keeps a forgotten pool from making every later task carry all that it lacks.
        """
        common = self._common.get(since, ABSENT)
        if common is ABSENT:
            with self._lock:
                known = (self._parent, *self._workers.values())
                readers = {each for each in known if each is not None and each.started >= since}
                common = self._common[since] = _intersection(readers) if readers else None
        return common


def _intersection(inventories: set[Inventory]) -> Inventory:
    common = Inventory(
        frozenset.intersection(*(inventory.names for inventory in inventories)),
        frozenset.intersection(*(inventory.tokens for inventory in inventories)),
    )
    common.is_parent = all(inventory.is_parent for inventory in inventories)
    for inventory in inventories:
        for name, value in inventory.replaceable.items():
            # Where workers differ, or the value may have changed in place, no value is up to date in all of them.
            is_same = common.replaceable.get(name, value) is value and name not in inventory.fingerprints
            common.replaceable[name] = value if is_same else ABSENT
    return common


tokens = Tokens()
peers = Peers()
state.after_fork(peers.renew_lock)
