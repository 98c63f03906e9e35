"""A worker's standard output and error. A kernel's are not files, so lines are relayed to it through a pipe."""

from __future__ import annotations

import io
import os
import sys
import threading
from contextlib import contextmanager, suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

NAMES = ("stdout", "stderr")
_PATIENCE = 5  # Seconds. Order is not worth a hang.

unconfirmed = False
"""Whether this worker has printed something that the parent may not have shown yet."""

_relayed: dict[str, Any] = {}  # The streams of this process that a worker cannot write to by itself.
_channel: _Channel | None = None


def note() -> None:
    """Remember the front end's streams, which may be redirected by the time a worker starts."""
    for name in NAMES:
        stream = getattr(sys, name)
        if stream is None or stream is getattr(sys, f"__{name}__"):
            _relayed.pop(name, None)
        elif not is_redirection(stream):
            _relayed[name] = stream


def is_redirection(stream: object) -> bool:
    """Whether the notebook has put this in place of a standard stream. A worker then gets a copy, as under fork."""
    if stream is sys.__stdout__ or stream is sys.__stderr__:
        return False
    home = type(stream).__module__
    return home == "__main__" or (home == "_io" and not getattr(stream, "closed", False))


def standard_name(stream: object) -> str | None:
    for name in ("stdin", *NAMES):
        original = getattr(sys, f"__{name}__")
        if stream is original:
            return f"__{name}__" if name in _relayed else name
        if stream is getattr(original, "buffer", None):
            return f"__{name}__.buffer"
    return next((name for name, relayed in _relayed.items() if relayed is stream), None)


def standard(name: str) -> Any:
    if name.startswith("__"):
        stream = getattr(sys, name.removesuffix(".buffer"))
        return stream.buffer if name.endswith(".buffer") else stream
    return _relayed.get(name) or getattr(sys, f"__{name}__")


def open_relay() -> tuple[Any, tuple[str, ...]]:
    """In the parent: the end of a pipe for a new worker, and the streams to send through it."""
    if not _relayed:
        return None, ()
    from multiprocessing.connection import Pipe

    ours, theirs = Pipe()
    threading.Thread(target=_show, args=(ours, dict(_relayed)), name="spawnsafe-output", daemon=True).start()
    return theirs, tuple(_relayed)


def _show(connection: Any, targets: dict[str, Any]) -> None:
    with connection, suppress(EOFError, OSError):
        while True:
            data = connection.recv_bytes()
            if not data:
                connection.send_bytes(b"")
                continue
            with suppress(ValueError):  # It has been closed.
                stream = targets[NAMES[data[0]]]
                stream.write(data[1:].decode("utf-8", "surrogatepass"))


class _Channel:
    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self.lock = threading.RLock()
        self.owner = os.getpid()


class Relay(io.TextIOBase):
    encoding, errors = "utf-8", "strict"

    def __init__(self, name: str) -> None:
        self.name = name
        self._line = ""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(getattr(sys, f"__{self.name}__").fileno())

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        global unconfirmed
        unconfirmed = True
        self._line += text
        if "\n" in text or "\r" in text:
            self.flush()
        return len(text)

    def flush(self) -> None:
        line, self._line = self._line, ""
        if line and _channel is not None:
            with _channel.lock, suppress(OSError):
                _channel.connection.send_bytes(bytes([NAMES.index(self.name)]) + line.encode("utf-8", "surrogatepass"))


def attach(connection: Any, names: tuple[str, ...]) -> None:
    """In a worker. Whole lines leave at once, because a pool is usually ended by killing its workers."""
    global _channel
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream is not None:
            stream.reconfigure(line_buffering=True)
    if connection is not None:
        _channel = _Channel(connection)
    for name in names:
        _relayed[name] = Relay(name)
        setattr(sys, name, _relayed[name])


def confirm() -> None:
    """Wait until the parent has shown what this worker printed."""
    global unconfirmed
    if not unconfirmed:
        return
    unconfirmed = False
    for stream in _relayed.values():
        stream.flush()
    if _channel is not None and _channel.owner == os.getpid():
        with _channel.lock, suppress(OSError, EOFError):
            _channel.connection.send_bytes(b"")
            if _channel.connection.poll(_PATIENCE):
                _channel.connection.recv_bytes()


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]


class _Muted:
    """Goes on working for whoever keeps it, such as a logging handler."""

    def __init__(self, stream: Any) -> None:
        self.stream, self.muted = stream, True

    def write(self, text: str) -> int:
        return len(text) if self.muted else int(self.stream.write(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def muted() -> Iterator[None]:
    sys.stdout = quiet = _Muted(sys.stdout)
    try:
        yield
    finally:
        quiet.muted = False
        if sys.stdout is quiet:
            sys.stdout = quiet.stream
