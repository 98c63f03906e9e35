"""Puts the statements in order: module-level code as early as it can go, and the rest under guards, as it stood.

Section 0 holds the imports and section 1 the definitions. From section 1 on, each is followed by a guard. A
statement that depends on guarded work opens the next section, and so keeps its place. The lowest section that a
statement may go to is its "floor".
"""

from __future__ import annotations

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from jupyter_spawnsafe.analysis.facts import Effects
from jupyter_spawnsafe.analysis.facts.queries import is_bound_once
from jupyter_spawnsafe.export.plan.blocks import Block
from jupyter_spawnsafe.export.plan.lift.lifter import Lifted
from jupyter_spawnsafe.export.plan.placement import is_star_import, packages_of
from jupyter_spawnsafe.export.plan.planner import Plan
from jupyter_spawnsafe.export.write.repeated_imports import RepeatedImports
from jupyter_spawnsafe.export.write.versions import Versions
from jupyter_spawnsafe.export.write.worker_imports import SpareImports
from jupyter_spawnsafe.libraries.distributions import IGNORED_BY_IMPORTS, is_installed
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.syntax.scopes import (
    LAZY_MODULES,
    DefinitionNode,
    ImportNode,
    own_statements,
)
from jupyter_spawnsafe.translate.exported import snippet_of

_IMPORTS = 0
_DEFINITIONS = 1


@dataclass(eq=False)
class Piece:
    """One statement of the script."""

    text: str
    above: list[str] = field(default_factory=list)
    """The comment lines before it."""
    spaced: bool = False
    """Whether a blank line comes before it."""
    is_definition: bool = False
    node: ast.stmt | None = None
    block: Block | None = None
    rebinds: bool = False
    """Whether a name that it binds has, or may have, another meaning elsewhere."""
    needs_setup: bool = False
    """Whether it works only in the parent and its workers, whose folder, `sys.path` or environment it needs."""
    workers_skip: bool = False


@dataclass(eq=False)
class Section:
    """Statements that workers run too, and after them a guard with those that only the parent runs."""

    module_level: list[Piece] = field(default_factory=list)
    guarded: list[Piece] = field(default_factory=list)


class _Position(NamedTuple):
    section: int
    needs_setup: bool


def lay_out(plan: Plan, helper_names: set[str], spare: SpareImports) -> list[Section]:
    """The sections of the script, of which there are at least two."""
    return _Layout(plan, helper_names, spare).run()


