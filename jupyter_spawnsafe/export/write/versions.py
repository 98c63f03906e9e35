"""Gives each needed version of a redefined name its own name, and takes definitions out of `if`, `try` and `with`.

A worker finds a definition by its name, so two definitions of `f` become `f_v1` and `f_v2` at module level. Where each
stood, under the guard, `f = f_v1` makes it the current one.
"""

from __future__ import annotations

import ast

from jupyter_spawnsafe.analysis.values.abstract import Class
from jupyter_spawnsafe.export.plan.planner import Plan
from jupyter_spawnsafe.libraries import NAMELESS_BASES
from jupyter_spawnsafe.libraries.dotted import last_of
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, own_statements
from jupyter_spawnsafe.syntax.text import literal
from jupyter_spawnsafe.syntax.tree import blocks

_NEVER_SHOW_THEIR_NAME = frozenset({"object", "ABC", *NAMELESS_BASES})


class Versions:
    def __init__(self, plan: Plan) -> None:
        """Renames the versions in the plan's texts, and their uses at module level."""
        self.plan = plan
        self.placement = plan.placement
        self.facts = plan.placement.facts
        self._names: dict[ast.AST, str] = {}
        self._removed: set[ast.AST] = set()
        for node in self.placement.chosen:
            if isinstance(node, DefinitionNode) and self.placement.is_versioned(node):
                binders = [binder for binder, _ in self.facts.bindings[node.name]]
                number = binders.index(node) + 1
                self._names[node] = plan.names.generate(node.name.lstrip("_"), [f"{node.name}_v{number}".lstrip("_")])
                text = plan.texts.of(self.placement.site(node).cell)
                text.replace(text.name_span(node), self._names[node])
        for node, proof in self.placement.chosen.items():
            text = plan.texts.of(self.placement.site(node).cell)
            for use, provider in proof.versions:
                text.replace(text.span(use), self._names[provider])

    def alias(self, node: ast.AST) -> str:
        """The assignment that makes a version current, or nothing if the statement is no version."""
        if not isinstance(node, DefinitionNode) or node not in self._names:
            return ""
        return f"{node.name} = {self._names[node]}"

    def restore_name(self, node: ast.AST) -> str:
        """The text to add after a version to give it its `__name__` back, if that might be shown.

        Pickle is not misled, because it goes by `__qualname__`.
        """
        if not isinstance(node, DefinitionNode) or node not in self._names:
            return ""
        made = self.facts.definitions[node]
        bases = {last_of(base) for cls in made if isinstance(cls, Class) for base in cls.library_bases}
        if "__name__" in self.facts.mentioned or bases - _NEVER_SHOW_THEIR_NAME:
            return f"\n\n\n{self._names[node]}.__name__ = {literal(node.name)}"
        return ""

    def extract(self, node: ast.stmt) -> str:
        """Take a statement out of the compound statement that holds it, and give its text."""
        block = self.plan.outline.owner[node]
        text = self.plan.texts.of(block.cell)
        span = text.start(node), text.with_comment(text.end(node))
        moved = text.statement(span, moved=True) + self.restore_name(node)
        siblings = [other for other in _block_holding(node, block.node) if other is not node]
        leaves_block_empty = self._removed.issuperset(siblings)
        has_its_lines_to_itself = text.margin(span[0]) and span[1] == text.line_end(span[1])
        alias = self.alias(node)
        if alias:
            text.replace(span, alias)
        elif leaves_block_empty or not has_its_lines_to_itself:
            text.replace(span, "pass")
        else:
            self._removed.add(node)
            text.remove(span)
        return moved


def _block_holding(node: ast.stmt, root: ast.stmt) -> list[ast.stmt]:
    return next(block for statement in own_statements(root) for block in blocks(statement) if node in block)
