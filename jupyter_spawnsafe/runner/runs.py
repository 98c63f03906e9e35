"""One run of a notebook in a real kernel under fork, or of its export in a new interpreter."""

from __future__ import annotations

import contextlib
import os
import queue
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from jupyter_spawnsafe.options import ReducerOptions
from jupyter_spawnsafe.runner import as_main, in_kernel
from jupyter_spawnsafe.runner.cleanup import family
from jupyter_spawnsafe.runner.run_error import RunError
from jupyter_spawnsafe.runner.steps import Step

_KERNEL_START_SECONDS = 120
_MOST_OUTPUT_BYTES = 200 * 2**20
_POLL_SECONDS = 0.1
_LONGEST_SOCKET_PATH = 100  # Past it, the kernel listens on loopback instead.


@dataclass(frozen=True)
class Run:
    printed: list[str]
    """Standard output: for each step that began, or in one piece for a script."""
    failure: str = ""
    """Why it did not reach its end, as the rest of a sentence."""
    complaints: str = ""
    """A failed script's standard error."""


@dataclass(frozen=True)
class Runner:
    folder: Path
    private: Path
    """For files that are ours."""
    seconds: float
    environment: Mapping[str, str]

    def script(self, script: Path, method: str) -> Run:
        command = [sys.executable, "-m", as_main.__name__, method, str(script)]
        with self._streams() as streams, family(self._environment()) as members:
            deadline = time.monotonic() + self.seconds
            failure = ""
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=members.environment,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
                **streams,
            )
            members.adopt(process.pid)
            while process.poll() is None and not failure:
                time.sleep(_POLL_SECONDS)
                failure = self._overrun(deadline)
        if process.wait() and not failure:
            failure = f"ends with exit status {process.returncode}"
        return Run([_text(self._read("stdout"))], failure, _text(self._read("stderr")) if failure else "")

    def notebook(self, program: list[Step], name: str, reducers: ReducerOptions | None) -> Run:
        ends, failure = [], ""
        with self._kernel() as (manager, client):
            keywords = None if reducers is None else reducers.keywords()
            # An expression, so that it leaves no name among the notebook's.
            start_up = f"__import__({in_kernel.__name__!r}, fromlist=['prepare']).prepare({name!r}, {keywords!r})"
            failure = self._execute(manager, client, start_up, time.monotonic() + _KERNEL_START_SECONDS)
            if failure:
                raise RunError(f"the kernel's set-up {failure}")
            ends.append(self._size())
            deadline = time.monotonic() + self.seconds
            for step in program:
                failure = self._execute(manager, client, step.code, deadline)
                ends.append(self._size())
                if failure:
                    failure = f"{failure} in {step.label}"
                    break
        output = self._read("stdout")
        return Run([_text(output[start:end]) for start, end in pairwise(ends)], failure)

    @contextlib.contextmanager
    def _kernel(self) -> Iterator[tuple[KernelManager, Any]]:
        socket = os.fspath(self.private / "k")
        sockets = {"transport": "ipc", "ip": socket} if len(os.fsencode(socket)) < _LONGEST_SOCKET_PATH else {}
        manager = KernelManager(
            # With no folders to search, the only kernel is that of this interpreter, which runs the script too.
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            connection_file=str(self.private / "kernel.json"),
            **sockets,
        )
        environment = self._environment() | {"IPYTHONDIR": str(self.private / "ipython")}
        with self._streams() as streams, family(environment) as members, contextlib.ExitStack() as stack:
            manager.start_kernel(
                cwd=str(self.folder),
                env=members.environment,
                extra_arguments=["--IPKernelApp.capture_fd_output=False", "--HistoryManager.enabled=False"],
                **streams,
            )
            stack.callback(manager.cleanup_resources)
            stack.callback(manager.is_alive)  # Reaps it.
            stack.callback(members.end)
            members.adopt(getattr(manager.provisioner, "pid", -1))
            client = manager.client()
            stack.callback(client.stop_channels)
            client.start_channels(stdin=False, hb=False)
            try:
                client.wait_for_ready(_KERNEL_START_SECONDS)
            except RuntimeError as error:
                last_words = _text(self._read("stderr")).strip().split("\n")[-1]
                raise RunError(f"the kernel did not start: {last_words or error}") from None
            yield manager, client

    def _execute(self, manager: KernelManager, client: Any, code: str, deadline: float) -> str:
        """Run code in the kernel, and return how it failed, as the rest of a sentence, or nothing."""
        request = client.execute(code, allow_stdin=False)
        while not (overrun := self._overrun(deadline)):
            try:
                reply = client.get_shell_msg(timeout=_POLL_SECONDS)
            except queue.Empty:
                if not manager.is_alive():
                    return "kills its kernel"
                continue
            if reply["parent_header"].get("msg_id") == request:
                content = reply["content"]
                if content["status"] == "ok":
                    return ""
                return f"raises `{content.get('ename')}: {content.get('evalue')}`"
        return overrun

    def _overrun(self, deadline: float) -> str:
        if self._size() + self._size("stderr") > _MOST_OUTPUT_BYTES:
            return f"prints more than {_MOST_OUTPUT_BYTES >> 20} MB"
        if time.monotonic() > deadline:
            return f"passes the time limit of {self.seconds:g} s (--timeout)"
        return ""

    def _environment(self) -> dict[str, str]:
        # `plt.show()` must not wait for a person, and both sides must write one encoding.
        return {**self.environment} | {"MPLBACKEND": "Agg", "PYTHONIOENCODING": "utf-8:backslashreplace"}

    @contextlib.contextmanager
    def _streams(self) -> Iterator[dict[str, Any]]:
        with open(self.private / "stdout", "wb") as stdout, open(self.private / "stderr", "wb") as stderr:
            yield {"stdout": stdout, "stderr": stderr}

    def _size(self, stream: str = "stdout") -> int:
        return (self.private / stream).stat().st_size

    def _read(self, stream: str) -> bytes:
        return (self.private / stream).read_bytes()


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
