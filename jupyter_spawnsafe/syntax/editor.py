"""Edit text by position, so that all around the edits stays as it was typed.

`splice` edits any text at once. `Editor` gathers edits to a module and traces the lines of the result back to the
original. `NestedEditor` lets edits lie inside each other, for code that is both changed and moved.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence

from jupyter_spawnsafe.syntax.positions import Positioned, Positions, Span
from jupyter_spawnsafe.syntax.text import dedent
from jupyter_spawnsafe.syntax.tokens import lines_inside_strings
from jupyter_spawnsafe.syntax.tree import all_statements, blocks, child_nodes

Edit = tuple[int, int, str]
"""A start, an end, and the text to put between them."""


def splice(text: str, edits: Iterable[Edit]) -> str:
    """Apply edits, given in any order. One that starts inside another is dropped."""
    pieces = []
    position = 0
    for start, end, replacement in _without_overlaps(edits):
        pieces += [text[position:start], replacement]
        position = end
    pieces.append(text[position:])
    return "".join(pieces)


def _without_overlaps(edits: Iterable[Edit]) -> Iterator[Edit]:
    """The edits that apply, in the order of the text. Insertions at one place keep their own order."""
    position = 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        if start >= position:
            yield start, end, replacement
            position = end


class Editor(Positions):
    """Gathers edits to a module's text. All positions are those of the unedited text."""

    def __init__(self, code: str, typed_lines: Sequence[int] = ()) -> None:
        """`typed_lines` gives the number to report for each line, if `code` was itself made from another text."""
        super().__init__(code)
        self._typed_lines = typed_lines or range(1, code.count("\n") + 2)
        self._edits: list[Edit] = []
        self._replaced: dict[ast.stmt, list[str]] = {}

    @property
    def text(self) -> str:
        return self.code

    @property
    def changed(self) -> bool:
        return bool(self._edits or self._replaced)

    def replace_span(self, start: int, end: int, text: str) -> None:
        self._edits.append((start, end, text))

    def replace(self, node: Positioned, text: str) -> None:
        self.replace_span(*self.span(node), text)

    def replace_statement(self, node: ast.stmt, parts: Sequence[str]) -> None:
        """Put statements and comments in the place of a simple statement. Each part starts a line."""
        self._replaced[node] = []
        for part in parts:
            if _is_comment(part):
                self._replaced[node] += part.split("\n")
            else:
                self._replaced[node].append(part)

    def add_after(self, node: ast.stmt, code: str) -> None:
        """Add a statement of one line after a simple statement."""
        end = self.end(node)
        if self._stands_alone(node):
            end = self.line_end(end)
            self.replace_span(end, end, f"\n{self.margin(self.start(node))}{code}")
        else:
            self.replace_span(end, end, f"; {code}")

    def add_first(self, code: str) -> None:
        self._edits.insert(0, (0, 0, f"{code}\n"))

    def is_replaced(self, node: ast.stmt) -> bool:
        return node in self._replaced

    def is_removed(self, node: ast.stmt) -> bool:
        """Whether nothing but comments takes the statement's place."""
        return node in self._replaced and all(map(_is_comment, self._replaced[node]))

    def remaining(self, tree: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Each node outside the replaced statements, with its parent, parents first and in the order of the text."""
        waiting = [(tree, tree)]
        while waiting:
            node, parent = waiting.pop()
            if node not in self._replaced:
                yield node, parent
            # Asked again, because the caller may just have replaced it.
            if node not in self._replaced:
                children = [(child, node) for child in child_nodes(node)]
                waiting += reversed(children)

    def result(self, tree: ast.Module | None = None) -> tuple[str, tuple[int, ...]]:
        """The edited text, and for each of its lines the typed one. A block of `tree` that is emptied gets `pass`."""
        if tree and self._replaced:
            self._fill_emptied_blocks(tree)
        edits = self._edits + [self._statement_edit(node, parts) for node, parts in self._replaced.items()]
        return splice(self.code, edits), self._trace_lines(edits)

    def _fill_emptied_blocks(self, tree: ast.Module) -> None:
        for statement in all_statements(tree):
            for block in blocks(statement):
                if all(map(self.is_removed, block)):
                    self._replaced[block[-1]].append("pass")

    def _trace_lines(self, edits: list[Edit]) -> tuple[int, ...]:
        """The typed line of each edited one. New lines count as the line on which their edit starts."""
        traced = [self._typed_lines[0]]
        position = line = 0
        for start, end, replacement in _without_overlaps(edits):
            first_line = line + self.code.count("\n", position, start)
            traced += self._typed_lines[line + 1 : first_line + 1]
            traced += [self._typed_lines[first_line]] * replacement.count("\n")
            line = first_line + self.code.count("\n", start, end)
            removes_whole_lines = not replacement and self.code.endswith("\n", start, end)
            if removes_whole_lines:
                traced[-1] = self._typed_lines[line]
            position = end
        last_line = line + self.code.count("\n", position)
        traced += self._typed_lines[line + 1 : last_line + 1]
        return tuple(traced)

    def _statement_edit(self, node: ast.stmt, parts: list[str]) -> Edit:
        start, end = self.span(node)
        if not self._stands_alone(node):
            # A comment would swallow the rest of the line.
            statements = [part for part in parts if not _is_comment(part)]
            return start, end, "; ".join(statements) or "pass"
        if parts:
            return start, end, _indent_later_lines("\n".join(parts), self.margin(start))
        next_line = min(self.line_end(end) + 1, len(self.code))
        trailing_comment = self.code[end:next_line].lstrip()
        if trailing_comment:
            return start, next_line - len(trailing_comment), ""
        return self.line_start(start), next_line, ""

    def _stands_alone(self, node: ast.stmt) -> bool:
        """Whether a statement shares its lines with no other, and with no `if x:` before it."""
        start, end = self.span(node)
        before = self.code[self.line_start(start) : start]
        after = self.code[end : self.line_end(end)]
        above = self._lines[node.lineno - 2] if node.lineno > 1 else ""
        is_continued = above.endswith("\\") and "#" not in above
        return not before.strip() and after.strip()[:1] in ("", "#") and not is_continued


def _is_comment(part: str) -> bool:
    return part.startswith("#")


def _indent_later_lines(code: str, margin: str) -> str:
    inside_strings = lines_inside_strings(code)
    lines = code.split("\n")
    for index in range(1, len(lines)):
        if index not in inside_strings:
            lines[index] = margin + lines[index]
    return "\n".join(lines)


class NestedEditor(Positions):
    """Gathers edits that may lie inside each other, and renders any stretch of the text with them.

    An edit hides those inside it. If its text is a function, that can `render` them, and so sees later edits too.
    """

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self._edits: dict[Span, str | Callable[[], str]] = {}

    def replace(self, span: Span, text: str | Callable[[], str]) -> None:
        self._edits[span] = text

    def remove(self, span: Span) -> None:
        """Take out a statement that has its lines to itself, and the blank line after it."""
        start, end = span
        if self.code.startswith("\n\n", end):
            end += 1
        self.replace((self.line_start(start) - 1, end), "")

    def render(self, span: Span, *, moved: bool = False) -> str:
        """The text with its edits. For text that has `moved`, without the edit that stands in for it."""
        first, last = span
        inside = [(start, end) for start, end in self._edits if first <= start and end <= last]
        if moved and span in inside:
            inside.remove(span)
        edits = []
        position = first
        for start, end in sorted(inside, key=_insertions_then_outermost):
            if start >= position:
                text = self._edits[start, end]
                edits.append((start - first, end - first, text if isinstance(text, str) else text()))
                position = end
        return splice(self.code[first:last], edits)

    def statement(self, span: Span, *, moved: bool = False) -> str:
        """Render a statement at the left margin."""
        return dedent(self.margin(span[0]) + self.render(span, moved=moved))


def _insertions_then_outermost(span: Span) -> tuple[int, bool, int]:
    start, end = span
    return start, start != end, -end
