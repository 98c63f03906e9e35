"""Gives each needed version of a redefined name its own name, and takes definitions out of `if`, `try` and `with`."""

from __future__ import annotations

import ast

from jupyter_spawnsafe.analysis.values.abstract import Class
from jupyter_spawnsafe.export.plan.planner import Plan
from jupyter_spawnsafe.libraries.knowledge import last_of
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, own_nodes
from jupyter_spawnsafe.syntax.text import literal

_NEVER_SHOW_THEIR_NAME = frozenset({"object", "Dataset", "IterableDataset", "ABC"})


class Versions:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.placement, self.facts = plan, plan.placement, plan.placement.facts
        self._names: dict[ast.AST, str] = {}
        self._removed: set[ast.AST] = set()
        for node in self.placement.chosen:
            if isinstance(node, DefinitionNode) and self.placement.is_versioned(node):
                binders = [binder for binder, _ in self.facts.bindings[node.name]]
                self._names[node] = plan.names.fresh(f"{node.name}_v{binders.index(node) + 1}".lstrip("_"))
                text = plan.texts.of(self.placement.site(node).cell)
                text.replace(text.name_span(node), self._names[node])
        for node, proof in self.placement.chosen.items():
            text = plan.texts.of(self.placement.site(node).cell)
            for use, provider in proof.versions:
                text.replace(text.span(use), self._names[provider])

    def alias(self, node: ast.AST) -> str:
        """The assignment that makes a version current, or nothing if the statement is no version."""
        return f"{node.name} = {self._names[node]}" if isinstance(node, DefinitionNode) and node in self._names else ""

    def restore_name(self, node: ast.AST) -> str:
        """Pickle goes by `__qualname__`, so `__name__` can be put back wherever it might be shown."""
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
        suites = (
            getattr(part, field, None) for part in own_nodes([block.node]) for field in ("body", "orelse", "finalbody")
        )
        suite = next(suite for suite in suites if isinstance(suite, list) and node in suite)
        others = [other for other in suite if other is not node and other not in self._removed]
        alone_on_its_lines = text.margin(span[0]) and span[1] == text.line_end(span[1])
        if self.alias(node) or not others or not alone_on_its_lines:
            text.replace(span, self.alias(node) or "pass")
        else:
            self._removed.add(node)
            text.remove(span)
        return moved
