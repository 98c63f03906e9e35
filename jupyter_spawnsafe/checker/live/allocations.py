"""Where a live object was made. It does not know, so this reads back from the name that it is stored under."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from types import GeneratorType, ModuleType

from jupyter_spawnsafe.checker.live.crossing import Link
from jupyter_spawnsafe.checker.live.paths import attributes
from jupyter_spawnsafe.checker.live.typed_definitions import Origins, Site
from jupyter_spawnsafe.syntax.scopes import FunctionNode, defaults, own_nodes, parameters
from jupyter_spawnsafe.syntax.tree import dotted, string_value

_STEPS_BACK = 6
_LARGEST_RECORD = 100
"""The keys of a larger dict are data, not names in the source."""


def maker_of(link: Link, variable: str | None, origins: Origins) -> Site | None:
    """The expression that made the object, if only one can have. `variable` is a global that holds it."""
    value = link.value
    if type(value) is GeneratorType and value.gi_code.co_name == "<genexpr>":
        return origins.of_code(value.gi_code)
    for stores in _stores(link, variable, origins):
        traced = [made for site in stores for made in _trace(site, origins, _STEPS_BACK)]
        if type(value) is ModuleType:
            traced = stores
        newest = {site.place.line: site for site in traced if site.cell is traced[0].cell}
        if len(newest) == 1:
            return traced[0]
        if newest:
            break
    return None


def _stores(link: Link, variable: str | None, origins: Origins) -> Iterator[list[Site]]:
    """The expressions that may have been stored where the object is, by the likeliest way of storing first."""
    name, holder = stored_as(link)
    if name:
        for kind in type(holder).__mro__:
            statement = origins.of_class(kind) if kind.__module__ != "builtins" else None
            if statement:
                inside = (site for site in origins.sites([statement.cell]) if statement.node in site.around)
                yield [value for site in inside for value in _assigned(site, name, as_attribute=True)]
    if variable:
        yield _bindings(variable, (), origins)
    if name:
        yield [value for site in origins.sites(origins.cells) for value in _passed_as(site, name)]


def stored_as(link: Link) -> tuple[str, object]:
    """The attribute or key that holds the object, and the holder."""
    holders = link.chain()[-2:-6:-1]
    for holder in holders:
        if name := next((name for name, value in attributes(holder.value) if value is link.value), None):
            return name, holder.value
    if holders and type(table := holders[0].value) is dict and len(table) <= _LARGEST_RECORD:
        keys = (key for key, value in table.items() if value is link.value and type(key) is str)
        return next(keys, ""), table
    return "", None


def _assigned(site: Site, name: str, *, as_attribute: bool) -> Iterator[Site]:
    node = site.node
    pairs: list[tuple[ast.expr | None, ast.expr | None]] = []
    if isinstance(node, ast.Assign):
        pairs = [(target, node.value) for target in node.targets]
    elif isinstance(node, ast.AnnAssign):
        pairs = [(node.target, node.value)]
    elif isinstance(node, ast.With):
        pairs = [(item.optional_vars, item.context_expr) for item in node.items]
    for target, value in pairs:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            pairs += zip(target.elts, value.elts, strict=False)
        elif value and name == _target_name(target, as_attribute=as_attribute):
            yield site.beside(value)


def _target_name(target: ast.expr | None, *, as_attribute: bool) -> str | None:
    if as_attribute and isinstance(target, ast.Subscript):
        return string_value(target.slice)
    return getattr(target, "attr" if as_attribute else "id", None)


def _passed_as(site: Site, name: str) -> Iterator[Site]:
    node = site.node
    if isinstance(node, ast.Call):
        yield from (site.beside(keyword.value) for keyword in node.keywords if keyword.arg == name)
    elif isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        yield from (site.beside(value) for key, value in pairs if string_value(key) == name)
    yield from _assigned(site, name, as_attribute=True)


def _bindings(name: str, around: tuple[ast.AST, ...], origins: Origins, within: Site | None = None) -> list[Site]:
    sites = origins.sites([within.cell] if within else origins.cells)
    return [value for site in sites if site.around == around for value in _assigned(site, name, as_attribute=False)]


def _trace(site: Site, origins: Origins, steps: int) -> list[Site]:
    """The calls that the value of an expression may come from, through variables, parameters and returns."""
    node, function = site.node, site.around[-1] if site.around else None
    sources: list[Site] = []
    if isinstance(node, ast.Call):
        sources = _returned_by(dotted(node.func).removeprefix("self."), origins)
        if not sources:
            return [site]
    elif isinstance(node, ast.BinOp | ast.GeneratorExp):
        return [site]
    elif isinstance(node, ast.IfExp | ast.BoolOp):
        sources = [site.beside(part) for part in getattr(node, "values", None) or (node.body, node.orelse)]  # type: ignore[union-attr]
    elif isinstance(node, ast.Name):
        if isinstance(function, FunctionNode):
            sources = _bindings(node.id, site.around, origins, site) + list(_arguments(node.id, site, origins))
        sources = sources or _bindings(node.id, (), origins)
    return [made for source in sources if steps for made in _trace(source, origins, steps - 1)]


def _returned_by(name: str, origins: Origins) -> list[Site]:
    for site in origins.sites(origins.cells):
        if isinstance(site.node, ast.FunctionDef) and site.node.name == name:
            body = list(own_nodes(site.node.body))
            if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in body):
                return []
            inside = (*site.around, site.node)
            return [Site(site.cell, node.value, inside) for node in body if isinstance(node, ast.Return) and node.value]
    return []


def _arguments(name: str, use: Site, origins: Origins) -> Iterator[Site]:
    """What the notebook passes for a parameter of the function that `use` stands in."""
    function, owner = use.around[-1], use.around[-2] if len(use.around) > 1 else None
    if not isinstance(function, ast.FunctionDef):
        return
    names = [parameter.arg for parameter in parameters(function.args)][isinstance(owner, ast.ClassDef) :]
    if name not in names:
        return
    if default := defaults(function.args).get(name):
        yield use.beside(default)
    called = owner.name if isinstance(owner, ast.ClassDef) and function.name == "__init__" else function.name
    for site in origins.sites(origins.cells):
        if isinstance(call := site.node, ast.Call) and dotted(call.func).rpartition(".")[2] == called:
            yield from map(site.beside, call.args[names.index(name) :][:1])
            yield from (site.beside(keyword.value) for keyword in call.keywords if keyword.arg == name)
