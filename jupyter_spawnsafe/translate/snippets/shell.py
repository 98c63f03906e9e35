"""`!command`, `lines = !command` and `%%bash`."""

from __future__ import annotations

import codecs
import contextlib
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import Any, TextIO


def start_shell(command: str, **streams: Any) -> subprocess.Popen[bytes]:
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ.get("PATH", os.defpath)
    environment = {**os.environ, "PATH": path, "PAGER": "cat", "GIT_PAGER": "cat"}
    bash = shutil.which("bash") if os.name == "posix" else None
    return subprocess.Popen(command, shell=True, executable=bash, env=environment, **streams)


def run_plain_shell(command: str) -> int:
    """Run a shell line as a notebook does, going on if it fails."""
    sys.stdout.flush()
    return start_shell(command, stderr=subprocess.STDOUT).wait()


def relay_output(descriptor: int, stream: TextIO) -> threading.Thread:
    """Pass what a program writes on to one of our streams, which may be captured."""

    def copy() -> None:
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        with open(descriptor, "rb", buffering=0) as source, contextlib.suppress(OSError):
            while data := source.read(65536):
                if hasattr(stream, "buffer"):
                    stream.buffer.write(data.replace(b"\r\n", os.linesep.encode()))
                else:
                    stream.write(decode(data))
                stream.flush()

    stream.flush()
    thread = threading.Thread(target=copy, daemon=True)
    thread.start()
    return thread


def run_shell(command: str) -> int:
    """Run a shell line as a notebook does: on a terminal of its own, and going on if it fails."""
    if sys.platform == "win32":
        reader, writer = os.pipe()
    else:
        import fcntl
        import struct
        import termios

        reader, writer = os.openpty()
        fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    relay = relay_output(reader, sys.stdout)
    with open(writer, "wb") as output:
        status = start_shell(command, stdout=output, stderr=output).wait()
    relay.join(5)  # A server that the line started may keep the output open.
    return status


def run_program(command: str, text: str, check: bool = True, keep: str = "") -> subprocess.CompletedProcess[str]:
    """Feed text to a program, as %%bash does. The streams named in `keep` are returned instead of shown."""
    with contextlib.ExitStack() as stack:
        streams = {name: stack.enter_context(tempfile.TemporaryFile()) for name in ["stdin", *keep.split()]}
        streams["stdin"].write(text.encode())
        streams["stdin"].seek(0)
        pipes = {name: os.pipe() for name in ("stdout", "stderr") if name not in streams}
        for name, (reader, writer) in pipes.items():
            stack.callback(relay_output(reader, getattr(sys, name)).join, 5)
            stack.callback(os.close, writer)
        status = start_shell(command, **streams, **{name: pipe[1] for name, pipe in pipes.items()}).wait()
        result: subprocess.CompletedProcess[str] = subprocess.CompletedProcess(command, status)
        for name in keep.split():
            streams[name].seek(0)
            setattr(result, name, streams[name].read().decode(errors="replace"))
    if check:
        result.check_returncode()
    return result


class ShellLines(list[str]):
    """The lines that a shell line printed, with the shortcuts that a notebook gives them."""

    @property
    def s(self) -> str:
        return " ".join(self)

    @property
    def spstr(self) -> str:
        return " ".join(self)

    @property
    def n(self) -> str:
        return "\n".join(self)

    @property
    def nlstr(self) -> str:
        return "\n".join(self)

    @property
    def p(self) -> list[pathlib.Path]:
        return [pathlib.Path(line) for line in self if os.path.exists(line)]

    @property
    def paths(self) -> list[pathlib.Path]:
        return self.p

    @property
    def l(self) -> ShellLines:  # noqa: E743
        return self

    def grep(self, pattern: str | Callable[[str], object], prune: bool = False, field: int | None = None) -> ShellLines:
        matches = re.compile(pattern, re.IGNORECASE).search if isinstance(pattern, str) else pattern
        tested = self if field is None else ["".join(ShellLines([line]).fields(field)) for line in self]
        return ShellLines(line for line, text in zip(self, tested, strict=True) if bool(matches(text)) != prune)

    def fields(self, *columns: int) -> Any:
        rows = [line.split() for line in self]
        picked = (" ".join(row[n] for n in columns if -len(row) <= n < len(row)) for row in rows)
        return ShellLines(line for line in picked if line) if columns else rows

    def sort(self, field: int | None = None, nums: bool = False) -> ShellLines:  # type: ignore[override]
        def key(line: str) -> tuple[int | str, str]:
            text = line if field is None else "".join(ShellLines([line]).fields(field))
            return int(re.sub(r"\D", "", text) or 0) if nums else text, line

        return ShellLines(sorted(self, key=key))

    @property
    def list(self) -> ShellLines:
        return self


def shell_output(command: str) -> ShellLines:
    output, _ = start_shell(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).communicate()
    return ShellLines(output.decode(errors="replace").splitlines())
