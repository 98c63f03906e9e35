"""Edit a cell's text by the positions of its nodes, keeping track of where each line was typed."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property

from jupyter_spawnsafe.syntax.tokens import lines_inside_strings
from jupyter_spawnsafe.syntax.tree import all_statements, blocks

Located = ast.stmt | ast.expr | ast.arg


class Editor:
    def __init__(self, text: str, typed_lines: Sequence[int] = ()) -> None:
        self.text = text
        self._typed = typed_lines or range(1, text.count("\n") + 2)
        self._edits: list[tuple[int, int, str]] = []
        self._statements: dict[ast.stmt, list[str]] = {}
        self._columns: dict[int, dict[int, int]] = {}

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(line) + 1 for line in self._lines)]

    @property
    def changed(self) -> bool:
        return bool(self._edits or self._statements)

    def offset(self, line: int, column: int) -> int:
        """The index in the text of a position as `ast` gives it, in UTF-8 bytes."""
        text = self._lines[line - 1]
        if column and not text.isascii():
            if line not in self._columns:
                ends = itertools.accumulate(len(character.encode()) for character in text)
                self._columns[line] = {end: count for count, end in enumerate(ends, 1)}
            column = self._columns[line].get(column, len(text))
        return self._starts[line - 1] + column

    def span(self, node: Located) -> tuple[int, int]:
        end = self.offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return self.offset(node.lineno, node.col_offset), end

    def source(self, node: Located) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def replace_span(self, start: int, end: int, text: str) -> None:
        self._edits.append((start, end, text))

    def replace(self, node: Located, text: str) -> None:
        self.replace_span(*self.span(node), text)

    def replace_statement(self, node: ast.stmt, parts: Sequence[str]) -> None:
        """Put statements and comments in the place of a simple statement. Each part starts a line."""
        self._statements[node] = [line for part in parts for line in (part.split("\n") if part[:1] == "#" else [part])]

    def add_after(self, node: ast.stmt, code: str) -> None:
        end = self.span(node)[1]
        if self._stands_alone(node):
            end = self._starts[node.end_lineno or node.lineno] - 1
            self.replace_span(end, end, f"\n{self._margin(node)}{code}")
        else:
            self.replace_span(end, end, f"; {code}")

    def add_first(self, code: str) -> None:
        self._edits.insert(0, (0, 0, f"{code}\n"))

    def is_replaced(self, node: ast.stmt) -> bool:
        return node in self._statements

    def is_removed(self, node: ast.stmt) -> bool:
        return node in self._statements and all(part.startswith("#") for part in self._statements[node])

    def remaining(self, tree: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Each node outside the replaced statements, with its parent, parents first and in the order of the text."""
        waiting = [(tree, tree)]
        while waiting:
            node, parent = waiting.pop()
            if node not in self._statements:
                yield node, parent
            # Asked again, because the caller may just have replaced it.
            if node not in self._statements:
                waiting += [(child, node) for child in ast.iter_child_nodes(node)][::-1]

    def result(self, tree: ast.Module | None = None) -> tuple[str, tuple[int, ...]]:
        """The edited text, and for each of its lines the typed one. A block of `tree` that is emptied gets `pass`."""
        if tree and self._statements:
            for block in (block for node in all_statements(tree) for block in blocks(node)):
                if all(map(self.is_removed, block)):
                    self._statements[block[-1]].append("pass")
        edits = [*self._edits, *itertools.starmap(self._statement_edit, self._statements.items())]
        pieces, position, line = [], 0, 0
        typed = [self._typed[0]]
        for start, end, text in [*sorted(edits, key=lambda edit: edit[:2]), (len(self.text), len(self.text), "")]:
            if start < position:
                continue
            passed = self.text.count("\n", position, start)
            typed += self._typed[line + 1 : line + 1 + passed]
            typed += [self._typed[line + passed]] * text.count("\n")
            line += self.text.count("\n", position, end)
            if not text and self.text.endswith("\n", start, end):
                typed[-1] = self._typed[line]
            pieces += [self.text[position:start], text]
            position = end
        return "".join(pieces), tuple(typed)

    def _statement_edit(self, node: ast.stmt, parts: list[str]) -> tuple[int, int, str]:
        start, end = self.span(node)
        if not self._stands_alone(node):
            return start, end, "; ".join(part for part in parts if not part.startswith("#")) or "pass"
        if parts:
            text = "\n".join(parts)
            inside, margin = lines_inside_strings(text), self._margin(node)
            lines = (line if index in inside else margin + line for index, line in enumerate(text.split("\n")))
            return start, end, "\n".join(lines)[len(margin) :]
        line_end = self._starts[node.end_lineno or node.lineno]
        rest = self.text[end:line_end]
        if rest.strip():
            return start, end + len(rest) - len(rest.lstrip()), ""
        return self._starts[node.lineno - 1], min(line_end, len(self.text)), ""

    def _margin(self, node: ast.stmt) -> str:
        return self.text[self._starts[node.lineno - 1] : self.span(node)[0]]

    def _stands_alone(self, node: ast.stmt) -> bool:
        rest = self.text[self.span(node)[1] : self._starts[node.end_lineno or node.lineno]]
        above = self._lines[node.lineno - 2] if node.lineno > 1 else ""
        is_continued = above.endswith("\\") and "#" not in above
        return not self._margin(node).strip() and rest.strip()[:1] in ("", "#") and not is_continued
