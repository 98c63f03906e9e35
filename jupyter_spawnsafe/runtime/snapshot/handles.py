"""Pipes, locks, shared memory and descriptors, which must be duplicated anew for each worker of one snapshot."""

from __future__ import annotations

import copyreg
import io
import pickle
import sys
import weakref
from contextlib import contextmanager
from functools import partial
from importlib import import_module

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.ownership import package_of
from jupyter_spawnsafe.runtime.process import tables
from jupyter_spawnsafe.runtime.snapshot import thaw

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from jupyter_spawnsafe.runtime.snapshot.format import PickledHandle

PIPES = ("Connection", "PipeConnection")
_CHANNELS = (*PIPES, "socket")
_KINDS = (*_CHANNELS, "SemLock", "Arena")
_SPARE_DESCRIPTORS = 64  # A fork server takes about 250 for one worker, and macOS lets a process have 256.


def kind_of(cls: type) -> str | None:
    """Which kind of handle the instances of a class are, if any."""
    if cls.__module__ == "socket" and cls.__name__ == "socket":
        return "socket"
    for ancestor in cls.__mro__:
        if ancestor.__name__ in _KINDS and package_of(ancestor) in tables.packages:
            return ancestor.__name__
    return None


def is_channel(cls: type) -> bool:
    """Whether a process that holds one of these can be sent anything."""
    return kind_of(cls) in _CHANNELS or any(ancestor.__name__ == "BaseProxy" for ancestor in cls.__mro__)


def _packages() -> list[str]:
    return [package for package in tables.packages if f"{package}.reduction" in sys.modules]


def registered_reducers() -> dict[type, Any]:
    """A copy of all that is registered with `copyreg` and with each package, of which the first wins."""
    table = dict(copyreg.dispatch_table)
    for package in reversed(_packages()):
        table.update(private.registered_reducers(package))
    return table


@contextmanager
def spawning(popen: object) -> Iterator[None]:
    """Tell every package that this `Popen` is starting a process, which lets queues and locks be pickled."""
    contexts = [import_module(f"{package}.context") for package in _packages()]
    before = [context.get_spawning_popen() for context in contexts]
    try:
        for context in contexts:
            context.set_spawning_popen(popen)
        yield
    finally:
        for context, previous in zip(contexts, before, strict=True):
            context.set_spawning_popen(previous)


class Descriptor:
    """Is unpickled as a descriptor of the same open file."""

    def __init__(self, number: int) -> None:
        self.number = number


class PopenProxy:
    """Takes the place of a starting worker's `Popen` while we pickle for it, and counts the descriptors that go."""

    def __init__(self, popen: Any) -> None:
        self.popen = popen
        self.DupFd = getattr(popen, "DupFd", None)  # Windows has none.
        self.requests = 0
        self._duplicates: dict[int, int] = {}

    def duplicate_for_child(self, number: int) -> int:
        self.requests += 1
        if number not in self._duplicates or sys.platform == "win32":  # POSIX refuses to pass one twice.
            with spawning(self.popen):
                self._duplicates[number] = self.popen.duplicate_for_child(number)
        return self._duplicates[number]

    def dumps(self, obj: object) -> bytes:
        """Pickle as `multiprocessing` would."""
        buffer = io.BytesIO()
        pickler = pickle.Pickler(buffer, 5)
        table = registered_reducers() | {Descriptor: self._reduce_descriptor}
        if sys.platform == "win32":
            table |= {cls: self._reduce_pipe for cls in table if cls.__name__ == "PipeConnection"}
        pickler.dispatch_table = table
        with spawning(self):
            pickler.dump(obj)
        return buffer.getvalue()

    def _reduce_descriptor(self, descriptor: Descriptor) -> Any:
        if self.DupFd is None:
            handle = import_module("msvcrt").get_osfhandle(descriptor.number)
            return thaw.windows_descriptor, (self.duplicate_for_child(handle),)
        return thaw.posix_descriptor, (self.DupFd(self.duplicate_for_child(descriptor.number)),)

    def _reduce_pipe(self, pipe: Any) -> Any:
        # The stock reducer leaves a duplicate in the parent, for ever if the worker does not come for it.
        return type(pipe), (self.duplicate_for_child(pipe.fileno()), pipe.readable, pipe.writable)


class Handles:
    """The handles that a snapshot refers to by number, pickled for one worker."""

    def __init__(self, popen: PopenProxy) -> None:
        self._popen = popen
        self._objects: list[object] = []
        self._numbers: dict[int, int] = {}
        self._requests = 0
        self.pickles: list[PickledHandle] = []
        self.kept: dict[int, object] = {}
        """By id, the owners of files and memory that a worker opens by name when it needs them."""

    def has_room(self) -> bool:
        """Whether a descriptor may go that the worker could do without."""
        return len(self._objects) < _SPARE_DESCRIPTORS

    def reduce(self, obj: object, lazy: bool = False) -> Any:
        """Reduce a handle to its number. A lazy one is unpickled only if it is used, since that imports a library."""
        if id(obj) not in self._numbers:
            before = self._popen.requests
            self.pickles.append((self._popen.dumps(obj), lazy))
            self._requests += self._popen.requests - before
            self._numbers[id(obj)] = len(self._objects)
            self._objects.append(obj)
        return thaw.take_handle, (self._numbers[id(obj)],)

    def has_every_descriptor(self) -> bool:
        """Whether no library's reducer has put a descriptor straight into a pickle, which then fits one worker."""
        return self._requests == self._popen.requests

    def for_sibling(self, popen: PopenProxy, count: int) -> Handles:
        """The first `count` handles, under the same numbers, for another worker."""
        handles = Handles(popen)
        handles.kept.update(self.kept)
        for obj, (_, lazy) in zip(self._objects[:count], self.pickles, strict=False):
            handles.reduce(obj, lazy)
        return handles

    def opened_by_name(self) -> list[object]:
        """The handles that a worker opens by name, which must not be collected here before it has."""
        kinds = ("SemLock", "Arena") if sys.platform == "win32" else ("SemLock",)
        return [obj for obj in self._objects if kind_of(type(obj)) in kinds] + list(self.kept.values())


def keep_until_end(popen: Any, objects: list[object]) -> None:
    """Keep objects alive until a worker is seen to have ended. Its `Popen` may live on in a global."""
    popen.spawnsafe_keeps = objects
    if objects:
        for name in ("poll", "wait"):
            setattr(popen, name, partial(_check_for_end, weakref.ref(popen), name))


def _check_for_end(reference: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    popen = reference()
    status = getattr(type(popen), name)(popen, *args, **kwargs)
    if status is not None:
        popen.spawnsafe_keeps = []
    return status
