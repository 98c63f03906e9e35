"""The edits that an export makes, cell by cell."""

from __future__ import annotations

from jupyter_spawnsafe.syntax.editor import NestedEditor
from jupyter_spawnsafe.translate.result import PlainCell


class Texts:
    """One editor for each cell, shared by all that plan and write the script."""

    def __init__(self) -> None:
        self._editors: dict[int, NestedEditor] = {}

    def of(self, cell: PlainCell) -> NestedEditor:
        # By identity, since hashing a cell reads all its lines.
        if id(cell) not in self._editors:
            self._editors[id(cell)] = NestedEditor(cell.code)
        return self._editors[id(cell)]
