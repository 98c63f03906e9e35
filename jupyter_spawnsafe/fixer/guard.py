"""Which statements of an entry point go under `if __name__ == "__main__":`. None of them changes its place.

Workers run all the others again, so each of those has to be known to give a worker what it gave the parent.
"""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import groupby

from jupyter_spawnsafe.analysis.facts import Effects, Facts, Launch, StateChange
from jupyter_spawnsafe.analysis.facts.queries import is_bound_once, later_changes, parent_writes, values_ever
from jupyter_spawnsafe.analysis.project.programs import Program
from jupyter_spawnsafe.analysis.values.abstract import Event, Function, Site, instances
from jupyter_spawnsafe.analysis.values.graph import parts_of
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.planner import plan_standalone
from jupyter_spawnsafe.export.plan.risks import late_environment
from jupyter_spawnsafe.export.plan.state import changes_that_matter, reason_for
from jupyter_spawnsafe.fixer.imports import preamble
from jupyter_spawnsafe.libraries import UNREPEATABLE
from jupyter_spawnsafe.libraries.dotted import last_of, package_of, words
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, ImportNode, main_guard, own_nodes, own_statements
from jupyter_spawnsafe.syntax.tree import dotted

_COMMAND_LINE = words(
    "ArgumentParser add_argument add_argument_group add_mutually_exclusive_group add_subparsers add_parser "
    "set_defaults parse_args parse_known_args"
)
"""A worker is given `sys.argv`, so these calls do the same there."""
_OPTIONS = "types.Namespace"


def bound_under_guard(facts: Facts) -> set[str]:
    """The globals that workers read, and that an existing guard assigns or changes."""
    names = set()
    for name in facts.reads:
        writes = parent_writes(facts, name)
        is_imported_above = is_bound_once(facts, name) and not all(event.guarded for event in writes)
        events = [*(() if is_imported_above else writes), *later_changes(facts, name, certain_only=True)]
        if any(event.guarded and event.statement and not event.in_worker for event in events):
            names.add(name)
    return names


