"""Open files. One that is read is opened again at the same position; one that is written is shared, as under fork."""

from __future__ import annotations

import io
import os
import stat
import sys
from contextlib import suppress

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.pickling.base import Call, update_attributes
from jupyter_spawnsafe.runtime.pickling.reducers import held_files
from jupyter_spawnsafe.runtime.process import cpython_layout, streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import BasePickler

_LONGEST_READ_AHEAD = 1 << 22


def reduce(pickler: BasePickler, file: Any) -> Any:
    """Reduce one layer of a file. The layer under it is reduced in turn."""
    name = type(file).__name__
    if name == "FileIO":
        return _raw(pickler, file)
    if name == "TextIOWrapper":
        return _text(file)
    if name in ("GzipFile", "BZ2File", "LZMAFile"):
        return _compressed(file)
    if name == "ZipExtFile":
        return _zip_member(file)
    if name == "ExFileObject":  # A member of a tar file.
        return _buffer, (io.BufferedReader, file.raw, file.tell())
    return _buffered(file)


def _raw(pickler: Any, file: io.FileIO) -> Any:
    if file.closed:
        return _closed, (file.name, file.mode)
    number = file.fileno()
    status = os.fstat(number)
    reopens = stat.S_ISREG(status.st_mode) and not file.writable()
    path = _path(file.name, status) if reopens else None
    descriptor = None
    # On Windows a descriptor in a worker would stop the parent from deleting the file.
    if pickler.is_snapshot and (path is None or (sys.platform != "win32" and pickler.has_room())):
        descriptor = pickler.descriptor(number)
    elif path is None:
        raise TypeError("a message can carry only a file that is open for reading and still has its name")
    position = file.tell() if reopens else None
    source: object = path
    if path is not None and descriptor is None:
        source = Call(held_files.find, path, path, held_files.identity_of(number))
    return _open, (source, descriptor, file.name, file.mode, position)


def _path(name: object, status: os.stat_result) -> str | None:
    """The absolute path for a name, if it still leads to the file with this status."""
    with suppress(OSError, TypeError):
        path = os.path.abspath(os.fsdecode(name))  # type: ignore[arg-type]
        if os.path.samestat(os.stat(path), status):
            return path
    return None


def _open(path: str | None, descriptor: int | None, name: Any, mode: str, position: int | None) -> io.FileIO:
    if descriptor is not None and position is not None:
        # A descriptor shares its position with every other process, so get one of our own if there is a way.
        status = os.fstat(descriptor)
        path = _path(f"/proc/self/fd/{descriptor}", status) or _path(path, status)
    if descriptor is not None and path is None:
        file = io.FileIO(os.dup(descriptor), mode.replace("x", "w"))
    else:
        file = io.FileIO(str(path))
    if position is not None:
        file.seek(position)
    file.name = name
    return file


def _closed(name: Any, mode: str) -> io.FileIO:
    with io.FileIO(os.devnull, mode.replace("x", "w")) as file:
        file.name = name
    return file


def _buffered(file: Any) -> Any:
    standard = streams.standard_name(file)
    if standard:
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
    file: Any = io.BufferedReader(raw)
    if text:
        file = io.TextIOWrapper(file, "utf-8")
    file.close()
    return file


def _text(file: Any) -> Any:
    standard = streams.standard_name(file)
    if standard:
        return streams.standard, (standard,)
    if file.closed:
        return _closed_buffer, (getattr(file, "name", None), True)
    position = None
    if file.readable() and file.seekable():
        position = _text_position(file)
        file.seek(position)
    elif file.writable():
        file.flush()
    options = (file.encoding, file.errors, cpython_layout.newline_setting(file), file.line_buffering)
    return _wrap_text, (file.buffer, options, position), dict(vars(file)), None, None, update_attributes


def _wrap_text(buffer: Any, options: tuple[Any, ...], position: int | None) -> Any:
    file = io.TextIOWrapper(buffer, *options)
    if position is not None:
        file.seek(position)
    return file


def _text_position(file: Any) -> int:
    """The position in a text file. `tell()` refuses once the file has been iterated, as when `next` skips a header."""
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


def _compressed(file: Any) -> Any:
    if file.closed:
        return _closed_buffer, (getattr(file, "name", None),)
    if file.writable():
        raise TypeError("cannot copy the state of a compressor")
    return _decompress, (type(file), private.compressed_source(file), file.tell())


def _decompress(cls: Any, source: Any, position: int) -> Any:
    source.seek(0)
    file = cls(fileobj=source, mode="rb") if cls.__name__ == "GzipFile" else cls(source)
    file.seek(position)
    return file


def _zip_member(member: Any) -> Any:
    if member.closed:
        return _closed_buffer, (member.name,)
    return _open_member, (private.zip_member_source(member), member.name, member.tell())


def _open_member(source: Any, name: str, position: int) -> Any:
    from zipfile import ZipFile

    member = ZipFile(source).open(name)  # noqa: SIM115
    member.seek(position)
    return member
