"""Rescue what a kernel started while the reducers were off, and whose workers therefore have none of the notebook."""

from __future__ import annotations

import gc
import sys
import threading
import time
from multiprocessing import active_children, connection

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import loaded_class
from jupyter_spawnsafe.objects.ownership import is_history_name
from jupyter_spawnsafe.runtime.channels import logbooks
from jupyter_spawnsafe.runtime.errors import WorkerDiedError, warn
from jupyter_spawnsafe.runtime.launch.multiprocessing_hooks import lacks_the_notebook
from jupyter_spawnsafe.runtime.process import main_namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_PATIENCE = 5  # Seconds that `enable` waits. A pool that is busy for longer is renewed in the background.
_GLANCE = 0.05


def revive() -> None:
    """Replace the workers of each such pool, and name each such executor."""
    _name_executors()
    if not any(map(lacks_the_notebook, active_children())):
        return
    kind = loaded_class("multiprocessing.pool", "Pool")
    renewals = []
    for pool in [each for each in gc.get_objects() if issubclass(type(each), kind)]:
        if any(map(lacks_the_notebook, private.workers_of_closed_pool(pool))):
            warn(
                "a pool that was started and closed before `%spawnsafe on` still waits for tasks, which its workers "
                "may have lost. Its `join` would then never end: `terminate` it, and make it again."
            )
        workers = private.workers_of_open_pool(pool)
        if any(map(lacks_the_notebook, workers)):
            renewals.append(threading.Event())
            private.queue_tasks(pool, _renew(workers, *private.jobs_and_queues(pool), renewals[-1]))
    if renewals:
        warn(
            "a pool was started before `%spawnsafe on`, so its workers lacked the notebook. They are being replaced: "
            "the initializer runs again, and what earlier tasks stored in them is lost."
        )
    deadline = time.monotonic() + _PATIENCE
    if not all(done.wait(max(deadline - time.monotonic(), 0)) for done in renewals):
        warn("that pool is still busy, and new tasks wait until its earlier ones have ended. `terminate` ends them.")


def _renew(workers: list[Any], jobs: dict[int, Any], queues: list[Any], done: threading.Event) -> Iterator[None]:
    """Tasks that end each old worker once it is idle, whereupon the pool replaces it.

    The pool's own thread runs this, so that later tasks wait until it has finished.
    """
    size = len(workers)
    earlier_jobs = list(jobs.values())
    pause = _GLANCE
    while not private.is_told_to_stop(threading.current_thread()):
        old = [worker for worker in list(workers) if lacks_the_notebook(worker)]
        if not old and len(workers) >= size:
            break
        if not private.read_end(queues[0]).poll():
            yield from [None] * len(old)
        # A new worker may take the word that was meant for a busy one, so it is repeated, ever less often.
        connection.wait([worker.sentinel for worker in old], pause)
        time.sleep(_GLANCE)
        pause = min(2 * pause, 2)
    if any(job in earlier_jobs for job in list(jobs.values())):
        _wait_until_quiet(workers, queues)
        error = WorkerDiedError("a worker lost this task, which was sent before `%spawnsafe on`. Send it again.")
        for job in list(jobs.values()):
            if job in earlier_jobs:
                private.fail_job(job, error)
    done.set()


def _wait_until_quiet(workers: list[Any], queues: list[Any]) -> None:
    """Wait until no task is queued or running, and no result is on its way."""
    quiet_glances = 0
    while quiet_glances < 3 and not private.is_told_to_stop(threading.current_thread()):
        time.sleep(_GLANCE)
        is_busy = any(map(logbooks.is_busy, list(workers))) or any(private.read_end(each).poll() for each in queues)
        quiet_glances = 0 if is_busy else quiet_glances + 1


def _name_executors() -> None:
    if "concurrent.futures.process" not in sys.modules:
        return
    kind = loaded_class("concurrent.futures.process", "ProcessPoolExecutor")
    for name, value in list(main_namespace.current().items()):
        is_an_executor = issubclass(type(value), kind) and not is_history_name(name)
        if is_an_executor and any(map(lacks_the_notebook, private.workers_of_executor(value))):
            warn(
                f"the executor {name!r} was started before `%spawnsafe on`, so its workers lack the notebook, "
                "and a task that needs it raises BrokenProcessPool. Make the executor again."
            )
