"""Turn a document into plain Python."""

from __future__ import annotations

import ast
from pathlib import Path

from jupyter_spawnsafe.source.document import Cell, Document, SourceError
from jupyter_spawnsafe.source.limits import deep_stack
from jupyter_spawnsafe.source.parse import parse
from jupyter_spawnsafe.source.plain import PlainCell, Translation
from jupyter_spawnsafe.source.scan import statements
from jupyter_spawnsafe.source.text import comment


def _plain(path: str, cell: Cell) -> PlainCell:
    lines = tuple(range(1, cell.text.count("\n") + 2))
    if cell.kind == "code":
        parts = ((s, cell.text[s.start : s.end]) for s in statements(cell.text))
        code = "\n".join(text if s.escape is None else comment(text) for s, text in parts)
        try:
            return PlainCell(path, cell, code, parse(code), lines)
        except SyntaxError:
            pass
    return PlainCell(path, cell, comment(cell.text), ast.Module([], []), lines)


@deep_stack
def translate(document: Document) -> Translation:
    return Translation(document, tuple(_plain(document.name, cell) for cell in document.cells))


def parse_module(path: Path) -> PlainCell:
    try:
        return _plain(str(path), Cell(None, "code", path.read_text("utf-8")))
    except (OSError, ValueError) as error:
        raise SourceError(str(error)) from None
