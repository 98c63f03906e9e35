"""How a module's author writes, so that new code looks like the rest."""

from __future__ import annotations

import ast
from collections import Counter
from itertools import pairwise
from typing import NamedTuple, TypeVar

from jupyter_spawnsafe.syntax.positions import Positions
from jupyter_spawnsafe.syntax.scopes import DefinitionNode
from jupyter_spawnsafe.syntax.tokens import strings
from jupyter_spawnsafe.syntax.tree import inner_statements

T = TypeVar("T")


class Style(NamedTuple):
    indent: str
    """One level of indentation."""
    quote: str
    gap: int
    """The blank lines around a top-level definition."""

    def literal(self, value: str) -> str:
        text = repr(value)
        if "'" in value or '"' in value:
            return text
        return f"{self.quote}{text[1:-1]}{self.quote}"


def style_of(text: Positions, tree: ast.Module) -> Style:
    first_inner = (inner for statement in tree.body for inner in inner_statements(statement)[:1])
    margins = [margin.lstrip("\f") for inner in first_inner if (margin := text.margin(text.start(inner)))]
    openings = (text.code[token.start + len(token.prefix) : token.body] for token in strings(text.code))
    quotes = [opening for opening in openings if len(opening) == 1]
    gaps = [
        blank_lines_above(text, text.with_comments_above(text.start(node)))
        for before, node in pairwise(tree.body)
        if isinstance(before, DefinitionNode) and isinstance(node, DefinitionNode)
    ]
    return Style(_commonest(margins, "    "), _commonest(quotes, '"'), 1 if _commonest(gaps, 2) < 2 else 2)


def _commonest(choices: list[T], default: T) -> T:
    return Counter(choices).most_common(1)[0][0] if choices else default


def blank_lines_above(text: Positions, offset: int) -> int:
    before = text.code[: text.line_start(offset)]
    return max(before.count("\n", len(before.rstrip())) - 1, 0)
