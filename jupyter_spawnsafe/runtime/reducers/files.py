"""Open files. One that is read is opened again at the same position; one that is written is shared, as under fork."""

from __future__ import annotations

import io
import os
import stat
import sys
from contextlib import suppress

from jupyter_spawnsafe.runtime import internals, streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jupyter_spawnsafe.runtime.pickler import Pickler

_LONGEST_READ_AHEAD = 1 << 22


def _raw(pickler: Pickler, file: io.FileIO) -> Any:
    if file.closed:
        return _closed, (file.name, file.mode)
    number = file.fileno()
    status = os.fstat(number)
    reopens = stat.S_ISREG(status.st_mode) and not file.writable()
    path = _path(file.name, status) if reopens else None
    descriptor = None
    # On Windows a descriptor in a worker would stop the parent from deleting the file.
    if pickler.inherits and (path is None or sys.platform != "win32"):
        descriptor = pickler.descriptor(number)
    elif path is None:
        raise TypeError("a message can carry only a file that is open for reading and still has its name")
    return _open, (path, descriptor, file.name, file.mode, file.tell() if reopens else None)


def _path(name: object, status: os.stat_result) -> str | None:
    with suppress(OSError, TypeError):
        path = os.path.abspath(os.fsdecode(name))  # type: ignore[arg-type]
        if os.path.samestat(os.stat(path), status):
            return path
    return None


def _open(path: str | None, descriptor: int | None, name: Any, mode: str, position: int | None) -> io.FileIO:
    file = None
    if descriptor is None:
        file = io.FileIO(str(path))
    elif position is not None:
        # A descriptor shares its position with every other process, so get one of our own if there is a way.
        for candidate in filter(None, (f"/proc/self/fd/{descriptor}", path)):
            if file is None and _path(candidate, os.fstat(descriptor)):
                file = io.FileIO(candidate)
    if file is None:
        file = io.FileIO(os.dup(descriptor or 0), mode.replace("x", "w"))
    if position is not None:
        file.seek(position)
    file.name = name
    return file


def _closed(name: Any, mode: str) -> io.FileIO:
    with io.FileIO(os.devnull, mode.replace("x", "w")) as file:
        file.name = name
    return file


def _buffered(pickler: Pickler, file: Any) -> Any:
    if standard := streams.standard_name(file):
        return streams.standard, (standard,)
    if file.closed:
        return _closed_buffer, (file.name,)
    if file.writable():
        file.flush()
    position = file.tell() if file.readable() and file.seekable() else None
    return _buffer, (type(file), file.raw, position)


def _buffer(cls: Any, raw: Any, position: int | None) -> Any:
    if position is not None:
        raw.seek(position)
    return cls(raw)


def _closed_buffer(name: Any, text: bool = False) -> Any:
    raw = io.FileIO(os.devnull)
    raw.name = name
    with io.TextIOWrapper(io.BufferedReader(raw), "utf-8") if text else io.BufferedReader(raw) as file:
        return file


def _text(pickler: Pickler, file: Any) -> Any:
    if standard := streams.standard_name(file):
        return streams.standard, (standard,)
    if file.closed:
        return _closed_buffer, (getattr(file, "name", None), True)
    position = None
    if file.readable() and file.seekable():
        position = _text_position(file)
        file.seek(position)
    elif file.writable():
        file.flush()
    options = (file.encoding, file.errors, internals.newline_setting(file), file.line_buffering)
    return _wrap_text, (file.buffer, options, position), dict(vars(file)), None, None, _update


def _wrap_text(buffer: Any, options: tuple[Any, ...], position: int | None) -> Any:
    file = io.TextIOWrapper(buffer, *options)
    if position is not None:
        file.seek(position)
    return file


def _update(file: object, attributes: dict[str, Any]) -> None:
    vars(file).update(attributes)


def _text_position(file: Any) -> int:
    """`tell()`, which a file refuses once it has been iterated, as when `next` skips a header."""
    with suppress(OSError):
        return int(file.tell())
    ends = file.newlines if type(file.newlines) is tuple else (file.newlines,)
    if "a\n".encode(file.encoding)[-2:] != b"a\n" or "\r" in ends:
        raise TypeError("cannot tell the position in a file with these line ends once it has been iterated")
    # Count the lines that it has read ahead, and find as many line ends backwards in the bytes.
    buffer = file.buffer
    ahead = buffer.tell()
    first = line = file.readline()
    whole = 0
    while line.endswith("\n") and buffer.tell() == ahead:
        whole += 1
        line = file.readline()
    start = max(0, ahead - _LONGEST_READ_AHEAD)
    buffer.seek(start)
    window = buffer.read(ahead - start)
    if whole:
        window = window.rsplit(b"\n", whole)[0]
    else:
        window += buffer.readline().removesuffix(b"\n")
    if not first:
        return int(ahead)
    length = len(first.rstrip("\r\n").encode(file.encoding.lower().removesuffix("-sig"), file.errors))
    return int(start + len(window.rstrip(b"\r")) - length)


def _compressed(pickler: Pickler, file: Any) -> Any:
    if file.closed:
        return _closed_buffer, (getattr(file, "name", None),)
    if file.writable():
        raise TypeError("cannot copy the state of a compressor")
    return _decompress, (type(file), internals.compressed_source(file), file.tell())


def _decompress(cls: Any, source: Any, position: int) -> Any:
    source.seek(0)
    file = cls(fileobj=source, mode="rb") if cls.__name__ == "GzipFile" else cls(source)
    file.seek(position)
    return file


def _zip_member(pickler: Pickler, member: Any) -> Any:
    if member.closed:
        return _closed_buffer, (member.name,)
    return _open_member, (internals.zip_member_source(member), member.name, member.tell())


def _open_member(source: Any, name: str, position: int) -> Any:
    from zipfile import ZipFile

    member = ZipFile(source).open(name)  # noqa: SIM115
    member.seek(position)
    return member


def _kernel_stream(pickler: Pickler, stream: Any) -> Any:
    return streams.standard, (stream.name,)


BY_TYPE: dict[type, Callable[[Any, Any], Any]] = {
    io.FileIO: _raw,
    **dict.fromkeys((io.BufferedReader, io.BufferedWriter, io.BufferedRandom), _buffered),
    io.TextIOWrapper: _text,
    streams.Relay: _kernel_stream,
}

BY_NAME: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("gzip.GzipFile", "bz2.BZ2File", "lzma.LZMAFile"), _compressed),
    "zipfile.ZipExtFile": _zip_member,
    "tarfile.ExFileObject": lambda _, file: (_buffer, (io.BufferedReader, file.raw, file.tell())),
    "ipykernel.iostream.OutStream": _kernel_stream,
}
