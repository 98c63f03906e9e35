"""Runs notebooks as a user does: in real kernels and real interpreters, under a chosen start method."""

from __future__ import annotations

import contextlib
import functools
import json
import multiprocessing
import os
import queue
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

TESTS = Path(__file__).resolve().parent
ROOT = TESTS.parent
METHODS = multiprocessing.get_all_start_methods()
FORK_IS_SAFE = "fork" in METHODS and sys.platform != "darwin"
IS_LIKE_A_MAC = "SPAWNSAFE_TEST_MAC" in os.environ
"""Set by tests/platforms/mac.py."""
ENABLE = "%load_ext jupyter_spawnsafe\n%spawnsafe on"
SECONDS = 240
"""Only a hang takes this long, on a busy machine too."""

_CELL_MARK = re.compile(r"^# %%( \[markdown\])?[ \t]*$", re.M)
_HEADER_LINE = re.compile(r"^# (\w[\w -]*): *(.*)$", re.M)
_CULPRIT = re.compile(r"\s+# culprit(?P<optional>\?)?\s*$")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Markdown(str):
    """A Markdown cell. A plain string is a code cell."""


@dataclass(frozen=True, eq=False)
class Case:
    """A notebook in plain text, with what is expected of it. docs/testing.md describes the format."""

    path: Path
    header: dict[str, str]
    cells: list[str]
    culprits: set[tuple[int, int]]
    """The (cell, line) pairs that must be reported."""
    optional: set[tuple[int, int]]
    """Those that may be."""

    @classmethod
    def read(cls, path: Path) -> Case:
        head, *parts = _CELL_MARK.split(path.read_text("utf-8"))
        case = cls(path, dict(_HEADER_LINE.findall(head)), [], set(), set())
        for is_markdown, text in zip(parts[::2], parts[1::2], strict=True):
            kind = Markdown if is_markdown else str
            cell = len(case.cells) + 1
            lines = text.strip("\n").split("\n")
            for number, line in enumerate(lines, 1):
                mark = _CULPRIT.search(line)
                if mark and mark["optional"]:
                    case.optional.add((cell, number))
                elif mark:
                    case.culprits.add((cell, number))
            case.cells.append(kind("\n".join(_CULPRIT.sub("", line) for line in lines)))
        return case

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}"

    @property
    def code(self) -> list[str]:
        return [cell for cell in self.cells if not isinstance(cell, Markdown)]

    @property
    def record(self) -> Path:
        """The file that holds what it prints under fork."""
        return self.path.with_suffix(".expected")

    @property
    def expected(self) -> str | None:
        """The record, tidied; None if it has none."""
        if not self.record.exists():
            return None
        return tidy(self.record.read_text("utf-8"))

    @property
    def known_failures(self) -> dict[str, str]:
        """The reason for each mode or variant that an `xfail` header names."""
        reasons = {}
        for key, reason in self.header.items():
            keyword, *runs = key.split()
            if keyword == "xfail":
                reasons.update(dict.fromkeys(runs, reason))
        return reasons

    def words(self, key: str) -> list[str]:
        return self.header.get(key, "").split()

    def machine(self, method: str, hidden: Iterable[str] = ()) -> dict[str, str]:
        """Like `machine`, with the start methods that the case asks for by name."""
        named = re.findall(r"""["'](fork|forkserver)["']""", "\n".join(self.code))
        return machine(method, hidden=hidden, also=named)


def cases(folder: Path = TESTS / "cases") -> list[Case]:
    return [Case.read(path) for path in sorted(folder.rglob("*.cells"))]


@functools.cache
def dill_works() -> bool:
    """Release 0.4.1 cannot pickle any function by value on Python 3.15, so `multiprocess` fails there without us."""
    if sys.version_info < (3, 15):
        return True
    command = [sys.executable, "-c", "import dill; dill.dumps(lambda: 1)"]
    return subprocess.run(command, capture_output=True).returncode == 0


def notebook(cells: Iterable[str]) -> dict:
    def convert(number: int, text: str) -> dict:
        common = {"id": f"cell-{number}", "metadata": {}, "source": str(text)}
        if isinstance(text, Markdown):
            return common | {"cell_type": "markdown"}
        return common | {"cell_type": "code", "execution_count": None, "outputs": []}

    return {
        "cells": [convert(number, text) for number, text in enumerate(cells, 1)],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }


def write_notebook(path: Path, cells: Iterable[str]) -> Path:
    path.write_text(json.dumps(notebook(cells), indent=1), "utf-8")
    return path


def tidy(printed: str) -> str:
    """Without what differs from run to run or between platforms: `%time` reports and line ends."""
    lines = [line.rstrip() for line in printed.split("\n")]
    return "\n".join(line for line in lines if not line.startswith(("CPU times:", "Wall time:"))).strip("\n")


def machine(method: str = "spawn", *, hidden: Iterable[str] = (), also: Iterable[str] = ()) -> dict[str, str]:
    """The environment of a machine whose default start method is `method`, and that lacks the `hidden` packages.

    Unless that method is fork, it has no other but spawn and those in `also`, so nothing can fall back on fork.
    A Mac has them all.
    """
    lacks = []
    if method != "fork" and not IS_LIKE_A_MAC:
        lacks = sorted({"fork", "forkserver"} - {method, *also})
    description = {"method": method, "lacks": lacks, "hidden": list(hidden), "is_mac": IS_LIKE_A_MAC}
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    return environment | {
        "SPAWNSAFE_TEST_MACHINE": json.dumps(description),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(TESTS / "site"), os.environ.get("PYTHONPATH")])),
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")]),
        "MPLBACKEND": "Agg",
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str

    def ok(self) -> str:
        """The standard output of a command that must have succeeded."""
        assert self.status == 0, f"exit status {self.status}\n{self.out}\n{self.err}"
        return self.out


