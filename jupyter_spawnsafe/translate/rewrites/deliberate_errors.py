"""Let a script go on after a cell that fails on purpose, as its notebook did."""

from __future__ import annotations

import ast
import sys
from dataclasses import replace

from jupyter_spawnsafe.syntax.parse import parse
from jupyter_spawnsafe.syntax.scopes import annotations_of, defaults
from jupyter_spawnsafe.syntax.text import indent
from jupyter_spawnsafe.translate.generated_names import GeneratedNames
from jupyter_spawnsafe.translate.result import PlainCell

_INDENT = "    "


def catch_error(plain: PlainCell, names: GeneratedNames, index: int) -> PlainCell:
    """Put the cell in a `try`. The imports and definitions that open it stay outside, where workers can have them."""
    first_line = _first_line_that_may_fail(plain.tree.body)
    if first_line is None:
        return plain
    lines = plain.code.rstrip().split("\n")
    before, inside = lines[:first_line], lines[first_line:]
    while not inside[0].strip():
        before.append(inside.pop(0))
    errors = f"({names.builtin('Exception', index)}, {names.builtin('SystemExit', index)})"
    handler = [
        f"except {errors}:  # noqa: BLE001 (the notebook went on after this cell's error)",
        f"{_INDENT}{names.module('traceback', index)}.print_exc()",
    ]
    code = "\n".join([*before, "try:", indent("\n".join(inside), _INDENT), *handler])
    typed_before, typed_inside = plain.typed_lines[: len(before)], plain.typed_lines[len(before) : len(lines)]
    typed = (*typed_before, typed_inside[0], *typed_inside, *[typed_inside[-1]] * len(handler))
    return replace(plain, code=code, tree=parse(code), typed_lines=typed)


def _first_line_that_may_fail(body: list[ast.stmt]) -> int | None:
    """How many lines come before it. None if nothing in the cell can fail."""
    lines_before = end_of_previous = 0
    for statement in body:
        if statement.lineno > end_of_previous:
            lines_before = end_of_previous
        if not _cannot_fail(statement):
            return lines_before
        end_of_previous = statement.end_lineno or 0
    return None


def _cannot_fail(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Import):
        return all(alias.name in sys.stdlib_module_names for alias in statement.names)
    if isinstance(statement, ast.ImportFrom):
        return statement.module == "__future__"
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        evaluated = [*statement.decorator_list, *defaults(statement.args).values(), *annotations_of(statement)]
        return all(isinstance(part, ast.Constant) for part in evaluated)
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
