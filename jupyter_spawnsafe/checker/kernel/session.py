"""Check a whole kernel: the cells that it has run and the objects that it holds, with one finding for one fault."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jupyter_spawnsafe.checker.finding import Finding
from jupyter_spawnsafe.checker.kernel.reruns import Reruns
from jupyter_spawnsafe.checker.live import discover
from jupyter_spawnsafe.checker.live.crossing import Crossing
from jupyter_spawnsafe.checker.live.given_objects import check_crossings, in_reading_order
from jupyter_spawnsafe.checker.live.history import History, cell_of, frames_of, is_spawn_failure, last_error
from jupyter_spawnsafe.checker.live.typed_definitions import Origins
from jupyter_spawnsafe.checker.report import Report, counted
from jupyter_spawnsafe.checker.static import check_document
from jupyter_spawnsafe.checker.suppress import unsuppressed
from jupyter_spawnsafe.syntax.tree import dotted, string_value

_MOST_NAMED = 5
_LAUNCH = re.compile(r"  \((cell \d+, )?line \d+\)$")


def check_session(history: History, namespace: Mapping[str, Any], verify_within: float | None = None) -> Report:
    static = check_document(history.document())
    reruns = Reruns(history, static)
    if (replay := reruns.cells_to_replay()) != history.cells:
        static = check_document(history.document(replay))
    static = _distinct([_in_kernel(current) for finding in static if (current := reruns.current(finding))])

    origins, names = Origins(history), discover.names_by_id(namespace)
    launchers = discover.in_namespace(namespace, _forking(origins))
    crossings = [crossing for sent in launchers.values() for crossing in sent]
    live = [_with_rerun(finding, reruns) for finding in check_crossings(crossings, origins, names, verify_within)]
    failed = _of_last_failure(history, reruns, names)
    # A traceback keeps objects that the notebook has replaced since.
    live += filter(None, map(reruns.current, check_crossings(failed, origins, names, verify_within)))

    findings = unsuppressed(merge(static, _distinct(live)), history.document(replay))
    checked = [counted(len(history.cells), "cell"), *(f"`{path}`" for path in launchers)]
    if len(launchers) > _MOST_NAMED:
        checked[_MOST_NAMED:] = [f"{len(checked) - _MOST_NAMED} more objects with workers"]
    return Report(tuple(in_reading_order(findings)), listed(checked + ["the last failure"] * bool(failed)))


def check_values(
    values: Mapping[str, object], history: History, namespace: Mapping[str, Any], verify_within: float | None = None
) -> Report:
    """`values` are keyed by the expressions that gave them."""
    crossings = [crossing for text, value in values.items() for crossing in discover.asked_about(value, _as_path(text))]
    findings = check_crossings(crossings, Origins(history), discover.names_by_id(namespace), verify_within)
    return Report(tuple(findings), listed([f"`{text}`" for text in values]))


def _as_path(expression: str) -> str:
    node = ast.parse(expression, mode="eval").body
    takes_a_dot = isinstance(
        node, ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.List | ast.Dict | ast.Tuple
    )
    return expression if takes_a_dot else f"({expression})"


def merge(static: Sequence[Finding], live: Sequence[Finding]) -> list[Finding]:
    """The static finding knows the launch and the live one a path that can be pasted."""
    merged = list(static)
    for finding in live:
        twins = [index for index, other in enumerate(static) if _same_place(other, finding)]
        twins = twins or [index for index, other in enumerate(static) if _same_object(other, finding)]
        if not twins:
            merged.append(finding)
        elif merged[twins[0]] is static[twins[0]]:
            twin = static[twins[0]]
            launch = _LAUNCH.search(twin.route)
            route = twin.route if "<" in finding.route else finding.route + (launch[0] if launch else "")
            # What the source only suggests, the object proves.
            kept = finding if finding.severity == "error" and twin.severity != "error" and finding.line else twin
            merged[twins[0]] = replace(kept, route=route)
    return merged


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _forking(origins: Origins) -> set[str | None]:
    """The start methods that stay fork on any machine, because the notebook asks for it. None is the default."""
    calls = (site.node for site in origins.sites(origins.cells) if isinstance(site.node, ast.Call))
    asking = [
        dotted(call.func)
        for call in calls
        if "fork" in map(string_value, [*call.args, *(keyword.value for keyword in call.keywords)])
    ]
    return (
        {"fork", None} if any(name.endswith("set_start_method") for name in asking) else {"fork"} if asking else set()
    )


def _of_last_failure(history: History, reruns: Reruns, names: Mapping[int, str]) -> list[Crossing]:
    error = last_error()
    if error is None or not is_spawn_failure(error):
        return []
    if ended := cell_of(error, history):
        # The same text may have run again, and passed.
        has_run_since = ended[0] in reruns.successors.values() and ended[0] not in history.failures
        if ended[0] in reruns.successors or has_run_since:
            return []
    return discover.on_stack(frames_of(error), names)


def _in_kernel(finding: Finding) -> Finding:
    """The static check's advice for what it cannot read is to run this very check."""
    if finding.rule != "incomplete-analysis" or "%spawncheck" not in finding.help:
        return finding
    return replace(finding, help="if it starts workers, run it again after `%spawncheck --watch on`")


def _with_rerun(finding: Finding, reruns: Reruns) -> Finding:
    newer = reruns.replacement_of(finding)
    if newer is None:
        return finding
    advice = (
        f"cell {newer} has replaced this code, but an object still holds the old: run the cells that build it again"
    )
    return replace(finding, help=advice)


def _distinct(findings: Sequence[Finding]) -> list[Finding]:
    first: dict[object, Finding] = {}
    for f in findings:
        first.setdefault((f.rule, f.path, f.cell, f.line, f.column, f.message if f.line else f.route), f)
    return list(first.values())


def _family(finding: Finding) -> str:
    return "refused" if finding.rule.startswith(("unpicklable-", "fails-on-load", "shadowed-")) else finding.rule


def _same_place(static: Finding, live: Finding) -> bool:
    if live.line is None or (_family(static), static.cell, static.line) != (_family(live), live.cell, live.line):
        return False
    if live.cell is None and os.path.realpath(static.path) != os.path.realpath(live.path):
        return False
    return static.column == live.column or "unpicklable-lambda" not in (static.rule, live.rule)


def _same_object(static: Finding, live: Finding) -> bool:
    """An object's line is inferred, and may be missing or another. Its paths end alike, though."""
    if static.rule != live.rule or live.rule not in ("unpicklable-object", "device-tensor"):
        return False
    ends = [re.findall(r"[^\W\d]\w*", finding.route.partition("  (")[0])[-1:] for finding in (static, live)]
    return ends[0] == ends[1]
