"""`--preload`: interpreters started ahead, with the heavy packages imported, that wait to become workers.

A spare is an ordinary spawned process, so it needs no fork server. It holds nothing of the notebook: it is given the
same parcel as any worker when it is put to work.
"""

from __future__ import annotations

import atexit
import os
import pickle
import sys
import threading
from contextlib import suppress
from importlib import import_module
from multiprocessing import connection, current_process, reduction

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.launch.worker_main import Worker, set_environment
from jupyter_spawnsafe.runtime.process import state, streams, tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any, ClassVar

_MOST = 16
_FIRST = 2
_DELAY = 0.5  # Seconds. Workers that have just started get the cores first.
_DESCRIPTORS_AT_ONCE = 200  # Linux passes at most 253 in one message.


class _Imports:
    """Tells a spare what to import while it waits."""

    def __init__(self, modules: list[str]) -> None:
        self.modules = modules
        self.path = sys.path
        self.environment = dict(os.environ)


class _Job:
    """Tells a spare to become a worker. The descriptors that its parcel refers to follow it."""

    def __init__(self, package: str, preparation: dict[str, Any], parcel: bytes, descriptors: int) -> None:
        self.package = package
        self.preparation = preparation
        self.parcel = parcel
        self.descriptors = descriptors


class _Spare:
    """The parent's side of one spare."""

    def __init__(self) -> None:
        platform = "win32" if sys.platform == "win32" else "posix"
        self.pipe, theirs = connection.Pipe()
        with theirs:
            self.popen = import_module(f"multiprocessing.popen_spawn_{platform}").Popen(_SpareMain(theirs))
        self._modules: list[str] | None = None

    def ask_to_import(self, modules: list[str]) -> None:
        if modules != self._modules:
            self._modules = modules
            self.pipe.send_bytes(pickle.dumps(_Imports(modules)))

    def put_to_work(self, package: str, name: str, pack: Callable[[object], bytes]) -> None:
        collector = _DescriptorCollector()
        parcel = pack(self.popen if sys.platform == "win32" else collector)
        preparation = import_module(f"{package}.spawn").get_preparation_data(name)
        preparation["authkey"] = bytes(preparation["authkey"])  # Its own class refuses to be pickled.
        self.pipe.send_bytes(pickle.dumps(_Job(package, preparation, parcel, len(collector.numbers))))
        for start in range(0, len(collector.numbers), _DESCRIPTORS_AT_ONCE):
            with _as_socket(self.pipe) as channel:
                reduction.sendfds(channel, collector.numbers[start : start + _DESCRIPTORS_AT_ONCE])
        self.pipe.close()

    def end(self) -> None:
        self.pipe.close()
        self.popen.kill()
        self.popen.wait()
        self.popen.close()


class _Spares:
    """This process's idle spares."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._idle: list[_Spare] = []
        self._wanted = _FIRST
        self._timer: threading.Timer | None = None
        self._used: set[str] = set()

    def count(self) -> int:
        return len(self._idle)

    def note_modules(self, modules: Iterable[str]) -> None:
        """Have the next spares import these installed modules too, which a snapshot refers to."""
        self._used.update(modules)

    def replenish(self, count: int = _FIRST) -> None:
        """Soon have at least this many ready."""
        with self._lock:
            self._wanted = min(max(self._wanted, count), _MOST)
            if self._timer is not None:
                self._timer.cancel()
            self._timer = threading.Timer(_DELAY, self._top_up)
            self._timer.daemon = True
            self._timer.start()

    def _top_up(self) -> None:
        # In the order of `sys.modules`, where a package follows those that it imports.
        imported = list(sys.modules)
        modules = [name for name in imported if name in tables.preloaded]
        modules += [name for name in imported if name in self._used]
        state.starting.is_spare = True  # For this thread, which does nothing else.
        with self._lock, suppress(OSError):  # Workers then start as usual.
            while state.switch.preload and len(self._idle) < self._wanted:
                self._idle.append(_Spare())
            for spare in self._idle:
                spare.ask_to_import(modules)

    def put_to_work(self, package: str, name: str, pack: Callable[[object], bytes]) -> Any:
        """The `Popen` of a spare that has become this worker, or None if there is none. `pack` makes its parcel."""
        with self._lock:
            while self._idle and self._idle[0].popen.poll() is not None:
                self._idle.pop(0).end()
            if not self._idle:
                return None
            spare = self._idle.pop(0)
        try:
            spare.put_to_work(package, name, pack)
        except BaseException:
            spare.end()
            raise
        return spare.popen

    def dismiss(self) -> None:
        with self._lock:
            if self._timer is not None:
                self._timer.cancel()
            self._wanted = _FIRST
            while self._idle:
                self._idle.pop().end()

    def forget(self) -> None:
        """In a forked child, which must neither use the parent's spares nor keep them alive."""
        self._lock = threading.RLock()
        while self._idle:
            self._idle.pop().pipe.close()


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


class _SpareMain(private.Bootstrapped):
    """What a spare runs in place of a process object."""

    def __init__(self, pipe: Any) -> None:
        vars(self).update(private.process_name(current_process()))
        self.pipe = pipe

    def run(self, parent_sentinel: int | None) -> int:
        import signal

        # Interrupting a cell signals the whole process group, and must not cost the spares.
        on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            job = self._import_until_called()
            self._receive_descriptors(job.descriptors)
        except (EOFError, OSError):  # The parent has ended, or dismissed us.
            os._exit(0)
        self.pipe.close()
        signal.signal(signal.SIGINT, on_interrupt)
        import_module(f"{job.package}.spawn").prepare(job.preparation)
        process = import_module(job.package).current_process()
        private.mark_inheriting(process, True)
        worker = Worker(job.parcel)
        private.mark_inheriting(process, False)
        return worker.run(parent_sentinel)

    def _import_until_called(self) -> _Job:
        modules: list[str] = []
        while True:
            if modules and not self.pipe.poll():
                with streams.muted(), suppress(Exception):  # A worker that needs it gets the error then.
                    import_module(modules.pop(0))
                continue
            message: _Job | _Imports = pickle.loads(self.pipe.recv_bytes())
            if isinstance(message, _Job):
                return message
            modules = message.modules
            sys.path = message.path
            set_environment(message.environment)

    def _receive_descriptors(self, count: int) -> None:
        received = _ReceivedDescriptor.received
        while len(received) < count:
            with _as_socket(self.pipe) as channel:
                received += reduction.recvfds(channel, min(count - len(received), _DESCRIPTORS_AT_ONCE))


spares = _Spares()
atexit.register(spares.dismiss)
state.after_fork(spares.forget)
