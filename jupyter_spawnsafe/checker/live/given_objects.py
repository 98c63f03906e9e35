"""Check given objects: walk them, and describe what the walk finds."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence

from jupyter_spawnsafe.checker.advice import reducers_are_on
from jupyter_spawnsafe.checker.finding import Finding, in_reading_order
from jupyter_spawnsafe.checker.live.describe import describe
from jupyter_spawnsafe.checker.live.discover import asked_about, names_by_id
from jupyter_spawnsafe.checker.live.history import History, running_shell
from jupyter_spawnsafe.checker.live.payload import Payload
from jupyter_spawnsafe.checker.live.source_index import SourceIndex
from jupyter_spawnsafe.checker.live.walk import Walk
from jupyter_spawnsafe.checker.report import Report, with_plain_strings, with_reducers_on


def check(obj: object) -> Report:
    """Report all in `obj` that could not go to a spawned worker. For a loader, pool or process: all that it sends."""
    shell = running_shell()
    namespace = shell.user_ns if shell else vars(sys.modules["__main__"])
    names = names_by_id(namespace)
    name = names.get(id(obj), "obj")
    findings = check_payloads(asked_about(obj, name), SourceIndex(History.of(shell)), names)
    report = Report(tuple(findings), f"`{name}`")
    return with_plain_strings(with_reducers_on(report) if reducers_are_on() else report)


def check_payloads(
    payloads: Sequence[Payload], sources: SourceIndex, names: Mapping[int, str], load_within: float | None = None
) -> list[Finding]:
    """Check payloads. With `load_within`, they are also loaded in a new interpreter, which gets that many seconds."""
    walk = Walk(payloads)
    findings = describe(walk.obstacles, sources, names)
    if load_within is not None and payloads:
        from jupyter_spawnsafe.checker.live.load_test import load_in_new_interpreter

        findings += load_in_new_interpreter(payloads, walk, sources, names, load_within)
    return in_reading_order(findings)
