"""Stop a run of `verify` from changing files outside its scratch folder.

Two layers do that. Linux's Landlock holds for every program and C library that the run starts or loads. An audit hook
holds for this process's Python code on every platform, and can say which path was refused.
"""

from __future__ import annotations

import errno
import json
import os
import struct
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

_SETTINGS = "SPAWNSAFE_VERIFY_BARRIER"
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "HF_HOME", "TORCH_HOME")

# For each audit event: the positions of the paths that it changes, each with that of its folder's descriptor.
_EVENTS: dict[str, tuple[tuple[int, int | None], ...]] = {
    "open": ((0, None),),
    "os.chmod": ((0, 2),),
    "os.chown": ((0, 3),),
    "os.link": ((0, 2), (1, 3)),
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.rename": ((0, 2), (1, 3)),
    "os.rmdir": ((0, 1),),
    "os.symlink": ((1, 2),),
    "os.truncate": ((0, None),),
    "os.utime": ((0, 3),),
    "shutil.rmtree": ((0, None),),
}
# These change a link, and not what it leads to.
_ON_THE_ENTRY = frozenset({"os.remove", "os.rename", "os.rmdir", "os.symlink"})
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND

# From linux/landlock.h. The calls have these numbers on every architecture that has wheels.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 1, 38
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
_CHANGE_ENTRIES = sum(1 << bit for bit in range(4, 14))


def barrier_environment(writable: Sequence[Path], log: Path) -> dict[str, str]:
    """The variable that tells a run where it may write, and where to list what it was refused."""
    paths = [os.path.realpath(path) for path in (*writable, *_always_writable())]
    return {_SETTINGS: json.dumps({"writable": paths, "log": str(log)})}


def refused_paths(log: Path) -> list[str]:
    lines = log.read_text("ascii").splitlines() if log.exists() else []
    return list(dict.fromkeys(map(json.loads, lines)))


def raise_barrier() -> None:
    """Confine this process and all that it starts, if `verify` has asked for that. It cannot be undone."""
    settings = json.loads(os.environ.pop(_SETTINGS, "null"))
    if settings:
        _confine_by_landlock(settings["writable"])
        sys.addaudithook(_AuditHook(settings["writable"], settings["log"]))


def caches() -> dict[str, Path]:
    """The folders where libraries keep what they download and can download again, by the variable that moves each."""
    named = {name: Path(os.environ[name]) for name in _CACHE_VARIABLES if os.environ.get(name)}
    return {"XDG_CACHE_HOME": Path.home() / ".cache"} | named


def _always_writable() -> Iterator[Path]:
    yield from (Path(os.devnull), Path("/dev"), Path("/proc"))
    yield from caches().values()
    if sys.platform == "darwin":
        yield Path.home() / "Library/Caches"


class _AuditHook:
    def __init__(self, writable: list[str], log: str) -> None:
        self._writable = tuple(os.path.normcase(os.path.join(path, "")) for path in writable)
        self._log = log

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or (event == "open" and not arguments[2] & _WRITE_FLAGS):
            return
        for position, descriptor in _EVENTS[event]:
            # A path from a descriptor cannot be placed. `shutil.rmtree`, which uses them, is checked at its top.
            is_placeable = descriptor is None or arguments[descriptor] in (None, -1)
            if is_placeable and not isinstance(arguments[position], int):
                self._check(event, os.fsdecode(arguments[position]))

    def _check(self, event: str, path: str) -> None:
        if path.startswith("\\\\.\\") or path == os.devnull:  # Windows' devices and pipes.
            return
        folder, name = os.path.split(path)
        real = os.path.join(os.path.realpath(folder), name) if event in _ON_THE_ENTRY else os.path.realpath(path)
        if os.path.normcase(os.path.join(real, "")).startswith(self._writable):
            return
        if event == "os.mkdir" and os.path.exists(real):
            return
        if "__pycache__" not in real:  # Python does without those.
            with open(self._log, "a", encoding="ascii") as log:
                print(json.dumps(real), file=log)
        raise PermissionError(errno.EACCES, "verify changes nothing outside its scratch folder (see --share)", real)


def _confine_by_landlock(writable: list[str]) -> None:
    if sys.platform != "linux":
        return
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    version = libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)
    if version < 2:  # The first would refuse every move between two folders.
        return
    on_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    handled = struct.pack("=Q", on_files | _CHANGE_ENTRIES)
    ruleset = libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0)
    for path in filter(os.path.exists, writable):
        allowed = on_files | _CHANGE_ENTRIES if os.path.isdir(path) else on_files
        descriptor = os.open(path, os.O_PATH)
        libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", allowed, descriptor), 0)
        os.close(descriptor)
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    if libc.syscall(_RESTRICT_SELF, ruleset, 0) != 0:
        raise OSError(ctypes.get_errno(), "Landlock could not confine this run")
    os.close(ruleset)
