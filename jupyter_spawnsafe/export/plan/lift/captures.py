"""Proves that a closure's variables can be passed by value at the moment when the closure is made."""

from __future__ import annotations

import ast
from itertools import pairwise

from jupyter_spawnsafe.analysis.values.abstract import Site
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.syntax.scopes import ComprehensionNode, FunctionNode, Scopes, own_nodes
from jupyter_spawnsafe.syntax.tree import all_nodes, child_nodes

_LOOPS = ast.For | ast.AsyncFor | ast.While
_EVALUATE_ALL = ast.Assign | ast.Expr | ast.Call | ast.keyword | ast.Attribute | ast.Subscript | ast.Tuple | ast.List


def ancestors(site: Site) -> list[ast.AST]:
    """The nodes around one, from the innermost out to its top-level statement."""
    statement = next(
        node
        for node in site.cell.tree.body
        if (node.end_lineno or 0) >= site.node.lineno and site.node in all_nodes(node)
    )
    parents = {child: node for node in all_nodes(statement) for child in child_nodes(node)}
    chain: list[ast.AST] = [site.node]
    while chain[-1] is not statement:
        chain.append(parents[chain[-1]])
    return chain[1:]


def owner_of(
    name: str, node: ast.AST, around: list[ast.AST], scopes: Scopes
) -> FunctionNode | ComprehensionNode | None:
    """The function or comprehension whose variable `name` is for the code of `node`. None for a global."""
    for scope_node in around:
        # A default or a decorator is evaluated outside its function.
        if isinstance(scope_node, FunctionNode | ComprehensionNode) and node not in own_nodes([scope_node]):
            scope = scopes.inside(scope_node)
            if name in scope.declared_global:
                return None
            if name in scope.bound:
                return scope_node
    return None


def check_capture(name: str, site: Site, around: list[ast.AST], scopes: Scopes) -> None:
    """Raise unless `name` has its last value when the closure at `site` is made."""
    owner = owner_of(name, site.node, around, scopes)
    if not isinstance(owner, FunctionNode):
        raise Blocker(site, f"this reads `{name}` when it is called, and the comprehension moves on")
    scope, inner = scopes.inside(owner), around[: around.index(owner)]
    if name in scope.nonlocal_writes:
        raise Blocker(site, f"this shares `{name}` with other functions through `nonlocal`")
    binders = [node for node in scope.bound[name] if not isinstance(node, ast.arg)]
    # The closure's own statement assigns after the closure is made.
    statement = next((node for node in (site.node, *inner) if isinstance(node, ast.stmt)), site.node)
    repeated = {node for loop in inner if isinstance(loop, _LOOPS) for node in own_nodes([loop])}
    for binder in binders:
        assert isinstance(binder, ast.stmt | ast.expr | ast.ExceptHandler | ast.pattern)
        late = (binder.lineno, binder.col_offset) >= (statement.lineno, statement.col_offset)
        if late or binder in repeated or isinstance(binder, ast.ExceptHandler):
            raise Blocker(site, f"this reads `{name}` when it is called, and `{name}` is assigned after it is made")
    if len(binders) == len(scope.bound[name]) and not is_set_before(name, [site.node, *inner, owner], scopes):
        raise Blocker(site, f"`{name}` may be unset when this is made")


def is_set_before(name: str, chain: list[ast.AST], scopes: Scopes) -> bool:
    """Whether the name is surely assigned before the first node of `chain`, each of which stands in the next."""
    for child, parent in pairwise(chain):
        if isinstance(parent, ast.With) and any(_binds(item, name) for item in parent.items):
            return True
        for suite in (getattr(parent, part, None) for part in ("body", "orelse", "finalbody")):
            if isinstance(suite, list) and child in suite and _sets(suite[: suite.index(child)], name, scopes):
                return True
    return False


def _binds(node: ast.AST, name: str) -> bool:
    return any(
        isinstance(part, ast.Name) and part.id == name and isinstance(part.ctx, ast.Store) for part in own_nodes([node])
    )


def _sets(suite: list[ast.stmt], name: str, scopes: Scopes) -> bool:
    """Whether every way through the statements assigns the name, or leaves the function."""
    for node in suite:
        if isinstance(node, ast.If):
            done = _sets(node.body, name, scopes) and _sets(node.orelse, name, scopes)
        elif isinstance(node, ast.Try):
            ways = [node.body + node.orelse, *(handler.body for handler in node.handlers)]
            done = all(_sets(way, name, scopes) for way in ways)
        elif isinstance(node, ast.With):
            done = any(_binds(item, name) for item in node.items) or _sets(node.body, name, scopes)
        elif isinstance(node, _LOOPS | ast.Match | ast.Delete):
            done = False
        else:
            leaves = isinstance(node, ast.Raise | ast.Return)
            done = leaves or name in scopes.of_statement(node).bound or _surely_reads(node, name)
        if done:
            return True
    return False


def _surely_reads(node: ast.AST, name: str) -> bool:
    """Whether getting past a statement takes reading the name, which fails if that is unset."""
    if isinstance(node, ast.Name):
        return node.id == name and isinstance(node.ctx, ast.Load)
    return isinstance(node, _EVALUATE_ALL) and any(_surely_reads(part, name) for part in child_nodes(node))
