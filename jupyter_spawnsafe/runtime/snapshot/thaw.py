"""In a worker: load the parent's globals into the real `__main__`, each when the first code that names it arrives."""

from __future__ import annotations

import io
import os
import pickle
import sys
import threading
from contextlib import suppress
from functools import partial
from importlib import import_module

from jupyter_spawnsafe.objects.patching import ImportWatcher
from jupyter_spawnsafe.runtime.errors import SpawnSafeWarning, UnloadableError, describe
from jupyter_spawnsafe.runtime.process import main_namespace, state, unsent
from jupyter_spawnsafe.runtime.process.code_objects import EVERY_NAME
from jupyter_spawnsafe.runtime.process.state import worker
from jupyter_spawnsafe.runtime.snapshot.format import is_global, own_dictionaries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

    from jupyter_spawnsafe.runtime.snapshot.format import ChangeEntry, Index, PickledHandle


def attach_store(store: int | bytearray) -> None:
    """Take the snapshot's bytes, or map the file with this descriptor copy-on-write."""
    if isinstance(store, int):
        import mmap

        worker.store = memoryview(mmap.mmap(store, 0, access=mmap.ACCESS_COPY))
        os.close(store)
    else:
        worker.store = memoryview(store)


def attach_handles(handles: list[PickledHandle]) -> None:
    """Take over the handles that were duplicated for this worker. One that fails raises when it is used."""
    worker.pickled_handles = [data for data, _ in handles]
    for number, (_, is_lazy) in enumerate(handles):
        if not is_lazy:
            try:
                take_handle(number)
            except Exception as error:
                worker.handles[number] = error


# The pickles of a snapshot call the next five.


def read_store(offset: int, length: int) -> memoryview:
    return worker.store[offset : offset + length]


def take_handle(number: int) -> Any:
    if number not in worker.handles:
        worker.handles[number] = pickle.loads(worker.pickled_handles[number])
    handle = worker.handles[number]
    if isinstance(handle, Exception):
        raise handle
    return handle


def posix_descriptor(duplicate: Any) -> int:
    number: int = duplicate.detach()
    os.set_inheritable(number, False)
    return number


def windows_descriptor(handle: int) -> int:
    number: int = import_module("msvcrt").open_osfhandle(handle, 0)
    return number


def placeholder(type_name: str, number: int) -> Any:
    return unsent.make(type_name, worker.reasons[number])


class GroupReader(pickle.Unpickler):
    """Reads, one by one, the pickles that a `Freezer` wrote.

    A persistent id from 0 up is one of `own_dictionaries`; from -1 down it is one of `call_parts`.
    """

    def __init__(self, data: bytes | memoryview, call_parts: Sequence[object] = ()) -> None:
        self._dictionaries = own_dictionaries()
        self._call_parts = call_parts
        # A pickle of our own goes first, and puts in the memo what the freezer's memo started with.
        remember = pickle.BINPERSID + pickle.MEMOIZE + pickle.POP
        opening = [pickle.BININT1 + bytes([number]) + remember for number in range(len(self._dictionaries))]
        super().__init__(io.BytesIO(b"".join([*opening, pickle.NONE, pickle.STOP, data])))
        self.load()

    def persistent_load(self, number: Any) -> object:
        if type(number) is not int:  # A float that keeps its identity.
            return number
        if number >= 0:
            return self._dictionaries[number]
        return self._call_parts[-1 - number]


