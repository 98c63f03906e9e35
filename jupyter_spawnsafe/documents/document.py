"""A notebook, a script or a kernel's history, as its author typed it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jupyter_spawnsafe.syntax.text import printable

Host = Literal["colab", "kaggle"]
RAISES_TAG = "raises-exception"
"""Jupyter's tag for a cell whose error does not stop the notebook."""


class SourceError(Exception):
    """The input cannot be read. The message is one line that names the file and the cause."""

    @classmethod
    def about(cls, name: str, cause: str) -> SourceError:
        return cls(printable(f"{name}: {cause}").replace("\n", "\\n"))


CellKind = Literal["code", "markdown", "raw"]


@dataclass(frozen=True)
class Cell:
    number: int | None
    """Its position in a notebook, from 1; its execution count in a kernel; None in a script."""
    kind: CellKind
    text: str
    """As typed, with `\\n` line ends."""
    first_line: int = 1
    """The number of its first line: 1, but in a script the line of the file."""
    execution_count: int | None = None
    printed: str | None = None
    """The standard output that was saved with it, if that was asked for and the cell was run."""
    shown: str | None = None
    """The text of the last value that was saved with it."""
    shows_html: bool = False
    """Whether it displayed HTML or a widget when it was saved, if outputs were asked for."""
    fails_on_purpose: bool = False
    """Whether the notebook goes on if it raises: it is tagged so, or later cells ran after its saved error."""


@dataclass(frozen=True)
class Document:
    name: str
    """What reports call it."""
    kind: Literal["notebook", "script", "history"]
    cells: tuple[Cell, ...]
    folder: Path | None = None
    """Where to look for the modules beside it."""
    python: tuple[int, int] | None = None
    """The version that it was last run with, if it says."""
    host: Host | None = None
    """The service that saved it, if it says."""


@dataclass(frozen=True)
class Place:
    """A stretch of one line as it was typed. Lines and columns count from 1, columns in characters."""

    path: str
    cell: int | None
    line: int
    column: int = 1
    end_column: int = 1
    """One past the last character; equal to `column` if the whole line is meant."""
    text: str = ""
    """The whole line."""
    shows_path: bool = False
    """Whether its text names the file, as it must where a program has several."""

    def __str__(self) -> str:
        in_file = f"line {self.line}" if self.cell is None else f"cell {self.cell}, line {self.line}"
        return f"{self.path}, {in_file}" if self.shows_path else in_file
