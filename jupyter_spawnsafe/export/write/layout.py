"""Puts the statements in order: module-level code as early as it can go, and the rest under guards, as it stood.

Section 0 holds the imports and section 1 the definitions. From section 1 on, each is followed by a guard. A
statement that depends on guarded work opens the next section, and so keeps its place.
"""

from __future__ import annotations

import ast
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby

from jupyter_spawnsafe.analysis.facts import Effects
from jupyter_spawnsafe.analysis.reproduction import import_target, is_bound_once
from jupyter_spawnsafe.export.plan.blocks import Block
from jupyter_spawnsafe.export.plan.lift.lifter import Lifted
from jupyter_spawnsafe.export.plan.placement import is_installed, is_star_import, packages_of
from jupyter_spawnsafe.export.plan.planner import Plan
from jupyter_spawnsafe.export.write.versions import Versions
from jupyter_spawnsafe.libraries.knowledge import package_of
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, ImportNode, imported_name, own_statements


@dataclass
class Piece:
    text: str
    above: list[str] = field(default_factory=list)
    spaced: bool = False
    is_definition: bool = False
    node: ast.stmt | None = None
    block: Block | None = None
    rebinds: bool = False
    """Whether a name that it binds has, or may have, another meaning elsewhere."""
    needs_setup: bool = False
    """Whether it works only in the parent and its workers, whose folder, `sys.path` or environment it needs."""


@dataclass
class Section:
    module_level: list[Piece] = field(default_factory=list)
    guarded: list[Piece] = field(default_factory=list)


def lay_out(plan: Plan, helper_names: set[str]) -> list[Section]:
    return _Layout(plan, helper_names).run()