class Guard:
    """The plan for one entry point. `tree` is that of its file, which the program has in translation."""

    def __init__(self, program: Program, tree: ast.Module) -> None:
        self._facts = facts = program.facts
        self._body = tree.body
        self._placement = plan_standalone(*program).placement
        self._first_lines = [_first_line(node) for node in tree.body]
        self._sites: dict[ast.stmt, list[Site]] = {node: [] for node in tree.body}
        for cell in program.translation.cells:
            for node in cell.tree.body:
                site = Site(cell, node)
                self._sites[self._statement_at(site)].append(site)
        self._starting = {self._statement_of(event) for event in (*facts.starts, *facts.start_method_calls)}
        self._outside = set(preamble(tree))
        self._keep_opening()
        self.doubts: list[StateChange] = []
        """The calls that workers will not repeat, and of which it is not known whether they need them."""

    def unrepeatable(self) -> set[str]:
        """The globals that workers read, and that the guard would keep from them."""
        names = set()
        for name in self._facts.reads:
            try:
                self._needed_for([name], [])
            except Blocker:
                names.add(name)
        return names

    def runs(self, passed: Mapping[tuple[int, int], list[str]], needed: Iterable[str]) -> list[list[ast.stmt]]:
        """The runs of statements to guard; or raise why workers would then lack something.

        `passed` has, by line and column, the definitions that were lifted, with the variables that they are given.
        """
        for statement in self._starting:
            if isinstance(statement, ImportNode):
                raise Blocker(self._sites[statement][0], "it is the imported module that starts workers")
        if all(statement is None or main_guard(statement) for statement in map(self._statement_of, self._facts.starts)):
            self._outside = {statement for statement in self._body if statement not in self._starting}
        else:
            self._check_risks()
            self._keep([*self._names_for_workers(passed), *needed], [])
            for change, launch in (*changes_that_matter(self._facts), *self._facts.lost_state.items()):
                self._keep_state(change, launch)
            self._keep_declarations()
        is_work = {node: node not in self._outside and not main_guard(node) for node in self._body}
        return [list(run) for guarded, run in groupby(self._body, is_work.__getitem__) if guarded]

    def _check_risks(self) -> None:
        """Raise what would make workers differ, whichever statements they repeat."""
        for remark in self._facts.remarks.values():
            if remark.kind == "dynamic-globals":
                raise Blocker(remark.site, remark.message)
        if launches := [launch for launch in self._facts.launches if launch.differs_from_fork]:
            for blocker in late_environment(self._facts, launches):
                raise blocker

    def _statement_at(self, site: Site) -> ast.stmt:
        return self._body[max(bisect_right(self._first_lines, site.place.line) - 1, 0)]

    def _statement_of(self, event: Event) -> ast.stmt | None:
        if not event.statement or event.statement.cell is self._facts.prelude:
            return None
        return self._statement_at(event.statement)

    def _effects(self, statement: ast.stmt) -> list[Effects]:
        parts = (part for site in self._sites[statement] for part in own_statements(site.node))
        return [self._facts.effects[part] for part in parts if part in self._facts.effects]

    def _names_for_workers(self, passed: Mapping[tuple[int, int], list[str]]) -> list[str]:
        """The globals that workers look up, now that the lifted definitions are given theirs."""
        facts = self._facts
        names: list[str] = []
        given: set[str] = set()
        for definition in facts.worker_definitions:
            place = definition.site.place
            home = definition.qualname.partition(".")[0]
            if (place.line, place.column) not in passed and "<locals>" not in definition.qualname:
                names.append(home)
            if isinstance(definition, Function):
                own = passed.get((place.line, place.column), [])
                given.update(own)
                free = [name for name in definition.scope.free if not definition.frame.owner_of(name)]
                names += [name for name in (*free, *definition.scope.global_reads) if name not in own]
        return [*names, *(name for name in facts.reads if name not in given)]

    def _keep(self, names: Iterable[str], statements: list[ast.stmt]) -> None:
        self._outside.update(self._needed_for(names, statements))

    def _needed_for(self, names: Iterable[str], statements: list[ast.stmt]) -> list[ast.stmt]:
        """All that workers must run to have these globals, and to run these statements; or raise why they cannot."""
        found: dict[ast.stmt, None] = {}
        seen: set[str] = set()
        waiting = list(names)
        pending = [(statement, "") for statement in statements]
        while waiting or pending:
            if not pending:
                name = waiting.pop()
                pending += [] if name in seen else [(provider, name) for provider in self._providers(name)]
                seen.add(name)
                continue
            statement, name = pending.pop()
            if statement in found or statement in self._outside:
                continue
            if not self._can_repeat(statement):
                need = f"workers need `{name}` as this leaves it" if name else "workers need this"
                raise Blocker(self._sites[statement][0], f"{need}, and it is not known that they can repeat it")
            found[statement] = None
            waiting += (read for effects in self._effects(statement) for read in effects.reads)
            if self._reads_command_line(statement):  # A parser needs every argument that was added to it.
                earlier = self._body[: self._body.index(statement)]
                pending += [(each, name) for each in earlier if self._reads_command_line(each)]
        return list(found)

    def _providers(self, name: str) -> list[ast.stmt]:
        """The statements that assign or change a global."""
        facts = self._facts
        writes = parent_writes(facts, name)
        if is_bound_once(facts, name) and all(isinstance(event.site.node, ImportNode) for event in writes):
            writes = writes[:1]
        values = values_ever(facts, name)
        # Options are handed to many libraries, which only read them.
        is_options = any(obj.origin == _OPTIONS for obj in instances(values))
        is_code = not instances(values)
        events = [*writes, *later_changes(facts, name, certain_only=is_options or is_code)]
        providers = []
        for event in events:
            if event.in_worker or (event.time > self._last_start and event not in writes):
                continue
            if statement := self._statement_of(event):
                providers.append(statement)
            elif event not in writes:
                raise Blocker(event.site, f"workers need `{name}`, which this may change at any time")
        is_late = any(event.time > self._placement.first_start for event in writes)
        if is_late and not is_bound_once(facts, name):
            raise Blocker(writes[-1].site, f"workers need `{name}`, which this assigns after they have started")
        if facts.identity_tests and any(obj in facts.pickled for obj in instances(parts_of(values))):
            raise Blocker(facts.identity_tests[0], f"workers would have two copies of `{name}`, and this could tell")
        if is_options:
            providers += filter(self._reads_command_line, self._body)
        return providers

    @property
    def _last_start(self) -> int:
        return max((start.time for start in self._facts.starts), default=0)

    def _is_hoisted(self, statement: ast.stmt) -> bool:
        return all(site.node in self._placement.chosen for site in self._sites[statement])

    def _reads_command_line(self, statement: ast.stmt) -> bool:
        return any(_is_command_line(node) for effects in self._effects(statement) for node in effects.impure_nodes)

    def _reads_replaced_arguments(self, statement: ast.stmt) -> bool:
        """Whether it reads `sys.argv`, which changes before workers are given it."""
        changes = [change.event for change in self._facts.state_changes if change.name.startswith("sys.argv")]
        times = [each.began for each in self._effects(statement)]
        if not times or not any(min(times) < event.time < self._last_start for event in changes):
            return False
        words = (getattr(node, "attr", None) or getattr(node, "id", "") for node in own_nodes([statement]))
        return "argv" in words or self._reads_command_line(statement)

    def _changes_modules_late(self, statement: ast.stmt) -> bool:
        """Whether it is an import that changes older objects, after workers have started without that change."""
        late = (each for each in self._effects(statement) if each.began > self._placement.first_start)
        return isinstance(statement, ImportNode) and any(each.changed for each in late)

    def _can_repeat(self, statement: ast.stmt, harmless: Iterable[ast.AST] = ()) -> bool:
        if statement in self._starting or main_guard(statement):
            return False
        if self._reads_replaced_arguments(statement) or self._changes_modules_late(statement):
            return False
        # Every guarded program repeats its imports.
        if self._is_hoisted(statement) or isinstance(statement, ImportNode):
            return True
        effects = self._effects(statement)
        if not effects or any(each.began > self._placement.first_start for each in effects):
            return False
        impure = {node for each in effects for node in each.impure_nodes}.difference(harmless)
        return all(map(_is_command_line, impure))

    def _keep_opening(self) -> None:
        """Leave alone all that comes before the first real work, with its changes of `sys.path` and the environment."""
        inherited = [change for change in self._facts.state_changes if change.kind in ("path", "environment")]
        while True:
            harmless = [change.event.site.node for change in inherited if change.name not in UNREPEATABLE]
            opening = []
            for statement in self._body:
                if isinstance(statement, ast.For | ast.While) or not self._can_repeat(statement, harmless):
                    break
                opening.append(statement)
            # A worker that repeats a change would undo a later one.
            undone = {change.kind for change in inherited if self._statement_of(change.event) not in opening}
            if not undone:
                self._outside.update(opening)
                return
            inherited = [change for change in inherited if change.kind not in undone]

    def _keep_state(self, change: StateChange, launch: Launch) -> None:
        statement = self._statement_of(change.event)
        if statement is None or statement in self._outside or main_guard(statement):
            return
        if change.kind == "unknown" and package_of(change.name) not in launch.packages:
            self.doubts.append(change)
            return
        try:
            self._keep([], [statement])
        except Blocker:
            raise Blocker(change.event.site, reason_for(change)) from None

    def _keep_declarations(self) -> None:
        """Keep definitions and imports out of the guard too, with the constants that stand next to them."""
        for statement in self._body:
            parts = own_statements(statement)
            is_declaration = self._is_hoisted(statement) and any(isinstance(part, DefinitionNode) for part in parts)
            if is_declaration or (isinstance(statement, ImportNode) and self._is_hoisted(statement)):
                with suppress(Blocker):
                    self._keep([], [statement])
        for is_movable, group in groupby(self._body, lambda node: node in self._outside or self._is_hoisted(node)):
            run = list(group)
            if is_movable and not self._outside.isdisjoint(run):
                with suppress(Blocker):
                    self._keep([], run)


def _first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _is_command_line(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    return (getattr(node.func, "attr", None) or last_of(dotted(node.func))) in _COMMAND_LINE
