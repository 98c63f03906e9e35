"""Where a snapshot's bytes lie: a file with no name, which workers map copy-on-write.

Having no name, it is private and goes when its last user does, however that ends. A small snapshot, or one that
the temporary folder cannot take, stays in memory and travels through the worker's pipe.
"""

from __future__ import annotations

import mmap
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

_ALIGNMENT = 64
_BATCH = 1 << 20
# What fits in a pipe. Writing more blocks until the new interpreter is up, so that workers would start one by one.
_INLINE = 1024 if sys.platform == "win32" else 12_000


class Store:
    def __init__(self) -> None:
        self.file: IO[bytes] | None = None
        self.size = 0
        self.unwritten = bytearray()
        self._can_write = True

    def add(self, data: bytes | memoryview) -> int:
        """Append, and return the offset."""
        padding = -self.size % _ALIGNMENT
        self.unwritten += bytes(padding)
        offset = self.size + padding
        self.size = offset + len(data)
        if len(data) < _BATCH:
            self.unwritten += data
            data = b""
        if data or len(self.unwritten) >= _BATCH:
            self._write(data)
        return offset

    def finish(self) -> None:
        if self.size > _INLINE:
            self._write(b"")

    def _write(self, more: bytes | memoryview) -> None:
        import tempfile

        written = self.size - len(more) - len(self.unwritten)
        if self._can_write:
            try:
                self.file = self.file or tempfile.TemporaryFile(buffering=0, prefix="spawnsafe-")  # noqa: SIM115
                for piece in (bytes(self.unwritten), more):
                    view = memoryview(piece)
                    while view:
                        view = view[self.file.write(view[: 1 << 30]) :]
                self.unwritten = bytearray()
                return
            except OSError:
                self._can_write = False
                self.unwritten[:0] = self._take_back(written)
        self.unwritten += more

    def _take_back(self, length: int) -> bytearray:
        content = bytearray()
        if self.file is not None:
            self.file.seek(0)
            while len(content) < length:
                content += self.file.read(min(length - len(content), 1 << 30))
        self.close()
        return content

    def close(self) -> None:
        if self.file is not None:
            self.file.close()
            self.file = None


_memory = memoryview(b"")


def attach(source: int | bytearray) -> None:
    """In a worker: take the descriptor of the file, or the bytes."""
    global _memory
    if isinstance(source, int):
        _memory = memoryview(mmap.mmap(source, 0, access=mmap.ACCESS_COPY))
        os.close(source)
    else:
        _memory = memoryview(source)


def read(offset: int, length: int) -> memoryview:
    return _memory[offset : offset + length]


def is_mapping(buffer: object) -> bool:
    return buffer is _memory.obj
