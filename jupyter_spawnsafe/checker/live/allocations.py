"""Find the expression that made a live object.

The object does not know, so this starts from the name that it is stored under and follows the source backwards.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from types import GeneratorType, ModuleType

from jupyter_spawnsafe.checker.live.payload import Link
from jupyter_spawnsafe.checker.live.source_index import SourceIndex, SourceNode
from jupyter_spawnsafe.objects.contents import attributes
from jupyter_spawnsafe.syntax.scopes import FunctionNode, defaults, own_nodes, parameters
from jupyter_spawnsafe.syntax.tree import dotted, string_value

_STEPS_BACK = 6
_HOLDERS_SEARCHED = 4
"""Pickling puts links between an object and its attribute: the state, a tuple in it, and so on."""
_LARGEST_RECORD = 100
"""The keys of a larger dict are data, not names in the source."""


def allocation_site(link: Link, variable: str | None, sources: SourceIndex) -> SourceNode | None:
    """The expression that made the object, if only one can have. `variable` is a global that holds it."""
    value = link.value
    if type(value) is GeneratorType and value.gi_code.co_name == "<genexpr>":
        return sources.of_code(value.gi_code)
    for stored in _stored_expressions(link, variable, sources):
        # A module is blamed where it is stored, since its import is no fault.
        made = stored if type(value) is ModuleType else _trace_all(stored, sources, _STEPS_BACK)
        if made:
            newest_cell = made[0].cell
            lines = {site.place.line for site in made if site.cell is newest_cell}
            return made[0] if len(lines) == 1 else None
    return None


def stored_as(link: Link) -> tuple[str, object]:
    """The attribute or key that holds the object, and the holder. The name is empty if there is none."""
    holders = link.chain()[:-1][::-1]
    for holder in holders[:_HOLDERS_SEARCHED]:
        for name, value in attributes(holder.value):
            if name and value is link.value:
                return name, holder.value
    table = holders[0].value if holders else None
    if type(table) is dict and len(table) <= _LARGEST_RECORD:
        keys = (key for key, value in table.items() if value is link.value and type(key) is str)
        return next(keys, ""), table
    return "", None


def _stored_expressions(link: Link, variable: str | None, sources: SourceIndex) -> Iterator[list[SourceNode]]:
    """The expressions that may have been stored where the object is: a list for each way, the likeliest first."""
    name, holder = stored_as(link)
    if name:
        for kind in type(holder).__mro__:
            if kind.__module__ != "builtins":
                yield list(_assigned_in_class(kind, name, sources))
    if variable:
        yield _bound_globally(variable, sources)
    if name:
        yield [value for site in sources.nodes() for value in _passed_as(site, name)]


def _assigned_in_class(kind: type, attribute: str, sources: SourceIndex) -> Iterator[SourceNode]:
    statement = sources.of_class(kind)
    if statement is None:
        return
    for site in sources.nodes([statement.cell]):
        if statement.node in site.enclosing:
            yield from _assigned_to_member(site, attribute)


def _passed_as(site: SourceNode, name: str) -> Iterator[SourceNode]:
    """The values that a node gives to a keyword, a key or an attribute of this name."""
    node = site.node
    if isinstance(node, ast.Call):
        for keyword in node.keywords:
            if keyword.arg == name:
                yield site.beside(keyword.value)
    elif isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            if string_value(key) == name:
                yield site.beside(value)
    yield from _assigned_to_member(site, name)


def _assigned_to_member(site: SourceNode, name: str) -> Iterator[SourceNode]:
    """The values in `x.name = value` and `x["name"] = value`."""
    for target, value in _assignments(site.node):
        is_attribute = isinstance(target, ast.Attribute) and target.attr == name
        is_key = isinstance(target, ast.Subscript) and string_value(target.slice) == name
        if is_attribute or is_key:
            yield site.beside(value)


def _assigned_to_variable(site: SourceNode, name: str) -> Iterator[SourceNode]:
    for target, value in _assignments(site.node):
        if isinstance(target, ast.Name) and target.id == name:
            yield site.beside(value)


def _assignments(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each target of a statement, with its value."""
    if isinstance(node, ast.Assign):
        for target in node.targets:
            yield from _unpacked(target, node.value)
    elif isinstance(node, ast.AnnAssign) and node.value:
        yield node.target, node.value
    elif isinstance(node, ast.With):
        for item in node.items:
            if item.optional_vars:
                yield from _unpacked(item.optional_vars, item.context_expr)


