"""Explain the error that a cell has just died of."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from jupyter_spawnsafe.checker.finding import Finding
from jupyter_spawnsafe.checker.live import discover
from jupyter_spawnsafe.checker.live.given_objects import check_crossings
from jupyter_spawnsafe.checker.live.history import History, frames_of, is_spawn_failure
from jupyter_spawnsafe.checker.live.typed_definitions import Origins
from jupyter_spawnsafe.checker.report import Report

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def diagnose(error: BaseException, shell: InteractiveShell, *, reducers_are_on: bool) -> Report | None:
    """None unless the error is about pickling, or about a worker that died as it started."""
    if not is_spawn_failure(error):
        return None
    history, names = History.of(shell), discover.names_by_id(shell.user_ns)
    crossings = discover.on_stack(frames_of(error), names)
    is_save = any(crossing.moment == "save" for crossing in crossings)
    findings, checked = check_crossings(crossings, Origins(history), names), "what this cell failed to pickle"
    if not crossings and history.cells:
        # The objects are out of reach: pickle's C code has no frame, and a worker's result never arrived.
        from jupyter_spawnsafe.checker.kernel.session import check_session

        this_cell = history.cells[-1].number
        report = check_session(history, shell.user_ns)
        findings = [f for f in report if f.rule.startswith(("unpicklable-", "notebook-definition", "shadowed-"))]
        findings = [f for f in findings if f.cell == this_cell or f"(cell {this_cell}," in f.route] or findings
        is_save, checked = not _is_from_workers(error), report.checked
    if reducers_are_on and not is_save:
        findings = _beyond_the_reducers(findings, str(error))
    return Report(tuple(findings), checked)


def _is_from_workers(error: BaseException) -> bool:
    modules = (str(frame.f_globals.get("__name__")) for frame in frames_of(error))
    return any(module.startswith(("multiprocessing", "concurrent", "torch.utils.data")) for module in modules)


def _beyond_the_reducers(findings: list[Finding], error: str) -> list[Finding]:
    """They send definitions, locks and open files, so those are not why the cell died."""
    objects = [finding for finding in findings if finding.rule in ("unpicklable-object", "device-tensor")]
    named = [f for f in objects if (kind := re.search(r"(\w+)`", f.message)) and kind[1] in error]
    return named or objects
