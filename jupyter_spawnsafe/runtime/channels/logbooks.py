"""Fail the task of a pool's worker that dies, which a stock pool waits for for ever. The other tasks go on.

Each worker keeps a logbook in a few bytes of shared memory: what it is doing, and the start of its task's pickle.
"""

from __future__ import annotations

import os
import sys
import threading
import weakref
from contextlib import suppress

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.errors import WorkerDiedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

STARTING, IDLE, READING, RUNNING, WRITING = range(5)  # While it reads or writes, it holds that queue's lock.
SIZE = 32
_STARTS_PER_WORKER = 3


class Record:
    """What the parent knows of one pool."""

    def __init__(self) -> None:
        self.failed_starts = 0
        self.failure: WorkerDiedError | None = None
        """Why its workers cannot start. New ones answer every task with this."""
        self.is_collected_by_us = False
        self.has_met_filler = threading.Event()
        self.is_filled = threading.Event()
        self.is_drained = threading.Event()


_records: weakref.WeakKeyDictionary[Any, Record] = weakref.WeakKeyDictionary()  # By the queue of results.
_workers: weakref.WeakKeyDictionary[Any, tuple[Any, Any, Any]] = weakref.WeakKeyDictionary()  # Logbook and queues.


def record_of(outqueue: Any) -> Record:
    return _records.setdefault(outqueue, Record())


def issue(process: Any) -> None:
    """Give a logbook to a pool's worker that is about to start."""
    from multiprocessing.heap import BufferWrapper

    _, (inqueue, outqueue, *_), keywords = private.process_call(process)
    keywords["failure"] = record_of(outqueue).failure
    with suppress(OSError):  # No folder can be written to. The pool works all the same.
        logbook = keywords["logbook"] = BufferWrapper(SIZE)
        logbook.create_memoryview()[0] = STARTING
        _workers[process] = (logbook, inqueue, outqueue)


def is_busy(process: Any) -> bool:
    return process in _workers and _workers[process][0].create_memoryview()[0] in (RUNNING, WRITING)


def task_number(data: bytes) -> tuple[int, ...]:
    """The job and the index of a task or result: the first two things in its pickle. Empty for the last message."""
    import pickletools

    numbers = []
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name.startswith(("BININT", "LONG1", "INT")):
            numbers.append(int(argument))  # type: ignore[arg-type]
        if len(numbers) == 2:
            break
    return tuple(numbers)


def bury(stock: Callable[[list[Any]], bool], workers: list[Any]) -> bool:
    """The hook for the function that takes the workers that have ended off a pool's list."""
    before = list(workers)
    any_ended = stock(workers)
    for process in before if any_ended else ():
        if process not in workers and process in _workers:
            _settle_affairs(process, len(before))
    return any_ended


def _settle_affairs(process: Any, size: int) -> None:
    logbook, inqueue, outqueue = _workers.pop(process)
    state, *head = logbook.create_memoryview()
    record = record_of(outqueue)
    how = _how_it_ended(process.exitcode)
    record.failed_starts = record.failed_starts + 1 if state == STARTING else 0
    if record.failed_starts >= _STARTS_PER_WORKER * size and record.failure is None:
        record.failure = WorkerDiedError(f"the workers of this pool die as they start: the last {how}")
    if state == READING:
        private.read_lock(inqueue).release()
    elif state == WRITING and sys.platform != "win32":  # There a message is whole or absent, and takes no lock.
        if record.is_collected_by_us:
            _fill_torn_result(outqueue, record)
        private.write_lock(outqueue).release()
    number = task_number(bytes(head)) if state in (RUNNING, WRITING) else ()
    if number:
        outqueue.put((*number, (False, WorkerDiedError(f"the worker {process.name} {how} while it ran this task"))))


def _how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    import signal

    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    return f"was killed by {name}" + (", as happens when memory runs out," if name == "SIGKILL" else "")


def _fill_torn_result(outqueue: Any, record: Record) -> None:
    """Write zeros until the thread that reads results has all that the dead worker's message promised."""
    descriptor = private.write_end(outqueue).fileno()
    while not record.has_met_filler.is_set():
        os.write(descriptor, bytes(1 << 16))
    record.is_filled.set()
    record.is_drained.wait()
    for event in (record.has_met_filler, record.is_filled, record.is_drained):
        event.clear()


def drain_filler(outqueue: Any) -> None:
    """Throw away the zeros that follow a torn result."""
    record, pipe = record_of(outqueue), private.read_end(outqueue)
    record.has_met_filler.set()
    while not record.is_filled.is_set() or pipe.poll():
        if pipe.poll(0.01):
            os.read(pipe.fileno(), 1 << 16)
    record.is_drained.set()
