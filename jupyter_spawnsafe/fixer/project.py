"""The way into the fixer: from a check's findings to the files' new content. It runs nothing, and writes nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_spawnsafe.analysis.project.layout import absolute
from jupyter_spawnsafe.analysis.project.programs import Program, programs
from jupyter_spawnsafe.analysis.project.sources import Project, projects_of
from jupyter_spawnsafe.checker.finding import Finding, distinct
from jupyter_spawnsafe.checker.static import findings_of
from jupyter_spawnsafe.checker.suppress import unsuppressed
from jupyter_spawnsafe.documents.document import Document, SourceError
from jupyter_spawnsafe.documents.script_cells import read_script
from jupyter_spawnsafe.fixer.module import ModuleRepair, repair_module
from jupyter_spawnsafe.fixer.scope import GUARD_RULE, Scope
from jupyter_spawnsafe.fixer.source_file import Change, SourceFile
from jupyter_spawnsafe.syntax.deep_stack import deep_stack
from jupyter_spawnsafe.translate.result import PlainCell
from jupyter_spawnsafe.translate.translator import parse_text

_MOST_ROUNDS = 10
_NOT_PLAIN = "this file is not plain Python; `jupyter spawnsafe export` translates it"


@dataclass
class Repairs:
    changes: list[Change] = field(default_factory=list)
    fixed: list[Finding] = field(default_factory=list)
    """Those of the given findings that are repaired."""
    refused_before: dict[Finding, str] = field(default_factory=dict)
    refused_after: dict[Finding, str] = field(default_factory=dict)
    """Why findings stay: those of the files as they were, and those of the files as they will be."""
    cautions: list[str] = field(default_factory=list)


@deep_stack
def fixable(findings: Sequence[Finding], scope: Scope) -> list[Finding]:
    """What `repair` is expected to repair. It takes a closer look before it adds a guard, and may then refuse."""
    fixer = _Fixer(scope)
    wanted = fixer.by_file(findings)
    repairs = fixer.repair(wanted, fixer.analyse(wanted, unguarded=set()))
    return [finding for each in repairs.values() for finding in each.fixed]


@deep_stack
def repair(findings: Sequence[Finding], scope: Scope) -> Repairs:
    """Repair, and check the new text in memory, until nothing changes. So a second run has nothing to do.

    A repair can bring a fault to light, such as a lambda that was reached only through another's closure.
    Raises SourceError.
    """
    fixer = _Fixer(scope)
    result = Repairs()
    wanted = fixer.by_file(findings)
    analysed = fixer.analyse(wanted, _unguarded(wanted))
    for number in range(_MOST_ROUNDS):
        repairs = fixer.repair(wanted, analysed)
        result.refused_after = {finding: why for each in repairs.values() for finding, why in each.refused.items()}
        result.cautions += (caution for each in repairs.values() for caution in each.cautions)
        if number == 0:
            result.fixed = [finding for each in repairs.values() for finding in each.fixed]
            result.refused_before = result.refused_after
        new_texts = {file: each.text for file, each in repairs.items() if each.fixed}
        if not new_texts:
            break
        fixer.texts |= new_texts
        analysed = fixer.analyse(wanted, unguarded=set())
        known, wanted = wanted, {file: [] for file in wanted} | fixer.by_file(fixer.findings(analysed))
        if wanted.keys() != known.keys() or _unguarded(wanted):
            analysed = fixer.analyse(wanted, _unguarded(wanted))  # More entry points may import the new files.
    result.changes = [fixer.sources[file].changed_to(text) for file, text in fixer.texts.items()]
    return result


def _unguarded(wanted: dict[str, list[Finding]]) -> set[str]:
    return {file for file, findings in wanted.items() if any(each.rule == GUARD_RULE for each in findings)}


class _Fixer:
    """Files go by their real paths here, so that one with two names is repaired once."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.sources: dict[str, SourceFile] = {}
        self.texts: dict[str, str] = {}
        """The new text of each file that is repaired."""
        self._importers: dict[str, str] = {}

    def by_file(self, findings: Iterable[Finding]) -> dict[str, list[Finding]]:
        found: dict[str, list[Finding]] = {}
        for finding in filter(self.scope.may_fix, findings):
            file = os.path.realpath(finding.path)
            found.setdefault(file, []).append(finding)
            if file not in self.sources:
                self.sources[file] = SourceFile(Path(finding.path))
        return found

    def analyse(self, wanted: dict[str, list[Finding]], unguarded: set[str]) -> list[Program]:
        """Every program that may run the code of these files. Those in `unguarded` are followed in full."""
        paths = [path for path in self.scope.paths if os.path.realpath(path) in wanted]
        texts = {file: source.text for file, source in self.sources.items()} | self.texts
        projects = [_EditedProject(project, texts, unguarded) for project in projects_of(paths, self.scope.folders)]
        for project in projects:
            for file in project.named.keys() & project.importers.keys():
                self._importers[os.path.realpath(file)] = project.shown(min(project.importers[file]))
        return [program for project in projects for program in programs(project, self.scope.skips)]

    def findings(self, analysed: list[Program]) -> list[Finding]:
        found = []
        for program in analysed:
            document = program.translation.document
            for finding in unsuppressed(findings_of(*program), document):
                if self.scope.reports(finding, Path(document.name or finding.path)):
                    found.append(finding)
        return distinct(found)

    def repair(self, wanted: dict[str, list[Finding]], analysed: list[Program]) -> dict[str, ModuleRepair]:
        readers: dict[str, list[Program]] = {}
        for program in analysed:
            cells = filter(None, (module.cell for module in program.facts.own_modules))
            for name in {program.translation.document.name, *(cell.path for cell in cells)}:
                readers.setdefault(os.path.realpath(name), []).append(program)
        repairs = {}
        for file, findings in wanted.items():
            if not findings or file not in readers:
                continue
            source = self.sources[file]
            text = self.texts.get(file, source.text)
            try:
                cell = parse_text(text, str(source.path))
            except SourceError:
                repairs[file] = ModuleRepair(text, refused=dict.fromkeys(findings, _NOT_PLAIN))
                continue
            repairs[file] = repair_module(cell, findings, readers[file], self._importers.get(file, ""))
        return repairs


class _EditedProject(Project):
    """A project of which some files are read from memory."""

    def __init__(self, project: Project, texts: dict[str, str], unguarded: set[str]) -> None:
        super().__init__(project.root, map(Path, project.named.values()))
        self._texts = texts
        self._unguarded = unguarded

    def needs_every_effect(self, entry_point: Path) -> bool:
        return os.path.realpath(entry_point) in self._unguarded

    def parse(self, file: Path) -> PlainCell:
        text = self._texts.get(os.path.realpath(file))
        return super().parse(file) if text is None else parse_text(text, self.shown(file))

    def document(self, file: Path) -> Document:
        text = self._texts.get(os.path.realpath(file))
        return super().document(file) if text is None else read_script(text, self.shown(file), absolute(file).parent)
