"""Work out which cells of a history are old versions of later ones.

A history has no cell ids, so a repaired cell looks like a new cell that resembles an old one. So does the validation
loop under the training loop. To keep a stale finding is better than to lose a true one, so resemblance counts only
with a sign of repair: the old cell failed, or a check ran in between.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import replace

from jupyter_spawnsafe.checker.finding import Finding, route_of
from jupyter_spawnsafe.checker.kernel.cell_runs import CellRun, resemblance, summarise, top_level_steps
from jupyter_spawnsafe.checker.live.history import History
from jupyter_spawnsafe.checker.rules import RULES
from jupyter_spawnsafe.documents.document import Cell
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, Scopes
from jupyter_spawnsafe.translate.result import PlainCell

_LEAST_RESEMBLANCE = 0.55
_LOOK_BACK = 200
"""How many earlier cells each one is compared with."""


class Reruns:
    def __init__(self, history: History, findings: Sequence[Finding] = ()) -> None:
        """`findings` are those of the whole history. A cell with a culprit of its own is less likely a repair."""
        self._history = history
        self._refusals = [finding for finding in findings if RULES[finding.rule].family == "unpicklable"]
        self._scopes = Scopes()
        runs = [summarise(plain, self._scopes) for plain in history.translation.cells]
        self._runs = {run.number: run for run in runs}
        self.successors: dict[int, int] = {}
        """For each old version, the cell that replaced it."""
        current: list[CellRun] = []
        for run in runs:
            old = self._old_version(run, current[-_LOOK_BACK:])
            if old is not None:
                self.successors[old.number] = run.number
                current.remove(old)
            current.append(run)

    def cells_to_replay(self) -> tuple[Cell, ...]:
        """The cells without their old versions, but for those that a cell in between depends on."""
        kept: list[CellRun] = []
        for run in reversed(self._runs.values()):
            latest = self._latest(run.number)
            between = (other for other in kept if other.number < latest)
            if latest == run.number or run.written_file or any(other.reads & run.touches for other in between):
                kept.append(run)
        return tuple(run.plain.cell for run in reversed(kept))

    def still_applying(self, findings: Iterable[Finding]) -> list[Finding]:
        """The findings that apply to the notebook as it is now, each in the newest version of its cell."""
        return [current for current in map(self._current, findings) if current is not None]

    def replacement_of(self, finding: Finding) -> int | None:
        """The later run that replaced the cell that a finding stands in."""
        if finding.line is None or finding.cell is None or finding.cell not in self.successors:
            return None
        return self._latest(finding.cell)

    def _current(self, finding: Finding) -> Finding | None:
        run = self._runs.get(finding.cell or 0)
        line = finding.line
        if run is None or line is None:
            return finding
        was_run_twice = run.number in self.successors or run.number in self.successors.values()
        if finding.rule == "shadowed-definition" and was_run_twice:
            return None  # Running a cell again shadows only for old instances, and the live check sees those.

        latest = self._runs[self._latest(run.number)]
        if latest.text == run.text:
            run = latest
            finding = replace(finding, cell=run.number)
        statement = run.statement_at(line)
        newer = self._rebinding(run, statement) if latest is run else latest
        if newer is None:
            return finding

        # The code was replaced. The finding stays only if a current cell sends it, and the new version has it too.
        sender = route_of(finding).sending_cell
        if statement is None or sender is None or sender == run.number or sender in self.successors:
            return None
        return _moved(finding, statement, run.plain, newer.plain)

    def _latest(self, number: int) -> int:
        while number in self.successors:
            number = self.successors[number]
        return number

    def _old_version(self, new: CellRun, earlier: list[CellRun]) -> CellRun | None:
        for old in reversed(earlier):
            writes_same_file = old.written_file and old.written_file == new.written_file
            if old.text == new.text or writes_same_file:
                return old
        scores = {old: resemblance(old, new) for old in reversed(earlier) if self._may_repair(old, new)}
        close = [old for old, score in scores.items() if score >= _LEAST_RESEMBLANCE]
        return max(close, key=lambda old: scores[old], default=None)

    def _may_repair(self, old: CellRun, new: CellRun) -> bool:
        if old.written_file or new.written_file:
            return False
        binds_half_again = 2 * len(old.binds & new.binds) >= len(old.binds)
        builds_on_old = (old.replaces & new.binds) - new.replaces
        if builds_on_old or not binds_half_again:
            return False
        if self._checked_between(old, new):
            return True
        did_not_parse = not old.plain.tree.body
        has_failed = old.number in self._history.failures or did_not_parse
        return has_failed and not self._brings_culprit(old, new)

    def _checked_between(self, old: CellRun, new: CellRun) -> bool:
        return any(old.number <= check < new.number for check in self._history.checks)

    def _brings_culprit(self, old: CellRun, new: CellRun) -> bool:
        """Whether the new cell holds or sends a culprit whose line is not in the old one."""
        for finding in self._refusals:
            is_of_new_cell = new.number in (finding.cell, route_of(finding).sending_cell)
            if is_of_new_cell and finding.snippet.strip() not in old.text:
                return True
        return False

    def _rebinding(self, run: CellRun, statement: ast.stmt | None) -> CellRun | None:
        """The last cell that replaces what a definition or an assignment bound."""
        if not isinstance(statement, DefinitionNode | ast.Assign | ast.AnnAssign):
            return None
        names = self._scopes.of_statement(statement).bound.keys()
        if not names:
            return None
        for new in reversed(self._runs.values()):
            if new.number <= run.number:
                break
            if names <= new.replaces and (isinstance(statement, DefinitionNode) or self._is_correction(run, new)):
                return new
        return None

    def _is_correction(self, old: CellRun, new: CellRun) -> bool:
        """Whether assigning a name again corrects the old cell, and does not just use the name for other work."""
        if old.only_defines or self._checked_between(old, new):
            return True
        # Two cells may each start workers with a culprit of their own, as `p = Process(...)` does twice.
        return resemblance(old, new) >= _LEAST_RESEMBLANCE and not self._brings_culprit(old, new)


def _moved(finding: Finding, statement: ast.stmt, old: PlainCell, new: PlainCell) -> Finding | None:
    """The finding in the new version of its cell, if its statement stands there unchanged."""
    text = ast.get_source_segment(old.code, statement)
    for node in top_level_steps(new):
        if ast.get_source_segment(new.code, node) == text:
            shift = new.place(node).line - old.place(statement).line
            return replace(finding, cell=new.cell.number, line=(finding.line or 0) + shift)
    return None
