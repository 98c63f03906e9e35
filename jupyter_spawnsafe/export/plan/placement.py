"""Which statements may stand at module level, where every worker runs them again. Each refusal has its reason."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeGuard

from jupyter_spawnsafe.analysis.facts import Effects, Facts, StateChange
from jupyter_spawnsafe.analysis.reproduction import is_bound_once
from jupyter_spawnsafe.analysis.values.abstract import Event, Site
from jupyter_spawnsafe.analysis.values.graph import changes_to
from jupyter_spawnsafe.analysis.values.heap import value_at
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.blocks import Outline
from jupyter_spawnsafe.libraries.distributions import DISTRIBUTIONS
from jupyter_spawnsafe.libraries.knowledge import BUILTINS, is_well_known, last_of, package_of
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, ImportNode, own_nodes, own_statements

_NAMESPACES = frozenset({"globals", "locals", "dir", "vars", "eval"})
_NOTEBOOK_ONLY = ("google.colab", "IPython", "ipywidgets")


@dataclass
class Proof:
    """What a statement needs at module level before it."""

    needs: dict[ast.AST, None] = field(default_factory=dict)
    versions: list[tuple[ast.Name, ast.AST]] = field(default_factory=list)
    """Its names that must be spelt as the version that this definition gets."""


def packages_of(node: ImportNode) -> list[str]:
    return [node.module or ""] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]


def is_installed(module: str) -> bool:
    return is_well_known(package_of(module)) or package_of(module) in DISTRIBUTIONS


def is_star_import(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and node.names[0].name == "*"


def is_dataclass_part(node: ast.expr) -> bool:
    """Whether it is `dataclass`, or a call of that or of `field`."""
    return last_of(ast.unparse(node.func if isinstance(node, ast.Call) else node)) in ("dataclass", "field")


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
        self.facts, self.outline = facts, outline
        self.chosen: dict[ast.AST, Proof] = {}
        """The statements that stand at module level."""
        self.awaits = any(facts.scopes.of_statement(block.node).awaits for block in outline.blocks)
        """Whether the document has a top-level `await`."""
        self._proofs: dict[ast.AST, Proof | Blocker] = {}
        self._start_times = sorted(start.time for start in facts.starts)
        self.first_start = self._start_times[0] if self._start_times else float("inf")
        self._first_use: dict[str, int] = {}
        self._probed: set[str] = set()
        """Names that the program may look up by a string, to see whether they are set yet."""
        self._last_binding: dict[str, int] = {}
        self._assigned_unseen = {
            name for name, events in facts.writes.items() if any(isinstance(e.site.node, ast.Call) for e in events)
        }
        """Globals that `globals().update(...)` assigns, as `%run` does."""
        self._stars = [block.node for block in outline.blocks if is_star_import(block.node)]
        self._state_changes: dict[ast.AST, list[StateChange]] = {}
        for change in facts.state_changes:
            assert change.event.statement
            self._state_changes.setdefault(change.event.statement.node, []).append(change)
        for index, block in enumerate(outline.blocks):
            scope = facts.scopes.of_statement(block.node)
            self._last_binding |= dict.fromkeys(scope.bound, index)
            recursive = (
                {block.node.name} - facts.effects[block.node].reads.keys() if self._defines(block.node) else set()
            )
            for name in (scope.free.keys() | scope.global_reads.keys()) - recursive:
                self._first_use.setdefault(name, index)
            if not _NAMESPACES.isdisjoint(scope.free):
                texts = (part.value for part in ast.walk(block.node) if isinstance(part, ast.Constant))
                self._probed.update(
                    word for text in texts if isinstance(text, str) for word in re.findall(r"\w+", text)
                )

    def _defines(self, node: ast.AST) -> TypeGuard[DefinitionNode]:
        return isinstance(node, DefinitionNode) and node in self.facts.effects

    def site(self, node: ast.AST) -> Site:
        assert isinstance(node, ast.stmt)
        return Site(self.outline.owner[node].cell, node)

    def is_settled(self, name: str) -> bool:
        """Whether a global has one meaning for all the code that reads it. Dead definitions do not count."""
        last = self._last_binding.get(name, 0)
        read_early = self._first_use.get(name, last + 1) <= last
        if name in self._assigned_unseen:
            return False
        if is_bound_once(self.facts, name):
            inherited = (name in BUILTINS and read_early) or (self._stars and name in self.facts.read_while_unbound)
            return not (inherited or name in self.facts.read_before_binding or name in self._probed)
        owner = self.outline.owner
        # Workers that start in between keep the earlier definition, and tasks can name it.
        times = [event.time for event in self.facts.writes.get(name, ())] or [0]
        index = bisect_right(self._start_times, times[0])
        inherited_early = index < len(self._start_times) and self._start_times[index] < times[-1]
        return not (read_early or inherited_early) and all(
            self._defines(node) and node in owner and owner[node].node is node for node, _ in self.facts.bindings[name]
        )

    def is_read_as_global(self, name: str) -> bool:
        return name in self._first_use

    def is_versioned(self, node: ast.AST) -> bool:
        return isinstance(node, DefinitionNode) and not self.is_settled(node.name)

    def demand(self, node: ast.AST) -> None:
        """Put a statement, and all that it needs, at module level; or raise the reason why not."""
        for needed in self.closure(node):
            self.chosen[needed] = self.prove(needed)

    def closure(self, node: ast.AST) -> list[ast.AST]:
        found = {node: None}
        todo = [node]
        while todo:
            new = [
                needed for needed in self.prove(todo.pop()).needs if needed not in found and needed not in self.chosen
            ]
            found |= dict.fromkeys(new)
            todo += new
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
        if self.outline.owner[node].node is not node:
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
        effects = self.facts.effects.get(node) or Effects(0)
        modules = packages_of(node)
        if (
            any(module.startswith(_NOTEBOOK_ONLY) for module in modules)
            or ast.unparse(node) == "from google import colab"
        ):
            raise Blocker(site, "this import is for notebooks")
        if (effects.local_modules or not all(map(is_installed, modules))) and effects.began > self.first_start:
            prepared = (
                e for e in self.facts.effects.values() if e.prepares and self.first_start < e.ended < effects.began
            )
            if any(prepared):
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
        writes = [e for e in self.facts.writes.get(name, ()) if e.time < effects.began and not e.in_worker]
        if not writes:
            proof.needs |= {star: None for star in self._stars if self.facts.effects[star].began < effects.began}
        if self._is_import_name(name) and is_bound_once(self.facts, name):
            # All the imports of it mean the same, and the later ones may be dropped.
            writes = [event for event in writes if self.is_hoisted(event.site.node)][:1] or writes[-1:]
        for event in reversed(writes):
            if event.site.cell is self.facts.prelude:
                break
            provider = self.provider(event)
            proof.needs[provider] = None
            if self.is_versioned(provider):
                uses = [use for use in evaluated_names(node) if use.id == name]
                if not uses or provider is not self.outline.owner[provider].node:
                    raise Blocker(self.site(provider), f"`{name}` has several meanings")
                proof.versions += [(use, provider) for use in uses]
            surely_binds = name in self.facts.scopes.of_statement(self.site(provider).node).bound
            if (surely_binds and not hasattr(provider, "orelse")) or is_bound_once(self.facts, name):
                break
        for event in changes_to(value_at(self.facts.main.attrs, name, effects.began)):
            if event.time < effects.began and not event.in_worker and (provider := self.provider(event)) is not node:
                proof.needs[provider] = None

    def is_setting(self, node: ast.AST) -> bool:
        """Whether it sets one thing in a library, to a constant, once, and before any worker starts."""
        changes = self._state_changes.get(node, [])
        if len(changes) != 1 or not isinstance(node, ast.Assign | ast.Expr) or changes[0].event.time > self.first_start:
            return False
        change, calls = changes[0], [part for part in ast.walk(node) if isinstance(part, ast.Call)]
        if calls != ([node.value] if isinstance(node, ast.Expr) else []) or change.event.site.node not in ast.walk(
            node
        ):
            return False
        if any(isinstance(part, ast.Lambda) for part in ast.walk(node)) or not all(
            self._is_import_name(use.id) for use in evaluated_names(node)
        ):
            return False
        if change.kind in ("environment", "path"):
            return change.name != "os.chdir" and not change.name.startswith("dotenv.")
        alone = sum(other.name == change.name for other in self.facts.state_changes) == 1
        return alone and (change.kind == "attribute" or (change.kind == "call" and last_of(change.name)[:3] == "set"))

    def _is_import_name(self, name: str) -> bool:
        return all(isinstance(binder, ImportNode) for binder, _ in self.facts.bindings.get(name, ()))
