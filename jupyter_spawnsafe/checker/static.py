"""Turns what the analysis knows of a document into findings. It runs none of the document."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from jupyter_spawnsafe.analysis.analyse import analyse
from jupyter_spawnsafe.analysis.facts import Culprit, Facts, GlobalRead, Launch, Remark, RemarkKind
from jupyter_spawnsafe.analysis.facts.queries import is_bound_once, later_changes, names_sent_by_script, parent_writes
from jupyter_spawnsafe.analysis.values.abstract import Definition, Event, Site
from jupyter_spawnsafe.checker.advice import SAVE_HELP, Help, as_help
from jupyter_spawnsafe.checker.finding import Breaks, Finding, Route, Severity, distinct, in_reading_order
from jupyter_spawnsafe.checker.rules import RULES
from jupyter_spawnsafe.documents.document import Document, Place
from jupyter_spawnsafe.syntax.deep_stack import deep_stack
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, ImportNode, own_nodes
from jupyter_spawnsafe.translate.result import Translation
from jupyter_spawnsafe.translate.translator import translate

_NOTE_RULES = {"unparsable": "unparsable-cell", "untranslated": "incomplete-analysis", "colab": "colab-only"}
_REMARK_RULES: dict[RemarkKind, str] = {
    "gave-up": "incomplete-analysis",
    "out-of-budget": "incomplete-analysis",
    "dynamic-globals": "incomplete-analysis",
    "assigned-by-name": "incomplete-analysis",
    "unseen-workers": "incomplete-analysis",
    "unread-import": "incomplete-analysis",
    "unresolved-import": "unresolved-import",
    "unread-text": "incomplete-analysis",
    "released": "released-lock",
    "asks-for-fork": "unusable-launcher",
    "needs-fork": "unusable-launcher",
    "spawns-in-kernel": "unusable-launcher",
    "needs-a-script": "unusable-launcher",
    "device": "device-tensor",
    "shared-tensor": "shared-tensor",
}
"""The others are no sign of a fault. They only keep a script from being proved right."""
_VERBS = {"start": "sent to", "message": "sent to", "result": "sent back by", "save": "saved by"}
_REMARK_HELP: dict[RemarkKind, Help] = {
    "asks-for-fork": Help("leave the start method to the platform, and check again"),
    "needs-a-script": Help("", "export"),
    "dynamic-globals": Help("name the globals that workers use", "reducers"),
    "assigned-by-name": Help("assign the globals that workers use by their names", "reducers"),
}
"""Where it is not the rule's own."""


class StaticReport(NamedTuple):
    findings: list[Finding]
    launches: int
    """How many places start workers."""


def check_document(document: Document) -> list[Finding]:
    return survey_document(document).findings


@deep_stack
def survey_document(document: Document) -> StaticReport:
    translation = translate(document)
    facts = analyse(translation)
    places = {launch.made.site.node for launch in facts.launches if launch.spawns}
    return StaticReport(findings_of(translation, facts), len(places))


def findings_of(translation: Translation, facts: Facts) -> list[Finding]:
    findings = distinct(_Checker(translation, facts).findings())
    return in_reading_order(findings, translation.document.name)


