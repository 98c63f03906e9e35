"""Turn the obstacles of a walk into findings: one for each culprit, however many copies of it there are."""

from __future__ import annotations

import ast
import inspect
import os
import traceback
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Literal

from jupyter_spawnsafe.checker.advice import SAVE_HELP, Help
from jupyter_spawnsafe.checker.finding import KERNEL, Breaks, Finding, Route, Severity, distinct
from jupyter_spawnsafe.checker.live.allocations import allocation_site, stored_as
from jupyter_spawnsafe.checker.live.blame import raised_by_user_code
from jupyter_spawnsafe.checker.live.object_paths import route_to
from jupyter_spawnsafe.checker.live.payload import Obstacle, Payload
from jupyter_spawnsafe.checker.live.source_index import SourceIndex, SourceNode
from jupyter_spawnsafe.checker.rules import RULES
from jupyter_spawnsafe.libraries import MADE_BY, REFUSED, UNSENDABLE_WITH
from jupyter_spawnsafe.libraries.dotted import short
from jupyter_spawnsafe.objects.contents import code_of, is_class
from jupyter_spawnsafe.objects.ownership import home_package, package_of
from jupyter_spawnsafe.objects.route import qualified_name, type_name

# Their objects are reported whole: a lock inside a queue, or a file inside an archive, is not what the user made.
_OPAQUE_MODULES = frozenset(
    {"asyncio", "concurrent", "logging", "queue", "subprocess", "threading"}
    | {"bz2", "codecs", "csv", "gzip", "lzma", "shelve", "tarfile", "tempfile", "wave", "zipfile"}
)
_PACKAGE_HELP = Help("put a top-level function or class of your own in its place", "reducers")
_PACKAGE_OR_SAVE_HELP = Help(f"for a file, {SAVE_HELP}; for workers, {_PACKAGE_HELP.repair}", "reducers")


@dataclass(frozen=True)
class _Verdict:
    """An obstacle's rule, and the parts of its message: "SUBJECT is sent to workers: REASON"."""

    rule: str
    subject: str
    """Empty if the reason is the whole message."""
    source: SourceNode | None = None
    reason: str = ""
    help: str = ""
    """Empty for the rule's own."""
    severity: Severity = "error"
    breaks: Breaks = "both"


def describe(obstacles: Iterable[Obstacle], sources: SourceIndex, names: Mapping[int, str]) -> list[Finding]:
    """`names` gives the notebook's variables by the ids of their values."""
    groups: dict[Hashable, list[Obstacle]] = {}
    findings = []
    for obstacle in obstacles:
        try:
            obstacle = _outermost(obstacle)
            groups.setdefault(_group_key(obstacle), []).append(obstacle)
        except Exception as error:
            findings.append(_undescribed(obstacle, error))
    for group in groups.values():
        copies = len({id(obstacle.link.value) for obstacle in group}) - 1
        try:
            findings.append(_finding(group[0], copies, sources, names))
        except Exception as error:
            findings.append(_undescribed(group[0], error))
    return distinct(findings)


def live_finding(
    rule: str, severity: Severity, message: str, route: Route, source: SourceNode | None = None
) -> Finding:
    """A finding with its rule's help, placed at `source` if that is known."""
    finding = Finding(rule, severity, KERNEL, None, None, None, message, RULES[rule].help, route=route)
    if source is None:
        return finding
    place = source.place
    return replace(
        finding,
        path=place.path,
        cell=place.cell,
        line=place.line,
        column=place.column,
        end_column=place.end_column,
        snippet=place.text,
    )


def _outermost(obstacle: Obstacle) -> Obstacle:
    """Move the blame up to the first holder that is reported whole, if there is one."""
    is_their_definition = obstacle.kind == "unnamed" and home_package(obstacle.link.value) in _OPAQUE_MODULES
    if obstacle.kind == "refused" or is_their_definition:
        for link in obstacle.link.chain():
            if package_of(type(link.value)) in _OPAQUE_MODULES:
                return replace(obstacle, kind="refused", link=link)
    return obstacle


