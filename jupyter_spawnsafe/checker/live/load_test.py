"""Rebuild objects in a new interpreter, to find what pickles but does not load.

The notebook's definitions go by value, and what the walk has already refused as a stand-in. Otherwise the first of
those known faults would hide every other.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from types import MethodType
from typing import IO, Any

import cloudpickle  # type: ignore[import-untyped,unused-ignore]

from jupyter_spawnsafe.checker.finding import KERNEL, Finding, Severity
from jupyter_spawnsafe.checker.live import load_test_child
from jupyter_spawnsafe.checker.live.crossing import Crossing, Link
from jupyter_spawnsafe.checker.live.describe import placed, route_to
from jupyter_spawnsafe.checker.live.recipes import PROTOCOL
from jupyter_spawnsafe.checker.live.typed_definitions import Origins
from jupyter_spawnsafe.checker.live.walk import Walk
from jupyter_spawnsafe.checker.rules import RULES

# Like a spawned worker, it gets the parent's `sys.path` before it imports anything.
_START = (
    f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import {load_test_child.__name__} as r; r.main()"
)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Without torch's reducers, which would move the user's tensors to shared memory."""

    def __init__(self, file: IO[bytes], left_out: set[int]) -> None:
        super().__init__(file, PROTOCOL)
        self._left_out = left_out

    def reducer_override(self, obj: Any) -> Any:
        if id(obj) in self._left_out:
            return load_test_child.stand_in, ()
        if type(obj) is MethodType:  # As multiprocessing does.
            return getattr, (obj.__self__, obj.__func__.__name__)
        return super().reducer_override(obj)


def verify(
    crossings: Sequence[Crossing], walk: Walk, origins: Origins, names: Mapping[int, str], seconds: float
) -> list[Finding]:
    def finding(rule: str, severity: Severity, message: str, crossing: Crossing, link: Link | None = None) -> Finding:
        route = route_to(crossing, link or Link(crossing.value), names)
        return Finding(rule, severity, KERNEL, None, None, None, message, RULES[rule].help, route=route)

    findings, sent = [], []
    with tempfile.TemporaryFile() as payload:
        pickle.dump(sys.path, payload)
        for crossing in crossings:
            if problem := _write(crossing, walk, payload):
                findings.append(finding("incomplete-analysis", "warning", f"not verified: {problem}", crossing))
            else:
                sent.append(crossing)
        answers, status = _rebuild(payload, seconds)

    reported = set()
    for crossing, answer in zip(sent, answers, strict=False):
        if answer is None or str(answer) in reported:
            continue
        reported.add(str(answer))
        kind = _class_to_blame(answer, walk)
        example = walk.examples[kind] if kind else (crossing, None)
        subject = f"this `{kind.__qualname__}`" if kind else "this object"
        message = f"{subject} pickles, but a spawned worker cannot load it: {answer['error']}"
        site = kind and origins.of_class(kind)
        findings.append(placed(finding("fails-on-load", "error", message, *example), site.place if site else None))
    for position, crossing in enumerate(sent[len(answers) :]):
        if position:
            findings.append(
                finding("incomplete-analysis", "warning", "not verified: an earlier object stopped the run", crossing)
            )
        elif status is None:
            message = f"a spawned worker did not finish loading this within the time limit of {seconds:g} s"
            findings.append(finding("fails-on-load", "warning", message, crossing))
        else:
            message = f"a spawned worker dies while it loads this, with exit status {status}"
            findings.append(finding("fails-on-load", "error", message, crossing))
    return findings


def _write(crossing: Crossing, walk: Walk, payload: IO[bytes]) -> str:
    """Append one pickle, after its length. Returns why that cannot be done, if so."""
    if any(fault.kind == "unread" and fault.crossing is crossing for fault in walk.faults):
        return "the check could not read all of it"
    by_value = ("in-main", "too-deep")
    left_out = walk.inherited | {
        id(fault.link.value)
        for fault in walk.faults
        if fault.kind not in by_value and not (fault.kind == "unnamed" and _is_definition(fault.link.value))
    }
    start = payload.tell()
    payload.write(bytes(load_test_child.LENGTH_BYTES))
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            _Pickler(payload, left_out).dump(crossing.value)
    except Exception as error:
        payload.truncate(payload.seek(start))
        return (
            f"it could not be written, with the globals that its code reads ({load_test_child.without_values(error)})"
        )
    end = payload.tell()
    payload.seek(start)
    payload.write((end - start - load_test_child.LENGTH_BYTES).to_bytes(load_test_child.LENGTH_BYTES, "big"))
    payload.seek(end)
    return ""


def _is_definition(value: object) -> bool:
    return issubclass(type(value), type) or type(value) is type(_is_definition)


def _rebuild(payload: IO[bytes], seconds: float) -> tuple[list[Any], int | None]:
    """An answer for each pickle that the interpreter got through, and its exit status unless time ran out."""
    payload.flush()
    os.lseek(payload.fileno(), 0, os.SEEK_SET)
    with tempfile.TemporaryFile() as answers:
        command = [sys.executable, "-c", _START]
        process = subprocess.Popen(
            command, stdin=payload, stdout=answers, stderr=subprocess.DEVNULL, start_new_session=True
        )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
            status = process.returncode
        finally:
            if sys.platform != "win32":
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.wait()
        answers.seek(0)
        lines = [line.partition(load_test_child.MARK)[2] for line in answers if line.endswith(b"\n")]
        return [json.loads(line) for line in lines if line], status


def _class_to_blame(answer: Mapping[str, Any], walk: Walk) -> type | None:
    """The class whose code was running, or else one that the error names, or one from a module that it names."""
    kinds = [kind for kind in walk.examples if kind.__module__ != "builtins"]
    words = set(answer["error"].translate(str.maketrans("'.():", "     ")).split())
    suspects = [
        *(kind for name in answer["classes"] for kind in kinds if kind.__name__ == name),
        *(kind for kind in kinds if kind.__name__ in words),
        *(kind for kind in kinds if f"'{kind.__module__}'" in answer["error"]),
    ]
    return suspects[0] if suspects else None
