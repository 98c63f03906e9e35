"""Give `_` the result of the cell above, as a kernel does."""

from __future__ import annotations

import ast
from dataclasses import replace

from jupyter_spawnsafe.syntax.editor import Editor
from jupyter_spawnsafe.syntax.parse import parse
from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.scopes import own_nodes
from jupyter_spawnsafe.translate.last_value import last_value
from jupyter_spawnsafe.translate.result import PlainCell

_UNDERSCORE = regex(r"_(?<![\w.]_)(?![\w(])")


def bind_last_results(cells: tuple[PlainCell, ...]) -> tuple[tuple[PlainCell, ...], set[int | None]]:
    """The cells, with `(_ := ...)` where a later one reads `_`, and the numbers of the cells that this serves.

    The document itself must never assign `_`. A kernel keeps no result that is None, so the saved outputs have to
    show which cell gave the last one, unless it is the nearest cell that has a value.
    """
    changed = list(cells)
    served = set()
    for index, cell in enumerate(cells):
        if not _reads_it_as_it_runs(cell):
            continue
        for earlier in reversed(range(index)):
            source = cells[earlier]
            statement = last_value(source.cell, source.code, source.typed_lines, source.tree.body)
            was_none = source.cell.execution_count is not None and source.cell.shown is None
            if statement is None or (was_none and any(each.cell.shown for each in cells)):
                continue
            if source.cell.shown is not None or not _may_be_none(statement.value):
                changed[earlier] = _binding(source, statement)
                served.add(cell.cell.number)
            break
    return tuple(changed), served


def _reads_it_as_it_runs(cell: PlainCell) -> bool:
    """Where `_` is called, it is gettext's."""
    if not _UNDERSCORE.search(cell.code):
        return False
    return any(isinstance(node, ast.Name) and node.id == "_" for node in own_nodes(cell.tree.body))


def _may_be_none(value: ast.expr) -> bool:
    return not isinstance(value, ast.BinOp | ast.Compare | ast.List | ast.Tuple | ast.Dict | ast.ListComp)


def _binding(cell: PlainCell, statement: ast.Expr) -> PlainCell:
    editor = Editor(cell.code, cell.typed_lines)
    start, end = editor.span(statement)
    opening, closing = ("(_ := (", "))") if isinstance(statement.value, ast.Tuple) else ("(_ := ", ")")
    editor.replace_span(start, start, opening)
    editor.replace_span(end, end, closing)
    code, typed = editor.result()
    return replace(cell, code=code, tree=parse(code), typed_lines=typed)
