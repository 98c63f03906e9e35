"""In a worker: load the parent's globals into `__main__` and the shells, each when code first needs it."""

from __future__ import annotations

import io
import os
import pickle
import sys
import threading
from bisect import bisect
from contextlib import suppress
from functools import partial
from importlib import import_module

from jupyter_spawnsafe.objects.patching import ImportWatcher
from jupyter_spawnsafe.runtime.errors import SpawnSafeWarning, UnloadableError, describe
from jupyter_spawnsafe.runtime.process import main_namespace, state, unsent
from jupyter_spawnsafe.runtime.process.code_objects import EVERY_NAME
from jupyter_spawnsafe.runtime.process.collector import without_collector
from jupyter_spawnsafe.runtime.process.main_namespace import key_of, split_key
from jupyter_spawnsafe.runtime.process.state import worker
from jupyter_spawnsafe.runtime.snapshot.format import is_global, label_of, own_dictionaries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

    from jupyter_spawnsafe.runtime.snapshot.format import ChangeEntry, Index, PickledHandle

_PIECE = 1 << 20  # A multiple of every size of page.
_LONG_GROUP = 4 * _PIECE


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


def read_store(offset: int, length: int) -> memoryview:
    return worker.store[offset : offset + length]


# The pickles of a snapshot call the next six.


def memory_at(address: int, length: int) -> memoryview:
    """This worker's copy of what the parent has at an address."""
    addresses, offsets = worker.memory
    stretch = bisect(addresses, address) - 1
    start = offsets[stretch] + address - addresses[stretch]
    return worker.store[start : start + length]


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


def definition(key: str) -> object:
    assert worker.frozen_globals is not None
    return worker.frozen_globals.definition(key)


class _LongGroup(io.RawIOBase):
    """Reads from the store and lets go of the pages behind it, so that a worker never holds a large value twice."""

    def __init__(self, head: bytes, start: int, end: int) -> None:
        self._head = io.BytesIO(head)
        self._position = start
        self._end = end
        self._first_page = start + -start % _PIECE  # Those at the edges may hold an array that has been written to.

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._head.readinto(buffer)
        if count:
            return count
        count = min(len(buffer), self._end - self._position, _PIECE)
        buffer[:count] = read_store(self._position, count)
        self._position += count
        mapping: Any = worker.store.obj
        if self._position >= self._first_page + _PIECE and hasattr(mapping, "madvise"):
            with suppress(OSError):  # The memory is locked.
                mapping.madvise(sys.modules["mmap"].MADV_DONTNEED, self._first_page, _PIECE)
            self._first_page += _PIECE
        return count


class GroupReader(pickle.Unpickler):
    """Reads, one by one, the pickles that a `Freezer` wrote.

    A persistent id from 0 up is one of `own_dictionaries`; from -1 down it is one of `call_parts`.
    """

    def __init__(self, data: bytes | memoryview, call_parts: Sequence[object] = (), start: int | None = None) -> None:
        """`start` is the offset of data that lies in the store."""
        self._dictionaries = own_dictionaries()
        self._call_parts = call_parts
        # A pickle of our own goes first, and puts in the memo what the freezer's memo started with.
        remember = pickle.BINPERSID + pickle.MEMOIZE + pickle.POP
        opening = [pickle.BININT1 + bytes([number]) + remember for number in range(len(self._dictionaries))]
        head = b"".join([*opening, pickle.NONE, pickle.STOP])
        if start is None or len(data) < _LONG_GROUP:
            super().__init__(io.BytesIO(head + data))
        else:
            super().__init__(io.BufferedReader(_LongGroup(head, start, start + len(data))))
        self.load()

    def persistent_load(self, number: Any) -> object:
        if type(number) is not int:  # A float that keeps its identity.
            return number
        if number >= 0:
            return self._dictionaries[number]
        return self._call_parts[-1 - number]


class _Failure(Exception):
    """Stands for an entry that could not be loaded. Its cause is the error."""


