"""Turns what the analysis knows of a document into findings. It runs none of the document."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from jupyter_spawnsafe.analysis.analyse import analyse
from jupyter_spawnsafe.analysis.facts import Crossing, Facts, GlobalRead
from jupyter_spawnsafe.analysis.reproduction import is_bound_once, later_changes, names_sent_by_script
from jupyter_spawnsafe.analysis.values.abstract import Definition, Event, Site
from jupyter_spawnsafe.checker.finding import Breaks, Finding, Severity
from jupyter_spawnsafe.checker.rules import RULES
from jupyter_spawnsafe.documents.document import Document, Place
from jupyter_spawnsafe.libraries.knowledge import LOST_TO_REDUCERS
from jupyter_spawnsafe.syntax.deep_stack import deep_stack
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, ImportNode, own_nodes
from jupyter_spawnsafe.translate.result import Translation
from jupyter_spawnsafe.translate.translator import translate

_NOTE_RULES = {"unparsable": "unparsable-cell", "untranslated": "incomplete-analysis", "colab": "colab-only"}
_REMARK_RULES = {
    "gave-up": "incomplete-analysis",
    "out-of-budget": "incomplete-analysis",
    "dynamic-globals": "incomplete-analysis",
    "assigned-by-name": "incomplete-analysis",
    "released": "released-lock",
    "launcher": "unusable-launcher",
    "device": "device-tensor",
    "shared-tensor": "shared-tensor",
}
_SAVE_HELP = "save `model.state_dict()` instead, make it importable, or run `%spawnsafe on --saves`"


@dataclass(frozen=True)
class StaticReport:
    findings: list[Finding]
    launches: int
    """How many places start workers."""


def check_document(document: Document) -> list[Finding]:
    return survey_document(document).findings


@deep_stack
def survey_document(document: Document) -> StaticReport:
    translation = translate(document)
    facts = analyse(translation)
    checker = _Checker(translation, facts)
    found: dict[object, Finding] = {}
    for finding in checker.findings():
        key = finding.rule, finding.path, finding.cell, finding.line, finding.column
        if key not in found or (found[key].severity, finding.severity) == ("warning", "error"):
            found[key] = finding
    findings = sorted(found.values(), key=lambda f: (f.path != document.name, f.path, f.cell or 0, f.line, f.column))
    return StaticReport(findings, len({launch.made.site.node for launch in facts.launches if launch.spawns}))


def _finding(
    rule: str, place: Place, message: str, *, certain: bool, breaks: Breaks = "both", route: str = "", help: str = ""
) -> Finding:
    severity: Severity = "error" if certain else "warning"
    end = place.end_column if place.end_column > place.column else None
    position = place.path, place.cell, place.line, place.column
    return Finding(rule, severity, *position, message, help or RULES[rule].help, breaks, route, place.text, end)


def _within(statement: Site, call: Site) -> Site:
    """The call, if it stands in the statement itself and not in a function that the statement calls."""
    return call if call.node in own_nodes([statement.node]) else statement


class _Checker:
    def __init__(self, translation: Translation, facts: Facts) -> None:
        self.translation, self.facts = translation, facts
        kind = translation.document.kind
        self.is_script = kind == "script"
        # In a kernel the reducers may be off again, and the question is about the move anyway.
        in_notebook = translation.reducer_arguments if kind != "history" else None
        self.has_reducers = (facts.enables_reducers is not None and kind != "history") or in_notebook is not None
        self.saves_by_value = facts.reducers_save or "saves=True" in (in_notebook or "")
        self.spawns = any(launch.spawns for launch in facts.launches)

    def findings(self) -> Iterator[Finding]:
        for crossing in self.facts.crossings.values():
            if crossing.direct and not self._is_cured(crossing):
                yield from self._crossing(crossing)
        yield from self._unguarded()
        if not self.has_reducers:
            sent = names_sent_by_script(self.translation)
            for read in self.facts.reads.values() if self.spawns else ():
                yield from self._global(read) if read.name not in sent else ()
            yield from self._library_state()
        yield from self._remarks()

    def _is_cured(self, crossing: Crossing) -> bool:
        by_value = self.saves_by_value if crossing.way == "save" else self.has_reducers
        return by_value and crossing.what not in LOST_TO_REDUCERS

    def _crossing(self, crossing: Crossing) -> Iterator[Finding]:
        launch, obj, place = crossing.launch, crossing.obj, crossing.site.place
        verb = {"save": "is saved by", "result": "is sent back by"}.get(crossing.way, "is sent to")
        fate = f"{verb if launch.certain else 'may be' + verb[2:]} {launch.api.title}"
        way = re.sub(r"\((\w+)\) -> \1$", r"(\1)", crossing.route.removesuffix(".__class__"))
        route = f"{way}  ({launch.made.site.place if crossing.way == 'start' else crossing.sent_at.place})"
        name = obj.qualname.rpartition(".")[2] if isinstance(obj, Definition) else ""
        breaks: Breaks = "script" if launch.api.scripts_only else "both"
        help = _SAVE_HELP if crossing.way == "save" else ""
        if crossing.fault == "definition":
            if not self.spawns:
                return
            yield from self._definition(crossing, name, fate, route)
            return
        if crossing.fault == "shadowed":
            rule, message = "shadowed-definition", f"`{name}` {fate}, but that name now means something else"
        else:
            article, _, noun = crossing.what.partition(" ")
            simple = f"this {noun}" + (f" `{name}`" if crossing.fault != "lambda" and name else "")
            subject = simple if " that " not in noun and "," not in noun else f"this is {article} {noun}, and it"
            rule, message = f"unpicklable-{crossing.fault}", f"{subject} {fate}"
        if isinstance(obj, Definition) and obj.frame.module is not self.facts.main:
            message += f" (it belongs to the module `{obj.frame.module.name}`)"
        yield _finding(rule, place, message, certain=launch.certain, breaks=breaks, route=route, help=help)

    def _definition(self, crossing: Crossing, name: str, fate: str, route: str) -> Iterator[Finding]:
        assert isinstance(crossing.obj, Definition)
        launch, place, home = crossing.launch, crossing.site.place, crossing.obj.qualname.partition(".")[0]
        writes = [event for event in self.facts.writes.get(home, ()) if event.statement and not event.in_worker]
        if not self.is_script and not launch.api.scripts_only:
            message = f"`{name}` {fate}, and a worker spawned by a kernel cannot import it"
            yield _finding("notebook-definition", place, message, certain=launch.certain, breaks="kernel", route=route)
        imported = [event for event in writes if not event.guarded]
        if writes and not imported:
            message = f"`{name}` {fate}, but it is defined only under the `__main__` guard"
            help = "define it outside the guard"
            yield _finding(
                "computed-global", place, message, certain=launch.certain, breaks="script", route=route, help=help
            )
        elif imported and imported[-1].time > launch.busy_until and self.translation.document.kind != "history":
            message = (
                f"`{name}` {fate}, but a worker that imports the script gets the `{home}` of {imported[-1].site.place}"
            )
            yield _finding("shadowed-definition", place, message, certain=launch.certain, breaks="script", route=route)

    def _unguarded(self) -> Iterator[Finding]:
        starts: dict[ast.AST, tuple[Event, bool]] = {}
        for launch in self.facts.launches:
            for start in launch.starts if launch.spawns else ():
                if start.statement and not start.guarded:
                    starts.setdefault(start.statement.node, (start, launch.certain))
        ordered = sorted(starts.values(), key=lambda pair: (not pair[1], pair[0].time))
        for start, certain in [] if self.has_reducers else ordered if self.is_script else ordered[:1]:
            assert start.statement
            message = f"this {'starts' if certain else 'may start'} workers outside a `__main__` guard"
            if not self.is_script and len(ordered) > 1:
                message += f" (the first of {len(ordered)} places)"
            yield _finding(
                "unguarded-start", _within(start.statement, start.site).place, message, certain=certain, breaks="script"
            )
        for call in self.facts.start_method_calls if self.spawns and not self.has_reducers else ():
            if not call.guarded:
                message = "the start method is set outside a `__main__` guard, so each worker tries to set it again"
                yield _finding("unguarded-start", call.site.place, message, certain=True, breaks="script")

    def _global(self, read: GlobalRead) -> Iterator[Finding]:
        facts, name = self.facts, read.name
        writes = [event for event in facts.writes.get(name, ()) if event.statement and not event.in_worker]
        last_start = max((start.time for launch in read.launches for start in launch.starts), default=0)
        before = [event for event in writes if event.time < last_start] or writes
        if not writes or all(name in launch.initializes for launch in read.launches):
            return
        changes = [e for e in later_changes(facts, name, certain_only=True) if e.statement and not e.in_worker]
        changes = [event for event in changes if event.time < last_start]
        certain, rule = any(launch.certain and not launch.api.by_value for launch in read.launches), "computed-global"
        imported = [event for event in writes if not event.guarded]
        if before[-1].guarded:
            cause = f"it is assigned under the `__main__` guard, at {before[-1].site.place}"
        elif guarded := [event for event in changes if event.guarded]:
            cause = f"it is changed under the `__main__` guard, at {guarded[0].site.place}"
        elif imported[-1].site != before[-1].site and not is_bound_once(facts, name):
            if self.translation.document.kind == "history":
                return
            cause = f"a worker that imports the script gets the value of {imported[-1].site.place}"
            rule = "shadowed-definition" if isinstance(imported[-1].site.node, DefinitionNode) else rule
        elif not self.is_script and (computed := self._computation(before[-1], changes)):
            cause, certain = f"each worker would have to repeat {computed.site.place}", False
        else:
            return
        message = f"workers read the global `{name}`, but {cause}"
        route = f"{next(iter(read.launches)).api.title}  ({next(iter(read.launches)).made.site.place})"
        yield _finding(rule, read.site.place, message, certain=certain, breaks="script", route=route)

    def _computation(self, write: Event, changes: list[Event]) -> Event | None:
        assert write.statement
        node = write.statement.node
        if isinstance(node, ImportNode) or not (self.facts.effects[node].impurity or changes):
            return None
        return changes[-1] if changes else write

    def _library_state(self) -> Iterator[Finding]:
        for change, launch in self.facts.lost_state.items():
            if change.event.guarded or not self.is_script:
                message = f"{launch.api.title} will not have this change to `{change.name}`"
                breaks: Breaks = "both" if change.event.guarded else "kernel"
                route = f"{launch.api.title}  ({launch.made.site.place})"
                yield _finding(
                    "library-state", change.event.site.place, message, certain=False, breaks=breaks, route=route
                )

    def _remarks(self) -> Iterator[Finding]:
        for remark in self.facts.remarks.values():
            cured = self.has_reducers and remark.kind in (
                "shared-tensor",
                "dynamic-globals",
                "assigned-by-name",
                "released",
            )
            idle = remark.kind == "dynamic-globals" and not self.spawns
            if not (cured or idle or (remark.kernel_only and self.is_script)):
                finding = _finding(
                    _REMARK_RULES[remark.kind], remark.site.place, remark.message, certain=remark.certain
                )
                yield replace(finding, breaks="kernel") if remark.kernel_only else finding
        for note in self.translation.notes:
            if rule := _NOTE_RULES.get(note.kind):
                yield _finding(rule, note.place, note.message, certain=False)
