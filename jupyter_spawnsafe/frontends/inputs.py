"""From a command's arguments to the documents that they mean."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from jupyter_spawnsafe.documents.document import Document
from jupyter_spawnsafe.documents.read import read_bytes
from jupyter_spawnsafe.frontends.terminal import CommandError

STDIN = "-"
_SUFFIXES = (".ipynb", ".py")
_NOT_SOURCE = {"__pycache__", "node_modules", "site-packages", "dist-packages"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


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


def files_under(
    folder: Path, excluded: Callable[[Path], bool], unreadable: Callable[[OSError], None]
) -> Iterator[Path]:
    """Notebooks and scripts, but for hidden ones (checkpoints among them) and those of installed packages."""

    def wanted(path: Path) -> bool:
        return not path.name.startswith(".") and not excluded(path)

    def is_installed(path: Path) -> bool:
        return path.name in _NOT_SOURCE or any(os.path.exists(path / mark) for mark in _ENVIRONMENT_MARKS)

    for parent, folders, files in os.walk(folder, onerror=unreadable):
        here = Path(parent)
        folders[:] = sorted(name for name in folders if wanted(here / name) and not is_installed(here / name))
        for name in sorted(files):
            if not name.lower().endswith(_SUFFIXES):
                continue
            path = here / name
            # Reading a named pipe would wait for ever. A broken link is kept, to be reported.
            if wanted(path) and (os.path.isfile(path) or not os.path.exists(path)):
                yield path
