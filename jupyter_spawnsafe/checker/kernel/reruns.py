"""Which cells of a history are old versions of later ones.

A history has no cell ids, so a repaired cell looks like a new cell that resembles an old one. So does the validation
loop under the training loop. To keep a stale finding is better than to lose a true one, so resemblance counts only
with a sign of repair: the old cell failed, or a check ran in between.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from jupyter_spawnsafe.checker.finding import Finding
from jupyter_spawnsafe.checker.live.history import History
from jupyter_spawnsafe.documents.document import Cell
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, ImportNode, Scopes, own_nodes
from jupyter_spawnsafe.syntax.tree import blocks
from jupyter_spawnsafe.translate.result import PlainCell

_RESEMBLANCE = 0.55
_LOOK_BACK = 200
_ONLY_DEFINES = DefinitionNode | ImportNode | ast.Assign | ast.AnnAssign


@dataclass(frozen=True, eq=False)
class _Run:
    plain: PlainCell
    number: int
    words: list[str]
    names: set[str]
    """The words that are not punctuation."""
    binds: set[str]
    replaces: set[str]
    """What it binds without reading it first: `data = Subset(data, ...)` keeps the old value."""
    reads: set[str]
    touches: set[str]
    """What it binds or may change."""
    writes: str
    """The file, if it is a `%%writefile` cell."""


class Reruns:
    def __init__(self, history: History, findings: Sequence[Finding] = ()) -> None:
        """`findings` are those of the whole history. A cell with a culprit of its own is less likely a repair."""
        self._history, self._findings, self._scopes = history, findings, Scopes()
        self._runs = {run.number: run for run in map(self._read, history.translation.cells)}
        self.successors: dict[int, int] = {}
        """For each old version, the cell that replaced it."""
        current: list[_Run] = []
        for run in self._runs.values():
            if old := self._old_version(run, current[-_LOOK_BACK:]):
                self.successors[old.number] = run.number
                current.remove(old)
            current.append(run)

    def cells_to_replay(self) -> tuple[Cell, ...]:
        """All but the old versions that no cell in between depends on."""
        kept: list[_Run] = []
        for run in reversed(self._runs.values()):
            until = self._latest(run.number)
            between = (other for other in kept if other.number < until)
            if until == run.number or run.writes or any(other.reads & run.touches for other in between):
                kept.append(run)
        return tuple(run.plain.cell for run in reversed(kept))

    def current(self, finding: Finding) -> Finding | None:
        """A finding of the replay as it applies to the notebook now, if it still does."""
        run = self._runs.get(finding.cell or 0)
        if run is None or finding.line is None:
            return finding
        if finding.rule == "shadowed-definition" and run.number in {*self.successors, *self.successors.values()}:
            return None  # Running a cell again shadows only for old instances, and the live check sees those.
        latest = self._runs[self._latest(run.number)]
        if latest.plain.cell.text == run.plain.cell.text:
            finding, run = replace(finding, cell=latest.number), latest
        statement = _statement_at(run.plain, finding.line or 0)
        newer = self._replacement(run, statement) if latest is run else latest
        if newer is None:
            return finding
        is_sent_elsewhere = {int(number) for number in re.findall(r"\(cell (\d+),", finding.route)} - {
            run.number,
            *self.successors,
        }
        return _moved(finding, statement, run.plain, newer.plain) if is_sent_elsewhere and statement else None

    def replacement_of(self, finding: Finding) -> int | None:
        """The later run that edited the cell that a finding stands in."""
        run = self._runs.get(finding.cell or 0)
        if run is None or finding.line is None:
            return None
        return self._latest(run.number) if run.number in self.successors else None

    def _latest(self, number: int) -> int:
        while number in self.successors:
            number = self.successors[number]
        return number

    def _old_version(self, new: _Run, earlier: list[_Run]) -> _Run | None:
        for old in reversed(earlier):
            if old.plain.cell.text == new.plain.cell.text or (old.writes and old.writes == new.writes):
                return old
        scores = {old: _resemblance(old, new) for old in reversed(earlier) if self._may_repair(old, new)}
        closest = max(scores, key=scores.__getitem__, default=None)
        return closest if closest and scores[closest] >= _RESEMBLANCE else None

    def _may_repair(self, old: _Run, new: _Run) -> bool:
        if old.writes or new.writes or 2 * len(old.binds & new.binds) < len(old.binds):
            return False
        if (old.binds & new.binds) - new.replaces - (old.binds - old.replaces):
            return False
        has_failed = old.number in self._history.failures or not old.plain.tree.body
        return self._checked_between(old, new) or (has_failed and not self._brings_culprit(old, new))

    def _checked_between(self, old: _Run, new: _Run) -> bool:
        return any(old.number <= check < new.number for check in self._history.checks)

    def _brings_culprit(self, old: _Run, new: _Run) -> bool:
        return any(
            finding.rule.startswith("unpicklable-")
            and (finding.cell == new.number or f"(cell {new.number}," in finding.route)
            and finding.snippet.strip() not in old.plain.cell.text
            for finding in self._findings
        )

    def _replacement(self, run: _Run, statement: ast.stmt | None) -> _Run | None:
        """The last cell that binds again what a definition or an assignment bound."""
        if not isinstance(statement, DefinitionNode | ast.Assign | ast.AnnAssign):
            return None
        names = self._scopes.of_statement(statement).bound.keys()
        only_defines = all(isinstance(node, _ONLY_DEFINES) for node in run.plain.tree.body)
        for new in reversed(self._runs.values()):
            if new.number <= run.number or not names:
                return None
            if names <= new.replaces and (
                isinstance(statement, DefinitionNode)
                or self._checked_between(run, new)
                or ((only_defines or _resemblance(run, new) >= _RESEMBLANCE) and not self._reuses_name(run, new))
            ):
                return new
        return None

    def _reuses_name(self, old: _Run, new: _Run) -> bool:
        """Two cells that each start workers with a culprit of their own, as `p = Process(...)` does twice."""
        does_work = not all(isinstance(node, _ONLY_DEFINES) for node in old.plain.tree.body)
        return does_work and self._brings_culprit(old, new)

    def _read(self, plain: PlainCell) -> _Run:
        binds, replaces, reads, touches = set[str](), set[str](), set[str](), set[str]()
        for statement in _simple_statements(plain.tree.body):
            scope = self._scopes.of_statement(statement)
            # A function's body reads its own name only once that is bound again.
            read = scope.free.keys() - ({statement.name} if isinstance(statement, ast.FunctionDef) else set())
            if isinstance(statement, ast.ClassDef):
                read -= {statement.name} - {getattr(base, "id", "") for base in statement.bases}
            reads |= read - binds
            binds |= scope.bound.keys()
            replaces |= scope.bound.keys() - reads
            touches |= scope.bound.keys() | scope.global_writes.keys() | set(_changed_by(statement))
        written = re.match(r"\s*%%(?:writefile|file)\s+(?!-a|--append)(\S.*)", plain.cell.text)
        words = re.findall(r"\w+|\S", re.sub(r"(?m)^\s*#.*", "", plain.cell.text))
        names = {word for word in words if word.isidentifier()}
        return _Run(
            plain,
            plain.cell.number or 0,
            words,
            names,
            binds,
            replaces,
            reads,
            touches,
            written[1].strip() if written else "",
        )


def _simple_statements(body: list[ast.stmt]) -> Iterator[ast.stmt | ast.expr]:
    """The statements that run at a cell's top level, in order, with the head of a block before its body."""
    waiting = body[::-1]
    while waiting:
        statement = waiting.pop()
        inner = [] if isinstance(statement, DefinitionNode) else [node for block in blocks(statement) for node in block]
        if not inner:
            yield statement
            continue
        for head in ast.iter_child_nodes(statement):
            parts = ast.iter_child_nodes(head) if isinstance(head, ast.withitem) else [head]
            yield from (part for part in parts if isinstance(part, ast.expr))
        waiting += inner[::-1]


