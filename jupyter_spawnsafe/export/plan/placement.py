"""Which statements may stand at module level, where every worker runs them again. Each refusal has its reason."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeGuard

from jupyter_spawnsafe.analysis.facts import Effects, Facts, StateChange
from jupyter_spawnsafe.analysis.facts.queries import is_bound_once, parent_writes
from jupyter_spawnsafe.analysis.values.abstract import Event, Site
from jupyter_spawnsafe.analysis.values.graph import changes_to
from jupyter_spawnsafe.analysis.values.heap import value_at
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.blocks import Outline
from jupyter_spawnsafe.libraries import NOTEBOOK_ONLY, UNREPEATABLE, is_repeatable
from jupyter_spawnsafe.libraries.distributions import is_installed
from jupyter_spawnsafe.libraries.dotted import BUILTINS, last_of
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, ImportNode, own_nodes, own_statements
from jupyter_spawnsafe.syntax.tree import all_nodes, string_value

_NAMESPACES = frozenset({"globals", "locals", "dir", "vars", "eval"})


@dataclass
class Proof:
    """What a statement needs at module level before it."""

    needs: dict[ast.AST, None] = field(default_factory=dict)
    versions: list[tuple[ast.Name, ast.AST]] = field(default_factory=list)
    """Its names that must be spelt as the version that this definition gets."""


def packages_of(node: ImportNode) -> list[str]:
    """The dotted names of the modules that an import statement names."""
    if isinstance(node, ast.ImportFrom):
        return [node.module or ""]
    return [alias.name for alias in node.names]


def is_star_import(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and node.names[0].name == "*"


def is_dataclass_part(node: ast.expr) -> bool:
    """Whether it is `dataclass`, or a call of that or of `field`."""
    if isinstance(node, ast.Call):
        node = node.func
    return last_of(ast.unparse(node)) in ("dataclass", "field")


def evaluated_names(node: ast.AST) -> Iterator[ast.Name]:
    """The names that a statement reads as it runs, in class bodies too."""
    for part in own_nodes([node]):
        if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load):
            yield part
        elif isinstance(part, ast.ClassDef):
            for statement in part.body:
                yield from evaluated_names(statement)


class Placement:
    def __init__(self, facts: Facts, outline: Outline) -> None:
        self.facts = facts
        self.outline = outline
        self.chosen: dict[ast.AST, Proof] = {}
        """The statements that stand at module level."""
        self.awaits = any(facts.scopes.of_statement(block.node).awaits for block in outline.blocks)
        """Whether the document has a top-level `await`."""
        self._proofs: dict[ast.AST, Proof | Blocker] = {}
        self._start_times = sorted(start.time for start in facts.starts)
        self.first_start = min(self._start_times, default=float("inf"))
        self._stars = [block.node for block in outline.blocks if is_star_import(block.node)]
        self._assigned_unseen = {
            name
            for name, events in facts.writes.items()
            if any(isinstance(event.site.node, ast.Call) for event in events)
        }
        """Globals that `globals().update(...)` assigns, as `%run` does."""
        self._state_changes: dict[ast.AST, list[StateChange]] = {}
        for change in facts.state_changes:
            assert change.event.statement
            self._state_changes.setdefault(change.event.statement.node, []).append(change)
        self._first_use: dict[str, int] = {}
        self._last_binding: dict[str, int] = {}
        """For each global, in these two: the number of a block."""
        self._probed: set[str] = set()
        """Names that the program may look up by a string, to see whether they are set yet."""
        for index, block in enumerate(outline.blocks):
            self._index_names(index, block.node)

    def _index_names(self, index: int, node: ast.stmt) -> None:
        scope = self.facts.scopes.of_statement(node)
        self._last_binding |= dict.fromkeys(scope.bound, index)
        used = scope.free.keys() | scope.global_reads.keys()
        if self._defines(node) and node.name not in self.facts.effects[node].reads:
            used.discard(node.name)  # It only calls itself.
        for name in used:
            self._first_use.setdefault(name, index)
        if not _NAMESPACES.isdisjoint(scope.free):
            for part in all_nodes(node):
                if isinstance(part, ast.Constant) and isinstance(part.value, str):
                    self._probed.update(re.findall(r"\w+", part.value))

    @cached_property
    def _file_names(self) -> set[str]:
        """The Python files that the document names in a string of their own."""
        texts = (string_value(node) for block in self.outline.blocks for node in all_nodes(block.node))
        return {text.rpartition("/")[2] for text in texts if text and text.endswith(".py") and ":" not in text}

    def _defines(self, node: ast.AST) -> TypeGuard[DefinitionNode]:
        return isinstance(node, DefinitionNode) and node in self.facts.effects

    def site(self, node: ast.AST) -> Site:
        assert isinstance(node, ast.stmt)
        return Site(self.outline.owner[node].cell, node)

    def is_settled(self, name: str) -> bool:
        """Whether a global has one meaning for all the code that reads it. Dead definitions do not count."""
        facts = self.facts
        if name in self._assigned_unseen:
            return False
        last_binding = self._last_binding.get(name, 0)
        read_early = name in self._first_use and self._first_use[name] <= last_binding
        if is_bound_once(facts, name):
            was_builtin = name in BUILTINS and read_early
            came_from_star = bool(self._stars) and name in facts.read_while_unbound
            return not (was_builtin or came_from_star or name in facts.read_before_binding or name in self._probed)
        if read_early or self._starts_between_writes(name):
            return False
        return all(self._defines(node) and self._is_block(node) for node, _ in facts.bindings[name])

    def _starts_between_writes(self, name: str) -> bool:
        """Whether workers start before a global's last assignment. They keep an earlier value, which tasks can name."""
        writes = self.facts.writes.get(name)
        if not writes:
            return False
        index = bisect_right(self._start_times, writes[0].time)
        return index < len(self._start_times) and self._start_times[index] < writes[-1].time

    def _is_block(self, node: ast.AST) -> bool:
        """Whether a statement stands at the top of its cell, and not inside another."""
        block = self.outline.owner.get(node)
        return block is not None and block.node is node

    def is_read_as_global(self, name: str) -> bool:
        return name in self._first_use

    def is_versioned(self, node: ast.AST) -> bool:
        """Whether it is a definition that needs a new name at module level, since its own has several meanings."""
        return isinstance(node, DefinitionNode) and not self.is_settled(node.name)

    def demand(self, node: ast.AST) -> None:
        """Put a statement, and all that it needs, at module level; or raise the reason why not."""
        for needed in self.closure(node):
            self.chosen[needed] = self.prove(needed)

    def closure(self, node: ast.AST) -> list[ast.AST]:
        """A statement with all that it needs and that is not at module level yet; or raise why one cannot be there."""
        found = {node: None}
        todo = [node]
        while todo:
            for needed in self.prove(todo.pop()).needs:
                if needed not in found and needed not in self.chosen:
                    found[needed] = None
                    todo.append(needed)
        return list(found)

    def is_hoisted(self, node: ast.AST) -> bool:
        block = self.outline.owner.get(node)
        return node in self.chosen or (block is not None and block.node in self.chosen)

    def provider(self, event: Event) -> ast.AST:
        """The statement to hoist for the sake of one assignment: the whole block if it can be, or else a part."""
        if not event.statement or event.statement.node not in self.outline.owner:
            raise Blocker(event.site, "this may run at any time")
        inner, block = event.statement.node, self.outline.owner[event.statement.node]
        if inner is block.node or not isinstance(inner, DefinitionNode | ImportNode):
            return block.node
        try:
            self.closure(block.node)
        except Blocker:
            return inner
        return block.node

    def prove(self, node: ast.AST) -> Proof:
        """What a statement needs in order to stand at module level; or raise why it cannot."""
        if node not in self._proofs:
            self._proofs[node] = Blocker(self.site(node), "this depends on itself")
            try:
                self._proofs[node] = self._prove(node, self.site(node))
            except Blocker as blocker:
                self._proofs[node] = blocker
        proof = self._proofs[node]
        if isinstance(proof, Blocker):
            raise proof
        return proof

    def _prove(self, node: ast.AST, site: Site) -> Proof:
        assert isinstance(node, ast.stmt)
        effects, proof = self.facts.effects.get(node), Proof()
        if effects is None:
            raise Blocker(site, "this is never reached")
        if not self._is_block(node):
            self._check_extractable(node, site)
        for part in own_nodes([node]):
            if isinstance(part, ImportNode):
                self._check_import(part, self.site(part))
            elif isinstance(part, ast.For | ast.While) or self.facts.scopes.of_statement(node).awaits:
                raise Blocker(site, "this is work that only the parent should do")
        if effects.impurity and not isinstance(node, ImportNode) and not self.is_setting(node):
            raise Blocker(effects.impurity, "this computes a value, or has an effect, that workers must not repeat")
        if effects.changed and effects.began > self.first_start:
            raise Blocker(site, "this changes a value after workers have started")
        if isinstance(node, DefinitionNode):
            self._check_definition(node, site, proof)
        for name in effects.reads:
            self.need_name(name, node, effects, proof)
        return proof

    def _check_extractable(self, node: ast.stmt, site: Site) -> None:
        """Raise unless a statement can be taken out of the compound statement that holds it."""
        parts = own_statements(self.outline.owner[node].node)
        around = [part for part in parts if part is not node and node in own_statements(part)]
        if isinstance(node, ImportNode) and not all(isinstance(part, ast.With) for part in around):
            if not all(is_installed(module) for module in packages_of(node)):
                raise Blocker(site, "this import runs only under a condition")
            if any(isinstance(part, ast.Try) for part in around) and not isinstance(around[0], ast.With):
                raise Blocker(site, "this import is allowed to fail, and more than an import hangs on that")
        if isinstance(node, ImportNode) and not all(map(self.is_settled, self.facts.scopes.of_statement(node).bound)):
            raise Blocker(site, "this import binds a name that has other meanings too")
        if isinstance(node, ast.ClassDef) and any(isinstance(part, ast.For | ast.While) for part in around):
            raise Blocker(site, "this class is made anew in a loop")

    def _check_import(self, node: ImportNode, site: Site) -> None:
        modules = packages_of(node)
        imported = modules
        if isinstance(node, ast.ImportFrom):
            imported = [f"{node.module}.{alias.name}" for alias in node.names]
        if any(name.startswith(NOTEBOOK_ONLY) for name in imported):
            raise Blocker(site, "this import is for notebooks")
        effects = self.facts.effects.get(node) or Effects(0)
        is_unknown = not effects.local_modules and not all(map(is_installed, modules))
        if is_unknown and any(f"{last_of(module)}.py" in self._file_names for module in modules):
            raise Blocker(site, "the program writes this module as it runs")
        if effects.began <= self.first_start:
            return
        if is_unknown or (is_star_import(node) and not self.awaits):
            raise Blocker(site, "workers start before this import, which may change what they do")
        if not effects.local_modules:
            return
        for earlier in self.facts.effects.values():
            if earlier.prepares and self.first_start < earlier.ended < effects.began:
                raise Blocker(site, "workers start before the files or settings that this import may need are there")

    def _check_definition(self, node: DefinitionNode, site: Site, proof: Proof) -> None:
        if not self.is_versioned(node):
            # Dead definitions of the name come along, or they would run later and win.
            proof.needs |= {other: None for other, _ in self.facts.bindings.get(node.name, ()) if other is not node}
            if node is not self.facts.bindings[node.name][-1][0]:
                proof.needs.clear()
            return
        own_decorators = any(
            not isinstance(binder, ImportNode)
            for decorator in node.decorator_list
            for name in evaluated_names(decorator)
            for binder, _ in self.facts.bindings.get(name.id, ())
        )
        if own_decorators or (isinstance(node, ast.ClassDef) and not all(map(is_dataclass_part, node.decorator_list))):
            raise Blocker(site, f"`{node.name}` has several meanings, and its decorator could tell if it were renamed")
        for made in self.facts.definitions.get(node, ()):
            if made.inspected and (isinstance(node, ast.ClassDef) or "__qualname__" in self.facts.mentioned):
                raise Blocker(
                    made.inspected, f"`{node.name}` has several meanings, and this could tell if it were renamed"
                )

    def need_name(self, name: str, node: ast.AST, effects: Effects, proof: Proof) -> None:
        """Add the statements that give a global the value which it has when `node` runs."""
        writes = [event for event in parent_writes(self.facts, name) if event.time < effects.began]
        if not writes:
            proof.needs |= {star: None for star in self._stars if self.facts.effects[star].began < effects.began}
        if self.is_import_name(name) and is_bound_once(self.facts, name):
            # All the imports of it mean the same, and the later ones may be dropped.
            hoisted = [event for event in writes if self.is_hoisted(event.site.node)]
            writes = hoisted[:1] or writes[-1:]
        for event in reversed(writes):
            if event.site.cell is self.facts.prelude:
                break
            provider = self.provider(event)
            proof.needs[provider] = None
            if self.is_versioned(provider):
                uses = [use for use in evaluated_names(node) if use.id == name]
                if not uses or not self._is_block(provider):
                    raise Blocker(self.site(provider), f"`{name}` has several meanings")
                proof.versions += [(use, provider) for use in uses]
            surely_binds = name in self.facts.scopes.of_statement(self.site(provider).node).bound
            if (surely_binds and not hasattr(provider, "orelse")) or is_bound_once(self.facts, name):
                break
        for event in changes_to(value_at(self.facts.main.attrs, name, effects.began)):
            if event.time < effects.began and not event.in_worker and (provider := self.provider(event)) is not node:
                proof.needs[provider] = None

    def is_setting(self, node: ast.AST) -> bool:
        """Whether it sets one thing in a library before any worker starts, so that a worker can do the same."""
        changes = self._state_changes.get(node, [])
        if len(changes) != 1 or not isinstance(node, ast.Assign | ast.Expr):
            return False
        change = changes[0]
        if change.event.time > self.first_start or change.event.site.node not in all_nodes(node):
            return False
        if change.kind in ("environment", "path"):
            return self._uses_only_constants(node) and change.name not in UNREPEATABLE
        if not self.facts.effects[node].impure_nodes <= {change.event.site.node}:
            return False
        if any(isinstance(part, ast.Lambda) for part in all_nodes(node)):
            return False
        call = change.event.site.node
        if isinstance(call, ast.Call):
            return is_repeatable(change.name, [keyword.arg for keyword in call.keywords])
        return change.kind == "attribute"

    def _uses_only_constants(self, node: ast.Assign | ast.Expr) -> bool:
        """Whether it is one call, or one assignment without calls, of literals and imported names."""
        calls = [part for part in all_nodes(node) if isinstance(part, ast.Call)]
        expected = [node.value] if isinstance(node, ast.Expr) else []
        if calls != expected or any(isinstance(part, ast.Lambda) for part in all_nodes(node)):
            return False
        return all(self.is_import_name(use.id) for use in evaluated_names(node))

    def is_import_name(self, name: str) -> bool:
        return all(isinstance(binder, ImportNode) for binder, _ in self.facts.bindings.get(name, ()))
