"""Joins the statements of a script, with the blank lines and the conditions that they need."""

from __future__ import annotations

from itertools import groupby

from jupyter_spawnsafe.export.write.layout import Piece
from jupyter_spawnsafe.syntax.text import indent
from jupyter_spawnsafe.translate.exported import (
    ALL_BUT_WORKERS,
    PARENT_AND_WORKERS,
    WORKERS_NEED_THIS,
    WORKERS_SKIP_THESE,
)

INDENT = "    "
ONE_BLANK_LINE = "\n\n"
TWO_BLANK_LINES = "\n\n\n"


def joined(pieces: list[Piece], *, around_definitions: str = TWO_BLANK_LINES) -> str:
    parts = []
    for index, piece in enumerate(pieces):
        if index:
            parts.append(_gap(pieces[index - 1], piece, around_definitions))
        parts.append("\n".join([*piece.above, piece.text]))
    return "".join(parts)


def _gap(previous: Piece, piece: Piece, around_definitions: str) -> str:
    if piece.is_definition or previous.is_definition:
        return around_definitions
    are_of_one_cell = piece.block and previous.block and piece.block.cell is previous.block.cell
    if piece.spaced or (piece.above and not are_of_one_cell):
        return ONE_BLANK_LINE
    return "\n"


def module_level(pieces: list[Piece]) -> list[str]:
    """The text of each run of pieces that the same processes run."""
    parts = []
    for condition, group in groupby(pieces, _condition):
        if condition:
            body = indent(joined(list(group), around_definitions=ONE_BLANK_LINE), INDENT)
            parts.append(f"{condition}\n{body}")
        else:
            parts.append(joined(list(group)))
    return parts


def _condition(piece: Piece) -> str:
    if piece.needs_setup:  # It would fail in a plain import.
        return f"{WORKERS_NEED_THIS}\n{PARENT_AND_WORKERS}"
    if piece.workers_skip:
        return f"{WORKERS_SKIP_THESE}\n{ALL_BUT_WORKERS}"
    return ""
