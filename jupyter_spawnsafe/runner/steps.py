"""A translated document as the steps that `run` and `verify` execute."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

from jupyter_spawnsafe.documents.document import Cell
from jupyter_spawnsafe.frontends.terminal import CommandError
from jupyter_spawnsafe.translate.result import Translation


@dataclass(frozen=True)
class Step:
    label: str
    """Such as `cell 3`."""
    code: str
    lines: tuple[int, ...] = ()
    """For each line of `code`, the line that was typed, as reports count it."""
    cell: Cell | None = None


def steps(translation: Translation) -> list[Step]:
    """What the translation needs, then each code cell. Refuses what would run with a cell missing."""
    for note in translation.notes:
        if note.kind == "unparsable":
            raise CommandError(f"{translation.document.name}: {note.place}: {note.message}; nothing was run")
    support = "\n".join([*translation.imports, *(helper.code for helper in translation.helpers)])
    return [Step("set-up", support)] + [
        Step(
            f"the code from line {plain.cell.first_line}" if plain.cell.number is None else f"cell {plain.cell.number}",
            plain.code,
            tuple(plain.cell.first_line + line - 1 for line in plain.typed_lines),
            plain.cell,
        )
        for plain in translation.cells
        if plain.cell.kind == "code"
    ]


def reducer_options(translation: Translation) -> dict[str, Any] | None:
    """The options of the document's own `%spawnsafe on`, if it has one."""
    if translation.reducer_arguments is None:
        return None
    call = ast.parse(f"enable({translation.reducer_arguments})", mode="eval").body
    assert isinstance(call, ast.Call)
    return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
