"""A document after translation: plain Python that remembers where each line was typed."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from jupyter_spawnsafe.documents.document import Cell, Document, Place
from jupyter_spawnsafe.options import ReducerOptions


@dataclass(frozen=True)
class PlainCell:
    """`code` parses, top-level `await` allowed. Markdown, raw and unparsable cells are all comments."""

    path: str
    cell: Cell
    code: str
    tree: ast.Module
    typed_lines: tuple[int, ...]
    """For each line of `code`, the line of `cell.text` that it came from, counted from 1."""

    @cached_property
    def lines(self) -> list[str]:
        return self.code.split("\n")

    @cached_property
    def _typed(self) -> list[str]:
        return self.cell.text.split("\n")

    def place(self, node: ast.stmt | ast.expr) -> Place:
        """Where a node of `tree` starts in the cell as typed."""
        number = self.typed_lines[node.lineno - 1]
        typed, plain = self._typed[number - 1], self.lines[node.lineno - 1]
        # The columns of `ast` count UTF-8 bytes.
        encoded = plain.encode()
        start = len(encoded[: node.col_offset].decode())
        part = encoded[node.col_offset : node.end_col_offset if node.end_lineno == node.lineno else None].decode()
        if typed != plain:
            start = typed.find(part)
        if start < 0:
            start, part = len(typed) - len(typed.lstrip()), typed.strip()
        line = self.cell.first_line + number - 1
        return Place(self.path, self.cell.number, line, start + 1, start + 1 + len(part), typed)


class Note(NamedTuple):
    """Something that the translation leaves for a person."""

    kind: Literal["unparsable", "untranslated", "disarmed", "colab", "manual"]
    """`unparsable` and `untranslated` code went unread; `colab` code runs only there, unless it is exported."""
    place: Place
    message: str


class WrittenFile(NamedTuple):
    """A Python file that a `%%writefile` cell writes."""

    path: str
    """With `/`, as typed."""
    after: int
    """The index in `Translation.cells` of the cell that writes it."""
    module: PlainCell
    """Its whole content, placed in that cell."""


class Helper(NamedTuple):
    """A function, class or constant that translated code uses and that the script has to define."""

    name: str
    code: str
    """Safe at module level, where a spawned worker runs it again. It needs only imports and earlier helpers."""
    effect: Literal["none", "files", "folder"] = "none"
    """What using it can change that a later import may need: files, or the working folder."""


class Root(NamedTuple):
    """The folder that stands for /content in a hosted document, unless CONTENT_ROOT names another."""

    own_folder: str | None = None
    """Its path from the working folder, if the document gets one of its own. Otherwise it is the working folder."""
    start: str = ""
    """The subfolder of its own folder that the document starts in."""
    reasons: tuple[tuple[Place, str], ...] = ()
    """Why it gets one of its own, each in a clause."""
    deleted: tuple[str, ...] = ()
    """The paths that it deletes or moves in the working folder."""
    may_split_at: Place | None = None
    """The first command whose shell could split the root's path at a space."""


@dataclass(frozen=True)
class Translation:
    document: Document
    cells: tuple[PlainCell, ...]
    imports: tuple[str, ...] = ()
    """One-line imports of the standard library that cells and helpers need. Each binds one name, which the
    document either never binds or binds to the same thing."""
    helpers: tuple[Helper, ...] = ()
    written: tuple[WrittenFile, ...] = ()
    notes: tuple[Note, ...] = ()
    pip_installs: tuple[tuple[str, ...], ...] = ()
    """The arguments of each `pip install`, as typed."""
    programs: tuple[str, ...] = ()
    """The programs that the remaining shell lines need."""
    reducer_options: ReducerOptions | None = None
    """The options of the document's `%spawnsafe on`, if it has one."""
    root: Root | None = None
    """None if the document was not hosted, or has no use for a root."""
    is_exported: bool = False
    """Whether the document is an exported script. Its text then defines the helpers itself."""
