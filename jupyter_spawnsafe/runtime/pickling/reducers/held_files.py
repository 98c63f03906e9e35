"""Find the file that a library holds open, so that a worker opens that one and not what has its name by now.

A library remembers the name that it was given. Since then the file may have been replaced, or the current folder
changed. This process's descriptors tell. Windows does not list them, but does not replace an open file either.
"""

from __future__ import annotations

import os
import stat
import sys
from contextlib import suppress
from weakref import WeakKeyDictionary

from jupyter_spawnsafe.runtime.pickling.base import Call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Hashable
    from typing import Any

    Identity = tuple[int, int]

_LONGEST_PATH = 1024  # On macOS.
_memos: WeakKeyDictionary[object, dict[Hashable, Any]] = WeakKeyDictionary()


def once(pickler: object, key: Hashable, make: Callable[[], Any]) -> Any:
    """What `make` returned when this pickler first asked for the key."""
    memo = _memos.setdefault(pickler, {})
    if key not in memo:
        memo[key] = make()
    return memo[key]


def refuse_writer(what: str) -> TypeError:
    return TypeError(f"{what} is open for writing, and only one that is open for reading can be opened again")


def identity_of(file: str | int) -> Identity | None:
    """What tells the file with this name or descriptor from every other, if there is one."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class HeldFile:
    """A regular file that this process has open."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.identity = identity_of(number)
        self.path = _path_of(number)
        """Where it is, or last was."""

    def is_in_place(self) -> bool:
        return identity_of(self.path) == self.identity

    def allows(self, *, writing: bool) -> bool:
        """Whether the descriptor can be read, and written too if that is asked."""
        if sys.platform == "win32":
            return False
        import fcntl

        access = fcntl.fcntl(self.number, fcntl.F_GETFL) & os.O_ACCMODE
        return access == os.O_RDWR or (access == os.O_RDONLY and not writing)


def _path_of(number: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(number, fcntl.F_GETPATH, bytes(_LONGEST_PATH)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{number}").removesuffix(" (deleted)")


def _list() -> list[HeldFile]:
    held = []
    with suppress(OSError):
        for number in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):  # One was the listing's own.
                if stat.S_ISREG(os.fstat(number).st_mode):
                    held.append(HeldFile(number))
    return held


def can_list() -> bool:
    is_posix = os.name == "posix"  # Wine shows the host's /proc too, with other numbers.
    return sys.platform == "darwin" or (is_posix and os.path.isdir("/proc/self/fd"))


def candidates(pickler: object, name: str) -> list[HeldFile]:
    """The open files that this name can have stood for when it was opened."""
    path = os.path.realpath(name)
    identity = identity_of(name)
    steps = [step for step in os.path.normpath(name).split(os.sep) if step != os.pardir]
    ending = path if os.path.isabs(name) else os.sep + os.sep.join(steps)
    held: list[HeldFile] = once(pickler, _list, _list)
    return [file for file in held if file.identity == identity or file.path == path or file.path.endswith(ending)]


def mappings() -> list[tuple[range, int, str]]:
    """The addresses, the inode and the path of each file that is mapped, where the system tells."""
    found = []
    with suppress(OSError), open("/proc/self/maps", errors="surrogateescape") as lines:
        for line in lines:
            span, _, _, _, inode, *path = line.rstrip("\n").split(maxsplit=5)
            if path:
                start, end = (int(address, 16) for address in span.split("-"))
                found.append((range(start, end), int(inode), path[0]))
    return found


def mapped_at(pickler: object, address: int, name: str | None) -> list[HeldFile]:
    """The descriptors of the file that was opened as `name` and mapped at this address. None, if that is in doubt."""
    found = candidates(pickler, name) if name else []
    inodes = [inode for span, inode, _ in once(pickler, mappings, mappings) if address in span]
    exact = [file for file in once(pickler, _list, _list) if file.identity[1] in inodes]
    found = exact or found
    return found if len({file.identity for file in found}) == 1 else []


def locate(pickler: object, name: str, *, descriptor: int | None = None, is_held: bool = True) -> Call:
    """What is unpickled as a name for the file that was opened as `name`.

    Give the library's `descriptor` if it tells it. Without `is_held`, the library may have closed its own.
    """
    if not can_list():
        found = []
    elif descriptor is not None:
        found = [HeldFile(descriptor)]
    else:
        found = candidates(pickler, name)
    if not all(file.is_in_place() for file in found):
        raise TypeError(f"the file {name!r} has been deleted or replaced since it was opened")
    if len({file.identity for file in found}) > 1:
        raise TypeError(f"several open files are called {name!r}: open it by its absolute path")
    path = found[0].path if found else os.path.abspath(name)
    if not os.path.exists(path) or (is_held and not found and can_list()):
        raise TypeError(f"it does not read from a file that is called {name!r}")
    return Call(find, name, path, identity_of(path))


def find(name: str, path: str, identity: Identity) -> str:
    """In the receiver: the name as it was given if that leads to the file, or else its absolute path."""
    for each in (name, path):
        if identity_of(each) == identity:
            return each
    raise FileNotFoundError(f"{path} was deleted or replaced before this process could open it")


def open_again(path: str, identity: Identity, is_writable: bool) -> int:
    """In the receiver: a new descriptor of the file."""
    return os.open(find(path, path, identity), os.O_RDWR if is_writable else os.O_RDONLY)
