"""Repairs the findings of one file, as far as that can be proved right."""

from __future__ import annotations

import ast
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from jupyter_spawnsafe.analysis.project.programs import Program
from jupyter_spawnsafe.analysis.values.abstract import Site
from jupyter_spawnsafe.checker.finding import Finding
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.lift.lifter import Lifter
from jupyter_spawnsafe.fixer.guard import Guard, bound_under_guard
from jupyter_spawnsafe.fixer.module_home import ModuleHome
from jupyter_spawnsafe.fixer.rewrite import has_lines_to_itself, rewritten
from jupyter_spawnsafe.fixer.scope import GUARD_RULE
from jupyter_spawnsafe.syntax.scopes import DefinitionNode
from jupyter_spawnsafe.translate.result import PlainCell


@dataclass
class ModuleRepair:
    text: str
    fixed: list[Finding] = field(default_factory=list)
    refused: dict[Finding, str] = field(default_factory=dict)
    """The findings that stay, each with the reason."""
    cautions: list[str] = field(default_factory=list)


def repair_module(
    cell: PlainCell, findings: Sequence[Finding], programs: Sequence[Program], importer: str
) -> ModuleRepair:
    """`cell` is the file as it was typed, `programs` the analyses that read it, and `importer` a file that names it."""
    return _Repairer(cell, findings, programs, importer).finish()


class _Repairer:
    def __init__(
        self, cell: PlainCell, findings: Sequence[Finding], programs: Sequence[Program], importer: str
    ) -> None:
        self.importer = importer
        self.cell = cell
        self.findings = findings
        self.programs = programs
        self.result = ModuleRepair(cell.code)
        self.unguarded = [finding for finding in findings if finding.rule == GUARD_RULE]
        entry_point = next((each for each in programs if self._is_here(each.translation.document.name)), None)
        parent_only = bound_under_guard(entry_point.facts) if entry_point else set()
        self.guard = None
        if entry_point and self.unguarded:
            self.guard = Guard(entry_point, cell.tree)
            parent_only |= self.guard.unrepeatable()
        self.home = ModuleHome(cell, [program.facts for program in programs], parent_only)
        self.lifter = Lifter(self.home)

    def _is_here(self, path: str) -> bool:
        return bool(path) and os.path.realpath(path) == os.path.realpath(self.cell.path)

    def finish(self) -> ModuleRepair:
        self._lift_definitions()
        guarded = []
        try:
            guarded = self._guarded_runs() if self.unguarded else []
            self.result.fixed += self.unguarded
        except Blocker as blocker:
            self._refuse(self.unguarded, blocker)
        if self.result.fixed:
            try:
                self.result.text = self._compiled_text(guarded)
            except SyntaxError as error:
                reasons = dict.fromkeys(self.result.fixed, f"the repaired file would not compile ({error.msg})")
                return ModuleRepair(self.cell.code, refused=self.result.refused | reasons)
        return self.result

    def _compiled_text(self, guarded: list[list[ast.stmt]]) -> str:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Those of the user's own code, such as an invalid escape.
            text = rewritten(self.home, self.lifter, guarded)
            compile(text, self.cell.path, "exec", dont_inherit=True)
        return text

    def _lift_definitions(self) -> None:
        candidates = (
            node for node in ast.walk(self.cell.tree) if isinstance(node, DefinitionNode | ast.Lambda | ast.Call)
        )
        nodes = {self._position(node): node for node in candidates if self.home.made(node)}
        others = []
        for finding in sorted(self.findings, key=lambda finding: (finding.line, finding.column)):
            node = nodes.get((finding.line or 0, finding.column or 0))
            if node is None or finding.rule == GUARD_RULE:
                others.append(finding)
                continue
            try:
                self.lifter.lift(Site(self.cell, node))
                self.result.fixed.append(finding)
            except Blocker as blocker:
                self._refuse([finding], blocker)
        now_passed = {
            self._position(use)
            for node, names in self.lifter.passed.items()
            for use in ast.walk(node)
            if isinstance(use, ast.Name) and use.id in names
        }
        for finding in others:
            if finding.rule != GUARD_RULE and (finding.line, finding.column) in now_passed:
                self.result.fixed.append(finding)

    def _position(self, node: ast.AST) -> tuple[int, int]:
        assert isinstance(node, ast.stmt | ast.expr)
        place = self.cell.place(node)
        return place.line, place.column

    def _guarded_runs(self) -> list[list[ast.stmt]]:
        first = Site(self.cell, self.cell.tree.body[0])
        if importer := self.importer or self._importer_by_a_computed_name():
            raise _WholeFile(first, f"{importer} imports this file, and may count on the work that it does")
        if not self.guard:
            raise _WholeFile(first, "this file is not an entry point")
        passed = {self._position(node): names for node, names in self.lifter.passed.items()}
        runs = self.guard.runs(passed, self.home.needed)
        for run in runs:
            if not has_lines_to_itself(self.home.text, run):
                raise Blocker(Site(self.cell, run[0]), "the work shares a line with what workers need")
        if calls := sorted({f"`{change.name}`" for change in self.guard.doubts}):
            self.result.cautions.append(
                f"{self.cell.path}: workers do not repeat what is now under the guard. It is not known whether they "
                f"need {', '.join(calls)}; `jupyter spawnsafe verify --bare` compares a run with fork."
            )
        return runs

    def _importer_by_a_computed_name(self) -> str:
        for program in self.programs:
            name = program.translation.document.name
            modules = (module.cell for module in program.facts.own_modules)
            if name and any(code and self._is_here(code.path) for code in modules):
                return name
        return ""

    def _refuse(self, findings: list[Finding], blocker: Blocker) -> None:
        for finding in findings:
            place = blocker.site.place
            is_here = self._is_here(place.path)
            reason = blocker.reason
            if not isinstance(blocker, _WholeFile) and not (is_here and place.line == finding.line):
                reason = f"{replace(place, shows_path=not is_here)}: {reason}"
            self.result.refused[finding] = reason


class _WholeFile(Blocker):
    """A reason that has no line of its own."""
