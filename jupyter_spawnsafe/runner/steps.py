"""A translated document as the steps that `run` and `verify` execute."""

from __future__ import annotations

from dataclasses import dataclass

from jupyter_spawnsafe.documents.document import Cell
from jupyter_spawnsafe.runner.run_error import RunError
from jupyter_spawnsafe.translate.result import PlainCell, Translation


@dataclass(frozen=True)
class Step:
    label: str
    """Such as `cell 3`."""
    code: str
    lines: tuple[int, ...] = ()
    """For each line of `code`, the line that was typed, as reports count it."""
    cell: Cell | None = None

    @property
    def fails_on_purpose(self) -> bool:
        return self.cell is not None and self.cell.fails_on_purpose


def steps(translation: Translation) -> list[Step]:
    """What the translation needs, then each code cell. Refuses what would run with a cell missing."""
    meant_to_fail = {cell.number for cell in translation.document.cells if cell.fails_on_purpose}
    for note in translation.notes:
        if note.kind == "unparsable" and note.place.cell not in meant_to_fail:
            raise RunError(f"{translation.document.name}: {note.place}: {note.message}; nothing was run")
    helpers = () if translation.is_exported else translation.helpers
    support = "\n".join([*translation.imports, *(helper.code for helper in helpers)])
    cells = [_step(plain) for plain in translation.cells if plain.cell.kind == "code"]
    return [Step("set-up", support), *cells]


def is_as_typed(translation: Translation) -> bool:
    """Whether a script's own file can be run in place of its steps."""
    cells = [plain for plain in translation.cells if plain.cell.kind == "code"]
    is_unchanged = all(plain.code == plain.cell.text and not plain.cell.fails_on_purpose for plain in cells)
    return translation.is_exported or (is_unchanged and not translation.helpers)


def _step(plain: PlainCell) -> Step:
    cell = plain.cell
    label = f"the code from line {cell.first_line}" if cell.number is None else f"cell {cell.number}"
    lines = tuple(cell.first_line + line - 1 for line in plain.typed_lines)
    return Step(label, plain.code, lines, cell)
