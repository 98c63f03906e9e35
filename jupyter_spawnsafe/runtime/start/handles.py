"""Pipes, locks, shared memory and descriptors, which must be duplicated anew for each worker of one snapshot."""

from __future__ import annotations

import copyreg
import io
import os
import pickle
import sys
from contextlib import contextmanager
from importlib import import_module

from jupyter_spawnsafe.runtime import internals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_CHANNELS = ("Connection", "PipeConnection", "socket")


def kind_of(cls: type) -> str | None:
    """Which kind of handle the instances of a class are, if any."""
    if cls.__module__ == "socket" and cls.__name__ == "socket":
        return "socket"
    names = (each.__name__ for each in cls.__mro__ if str(each.__module__).partition(".")[0] in internals.PACKAGES)
    return next((name for name in names if name in (*_CHANNELS, "SemLock", "Arena")), None)


def is_channel(cls: type) -> bool:
    """Whether a process that holds one of these can be sent anything."""
    return kind_of(cls) in _CHANNELS or any(each.__name__ == "BaseProxy" for each in cls.__mro__)


def packages() -> list[str]:
    return [package for package in internals.PACKAGES if f"{package}.reduction" in sys.modules]


def reducers() -> dict[type, Any]:
    table = dict(copyreg.dispatch_table)
    for package in reversed(packages()):
        table.update(internals.registered_reducers(package))
    return table


class Descriptor:
    """Is unpickled as the same open file."""

    def __init__(self, number: int) -> None:
        self.number = number


def _open_handle(handle: int) -> int:
    number: int = import_module("msvcrt").open_osfhandle(handle, 0)
    return number


def _detach(duplicate: Any) -> int:
    number: int = duplicate.detach()
    os.set_inheritable(number, False)
    return number


class Heir:
    """Stands in for the `Popen` of the worker that is starting, while we pickle for it."""

    def __init__(self, popen: Any) -> None:
        self.popen = popen
        self.DupFd = getattr(popen, "DupFd", None)
        self.requests = 0
        self._duplicates: dict[int, int] = {}

    def duplicate_for_child(self, number: int) -> int:
        self.requests += 1
        if number not in self._duplicates or sys.platform == "win32":  # POSIX refuses to pass one twice.
            with spawning(self.popen):
                self._duplicates[number] = self.popen.duplicate_for_child(number)
        return self._duplicates[number]

    def dumps(self, obj: object) -> bytes:
        """Pickle as multiprocessing would."""
        buffer = io.BytesIO()
        pickler = pickle.Pickler(buffer, 5)
        table = reducers() | {Descriptor: self._descriptor}
        if sys.platform == "win32":
            table |= {cls: self._pipe for cls in table if cls.__name__ == "PipeConnection"}
        pickler.dispatch_table = table
        with spawning(self):
            pickler.dump(obj)
        return buffer.getvalue()

    def _descriptor(self, descriptor: Descriptor) -> Any:
        if self.DupFd is None:
            return _open_handle, (self.duplicate_for_child(import_module("msvcrt").get_osfhandle(descriptor.number)),)
        return _detach, (self.DupFd(self.duplicate_for_child(descriptor.number)),)

    def _pipe(self, pipe: Any) -> Any:
        """The stock reducer leaves a duplicate in the parent, for ever if the worker does not come for it."""
        return type(pipe), (self.duplicate_for_child(pipe.fileno()), pipe.readable, pipe.writable)


@contextmanager
def spawning(popen: object) -> Iterator[None]:
    contexts = [import_module(f"{package}.context") for package in packages()]
    before = [context.get_spawning_popen() for context in contexts]
    try:
        for context in contexts:
            context.set_spawning_popen(popen)
        yield
    finally:
        for context, previous in zip(contexts, before, strict=True):
            context.set_spawning_popen(previous)


class Handles:
    """The handles that a snapshot refers to by number, pickled for one worker."""

    def __init__(self, heir: Heir) -> None:
        self.heir = heir
        self.objects: list[object] = []
        self.pickles: list[tuple[bytes, bool]] = []
        self.requests = 0  # If the heir has had more than these, a library has put a descriptor in the snapshot.
        self._numbers: dict[int, int] = {}

    def reduce(self, obj: object, lazy: bool = False) -> Any:
        """A lazy one is unpickled only if it is used, because that imports torch."""
        if id(obj) not in self._numbers:
            before = self.heir.requests
            self.pickles.append((self.heir.dumps(obj), lazy))
            self.requests += self.heir.requests - before
            self._numbers[id(obj)] = len(self.objects)
            self.objects.append(obj)
        return take, (self._numbers[id(obj)],)

    def again(self, heir: Heir, count: int) -> Handles:
        """The first `count` of them, for another worker."""
        handles = Handles(heir)
        for obj, (_, lazy) in zip(self.objects[:count], self.pickles, strict=False):
            handles.reduce(obj, lazy)
        return handles

    def named(self) -> list[object]:
        """Those that a worker opens by name, which must not be collected before it has."""
        kinds = ("SemLock", "Arena") if sys.platform == "win32" else ("SemLock",)
        return [obj for obj in self.objects if kind_of(type(obj)) in kinds]


_pickles: list[bytes] = []
_taken: dict[int, object] = {}


def attach(pickles: list[tuple[bytes, bool]]) -> None:
    """In a worker."""
    _pickles[:] = [data for data, _ in pickles]
    for number, (_, lazy) in enumerate(pickles):
        if not lazy:
            try:
                take(number)
            except Exception as error:
                _taken[number] = error


def take(number: int) -> Any:
    if number not in _taken:
        _taken[number] = pickle.loads(_pickles[number])
    if isinstance(handle := _taken[number], Exception):
        raise handle
    return handle