class Thaw:
    """Loads the entries of an index on demand. An entry is known by its position there."""

    def __init__(self, index: Index) -> None:
        worker.reasons = index.reasons
        worker.memory = index.memory
        self._index = index
        self._positions: dict[str, int] = {}  # By key and by token.
        self._previous: dict[int, int] = {}  # The entry before it in its group, which is read only from the start.
        self._last_of_group: dict[int, int] = {}
        for position, entry in enumerate(index.entries):
            self._positions.update(dict.fromkeys((entry.key, *entry.tokens), position))
            if entry.group in self._last_of_group:
                self._previous[position] = self._last_of_group[entry.group]
            self._last_of_group[entry.group] = position
        self._keys_of_all: dict[str, list[str]] = {EVERY_NAME: []}  # By the key that stands for all of a module.
        self._keys_of_all.update({key_of(module.name, EVERY_NAME): [] for module in index.modules})
        for key in index.type_names:
            module, _ = split_key(key)
            self._keys_of_all[key_of(module, EVERY_NAME) if module else EVERY_NAME].append(key)
        self._waiting = {*self._keys_of_all, *self._positions}
        self._loaded: set[int] = set()
        self._readers: dict[int, GroupReader | Exception] = {}  # Of the groups that are partly read.
        self._values: dict[str, object] = {}  # Of the entries that are not the notebook's globals.
        self._busy: set[int] = set()  # The groups of the entries that are being loaded, one inside another.
        self._postponed: list[str] = []  # What was asked for meanwhile, and lies in one of those.
        self._watcher = ImportWatcher(watches_all=True)
        self._renew_lock()
        state.after_fork(self._renew_lock)
        self._scopes = {"": self._prepare_main()}
        self._prepare_modules()
        self._add_placeholders()

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()

    def _prepare_main(self) -> dict[str, Any]:
        scope = main_namespace.current()
        for name in list(scope):
            if not name.startswith("__"):
                del scope[name]
        scope.update(self._index.main_attributes, __getattr__=_missing_global)
        return scope

    def _prepare_modules(self) -> None:
        for module in self._index.modules:
            from jupyter_spawnsafe.runtime.snapshot import shells

            keys = self._keys_of_all[key_of(module.name, EVERY_NAME)]
            frozen = {split_key(key)[1] for key in keys if key in self._positions}
            self._scopes[module.name] = shells.install(module, frozen, self._provide_at_once)

    def _add_placeholders(self) -> None:
        """Put a placeholder in the place of each global that was not sent."""
        for key, type_name in self._index.type_names.items():
            if key in self._positions:
                continue
            module, name = split_key(key)
            why = (
                f"the global {label_of(key)!r} was not sent, because no code that this worker was known to run names it"
            )
            self._scopes[module][name] = unsent.make(type_name, self._index.refused.get(key, why))
            if not module and key not in self._index.refused:
                worker.borrowed[name] = self._scopes[module][name]

    @property
    def names(self) -> list[str]:
        """The names of the globals in the parent's notebook."""
        return self._keys_of_all[EVERY_NAME]

    @property
    def tokens(self) -> list[str]:
        return [token for entry in self._index.entries for token in entry.tokens]

    def provide(self, names: Iterable[str]) -> None:
        """Load the entries with these keys or tokens, and all that they need."""
        if self._waiting.isdisjoint(names):
            return
        with self._lock:
            if not self._busy:  # Otherwise what the entry in hand needs is already on the list.
                self._provide_at_once(names)

    def _provide_at_once(self, names: Iterable[str]) -> bool:
        """Like `provide`, but even for the `__setstate__` of an entry that is being loaded. Return whether all are."""
        with self._lock:
            wanted, whole_modules = self._with_needs(names)
            for position in sorted(wanted):
                self._import_ahead(position)
                self._load(position)
            if not wanted <= self._loaded or self._busy:
                self._postponed += names
                return False
            for key in whole_modules & self._waiting:
                self._restore_order(key)
            self._waiting.difference_update(names, whole_modules, [self._index.entries[each].key for each in wanted])
            if self._postponed:
                postponed, self._postponed = self._postponed, []
                self._provide_at_once(postponed)
            return True

    def _import_ahead(self, position: int) -> None:
        """Changes wait while an entry is read. So a package that it imported would rebuild its objects without them."""
        if position in self._loaded or self._busy:
            return
        for module in self._index.entries[position].modules:
            with suppress(Exception, SystemExit):  # Reading the entry reports it.
                import_module(module)

    def definition(self, key: str) -> object:
        """The function or class that an entry holds. The entry that refers to it lies in another group."""
        positions = [self._positions[key]]
        while positions[-1] in self._previous and positions[-1] not in self._loaded:
            positions.append(self._previous[positions[-1]])
        for position in reversed(positions):
            self._load(position)
        value = self._values[key]
        if type(value) is _Failure:
            raise value
        return value

    def _restore_order(self, key_of_all: str) -> None:
        """Put a module's globals in the parent's order, for code that walks through them."""
        for module, name in map(split_key, self._keys_of_all[key_of_all]):
            scope = self._scopes[module]
            if name in scope:
                scope[name] = scope.pop(name)

    def _with_needs(self, names: Iterable[str]) -> tuple[set[int], set[str]]:
        """The entries to load for these names, and the keys among their needs that stand for all of a module."""
        wanted: set[int] = set()
        whole_modules: set[str] = set()
        stack = list(names)
        while stack:
            name = stack.pop()
            if name not in self._waiting or name in whole_modules:
                continue
            if name in self._keys_of_all:
                whole_modules.add(name)
                stack += self._keys_of_all[name]
                continue
            position = self._positions[name]
            if position not in wanted:
                wanted.add(position)
                stack += self._index.entries[position].needs
                if position in self._previous:
                    stack.append(self._index.entries[self._previous[position]].key)
        return wanted, whole_modules

    def _load(self, position: int) -> None:
        entry = self._index.entries[position]
        if position in self._loaded or entry.group in self._busy:
            return
        with self._watcher.deferred():
            self._loaded.add(position)
            value = self._read(position)
            module, name = split_key(entry.key)
            if module or not is_global(entry.key):
                self._values[entry.key] = value
            if not is_global(entry.key):
                return
            if type(value) is _Failure:
                why = f"the global {label_of(entry.key)!r} could not be rebuilt in this worker ({value})"
                value = unsent.make(self._index.type_names.get(entry.key, "object"), why)
            self._scopes[module].setdefault(name, value)  # What the worker has assigned wins.

    def _read(self, position: int) -> object:
        """The value of an entry, or a `_Failure`."""
        entry = self._index.entries[position]
        self._busy.add(entry.group)
        value: object
        try:
            start, length = self._index.groups[entry.group]
            reader = self._readers.pop(entry.group, None) or GroupReader(read_store(start, length), start=start)
            if isinstance(reader, Exception):  # The rest of a group cannot be read after a failure.
                raise reader
            with without_collector():
                value = reader.load()
                for _ in range(entry.pickles - 1):
                    reader.load()
        except _Failure as failure:
            value = reader = failure
        except (Exception, SystemExit) as error:  # A module may exit as it is imported.
            value = reader = _Failure(describe(error))
            reader.__cause__ = error
        finally:
            self._busy.remove(entry.group)
        if position != self._last_of_group[entry.group]:
            self._readers[entry.group] = reader
        return value

    def take(self, key: str) -> Any:
        """Load an entry that is not a global, and return its value."""
        self._provide_at_once((key,))
        value = self._values.pop(key)
        if isinstance(value, _Failure):
            raise UnloadableError(f"it could not be rebuilt in this worker ({value})") from value.__cause__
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
        self.provide(self._keys_of_all)
        for change in self._index.changes:
            with suppress(Exception):  # Code that uses this module gets the error from its own import.
                import_module(change.module)


def _missing_global(name: str) -> object:
    """The `__getattr__` of `__main__`, through which pickle asks for a definition that is still frozen."""
    value = main_namespace.get(name)
    if value is main_namespace.ABSENT:
        raise AttributeError(f"module '__main__' has no attribute {name!r}")
    return value