def _changed_by(statement: ast.stmt | ast.expr) -> Iterator[str]:
    """The names that a statement stores into, or that a call for effect is given."""
    for node in own_nodes([statement]):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            yield from (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        if isinstance(call.func, ast.Attribute):
            given += ast.walk(call.func)  # type: ignore[arg-type]
        if getattr(call.func, "id", "") not in ("print", "display", "list", "next", "len"):
            yield from (node.id for node in given if isinstance(node, ast.Name))


def _resemblance(old: _Run, new: _Run) -> float:
    """A repair often adds a definition, so this is the share of the old cell that is still there."""
    if not old.words or len(new.words) > 4 * len(old.words) + 40 or 3 * len(old.names & new.names) < len(old.names):
        return 0.0
    matcher = SequenceMatcher(None, old.words, new.words, autojunk=len(new.words) > 2000)
    kept = sum(block.size for block in matcher.get_matching_blocks())
    return (kept / len(old.words) + matcher.ratio()) / 2


def _statement_at(plain: PlainCell, line: int) -> ast.stmt | None:
    for node in _simple_statements(plain.tree.body):
        first, last = (plain.typed_lines[number - 1] for number in (node.lineno, node.end_lineno or node.lineno))
        if isinstance(node, ast.stmt) and first <= line <= last:
            return node
    return None


def _moved(finding: Finding, statement: ast.stmt, old: PlainCell, new: PlainCell) -> Finding | None:
    """The finding in the new version of its cell, if its statement stands there unchanged."""
    text = ast.get_source_segment(old.code, statement)
    for node in _simple_statements(new.tree.body):
        if ast.get_source_segment(new.code, node) == text:
            shift = new.place(node).line - old.place(statement).line
            return replace(finding, cell=new.cell.number, line=(finding.line or 0) + shift)
    return None