class _Checker:
    def __init__(self, translation: Translation, facts: Facts) -> None:
        self.translation = translation
        self.facts = facts
        self.spawns = facts.spawns
        self.is_script = translation.document.kind == "script"
        self.is_history = translation.document.kind == "history"
        self.has_several_files = any(module.cell and module.cell.cell.number is None for module in facts.own_modules)
        self.has_reducers = False
        self.saves_by_value = any(enabling.saves for enabling in facts.enablings)
        # In a kernel the reducers may be off again, and the question is about the move anyway.
        if not self.is_history:
            options = translation.reducer_options
            self.has_reducers = bool(facts.enablings) or options is not None
            self.saves_by_value |= options is not None and options.saves

    def findings(self) -> Iterator[Finding]:
        for finding in self._all_findings():
            yield replace(finding, help=as_help(finding.help).in_a_script()) if self.is_script else finding

    def _all_findings(self) -> Iterator[Finding]:
        for culprit in self.facts.culprits.values():
            if not culprit.direct or self._is_cured(culprit):
                continue
            if culprit.kind != "definition":
                yield self._unpicklable(culprit)
            elif self.spawns:
                yield from self._unimportable(culprit)
        if self.spawns and not self.has_reducers:
            yield from self._unguarded_starts()
            yield from self._unguarded_start_methods()
            yield from self._globals()
        if not self.has_reducers:
            yield from self._library_state()
        yield from self._remarks()

    def _is_cured(self, culprit: Culprit) -> bool:
        by_value = self.saves_by_value if culprit.transfer == "save" else self.has_reducers
        return by_value and culprit.refused.reducers_send

    def _unpicklable(self, culprit: Culprit) -> Finding:
        obj, launch = culprit.obj, culprit.launch
        if culprit.kind == "shadowed":
            rule = "shadowed-definition"
            message = f"`{_name_of(culprit)}` {_fate(culprit)}, but that name now means something else"
        else:
            rule = f"unpicklable-{culprit.kind}"
            message = f"{_subject(culprit)} {_fate(culprit)}"
        if isinstance(obj, Definition) and obj.frame.module is not self.facts.main and not self.is_script:
            message += f" (it belongs to the module `{obj.frame.module.name}`)"
        return _finding(
            rule,
            culprit.site.place,
            message,
            certain=launch.certain,
            breaks="script" if launch.api.scripts_only else "both",
            route=self._route(culprit),
            help=_help_for(culprit, rule),
        )

    def _unimportable(self, culprit: Culprit) -> Iterator[Finding]:
        """Report a top-level definition that a worker may not find under its name."""
        assert isinstance(culprit.obj, Definition)
        launch = culprit.launch
        variable = culprit.obj.qualname.partition(".")[0]
        writes = self._assignments(variable)
        on_import = [event for event in writes if not event.guarded]

        def finding(rule: str, ending: str, breaks: Breaks, help: Help | None = None) -> Finding:
            message = f"`{_name_of(culprit)}` {_fate(culprit)}, {ending}"
            place = culprit.site.place
            return _finding(
                rule, place, message, certain=launch.certain, breaks=breaks, route=self._route(culprit), help=help
            )

        if not self.is_script and not launch.api.scripts_only:
            yield finding("notebook-definition", "and a worker spawned by a kernel cannot import it", "kernel")
        if writes and not on_import:
            ending = "but it is defined only under the `__main__` guard"
            yield finding("computed-global", ending, "script", Help("define it outside the guard", "reducers"))
        elif on_import and on_import[-1].time > launch.busy_until and not self.is_history:
            ending = (
                f"but a worker that imports the script gets the `{variable}` of {self._mention(on_import[-1].site)}"
            )
            yield finding("shadowed-definition", ending, "script")

    def _unguarded_starts(self) -> Iterator[Finding]:
        """Report each top-level statement that starts workers outside a guard; in a notebook, only the first."""
        by_statement: dict[ast.AST, _Start] = {}
        for launch in self.facts.launches:
            for start in launch.starts:
                if launch.spawns and start.statement and not start.guarded:
                    site = _within(start.statement, start.site)
                    by_statement.setdefault(start.statement.node, _Start(site, start.time, launch.certain))
        starts = sorted(by_statement.values(), key=lambda start: (not start.certain, start.time))
        count = ""
        if not self.is_script and len(starts) > 1:
            count = f" (the first of {len(starts)} places)"
            starts = starts[:1]
        for site, _, certain in starts:
            verb = "starts" if certain else "may start"
            message = f"this {verb} workers outside a `__main__` guard{count}"
            yield _finding("unguarded-start", site.place, message, certain=certain, breaks="script")

    def _unguarded_start_methods(self) -> Iterator[Finding]:
        for call in self.facts.start_method_calls:
            if not call.guarded:
                message = "the start method is set outside a `__main__` guard, so each worker tries to set it again"
                yield _finding("unguarded-start", call.site.place, message, certain=True, breaks="script")

    def _globals(self) -> Iterator[Finding]:
        sent = names_sent_by_script(self.translation)
        for read in self.facts.reads.values():
            is_initialized = all(read.name in launch.initializes for launch in read.launches)
            if read.name in sent or is_initialized:
                continue
            if cause := self._why_not_imported(read):
                is_sure_to_be_read = any(launch.certain and not launch.api.by_value for launch in read.launches)
                # dill sends the function itself, so that a kernel's workers get as far as the global.
                by_value = any(launch.api.by_value and launch.api.started_by for launch in read.launches)
                yield _finding(
                    cause.rule,
                    read.site.place,
                    f"workers read the global `{read.name}`, but {cause.text}",
                    certain=cause.certain and is_sure_to_be_read,
                    breaks="both" if by_value else "script",
                    route=self._route_to(next(iter(read.launches))),
                )

    def _why_not_imported(self, read: GlobalRead) -> _Cause | None:
        """Why a worker that imports the script does not get the parent's value of a global, if it does not."""
        writes = self._assignments(read.name)
        if not writes:
            return None
        last_start = max((start.time for launch in read.launches for start in launch.starts), default=0)
        before_start = [event for event in writes if event.time < last_start] or writes
        write = before_start[-1]
        if write.guarded:
            return _Cause(f"it is assigned under the `__main__` guard, at {self._mention(write.site)}")
        changes = [
            event
            for event in later_changes(self.facts, read.name, certain_only=True)
            if event.statement and not event.in_worker and event.time < last_start
        ]
        for change in changes:
            if change.guarded:
                return _Cause(f"it is changed under the `__main__` guard, at {self._mention(change.site)}")
        on_import = next(event for event in reversed(writes) if not event.guarded)
        if on_import.site != write.site and not is_bound_once(self.facts, read.name):
            if self.is_history:
                return None
            rule = "shadowed-definition" if isinstance(on_import.site.node, DefinitionNode) else "computed-global"
            return _Cause(f"a worker that imports the script gets the value of {self._mention(on_import.site)}", rule)
        assert write.statement
        node = write.statement.node
        is_computed = bool(changes or self.facts.effects[node].impurity) and not isinstance(node, ImportNode)
        if is_computed and not self.is_script:
            last_step = changes[-1] if changes else write
            return _Cause(f"each worker would have to repeat {self._mention(last_step.site)}", certain=False)
        return None

    def _assignments(self, name: str) -> list[Event]:
        """The parent's assignments to a global, in code that the document runs."""
        return [event for event in parent_writes(self.facts, name) if event.statement]

    def _library_state(self) -> Iterator[Finding]:
        for change, launch in self.facts.lost_state.items():
            event = change.event
            # A script's workers repeat what stands outside the guard.
            if event.guarded or not self.is_script:
                message = f"{launch.api.title} will not have this change to `{change.name}`"
                breaks: Breaks = "both" if event.guarded else "kernel"
                route = self._route_to(launch)
                yield _finding("library-state", event.site.place, message, certain=False, breaks=breaks, route=route)

    def _remarks(self) -> Iterator[Finding]:
        for remark in filter(self._applies, self.facts.remarks.values()):
            rule = _REMARK_RULES[remark.kind]
            breaks: Breaks = "kernel" if remark.kernel_only else "both"
            help = _help_for_remark(remark)
            yield _finding(rule, remark.site.place, remark.message, certain=remark.certain, breaks=breaks, help=help)
        for note in self.translation.notes:
            if note.kind in _NOTE_RULES:
                yield _finding(_NOTE_RULES[note.kind], note.place, note.message, certain=False)

    def _applies(self, remark: Remark) -> bool:
        if remark.kind not in _REMARK_RULES:
            return False
        if self.has_reducers and _help_for_remark(remark).cure == "reducers":
            return False
        if remark.kind in ("dynamic-globals", "unread-text") and not self.spawns:
            return False
        return not (remark.kernel_only and self.is_script)

    def _route(self, culprit: Culprit) -> Route:
        path, call, parameter = culprit.trail
        site = culprit.launch.made.site if culprit.transfer == "start" else culprit.sent_at
        entry = f"{call}({parameter})" if parameter else call
        steps = [] if path == parameter else [path]
        return Route(entry, steps, self._mention(site), culprit=_name_of(culprit))

    def _route_to(self, launch: Launch) -> Route:
        return Route(launch.api.title, sent_at=self._mention(launch.made.site))

    def _mention(self, site: Site) -> Place:
        """A place for a message or a route. In a kernel, only a module's has a file to name."""
        is_in_kernel = self.is_history and site.cell.cell.number is not None
        return replace(site.place, shows_path=self.has_several_files and not is_in_kernel)


