"""Find where the nodes of a tree stand in the text that it was parsed from."""

from __future__ import annotations

import ast
import itertools
from functools import cached_property

from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.scopes import DefinitionNode
from jupyter_spawnsafe.syntax.tokens import lines_inside_strings

Positioned = ast.stmt | ast.expr | ast.arg
Span = tuple[int, int]
"""A start and an end, as in a slice of the text."""

_DEFINITION_NAME = regex(r"(?:async[\s\\]+)?(?:def|class)[\s\\]+([^\s\\(:\[]+)")


class Positions:
    """Turns the lines and columns of `ast` into offsets, which are indexes into `code`."""

    def __init__(self, code: str) -> None:
        self.code = code
        self._characters_by_bytes: dict[int, dict[int, int]] = {}

    @cached_property
    def _lines(self) -> list[str]:
        return self.code.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(line) + 1 for line in self._lines)]

    def offset(self, line: int, column: int) -> int:
        """The offset of a position as `ast` gives it: lines count from 1, and columns count UTF-8 bytes."""
        text = self._lines[line - 1]
        if column and not text.isascii():
            if line not in self._characters_by_bytes:
                ends = itertools.accumulate(len(character.encode()) for character in text)
                self._characters_by_bytes[line] = {end: count for count, end in enumerate(ends, 1)}
            column = self._characters_by_bytes[line].get(column, len(text))
        return self._line_starts[line - 1] + column

    def start(self, node: Positioned) -> int:
        """Where a node starts. Unlike in `ast`, a definition starts with its first decorator."""
        if isinstance(node, DefinitionNode) and node.decorator_list:
            return self.code.rindex("@", 0, self.start(node.decorator_list[0]))
        return self.offset(node.lineno, node.col_offset)

    def end(self, node: Positioned) -> int:
        return self.offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def span(self, node: Positioned) -> Span:
        return self.start(node), self.end(node)

    def source(self, node: Positioned) -> str:
        return self.code[self.start(node) : self.end(node)]

    def name_span(self, node: DefinitionNode) -> Span:
        """Where the name of a function or a class stands, which `ast` does not record."""
        match = _DEFINITION_NAME.match(self.code, self.offset(node.lineno, node.col_offset))
        assert match
        return match.span(1)

    def line_start(self, offset: int) -> int:
        return self.code.rfind("\n", 0, offset) + 1

    def line_end(self, offset: int) -> int:
        """The offset of the next line break, or the end of the text."""
        found = self.code.find("\n", offset)
        return len(self.code) if found < 0 else found

    def margin(self, offset: int) -> str:
        """The indentation before an offset. Empty if code stands before it on its line."""
        before = self.code[self.line_start(offset) : offset]
        return "" if before.strip() else before

    def with_comment(self, end: int) -> int:
        """Extend the end of a statement over the comment on its line, if no statement follows there."""
        rest = self.code[end : self.line_end(end)]
        if rest.lstrip(" \t;")[:1] in ("", "#"):
            return end + len(rest)
        return end

    def with_comments_above(self, start: int) -> int:
        """Extend the start of a statement over the comment lines, at its own margin, that stand right above it."""
        margin = self.margin(start)
        while line_start := self.line_start(start):
            above = self.line_start(line_start - 1)
            if not self.code.startswith(f"{margin}#", above) or self.code.count("\n", 0, above) in self._in_strings:
                break
            start = above + len(margin)
        return start

    @cached_property
    def _in_strings(self) -> set[int]:
        return lines_inside_strings(self.code)

    def find(self, character: str, start: int) -> int:
        """The next such character outside comments, in a stretch that has no strings."""
        while self.code[start] != character:
            if self.code[start] == "#":
                start = self.line_end(start)
            else:
                start += 1
        return start