def _group_key(obstacle: Obstacle) -> Hashable:
    """A key that is equal for the copies that one piece of code makes."""
    value = obstacle.link.value
    code = code_of(value)
    if code is not None:
        return obstacle.kind, id(code)
    if is_class(value):  # A factory makes a new class at each call.
        return obstacle.kind, package_of(value), qualified_name(value)
    name, holder = stored_as(obstacle.link)
    return obstacle.kind, id(type(value)), id(type(holder)), name or id(obstacle.payload)


def _finding(obstacle: Obstacle, copies: int, sources: SourceIndex, names: Mapping[int, str]) -> Finding:
    verdict = _judge(obstacle, sources, names)
    route = route_to(obstacle.payload, obstacle.link, names)
    route = route.changed(culprit=_short_name(obstacle.link.value), copies=copies)
    severity = "warning" if obstacle.payload.idle else verdict.severity
    finding = live_finding(verdict.rule, severity, _message(obstacle, verdict), route, verdict.source)
    return replace(finding, help=_help(obstacle, verdict), breaks=verdict.breaks)


def _message(obstacle: Obstacle, verdict: _Verdict) -> str:
    if not verdict.subject:
        return verdict.reason
    message = verdict.subject
    package = home_package(obstacle.link.value)
    if obstacle.kind == "unnamed" and package:
        message += f", which belongs to the package `{package}`,"
    message += f" {_fate(obstacle.payload)}"
    if verdict.reason:
        message += f": {verdict.reason}"
    return message


def _fate(payload: Payload) -> str:
    if payload.idle:
        return f"would be sent to {payload.receiver}, if there were any"
    if payload.transfer == "save":
        return f"is saved by {payload.receiver}"
    if payload.receiver:
        return f"is sent to {payload.receiver}"
    return "cannot go to a spawned worker"


def _help(obstacle: Obstacle, verdict: _Verdict) -> str:
    payload = obstacle.payload
    if obstacle.kind == "unnamed" and payload.transfer == "save":
        return SAVE_HELP
    if obstacle.kind == "unnamed" and home_package(obstacle.link.value):
        if payload.receiver:
            return _PACKAGE_HELP
        return _PACKAGE_OR_SAVE_HELP
    return verdict.help or RULES[verdict.rule].help


def _undescribed(obstacle: Obstacle, error: Exception) -> Finding:
    """The finding for an obstacle whose description raised: in the object's own code, or by a bug of ours."""
    payload = obstacle.payload
    route = Route(steps=[payload.path])
    is_certain = not payload.idle and obstacle.kind not in ("unread", "too-deep")
    severity: Severity = "error" if is_certain else "warning"
    if raised_by_user_code(error):
        message = "this holds an object that pickle refuses, and that cannot be described"
        return live_finding("unpicklable-object", severity, message, route)
    # Not the error's message, which may hold a value.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    bug = f"{type(error).__name__} in {os.path.basename(frame.filename)}, line {frame.lineno}"
    message = f"the check found a problem in this, but a fault in jupyter-spawnsafe kept it from saying which ({bug})"
    finding = live_finding("incomplete-analysis", severity, message, route)
    return replace(finding, help="please report this; `%spawncheck EXPR` may still work on the object's parts")


def _judge(obstacle: Obstacle, sources: SourceIndex, names: Mapping[int, str]) -> _Verdict:
    value: Any = obstacle.link.value
    if obstacle.kind == "unread":
        reason = f"the check stopped {obstacle.detail}, so part of this object went unread"
        advice = "check the parts that it did not reach one by one, with `%spawncheck EXPR`"
        return _Verdict("incomplete-analysis", "", None, reason, advice, "warning")
    if obstacle.kind == "too-deep":
        reason = "this object is nested so deep that pickle may raise RecursionError"
        return _Verdict("unpicklable-object", "", None, reason, "keep the chain's links in a list", "warning")
    if is_class(value):
        return _judge_definition(obstacle, sources.of_class(value), "class")
    code = code_of(value)
    if code is not None:
        return _judge_definition(obstacle, sources.of_code(code), "function")
    if obstacle.kind == "in-main":  # A wrapper, such as `lru_cache`, that goes by its function's name.
        code = code_of(inspect.getattr_static(value, "__wrapped__", None))
        return _judge_definition(obstacle, code and sources.of_code(code), "function")
    return _judge_object(obstacle, allocation_site(obstacle.link, names.get(id(value)), sources))


