"""Find the cell that each statement of an export came from, by comparing the two trees.

The exporter moves some statements and rewrites a few. Those that it leaves alone are found by their tree, and the rest
by the best match that keeps their order.
"""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from jupyter_spawnsafe.runner.observe.instrument import Mark, span
from jupyter_spawnsafe.runner.steps import Step
from jupyter_spawnsafe.syntax.deep_stack import deep_stack
from jupyter_spawnsafe.syntax.parse import parse
from jupyter_spawnsafe.syntax.scopes import is_main_guard
from jupyter_spawnsafe.translate.last_value import SHOW_VALUE, last_value

_LEAST_LIKENESS = 0.4
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class CellMap:
    marks: list[Mark]
    with_values: list[str]
    """The cells whose last value both sides record."""
    lost_values: list[str]
    """Those whose last value was not found in the export."""


@dataclass(eq=False)
class _Statement:
    node: ast.stmt
    step: Step | None = None
    is_last_value: bool = False

    @cached_property
    def key(self) -> str:
        return ast.dump(self.node)

    @cached_property
    def words(self) -> Counter[str]:
        return _words(self.node)


@deep_stack
def map_cells(program: Sequence[Step], script: str) -> CellMap:
    typed = [statement for step in program if step.cell for statement in _of_cell(step)]
    tree = parse(script)
    names = {statement.node.name for statement in typed if isinstance(statement.node, _DEFINITIONS)}
    written = list(_of_script(tree.body, {statement.key for statement in typed}, names))
    pairs = _pair_unchanged(typed, written)
    taken = set(pairs.values())
    changed = [each for each in typed if each not in pairs and not _is_only_moved(each)]
    pairs |= _pair_by_likeness(changed, [each for each in written if each not in taken])

    marks = []
    for ours, theirs in pairs.items():
        assert ours.step
        value = span(_value_in(theirs.node, ours)) if ours.is_last_value else None
        node = theirs.node
        marks.append(Mark(node.lineno, node.col_offset, ours.step.label, value, ours.step.fails_on_purpose))
    first = tree.body[0] if ast.get_docstring(tree) is not None else None
    values = {each.step.label: pairs.get(each) for each in typed if each.step and each.is_last_value}
    # A docstring must stay the first statement, and cannot differ.
    found = [label for label, theirs in values.items() if theirs and theirs.node is not first]
    return CellMap(marks, found, [label for label, theirs in values.items() if theirs is None])


def _of_cell(step: Step) -> Iterator[_Statement]:
    body = parse(step.code).body
    value = _last_value(step, body)
    for node in _without_guards(body):
        yield _Statement(node, step, node is value)


@deep_stack
def split_after_value(step: Step) -> list[str]:
    """A step's code in pieces, so that a kernel shows its last value though `%%time` prints after it."""
    body = parse(step.code).body
    value = _last_value(step, body)
    if value is None or value is body[-1]:
        return [step.code]
    lines = step.code.split("\n")
    return ["\n".join(lines[: value.end_lineno]), "\n".join(lines[value.end_lineno :])]


def _last_value(step: Step, body: list[ast.stmt]) -> ast.Expr | None:
    """The statement whose value a kernel shows for the cell as it was typed."""
    if step.cell is None:
        return None
    typed_lines = [line - step.cell.first_line + 1 for line in step.lines]
    return last_value(step.cell, step.code, typed_lines, body)


def _without_guards(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.If) and is_main_guard(node) and not node.orelse:
            yield from _without_guards(node.body)
        else:
            yield node


def _of_script(body: list[ast.stmt], typed_keys: set[str], typed_names: set[str]) -> Iterator[_Statement]:
    """Its statements, with those inside any block that the exporter may have put around the cells' own."""
    for node in _without_guards(body):
        statement = _Statement(node)
        yield statement
        runs_cells = isinstance(node, ast.AsyncFunctionDef) and node.name not in typed_names
        if statement.key not in typed_keys and (runs_cells or isinstance(node, (ast.If, ast.Try, ast.With))):
            yield from _of_script(node.body, typed_keys, typed_names)  # type: ignore[attr-defined]


def _is_only_moved(statement: _Statement) -> bool:
    return isinstance(statement.node, (*_DEFINITIONS, ast.Import, ast.ImportFrom))


def _pair_unchanged(typed: list[_Statement], written: list[_Statement]) -> dict[_Statement, _Statement]:
    """Equal statements keep their order. Of an import that is typed several times, the first stays."""
    by_key: defaultdict[str, tuple[list[_Statement], list[_Statement]]] = defaultdict(lambda: ([], []))
    for side, statements in enumerate((typed, written)):
        for statement in statements:
            by_key[statement.key][side].append(statement)
    pairs: dict[_Statement, _Statement] = {}
    for ours, theirs in by_key.values():
        if ours and (len(ours) == len(theirs) or _is_only_moved(ours[0])):
            pairs.update(zip(ours, theirs, strict=False))
    return pairs


def _pair_by_likeness(typed: list[_Statement], written: list[_Statement]) -> dict[_Statement, _Statement]:
    """The pairs, in order on both sides, whose likeness adds up to the most."""
    best = [[0.0] * (len(written) + 1) for _ in range(len(typed) + 1)]
    for i in reversed(range(len(typed))):
        for j in reversed(range(len(written))):
            best[i][j] = max(best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + _likeness(typed[i], written[j]))
    pairs = {}
    i = j = 0
    while i < len(typed) and j < len(written):
        if best[i][j] == best[i][j + 1]:
            j += 1
        elif best[i][j] == best[i + 1][j]:
            i += 1
        else:
            pairs[typed[i]] = written[j]
            i, j = i + 1, j + 1
    return pairs


def _likeness(ours: _Statement, theirs: _Statement) -> float:
    if type(ours.node) is not type(theirs.node):
        return 0
    words = _words(_value_in(theirs.node, ours)) if ours.is_last_value else theirs.words
    likeness = _overlap(ours.words, words)
    return likeness if likeness >= _LEAST_LIKENESS else 0


def _value_in(node: ast.stmt, ours: _Statement) -> ast.expr:
    """The statement's expression, or the argument if the exporter has put a call around it, to show it."""
    assert isinstance(node, ast.Expr)
    match node.value:
        case ast.Call(func=ast.Name(id=name), args=[shown]) if name.startswith(SHOW_VALUE) and name not in ours.words:
            return shown
    return node.value


def _overlap(ours: Counter[str], theirs: Counter[str]) -> float:
    """From 0 to 1. Lifting adds words, so a word that was lost counts more than one that was gained."""
    shared = (ours & theirs).total()
    lost, gained = ours.total() - shared, theirs.total() - shared
    return shared / (shared + lost + gained / 4) if shared else 0


def _words(root: ast.AST) -> Counter[str]:
    """The names and constants of a tree, but for those in functions, which may be lifted out of it."""
    words: Counter[str] = Counter()
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name):
            words[node.id] += 1
        elif isinstance(node, ast.Attribute):
            words[f".{node.attr}"] += 1
        elif isinstance(node, ast.Constant):
            words[ast.dump(node)] += 1
        if not isinstance(node, (ast.Lambda, *_DEFINITIONS)):
            waiting += ast.iter_child_nodes(node)
    return words
