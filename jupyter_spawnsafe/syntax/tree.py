"""Small questions about syntax trees."""

from __future__ import annotations

import ast
from collections.abc import Iterator


def blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """The blocks of statements directly under a statement or a module."""
    for field in ("body", "handlers", "cases", "orelse", "finalbody"):
        children = getattr(node, field, None)
        if not children:
            continue
        if field in ("handlers", "cases"):
            yield from (clause.body for clause in children)
        else:
            yield children


def inner_statements(node: ast.Module | ast.stmt) -> list[ast.stmt]:
    """The statements directly under a statement or a module, in the order of the text."""
    if not hasattr(node, "body") and not isinstance(node, ast.Match):
        return []
    return [statement for block in blocks(node) for statement in block]


def all_statements(tree: ast.Module | ast.stmt) -> Iterator[ast.stmt]:
    """The statements under a node at any depth, in the order of the text. Much faster than `all_nodes`."""
    waiting = inner_statements(tree)[::-1]
    while waiting:
        statement = waiting.pop()
        yield statement
        waiting += inner_statements(statement)[::-1]


def child_nodes(node: ast.AST) -> list[ast.AST]:
    """As `ast.iter_child_nodes`, without the marks of loading and storing, and in a third of its time."""
    kind = type(node)
    if kind is ast.Name or kind is ast.Constant:
        return []
    children: list[ast.AST] = []
    for field in kind._fields:
        child = getattr(node, field, None)
        if type(child) is list:
            children += [part for part in child if isinstance(part, ast.AST)]
        elif field != "ctx" and isinstance(child, ast.AST):
            children.append(child)
    return children


def all_nodes(root: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, level by level, over `child_nodes`."""
    nodes = [root]
    for node in nodes:
        nodes += child_nodes(node)
        yield node


def dotted(node: ast.AST) -> str:
    """`a.b.c` for such a chain of names, and nothing for any other node."""
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    if not isinstance(node, ast.Name):
        return ""
    return ".".join([node.id, *reversed(attributes)])


def string_value(node: ast.AST | None) -> str | None:
    """The value of a string literal, and None for any other node."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return None
