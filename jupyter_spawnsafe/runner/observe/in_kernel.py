"""What `verify` runs in its kernel, before the notebook's first cell and after its last."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import sys
from typing import Any

from jupyter_spawnsafe.runner import start_method
from jupyter_spawnsafe.runner.barrier import raise_barrier
from jupyter_spawnsafe.runner.observe import journal

_BUFFERED_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def prepare(shell: Any, argv: list[str], reducers: dict[str, Any] | None) -> None:
    start_method.set_default("fork")
    sys.argv[:] = argv
    # As a script does, it finds the modules beside it from any folder.
    sys.path.append(os.getcwd())
    raise_barrier()
    # The kernel's own streams forward what workers and C code print some time later, perhaps under the next cell.
    # The descriptors keep everything in order, as they do for the script.
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    shell.events.register("post_run_cell", _after_cell)
    if reducers is not None:
        from jupyter_spawnsafe.runtime.switch import enable

        enable(**reducers)


def _after_cell(result: Any) -> None:
    if result.success:
        journal.last_value(result.result)
    else:
        journal.failed(result.error_before_exec or result.error_in_exec)
    journal.flush()


def finish(shell: Any) -> None:
    """Write out the files that the notebook left open, as the end of a script does."""
    shell.events.unregister("post_run_cell", _after_cell)
    for file in gc.get_objects():
        if type(file) in _BUFFERED_FILES:
            with contextlib.suppress(OSError, ValueError):
                file.flush()
