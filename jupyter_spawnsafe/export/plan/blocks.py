"""Cuts a document into its top-level statements, each with the comments and Markdown that belong to it."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from jupyter_spawnsafe.analysis.values.abstract import Site
from jupyter_spawnsafe.export.edits import Texts
from jupyter_spawnsafe.syntax.editor import NestedEditor
from jupyter_spawnsafe.syntax.positions import Span
from jupyter_spawnsafe.syntax.scopes import is_main_guard, own_statements
from jupyter_spawnsafe.translate.result import PlainCell, Translation


@dataclass(eq=False)
class Block:
    """One top-level statement."""

    cell: PlainCell
    node: ast.stmt
    span: Span
    above: list[str] = field(default_factory=list)
    """The comment lines before it, with the blank lines among them."""
    below: list[str] = field(default_factory=list)
    """The comment lines that end its cell."""
    prose: list[str] = field(default_factory=list)
    """For the first block of a cell: the Markdown before that cell."""
    spaced: bool = False
    """Whether a blank line, or the start of a cell, comes before it."""

    @property
    def site(self) -> Site:
        return Site(self.cell, self.node)


@dataclass
class Outline:
    """A document as blocks. The body of a `__main__` guard counts as top-level, since it was for the notebook."""

    opening: list[str]
    """The Markdown before any code."""
    blocks: list[Block]
    closing: list[str]
    owner: dict[ast.AST, Block]
    """For each statement outside functions and classes, the block that holds it."""


def outline(translation: Translation, texts: Texts) -> Outline:
    opening, blocks, waiting = list[str](), list[Block](), list[str]()
    for cell in translation.cells:
        if not cell.tree.body:
            prose = waiting if blocks else opening
            prose += _paragraph(cell.code)
            continue
        own = _cut(cell, texts.of(cell))
        own[0].prose, own[0].spaced = waiting, True
        blocks += own
        waiting = []
    owner: dict[ast.AST, Block] = {node: block for block in blocks for node in own_statements(block.node)}
    return Outline(_trimmed(opening), blocks, _trimmed(waiting), owner)


def _flattened(body: list[ast.stmt]) -> list[ast.stmt]:
    """The statements, with each plain guard replaced by its body."""
    statements = []
    for node in body:
        if isinstance(node, ast.If) and is_main_guard(node) and not node.orelse:
            statements += _flattened(node.body)
        else:
            statements.append(node)
    return statements


def _paragraph(comments: str) -> list[str]:
    """The lines of a cell without code, and a blank one after them."""
    if not comments.strip():
        return []
    lines = [line.strip() for line in comments.strip("\n").split("\n")]
    return [*lines, ""]


def _cut(cell: PlainCell, text: NestedEditor) -> list[Block]:
    blocks: list[Block] = []
    position = 0
    for node in _flattened(cell.tree.body):
        start, end = text.span(node)
        between = text.code[position:start].split("\n")[:-1]
        if blocks:
            between = between[1:]  # The rest of the last statement's line.
        gap = _comments(between)
        position = _past_inner_comments(text, text.with_comment(end), len(text.margin(start)), node)
        blocks.append(Block(cell, node, (start, position), _without_leading_blanks(gap), spaced=gap[:1] == [""]))
    blocks[-1].below = _comments(text.code[position:].rstrip().split("\n")[1:])
    return blocks


def _comments(lines: list[str]) -> list[str]:
    """The comments and single blank lines among the lines between statements, without the head of a guard."""
    kept: list[str] = []
    for line in lines:
        if "#" in line:
            kept.append(line[line.index("#") :])
        elif not line.strip() and kept[-1:] != [""]:
            kept.append("")
    return kept


def _past_inner_comments(text: NestedEditor, end: int, margin: int, node: ast.stmt) -> int:
    """The end of a statement, with the indented comments that follow a compound one as part of its body."""
    position = end
    while hasattr(node, "body") and text.code[position : position + 1] == "\n":
        line = text.code[position + 1 : text.line_end(position + 1)]
        content = line.lstrip()
        if content and not (content.startswith("#") and len(line) - len(content) > margin):
            break
        position += len(line) + 1
        if content:
            end = position
    return end


def _without_leading_blanks(lines: list[str]) -> list[str]:
    return lines[1:] if lines[:1] == [""] else lines


def _trimmed(lines: list[str]) -> list[str]:
    return lines[:-1] if lines[-1:] == [""] else lines