class _Layout:
    """Places the statements one by one, in the order of the document."""

    def __init__(self, plan: Plan, helper_names: set[str], spare: SpareImports) -> None:
        self.plan = plan
        self._spare = spare
        self._root_entries = {name for name in helper_names if snippet_of(name) == "start_in_root"}
        self.placement = plan.placement
        self.facts = plan.placement.facts
        self.versions = Versions(plan)
        self.sections = [Section(), Section()]

        # Floors: the first section that comes after the last read of a global, the last write to one, the last
        # change that an import may need (a kind in `Effects.prepares`), and the last change of a package's state.
        self._after_read: defaultdict[str, int] = defaultdict(int)
        self._after_write: defaultdict[str, int] = defaultdict(int, dict.fromkeys(helper_names, _DEFINITIONS))
        self._after_preparing: defaultdict[str, int] = defaultdict(int)
        self._after_configuring: defaultdict[str, int] = defaultdict(int)
        # The floor that the functions lifted out of the current block set for it.
        self._after_lifted = 0

        self._positions: dict[ast.AST, _Position] = {}
        self._after_import: dict[str, int] = {}
        """For each installed module and its package: the floor that its first import sets for later ones."""
        self._packages_configured: defaultdict[ast.AST, list[str]] = defaultdict(list)
        for change in self.facts.state_changes:
            statement = change.event.statement
            may_matter = change.kind not in ("seed", "gradients") and not change.name.startswith(IGNORED_BY_IMPORTS)
            if may_matter and statement and statement.node in plan.outline.owner:
                block = plan.outline.owner[statement.node]
                self._packages_configured[block.node].append(package_of(change.name))

    def run(self) -> list[Section]:
        lifted_from: defaultdict[Block, list[Lifted]] = defaultdict(list)
        for lifted in self.plan.lifter.lifted:
            lifted_from[lifted.block].append(lifted)
        kept: list[Block] = []
        repeats = RepeatedImports(self.plan)
        for _, blocks in groupby(self.plan.outline.blocks, lambda block: id(block.cell)):
            if left := repeats.without_them(list(blocks)):
                self._attach_prose(left[0].prose, left)
                kept += left
        self.plan.outline.closing[:0] = repeats.comments_left
        for block in kept:
            self._after_lifted = max(map(self._place_lifted, lifted_from[block]), default=0)
            self._place(block)
        return self.sections

    def _attach_prose(self, prose: list[str], blocks: list[Block]) -> None:
        """Put the Markdown before a cell where most of the cell goes. It is seldom about the imports."""
        others = [block for block in blocks if not isinstance(block.node, ImportNode)]
        guarded = [block for block in others if block.node not in self.placement.chosen]
        hoisted = [block for block in others if block.node in self.placement.chosen]
        larger_part = max(guarded, hoisted, key=_length) or blocks
        larger_part[0].above[:0] = prose
        for part in (guarded, hoisted):
            if part:
                part[0].spaced = True

    def _place_lifted(self, lifted: Lifted) -> int:
        """Place a function or class that was lifted out of a block, and give its section."""
        after = self._after_all(lifted.needs)
        section = max(after.section, _DEFINITIONS)
        piece = Piece(lifted.text(), is_definition=True, needs_setup=after.needs_setup)
        self._section(section).module_level.append(piece)
        return section

    def _place(self, block: Block) -> None:
        node = block.node
        chosen = self.placement.chosen
        if node not in chosen:
            for inner in own_statements(node):
                if inner in chosen:
                    is_import = isinstance(inner, ImportNode)
                    self._hoist(inner, Piece(self.versions.extract(inner), spaced=not is_import, node=inner))
        # Rendered only now, because taking the inner statements out edits it.
        text = self.plan.texts.of(block.cell).statement(block.span)
        piece = Piece("\n".join([text, *block.below]), block.above, block.spaced, node=node, block=block)
        if node not in chosen:
            self._guard(node, piece)
            return
        piece.text += self.versions.restore_name(node)
        self._hoist(node, piece)
        alias = self.versions.alias(node)
        if alias:
            self._guard(node, Piece(alias, spaced=block.spaced))

    def _guard(self, node: ast.stmt, piece: Piece) -> None:
        self.sections[-1].guarded.append(piece)
        self._raise_floors(node, len(self.sections))

    def _hoist(self, node: ast.stmt, piece: Piece) -> None:
        """Put a statement at module level, in the first section where it means what it did."""
        effects = self.facts.effects[node]
        statements = own_statements(node)
        imports = [part for part in statements if isinstance(part, ImportNode)]
        is_setting = self.placement.is_setting(node)
        # A version binds a name of its own. It is its alias, under the guard, that rebinds the user's name.
        is_version = bool(self.versions.alias(node))
        has_definitions = any(isinstance(part, DefinitionNode) for part in statements)
        piece.is_definition = has_definitions or node in self.plan.lifter.rewritten
        piece.workers_skip = node in self._spare.workers_skip

        after_needs = self._after_all(self.placement.chosen[node].needs)
        piece.needs_setup = after_needs.needs_setup
        floors = [after_needs.section, self._after_lifted]
        if piece.is_definition or not (imports or is_setting):
            floors.append(_DEFINITIONS)
        for name in effects.reads:
            if not self.placement.is_settled(name) or name not in self.facts.bindings:
                floors.append(self._after_write[name])
        if not is_version:
            rebound = self._writes(node, effects)
            if imports:
                rebound = {name for name in rebound if not self.placement.is_settled(name)}
            piece.rebinds = bool(rebound) or is_star_import(node)
            floors += [max(self._after_read[name], self._after_write[name]) for name in rebound]
        if is_setting:
            floors.append(self._after_guarded_work())
        elif any(map(is_star_import, imports)):
            # It may rebind any name.
            floors.append(max(self._after_write.values(), default=0))
        floors += [self._import_floor(part, piece) for part in imports]

        section = max(floors)
        if section > _DEFINITIONS and node in self._spare.only_for_the_parent:
            # It cannot go to the top, and is not worth a second guard.
            piece.needs_setup = piece.workers_skip = False
            self._guard(node, piece)
            self._note_imports(imports, len(self.sections))
            return
        self._note_imports(imports, section)
        self._section(section).module_level.append(piece)
        self._positions[node] = _Position(section, piece.needs_setup)
        if not is_version:
            self._raise_floors(node, section)

    def _import_floor(self, node: ImportNode, piece: Piece) -> int:
        """Keep an import below the changes of files, folder, `sys.path` or settings that it may need."""
        effects = self._effects(node)
        after_environment = self._after_preparing["environment"]
        after_path = max(self._after_preparing["path"], self._after_preparing["root"])
        floors = [self._after_write[LAZY_MODULES]]
        for module in packages_of(node):
            package = package_of(module)
            floors += [self._after_import.get(name, 0) for name in (module, package)]
            if package in sys.stdlib_module_names or module in self._after_import:
                continue
            floors.append(self._after_configuring[package])
            is_local = bool(effects.local_modules) or not is_installed(module)
            if is_local or package not in self._after_import:
                floors += [after_environment, after_path if is_local else self._after_preparing["path"]]
            if not is_local:
                continue
            floors.append(self._after_preparing["files"])
            if effects.impurity:
                floors.append(self._after_guarded_work())
            # A floor past the definitions was set under a guard, which a plain import of the script skips.
            reads_environment = any(local.reads_environment for local in effects.local_modules)
            if after_path > _DEFINITIONS or (reads_environment and after_environment > _DEFINITIONS):
                piece.needs_setup = True
        return max(floors)

    def _note_imports(self, imports: list[ImportNode], section: int) -> None:
        """A later import of the same package must not overtake this one, which may have waited for a setting."""
        for node in imports:
            for module in filter(is_installed, packages_of(node)):
                if package_of(module) not in sys.stdlib_module_names and not self._effects(node).local_modules:
                    self._after_import.setdefault(module, section)
                    self._after_import.setdefault(package_of(module), section)

    def _after_guarded_work(self) -> int:
        """The floor of a statement that must not pass any guarded work."""
        last = len(self.sections) - 1
        if self.sections[last].guarded:
            return last + 1
        if last == _DEFINITIONS:
            return _IMPORTS
        return last

    def _after_all(self, needs: Iterable[ast.AST]) -> _Position:
        """The floor that some statements set for one that needs them, and whether any of them needs setup."""
        positions = [self._positions[needed] for needed in needs if needed in self._positions]
        section = max((position.section for position in positions), default=0)
        return _Position(section, any(position.needs_setup for position in positions))

    def _section(self, index: int) -> Section:
        if index == len(self.sections):
            self.sections.append(Section())
        return self.sections[index]

    def _effects(self, node: ast.stmt) -> Effects:
        """What a statement did. One that the analysis never reached did nothing."""
        return self.facts.effects.get(node) or Effects(0)

    def _writes(self, node: ast.stmt, effects: Effects) -> set[str]:
        """The globals that a statement writes. Changing an object counts for each name that may lead to it."""
        names = effects.writes | self.facts.scopes.of_statement(node).bound.keys()
        if effects.changed:
            names |= {name for name in effects.reads if not self._is_plain_import(name)}
        return names

    def _is_plain_import(self, name: str) -> bool:
        binders = self.facts.bindings.get(name, ())
        return all(isinstance(binder, ImportNode) for binder, _ in binders) and is_bound_once(self.facts, name)

    def _raise_floors(self, node: ast.stmt, section: int) -> None:
        """Note that what depends on a statement cannot go above `section`."""
        effects = self._effects(node)
        # Entering the root changes where the program's own modules are found, and not the installed ones.
        prepares = effects.prepares if self._root_entries.isdisjoint(effects.reads) else {"root"}
        for floors, keys in (
            (self._after_read, effects.reads),
            (self._after_write, self._writes(node, effects)),
            (self._after_preparing, prepares),
            (self._after_configuring, self._packages_configured[node]),
        ):
            for key in keys:
                floors[key] = max(floors[key], section)


def _length(blocks: list[Block]) -> int:
    return sum(block.span[1] - block.span[0] for block in blocks)
