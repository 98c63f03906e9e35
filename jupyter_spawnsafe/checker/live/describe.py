"""Turn the faults of a walk into findings: one for each culprit, however many copies of it there are."""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from types import CodeType, FunctionType, MethodType
from typing import Any

from jupyter_spawnsafe.checker.finding import KERNEL, Breaks, Finding, Severity
from jupyter_spawnsafe.checker.live.allocations import maker_of, stored_as
from jupyter_spawnsafe.checker.live.crossing import Crossing, Fault, Link
from jupyter_spawnsafe.checker.live.paths import path_to
from jupyter_spawnsafe.checker.live.recipes import CLASS_STEP
from jupyter_spawnsafe.checker.live.typed_definitions import Origins, Site
from jupyter_spawnsafe.checker.rules import RULES
from jupyter_spawnsafe.documents.document import Place

# A lock inside a queue, or a file inside an archive, is not what the user made.
_SEALED_MODULES = frozenset(
    {"asyncio", "concurrent", "logging", "queue", "subprocess", "threading"}
    | {"bz2", "codecs", "csv", "gzip", "lzma", "shelve", "tarfile", "tempfile", "wave", "zipfile"}
)
_SAVE_HELP = "save `model.state_dict()`, not the model, or run `%spawnsafe on --saves`"
_PACKAGE_HELP = "run `%spawnsafe on`, or put a top-level function or class of your own in its place"


@dataclass(frozen=True)
class _Verdict:
    rule: str
    subject: str
    site: Site | None = None
    reason: str = ""
    help: str = ""
    severity: Severity = "error"
    breaks: Breaks = "both"


def describe(faults: Iterable[Fault], origins: Origins, names: Mapping[int, str]) -> list[Finding]:
    groups: dict[object, list[Fault]] = {}
    for fault in faults:
        with contextlib.suppress(Exception):
            fault = _outermost(fault)
            groups.setdefault(_identity(fault), []).append(fault)
            continue
        groups[id(fault)] = [fault]
    findings: dict[object, Finding] = {}
    for first, *others in groups.values():
        try:
            finding = _finding(first, origins, names)
        except Exception:
            finding = _anonymous(first.crossing)
        if copies := len({id(fault.link.value) for fault in others} - {id(first.link.value)}):
            finding = replace(finding, route=f"{finding.route}  (and {copies} more like it)")
        # Without a place, only the shape of the path tells whether two are the same.
        where = (finding.cell, finding.line, finding.column) if finding.line else re.sub(r"\[\d+\]", "", finding.route)
        findings.setdefault((finding.rule, finding.path, finding.message, where), finding)
    return list(findings.values())


def placed(finding: Finding, place: Place | None) -> Finding:
    if place is None:
        return finding
    position = {"cell": place.cell, "line": place.line, "column": place.column, "end_column": place.end_column}
    return replace(finding, path=place.path, snippet=place.text, **position)  # type: ignore[arg-type]


def route_to(crossing: Crossing, link: Link, names: Mapping[int, str]) -> str:
    while link.step == CLASS_STEP and link.holder:  # An instance says more than its class.
        link = link.holder
    return " -> ".join(filter(None, [crossing.entry, path_to(crossing, link, names)]))


def _outermost(fault: Fault) -> Fault:
    is_their_own = fault.kind == "unnamed" and _home_package(fault.link.value) in _SEALED_MODULES
    if fault.kind != "refused" and not is_their_own:
        return fault
    sealed = (link for link in fault.link.chain() if _package(type(link.value)) in _SEALED_MODULES)
    return replace(fault, kind="refused", link=link) if (link := next(sealed, None)) else fault


def _identity(fault: Fault) -> object:
    value = fault.link.value
    if code := _code_of(value):
        return fault.kind, id(code)
    if issubclass(type(value), type):
        # A factory makes a new class at each call.
        return fault.kind, _package(value), _qualname(value)
    name, holder = stored_as(fault.link)
    return fault.kind, id(type(value)), id(type(holder)), name or id(fault.crossing)


def _finding(fault: Fault, origins: Origins, names: Mapping[int, str]) -> Finding:
    crossing, verdict = fault.crossing, _judge(fault, origins, names)
    place, package = verdict.site.place if verdict.site else None, _home_package(fault.link.value)
    is_by_name = fault.kind == "unnamed"
    subject = (
        f"{verdict.subject}, which belongs to the package `{package}`," if package and is_by_name else verdict.subject
    )
    if crossing.idle:
        fate = f"would be sent to {crossing.receiver}, if there were any"
    elif crossing.moment == "save":
        fate = f"is saved by {crossing.receiver}"
    else:
        fate = f"is sent to {crossing.receiver}" if crossing.receiver else "cannot go to a spawned worker"
    message = f"{subject} {fate}" + (f": {verdict.reason}" if verdict.reason else "")
    if fault.kind in ("unread", "too-deep"):
        message = verdict.reason
    advice = verdict.help or RULES[verdict.rule].help
    if is_by_name and crossing.moment == "save":
        advice = _SAVE_HELP
    elif is_by_name and package:
        advice = _PACKAGE_HELP if crossing.receiver else f"for workers, {_PACKAGE_HELP}; for a file, {_SAVE_HELP}"
    severity = "warning" if crossing.idle else verdict.severity
    route = route_to(crossing, fault.link, names)
    return placed(
        Finding(verdict.rule, severity, KERNEL, None, None, None, message, advice, verdict.breaks, route), place
    )


