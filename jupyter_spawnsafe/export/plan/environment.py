"""Changes to the environment that a spawned worker would notice at another moment than a forked one."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.facts import Facts, Launch, StateChange
from jupyter_spawnsafe.analysis.values.abstract import Function
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.state import packages_used
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.libraries.stdlib import VARIABLES_READ_ONCE
from jupyter_spawnsafe.syntax.tree import all_nodes, string_value


def variables_set_late(facts: Facts) -> Iterator[Blocker]:
    """Variables that the parent's libraries may have read before they were set. A spawned worker's read them after."""
    own = _texts_of_workers(facts)
    for change in facts.state_changes:
        if change.kind != "environment":
            continue
        names = _variables_of(change)
        doubtful = [name for name in names if not libraries.is_harmless_variable(name)]
        for launch in facts.launches:
            if not launch.differs_from_fork or launch.starts[-1].time < change.event.time:
                continue
            reader = "Python" if any(map(VARIABLES_READ_ONCE.fullmatch, doubtful)) else None
            if not names or not own.issuperset(doubtful):
                reader = reader or _earlier_library(facts, launch, change)
            if reader:
                reason = f"{reader} may have read this variable already, and a spawned worker would read the new value"
                yield Blocker(change.event.site, reason)
                break


def _variables_of(change: StateChange) -> list[str]:
    """The names that a change sets. Empty, if one is computed."""
    node = change.event.site.node
    keys: list[ast.expr | None] = []
    for part in all_nodes(node):
        if isinstance(part, ast.Subscript) and not isinstance(part.ctx, ast.Load):
            keys.append(part.slice)
    if isinstance(node, ast.Call):
        first = node.args[:1]
        keys += first[0].keys if first and isinstance(first[0], ast.Dict) else first
        keys += (ast.Constant(keyword.arg) for keyword in node.keywords)
    names = [string_value(key) if key else None for key in keys]
    return [name for name in names if name] if all(names) else []


def _texts_of_workers(facts: Facts) -> set[str | None]:
    """A variable that workers name is the program's own."""
    definitions = (*facts.worker_definitions, *facts.module_definitions)
    return {string_value(node) for each in definitions if isinstance(each, Function) for node in all_nodes(each.node)}


def _earlier_library(facts: Facts, launch: Launch, change: StateChange) -> str | None:
    used = packages_used(launch)
    for each in facts.library_imports:
        package = package_of(each.module)
        is_used = used is None or package in used
        if is_used and each.event.time < change.event.time and package not in sys.stdlib_module_names:
            return f"`{package}`"
    return None
