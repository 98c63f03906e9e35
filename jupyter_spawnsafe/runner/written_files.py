"""Find the files that a run has written or deleted, and keep them for the comparison."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from jupyter_spawnsafe.runner.compare.file_formats import LARGEST_FILE
from jupyter_spawnsafe.runner.leaves import Store
from jupyter_spawnsafe.runner.scratch import signature

DELETED = "(deleted)"
_CHUNK_BYTES = 2**20
_SPARE_DISK_BYTES = 2**30


class FileWatch:
    """Notes the state of all files below some paths. It follows no link."""

    def __init__(self, roots: Sequence[Path], private: Path) -> None:
        self._roots = roots
        self._private = private
        self._before = {path: signature(status) for path, status in self._files()}

    def changes(self, name_of: Callable[[Path], str], ignored: Sequence[str], store: Store) -> dict[str, str]:
        """For the name of each file that has changed since, its name in the store, or DELETED."""
        now = dict(self._files())
        changed = [path for path, status in now.items() if self._before.get(path) != signature(status)]
        found = {}
        for path in sorted([*changed, *(self._before.keys() - now.keys())]):
            name = name_of(path)
            if not is_ignored(name, ignored):
                found[name] = self._keep(path, now[path], store) if path in now else DELETED
        return found

    def _files(self) -> Iterator[tuple[Path, os.stat_result]]:
        waiting = list(self._roots)
        while waiting:
            path = waiting.pop()
            with contextlib.suppress(OSError):
                status = path.lstat()
                if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    yield path, status
                elif stat.S_ISDIR(status.st_mode) and not getattr(status, "st_reparse_tag", 0):
                    waiting += (each for each in path.iterdir() if each.name != "__pycache__" and each != self._private)

    def _keep(self, path: Path, status: os.stat_result, store: Store) -> str:
        """A file that is too large to keep still has its digest."""
        digest = hashlib.sha256()
        try:
            if stat.S_ISLNK(status.st_mode):
                return store.add(b"a link to " + os.fsencode(os.readlink(path)))
            with open(path, "rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    digest.update(chunk)
        except OSError as error:
            return store.add(f"a file that cannot be read: {error.strerror}".encode())
        kept = store.folder / digest.hexdigest()
        has_room = (
            status.st_size < _CHUNK_BYTES or shutil.disk_usage(store.folder).free > status.st_size + _SPARE_DISK_BYTES
        )
        if status.st_size <= LARGEST_FILE and has_room and not kept.exists():
            shutil.copyfile(path, kept)
        return kept.name


def is_ignored(name: str, patterns: Sequence[str]) -> bool:
    """A pattern without a slash matches a file or folder at any depth. One with a slash starts at the run's folder."""
    path = PurePosixPath(name)
    for pattern in patterns:
        pattern = pattern.replace(os.sep, "/").rstrip("/")
        candidates = map(str, (path, *path.parents)) if "/" in pattern else path.parts
        if any(fnmatchcase(candidate, pattern.removeprefix("./")) for candidate in candidates):
            return True
    return False