class _Layout:
    def __init__(self, plan: Plan, helper_names: set[str]) -> None:
        self.plan, self.placement, self.facts = plan, plan.placement, plan.placement.facts
        self.versions = Versions(plan)
        self.sections = [Section(), Section()]
        # For each name, and each kind of preparation: the first section that comes after its last use or change.
        self._read: defaultdict[str, int] = defaultdict(int)
        self._written: defaultdict[str, int] = defaultdict(int, dict.fromkeys(helper_names, 1))
        self._prepared: defaultdict[str, int] = defaultdict(int)
        self._placed: dict[ast.AST, tuple[int, bool]] = {}
        self._imported: set[str] = set()
        self._imports_made: set[tuple[str, str, str]] = set()
        self._lifted_from = 0
        self._state: defaultdict[ast.AST, list[str]] = defaultdict(list)
        for change in self.facts.state_changes:
            if change.event.statement and (block := plan.outline.owner.get(change.event.statement.node)):
                self._state[block.node].append(package_of(change.name))

    def run(self) -> list[Section]:
        lifted: defaultdict[Block, list[Lifted]] = defaultdict(list)
        for each in self.plan.lifter.lifted:
            lifted[each.block].append(each)
        kept: list[Block] = []
        for _, blocks in groupby(self.plan.outline.blocks, lambda block: id(block.cell)):
            kept += self._without_repeated_imports(list(blocks))
        for block in kept:
            self._lifted_from = 0
            for each in lifted[block]:
                floor, needs_setup = self._after(each.needs)
                self._lifted_from = max(self._lifted_from, floor, 1)
                self._section(max(floor, 1)).module_level.append(
                    Piece(each.text(), is_definition=True, needs_setup=needs_setup)
                )
            self._place(block)
        return self.sections

    def _without_repeated_imports(self, blocks: list[Block]) -> list[Block]:
        """One cell's blocks. Notebooks import the same things again and again; the comments of those stay."""
        kept: list[Block] = []
        prose, comments, spaced = blocks[0].prose, list[str](), False
        for block in blocks:
            is_last_home = block is blocks[-1] and bool(comments or block.above or block.below or (prose and not kept))
            if self._repeats_import(block) and not is_last_home:
                comments, spaced = [*comments, *block.above], spaced or block.spaced
            else:
                block.above, block.spaced = [*comments, *block.above], spaced or block.spaced
                kept.append(block)
                comments, spaced = [], False
        if kept:
            self._attach_prose(prose, kept)
        return kept

    def _repeats_import(self, block: Block) -> bool:
        node = block.node
        if not isinstance(node, ImportNode) or node not in self.placement.chosen or is_star_import(node):
            return False
        made = {(imported_name(node, alias), import_target(node, alias), alias.name) for alias in node.names}
        repeats = made <= self._imports_made and all(self.placement.is_settled(name) for name, _, _ in made)
        self._imports_made |= made
        return repeats and "#" not in self.plan.texts.of(block.cell).render(block.span)

    def _attach_prose(self, prose: list[str], blocks: list[Block]) -> None:
        """The Markdown before a cell goes where most of the cell goes. It is seldom about the imports."""
        sides: tuple[list[Block], list[Block]] = [], []
        for block in blocks:
            if not isinstance(block.node, ImportNode):
                sides[block.node in self.placement.chosen].append(block)
        subject = (max(sides, key=lambda side: sum(block.span[1] - block.span[0] for block in side)) or blocks)[0]
        subject.above[:0] = prose
        for side in filter(None, sides):
            side[0].spaced = True

    def _place(self, block: Block) -> None:
        node, text, chosen = block.node, self.plan.texts.of(block.cell), self.placement.chosen
        inner = [] if node in chosen else [part for part in own_statements(node) if part in chosen]
        for part in inner:
            self._hoist(part, Piece(self.versions.extract(part), spaced=not isinstance(part, ImportNode), node=part))
        piece = Piece(
            "\n".join([text.statement(block.span), *block.below]), block.above, block.spaced, node=node, block=block
        )
        if node not in chosen:
            self._guard(node, piece)
        elif alias := self.versions.alias(node):
            piece.text += self.versions.restore_name(node)
            self._hoist(node, piece)
            self._guard(node, Piece(alias, spaced=block.spaced))
        else:
            self._hoist(node, piece)

    def _guard(self, node: ast.stmt, piece: Piece) -> None:
        self.sections[-1].guarded.append(piece)
        self._record(node, len(self.sections))

    def _hoist(self, node: ast.stmt, piece: Piece) -> None:
        facts, effects = self.facts, self.facts.effects[node]
        statements = own_statements(node)
        imports = [part for part in statements if isinstance(part, ImportNode)]
        piece.is_definition = (
            any(isinstance(part, DefinitionNode) for part in statements) or node in self.plan.lifter.rewritten
        )
        is_setting = self.placement.is_setting(node)
        floor, piece.needs_setup = self._after(tuple(self.placement.chosen[node].needs))
        floors = [floor, self._lifted_from, 0 if (imports or is_setting) and not piece.is_definition else 1]
        floors += [
            self._written[name]
            for name in effects.reads
            if not self.placement.is_settled(name) or name not in facts.bindings
        ]
        if not self.versions.alias(node):
            rebinds = [
                name for name in self._writes(node, effects) if not (imports and self.placement.is_settled(name))
            ]
            piece.rebinds = bool(rebinds) or is_star_import(node)
            floors += [max(self._read[name], self._written[name]) for name in rebinds]
        if is_setting or any(map(is_star_import, imports)):
            floors.append(self._next_in_place() if is_setting else max(self._written.values(), default=0))
        for part in imports:
            floors.append(self._import_floor(part, piece))
        section = max(floors)
        self._section(section).module_level.append(piece)
        self._placed[node] = section, piece.needs_setup
        if not self.versions.alias(node):
            self._record(node, section)

    def _import_floor(self, node: ImportNode, piece: Piece) -> int:
        """An import never moves above the change of files, folder, `sys.path` or settings that it may need."""
        effects, floor = self.facts.effects.get(node) or Effects(0), 0
        for module in packages_of(node):
            package = package_of(module)
            if package in sys.stdlib_module_names or module in self._imported:
                continue
            floor = max(floor, self._prepared[package])
            is_own = bool(effects.local_modules) or not is_installed(module)
            if is_own or package not in self._imported:
                floor = max(floor, self._prepared["<environment>"], self._prepared["<path>"])
            if is_own:
                floor = max(floor, self._prepared["<files>"], self._next_in_place() if effects.impurity else 0)
                reads_environment = any(local.reads_environment for local in effects.local_modules)
                piece.needs_setup |= self._prepared["<path>"] > 1 or (
                    reads_environment and self._prepared["<environment>"] > 1
                )
            else:
                self._imported |= {module, package}
        return floor

    def _next_in_place(self) -> int:
        """The section for a statement that passes no guarded work."""
        last = len(self.sections) - 1
        return last + 1 if self.sections[last].guarded else 0 if last == 1 else last

    def _after(self, needs: tuple[ast.AST, ...]) -> tuple[int, bool]:
        placed = [self._placed[needed] for needed in needs if needed in self._placed]
        return max((section for section, _ in placed), default=0), any(setup for _, setup in placed)

    def _section(self, index: int) -> Section:
        if index == len(self.sections):
            self.sections.append(Section())
        return self.sections[index]

    def _writes(self, node: ast.stmt, effects: Effects) -> set[str]:
        """Changing an object counts as writing the names through which that may have been done."""
        through = {name for name in effects.reads if not self._is_plain_import(name)} if effects.changed else set()
        return effects.writes | self.facts.scopes.of_statement(node).bound.keys() | through

    def _is_plain_import(self, name: str) -> bool:
        binders = self.facts.bindings.get(name, ())
        return all(isinstance(binder, ImportNode) for binder, _ in binders) and is_bound_once(self.facts, name)

    def _record(self, node: ast.stmt, section: int) -> None:
        effects = self.facts.effects.get(node) or Effects(0)
        prepares = [*(f"<{kind}>" for kind in effects.prepares), *self._state[node]]
        for table, keys in (
            (self._read, effects.reads),
            (self._written, self._writes(node, effects)),
            (self._prepared, prepares),
        ):
            for key in keys:
                table[key] = max(table[key], section)
