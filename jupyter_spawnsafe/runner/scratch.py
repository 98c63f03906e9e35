"""A copy of the notebook's folder for each run, so that no run sees another's files or overwrites the user's."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from pathlib import Path

_MOST_BYTES = 200 * 2**20
_FILE_COST = 2**15
"""Copying a file takes about as long as copying this many bytes."""
_LEVELS_ABOVE = 3
_MOST_NEIGHBOURS = 2000


class Scratch:
    """Entries are copied, smallest first, while they fit in a budget. The rest, and the folders around, are links."""

    def __init__(self, original: Path, private: Path) -> None:
        self._original, self._private = original, private
        self._above = list(original.parents)[:_LEVELS_ABOVE]
        self._top = private / "work"
        self.folder = self._top / original.relative_to(self._above[-1] if self._above else original)
        entries = self._entries(original)
        # Such as .git and .venv: large, and no notebook's data.
        self._hidden = [entry for entry in entries if entry.name.startswith(".") and os.path.isdir(entry)]
        costs = {
            entry: _MOST_BYTES + 1 if private.is_relative_to(entry) else _cost(entry)
            for entry in entries
            if entry not in self._hidden
        }
        self._copied: list[Path] = []
        self.linked: list[Path] = []
        spent = 0
        for entry in sorted(costs, key=costs.__getitem__):
            spent += costs[entry]
            (self._copied if spent <= _MOST_BYTES else self.linked).append(entry)

    def renew(self) -> None:
        """Every run gets the same path, since a notebook may print it."""
        if self._top.exists():
            shutil.rmtree(self._top.rename(self._private / f"old-{os.urandom(4).hex()}"), ignore_errors=True)
        self.folder.mkdir(parents=True)
        for entry in self._copied:
            with contextlib.suppress(FileNotFoundError):  # Something else has removed it since.
                _copy(entry, self.folder)
        for entry in self.linked:
            _link(entry, self.folder)
        # Few notebooks need the other links, and Windows may refuse to make them.
        with contextlib.suppress(OSError):
            for entry in self._hidden:
                _link(entry, self.folder)
        for real, mirror in zip(self._above, self.folder.parents, strict=False):
            with contextlib.suppress(OSError):
                for entry in self._entries(real)[:_MOST_NEIGHBOURS]:
                    if not os.path.lexists(mirror / entry.name):
                        _link(entry, mirror)

    def _entries(self, folder: Path) -> list[Path]:
        return sorted(entry for entry in folder.iterdir() if entry != self._private)


def _copy(entry: Path, folder: Path) -> None:
    if entry.is_symlink():
        _link(entry, folder)
    elif entry.is_dir():
        shutil.copytree(entry, folder / entry.name, symlinks=True)
    else:
        shutil.copy2(entry, folder)


def _link(entry: Path, folder: Path) -> None:
    (folder / entry.name).symlink_to(entry, target_is_directory=os.path.isdir(entry))


def _cost(entry: Path) -> int:
    """In bytes. More than the budget if it cannot be copied."""
    total, waiting = 0, [entry]
    with contextlib.suppress(OSError):
        while total <= _MOST_BYTES:
            if not waiting:
                return total
            path = waiting.pop()
            status = path.lstat()
            total += _FILE_COST + status.st_size
            if stat.S_ISDIR(status.st_mode):
                waiting += path.iterdir()
            elif not (stat.S_ISLNK(status.st_mode) or (stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK))):
                break
    return _MOST_BYTES + 1
