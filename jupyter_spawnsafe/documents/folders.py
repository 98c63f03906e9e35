"""Which files of a folder are the user's own notebooks and scripts."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

_SUFFIXES = (".ipynb", ".py")
_NOT_SOURCE = {"__pycache__", "node_modules", "site-packages", "dist-packages"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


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
