"""Report, as workers start under fork, what spawn would refuse."""

from __future__ import annotations

import contextlib
import functools
import inspect
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.pool import Pool
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING, Any

from jupyter_spawnsafe.checker.finding import Finding
from jupyter_spawnsafe.checker.live import discover, internals
from jupyter_spawnsafe.checker.live.crossing import Crossing
from jupyter_spawnsafe.checker.live.given_objects import check_crossings
from jupyter_spawnsafe.checker.live.history import History
from jupyter_spawnsafe.checker.live.launchers import launcher_of, loaded_launchers
from jupyter_spawnsafe.checker.live.typed_definitions import Origins
from jupyter_spawnsafe.checker.live.walk import SECONDS
from jupyter_spawnsafe.checker.report import Report
from jupyter_spawnsafe.checker.suppress import unsuppressed

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_TASK_METHODS = {
    Pool: ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered"),
    ProcessPoolExecutor: ("submit",),
}


class Watch:
    """Wraps `Process.start` and the methods that give pools a task. Each finding is shown once a cell."""

    def __init__(self, shell: InteractiveShell, show: Callable[[Report], None]) -> None:
        self._shell, self._show = shell, show
        self._pid: int | None = os.getpid()
        self._busy = threading.Lock()
        self._wrapped: list[tuple[type, str, Any, Any]] = []
        self.new_cell()
        self._wrap(BaseProcess, "start", self._process_starts)
        for owner, methods in _TASK_METHODS.items():
            for method in methods:
                self._wrap(owner, method, self._task_is_sent)

    def stop(self) -> None:
        self._pid = None  # If someone has wrapped our wrapper since, it stays, and does nothing.
        for owner, name, original, wrapper in self._wrapped:
            if vars(owner)[name] is wrapper:
                setattr(owner, name, original)

    def new_cell(self) -> None:
        self._shown: set[object] = set()
        self._starters: weakref.WeakSet[Any] = weakref.WeakSet()
        self._tasks: set[object] = set()
        self._origins: Origins | None = None

    def _wrap(self, owner: type, name: str, observe: Callable[..., None]) -> None:
        original = vars(owner)[name]

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self._pid == os.getpid() and self._busy.acquire(blocking=False):
                try:
                    observe(*args, **kwargs)
                except Exception as error:  # Whatever goes wrong here, the user's run goes on.
                    print(f"%spawncheck --watch could not check this: {type(error).__name__}", file=sys.stderr)
                finally:
                    self._busy.release()
            return original(*args, **kwargs)

        setattr(owner, name, wrapper)
        self._wrapped.append((owner, name, original, wrapper))

    def _process_starts(self, process: BaseProcess) -> None:
        frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
        starter = next((found for frame in frames if (found := internals.starter_in(frame)) is not None), process)
        if starter is not process:
            if starter in self._starters:  # Its other workers, and later epochs, get the same.
                return
            self._starters.add(starter)
        names = discover.names_by_id(self._shell.user_ns)
        self._report(discover.launched(starter, names), names, "as workers started")

    def _task_is_sent(self, pool: object, /, *args: Any, **kwargs: Any) -> None:
        function = args[0] if args else kwargs.get("func")
        inner = getattr(function, "args", ())[:1] if type(function) is functools.partial else ()
        key = tuple(id(getattr(part, "__code__", type(part))) for part in (function, *inner))
        launcher = launcher_of(pool, loaded_launchers())
        if key in self._tasks or launcher is None or launcher.uses_threads(pool):
            return
        self._tasks.add(key)
        names = discover.names_by_id(self._shell.user_ns)
        if isinstance(pool, ProcessPoolExecutor):
            parts = [*args, *kwargs.values()]
        else:  # Any other iterable is not sent itself, and cannot be read ahead.
            parts = [function, *(part for part in args[1:2] if type(part) in (list, tuple))]
        task = [Crossing(part, "", f"{launcher.name}(task)", launcher.receiver, "message") for part in parts]
        self._report(task, names, "as it was sent")

    def _report(self, crossings: Sequence[Crossing], names: dict[int, str], when: str) -> None:
        if not crossings:
            return
        origins = self._origins = self._origins or Origins(History.of(self._shell))
        cells = origins.cells  # Read here, or each copy of this process would do it again.
        findings = _undisturbed(lambda: check_crossings(crossings, origins, names))
        if findings and cells:
            findings = unsuppressed(findings, origins.history.document())
        fresh = {identity(finding): finding for finding in findings if identity(finding) not in self._shown}
        self._shown |= fresh.keys()
        if fresh:
            self._show(Report(tuple(fresh.values()), f"what went to {crossings[0].receiver}, {when}"))


def identity(finding: Finding) -> object:
    return finding.rule, finding.path, finding.cell, finding.line, finding.column, finding.line or finding.route


def _undisturbed(work: Callable[[], list[Finding]]) -> list[Finding]:
    """Fork never calls `__getstate__`, which may close a file or draw a random number. So a forked copy does."""
    if sys.platform == "win32" or _start_method() != "fork":
        return work()
    reader, writer = multiprocessing.Pipe(duplex=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The workers' own fork, next, warns of threads.
        pid = os.fork()
    if pid == 0:
        try:
            sys.stderr = open(os.devnull, "w")  # noqa: SIM115
            writer.send_bytes(pickle.dumps(work()))
        finally:
            os._exit(0)
    writer.close()
    try:
        if not reader.poll(2 * SECONDS):
            raise TimeoutError
        findings: list[Finding] = pickle.loads(reader.recv_bytes())
        return findings
    finally:
        reader.close()
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _start_method() -> str:
    """Without fixing it, which would make a later `set_start_method` raise."""
    return multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
