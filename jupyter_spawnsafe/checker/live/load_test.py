"""Rebuild objects in a new interpreter, to find what pickles but does not load.

The notebook's definitions go by value, and what the walk has already refused as a placeholder. Otherwise the first of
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
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType, MethodType
from typing import IO, Any

import cloudpickle  # type: ignore[import-untyped,unused-ignore]

from jupyter_spawnsafe.checker.finding import Finding, Route
from jupyter_spawnsafe.checker.live import load_test_child
from jupyter_spawnsafe.checker.live.describe import live_finding
from jupyter_spawnsafe.checker.live.load_test_child import LENGTH_BYTES, MARK, LoadFailure, without_values
from jupyter_spawnsafe.checker.live.object_paths import route_to
from jupyter_spawnsafe.checker.live.parts import PROTOCOL
from jupyter_spawnsafe.checker.live.payload import Link, Obstacle, Payload
from jupyter_spawnsafe.checker.live.source_index import SourceIndex
from jupyter_spawnsafe.checker.live.walk import Walk
from jupyter_spawnsafe.objects.contents import is_class

# Like a spawned worker, it gets the parent's `sys.path` before it imports anything.
_START = (
    f"import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import {load_test_child.__name__} as r; r.main()"
)


class _PlaceholderPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles without multiprocessing's reducers, which would move the user's tensors to shared memory."""

    def __init__(self, file: IO[bytes], left_out: set[int]) -> None:
        super().__init__(file, PROTOCOL)
        self._left_out = left_out

    def reducer_override(self, obj: Any) -> Any:
        if id(obj) in self._left_out:
            return load_test_child.placeholder, ()
        if type(obj) is MethodType:  # As multiprocessing does.
            return getattr, (obj.__self__, obj.__func__.__name__)
        return super().reducer_override(obj)


def load_in_new_interpreter(
    payloads: Sequence[Payload], walk: Walk, sources: SourceIndex, names: Mapping[int, str], seconds: float
) -> list[Finding]:
    """The findings of `--verify`, for payloads that `walk` has been through."""

    def route(payload: Payload) -> Route:
        return route_to(payload, Link(payload.value), names)

    findings, written = [], []
    with tempfile.TemporaryFile() as pickles:
        pickle.dump(sys.path, pickles)
        for payload in payloads:
            problem = _append(payload, walk, pickles)
            if problem:
                findings.append(_not_verified(problem, route(payload)))
            else:
                written.append(payload)
        answers, status = _run_interpreter(pickles, seconds)

    reported = []
    for payload, failure in zip(written, answers, strict=False):
        if failure is not None and failure not in reported:
            reported.append(failure)
            findings.append(_fails_on_load(failure, payload, walk, sources, names))
    unanswered = written[len(answers) :]
    if unanswered:
        findings.append(_never_answered(status, seconds, route(unanswered[0])))
    for payload in unanswered[1:]:
        findings.append(_not_verified("an earlier object stopped the run", route(payload)))
    return findings


def _not_verified(reason: str, route: Route) -> Finding:
    return live_finding("incomplete-analysis", "warning", f"not verified: {reason}", route)


def _never_answered(status: int | None, seconds: float, route: Route) -> Finding:
    if status is None:
        message = f"a spawned worker did not finish loading this within the time limit of {seconds:g} s"
        return live_finding("fails-on-load", "warning", message, route)
    message = f"a spawned worker dies while it loads this, with exit status {status}"
    return live_finding("fails-on-load", "error", message, route)


def _fails_on_load(
    failure: LoadFailure, payload: Payload, walk: Walk, sources: SourceIndex, names: Mapping[int, str]
) -> Finding:
    fate = f"pickles, but a spawned worker cannot load it: {failure.error}"
    kind = next(_suspects(failure, walk), None)
    if kind is None:
        route = route_to(payload, Link(payload.value), names)
        return live_finding("fails-on-load", "error", f"this object {fate}", route)
    route = route_to(*walk.examples[kind], names).changed(culprit=kind.__name__)
    return live_finding("fails-on-load", "error", f"this `{kind.__qualname__}` {fate}", route, sources.of_class(kind))


def _suspects(failure: LoadFailure, walk: Walk) -> Iterator[type]:
    """The classes whose code was running, then those that the error names, then those of a module that it names."""
    kinds = [kind for kind in walk.examples if kind.__module__ != "builtins"]
    for name in failure.running:
        yield from (kind for kind in kinds if kind.__name__ == name)
    yield from (kind for kind in kinds if kind.__name__ in failure.mentioned)
    yield from (kind for kind in kinds if kind.__module__ in failure.quoted)


def _append(payload: Payload, walk: Walk, pickles: IO[bytes]) -> str:
    """Append a payload's pickle, after its length. Returns why that cannot be done, if so."""
    if any(obstacle.kind == "unread" and obstacle.payload is payload for obstacle in walk.obstacles):
        return "the check could not read all of it"
    refused = {id(obstacle.link.value) for obstacle in walk.obstacles if not _goes_by_value(obstacle)}
    header = pickles.tell()
    pickles.write(bytes(LENGTH_BYTES))
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            _PlaceholderPickler(pickles, walk.inherited | refused).dump(payload.value)
    except Exception as error:
        pickles.seek(header)
        pickles.truncate()
        return f"it could not be written, with the globals that its code reads ({without_values(error)})"
    end = pickles.tell()
    length = end - header - LENGTH_BYTES
    pickles.seek(header)
    pickles.write(length.to_bytes(LENGTH_BYTES, "big"))
    pickles.seek(end)
    return ""


def _goes_by_value(obstacle: Obstacle) -> bool:
    """Whether cloudpickle is given the object itself, and not a placeholder."""
    if obstacle.kind == "unnamed":
        value = obstacle.link.value
        return is_class(value) or type(value) is FunctionType
    return obstacle.kind in ("in-main", "too-deep")


def _run_interpreter(pickles: IO[bytes], seconds: float) -> tuple[list[LoadFailure | None], int | None]:
    """An answer for each pickle that the interpreter got through, and its exit status unless time ran out."""
    pickles.flush()
    os.lseek(pickles.fileno(), 0, os.SEEK_SET)
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, "-c", _START]
        process = subprocess.Popen(
            command, stdin=pickles, stdout=output, stderr=subprocess.DEVNULL, start_new_session=True
        )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
            status = process.returncode
        finally:
            if sys.platform != "win32":
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)  # Loading may have started processes.
            process.kill()
            process.wait()
        output.seek(0)
        return list(_answers(output)), status


def _answers(output: IO[bytes]) -> Iterator[LoadFailure | None]:
    for line in output:
        answer = line.partition(MARK)[2]
        if answer.endswith(b"\n"):  # Otherwise the interpreter ended as it wrote.
            fields = json.loads(answer)
            yield None if fields is None else LoadFailure(*fields)
