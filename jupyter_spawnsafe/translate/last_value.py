"""Find the statement of a translated cell whose value a kernel shows."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from jupyter_spawnsafe.documents.document import Cell
from jupyter_spawnsafe.syntax.patterns import regex

SHOW_VALUE = "show_value"
"""The helper with which a script shows such a value."""

_HAS_NO_VALUE = regex(r"\s*(!|%(?!time\b))")


def last_value(cell: Cell, code: str, typed_lines: Sequence[int], body: list[ast.stmt]) -> ast.Expr | None:
    """`body` has the statements of `code`, and `typed_lines` the line of the cell that each of its lines came from."""
    if not body:
        return None
    lines = code.split("\n")
    is_added = lines[body[-1].lineno - 1].strip() not in cell.text
    prints_the_time = "%time" in cell.text and is_added and len(body) > 1
    last = body[-2] if prints_the_time else body[-1]
    typed = cell.text.split("\n")[typed_lines[last.lineno - 1] - 1]
    if not isinstance(last, ast.Expr) or _HAS_NO_VALUE.match(typed) or _is_hushed(last, lines):
        return None
    return last


def _is_hushed(node: ast.stmt, lines: list[str]) -> bool:
    """A kernel shows no value that a semicolon follows."""
    last_line = lines[(node.end_lineno or 1) - 1].encode()
    return last_line[node.end_col_offset :].lstrip().startswith(b";")
