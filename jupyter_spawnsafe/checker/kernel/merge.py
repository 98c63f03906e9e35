"""Merge the findings from the source with those from live objects, so that one fault is one finding."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from jupyter_spawnsafe.checker.advice import as_help
from jupyter_spawnsafe.checker.finding import Finding, route_of
from jupyter_spawnsafe.checker.rules import RULES


def merge(static: Sequence[Finding], live: Sequence[Finding]) -> list[Finding]:
    """The static findings, each improved by its first live twin, then the live ones that have no twin."""
    merged = list(static)
    improved = set()
    for finding in live:
        index = _index_of_twin(finding, static)
        if index is None:
            merged.append(finding)
        elif index not in improved:
            improved.add(index)
            merged[index] = _combined(static[index], finding)
    return merged


def _index_of_twin(live: Finding, static: Sequence[Finding]) -> int | None:
    for is_twin in (_same_place, _same_object):
        for index, candidate in enumerate(static):
            if is_twin(candidate, live):
                return index
    return None


def _combined(static: Finding, live: Finding) -> Finding:
    """The static finding knows the line that sends the object, and the live one a path that can be pasted."""
    static_route, live_route = route_of(static), route_of(live)
    if live_route.is_pasteable:
        route = live_route.changed(sent_at=static_route.sent_at)
    else:
        route = static_route.changed(culprit=live_route.culprit)
    # What the source only suggests, the object proves.
    if live.severity == "error" and static.severity != "error" and live.line:
        knows_the_cure = static.rule == live.rule and as_help(static.help).cure is not None
        return replace(live, route=route, help=static.help if knows_the_cure else live.help)
    return replace(static, route=route)


def _same_place(static: Finding, live: Finding) -> bool:
    if live.line is None or (static.cell, static.line) != (live.cell, live.line):
        return False
    if static.rule != live.rule and not (_is_refusal(static) and _is_refusal(live)):
        return False
    if live.cell is None and os.path.realpath(static.path) != os.path.realpath(live.path):
        return False
    # Several lambdas often share a line. Other culprits may be given different columns by the two checks.
    return static.column == live.column or "unpicklable-lambda" not in (static.rule, live.rule)


def _is_refusal(finding: Finding) -> bool:
    """Whether the rule is one of those that the two checks may choose differently for one object."""
    return RULES[finding.rule].family == "unpicklable" or finding.rule in ("fails-on-load", "shadowed-definition")


def _same_object(static: Finding, live: Finding) -> bool:
    """Whether the routes end alike. A live object's line is inferred, so it may be missing or be another."""
    if static.rule != live.rule or live.rule not in ("unpicklable-object", "device-tensor"):
        return False
    return route_of(static).last_name == route_of(live).last_name
