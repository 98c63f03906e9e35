"""Explain the error that a cell has just died of."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from jupyter_spawnsafe.checker.advice import as_help
from jupyter_spawnsafe.checker.finding import Finding, route_of
from jupyter_spawnsafe.checker.live import discover
from jupyter_spawnsafe.checker.live.given_objects import check_payloads
from jupyter_spawnsafe.checker.live.history import History, frames_of, is_spawn_failure
from jupyter_spawnsafe.checker.live.source_index import SourceIndex
from jupyter_spawnsafe.checker.report import Report
from jupyter_spawnsafe.checker.rules import RULES
from jupyter_spawnsafe.libraries import WORKER_APIS

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_WORKER_MODULES = (
    "multiprocessing",
    "concurrent",
    *(api.live.module for api in WORKER_APIS if api.live and api.live.started_in),
)
_ABOUT_OBJECTS = ("unpicklable-object", "device-tensor")


def explain_error(error: BaseException, shell: InteractiveShell, *, reducers_are_on: bool) -> Report | None:
    """The findings behind an error. None unless it is about pickling, or about a worker that died as it started."""
    if not is_spawn_failure(error):
        return None
    history = History.of(shell)
    names = discover.names_by_id(shell.user_ns)
    payloads = discover.on_stack(frames_of(error), names)
    if payloads or not history.cells:
        findings = check_payloads(payloads, SourceIndex(history), names)
        checked = "what this cell failed to pickle"
        is_save = any(payload.transfer == "save" for payload in payloads)
    else:
        # The objects are out of reach: pickle's C code has no frame, and a worker's result never arrived.
        from jupyter_spawnsafe.checker.kernel.session import check_session

        report = check_session(history, shell.user_ns)
        findings = _pickling_faults(report, history.cells[-1].number)
        checked = report.checked
        is_save = not _is_from_workers(error)
    if reducers_are_on and not is_save:
        # Whatever is left, they did not cure it.
        findings = [_without_cure(finding) for finding in _beyond_the_reducers(findings, error)]
    return Report(tuple(findings), checked)


def _pickling_faults(report: Report, cell: int | None) -> list[Finding]:
    """The findings that end in a pickling error: those that this cell holds or sends, or else all."""
    faults = [finding for finding in report if RULES[finding.rule].family in ("unpicklable", "lookup")]
    of_this_cell = [finding for finding in faults if cell in (finding.cell, route_of(finding).sending_cell)]
    return of_this_cell or faults


def _without_cure(finding: Finding) -> Finding:
    return replace(finding, help=as_help(finding.help).cured_by(None))


def _is_from_workers(error: BaseException) -> bool:
    modules = (str(frame.f_globals.get("__name__")) for frame in frames_of(error))
    return any(module.startswith(_WORKER_MODULES) for module in modules)


def _beyond_the_reducers(findings: list[Finding], error: BaseException) -> list[Finding]:
    """Leave out what the reducers send (definitions, locks, open files), since that is not why the cell died."""
    objects = [finding for finding in findings if finding.rule in _ABOUT_OBJECTS]
    # Pickle names the type that it refuses only in its message, and so does a worker that passes the error on.
    words = set(re.findall(r"\w+", str(error)))
    named = [finding for finding in objects if route_of(finding).culprit in words]
    return named or objects
