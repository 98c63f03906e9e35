"""The names that a cell binds, and to what."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from jupyter_spawnsafe.syntax.tree import blocks


class Binding(NamedTuple):
    name: str
    line: int
    is_global: bool
    statement: ast.stmt
    imported: str = ""
    """The full name of what an import binds. A star import binds the name `*` to its module."""


def bindings(tree: ast.Module, code: str) -> list[Binding]:
    """What statements bind or delete. The variables of lambdas and comprehensions are left out."""
    found: list[Binding] = []
    walrus = ":=" in code
    waiting = [(statement, True) for statement in reversed(tree.body)]
    while waiting:
        statement, is_global = waiting.pop()
        if isinstance(statement, (ast.Expr, ast.Return)) and not walrus:
            continue
        if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)):
            parameters = (node for node in ast.iter_child_nodes(statement.args) if isinstance(node, ast.arg))
            found += [Binding(parameter.arg, statement.lineno, False, statement) for parameter in parameters]
        if isinstance(statement, ast.Global):
            found += [Binding(name, statement.lineno, True, statement) for name in statement.names]
        found += [
            Binding(name, statement.lineno, is_global, statement, full) for name, full in _bound(statement, walrus)
        ]
        if hasattr(statement, "body") or isinstance(statement, ast.Match):
            is_global &= not isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef))
            waiting += [(inner, is_global) for block in blocks(statement) for inner in block][::-1]
    return found


def imported_name(statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> tuple[str, str]:
    """The name that one part of an import binds, and the full name of what it binds it to."""
    if isinstance(statement, ast.ImportFrom):
        module = "." * statement.level + (statement.module or "")
        return alias.asname or alias.name, module if alias.name == "*" else f"{module}.{alias.name}"
    root = alias.name.partition(".")[0]
    return (alias.asname, alias.name) if alias.asname else (root, root)


def _bound(statement: ast.stmt, walrus: bool) -> Iterator[tuple[str, str]]:
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        yield from (imported_name(statement, alias) for alias in statement.names)
        return
    if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        yield statement.name, ""
    yield from ((name, "") for name in _assigned(statement))
    values = [getattr(statement, field, None) for field in ("value", "test")] if walrus else []
    patterns = [case.pattern for case in statement.cases] if isinstance(statement, ast.Match) else []
    for node in (node for root in (*values, *patterns) if root for node in ast.walk(root)):
        if isinstance(node, ast.NamedExpr):
            yield node.target.id, ""
        elif isinstance(node, (ast.MatchAs, ast.MatchStar)) and node.name:
            yield node.name, ""


def _assigned(node: ast.AST | None) -> list[str]:
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, (ast.Assign, ast.Delete, ast.Tuple, ast.List)):
        parts = node.elts if isinstance(node, (ast.Tuple, ast.List)) else node.targets
        return [name for part in parts for name in _assigned(part)]
    if isinstance(node, (ast.AugAssign, ast.AnnAssign, ast.For, ast.AsyncFor)):
        return _assigned(node.target)
    if isinstance(node, (ast.With, ast.AsyncWith)):
        return [name for item in node.items for name in _assigned(item.optional_vars)]
    if isinstance(node, ast.Starred):
        return _assigned(node.value)
    return [handler.name for handler in getattr(node, "handlers", ()) if handler.name]
