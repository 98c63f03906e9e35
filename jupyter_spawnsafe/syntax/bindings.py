"""List every name that a module's statements bind, at any depth.

`scopes` says what a node binds. This visits only the nodes that can, which is several times faster than its full walk.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from jupyter_spawnsafe.syntax.scopes import (
    DefinitionNode,
    ImportNode,
    import_target,
    imported_name,
    names_bound_by,
    walrus_targets,
)
from jupyter_spawnsafe.syntax.tree import child_nodes, inner_statements


class Binding(NamedTuple):
    name: str
    line: int
    is_global: bool
    statement: ast.stmt
    imported: str = ""
    """The full name of what an import binds. A star import binds the name `*` to its module."""


def bindings(tree: ast.Module, code: str) -> list[Binding]:
    """What statements bind or delete, in their order. The variables of lambdas and comprehensions are left out."""
    found: list[Binding] = []
    has_walrus = ":=" in code
    waiting = [(statement, True) for statement in reversed(tree.body)]
    while waiting:
        statement, is_global = waiting.pop()
        if isinstance(statement, (ast.Expr, ast.Return)) and not has_walrus:
            continue
        found += _own_bindings(statement, is_global, has_walrus)
        is_still_global = is_global and not isinstance(statement, DefinitionNode)
        waiting += [(inner, is_still_global) for inner in reversed(inner_statements(statement))]
    return found


def _own_bindings(statement: ast.stmt, is_global: bool, has_walrus: bool) -> Iterator[Binding]:
    """What a statement binds, apart from the statements in its blocks."""
    line = statement.lineno
    if isinstance(statement, ImportNode):
        for alias in statement.names:
            target = import_target(statement, alias).removesuffix(".*")
            yield Binding(imported_name(statement, alias), line, is_global, statement, target)
    elif isinstance(statement, ast.Global):
        for name in statement.names:
            yield Binding(name, line, True, statement)
    else:
        for node in _possible_binders(statement, has_walrus):
            for name in names_bound_by(node):
                yield Binding(name, line, is_global and not isinstance(node, ast.arg), statement)


def _possible_binders(node: ast.AST, has_walrus: bool) -> Iterator[ast.AST]:
    """A node and its targets, parameters, patterns and clauses."""
    yield node
    if isinstance(node, ast.Name):
        return
    for child in child_nodes(node):
        if isinstance(child, ast.stmt):
            continue
        if not isinstance(child, ast.expr) or isinstance(getattr(child, "ctx", None), (ast.Store, ast.Del)):
            yield from _possible_binders(child, has_walrus)
        elif has_walrus:
            yield from walrus_targets(child)
