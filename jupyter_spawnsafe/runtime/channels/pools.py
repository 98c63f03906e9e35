"""Make a Pool answer with an error where the stock one would wait for ever."""

from __future__ import annotations

import pickle
import time
from functools import partial
from importlib import import_module

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.ownership import package_of
from jupyter_spawnsafe.runtime.channels import logbooks
from jupyter_spawnsafe.runtime.channels.logbooks import IDLE, READING, RUNNING, SIZE, WRITING, task_number
from jupyter_spawnsafe.runtime.channels.messages import stock_pickler
from jupyter_spawnsafe.runtime.errors import UnloadableError, UnsendableError, describe
from jupyter_spawnsafe.runtime.process import streams, tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_ATTEMPTS = 3  # A stock Pool tries an initializer for ever, so one that fails only at first works under fork.

stock_workers: dict[str, Callable[..., None]] = {}
"""Each package's own `pool.worker`, which `work` replaces."""


def _package_of(queue: object) -> str:
    """Which of `tables.packages` made a queue. It is "" for that of a thread pool."""
    for cls in type(queue).__mro__:
        if package_of(cls) in tables.packages:
            return package_of(cls)
    return ""


def work(
    inqueue: Any,
    outqueue: Any,
    initializer: Any = None,
    initargs: Any = (),
    *rest: Any,
    logbook: Any = None,
    failure: BaseException | None = None,
    **options: Any,
) -> None:
    """Run a worker's stock loop, on queues that never lose a task."""
    package = _package_of(inqueue)
    if not package:  # A thread pool.
        return next(iter(stock_workers.values()))(inqueue, outqueue, initializer, initargs, *rest, **options)
    if initializer is not None and failure is None:
        failure = _initialize(initializer, initargs)
    return _serve(package, inqueue, outqueue, failure, logbook, *rest, **options)


def is_worker(process: Any) -> bool:
    """Whether a process that has yet to start is a pool's."""
    return private.process_call(process)[0] is work


def refuse_tasks(inqueue: Any, outqueue: Any, failure: BaseException) -> None:
    """Answer every task with this error, in a worker that could not start."""
    _serve(_package_of(inqueue), inqueue, outqueue, failure, None, maxtasks=None, wrap_exception=True)


def _initialize(initializer: Callable[..., object], initargs: Any) -> BaseException | None:
    """Run a pool's initializer until it succeeds. If it never does, return its first error."""
    failure: BaseException | None = None
    for _ in range(_ATTEMPTS):
        try:
            initializer(*initargs)
            return None
        except Exception as error:
            failure = failure or error
        except SystemExit as error:
            failure = failure or RuntimeError(f"the pool's initializer exited with {error.code!r}")
    return failure


def _serve(
    package: str, inqueue: Any, outqueue: Any, failure: BaseException | None, logbook: Any, *rest: Any, **options: Any
) -> None:
    import_module(f"{package}.pool")  # Its hook fills `stock_workers`.
    lock = private.read_lock(inqueue)
    receive = private.read_end(inqueue).recv_bytes
    loads = stock_pickler(package).loads
    put = outqueue.put
    traceback = None if failure is None else failure.__traceback__
    log = bytearray(SIZE) if logbook is None else logbook.create_memoryview()
    log[0] = IDLE
    send = private.write_end(outqueue).send_bytes

    def get() -> Any:
        lock.acquire()  # Faster than `with`, which is written in Python for these locks.
        try:
            log[0] = READING
            data = receive()
        finally:
            log[0] = IDLE
            lock.release()
        head = data[: SIZE - 1]
        log[1 : len(head) + 1] = head
        log[0] = RUNNING
        if failure is not None and task_number(data):
            return _failing_task(data, failure.with_traceback(traceback))
        try:
            return loads(data)
        except (Exception, SystemExit) as error:  # A module may exit as it is imported.
            return _failing_task(data, _unloadable("a task", "worker", error))

    def put_or_explain(result: Any) -> None:
        if package != "multiprocessing":  # For that package, `messages.dumps` confirms.
            streams.confirm()
        try:
            put(result)
        except Exception as error:
            try:
                repr(result)  # The stock loop reports the error with this, and dies if that fails.
            except Exception:
                job, index, _ = result
                put((job, index, (False, UnsendableError(str(error)))))
                return
            raise

    def send_and_log(data: bytes) -> None:
        log[0] = WRITING
        try:
            send(data)
        finally:
            log[0] = RUNNING  # An exception releases the lock.
        log[0] = IDLE

    private.write_end(outqueue).send_bytes = send_and_log
    inqueue.get = get
    outqueue.put = put_or_explain
    stock_workers[package](inqueue, outqueue, None, (), *rest, **options)


def _failing_task(data: bytes, error: BaseException) -> tuple[object, ...]:
    """A task that takes the place of a pickled one, and raises."""
    return (*task_number(data), _raise, (error,), {})


def _raise(error: BaseException) -> None:
    raise error


def _unloadable(what: str, where: str, error: BaseException) -> UnloadableError:
    text = f"{what} could not be rebuilt in the {where} ({describe(error)})"
    if "__init__()" in str(error):
        text += ". Pickle calls an exception's class with its args: pass them all to super().__init__"
    unloadable = UnloadableError(text)
    unloadable.__cause__ = error
    return unloadable


def collect_results(stock: Callable[..., None], outqueue: Any, get: Any, *rest: Any) -> None:
    """Run the parent's stock loop, in which a result that cannot be unpickled now fails its job."""
    package = _package_of(outqueue)
    if package:
        logbooks.record_of(outqueue).is_collected_by_us = True
        get = partial(_get_result, outqueue, private.read_end(outqueue).recv_bytes, stock_pickler(package).loads)
    stock(outqueue, get, *rest)


def _get_result(outqueue: Any, receive: Callable[[], bytes], loads: Callable[[bytes], Any]) -> Any:
    data = receive()
    while not data.endswith(pickle.STOP):  # Its worker died while it wrote this.
        logbooks.drain_filler(outqueue)
        data = receive()
    try:
        return loads(data)
    except (Exception, SystemExit) as error:
        return (*task_number(data), (False, _unloadable("a result", "parent", error)))


def wake_only_for_changes(stock: Callable[[Any], list[Any]], pool: Any) -> list[Any]:
    """Let the thread that replaces workers sleep while results wait. It would spin, for a third of a tiny task's CPU.

    A worker's end wakes it, and so does the pool when it is closed, is terminated or has finished its last job.
    """
    _, (_, outqueue) = private.jobs_and_queues(pool)
    results = private.read_end(outqueue)
    return [sentinel for sentinel in stock(pool) if sentinel is not results]


def drain_tasks(stock: object, inqueue: Any, task_handler: Any, *rest: Any) -> None:
    """Make room for a thread that is blocked in sending a task, without unpickling what is thrown away."""
    private.read_lock(inqueue).acquire()
    while task_handler.is_alive() and private.read_end(inqueue).poll():
        private.read_end(inqueue).recv_bytes()
        time.sleep(0)
