"""List the files that a scratch copy must hold, so that a notebook finds there all that it finds at home."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

_SPARE_BYTES = 200 * 2**20
"""For what the notebook may read, though nothing names it."""
_FILE_COST = 2**15
"""Copying a file takes about as long as copying this many bytes."""
_LEVELS_ABOVE = 3
_MOST_NEIGHBOURS = 2000
_NAMES_PATHS = frozenset({".py", ".sh", ".yaml", ".yml", ".toml", ".json", ".cfg", ".ini", ".env", ".txt", ".csv"})
_TEXT_BYTES_EACH = 2**16
_TEXT_BYTES_IN_ALL = 2**22
_CLIMBS = re.compile(r"""(?<![.\w])\.\.(?![.\w])|\bpardir\b|\.parents?\b|\bdirname\b|\bpath\.split\b""")
_SEVERAL_LEVELS = re.compile(r"(?:\.\.[/\\]+)+")


@dataclass
class FileInventory:
    """Real paths, with no link among their folders."""

    folders: dict[Path, None] = field(default_factory=dict)
    files: dict[Path, int] = field(default_factory=dict)
    """The size of each file."""
    links: dict[Path, Path] = field(default_factory=dict)
    """The real path that each link leads to."""
    shared: dict[Path, None] = field(default_factory=dict)
    """What the copy links to instead of holding it: devices, and what the user has asked for."""
    left_out: list[Path] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(self.files.values())

    def __contains__(self, path: Path) -> bool:
        return path in self.folders or path in self.files or path in self.links or path in self.shared

    def update(self, other: FileInventory) -> None:
        self.folders |= other.folders
        self.files |= other.files
        self.links |= other.links
        self.shared |= other.shared


def take_inventory(
    home: Path, code: str, wanted: Iterable[Path], shared: Iterable[Path], private: Path
) -> FileInventory:
    """List the notebook's folder, the `wanted` paths, all that their links lead to, and the neighbours it may read.

    A neighbour, a hidden folder or an environment is taken at any size if the code or a settings file names it.
    The others are taken while they fit in a small budget.
    """
    lister = _Lister(home, set(shared), private)
    entries = _entries(home)
    optional = [entry for entry in entries if _is_rarely_read(entry)]
    lister.add([*(entry for entry in entries if entry not in optional), *wanted, *lister.shared])
    text = "\n".join([code, *_settings_texts(lister.inventory, home)])
    leads_up = any(home.is_relative_to(target) for target in lister.inventory.links.values())
    if leads_up or _CLIMBS.search(text):
        optional += _neighbours(home, text)
    named = [entry for entry in optional if _is_named(entry, text, code)]
    lister.add(named)
    lister.add_while_cheap([entry for entry in optional if entry not in named])
    return lister.inventory


class _Lister:
    def __init__(self, home: Path, shared: set[Path], private: Path) -> None:
        self.inventory = FileInventory(folders=dict.fromkeys([home, *home.parents]))
        self.shared = shared
        self._private = private

    def add(self, paths: Iterable[Path]) -> None:
        found = FileInventory()
        for _ in self._walk(paths, found):
            pass
        self.inventory.update(found)

    def add_while_cheap(self, paths: list[Path]) -> None:
        """Take each path whole or not at all. Files go first, since one large folder would crowd them all out."""
        budget = _SPARE_BYTES
        # Looking at what proves too large takes time too.
        patience = 10 * _SPARE_BYTES
        for path in sorted(paths, key=os.path.isdir):
            found, cost = FileInventory(), 0
            for size in self._walk([path], found):
                cost += _FILE_COST + size
                patience -= _FILE_COST
                if cost > budget or patience < 0:
                    self.inventory.left_out.append(path)
                    break
            else:
                self.inventory.update(found)
                budget -= cost

    def _walk(self, paths: Iterable[Path], found: FileInventory) -> Iterator[int]:
        """Enter the paths and all that they hold or lead to in `found`, and yield the size of each."""
        waiting = list(paths)
        while waiting:
            path = waiting.pop()
            if path == self._private or path in self.inventory or path in found:
                continue
            try:
                status = path.lstat()
            except OSError:
                continue
            is_device = stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode)
            if path in self.shared or is_device:
                found.shared[path] = None
            elif stat.S_ISLNK(status.st_mode) or _is_junction(status):
                found.links[path] = Path(os.path.realpath(path))
                waiting.append(found.links[path])
            elif any(parent in self.shared for parent in path.parents if self.shared):
                continue
            elif stat.S_ISDIR(status.st_mode):
                found.folders[path] = None
                waiting += _entries(path)
            elif stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK):
                found.files[path] = status.st_size
            yield found.files.get(path, 0)


def _is_junction(status: os.stat_result) -> bool:
    """Windows' other kind of link."""
    return getattr(status, "st_reparse_tag", 0) == getattr(stat, "IO_REPARSE_TAG_MOUNT_POINT", -1)


def _entries(folder: Path) -> list[Path]:
    """What cannot be listed here, the notebook cannot list either."""
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _is_rarely_read(entry: Path) -> bool:
    if not os.path.isdir(entry):
        return False
    is_environment = os.path.exists(entry / "pyvenv.cfg") or os.path.exists(entry / "conda-meta")
    return is_environment or entry.name.startswith(".") or entry.name == "node_modules"


def _settings_texts(inventory: FileInventory, home: Path) -> Iterator[str]:
    """The beginnings of the files that may name a path, the nearest first."""
    files = [file for file in inventory.files if (file.suffix or file.name) in _NAMES_PATHS]
    files.sort(key=lambda file: (not file.is_relative_to(home), len(file.parts)))
    budget = _TEXT_BYTES_IN_ALL
    for file in files:
        with contextlib.suppress(OSError), open(file, encoding="utf-8", errors="replace") as stream:
            text = stream.read(_TEXT_BYTES_EACH)
            yield text
            budget -= len(text) + _FILE_COST // 8
        if budget < 0:
            return


def _neighbours(home: Path, text: str) -> Iterator[Path]:
    """The entries of the folders above, the nearest first. The top of the file system is no project's."""
    levels = max([_LEVELS_ABOVE, *(climb.count("..") for climb in _SEVERAL_LEVELS.findall(text))])
    for level, folder in enumerate(home.parents):
        if level < levels and folder != folder.parent:
            yield from (entry for entry in _entries(folder)[:_MOST_NEIGHBOURS] if not home.is_relative_to(entry))


def _is_named(entry: Path, text: str, code: str) -> bool:
    """Whether its name follows a `..`, or in the notebook's own code opens a string or a path."""
    if entry.name not in text:
        return False
    name = re.escape(entry.name) + r"(?![\w.-])"
    return bool(re.search(rf"""\.\.[/\\"', ]+{name}""", text) or re.search(rf"""(["']|[}}.]/){name}[/\\"']""", code))
