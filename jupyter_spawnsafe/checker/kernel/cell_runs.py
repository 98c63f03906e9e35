"""Summarise one run of a cell: its words, and the names that it reads and binds."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from jupyter_spawnsafe.syntax.scopes import DefinitionNode, ImportNode, Scopes, own_nodes
from jupyter_spawnsafe.syntax.tree import blocks
from jupyter_spawnsafe.translate.result import PlainCell

_WRITES_FILE = re.compile(r"\s*%%(?:writefile|file)\s+(?!-a|--append)(\S.*)")
_COMMENT_LINE = re.compile(r"^\s*#.*", re.M)
_CHANGE_NOTHING = ("print", "display", "list", "next", "len")
_LONG_CELL = 2000
"""With more words than this, an exact comparison is too slow."""


@dataclass(frozen=True, eq=False)
class CellRun:
    plain: PlainCell
    number: int
    words: list[str]
    identifiers: set[str]
    binds: set[str]
    replaces: set[str]
    """What it binds without reading it first: `data = Subset(data, ...)` keeps the old value."""
    reads: set[str]
    """What it reads before it binds it."""
    touches: set[str]
    """What it binds or may change."""
    written_file: str
    """The file, if it is a `%%writefile` cell."""

    @property
    def text(self) -> str:
        return self.plain.cell.text

    @property
    def only_defines(self) -> bool:
        """Whether it has nothing but imports, definitions and assignments."""
        defining = DefinitionNode | ImportNode | ast.Assign | ast.AnnAssign
        return all(isinstance(statement, defining) for statement in self.plain.tree.body)

    def statement_at(self, line: int) -> ast.stmt | None:
        """The simple statement or the definition that a typed line is part of."""
        for node in top_level_steps(self.plain):
            first = self.plain.typed_lines[node.lineno - 1]
            last = self.plain.typed_lines[(node.end_lineno or node.lineno) - 1]
            if isinstance(node, ast.stmt) and first <= line <= last:
                return node
        return None


def summarise(plain: PlainCell, scopes: Scopes) -> CellRun:
    binds: set[str] = set()
    replaces: set[str] = set()
    reads: set[str] = set()
    touches: set[str] = set()
    for step in top_level_steps(plain):
        scope = scopes.of_statement(step)
        reads |= scope.free.keys() - _own_name(step) - binds
        binds.update(scope.bound)
        replaces |= scope.bound.keys() - reads
        touches.update(scope.bound, scope.global_writes, _changed_by(step))
    words = re.findall(r"\w+|\S", _COMMENT_LINE.sub("", plain.cell.text))
    written = _WRITES_FILE.match(plain.cell.text)
    return CellRun(
        plain=plain,
        number=plain.cell.number or 0,
        words=words,
        identifiers={word for word in words if word.isidentifier()},
        binds=binds,
        replaces=replaces,
        reads=reads,
        touches=touches,
        written_file=written[1].strip() if written else "",
    )


def resemblance(old: CellRun, new: CellRun) -> float:
    """From 0 to 1. A repair often adds a definition, so half of it is the share of the old cell that is still there."""
    has_grown_too_much = len(new.words) > 4 * len(old.words) + 40
    shares_few_names = 3 * len(old.identifiers & new.identifiers) < len(old.identifiers)
    if not old.words or has_grown_too_much or shares_few_names:
        return 0.0
    matcher = SequenceMatcher(None, old.words, new.words, autojunk=len(new.words) > _LONG_CELL)
    kept = sum(block.size for block in matcher.get_matching_blocks())
    return (kept / len(old.words) + matcher.ratio()) / 2


def top_level_steps(plain: PlainCell) -> Iterator[ast.stmt | ast.expr]:
    """What runs at a cell's top level, in order: simple statements, definitions, and the expressions of block heads."""
    waiting = plain.tree.body[::-1]
    while waiting:
        statement = waiting.pop()
        inner = [node for block in blocks(statement) for node in block]
        if isinstance(statement, DefinitionNode) or not inner:
            yield statement
        else:
            yield from _head(statement)
            waiting += reversed(inner)


def _head(statement: ast.stmt) -> Iterator[ast.expr]:
    """The expressions in the first line of an `if`, a `for`, a `with` or the like."""
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.expr):
            yield child
        elif isinstance(child, ast.withitem):
            yield child.context_expr
            if child.optional_vars:
                yield child.optional_vars


def _own_name(step: ast.stmt | ast.expr) -> set[str]:
    """The name of a definition, which its body reads only once it is bound again. `class A(A)` does read the old."""
    if isinstance(step, ast.FunctionDef):
        return {step.name}
    if isinstance(step, ast.ClassDef):
        return {step.name} - {base.id for base in step.bases if isinstance(base, ast.Name)}
    return set()


def _changed_by(step: ast.stmt | ast.expr) -> Iterator[str]:
    """The names that a step stores into, or that a call for effect is given."""
    for node in own_nodes([step]):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            yield from (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
    if not (isinstance(step, ast.Expr) and isinstance(step.value, ast.Call)):
        return
    call = step.value
    if isinstance(call.func, ast.Name) and call.func.id in _CHANGE_NOTHING:
        return
    given: list[ast.AST] = [*call.args, *(keyword.value for keyword in call.keywords)]
    if isinstance(call.func, ast.Attribute):
        given += ast.walk(call.func)
    yield from (node.id for node in given if isinstance(node, ast.Name))
