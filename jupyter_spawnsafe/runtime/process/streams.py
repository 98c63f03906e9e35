"""A worker's standard output and error. A kernel's are not files, so lines are relayed to it through a pipe.

Each message in that pipe is a stream's index in NAMES, and then text. An empty one asks for an empty answer, which
tells the worker that all before it has been shown.
"""

from __future__ import annotations

import io
import os
import sys
import threading
from contextlib import contextmanager, suppress

from jupyter_spawnsafe.runtime.process import state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

NAMES = ("stdout", "stderr")
_PATIENCE = 5  # Seconds. Order is not worth a hang.


class _Output:
    def __init__(self) -> None:
        self.relayed: dict[str, Any] = {}
        """The streams of this process that a worker cannot write to by itself."""
        self.pipe: Any = None
        """To the parent, if it relays for this process."""
        self.pipe_owner = 0
        """The process that may read the parent's answers. Its forked children share the pipe."""
        self.is_unconfirmed = False
        """Whether this worker has printed something that the parent may not have shown yet."""
        self.renew_lock()

    def renew_lock(self) -> None:
        self.lock = threading.RLock()


output = _Output()
state.after_fork(output.renew_lock)


def note_front_end() -> None:
    """Remember the front end's streams, which may be redirected by the time a worker starts."""
    for name in NAMES:
        stream = getattr(sys, name)
        if stream is None or stream is getattr(sys, f"__{name}__"):
            output.relayed.pop(name, None)
        elif not is_redirection(stream):
            output.relayed[name] = stream


def is_redirection(stream: object) -> bool:
    """Whether the notebook has put this in place of a standard stream. A worker then gets a copy, as under fork."""
    if stream is sys.__stdout__ or stream is sys.__stderr__:
        return False
    home = type(stream).__module__
    return home == "__main__" or (home == "_io" and not getattr(stream, "closed", False))


def standard_name(stream: object) -> str | None:
    """The name by which `standard` finds a worker's counterpart of this stream, if it is a standard one."""
    for name in ("stdin", *NAMES):
        original = getattr(sys, f"__{name}__")
        if stream is original:
            return f"__{name}__" if name in output.relayed else name
        if stream is getattr(original, "buffer", None):
            return f"__{name}__.buffer"
    for name, relayed in output.relayed.items():
        if relayed is stream:
            return name
    return None


def may_be_standard(kind: type) -> bool:
    """Whether `standard_name` may know an instance of this type."""
    originals = [sys.__stdin__, sys.__stdout__, sys.__stderr__]
    buffers = [getattr(stream, "buffer", None) for stream in originals]
    return any(type(stream) is kind for stream in (*originals, *buffers, *output.relayed.values()))


def standard(name: str) -> Any:
    """This process's stream for a name that `standard_name` gave."""
    if not name.startswith("__"):
        return output.relayed.get(name) or getattr(sys, f"__{name}__")
    stream = getattr(sys, name.removesuffix(".buffer"))
    return stream.buffer if name.endswith(".buffer") else stream


def reduce_by_name(pickler: object, stream: Any) -> Any:
    """The reducer of a stream whose `name` is "stdout" or "stderr"."""
    return standard, (stream.name,)


def open_relay() -> tuple[Any, tuple[str, ...]]:
    """In the parent: make the end of a pipe for a new worker, and name the streams to send through it."""
    if not output.relayed:
        return None, ()
    from multiprocessing.connection import Pipe

    ours, theirs = Pipe()
    threading.Thread(target=_show, args=(ours, dict(output.relayed)), name="spawnsafe-output", daemon=True).start()
    return theirs, tuple(output.relayed)


def _show(pipe: Any, targets: dict[str, Any]) -> None:
    with pipe, suppress(EOFError, OSError):
        while True:
            data = pipe.recv_bytes()
            if not data:
                pipe.send_bytes(b"")
                continue
            with suppress(ValueError):  # The stream has been closed.
                stream = targets[NAMES[data[0]]]
                stream.write(data[1:].decode("utf-8", "surrogatepass"))


class Relay(io.TextIOBase):
    """A worker's standard stream, which writes whole lines to the parent."""

    encoding = "utf-8"
    errors = "strict"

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
        output.is_unconfirmed = True
        self._line += text
        if "\n" in text or "\r" in text:
            self.flush()
        return len(text)

    def flush(self) -> None:
        line, self._line = self._line, ""
        if line and output.pipe is not None:
            message = bytes([NAMES.index(self.name)]) + line.encode("utf-8", "surrogatepass")
            with output.lock, suppress(OSError):
                output.pipe.send_bytes(message)


def attach(pipe: Any, names: tuple[str, ...]) -> None:
    """In a worker: take what `open_relay` made. Lines leave at once, because a pool's workers are usually killed."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream is not None:
            stream.reconfigure(line_buffering=True)
    output.pipe = pipe
    output.pipe_owner = os.getpid()
    for name in names:
        output.relayed[name] = Relay(name)
        setattr(sys, name, output.relayed[name])


def confirm() -> None:
    """Wait until the parent has shown what this worker printed."""
    if not output.is_unconfirmed:
        return
    output.is_unconfirmed = False
    for stream in output.relayed.values():
        stream.flush()
    if output.pipe is not None and output.pipe_owner == os.getpid():
        with output.lock, suppress(OSError, EOFError):
            output.pipe.send_bytes(b"")
            if output.pipe.poll(_PATIENCE):
                output.pipe.recv_bytes()


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):  # It may be None, closed, or any object that the notebook put there.
            stream.flush()  # type: ignore[union-attr]


class _Muted:
    """A stream that drops what is written until it is unmuted, and then works for whoever kept it."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.is_muted = True

    def write(self, text: str) -> int:
        if self.is_muted:
            return len(text)
        return int(self.stream.write(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def muted(names: tuple[str, ...] = ("stdout",)) -> Iterator[None]:
    """Drop what is printed in this block. A logging handler that is made in it works afterwards."""
    quiet = {name: _Muted(getattr(sys, name)) for name in names}
    vars(sys).update(quiet)
    try:
        yield
    finally:
        for name, stream in quiet.items():
            stream.is_muted = False
            if getattr(sys, name) is stream:
                setattr(sys, name, stream.stream)
