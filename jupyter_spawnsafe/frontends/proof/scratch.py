"""A copy of the notebook's folder for each run, so that no run sees another's files or overwrites the user's."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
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
        costs = {
            entry: _MOST_BYTES + 1 if private.is_relative_to(entry) else _cost(entry)
            for entry in self._entries(original)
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
            if entry.is_symlink():
                _link(entry, self.folder)
            elif entry.is_dir():
                shutil.copytree(entry, self.folder / entry.name, symlinks=True)
            else:
                shutil.copy2(entry, self.folder)
        for entry in self.linked:
            _link(entry, self.folder)
        for real, mirror in zip(self._above, self.folder.parents, strict=False):
            with contextlib.suppress(OSError):  # Only `../data` needs these, and Windows may refuse links.
                for entry in self._entries(real)[:_MOST_NEIGHBOURS]:
                    if not os.path.lexists(mirror / entry.name):
                        _link(entry, mirror)

    def _entries(self, folder: Path) -> list[Path]:
        return sorted(entry for entry in folder.iterdir() if entry != self._private)


def _link(entry: Path, folder: Path) -> None:
    (folder / entry.name).symlink_to(entry, target_is_directory=os.path.isdir(entry))


def _cost(entry: Path) -> int:
    """In bytes. More than the budget if it cannot be copied."""
    total = 0
    try:
        for status in _walk(entry):
            total += _FILE_COST + status.st_size
            copyable = stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
            if total > _MOST_BYTES or not copyable:
                return _MOST_BYTES + 1
    except OSError:
        return _MOST_BYTES + 1
    return total


def _walk(entry: Path) -> Iterator[os.stat_result]:
    waiting = [entry]
    while waiting:
        path = waiting.pop()
        yield (status := path.lstat())
        if stat.S_ISDIR(status.st_mode):
            waiting += path.iterdir()
