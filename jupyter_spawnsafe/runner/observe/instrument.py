"""Add calls of the journal to a tree as it is compiled. They bind no name and keep every line's number."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import NamedTuple

from jupyter_spawnsafe.runner.observe import journal


class Mark(NamedTuple):
    """A statement that stands at the top level of a cell."""

    line: int
    column: int
    label: str
    value: tuple[int, int, int, int] | None = None
    """The span of the expression in it that is the cell's last value."""
    may_fail: bool = False


def span(node: ast.expr) -> tuple[int, int, int, int]:
    return node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0


def instrument(tree: ast.Module, marks: Iterable[Mark]) -> None:
    by_position = {(mark.line, mark.column): mark for mark in marks}
    docstring = tree.body[0] if ast.get_docstring(tree) is not None else None
    # Not by recursion, which a long chain of `elif` would exhaust.
    for node in list(ast.walk(tree)):
        for field in ("body", "orelse", "finalbody"):
            statements = getattr(node, field, None)
            if not isinstance(statements, list):
                continue
            observed: list[ast.stmt] = []
            for statement in statements:
                mark = by_position.get((statement.lineno, statement.col_offset))
                must_stay_first = statement is docstring or getattr(statement, "module", None) == "__future__"
                observed += _observed(statement, mark) if mark and not must_stay_first else [statement]
            statements[:] = observed


def with_last_value_noted(code: str) -> ast.Module | str:
    """A cell whose last value goes to the journal, as it does in a kernel."""
    try:
        tree = ast.parse(code)
    except SyntaxError:  # Running it raises this again, as the cell's own error.
        return code
    if tree.body and isinstance(last := tree.body[-1], ast.Expr):
        _pass_value_through_journal(last, span(last.value))
    return tree


def _observed(statement: ast.stmt, mark: Mark) -> list[ast.stmt]:
    if mark.value and isinstance(statement, ast.Expr):
        _pass_value_through_journal(statement, tuple(mark.value))
    entry = _placed(ast.Expr(_call("enter", ast.Constant(mark.label))), statement)
    if not mark.may_fail:
        return [entry, statement]
    handler = ast.ExceptHandler(None, None, [ast.Expr(_call("failed")), ast.Raise()])
    return [entry, _placed(ast.Try([statement], [handler], [], []), statement)]


def _pass_value_through_journal(statement: ast.Expr, wanted: tuple[int, ...]) -> None:
    if span(statement.value) == wanted:
        statement.value = _call("last_value", statement.value)
    elif isinstance(statement.value, ast.Call):
        arguments = statement.value.args
        arguments[:] = [_call("last_value", each) if span(each) == wanted else each for each in arguments]
    _placed(statement, statement)


def _call(function: str, *arguments: ast.expr) -> ast.expr:
    system = ast.Call(ast.Name("__import__", ast.Load()), [ast.Constant("sys")], [])
    module = ast.Subscript(ast.Attribute(system, "modules", ast.Load()), ast.Constant(journal.__name__), ast.Load())
    return ast.Call(ast.Attribute(module, function, ast.Load()), list(arguments), [])


def _placed(new: ast.stmt, old: ast.stmt) -> ast.stmt:
    for node in ast.walk(new):
        if not hasattr(node, "lineno"):
            ast.copy_location(node, old)
    return new
