"""`--preload`: interpreters started ahead, with the heavy packages imported, that wait to become workers.

A spare is an ordinary spawned process, so it needs no fork server. It holds nothing of the notebook: it is given the
same snapshot as any worker when it is put to work.
"""

from __future__ import annotations

import atexit
import os
import pickle
import sys
import threading
import weakref
from contextlib import suppress
from importlib import import_module
from multiprocessing import connection, current_process, reduction

from jupyter_spawnsafe.runtime import internals, options, streams
from jupyter_spawnsafe.runtime.start import worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HEAVY = ("numpy", "pandas", "torch", "torchvision", "PIL.Image", "cv2", "scipy", "sklearn", "datasets", "transformers")
_MOST = 16
_FIRST = 2
_DELAY = 0.5  # Seconds. Workers that have just started get the cores first.
_DESCRIPTORS_AT_ONCE = 200

_lock = threading.RLock()
_idle: list[tuple[Any, Any]] = []  # Each one's Popen and pipe.
_told: weakref.WeakKeyDictionary[Any, list[str]] = weakref.WeakKeyDictionary()  # What each is to import.
_wanted = _FIRST
_timer: threading.Timer | None = None
_used: set[str] = set()
_received: list[int] = []


def note_packages(modules: set[str]) -> None:
    """Installed modules that a snapshot refers to, which the next spares import as well."""
    _used.update(modules)


def replenish(count: int = _FIRST) -> None:
    """Have at least as many ready as just started together."""
    global _wanted, _timer
    with _lock:
        _wanted = min(max(_wanted, count), _MOST)
        if _timer is not None:
            _timer.cancel()
        _timer = threading.Timer(_DELAY, _top_up)
        _timer.daemon = True
        _timer.start()


def _top_up() -> None:
    from jupyter_spawnsafe.runtime.start import launch

    modules = [name for name in (*_HEAVY, *sorted(_used)) if name in sys.modules]
    popen_class = import_module(f"multiprocessing.popen_spawn_{'win32' if sys.platform == 'win32' else 'posix'}").Popen
    launch.current.is_spare = True
    with _lock, suppress(OSError):  # Workers then start as usual.
        while options.preload and len(_idle) < _wanted:
            ours, theirs = connection.Pipe()
            with theirs:
                _idle.append((popen_class(_Spare(theirs)), ours))
        for popen, pipe in _idle:
            if _told.get(popen) != modules:
                _told[popen] = modules
                pipe.send_bytes(pickle.dumps((None, modules, sys.path, dict(os.environ))))


def count() -> int:
    return len(_idle)


def dismiss() -> None:
    global _wanted
    with _lock:
        if _timer is not None:
            _timer.cancel()
        _wanted = _FIRST
        while _idle:
            _end(*_idle.pop())


def _end(popen: Any, pipe: Any) -> None:
    pipe.close()
    popen.kill()
    popen.wait()
    popen.close()


def put_to_work(launch: Any, package: str) -> Any:
    """The `Popen` of a spare that has become this worker, or None if there is none."""
    with _lock:
        while _idle and _idle[0][0].poll() is not None:
            _end(*_idle.pop(0))
        if not _idle:
            return None
        popen, pipe = _idle.pop(0)
    try:
        collector = _Collector()
        data = launch.pack(popen if sys.platform == "win32" else collector)
        preparation = import_module(f"{package}.spawn").get_preparation_data(launch.process.name)
        preparation["authkey"] = bytes(preparation["authkey"])
        pipe.send_bytes(pickle.dumps((package, preparation, data, len(collector.numbers))))
        for start in range(0, len(collector.numbers), _DESCRIPTORS_AT_ONCE):
            with _as_socket(pipe) as channel:
                reduction.sendfds(channel, collector.numbers[start : start + _DESCRIPTORS_AT_ONCE])
    except BaseException as error:
        _end(popen, pipe)
        if not isinstance(error, ConnectionError):
            raise
        launch.close()  # It died a moment ago, so the worker starts afresh.
        launch.batch.drop_snapshot()
        return None
    pipe.close()
    return popen


def _as_socket(pipe: Any) -> Any:
    import socket

    channel = socket.socket(fileno=os.dup(pipe.fileno()))
    channel.setblocking(True)
    return channel


class _Received:
    def __init__(self, index: int) -> None:
        self.index = index

    def detach(self) -> int:
        return _received[self.index]


class _Collector:
    """Stands in for a `Popen` on POSIX, where descriptors go to a running process through a socket."""

    DupFd = _Received

    def __init__(self) -> None:
        self.numbers: list[int] = []

    def duplicate_for_child(self, number: int) -> int:
        self.numbers.append(number)
        return len(self.numbers) - 1


class _Spare(internals.Bootstrapped):
    def __init__(self, pipe: Any) -> None:
        vars(self).update(internals.process_name(current_process()))
        self.pipe = pipe

    def run(self, parent_sentinel: int | None) -> int:
        import signal

        # Interrupting a cell signals the whole process group, and must not cost the spares.
        interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            package, preparation, data, descriptors = self._import_until_called()
            while len(_received) < descriptors:
                with _as_socket(self.pipe) as channel:
                    _received.extend(
                        reduction.recvfds(channel, min(descriptors - len(_received), _DESCRIPTORS_AT_ONCE))
                    )
        except (EOFError, OSError):
            os._exit(0)
        self.pipe.close()
        signal.signal(signal.SIGINT, interrupt)
        import_module(f"{package}.spawn").prepare(preparation)
        placeholder = import_module(package).current_process()
        internals.mark_inheriting(placeholder, True)
        arrived = worker.Worker(data)
        internals.mark_inheriting(placeholder, False)
        return arrived.run(parent_sentinel)

    def _import_until_called(self) -> Any:
        modules: list[str] = []
        while True:
            if modules and not self.pipe.poll():
                with streams.muted(), suppress(Exception):
                    import_module(modules.pop(0))
                continue
            message = pickle.loads(self.pipe.recv_bytes())
            if message[0] is not None:
                return message
            _, modules, sys.path, environment = message
            worker.set_environment(environment)


def _forget() -> None:
    """A forked child must neither use the parent's spares nor keep them alive."""
    global _lock
    _lock = threading.RLock()
    while _idle:
        _idle.pop()[1].close()


atexit.register(dismiss)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
