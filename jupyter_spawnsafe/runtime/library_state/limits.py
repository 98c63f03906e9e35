"""The limits of a POSIX process. A new one inherits them, but a fork server has those of an earlier moment."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib import import_module

Limits = tuple[dict[int, tuple[int, int]], int, "set[int] | None"]
"""The resource limits, the niceness, and the processors that it may use."""


def read() -> Limits:
    assert sys.platform != "win32"
    resource = import_module("resource")
    numbers = {number for name, number in vars(resource).items() if name.startswith("RLIMIT_")}
    processors = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return {number: resource.getrlimit(number) for number in numbers}, os.getpriority(os.PRIO_PROCESS, 0), processors


def apply(limits: Limits) -> None:
    assert sys.platform != "win32"
    resources, niceness, processors = limits
    own_resources, own_niceness, own_processors = read()
    for number, limit in resources.items() - own_resources.items():
        import_module("resource").setrlimit(number, limit)
    if processors != own_processors and processors and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, processors)
    if niceness != own_niceness:
        with suppress(PermissionError):  # Only root may lower it.
            os.setpriority(os.PRIO_PROCESS, 0, niceness)