class Thaw:
    """Loads the entries of an index on demand. An entry is known by its position there."""

    def __init__(self, index: Index) -> None:
        worker.reasons = index.reasons
        self._index = index
        self._positions: dict[str, int] = {}  # By key and by token.
        self._previous: dict[int, int] = {}  # The entry before it in its group, which is read only from the start.
        self._last_of_group: dict[int, int] = {}
        for position, entry in enumerate(index.entries):
            self._positions.update(dict.fromkeys((entry.key, *entry.tokens), position))
            if entry.group in self._last_of_group:
                self._previous[position] = self._last_of_group[entry.group]
            self._last_of_group[entry.group] = position
        self._waiting = {EVERY_NAME, *self._positions}
        self._loaded: set[int] = set()
        self._readers: dict[int, GroupReader | Exception] = {}  # Of the groups that are partly read.
        self._values: dict[str, object] = {}  # Of the entries that are not globals.
        self._is_loading = False
        self._watcher = ImportWatcher(watches_all=True)
        self._renew_lock()
        state.after_fork(self._renew_lock)
        self._prepare_main()

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()

    def _prepare_main(self) -> None:
        """Empty `__main__`, and put a placeholder there for each global that was not sent."""
        index, scope = self._index, main_namespace.current()
        for name in list(scope):
            if not name.startswith("__"):
                del scope[name]
        scope.update(index.main_attributes, __getattr__=_missing_global)
        for name, type_name in index.type_names.items():
            if name in index.refused:
                scope[name] = unsent.make(type_name, index.refused[name])
            elif name not in self._positions:
                why = f"the global {name!r} was not sent, because no code that this worker was known to run names it"
                scope[name] = worker.borrowed[name] = unsent.make(type_name, why)

    @property
    def names(self) -> list[str]:
        """Of the parent's globals."""
        return list(self._index.type_names)

    @property
    def tokens(self) -> list[str]:
        return [token for entry in self._index.entries for token in entry.tokens]

    def provide(self, names: Iterable[str]) -> None:
        """Load the entries with these keys or tokens, and all that they need."""
        if self._waiting.isdisjoint(names):
            return
        with self._lock:
            if self._is_loading:  # What the entry in hand needs is already on the list.
                return
            wanted = self._with_needs(names)
            for position in sorted(wanted):
                if position not in self._loaded:
                    with self._watcher.deferred():
                        self._load(position)
            if EVERY_NAME in self._waiting and self._wants_all(names, wanted):
                self._waiting.remove(EVERY_NAME)
                self._restore_order()
            self._waiting.difference_update(names)

    def _wants_all(self, names: Iterable[str], wanted: set[int]) -> bool:
        return EVERY_NAME in names or any(EVERY_NAME in self._index.entries[position].needs for position in wanted)

    def _restore_order(self) -> None:
        """Put the globals in the parent's order, for code that walks through them."""
        scope = main_namespace.current()
        for name in self._index.type_names:
            if name in scope:
                scope[name] = scope.pop(name)

    def _with_needs(self, names: Iterable[str]) -> set[int]:
        wanted: set[int] = set()
        stack = self._find(names)
        while stack:
            position = stack.pop()
            if position not in wanted:
                wanted.add(position)
                stack += self._find(self._index.entries[position].needs)
                if position in self._previous:
                    stack.append(self._previous[position])
        return wanted

    def _find(self, names: Iterable[str]) -> list[int]:
        if EVERY_NAME in names:
            names = self._index.type_names
        return [self._positions[name] for name in names if name in self._positions]

    def _load(self, position: int) -> None:
        entry = self._index.entries[position]
        self._loaded.add(position)
        self._is_loading = True
        value: object
        try:
            reader = self._readers.pop(entry.group, None) or GroupReader(read_store(*self._index.groups[entry.group]))
            if isinstance(reader, Exception):  # The rest of a group cannot be read after a failure.
                raise reader
            value = reader.load()
            for _ in range(entry.pickles - 1):
                reader.load()
        except Exception as error:
            value = reader = error
            if is_global(entry.key):
                why = f"the global {entry.key!r} could not be rebuilt in this worker ({describe(error)})"
                value = unsent.make(self._index.type_names.get(entry.key, "object"), why)
        finally:
            self._is_loading = False
        if position != self._last_of_group[entry.group]:
            self._readers[entry.group] = reader
        if is_global(entry.key):
            main_namespace.current().setdefault(entry.key, value)  # What the worker has assigned wins.
        else:
            self._values[entry.key] = value

    def take(self, key: str) -> Any:
        """Load an entry that is not a global, and return its value."""
        self.provide((key,))
        value = self._values.pop(key)
        if isinstance(value, Exception):
            raise UnloadableError(f"it could not be rebuilt in this worker ({describe(value)})") from value
        return value

    def replay_changes(self) -> None:
        """Repeat each change to a module now, or when the worker imports that module."""
        for change in self._index.changes:
            self._watcher.after(change.module, partial(self._replay, change))

    def _replay(self, change: ChangeEntry, module: object) -> None:
        try:
            function, *arguments = self.take(change.key)
            function(*arguments)
        except Exception as error:  # Printed, because a filter could turn a warning into an error of the import.
            text = f"{change.label} is not as in the parent: {describe(error)}"
            print(f"{SpawnSafeWarning.__name__}: {text}", file=sys.stderr)

    def provide_everything(self) -> None:
        """Load every global and repeat every change, so that this worker can pass them on to one of its own."""
        self.provide((EVERY_NAME,))
        for change in self._index.changes:
            with suppress(Exception):  # Code that uses this module gets the error from its own import.
                import_module(change.module)


def _missing_global(name: str) -> object:
    """The `__getattr__` of `__main__`, through which pickle asks for a definition that is still frozen."""
    value = main_namespace.get(name)
    if value is main_namespace.ABSENT:
        raise AttributeError(f"module '__main__' has no attribute {name!r}")
    return value
