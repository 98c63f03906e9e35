"""A spare: an interpreter that is started ahead, imports the heavy packages, and waits to become a worker.

It is an ordinary spawned process, so it needs no fork server. It holds nothing of the notebook: it is given the same
parcel as any worker when it is put to work. `preload.py` decides which spares there are.
"""

from __future__ import annotations

import os
import pickle
import sys
import time
from contextlib import suppress
from importlib import import_module, invalidate_caches
from multiprocessing import connection, current_process, reduction

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.launch import free_memory, worker_main  # noqa: F401  # A spare imports it ahead.
from jupyter_spawnsafe.runtime.launch.entry import make_worker
from jupyter_spawnsafe.runtime.process import streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from typing import Any, ClassVar

    from jupyter_spawnsafe.runtime.launch.conditions import Conditions

_DESCRIPTORS_AT_ONCE = 200  # Linux passes at most 253 in one message.
_GLANCE = 2  # Seconds between two looks at the free memory.
_CLAIM = "claim"  # Tells a spare that a job will follow.


class Orders:
    """Tells a spare what to do while it waits."""

    def __init__(self, modules: list[str], own_modules: Collection[str], patience: float | None) -> None:
        self.modules = modules
        """Those to import."""
        self.own_modules = own_modules
        """The user's, which must not run again."""
        self.patience = patience
        """After how many idle seconds it leaves, or sooner if memory runs short. With None it stays."""
        self.path = list(sys.path)


class _Job:
    """Tells a spare to become a worker. The descriptors that its parcel refers to follow it."""

    def __init__(self, package: str, preparation: dict[str, Any], parcel: bytes, descriptors: int) -> None:
        self.package = package
        self.preparation = preparation
        self.parcel = parcel
        self.descriptors = descriptors


class Spare:
    """The parent's side of one spare."""

    def __init__(self, conditions: Conditions) -> None:
        platform = "win32" if sys.platform == "win32" else "posix"
        self.conditions = conditions
        self._modules: list[str] | None = None
        self._pipe, their_pipe = connection.Pipe()
        self._presence, their_presence = connection.Pipe(duplex=False)  # It closes its end before it leaves.
        with their_pipe, their_presence:
            main = _SpareMain(their_pipe, their_presence, tuple(streams.output.relayed))
            self.popen = import_module(f"multiprocessing.popen_spawn_{platform}").Popen(main)

    def give(self, orders: Orders) -> None:
        if orders.modules != self._modules:
            self._modules = orders.modules
            self._pipe.send_bytes(pickle.dumps(orders))

    def has_left(self) -> bool:
        try:
            return self.popen.poll() is not None or self._presence.poll()
        except OSError:  # So Windows says that the other end is closed.
            return True

    def claim(self) -> bool:
        """Return whether it will wait for a job. Each side acts before it looks, so one of them sees the other."""
        try:
            self._pipe.send_bytes(pickle.dumps(_CLAIM))
        except OSError:
            return False
        return not self.has_left()

    def put_to_work(self, package: str, name: str, pack: Callable[[object], bytes]) -> None:
        collector = _DescriptorCollector()
        parcel = pack(self.popen if sys.platform == "win32" else collector)
        preparation = import_module(f"{package}.spawn").get_preparation_data(name)
        preparation["authkey"] = bytes(preparation["authkey"])  # Its own class refuses to be pickled.
        self._pipe.send_bytes(pickle.dumps(_Job(package, preparation, parcel, len(collector.numbers))))
        for start in range(0, len(collector.numbers), _DESCRIPTORS_AT_ONCE):
            with _as_socket(self._pipe) as channel:
                reduction.sendfds(channel, collector.numbers[start : start + _DESCRIPTORS_AT_ONCE])
        self.let_go()

    def let_go(self) -> None:
        self._pipe.close()
        self._presence.close()

    def end(self) -> None:
        self.let_go()
        self.popen.kill()
        self.popen.wait()
        self.popen.close()


def _as_socket(pipe: Any) -> Any:
    import socket

    channel = socket.socket(fileno=os.dup(pipe.fileno()))
    channel.setblocking(True)
    return channel


class _ReceivedDescriptor:
    """Stands for a descriptor in a parcel, by its position among those that follow through the socket."""

    received: ClassVar[list[int]] = []

    def __init__(self, position: int) -> None:
        self.position = position

    def detach(self) -> int:
        return self.received[self.position]


class _DescriptorCollector:
    """Takes the place of a `Popen` on POSIX, where descriptors go to a running process through a socket."""

    DupFd = _ReceivedDescriptor

    def __init__(self) -> None:
        self.numbers: list[int] = []

    def duplicate_for_child(self, number: int) -> int:
        self.numbers.append(number)
        return len(self.numbers) - 1


class _NeedsTheUsersModule(BaseException):
    """Stops an import. It is no `ImportError`, which a package would take to mean that the module is absent."""


class _OwnModuleGuard:
    """A finder that keeps a package from importing one of the user's modules. A worker imports it, with the shell."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self._names:
            raise _NeedsTheUsersModule


def _import_ahead(module: str, own_modules: Collection[str]) -> None:
    guard = _OwnModuleGuard(own_modules)
    sys.meta_path.insert(0, guard)
    try:
        # A worker that needs it gets the error then.
        with streams.muted(streams.NAMES), suppress(Exception, SystemExit, _NeedsTheUsersModule):
            import_module(module)
    finally:
        sys.meta_path.remove(guard)


class _SpareMain(private.Bootstrapped):
    """What a spare runs in place of a process object."""

    def __init__(self, pipe: Any, presence: Any, relayed: tuple[str, ...]) -> None:
        vars(self).update(private.process_name(current_process()))
        self.pipe = pipe
        self.presence = presence
        self.relayed = relayed

    def run(self, parent_sentinel: int | None) -> int:
        import signal

        # Interrupting a cell signals the whole process group, and must not cost the spares.
        on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        streams.attach(None, self.relayed)  # A package may keep the stream that it finds as it is imported.
        try:
            self._import_until_claimed()
            job: _Job = pickle.loads(self.pipe.recv_bytes())
            self._receive_descriptors(job.descriptors)
        except (EOFError, OSError):  # The parent has ended, or dismissed us.
            os._exit(0)
        self.pipe.close()
        self.presence.close()
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # Otherwise a package has set its own.
            signal.signal(signal.SIGINT, on_interrupt)
        invalidate_caches()  # Packages may have been installed meanwhile.
        import_module(f"{job.package}.spawn").prepare(job.preparation)
        process = import_module(job.package).current_process()
        private.mark_inheriting(process, True)
        worker = make_worker(job.parcel)
        private.mark_inheriting(process, False)
        return worker.run(parent_sentinel)

    def _import_until_claimed(self) -> None:
        while (orders := pickle.loads(self.pipe.recv_bytes())) != _CLAIM:
            sys.path = orders.path
            for module in orders.modules:
                if module in sys.modules:
                    continue
                if self.pipe.poll():
                    break
                _import_ahead(module, orders.own_modules)
            if orders.patience is not None:
                self._wait_or_leave(orders.patience)

    def _wait_or_leave(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline and not free_memory.is_short():
            if self.pipe.poll(min(_GLANCE, patience)):
                return
        self.presence.close()
        if not self.pipe.poll():  # Otherwise the parent may have claimed us before it could see that.
            os._exit(0)

    def _receive_descriptors(self, count: int) -> None:
        received = _ReceivedDescriptor.received
        while len(received) < count:
            with _as_socket(self.pipe) as channel:
                received += reduction.recvfds(channel, min(count - len(received), _DESCRIPTORS_AT_ONCE))
