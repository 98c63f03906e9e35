"""One run of a notebook in a real kernel under fork, or of a program in a new interpreter."""

from __future__ import annotations

import contextlib
import inspect
import json
import os
import queue
import random
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from jupyter_spawnsafe.runner.cleanup import family
from jupyter_spawnsafe.runner.observe import in_kernel, journal, probe
from jupyter_spawnsafe.runner.observe.program import Job
from jupyter_spawnsafe.runner.run_error import RunError

_KERNEL_START_SECONDS = 120
_MOST_OUTPUT_BYTES = 200 * 2**20
_POLL_SECONDS = 0.1
_LONGEST_SOCKET_PATH = 100  # Past it, the kernel listens on loopback instead.


class Runner:
    """Each run returns why it did not reach its end, as the rest of a sentence, or nothing.

    It leaves what it produced in the folder `journal`. Runs with one `number` get the same hashes of strings, so that
    a set has the same order on both sides.
    """

    def __init__(self, folder: Path, private: Path, seconds: float, environment: Mapping[str, str]) -> None:
        self.private = private
        """For files that are ours."""
        self.journal = private / "journal"
        self._folder = folder
        self._seconds = seconds
        self._variables = environment
        self._first_hash_seed = random.randrange(1, 2**31)
        self._site = private / "site"
        self._site.mkdir()
        (self._site / "sitecustomize.py").write_text(inspect.getsource(probe), "utf-8")

    def program(self, job: Job, number: int) -> str:
        job_file = self.private / "job.json"
        job_file.write_text(json.dumps(job), "ascii")
        with self._streams() as streams, family(self._environment(number)) as members:
            deadline = time.monotonic() + self._seconds
            failure = ""
            process = subprocess.Popen(
                [sys.executable, "-m", Job.__module__, str(job_file)],
                cwd=self._folder,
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
        return failure

    def kernel(self, job: Job, number: int) -> str:
        # Expressions, so that they leave no name among the notebook's.
        ours = f"__import__({in_kernel.__name__!r}, fromlist=['prepare'])"
        start_up = f"{ours}.prepare(get_ipython(), {list(job.argv)!r}, {job.reducers!r})"
        with self._kernel(number) as (manager, client):
            failure = self._execute(manager, client, start_up, time.monotonic() + _KERNEL_START_SECONDS)
            if failure:
                raise RunError(f"the kernel's set-up {failure}")
            deadline = time.monotonic() + self._seconds
            for label, code, fails_on_purpose in job.steps:
                journal.mark(str(self.journal), label)
                failure = self._execute(manager, client, code, deadline, may_raise=fails_on_purpose)
                if failure:
                    return f"{failure} in {label}"
            return self._execute(manager, client, f"{ours}.finish(get_ipython())", deadline)

    @contextlib.contextmanager
    def _kernel(self, number: int) -> Iterator[tuple[KernelManager, Any]]:
        socket = os.fspath(self.private / "k")
        sockets = {"transport": "ipc", "ip": socket} if len(os.fsencode(socket)) < _LONGEST_SOCKET_PATH else {}
        manager = KernelManager(
            # With no folders to search, the only kernel is that of this interpreter, which runs the script too.
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            connection_file=str(self.private / "kernel.json"),
            **sockets,
        )
        environment = self._environment(number) | {"IPYTHONDIR": str(self.private / "ipython")}
        with self._streams() as streams, family(environment) as members, contextlib.ExitStack() as stack:
            manager.start_kernel(
                cwd=str(self._folder),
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
                last_words = (self.journal / "stderr").read_text("utf-8", "replace").strip().split("\n")[-1]
                raise RunError(f"the kernel did not start: {last_words or error}") from None
            yield manager, client

    def _execute(
        self, manager: KernelManager, client: Any, code: str, deadline: float, *, may_raise: bool = False
    ) -> str:
        """Run code in the kernel, and return how it failed, as the rest of a sentence, or nothing."""
        request = client.execute(code, allow_stdin=False, stop_on_error=False)
        while not (overrun := self._overrun(deadline)):
            try:
                reply = client.get_shell_msg(timeout=_POLL_SECONDS)
            except queue.Empty:
                if not manager.is_alive():
                    return "kills its kernel"
                continue
            if reply["parent_header"].get("msg_id") == request:
                content = reply["content"]
                if content["status"] == "ok" or may_raise:
                    return ""
                return f"raises `{content.get('ename')}: {content.get('evalue')}`"
        return overrun

    def _overrun(self, deadline: float) -> str:
        if sum(file.stat().st_size for file in self.journal.iterdir()) > _MOST_OUTPUT_BYTES:
            return f"prints more than {_MOST_OUTPUT_BYTES >> 20} MB"
        if time.monotonic() > deadline:
            return f"passes the time limit of {self._seconds:g} s (--timeout)"
        return ""

    def _environment(self, number: int) -> dict[str, str]:
        variables = {**self._variables, probe.FOLDER: str(self.journal), probe.IS_FIRST: "1"}
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(self._site), variables.get("PYTHONPATH")]))
        if "PYTHONHASHSEED" not in variables:
            variables |= {"PYTHONHASHSEED": str(self._first_hash_seed + number), probe.OWN_HASH_SEED: "1"}
        # `plt.show()` must not wait for a person, and both sides must write one encoding.
        return variables | {"MPLBACKEND": "Agg", "PYTHONIOENCODING": "utf-8:backslashreplace"}

    @contextlib.contextmanager
    def _streams(self) -> Iterator[dict[str, Any]]:
        """Empty the journal, and open the files for standard output and error."""
        self.journal.mkdir(exist_ok=True)
        for name in (*probe.STREAMS, probe.EVENTS):
            (self.journal / name).write_bytes(b"")
        with open(self.journal / "stdout", "ab") as stdout, open(self.journal / "stderr", "ab") as stderr:
            yield {"stdout": stdout, "stderr": stderr}
