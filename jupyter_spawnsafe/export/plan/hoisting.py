"""What goes to module level whether or not workers need it: imports, classes, constants, and some functions."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from contextlib import suppress
from itertools import dropwhile

from jupyter_spawnsafe.analysis.facts.queries import later_changes, values_ever
from jupyter_spawnsafe.analysis.values.abstract import Instance, Obj
from jupyter_spawnsafe.analysis.values.graph import parts_of
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.placement import Placement, is_star_import
from jupyter_spawnsafe.libraries import DEVICES, IMMUTABLE
from jupyter_spawnsafe.libraries.dotted import last_of
from jupyter_spawnsafe.libraries.stdlib import TYPE_MAKERS
from jupyter_spawnsafe.syntax.scopes import (
    LAZY_MODULES,
    ComprehensionNode,
    DefinitionNode,
    ImportNode,
    own_nodes,
    own_statements,
)
from jupyter_spawnsafe.syntax.tree import all_nodes

_TYPE_CALLS = frozenset({"sentinel", "TypeVar", "NewType", "ParamSpec", *map(last_of, TYPE_MAKERS)})
_DECLARATIVE = ImportNode | DefinitionNode | ast.If | ast.Try | ast.Assign | ast.Pass


def hoist_what_belongs(placement: Placement) -> None:
    facts, blocks = placement.facts, placement.outline.blocks
    left_in_place = _functions_to_leave(placement)
    read_by_definitions = {
        name
        for block in blocks
        if isinstance(block.node, DefinitionNode) and block.node not in left_in_place
        for name in facts.scopes.of_statement(block.node).free
    }
    # Code that lists the globals would see them in another order.
    keeps_order = any(remark.kind == "dynamic-globals" for remark in facts.remarks.values())
    for block in blocks:
        node = block.node
        if node in left_in_place or (keeps_order and not isinstance(node, ImportNode)):
            continue
        if node in facts.effects and _belongs(placement, node, read_by_definitions):
            with suppress(Blocker):
                if all(needed is node or _is_steady(placement, needed) for needed in placement.closure(node)):
                    placement.demand(node)
    _hoist_opening_settings(placement)
    if placement.awaits:
        # Top-level `await` puts the work in a function, where a star import cannot stand.
        for star in filter(is_star_import, placement.outline.owner):
            with suppress(Blocker):
                placement.demand(star)


def _functions_to_leave(placement: Placement) -> set[ast.AST]:
    """Those that stand amid a notebook's work, and that neither workers nor anything at module level can reach."""
    facts = placement.facts
    if placement.awaits:
        return set()
    blocks = placement.outline.blocks
    work = list(dropwhile(lambda block: _only_declares(block.node), blocks))
    # A script's functions could be imported, and still can.
    amid_work = [block.node for block in work if block.cell.cell.number is not None or block.node.col_offset]
    functions = {node for node in amid_work if isinstance(node, ast.FunctionDef) and not node.decorator_list}

    definitions = [block.node for block in blocks if isinstance(block.node, DefinitionNode)]
    roots: list[ast.AST] = [node for node in definitions if node not in functions]
    needed = set(facts.reads)
    if facts.launches:
        needed |= _used_as_values([block.node for block in blocks])
    roots += [node for node in functions if node.name in needed]
    roots += [definition.site.node for definition in facts.worker_definitions]
    needed |= names_reached(placement, roots)
    return {node for node in functions if node.name not in needed}


def _only_declares(node: ast.stmt) -> bool:
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr):
        return not any(isinstance(part, ast.Call) for part in all_nodes(node))
    return isinstance(node, ImportNode | DefinitionNode)


