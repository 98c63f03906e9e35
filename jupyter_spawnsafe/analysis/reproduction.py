"""Which globals a worker gets back, as they are in the parent, just by importing the module."""

from __future__ import annotations

import ast

from jupyter_spawnsafe.analysis.facts import Facts
from jupyter_spawnsafe.analysis.values.abstract import Event, Obj, union
from jupyter_spawnsafe.analysis.values.graph import changes_to
from jupyter_spawnsafe.syntax.scopes import ImportNode, imported_name, is_main_guard, own_nodes, own_statements
from jupyter_spawnsafe.translate.result import Translation

SENDER = "send_to_workers"
"""The function with which an exported script names the globals that it sends."""


def names_sent_by_script(translation: Translation) -> set[str]:
    statements = [node for cell in translation.cells for node in cell.tree.body if is_main_guard(node)]
    calls = [node for node in own_nodes(statements) if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)]
    given = [argument for call in calls if ast.unparse(call.func).startswith(SENDER) for argument in call.args]
    return {str(argument.value) for argument in given if isinstance(argument, ast.Constant)}


def import_target(node: ImportNode, alias: ast.alias) -> str:
    """What an import binds, so that `import a.b as b` and `from a import b` come out the same."""
    if isinstance(node, ast.ImportFrom):
        return f"{'.' * node.level}{node.module or ''}.{alias.name}"
    return alias.name if alias.asname else alias.name.partition(".")[0]


def is_bound_once(facts: Facts, name: str) -> bool:
    """Importing the same thing twice counts as once."""
    meanings = {
        next(import_target(node, alias) for alias in node.names if imported_name(node, alias) == name)
        if isinstance(node, ImportNode)
        else node
        for node, _ in facts.bindings.get(name, ())
    }
    return len(meanings) <= 1


def values_ever(facts: Facts, name: str) -> tuple[Obj, ...]:
    return union(*(values for _, values in (facts.main.attrs.history or {}).get(name, ())))


def later_changes(facts: Facts, name: str, *, certain_only: bool = False) -> list[Event]:
    """Changes to a global's value by other statements than those that bind it."""
    own = {node for _, site in facts.bindings.get(name, ()) for node in own_statements(site.node)}
    events = changes_to(values_ever(facts, name), certain_only=certain_only)
    return [event for event in events if not (event.statement and event.statement.node in own and not event.in_worker)]
