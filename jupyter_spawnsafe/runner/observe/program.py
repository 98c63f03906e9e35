"""The program of each run that has no kernel. Its one argument is a file with a `Job` as JSON."""

from __future__ import annotations

import ast
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jupyter_spawnsafe.runner.as_main import Source, become_main, execute, execute_module
from jupyter_spawnsafe.runner.barrier import raise_barrier
from jupyter_spawnsafe.runner.observe import journal
from jupyter_spawnsafe.runner.observe.instrument import Mark, instrument, with_last_value_noted
from jupyter_spawnsafe.runner.run_error import RunError


class Job(NamedTuple):
    """It runs `module` if there is one, or else `steps`, or else `file`."""

    method: str
    argv: Sequence[str]
    import_folder: str = "."
    module: str | None = None
    steps: Sequence[tuple[str, str, bool]] = ()
    """The label and the code of each, and whether it fails on purpose."""
    file: str | None = None
    marks: Sequence[Mark] = ()
    """The statements of `file` that come from cells."""
    label: str = ""
    """What the output belongs to before the first mark. With one, steps are not told apart."""
    reducers: dict[str, Any] | None = None
    """The keywords of the document's own `%spawnsafe on`."""


def run(job: Job) -> int:
    file = Path(job.file) if job.file else None
    namespace = become_main(job.method, list(job.argv), Path(job.import_folder), file)
    raise_barrier()
    if job.reducers is not None:
        from jupyter_spawnsafe.runtime.switch import enable

        enable(**job.reducers)
    if not job.steps:
        journal.enter(job.label)
    if job.module:
        return execute_module(job.module, namespace)
    if job.steps or file is None:
        return execute(_steps(job), namespace)
    if not job.marks:
        return execute([Source(str(file), file.read_bytes())], namespace)
    tree = ast.parse(file.read_bytes(), str(file))
    instrument(tree, [Mark(*mark) for mark in job.marks])
    return execute([Source(str(file), tree)], namespace)


def _steps(job: Job) -> Iterator[Source]:
    for label, code, fails_on_purpose in job.steps:
        journal.enter(job.label or label)
        yield Source(f"<{label}>", code if job.label else with_last_value_noted(code), fails_on_purpose)


if __name__ == "__main__":
    try:
        sys.exit(run(Job(*json.loads(Path(sys.argv[1]).read_bytes()))))
    except RunError as error:
        sys.exit(str(error))
