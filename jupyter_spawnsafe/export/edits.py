"""Edits by position, so that all the text around them stays as it was typed."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable

from jupyter_spawnsafe.syntax.editor import Editor
from jupyter_spawnsafe.syntax.scopes import DefinitionNode
from jupyter_spawnsafe.syntax.text import dedent
from jupyter_spawnsafe.translate.result import PlainCell

_NAME = re.compile(r"(?:async[\s\\]+)?(?:def|class)[\s\\]+([^\s\\(:\[]+)")

Positioned = ast.stmt | ast.expr | ast.arg
Span = tuple[int, int]


class CellText:
    """One cell's code and its edits. An edit may lie inside another, whose text is then made from `render`."""

    def __init__(self, cell: PlainCell) -> None:
        self.code = cell.code
        self.offset = Editor(cell.code).offset
        self._edits: dict[Span, Callable[[], str]] = {}

    def start(self, node: Positioned) -> int:
        if decorators := getattr(node, "decorator_list", None):
            return self.code.rindex("@", 0, self.start(decorators[0]))
        return self.offset(node.lineno, node.col_offset)

    def end(self, node: Positioned) -> int:
        assert node.end_lineno and node.end_col_offset is not None
        return self.offset(node.end_lineno, node.end_col_offset)

    def span(self, node: Positioned) -> Span:
        return self.start(node), self.end(node)

    def line_start(self, offset: int) -> int:
        return self.code.rfind("\n", 0, offset) + 1

    def line_end(self, offset: int) -> int:
        found = self.code.find("\n", offset)
        return len(self.code) if found < 0 else found

    def margin(self, offset: int) -> str:
        """The indentation before an offset, if nothing else is."""
        before = self.code[self.line_start(offset) : offset]
        return "" if before.strip() else before

    def with_comment(self, end: int) -> int:
        """Extend the end of a statement over the comment on its line, if no statement follows there."""
        rest = self.code[end : self.line_end(end)]
        return end + len(rest) if rest.lstrip(" \t;")[:1] in ("", "#") else end

    def find(self, character: str, start: int) -> int:
        """The next such character outside comments, in a stretch that has no strings."""
        while self.code[start] != character:
            start = self.line_end(start) if self.code[start] == "#" else start + 1
        return start

    def name_span(self, node: DefinitionNode) -> Span:
        match = _NAME.match(self.code, self.offset(node.lineno, node.col_offset))
        assert match
        return match.span(1)

    def remove(self, span: Span) -> None:
        """Take out a statement that has its lines to itself, and the blank line after it."""
        end = span[1] + (self.code[span[1] : span[1] + 2] == "\n\n")
        self.replace((self.line_start(span[0]) - 1, end), "")

    def replace(self, span: Span, text: str | Callable[[], str]) -> None:
        self._edits[span] = (lambda: text) if isinstance(text, str) else text

    def render(self, span: Span, *, moved: bool = False) -> str:
        """The text with its edits. For text that has `moved`, without the edit that stands in for it."""
        pieces, (position, end) = [], span
        inside = [edit for edit in self._edits if position <= edit[0] and edit[1] <= end]
        for edit in sorted(inside, key=lambda edit: (edit[0], edit[0] != edit[1], -edit[1])):
            if edit[0] >= position and not (moved and edit == span):
                pieces += [self.code[position : edit[0]], self._edits[edit]()]
                position = edit[1]
        return "".join([*pieces, self.code[position:end]])

    def statement(self, span: Span, *, moved: bool = False) -> str:
        """A statement's text, at the left margin."""
        return dedent(self.margin(span[0]) + self.render(span, moved=moved))


class Texts(dict[int, CellText]):
    def of(self, cell: PlainCell) -> CellText:
        if id(cell) not in self:
            self[id(cell)] = CellText(cell)
        return self[id(cell)]
