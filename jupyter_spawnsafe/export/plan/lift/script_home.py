"""An exported script as the home of lifted definitions. What they need is hoisted."""

from __future__ import annotations

import ast

from jupyter_spawnsafe.analysis.facts import Effects
from jupyter_spawnsafe.analysis.values.abstract import Definition, Site
from jupyter_spawnsafe.export.edits import Texts
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.blocks import Block
from jupyter_spawnsafe.export.plan.lift.home import Home
from jupyter_spawnsafe.export.plan.placement import Placement, Proof
from jupyter_spawnsafe.export.script_names import ScriptNames


class ScriptHome(Home):
    def __init__(self, placement: Placement, texts: Texts, names: ScriptNames) -> None:
        super().__init__([placement.facts], texts, names)
        self._placement = placement
        self._facts = placement.facts

    def made(self, node: ast.AST) -> list[Definition]:
        return self._facts.definitions.get(node, [])

    def block_of(self, site: Site, around: list[ast.AST]) -> Block:
        module = self.made(site.node)[-1].frame.module
        if module is not self._facts.main:
            raise Blocker(site, f"this belongs to the module `{module.name}`, which `jupyter spawnsafe fix` repairs")
        owners = self._placement.outline.owner
        return next(owners[node] for node in around if node in owners)

    def is_free_at_top(self, name: str) -> bool:
        return len(self.names.uses(name)) == 1 and not self._placement.is_read_as_global(name)

    def take_as_definition(self, statement: ast.Assign, name: str) -> bool:
        if not self._placement.is_settled(name):
            return False
        self._placement.demand(statement)
        return True

    def provide_for_class(self, site: Site, names: list[str], block: Block) -> tuple[ast.AST, ...]:
        return self._hoist_globals(site, names)

    def provide_for_factory(self, site: Site, names: list[str], factory: ast.FunctionDef | None) -> None:
        if factory:
            if not self._placement.is_settled(factory.name):
                raise Blocker(site, f"its factory `{factory.name}` has several meanings")
            self._placement.demand(factory)
        self._hoist_globals(site, names)

    def _hoist_globals(self, site: Site, names: list[str]) -> tuple[ast.AST, ...]:
        assert isinstance(site.node, ast.ClassDef)
        proof = Proof()
        for name in names:
            if name in self._facts.bindings and not self._placement.is_settled(name):
                raise Blocker(site, f"the local class `{site.node.name}` needs `{name}`, which has several meanings")
            self._placement.need_name(name, site.node, Effects(self.made(site.node)[-1].allocated), proof)
        for needed in proof.needs:
            self._placement.demand(needed)
        return tuple(proof.needs)
