"""What the readers of Colab's and jupytext's scripts share."""

from __future__ import annotations

from collections.abc import Iterator

from jupyter_spawnsafe.documents.document import Cell, CellKind
from jupyter_spawnsafe.syntax.patterns import regex

_CONTINUES_A_BLOCK = regex(r"\s|(else|elif|except|finally)\b")


def cell_unless_blank(kind: CellKind, lines: list[str], index: int) -> Iterator[Cell]:
    """The cell whose lines start at `index` of the file, without the blank lines around it."""
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if filled:
        first, last = filled[0], filled[-1]
        yield Cell(None, kind, "\n".join(lines[first : last + 1]), first_line=index + first + 1)


def continues_a_block(line: str) -> bool:
    """Whether a line of code belongs to the compound statement above it, so that no cell can start with it."""
    return _CONTINUES_A_BLOCK.match(line) is not None


def uncomment(line: str) -> str:
    if line.startswith("# "):
        return line[2:]
    return line.removeprefix("#")
