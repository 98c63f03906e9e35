"""Where a snapshot's bytes lie: a file with no name, which workers map copy-on-write.

Having no name, the file is private and goes when its last user does, however that ends. A small snapshot, or one that
the temporary folder cannot take, stays in memory and travels through the worker's pipe.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

ALIGNMENT = 64
_WRITE_SIZE = 1 << 20
_LONGEST_CALL = 1 << 30  # Some systems read or write no more than 2 GB at once.
# What fits in a pipe. Writing more blocks until the new interpreter is up, so that workers would start one by one.
_INLINE = 1024 if sys.platform == "win32" else 12_000


class Store:
    def __init__(self) -> None:
        self.file: IO[bytes] | None = None
        self.size = 0
        self.unwritten = bytearray()
        """The end of the content, or all of it if there is no file."""
        self._can_write = True

    def add(self, data: bytes | memoryview, misalignment: int = 0) -> int:
        """Append some bytes, and return their offset, which lies `misalignment` past a multiple of ALIGNMENT."""
        padding = (misalignment - self.size) % ALIGNMENT
        self.unwritten += bytes(padding)
        offset = self.size + padding
        self.size = offset + len(data)
        if len(data) < _WRITE_SIZE:
            self.unwritten += data
            if len(self.unwritten) >= _WRITE_SIZE:
                self._write()
        else:
            self._write(data)  # Without a copy.
        return offset

    def finish(self) -> None:
        if self.size > _INLINE:
            self._write()

    def _write(self, more: bytes | memoryview = b"") -> None:
        """Move what is unwritten, and then `more`, to the file. If that fails, keep everything in memory."""
        written = self.size - len(more) - len(self.unwritten)
        if self._can_write:
            try:
                self._append_to_file(bytes(self.unwritten))
                self._append_to_file(more)
                self.unwritten = bytearray()
                return
            except OSError:
                self._can_write = False
                self.unwritten[:0] = self._take_back(written)
        self.unwritten += more

    def _append_to_file(self, data: bytes | memoryview) -> None:
        if self.file is None:
            import tempfile

            self.file = tempfile.TemporaryFile(buffering=0, prefix="spawnsafe-")  # noqa: SIM115
        rest = memoryview(data)
        while rest:
            count = self.file.write(rest[:_LONGEST_CALL])
            rest = rest[count:]

    def _take_back(self, length: int) -> bytearray:
        """Read the start of the file, and close it."""
        content = bytearray()
        if self.file is not None:
            self.file.seek(0)
            while len(content) < length:
                content += self.file.read(min(length - len(content), _LONGEST_CALL))
        self.close()
        return content

    def close(self) -> None:
        if self.file is not None:
            self.file.close()
            self.file = None
