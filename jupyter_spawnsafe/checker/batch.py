"""Checks the files that the user names. The code for projects is imported only if one of them needs it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from jupyter_spawnsafe.checker.finding import in_reading_order
from jupyter_spawnsafe.checker.jobs import FileResult, Job, run_jobs
from jupyter_spawnsafe.checker.static import check_document
from jupyter_spawnsafe.checker.suppress import unsuppressed
from jupyter_spawnsafe.documents.document import Document
from jupyter_spawnsafe.documents.read import read_path
from jupyter_spawnsafe.libraries.distributions import may_be_local

_IMPORTED = re.compile(r"(?m)^[ \t]*(?:from|import)[ \t]+(\w+)")


def check_files(
    paths: Sequence[Path],
    jobs: int | None = None,
    folders: Sequence[Path] = (),
    skips: Callable[[Path], bool] = lambda path: False,
) -> Iterator[FileResult]:
    """Yield a result for each path, and for the other files of its project that bear on it.

    `jobs` is the most processes to use. `folders` are those in which the paths were found. `skips` tells the files
    that are not to be checked for the sake of others.
    """
    if any(path.suffix == ".py" for path in paths):
        from jupyter_spawnsafe.checker.project import check_projects

        return check_projects(paths, jobs, folders, skips)
    return run_jobs([Job([path], partial(_check, partial(read_path, path), path, folders)) for path in paths], jobs)


def check_source(read: Callable[[], Document], path: Path) -> FileResult:
    """Check the document that `read` returns. What goes wrong is in the result."""
    return next(run_jobs([Job([path], partial(_check, read, path, ()))], 1))


def _check(read: Callable[[], Document], path: Path, folders: Sequence[Path]) -> list[FileResult]:
    document = read()
    if _may_import_own_modules(document):
        from jupyter_spawnsafe.checker.project import check_in_its_project

        return [check_in_its_project(document, path, folders)]
    findings = unsuppressed(check_document(document), document)
    return [FileResult(path, in_reading_order(findings, document.name))]


def _may_import_own_modules(document: Document) -> bool:
    code = "\n".join(cell.text for cell in document.cells if cell.kind == "code")
    return document.kind == "script" or "sys.path" in code or any(map(may_be_local, _IMPORTED.findall(code)))
