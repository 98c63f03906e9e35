"""Check given objects."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence

from jupyter_spawnsafe.checker.finding import Finding
from jupyter_spawnsafe.checker.live.crossing import Crossing
from jupyter_spawnsafe.checker.live.describe import describe
from jupyter_spawnsafe.checker.live.discover import asked_about, names_by_id
from jupyter_spawnsafe.checker.live.history import History, running_shell
from jupyter_spawnsafe.checker.live.typed_definitions import Origins
from jupyter_spawnsafe.checker.live.walk import Walk
from jupyter_spawnsafe.checker.report import Report


def check(obj: object) -> Report:
    """Report all in `obj` that could not go to a spawned worker. For a loader, pool or process: all that it sends."""
    shell = running_shell()
    names = names_by_id(shell.user_ns if shell else vars(sys.modules["__main__"]))
    name = names.get(id(obj), "obj")
    return Report(tuple(check_crossings(asked_about(obj, name), Origins(History.of(shell)), names)), f"`{name}`")


def check_crossings(
    crossings: Sequence[Crossing], origins: Origins, names: Mapping[int, str], verify_within: float | None = None
) -> list[Finding]:
    """With `verify_within`, they are also rebuilt in a new interpreter, which gets that many seconds."""
    walk = Walk(crossings)
    findings = describe(walk.faults, origins, names)
    if verify_within is not None and crossings:
        from jupyter_spawnsafe.checker.live.load_test import verify

        findings += verify(crossings, walk, origins, names, verify_within)
    return in_reading_order(findings)


def in_reading_order(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda f: (f.cell is None, f.cell or 0, f.path, f.line or 0, f.column or 0))