def _unpacked(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for pair in zip(target.elts, value.elts, strict=False):
            yield from _unpacked(*pair)
    else:
        yield target, value


def _bound_globally(name: str, sources: SourceIndex) -> list[SourceNode]:
    top_level = (site for site in sources.nodes() if not site.enclosing)
    return [value for site in top_level for value in _assigned_to_variable(site, name)]


def _bound_locally(name: str, use: SourceNode, sources: SourceIndex) -> list[SourceNode]:
    same_function = (site for site in sources.nodes([use.cell]) if site.enclosing == use.enclosing)
    return [value for site in same_function for value in _assigned_to_variable(site, name)]


def _trace_all(sites: list[SourceNode], sources: SourceIndex, steps: int) -> list[SourceNode]:
    return [made for site in sites for made in _trace(site, sources, steps)]


def _trace(site: SourceNode, sources: SourceIndex, steps: int) -> list[SourceNode]:
    """The allocations that the value of an expression may come from, through variables, parameters and returns."""
    node = site.node
    earlier: list[SourceNode] = []
    if isinstance(node, ast.BinOp | ast.GeneratorExp):
        return [site]
    if isinstance(node, ast.Call):
        earlier = _returned_by(dotted(node.func).removeprefix("self."), sources)
        if not earlier:
            return [site]
    elif isinstance(node, ast.IfExp):
        earlier = [site.beside(node.body), site.beside(node.orelse)]
    elif isinstance(node, ast.BoolOp):
        earlier = [site.beside(value) for value in node.values]
    elif isinstance(node, ast.Name):
        if site.enclosing and isinstance(site.enclosing[-1], FunctionNode):
            earlier = [*_bound_locally(node.id, site, sources), *_arguments(node.id, site, sources)]
        earlier = earlier or _bound_globally(node.id, sources)
    if not steps:
        return []
    return _trace_all(earlier, sources, steps - 1)


def _returned_by(name: str, sources: SourceIndex) -> list[SourceNode]:
    """What the notebook's function of this name returns. Nothing for a generator, which the call itself makes."""
    for site in sources.nodes():
        if isinstance(site.node, ast.FunctionDef) and site.node.name == name:
            body = list(own_nodes(site.node.body))
            if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in body):
                return []
            inside = (*site.enclosing, site.node)
            returned = [node.value for node in body if isinstance(node, ast.Return) and node.value]
            return [SourceNode(site.cell, value, inside) for value in returned]
    return []


def _arguments(name: str, use: SourceNode, sources: SourceIndex) -> Iterator[SourceNode]:
    """What the notebook passes for a parameter of the function that `use` stands in."""
    *outer, function = use.enclosing
    if not isinstance(function, ast.FunctionDef):
        return
    names = [parameter.arg for parameter in parameters(function.args)]
    called_as = function.name
    if outer and isinstance(outer[-1], ast.ClassDef):
        names = names[1:]  # No call passes `self`.
        if function.name == "__init__":
            called_as = outer[-1].name
    if name not in names:
        return
    default = defaults(function.args).get(name)
    if default:
        yield use.beside(default)
    position = names.index(name)
    for site in sources.nodes():
        call = site.node
        if isinstance(call, ast.Call) and dotted(call.func).rpartition(".")[2] == called_as:
            if position < len(call.args):
                yield site.beside(call.args[position])
            yield from (site.beside(keyword.value) for keyword in call.keywords if keyword.arg == name)
