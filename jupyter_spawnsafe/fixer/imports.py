"""Adds an import from the standard library where a person, or isort, would put it."""

from __future__ import annotations

import ast
import sys
from itertools import takewhile

from jupyter_spawnsafe.export.plan.placement import packages_of
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.syntax.editor import Edit
from jupyter_spawnsafe.syntax.positions import Positions
from jupyter_spawnsafe.syntax.scopes import ImportNode


def preamble(tree: ast.Module) -> list[ast.stmt]:
    """The statements that have to come first: the docstring, and the `__future__` imports."""
    count = int(ast.get_docstring(tree) is not None)
    while count < len(tree.body) and getattr(tree.body[count], "module", "") == "__future__":
        count += 1
    return tree.body[:count]


def start_with_comments(text: Positions, node: ast.stmt) -> int:
    """The start of the line above which code can go, if it is to come before a statement and its comments."""
    start = text.line_start(text.start(node))
    # Comments at the very top are about the file: a shebang, a coding line, a licence.
    return text.with_comments_above(start) or start


def add_import(text: Positions, tree: ast.Module, statement: str) -> Edit:
    """The edit that puts the statement among the opening imports."""
    [new] = ast.parse(statement).body
    assert isinstance(new, ImportNode)
    body = tree.body[len(preamble(tree)) :]
    opening = list(takewhile(lambda node: isinstance(node, ImportNode), body))
    standard = [node for node in opening if isinstance(node, ImportNode) and _is_standard(node)]
    for node in standard:
        if isinstance(new, ast.ImportFrom) and _can_take_name(node, new):
            listed = ", ".join(sorted(map(ast.unparse, (*node.names, *new.names))))
            return *text.span(node), f"from {new.module} import {listed}"
    earlier = [node for node in standard if _sort_key(node) < _sort_key(new) and _ends_its_line(text, node)]
    if earlier:
        end = text.line_end(text.end(earlier[-1])) + 1
        return end, end, f"{statement}\n"
    start = start_with_comments(text, (standard or body)[0])
    return start, start, f"{statement}\n" if standard else f"{statement}\n\n"


def _is_standard(node: ImportNode) -> bool:
    is_relative = isinstance(node, ast.ImportFrom) and node.level > 0
    return not is_relative and all(package_of(module) in sys.stdlib_module_names for module in packages_of(node))


def _can_take_name(node: ImportNode, new: ast.ImportFrom) -> bool:
    if not isinstance(node, ast.ImportFrom) or node.module != new.module:
        return False
    return node.lineno == node.end_lineno and node.names[0].name != "*"


def _sort_key(node: ImportNode) -> tuple[bool, str]:
    return isinstance(node, ast.ImportFrom), packages_of(node)[0]


def _ends_its_line(text: Positions, node: ast.stmt) -> bool:
    return text.with_comment(text.end(node)) == text.line_end(text.end(node))
