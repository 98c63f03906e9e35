"""Notes where each cell of a run begins, its last value and its error. Instrumented code calls these functions."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path
from typing import TypeVar

from jupyter_spawnsafe.runner.leaves import Store, flatten
from jupyter_spawnsafe.runner.observe import probe

_T = TypeVar("_T")
STORE = "store"

# Read now: the user's code may clear the environment, or fork and go on in the child.
_FOLDER = os.environ.get(probe.FOLDER, "")
_PROCESS = os.getpid()


def enter(label: str) -> None:
    if os.getpid() == _PROCESS:
        flush()
        mark(_FOLDER, label)


def mark(folder: str, label: str) -> None:
    """All that is printed and recorded from here on belongs to this cell."""
    sizes = [os.path.getsize(os.path.join(folder, name)) for name in probe.STREAMS]
    probe.append_event(folder, {"event": "cell", "label": label, "sizes": sizes})


def last_value(value: _T) -> _T:
    if value is not None and os.getpid() == _PROCESS:
        leaves = flatten(value, Store(Path(_FOLDER).with_name(STORE)))
        probe.append_event(_FOLDER, {"event": "value", "leaves": leaves})
    return value


def failed(error: BaseException | None = None) -> None:
    """Note an error of the current cell: by default, the one that is being handled."""
    kind = type(error or sys.exc_info()[1])
    probe.append_event(_FOLDER, {"event": "error", "name": kind.__name__})


def flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(ValueError):  # It has been closed.
            if stream:
                stream.flush()