def _used_as_values(statements: list[ast.stmt]) -> set[str]:
    """The names that are read otherwise than to call them on the spot. Their values might go anywhere."""
    names = set()
    for statement in statements:
        nodes = list(all_nodes(statement))
        inner = [node for node in nodes if isinstance(node, ast.Lambda | DefinitionNode) and node is not statement]
        callees = {node.func for node in nodes if isinstance(node, ast.Call)}
        callees -= {part for node in inner for part in all_nodes(node)}
        reads = (node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
        names |= {node.id for node in reads if node not in callees}
    return names


def names_reached(placement: Placement, roots: Iterable[ast.AST]) -> set[str]:
    """The names that some definitions mention, those that the top-level definitions of these names do, and so on."""
    names: set[str] = set()
    waiting = list(roots)
    while waiting:
        mentioned = {node.id for node in all_nodes(waiting.pop()) if isinstance(node, ast.Name)} - names
        names |= mentioned
        for name in mentioned:
            waiting += [node for node, _ in placement.facts.bindings.get(name, ()) if isinstance(node, DefinitionNode)]
    return names


def _belongs(placement: Placement, node: ast.stmt, read_by_definitions: set[str]) -> bool:
    """Whether a person would put this statement at module level."""
    facts = placement.facts
    if any(module.import_effect for module in facts.effects[node].local_modules):
        return False
    if isinstance(node, ImportNode):
        names = facts.scopes.of_statement(node).bound
        return is_star_import(node) or all(_is_first_meaning(placement, name, node) for name in names)
    if isinstance(node, DefinitionNode):
        last_binder, _ = facts.bindings[node.name][-1]
        return placement.is_settled(node.name) and last_binder is node
    if isinstance(node, ast.If | ast.Try):
        statements = own_statements(node)
        declares = any(isinstance(part, ImportNode | DefinitionNode) for part in statements)
        return declares and all(isinstance(part, _DECLARATIVE) for part in statements) and _is_steady(placement, node)
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        return _is_constant(placement, node, read_by_definitions)
    return False


def _is_constant(placement: Placement, node: ast.stmt, read_by_definitions: set[str]) -> bool:
    """Whether an assignment makes a type or a constant: by its capitals, or as a literal that definitions read."""
    facts = placement.facts
    effects = facts.effects[node]
    names = list(facts.scopes.of_statement(node).bound)
    if not names or effects.changed or effects.impurity:
        return False
    callees = [part.func for part in own_nodes([node]) if isinstance(part, ast.Call)]
    makes_type = bool(callees) and all(last_of(ast.unparse(callee)) in _TYPE_CALLS for callee in callees)
    looks_constant = all(name.isupper() or (name in read_by_definitions and not callees) for name in names)
    if not (makes_type or looks_constant or names == [LAZY_MODULES]):
        return False
    parts = parts_of(values_ever(facts, names[0]))
    return all(map(_is_plain, parts)) and _is_steady(placement, node)


def _computes(placement: Placement, node: ast.stmt) -> bool:
    """Whether it runs a loop or the document's own code, which may take each worker any time to repeat."""
    return any(
        isinstance(part, ComprehensionNode)
        or (isinstance(part, ast.Call) and not _is_library_name(placement, part.func))
        for part in own_nodes([node])
    )


def _is_plain(obj: Obj) -> bool:
    """Whether every change to it would be seen. An array or a library's object can change in too many ways."""
    if not isinstance(obj, Instance) or obj.kind in ("list", "tuple", "set", "dict"):
        return True
    return not obj.origin or obj.origin in IMMUTABLE or obj.origin in DEVICES


def _is_library_name(placement: Placement, callee: ast.expr) -> bool:
    while isinstance(callee, ast.Attribute):
        callee = callee.value
    if not isinstance(callee, ast.Name):
        return False
    binders = placement.facts.bindings.get(callee.id, ())
    return bool(binders) and all(isinstance(binder, ImportNode) for binder, _ in binders)


def _is_first_meaning(placement: Placement, name: str, node: ast.stmt) -> bool:
    """Whether nothing reads the name before this statement binds it, so that binding it earlier changes nothing."""
    if placement.is_settled(name):
        return True
    binders = [binder for binder, _ in placement.facts.bindings[name]]
    return len(binders) > 1 and binders[0] is node and name not in placement.facts.read_while_unbound


def _is_steady(placement: Placement, node: ast.AST) -> bool:
    """Whether all that it binds keeps its value, so that a worker's own copy is as good as the parent's."""
    facts = placement.facts
    if node in placement.chosen or isinstance(node, ImportNode):
        return True
    if isinstance(node, DefinitionNode):
        return placement.is_settled(node.name)
    assert isinstance(node, ast.stmt)
    names = facts.scopes.of_statement(node).bound
    if names and all(placement.is_import_name(name) and placement.is_settled(name) for name in names):
        return not _computes(placement, node)  # Such as an import that is tried, and tried again after an install.
    return (
        bool(names)
        and not _computes(placement, node)
        and all(binds_only_here(placement, name, node) and not later_changes(facts, name) for name in names)
    )


def binds_only_here(placement: Placement, name: str, node: ast.stmt) -> bool:
    """Whether this statement alone gives a global its value, perhaps in several branches."""
    facts = placement.facts
    own = facts.scopes.of_statement(node).bound.get(name, [])
    if len(own) == 1:
        return placement.is_settled(name)
    if len(own) != len(facts.bindings.get(name, ())):
        return False
    return name not in facts.read_while_unbound or name in facts.effects[node].reads


def _hoist_opening_settings(placement: Placement) -> None:
    """Keep the changes to the environment and `sys.path` that stand among the opening imports there.

    A worker runs them again, so there must be no later change of the same kind for that to undo.
    """
    opening = []
    for block in placement.outline.blocks:
        if block.node not in placement.chosen and not placement.is_setting(block.node):
            break
        opening.append(block.node)
    for kind in ("environment", "path"):
        statements = [change.event.statement for change in placement.facts.state_changes if change.kind == kind]
        if all(statement and statement.node in opening for statement in statements):
            for statement in filter(None, statements):
                with suppress(Blocker):
                    placement.demand(statement.node)
