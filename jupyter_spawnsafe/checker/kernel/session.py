"""Check a whole kernel: the cells that it has run and the objects that it holds."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from jupyter_spawnsafe.checker.finding import Finding, distinct, in_reading_order
from jupyter_spawnsafe.checker.kernel.merge import merge
from jupyter_spawnsafe.checker.kernel.reruns import Reruns
from jupyter_spawnsafe.checker.live import discover
from jupyter_spawnsafe.checker.live.given_objects import check_payloads
from jupyter_spawnsafe.checker.live.history import History, cell_of, frames_of, is_spawn_failure, last_error
from jupyter_spawnsafe.checker.live.payload import Payload
from jupyter_spawnsafe.checker.live.source_index import SourceIndex
from jupyter_spawnsafe.checker.live.unkept import unkept_loaders
from jupyter_spawnsafe.checker.report import Report, counted, listed
from jupyter_spawnsafe.checker.rules import RULES
from jupyter_spawnsafe.checker.static import check_document
from jupyter_spawnsafe.checker.suppress import unsuppressed
from jupyter_spawnsafe.syntax.tree import dotted, string_value

_MOST_NAMED = 5
_TAKES_A_DOT = ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.List | ast.Dict | ast.Tuple


def check_session(history: History, namespace: Mapping[str, Any], load_within: float | None = None) -> Report:
    """Check the cells, the launchers that variables hold, and what the last error failed to pickle."""
    static = check_document(history.document())
    reruns = Reruns(history, static)
    replayed = reruns.cells_to_replay()
    if replayed != history.cells:
        static = check_document(history.document(replayed))
    static = [_with_kernel_help(finding) for finding in reruns.still_applying(static)]

    sources = SourceIndex(history)
    names = discover.names_by_id(namespace)
    launchers = discover.in_namespace(namespace, _forking_methods(sources))
    launchers |= unkept_loaders(sources, namespace)
    held = [payload for payloads in launchers.values() for payload in payloads]
    live = [_with_rerun_help(finding, reruns) for finding in check_payloads(held, sources, names, load_within)]
    failed = _payloads_of_last_failure(history, reruns, names)
    # A traceback keeps objects that the notebook has replaced since.
    live += reruns.still_applying(check_payloads(failed, sources, names, load_within))

    findings = merge(distinct(static), distinct(live))
    findings = unsuppressed(findings, history.document(replayed))
    checked = [counted(len(history.cells), "cell"), *_first_few(list(launchers))]
    if failed:
        checked.append("the last failure")
    return Report(tuple(in_reading_order(findings)), listed(checked))


def check_values(
    values: Mapping[str, object], history: History, namespace: Mapping[str, Any], load_within: float | None = None
) -> Report:
    """Check these objects and nothing else. They are keyed by the expressions that gave them."""
    payloads = []
    for expression, value in values.items():
        payloads += discover.asked_about(value, _as_path(expression))
    findings = check_payloads(payloads, SourceIndex(history), discover.names_by_id(namespace), load_within)
    return Report(tuple(findings), listed([f"`{expression}`" for expression in values]))


def _as_path(expression: str) -> str:
    """The expression, in brackets if an attribute could not follow it."""
    if isinstance(ast.parse(expression, mode="eval").body, _TAKES_A_DOT):
        return expression
    return f"({expression})"


def _first_few(paths: list[str]) -> list[str]:
    named = [f"`{path}`" for path in paths]
    if len(named) <= _MOST_NAMED:
        return named
    shown = named[: _MOST_NAMED - 1]
    return [*shown, f"{len(named) - len(shown)} more objects with workers"]


def _forking_methods(sources: SourceIndex) -> set[str | None]:
    """The start methods that stay fork on any machine, because the notebook asks for it. None is the default."""
    methods: set[str | None] = set()
    for site in sources.nodes():
        call = site.node
        if not isinstance(call, ast.Call):
            continue
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        if "fork" in map(string_value, arguments):
            methods.add("fork")
            if dotted(call.func).endswith("set_start_method"):
                methods.add(None)
    return methods


def _payloads_of_last_failure(history: History, reruns: Reruns, names: Mapping[int, str]) -> list[Payload]:
    """What the last error failed to pickle, unless its cell has been run again."""
    error = last_error()
    if error is None or not is_spawn_failure(error):
        return []
    ended = cell_of(error, history)
    if ended is not None:
        cell, _ = ended
        # That is the last run of the text that failed, which may be a later one that passed.
        has_passed_since = cell in reruns.successors.values() and cell not in history.failures
        if cell in reruns.successors or has_passed_since:
            return []
    return discover.on_stack(frames_of(error), names)


def _with_kernel_help(finding: Finding) -> Finding:
    """Replace the static check's advice for what it cannot read, which is to run this very check."""
    if finding.help != RULES["incomplete-analysis"].help:
        return finding
    return replace(finding, help="if it starts workers, run it again after `%spawncheck --watch on`")


def _with_rerun_help(finding: Finding, reruns: Reruns) -> Finding:
    """Say so if the culprit's cell has been repaired, and only an old object is left."""
    newer = reruns.replacement_of(finding)
    if newer is None:
        return finding
    advice = (
        f"cell {newer} has replaced this code, but an object still holds the old: run the cells that build it again"
    )
    return replace(finding, help=advice)
