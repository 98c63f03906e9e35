"""Standard output and error: encodings, colour, one-line messages and progress."""

from __future__ import annotations

import io
import os
import sys
import time
from typing import TextIO

from jupyter_spawnsafe.checker.render import one_line


class CommandError(Exception):
    """The command cannot do its job. Each argument is one line of the message."""


def never_fail_to_encode() -> None:
    """A cp1252 console cannot show most names, and no console can show a file name that is not text."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR"):
        return True
    # Windows' old console shows escape codes as text; the terminals that obey them announce themselves.
    obeys = sys.platform != "win32" or any(name in os.environ for name in ("WT_SESSION", "TERM", "TERM_PROGRAM"))
    return stream.isatty() and obeys and os.environ.get("TERM") != "dumb"


def say(message: object, label: str = "") -> None:
    """Write to standard error. A line break in a file's name does not become a line of the message."""
    lines = message.args if isinstance(message, CommandError) else [message]
    text = "\n".join(one_line(str(line)) for line in lines)
    print(f"{label}: {text}" if label else text, file=sys.stderr, flush=True)


def write_code(text: str) -> None:
    """Code for standard output. A file or a pipe gets UTF-8, whatever the console's encoding."""
    if sys.stdout.isatty() or not isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.write(text)
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))


class Progress:
    """A count that rewrites itself on standard error, if that is a terminal."""

    def __init__(self, total: int) -> None:
        self._total, self._done = total, 0
        self._wanted = total > 1 and sys.stderr.isatty()
        self._shown, self._shown_at = "", 0.0

    def advance(self) -> None:
        self._done += 1
        if self._wanted and time.monotonic() - self._shown_at > 0.1:
            self._shown, self._shown_at = f"Checking {self._done}/{self._total} files", time.monotonic()
            print(f"\r{self._shown}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._shown:
            print(f"\r{' ' * len(self._shown)}\r", end="", file=sys.stderr, flush=True)
            self._shown = ""
