"""Check many files, in several processes where that is worth it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jupyter_spawnsafe.checker.finding import Finding, in_reading_order
from jupyter_spawnsafe.checker.static import check_document
from jupyter_spawnsafe.checker.suppress import unsuppressed
from jupyter_spawnsafe.documents.document import Document, SourceError
from jupyter_spawnsafe.documents.read import read_path

_FILES_WORTH_A_PROCESS = 8
_MOST_PROCESSES = 61  # Windows' limit


class FileResult(NamedTuple):
    path: Path
    findings: list[Finding]
    """Those of the file, and of the modules that were read with it."""
    problem: str = ""
    """Why the file went unread."""


def check_files(paths: Sequence[Path], jobs: int | None = None) -> Iterator[FileResult]:
    """Yield a result for each path, in order. `jobs` is the most processes to use; the default is one a core."""
    processes = min(jobs or _cores(), len(paths) // _FILES_WORTH_A_PROCESS, _MOST_PROCESSES)
    if processes > 1:
        return _in_parallel(paths, processes)
    return map(_check_file, paths)


def check_source(read: Callable[[], Document], path: Path) -> FileResult:
    """Check the document that `read` returns. What goes wrong is in the result, so that other files go on."""
    try:
        document = read()
        findings = unsuppressed(check_document(document), document)
    except SourceError as error:
        return FileResult(path, [], str(error))
    except Exception as error:
        return FileResult(path, [], f"{path}: a fault in jupyter-spawnsafe stopped its check: {error!r}")
    return FileResult(path, in_reading_order(findings, document.name))


def _check_file(path: Path) -> FileResult:
    return check_source(lambda: read_path(path), path)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _in_parallel(paths: Sequence[Path], processes: int) -> Iterator[FileResult]:
    """Check the files in a pool. A file that kills its process costs only its own report."""
    done = 0
    while done < len(paths):
        for result in _until_a_process_dies(paths[done:], processes):
            done += 1
            yield result
        if done < len(paths):
            # Any of the files in hand may be to blame, so the first of them is tried by itself.
            yield _alone(paths[done])
            done += 1


def _alone(path: Path) -> FileResult:
    results = list(_until_a_process_dies([path], 1))
    if results:
        return results[0]
    return FileResult(path, [], f"{path}: the process that checked it died, perhaps for lack of memory")


def _until_a_process_dies(paths: Sequence[Path], processes: int) -> Iterator[FileResult]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    executor = ProcessPoolExecutor(processes, initializer=_start_worker)
    try:
        yield from executor.map(_check_file, paths)
    except BrokenProcessPool:
        return
    finally:
        executor.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    import signal

    from jupyter_spawnsafe.objects.patching import end_with_parent

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    end_with_parent()
