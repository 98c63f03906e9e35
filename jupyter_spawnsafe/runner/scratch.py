"""A copy of the user's files for the runs of `verify`. No path in it leads back to them, unless the user shares one."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import time
from collections.abc import Callable
from pathlib import Path

from jupyter_spawnsafe.runner.copying import copy_file, reflink, size_text
from jupyter_spawnsafe.runner.inventory import FileInventory
from jupyter_spawnsafe.runner.run_error import RunError

_WAYS_ROUND = (
    "Set TMPDIR to a folder on a disk with room (on the notebook's own, a reflink may need none), "
    "or use a large folder where it is, open to the notebook's writes, with --share FOLDER."
)
_QUIET_SECONDS = 2
_LONG_COPY_BYTES = 10**8
_LONG_COPY_FILES = 5000

_Signature = tuple[int, int, int, int]


class Scratch:
    """Each file lies at its whole real path below one folder, so `..` and links lead where they do at home."""

    def __init__(self, inventory: FileInventory, top: Path, say: Callable[[str], None]) -> None:
        self._inventory = inventory
        self._top = top
        self._say = say
        self._copied: dict[Path, _Signature] = {}
        self._aliases: list[tuple[Path, Path]] = []

    def mirror(self, path: Path) -> Path:
        """Where a real path lies in the copy."""
        drive = path.drive.replace(":", "").strip("\\")
        return self._top.joinpath(drive, *path.parts[1:])

    def at_home(self, text: str) -> str:
        """Text with the real paths in place of those of the copy."""
        for anchor in {Path(folder.anchor) for folder in self._inventory.folders if folder == folder.parent}:
            text = text.replace(str(self.mirror(anchor)) + os.sep, str(anchor))
            text = text.replace(self.mirror(anchor).as_posix() + "/", anchor.as_posix())
        return text

    def add_alias(self, source: Path, target: Path) -> None:
        """Let the copy of a real path appear at a second one as well."""
        self._aliases.append((source, target))

    @property
    def _size(self) -> int:
        files = self._inventory.files
        twice = (size for source, _ in self._aliases for file, size in files.items() if file.is_relative_to(source))
        return self._inventory.size + sum(twice)

    def check_room(self) -> None:
        files = self._inventory.files
        free = shutil.disk_usage(self._top.parent).free
        if self._size <= free or self._can_reflink(max(files, key=files.__getitem__)):
            return
        raise RunError(
            f"there is no room for a scratch copy: it takes {size_text(self._size)}, "
            f"and {self._top.parent.parent} has {size_text(free)} free; nothing was run",
            f"The largest part is {self._largest_part()}. {_WAYS_ROUND}",
        )

    def renew(self) -> None:
        """Undo what the last run did. Files that it left as they were are not copied again."""
        try:
            self._top.mkdir(exist_ok=True)
            self._remove_changes()
            self._fill()
        except OSError as error:
            size = size_text(self._size)
            raise RunError(f"cannot make a scratch copy of {size}: {error}", _WAYS_ROUND) from None

    def _remove_changes(self) -> None:
        """Empty the copy of all but the unchanged files. It follows no link."""
        unchanged: dict[Path, _Signature] = {}
        waiting = [self._top]
        folders = []
        while waiting:
            folder = waiting.pop()
            folders.append(folder)
            folder.chmod(stat.S_IRWXU)
            for entry in folder.iterdir():
                status = entry.lstat()
                if stat.S_ISDIR(status.st_mode) and not getattr(status, "st_reparse_tag", 0):
                    waiting.append(entry)
                elif self._copied.get(entry) == signature(status):
                    unchanged[entry] = signature(status)
                else:
                    _remove(entry)
        self._copied = unchanged
        for folder in reversed(folders[1:]):
            with contextlib.suppress(OSError):  # It holds unchanged files.
                folder.rmdir()

    def _fill(self) -> None:
        inventory = self._inventory
        parents = {path.parent for path in (*inventory.files, *inventory.links, *inventory.shared)}
        for folder in {*inventory.folders, *parents}:
            self.mirror(folder).mkdir(parents=True, exist_ok=True)
        missing = [file for file in inventory.files if self.mirror(file) not in self._copied]
        progress = _CopyProgress(len(missing), sum(inventory.files[file] for file in missing), self._say)
        for file in missing:
            copy = self.mirror(file)
            with contextlib.suppress(FileNotFoundError):  # Something else has removed it since.
                copy_file(file, copy, progress.advance)
                self._copied[copy] = signature(copy.lstat())
        for path in inventory.shared:
            self.mirror(path).symlink_to(path, target_is_directory=path.is_dir())
        for link, target in inventory.links.items():
            self.mirror(link).symlink_to(self.mirror(target), target_is_directory=target.is_dir())
        for source, target in self._aliases:
            _duplicate(self.mirror(source), self.mirror(target))

    def _can_reflink(self, file: Path) -> bool:
        probe = self._top.parent / "probe"
        try:
            return reflink(file, probe)
        finally:
            probe.unlink(missing_ok=True)

    def _largest_part(self) -> str:
        """The deepest file or folder that holds more than half of all the bytes."""
        sizes: dict[Path, int] = {}
        for file, size in self._inventory.files.items():
            for part in (file, *file.parents):
                sizes[part] = sizes.get(part, 0) + size
        whole = self._inventory.size
        largest = max((part for part in sizes if 2 * sizes[part] >= whole), key=lambda part: len(part.parts))
        return f"{largest} ({size_text(sizes[largest])})"


class _CopyProgress:
    def __init__(self, files: int, size: int, say: Callable[[str], None]) -> None:
        self._size, self._done = size, 0
        self._say = say
        self._said_at = time.monotonic()
        if size > _LONG_COPY_BYTES or files > _LONG_COPY_FILES:
            say(f"Copying {files:,} files, {size_text(size)} in all.")

    def advance(self, size: int) -> None:
        self._done += size
        if time.monotonic() - self._said_at > _QUIET_SECONDS:
            self._said_at = time.monotonic()
            self._say(f"Copied {size_text(self._done)} of {size_text(self._size)}.")


def signature(status: os.stat_result) -> _Signature:
    """What any change to a file alters."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _remove(entry: Path) -> None:
    if os.name == "nt" and not entry.is_symlink():
        entry.chmod(stat.S_IWRITE)  # Windows deletes no file that is read-only.
    entry.unlink()


def _duplicate(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink():
        target.symlink_to(os.readlink(source), target_is_directory=source.is_dir())
    elif source.is_dir():
        shutil.copytree(source, target, symlinks=True, copy_function=_copy_quietly)
    elif source.exists():
        _copy_quietly(source, target)


def _copy_quietly(source: str | Path, target: str | Path) -> None:
    copy_file(Path(source), Path(target), lambda size: None)
