"""Runs the jobs of a check, in several processes where that is worth it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jupyter_spawnsafe.checker.finding import Finding
from jupyter_spawnsafe.checker.garbage import collect_seldom
from jupyter_spawnsafe.documents.document import SourceError

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.analyse import Position

_JOBS_WORTH_A_PROCESS = 8
_MOST_PROCESSES = 61  # Windows' limit


class FileResult(NamedTuple):
    path: Path
    findings: list[Finding]
    """Those of the file, and of the modules that were read with it."""
    problem: str = ""
    """Why the file went unread."""
    is_named: bool = True
    """False for a file that was checked only because it imports a named one."""
    called: frozenset[Position] = frozenset()
    scripts: tuple[Path, ...] = ()
    """These two are those of its `Program`, if it is part of a project."""


class Job(NamedTuple):
    paths: list[Path]
    """The files that are lost with it. It gives a result for each."""
    work: Callable[[], list[FileResult]]


_jobs: Sequence[Job] = ()
"""In a process of the pool: all the jobs. They come at once, so that those of one project share its parsed files."""


def run_jobs(jobs: Sequence[Job], most_processes: int | None) -> Iterator[FileResult]:
    """Yield the results in order. The default is one process a core."""
    processes = min(most_processes or _cores(), len(jobs) // _JOBS_WORTH_A_PROCESS, _MOST_PROCESSES)
    for results in _in_parallel(jobs, processes) if processes > 1 else map(_do, jobs):
        yield from results


def _do(job: Job) -> list[FileResult]:
    """What goes wrong is in the results, so that other jobs go on."""
    try:
        return job.work()
    except SourceError as error:
        return [FileResult(path, [], str(error)) for path in job.paths]
    except Exception as error:
        return _lost(job, f"a fault in jupyter-spawnsafe stopped its check: {error!r}")


def _lost(job: Job, cause: str) -> list[FileResult]:
    return [FileResult(path, [], f"{path}: {cause}") for path in job.paths]


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _in_parallel(jobs: Sequence[Job], processes: int) -> Iterator[list[FileResult]]:
    """Run the jobs in a pool. One that kills its process costs only its own report."""
    done = 0
    while done < len(jobs):
        for results in _until_a_process_dies(jobs[done:], processes):
            done += 1
            yield results
        if done < len(jobs):
            # Any of the jobs in hand may be to blame, so the first of them is tried by itself.
            yield _alone(jobs[done])
            done += 1


def _alone(job: Job) -> list[FileResult]:
    outcomes = list(_until_a_process_dies([job], 1))
    if outcomes:
        return outcomes[0]
    return _lost(job, "the process that checked it died, perhaps for lack of memory")


def _until_a_process_dies(jobs: Sequence[Job], processes: int) -> Iterator[list[FileResult]]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    executor = ProcessPoolExecutor(processes, initializer=_start_worker, initargs=(jobs,))
    try:
        yield from executor.map(_do_number, range(len(jobs)))
    except BrokenProcessPool:
        return
    finally:
        executor.shutdown(cancel_futures=True)


def _start_worker(jobs: Sequence[Job]) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    import signal

    from jupyter_spawnsafe.objects.patching import end_with_parent

    global _jobs
    _jobs = jobs
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent()
    collect_seldom()


def _do_number(number: int) -> list[FileResult]:
    return _do(_jobs[number])
