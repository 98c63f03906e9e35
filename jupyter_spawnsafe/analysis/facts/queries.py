"""Questions that the checker and the exporter both put to the facts."""

from __future__ import annotations

import ast

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.facts import Facts, Launch
from jupyter_spawnsafe.analysis.values.abstract import Event, Obj, union
from jupyter_spawnsafe.analysis.values.graph import changes_to
from jupyter_spawnsafe.analysis.values.heap import history_of
from jupyter_spawnsafe.libraries.any_library import RANDOM_NAMES
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.syntax.scopes import (
    ImportNode,
    import_target,
    imported_name,
    is_main_guard,
    own_nodes,
    own_statements,
)
from jupyter_spawnsafe.syntax.tree import all_nodes
from jupyter_spawnsafe.translate.result import Translation

SENDER = "send_to_workers"
"""The function with which an exported script names the globals that it sends."""


def names_sent_by_script(translation: Translation) -> set[str]:
    """The globals that an exported script sends to its workers."""
    guards = [node for cell in translation.cells for node in cell.tree.body if is_main_guard(node)]
    names: set[str] = set()
    for node in own_nodes(guards):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id.startswith(SENDER):
            names.update(str(argument.value) for argument in node.args if isinstance(argument, ast.Constant))
    return names


def is_bound_once(facts: Facts, name: str) -> bool:
    """Whether one statement gives a global its meaning. Importing the same thing twice counts as once."""
    meanings: set[object] = set()
    for node, _ in facts.bindings.get(name, ()):
        if isinstance(node, ImportNode):
            alias = next(alias for alias in node.names if imported_name(node, alias) == name)
            meanings.add(import_target(node, alias))
        else:
            meanings.add(node)
    return len(meanings) <= 1


def values_ever(facts: Facts, name: str) -> tuple[Obj, ...]:
    """All that a global has been at any time."""
    return union(*(values for _, values in history_of(facts.main.attrs, name)))


def parent_writes(facts: Facts, name: str) -> list[Event]:
    """The assignments to a global that are not a worker's."""
    return [event for event in facts.writes.get(name, ()) if not event.in_worker]


def later_changes(facts: Facts, name: str, *, certain_only: bool = False) -> list[Event]:
    """Changes to a global's value by other statements than those that bind it."""
    binders = (_inside_guards(site.node, node) for node, site in facts.bindings.get(name, ()))
    own = {node for binder in binders for node in own_statements(binder)}
    events = changes_to(values_ever(facts, name), certain_only=certain_only)
    return [event for event in events if not (event.statement and event.statement.node in own and not event.in_worker)]


def _inside_guards(statement: ast.AST, part: ast.AST) -> ast.AST:
    """The statement that holds a part, where those under a `__main__` guard count one by one."""
    while isinstance(statement, ast.If) and is_main_guard(statement):
        inner = next((each for each in statement.body if part in all_nodes(each)), None)
        if inner is None:
            break
        statement = inner
    return statement


def is_in_force(facts: Facts, change: Event, launch: Launch) -> bool:
    """Whether a change of state has been made, and not yet taken back, at any start of a launch's workers."""
    until = facts.restored.get(change, float("inf"))
    return any(change.time < start.time < until for start in launch.starts)


def is_reseeded(launch: Launch) -> bool:
    """Whether its workers never had the state of the parent's random generators."""
    return launch.api.kind == "loader" or launch.api.always_spawns


def inherits_generators(launch: Launch) -> bool:
    """Whether its workers seem to draw from generators whose state a forked worker has from the parent."""
    if is_reseeded(launch):
        return False
    for origin in launch.origins:
        if package_of(origin) in libraries.DRAWS_UNSEEN and origin not in libraries.NEVER_DRAWS:
            return True
    return any(RANDOM_NAMES.search(name) for name in launch.names_used)


def launches_as_a_kernel(facts: Facts) -> bool:
    """Whether a script's launchers should choose as they do in a kernel, where no rank runs the whole program."""
    kinds = {remark.kind for remark in facts.remarks.values()}
    return bool(kinds & {"needs-fork", "any-devices"}) and "needs-a-script" not in kinds