def _judge_object(obstacle: Obstacle, source: SourceNode | None) -> _Verdict:
    if obstacle.kind == "device" and obstacle.detail == "cuda":
        reason = "Windows cannot share CUDA memory"
        return _Verdict("device-tensor", "this tensor", source, reason, severity="warning")
    if obstacle.kind == "device":
        return _Verdict("device-tensor", "this tensor", source, f"`{obstacle.detail}` memory cannot be shared")
    if obstacle.kind == "graph":
        reason = "it is part of an autograd graph, which cannot cross processes"
        return _Verdict("unpicklable-object", "this tensor", source, reason, "send `tensor.detach()`")
    subject = f"this `{type_name(obstacle.link.value, bare=('_io',))}`"
    if obstacle.kind == "inherit-only":
        advice = "pass it in the pool's `initargs`, or use one from a `Manager()`"
        return _Verdict("unpicklable-object", subject, source, "it can be sent only as a process starts", advice)
    if obstacle.kind == "unnamed":
        return _Verdict("unpicklable-object", subject, source, "its name leads to another object, or to none")
    help = RULES["unpicklable-object"].help.cured_by("reducers" if _reducers_send(obstacle) else None)
    return _Verdict("unpicklable-object", subject, source, obstacle.detail or "pickle refuses it", help)


def _reducers_send(obstacle: Obstacle) -> bool:
    """Whether they are known to send any object of this type."""
    value = obstacle.link.value
    name = type_name(value)
    call = MADE_BY.get(name, short(name))
    if obstacle.payload.transfer == "save" or call in UNSENDABLE_WITH:
        return False
    if call not in REFUSED:
        return type(value) is ModuleType
    row = REFUSED[call]
    return row.reducers_send and (obstacle.payload.transfer == "start" or not row.only_at_start)


def _judge_definition(obstacle: Obstacle, source: SourceNode | None, noun: Literal["class", "function"]) -> _Verdict:
    value: Any = obstacle.link.value
    name = _short_name(value)
    qualname = qualified_name(value)
    if obstacle.kind == "in-main":
        reason = "a spawned worker cannot import what a notebook defines"
        return _Verdict("notebook-definition", f"the {noun} `{qualname}`", source, reason, breaks="kernel")
    if name == "<lambda>":
        return _Verdict("unpicklable-lambda", "this lambda", source)
    # `functools.wraps` gives a local function another's name, but its source still shows where it stands.
    if "<locals>" in qualname or (source is not None and "<locals>" in source.qualname):
        return _Verdict(f"unpicklable-local-{noun}", f"the local {noun} `{name}`", source)
    if obstacle.kind == "renamed-method":
        reason = "a worker looks a method up by its name, and the object has none of that name"
        advice = "give the method a name that does not start with two underscores, and keep it with `functools.wraps`"
        return _Verdict("fails-on-load", f"the method `{name}`", source, reason, advice)
    subject = f"the {noun} `{name}`"
    if source is None or isinstance(source.node, ast.Call):
        rule = "unpicklable-local-class" if noun == "class" else "unpicklable-object"
        reason = f"pickle looks for it as `{value.__module__}.{qualname}`, and does not find it there"
        advice = Help(f"bind it to the name `{name}`", "reducers")
        return _Verdict(rule, subject, source, reason, advice)
    advice = f"if you defined `{name}` again, run the cells that use it again; otherwise give each its own name"
    return _Verdict(
        "shadowed-definition", subject, source, "its name now means something else", Help(advice, "reducers")
    )


def _short_name(value: object) -> str:
    """The own name of a function or a class, or else that of the object's class."""
    code = code_of(value)
    if code is not None:
        return code.co_name
    definition = value if is_class(value) else type(value)
    return qualified_name(definition).rpartition(".")[2]
