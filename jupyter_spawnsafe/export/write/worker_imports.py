"""Finds the imports that the workers of a standalone script can skip. A forked worker paid nothing for them."""

from __future__ import annotations

import ast
from typing import NamedTuple

from jupyter_spawnsafe.export.plan.hoisting import names_reached
from jupyter_spawnsafe.export.plan.imports import looks_at_modules
from jupyter_spawnsafe.export.plan.placement import evaluated_names, is_star_import, packages_of
from jupyter_spawnsafe.export.plan.planner import Plan
from jupyter_spawnsafe.libraries import USES_STATE_OF
from jupyter_spawnsafe.libraries.distributions import DISTRIBUTIONS, PLUGS_INTO
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.syntax.scopes import ImportNode, is_lazy
from jupyter_spawnsafe.syntax.tree import all_nodes


class SpareImports(NamedTuple):
    """Of the imports that may stand at module level, those that need not."""

    workers_skip: set[ast.AST]
    """Workers use none of their names, and nothing that importing them does."""
    only_for_the_parent: set[ast.AST]
    """Nor does any other statement at module level mention them."""


def spare_imports(plan: Plan, *, is_standalone: bool) -> SpareImports:
    placement, facts = plan.placement, plan.placement.facts
    imports = {node for node in placement.chosen if isinstance(node, ImportNode)}
    others = [*(placement.chosen.keys() - imports), *plan.lifter.passed]
    mentioned = {node.id for root in others for node in all_nodes(root) if isinstance(node, ast.Name)}
    skipped = _skipped_by_workers(plan) if facts.starts and is_standalone else set()
    for_the_parent: set[ast.AST] = set()
    for node in imports:
        is_whole_block = placement.outline.owner[node].node is node
        is_mentioned = not mentioned.isdisjoint(facts.scopes.of_statement(node).bound)
        is_plain = is_whole_block and not (is_star_import(node) or is_lazy(node) or placement.awaits)
        if is_plain and not is_mentioned and (node in skipped or not facts.spawns):
            for_the_parent.add(node)
    return SpareImports(skipped, for_the_parent)


def _skipped_by_workers(plan: Plan) -> set[ast.AST]:
    placement, facts = plan.placement, plan.placement.facts
    needed = _names_needed(plan)
    imports = [node for node in placement.chosen if isinstance(node, ImportNode)]
    unread = [node for node in imports if _is_unread(plan, node, needed)]

    used = {package for launch in facts.launches for package in launch.packages}
    used |= {package_of(module) for node in imports if node not in unread for module in packages_of(node)}
    used |= {other for package in used for other in USES_STATE_OF.get(package, ())}
    last_start = max(start.time for start in facts.starts)
    later: set[ast.AST] = {node for node in unread if _comes_later(plan, node, last_start)}
    if looks_at_modules(facts.launches):
        return later
    return later | {node for node in unread if _leaves_alone(node, used)}


def _names_needed(plan: Plan) -> set[str]:
    """The globals that workers may read: as they import the script, or in any code that they are given."""
    placement, facts = plan.placement, plan.placement.facts
    names = set(facts.reads)
    for node in placement.chosen:
        names |= facts.effects[node].reads.keys()
        names |= {use.id for use in evaluated_names(node)}
    given = [definition.site.node for definition in facts.worker_definitions]
    return names | names_reached(placement, [*given, *plan.lifter.passed])


def _is_unread(plan: Plan, node: ImportNode, needed: set[str]) -> bool:
    """The standard library costs little, and what a module of the program's own imports is not weighed here."""
    placement = plan.placement
    if is_star_import(node) or is_lazy(node) or placement.facts.effects[node].local_modules:
        return False
    if not all(package_of(module) in DISTRIBUTIONS for module in packages_of(node)):
        return False
    names = placement.facts.scopes.of_statement(node).bound
    return needed.isdisjoint(names) and all(map(placement.is_settled, names))


def _comes_later(plan: Plan, node: ImportNode, last_start: int) -> bool:
    """Whether no forked worker had it. One whose names are never used is there for its effect, so it takes no risk."""
    placement = plan.placement
    names = placement.facts.scopes.of_statement(node).bound
    return placement.facts.effects[node].began > last_start and any(map(placement.is_read_as_global, names))


def _leaves_alone(node: ImportNode, used: set[str]) -> bool:
    """Whether importing it is known to change none of the packages that workers use."""
    packages = [package_of(module) for module in packages_of(node)]
    return all(package in PLUGS_INTO and used.isdisjoint([package, *PLUGS_INTO[package]]) for package in packages)
