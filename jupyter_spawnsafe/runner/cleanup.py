"""Ends every process that a run started, including those that left its process group or lost their parent."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator

import psutil

_MARK = "SPAWNSAFE_VERIFY_RUN"
_GRACE_SECONDS = 3


class Family:
    """The processes of one run: started with `environment`, or in the session of a process that was adopted."""

    def __init__(self, environment: dict[str, str]) -> None:
        self._mark = os.urandom(16).hex()
        self._leaders: set[int] = set()
        self.environment = environment | {_MARK: self._mark}

    def adopt(self, pid: int) -> None:
        self._leaders.add(pid)

    def end(self) -> None:
        # Asking first lets multiprocessing's resource tracker outlive the others, and free their semaphores.
        asked_until = time.monotonic() + _GRACE_SECONDS
        while (members := list(self._members())) and time.monotonic() < asked_until + _GRACE_SECONDS:
            for process in members:
                with contextlib.suppress(psutil.Error):
                    process.terminate() if time.monotonic() < asked_until else process.kill()
            time.sleep(0.05)

    def _members(self) -> Iterator[psutil.Process]:
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                in_session = sys.platform != "win32" and os.getsid(process.pid) in self._leaders
                if process.status() != "zombie" and (in_session or process.environ().get(_MARK) == self._mark):
                    yield process


@contextlib.contextmanager
def family(environment: dict[str, str]) -> Iterator[Family]:
    members = Family(environment)
    try:
        yield members
    finally:
        members.end()


def unwind_on_termination() -> None:
    """Make a request to end this process run its `finally` blocks, as Ctrl-C does."""
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
