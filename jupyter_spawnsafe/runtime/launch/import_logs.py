"""The first worker of a batch lists what it imports, in shared memory, so that spares can import just that."""

from __future__ import annotations

import sys
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SIZE = 1 << 17  # Enough for some 4,000 names. The outermost imports come first, and they bring the others.
_END = b"\0"


def make() -> Any:
    """A new log, or None."""
    from multiprocessing.heap import BufferWrapper

    with suppress(OSError):  # No folder can be written to.
        log = BufferWrapper(_SIZE)
        log.create_memoryview()[:1] = _END
        return log
    return None


def read(log: Any) -> list[str]:
    """The modules that the worker has looked for so far, in that order."""
    text, _, _ = bytes(log.create_memoryview()).partition(_END)
    return text.decode("utf-8", "replace").split("\n")[:-1]


class Writer:
    """A finder that finds nothing."""

    def __init__(self, log: Any) -> None:
        self._memory = log.create_memoryview()
        self._length = 0
        self._last = ""
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        line = name.encode("utf-8", "replace") + b"\n" + _END
        start = self._length
        if name != self._last and start + len(line) <= _SIZE:  # A finder that wraps the others asks again.
            self._memory[start : start + len(line)] = line
            self._length = start + len(line) - len(_END)
            self._last = name
