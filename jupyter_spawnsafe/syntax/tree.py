"""Small questions about syntax trees."""

from __future__ import annotations

import ast
from collections.abc import Iterator


def blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """The blocks of statements directly under a statement or a module."""
    for field in ("body", "handlers", "cases", "orelse", "finalbody"):
        if block := getattr(node, field, None):
            yield from (clause.body for clause in block) if field in ("handlers", "cases") else (block,)


def all_statements(tree: ast.Module | ast.stmt) -> Iterator[ast.stmt]:
    """The statements under a node at any depth, in the order of the text. Much faster than `ast.walk`."""
    waiting = [statement for block in blocks(tree) for statement in block][::-1]
    while waiting:
        statement = waiting.pop()
        yield statement
        if hasattr(statement, "body") or isinstance(statement, ast.Match):
            waiting += [inner for block in blocks(statement) for inner in block][::-1]


def dotted(node: ast.AST) -> str:
    """`a.b.c` for such a chain of names, and nothing for any other node."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def string_value(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
