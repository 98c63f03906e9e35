"""How much memory is free for spares."""

from __future__ import annotations

import os
from contextlib import suppress
from importlib import import_module

_RESERVE = 500_000_000  # Bytes that spares never take.
_GROUPS = "/sys/fs/cgroup"
# For each version of control groups: its folder, the limit, the use, and the part of that which can be dropped.
_VERSIONS = {
    "": ("", "memory.max", "memory.current", "inactive_file"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def for_spares() -> int:
    """The bytes that can be had without swapping, less a reserve. It is 0 if that cannot be told."""
    return max(min([_of_the_machine(), *_left_in_groups()]) - _RESERVE, 0)


def is_short() -> bool:
    return not for_spares()


def _of_the_machine() -> int:
    with suppress(OSError, KeyError):
        return _figures("/proc/meminfo")["MemAvailable:"] * 1024
    with suppress(ImportError, OSError):  # Every kernel has psutil, which ipykernel requires.
        return int(import_module("psutil").virtual_memory().available)
    return 0


def _left_in_groups(membership: str = "/proc/self/cgroup", root: str = _GROUPS) -> list[int]:
    """What is left under each limit that a container or a cluster's scheduler has set."""
    left = []
    with suppress(OSError, ValueError):
        for line in _text(membership).splitlines():
            _, controller, path = line.split(":", 2)
            if controller not in _VERSIONS:
                continue
            mount, *names = _VERSIONS[controller]
            steps = [step for step in path.split("/") if step]
            for depth in range(len(steps) + 1):
                with suppress(OSError, ValueError, KeyError):  # It has no limit, or is outside the container.
                    left.append(_left_in(os.path.join(root, mount, *steps[:depth]), *names))
    return left


def _left_in(folder: str, limit: str, use: str, droppable: str) -> int:
    unused = int(_text(os.path.join(folder, limit))) - int(_text(os.path.join(folder, use)))
    return unused + _figures(os.path.join(folder, "memory.stat"))[droppable]


def _figures(path: str) -> dict[str, int]:
    return {name: int(figure) for name, figure, *_ in map(str.split, _text(path).splitlines())}


def _text(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read()