def _anonymous(crossing: Crossing) -> Finding:
    """A metaclass can raise when it is asked for as little as a name."""
    rule, message = "unpicklable-object", "this holds an object that pickle refuses, and that cannot be described"
    return Finding(rule, "error", KERNEL, None, None, None, message, RULES[rule].help, route=crossing.path)


def _judge(fault: Fault, origins: Origins, names: Mapping[int, str]) -> _Verdict:
    value = fault.link.value
    if fault.kind == "unread":
        advice = "check the parts that it did not reach one by one, with `%spawncheck EXPR`"
        reason = f"the check stopped {fault.detail}, so part of this object went unread"
        return _Verdict("incomplete-analysis", "", None, reason, advice, "warning")
    if fault.kind == "too-deep":
        reason = "this object is nested so deep that pickle may raise RecursionError"
        return _Verdict("unpicklable-object", "", None, reason, "keep the chain's links in a list", "warning")
    code, is_class = _code_of(value), issubclass(type(value), type)
    if code or is_class:
        site = origins.of_code(code) if code else origins.of_class(value)  # type: ignore[arg-type]
        return _judge_definition(fault, site, "class" if is_class else "function")
    if fault.kind == "in-main":  # A wrapper, such as `lru_cache`, that goes by its function's name.
        code = _code_of(inspect.getattr_static(value, "__wrapped__", None))
        return _judge_definition(fault, code and origins.of_code(code), "function")
    subject, site = f"this `{_type_name(value)}`", maker_of(fault.link, names.get(id(value)), origins)
    if fault.kind == "device":
        is_cuda = fault.detail == "cuda"
        reason = "Windows cannot share CUDA memory" if is_cuda else f"`{fault.detail}` memory cannot be shared"
        return _Verdict("device-tensor", "this tensor", site, reason, severity="warning" if is_cuda else "error")
    if fault.kind == "graph":
        reason = "it is part of an autograd graph, which cannot cross processes"
        return _Verdict("unpicklable-object", "this tensor", site, reason, "send `tensor.detach()`")
    if fault.kind == "inherit-only":
        advice = "pass it in the pool's `initargs`, or use one from a `Manager()`"
        return _Verdict("unpicklable-object", subject, site, "it can be sent only as a process starts", advice)
    reason = "its name leads to another object, or to none" if fault.kind == "unnamed" else fault.detail
    return _Verdict("unpicklable-object", subject, site, reason or "pickle refuses it")


def _judge_definition(fault: Fault, site: Site | None, noun: str) -> _Verdict:
    value = fault.link.value
    code = _code_of(value)
    name = code.co_name if code else _qualname(value).rpartition(".")[2]
    if fault.kind == "in-main":
        reason = "a spawned worker cannot import what a notebook defines"
        return _Verdict("notebook-definition", f"the {noun} `{_qualname(value)}`", site, reason, breaks="kernel")
    if name == "<lambda>":
        return _Verdict("unpicklable-lambda", "this lambda", site)
    is_local = "<locals>" in _qualname(value) or bool(site and "<locals>" in site.qualname)
    if is_local:
        return _Verdict(f"unpicklable-local-{noun}", f"the local {noun} `{name}`", site)
    if fault.kind == "renamed-method":
        reason = "a worker looks a method up by its name, and the object has none of that name"
        advice = "give the method a name that does not start with two underscores, and keep it with `functools.wraps`"
        return _Verdict("fails-on-load", f"the method `{name}`", site, reason, advice)
    if site is None or isinstance(site.node, ast.Call):
        reason = f"pickle looks for it as `{value.__module__}.{_qualname(value)}`, and does not find it there"
        rule = "unpicklable-local-class" if noun == "class" else "unpicklable-object"
        return _Verdict(rule, f"the {noun} `{name}`", site, reason, f"bind it to the name `{name}`")
    advice = f"if you defined `{name}` again, run the cells that use it again; otherwise give each its own name"
    return _Verdict("shadowed-definition", f"the {noun} `{name}`", site, "its name now means something else", advice)


def _code_of(value: Any) -> CodeType | None:
    function = value.__func__ if type(value) is MethodType else value
    return function.__code__ if type(function) is FunctionType else None


def _qualname(value: Any) -> str:
    return str(getattr(value, "__qualname__", type(value).__qualname__))


def _package(kind: Any) -> str:
    return str(kind.__module__).partition(".")[0]


def _type_name(value: object) -> str:
    kind = type(value)
    module = "" if _package(kind) in ("builtins", "__main__", "_io") else kind.__module__
    return f"{module}.{kind.__qualname__}".lstrip(".")


def _home_package(value: Any) -> str:
    """The package that defines a function or a class, unless that is the notebook."""
    if code := _code_of(value):
        module = getattr(value, "__globals__", {}).get("__name__") or value.__module__
    elif issubclass(type(value), type):
        module = value.__module__
    else:
        return ""
    package = str(module).partition(".")[0]
    # `type()` and `make_dataclass` name the module that they were called through.
    is_made_for_another = not code and package in sys.stdlib_module_names
    return "" if package == "__main__" or is_made_for_another else package
