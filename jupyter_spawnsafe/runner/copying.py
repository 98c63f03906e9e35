"""Copy files, by reflink where the file system can."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

_FICLONE = 0x40049409
_CHUNK_BYTES = 8 * 2**20


def reflink(source: Path, target: Path) -> bool:
    """Make a copy that shares its blocks until one side is changed. Return whether the file system could."""
    if sys.platform == "darwin":
        import ctypes

        return bool(ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0) == 0)
    elif sys.platform == "linux":
        import fcntl

        with open(source, "rb") as original, open(target, "wb") as copy:
            try:
                fcntl.ioctl(copy, _FICLONE, original.fileno())
            except OSError:
                return False
        return True
    else:
        return False


def copy_file(source: Path, target: Path, advance: Callable[[int], None]) -> None:
    """Copy a file with its mode and times, and report each number of bytes that is done."""
    if reflink(source, target):
        advance(target.stat().st_size)
    else:
        with open(source, "rb") as original, open(target, "wb") as copy:
            while chunk := original.read(_CHUNK_BYTES):
                advance(copy.write(chunk))
    shutil.copystat(source, target)


def size_text(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"
