"""Notebooks import the same things again and again. A script does so once, and keeps the comments of the others."""

from __future__ import annotations

import ast
import copy

from jupyter_spawnsafe.export.plan.blocks import Block
from jupyter_spawnsafe.export.plan.placement import is_star_import
from jupyter_spawnsafe.export.plan.planner import Plan
from jupyter_spawnsafe.syntax.scopes import ImportNode, import_target, imported_name

_WIDTH = 100


class RepeatedImports:
    """Is given the cells in the order of the document."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._seen: set[tuple[str, str, str]] = set()
        self._has_other_code = False
        self.comments_left: list[str] = []
        """Those that wait for the next cell, since nothing of their own cell stays in its place."""

    def without_them(self, blocks: list[Block]) -> list[Block]:
        """One cell's blocks. The first of those that are left has all the prose."""
        kept: list[Block] = []
        prose = [*self.comments_left, *blocks[0].prose]
        comments: list[str] = []
        spaced = False
        for block in blocks:
            comments += block.above
            spaced = spaced or block.spaced
            if self._drop_repeats(block):
                comments += block.below
                continue
            block.above, block.spaced = comments, spaced
            kept.append(block)
            comments, spaced = [], False
        if kept:
            only_imports = all(isinstance(block.node, ImportNode) for block in kept)
            if only_imports and self._has_other_code:
                # The imports leave for the top, and their Markdown is more about what follows it.
                kept[0].prose, self.comments_left = [], prose
            else:
                kept[0].prose, self.comments_left = prose, []
            self._has_other_code |= not only_imports
            kept[-1].below += comments
        else:
            self.comments_left = [*prose, *comments, ""] if comments else prose
        return kept

    def _drop_repeats(self, block: Block) -> bool:
        """Take out of an import what earlier ones have done, and tell whether that is all of it."""
        node, placement = block.node, self._plan.placement
        if not isinstance(node, ImportNode) or node not in placement.chosen or is_star_import(node):
            return False
        new = []
        for alias in node.names:
            name = imported_name(node, alias)
            submodule = alias.name if isinstance(node, ast.Import) and not alias.asname else ""
            made = name, import_target(node, alias), submodule
            if made not in self._seen or not placement.is_settled(name):
                new.append(alias)
            self._seen.add(made)
        text = self._plan.texts.of(block.cell)
        if len(new) == len(node.names) or "#" in text.source(node):
            return False
        if new:
            text.replace(text.span(node), _import_of(node, new, text.margin(text.start(node))))
            return False
        _, mark, remark = text.code[text.end(node) : block.span[1]].partition("#")
        block.below[:0] = [mark + remark] if mark else []
        return True


def _import_of(node: ImportNode, aliases: list[ast.alias], margin: str) -> str:
    shorter = copy.copy(node)
    shorter.names = aliases
    line = ast.unparse(shorter)
    if isinstance(node, ast.Import) or len(line) <= _WIDTH:
        return line
    start = line[: line.index(" import ")]
    lines = [f"{start} import (", *(f"    {ast.unparse(alias)}," for alias in aliases), ")"]
    return f"\n{margin}".join(lines)
