"""The code that brought a kernel to its state, for `%spawnsafe export`."""

from __future__ import annotations

import ast
from dataclasses import replace

from jupyter_spawnsafe.checker.kernel.reruns import Reruns
from jupyter_spawnsafe.checker.live.history import CellFailure, History
from jupyter_spawnsafe.documents.document import Cell
from jupyter_spawnsafe.translate.result import PlainCell


def completed_code(history: History) -> tuple[tuple[Cell, ...], list[str]]:
    """Every run of a cell, a failed one as far as it got, and a sentence for each part that is left out.

    A cell that was interrupted, or failed for the very reason that an export cures, stays whole unless it was run
    again.
    """
    reruns = Reruns(history)
    needed = {cell.number for cell in reruns.cells_to_replay()}
    cells, omissions = [], []
    for plain in history.translation.cells:
        number = plain.cell.number or 0
        failure = history.failures.get(number)
        was_run_again = number in reruns.successors
        if failure is None or (_would_pass_in_a_script(failure) and not was_run_again):
            cells.append(plain.cell)
            continue
        if number not in needed:
            continue
        text = _part_that_ran(plain, failure)
        if text:
            cells.append(replace(plain.cell, text=text))
        if not was_run_again:
            part = "the rest of it" if text else "it"
            omissions.append(f"cell {number} raised {failure.error}, so {part} is left out")
    return tuple(cells), omissions


def _would_pass_in_a_script(failure: CellFailure) -> bool:
    return failure.is_spawn_fault or failure.error == KeyboardInterrupt.__name__


def _part_that_ran(plain: PlainCell, failure: CellFailure) -> str:
    """The text above the top-level statement that raised."""
    if failure.line is None:
        return ""
    for statement in plain.tree.body:
        first, last = _typed_lines(plain, statement)
        if last >= failure.line:
            above = plain.cell.text.split("\n")[: first - 1]
            return "\n".join(above).rstrip()
    return ""


def _typed_lines(plain: PlainCell, statement: ast.stmt) -> tuple[int, int]:
    """The first and the last line of a statement, with its decorators, in the cell as typed."""
    decorators = getattr(statement, "decorator_list", ())
    first = min(node.lineno for node in (statement, *decorators))
    last = statement.end_lineno or first
    return plain.typed_lines[first - 1], plain.typed_lines[last - 1]
