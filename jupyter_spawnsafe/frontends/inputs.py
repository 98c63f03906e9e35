"""From a command's arguments to the documents that they mean."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from jupyter_spawnsafe.documents.document import Document
from jupyter_spawnsafe.documents.read import read_bytes
from jupyter_spawnsafe.frontends.terminal import CommandError

STDIN = "-"


def read_stdin(name: str | None) -> Document:
    if sys.stdin is None:
        raise CommandError("standard input is closed")
    return read_bytes(sys.stdin.buffer.read(), name or "<stdin>", Path(name or "").parent)


def expand(arguments: Iterable[str]) -> list[str]:
    """Expand wildcards, which Windows' shells leave to the program. A pattern that matches nothing stays."""
    names = []
    for argument in arguments:
        matches = [] if os.path.lexists(argument) else glob.glob(argument, recursive=True)
        names += sorted(matches) or [argument]
    return names