class _Start(NamedTuple):
    site: Site
    time: int
    certain: bool


class _Cause(NamedTuple):
    text: str
    rule: str = "computed-global"
    certain: bool = True


def _finding(
    rule: str,
    place: Place,
    message: str,
    *,
    certain: bool,
    breaks: Breaks = "both",
    route: str = "",
    help: Help | None = None,
) -> Finding:
    severity: Severity = "error" if certain else "warning"
    end = place.end_column if place.end_column > place.column else None
    position = place.path, place.cell, place.line, place.column
    return Finding(rule, severity, *position, message, help or RULES[rule].help, breaks, route, place.text, end)


def _help_for(culprit: Culprit, rule: str) -> Help:
    """The reducers are advised exactly where they send the object."""
    help = SAVE_HELP if culprit.transfer == "save" else RULES[rule].help
    if not culprit.refused.reducers_send:
        return help.cured_by(None)
    return help.cured_by(help.cure or "reducers")


def _help_for_remark(remark: Remark) -> Help:
    return _REMARK_HELP.get(remark.kind, RULES[_REMARK_RULES[remark.kind]].help)


def _within(statement: Site, call: Site) -> Site:
    """The call, if it stands in the statement itself and not in a function that the statement calls."""
    return call if call.node in own_nodes([statement.node]) else statement


def _name_of(culprit: Culprit) -> str:
    """A function's or class's own name. Empty for a lambda or any other object."""
    if isinstance(culprit.obj, Definition) and culprit.kind != "lambda":
        return culprit.obj.qualname.rpartition(".")[2]
    return ""


def _subject(culprit: Culprit) -> str:
    """How a message begins, such as "this local function `load`"."""
    refused = culprit.refused
    if refused.has_clause:
        return f"this is {refused.noun}, and it"
    _article, _, noun = refused.noun.partition(" ")
    if name := _name_of(culprit):
        return f"this {noun} `{name}`"
    return f"this {noun}"


def _fate(culprit: Culprit) -> str:
    """How it goes on, such as "is sent to Pool workers"."""
    mood = "is" if culprit.launch.certain else "may be"
    return f"{mood} {_VERBS[culprit.transfer]} {culprit.launch.api.title}"
