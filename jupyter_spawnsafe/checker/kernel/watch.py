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
from collections.abc import Callable, Hashable, Sequence
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import TYPE_CHECKING, Any

from jupyter_spawnsafe.checker.finding import Finding, distinct, identity
from jupyter_spawnsafe.checker.live import discover, internals
from jupyter_spawnsafe.checker.live.given_objects import check_payloads
from jupyter_spawnsafe.checker.live.history import History
from jupyter_spawnsafe.checker.live.payload import Payload
from jupyter_spawnsafe.checker.live.source_index import SourceIndex
from jupyter_spawnsafe.checker.live.walk import SECONDS
from jupyter_spawnsafe.checker.report import Report
from jupyter_spawnsafe.checker.suppress import unsuppressed
from jupyter_spawnsafe.libraries import WORKER_APIS
from jupyter_spawnsafe.libraries.schema import WorkerApi
from jupyter_spawnsafe.objects.patching import ImportWatcher, Patches

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


class Watch:
    """Wraps `Process.start` and the methods that give pools a task. Each finding is shown once a cell."""

    def __init__(self, shell: InteractiveShell, show: Callable[[Report], None]) -> None:
        self._shell = shell
        self._show = show
        self._pid = os.getpid()
        self._busy = threading.Lock()
        self._patches = Patches()
        self._imports = ImportWatcher()
        self.new_cell()
        self._observe(BaseProcess, "start", self._process_starts)
        for api in WORKER_APIS:
            if api.live and api.live.watched_methods:
                self._imports.after(api.live.module, functools.partial(self._observe_tasks, api))

    def stop(self) -> None:
        self._imports.clear()
        self._patches.undo()

    def new_cell(self) -> None:
        """Forget what has been checked and shown."""
        self._shown: set[Hashable] = set()
        self._starters: weakref.WeakSet[Any] = weakref.WeakSet()
        self._tasks: set[Hashable] = set()
        self._sources: SourceIndex | None = None

    def _observe_tasks(self, api: WorkerApi, module: ModuleType) -> None:
        """Wrap the methods that give tasks to a kind of pool, whose module has been imported."""
        assert api.live
        pool_class = getattr(module, api.live.name)
        for method in api.live.watched_methods.split():
            self._observe(pool_class, method, functools.partial(self._task_is_sent, api, method))

    def _observe(self, owner: type, name: str, observer: Callable[..., None]) -> None:
        """Call `observer` with the arguments of a method, before the method."""

        def hook(stock: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            # Not in a forked worker, and not for a call that the check itself causes.
            if self._pid == os.getpid() and self._busy.acquire(blocking=False):
                try:
                    observer(*args, **kwargs)
                except Exception as error:  # Whatever goes wrong here, the user's run goes on.
                    print(f"%spawncheck --watch could not check this: {type(error).__name__}", file=sys.stderr)
                finally:
                    self._busy.release()
            return stock(*args, **kwargs)

        self._patches.wrap(owner, name, hook)

    def _process_starts(self, process: BaseProcess) -> None:
        starter = _starter_on_stack()
        if starter is None:
            starter = process
        elif starter in self._starters:  # Its other workers, and later epochs, get the same.
            return
        else:
            self._starters.add(starter)
        names = discover.names_by_id(self._shell.user_ns)
        self._report(discover.launched(starter, names), names, "as workers started")

    def _task_is_sent(self, api: WorkerApi, method: str, pool: object, /, *args: Any, **kwargs: Any) -> None:
        assert api.live
        signature = api.task_methods[method]
        function = args[0] if args else kwargs.get(signature.parameters.split()[0])
        key = _task_key(function)
        if key in self._tasks or api.live.uses_threads(pool) or api.live.by_value(pool):
            return
        self._tasks.add(key)
        if signature.spread == "direct":
            parts = [*args, *kwargs.values()]
        elif len(args) > 1 and type(args[1]) in (list, tuple):
            parts = [function, args[1]]
        else:  # Any other iterable is not sent itself, and cannot be read ahead.
            parts = [function]
        task = [Payload(part, "", f"{api.live.name}(task)", api.title, "message") for part in parts]
        self._report(task, discover.names_by_id(self._shell.user_ns), "as it was sent")

    def _report(self, payloads: Sequence[Payload], names: dict[int, str], when: str) -> None:
        if not payloads:
            return
        if self._sources is None:
            self._sources = SourceIndex(History.of(self._shell))
        sources = self._sources
        cells = sources.cells  # Parsed here, or each forked copy of this process would do it again.
        findings = _without_side_effects(lambda: check_payloads(payloads, sources, names))
        if findings and cells:
            findings = unsuppressed(findings, sources.history.document())
        fresh = [finding for finding in distinct(findings) if identity(finding) not in self._shown]
        self._shown.update(map(identity, fresh))
        if fresh:
            self._show(Report(tuple(fresh), f"what went to {payloads[0].receiver}, {when}"))


def _starter_on_stack() -> object:
    """The loader, pool or manager that is starting its workers further up the stack, or None."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        starter = internals.starter_in(frame)
        if starter is not None:
            return starter
    return None


def _task_key(function: object) -> Hashable:
    """A key that is equal for all tasks with the same code, so that only the first is checked."""
    functions = [function]
    if type(function) is functools.partial and function.args:
        functions.append(function.args[0])  # An executor's `map` puts the user's function there.
    return tuple(id(getattr(each, "__code__", type(each))) for each in functions)


def _without_side_effects(work: Callable[[], list[Finding]]) -> list[Finding]:
    """Do the check in a forked copy of this process, if workers are forked.

    Fork never calls `__getstate__`, which may close a file or draw a random number, so the user's run must not see it.
    """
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
    """The start method, read without fixing it, which would make a later `set_start_method` raise."""
    return multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
