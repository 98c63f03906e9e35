"""The `sitecustomize` of every Python in a run. It records log records, and sets apart what workers print.

It is copied to a folder on PYTHONPATH, where any interpreter may meet it, so it imports nothing of ours.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.machinery
import importlib.util
import io
import json
import logging
import os
import sys

FOLDER = "SPAWNSAFE_VERIFY_JOURNAL"
IS_FIRST = "SPAWNSAFE_VERIFY_FIRST_PROCESS"
OWN_HASH_SEED = "SPAWNSAFE_VERIFY_HASH_SEED"
EVENTS = "events"
STREAMS = ("stdout", "stderr", "workers.stdout", "workers.stderr")

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


def append_event(folder: str, event: dict[str, object]) -> None:
    """One write, so that those of several processes do not mix."""
    descriptor = os.open(os.path.join(folder, EVENTS), _APPEND)
    try:
        os.write(descriptor, json.dumps(event).encode() + b"\n")
    finally:
        os.close(descriptor)


def _set_output_apart(folder: str) -> None:
    """Lead this worker's streams to the workers' files, unless its parent has led them elsewhere."""
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), os.stat(os.path.join(folder, name))):
                target = os.open(os.path.join(folder, f"workers.{name}"), _APPEND)
                os.dup2(target, descriptor)
                os.close(target)


def _record_logs(folder: str, first_process: int | None) -> None:
    """A handler formats a record just when it emits it, and the text tells its lines from printed ones."""
    stock = logging.Handler.format

    @functools.wraps(stock)
    def format(self: logging.Handler, record: logging.LogRecord) -> str:
        text = stock(self, record)
        with contextlib.suppress(Exception):
            event = {
                "event": "log",
                "record": [os.getpid(), id(record), record.created],
                "in_worker": os.getpid() != first_process,
                "logger": record.name,
                "level": record.levelname,
                "file": record.pathname,
                "message": record.getMessage(),
                "text": text,
            }
            append_event(folder, event)
        return text

    logging.Handler.format = format  # type: ignore[method-assign]


def _install(folder: str) -> None:
    is_first = os.environ.pop(IS_FIRST, None)
    if os.environ.pop(OWN_HASH_SEED, None):
        del os.environ["PYTHONHASHSEED"]  # Spawned workers draw their own, as they will for the user.
    if not is_first:
        _set_output_apart(folder)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _set_output_apart(folder))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, write_through=False)  # As on a terminal.
    _record_logs(folder, os.getpid() if is_first else None)


def _run_the_hidden_sitecustomize() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    spec = importlib.machinery.PathFinder.find_spec(__name__)
    if spec and spec.loader:
        sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


if __name__ == "sitecustomize":
    if FOLDER in os.environ:
        _install(os.environ[FOLDER])
    _run_the_hidden_sitecustomize()