def run(
    command: Sequence[str | Path],
    folder: Path,
    env: dict[str, str] | None = None,
    *,
    stdin: bytes = b"",
    seconds: float = SECONDS,
    merge: bool = False,
) -> Result:
    """Run a command, and end whatever it leaves running. A hang fails the test. `merge` is a shell's `2>&1`."""
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT if merge else subprocess.PIPE,
    }
    process = subprocess.Popen([str(word) for word in command], cwd=folder, env=env, start_new_session=True, **pipes)
    streams: list[bytes] = []
    # In a thread, because a process that is left behind keeps the pipes open after the command has ended.
    reader = threading.Thread(target=lambda: streams.extend(process.communicate(stdin)), daemon=True)
    reader.start()
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
        status = process.returncode
    finally:
        if sys.platform == "win32":
            process.kill()
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    reader.join(30)
    assert streams, f"{command} leaves a process that holds its output open"
    out, err = map(_decoded, streams)
    assert status is not None, f"{command} hangs\n{out}\n{err}"
    return Result(status, out, err)


def _decoded(stream: bytes | None) -> str:
    text = (stream or b"").decode("utf-8", "replace")
    return text.replace("\r\n", "\n")


def run_script(script: Path, method: str = "spawn", *arguments: str, hidden: Iterable[str] = ()) -> Result:
    return run([sys.executable, script.name, *arguments], script.parent, machine(method, hidden=hidden))


def spawnsafe(*arguments: str | Path, folder: Path, env: dict[str, str] | None = None, stdin: bytes = b"") -> Result:
    """Run our command line."""
    return run([sys.executable, "-m", "jupyter_spawnsafe", *arguments], folder, env, stdin=stdin)


@dataclass
class Output:
    """What a cell showed."""

    printed: str = ""
    """Standard output, and displays that are only text."""
    stderr: str = ""
    displays: list[dict] = field(default_factory=list)
    """The MIME bundles of displays and of the cell's value."""
    error: str = ""
    """`Name: message` of the exception that ended it."""
    traceback: str = ""

    @property
    def shown(self) -> str:
        texts = [bundle.get("text/plain", "") for bundle in self.displays]
        return _COLOUR.sub("", "\n".join([self.printed, self.stderr, *texts, self.error]))


class Kernel:
    """A running kernel: see `kernel`."""

    def __init__(self, manager, client) -> None:
        self.manager = manager
        self.client = client

    def attempt(self, cell: str, seconds: float = SECONDS) -> Output:
        """Run a cell that may raise."""
        return self.collect(self.client.execute(cell, allow_stdin=False, stop_on_error=False), seconds)

    def run(self, cell: str, seconds: float = SECONDS) -> Output:
        output = self.attempt(cell, seconds)
        assert not output.error, f"{cell}\n{output.shown}\n{output.traceback}"
        return output

    def collect(self, request: str, seconds: float = SECONDS) -> Output:
        """Wait for the end of what `client.execute` began."""
        output = Output()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                message = self.client.get_iopub_msg(timeout=1)
            except queue.Empty:
                assert self.manager.is_alive(), f"the kernel died\n{output.shown}"
                continue
            if message["parent_header"].get("msg_id") != request:
                continue
            match message["msg_type"], message["content"]:
                case "status", {"execution_state": "idle"}:
                    self.await_reply(request, seconds)
                    return output
                case "stream", {"name": "stdout", "text": text}:
                    output.printed += text
                case "stream", {"text": text}:
                    output.stderr += text
                case ("display_data" | "execute_result") as kind, {"data": bundle}:
                    output.displays.append(bundle)
                    if kind == "display_data" and list(bundle) == ["text/plain"]:
                        output.printed += bundle["text/plain"] + "\n"
                case "error", {"ename": name, "evalue": value, "traceback": lines}:
                    output.error = f"{name}: {value}"
                    output.traceback = _COLOUR.sub("", "\n".join(lines))
        raise AssertionError(f"the cell hangs\n{output.shown}")

    def await_reply(self, request: str, seconds: float) -> None:
        """ipykernel 7 can overlook a request that arrives while it sends the reply to the last one."""
        while self.client.get_shell_msg(timeout=seconds)["parent_header"].get("msg_id") != request:
            pass


@contextlib.contextmanager
def kernel(folder: Path, method: str = "spawn", *, env: dict[str, str] | None = None) -> Iterator[Kernel]:
    """A real kernel of this Python in `folder`, on `machine(method)` unless `env` is given."""
    from jupyter_client import KernelManager
    from jupyter_client.kernelspec import KernelSpecManager

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as private:
        sockets = {}
        if sys.platform != "win32":
            sockets = {"transport": "ipc", "ip": os.path.join(private, "kernel")}
        # With no folders to search, the only kernel is this interpreter's.
        manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **sockets)
        environment = (env or machine(method)) | {"IPYTHONDIR": private}
        # ipykernel does not forward what workers print when it sees this.
        environment.pop("PYTEST_CURRENT_TEST", None)
        manager.start_kernel(cwd=str(folder), env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        client = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(SECONDS)
            yield Kernel(manager, client)
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


def run_cells(cells: Iterable[str], folder: Path, method: str = "spawn") -> str:
    """All that the cells print in a new kernel. None may raise."""
    with kernel(folder, method) as session:
        return "".join(session.run(cell).printed for cell in cells)
