"""What the user's code sets on the result of a call without arguments, as in `Settings.instance().date = day`.

Such a call often gives a package's one object of its kind, which may live in C, out of the comparison's sight.
"""

from __future__ import annotations

import ast

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    Chain = tuple[str, ...]
    """The names of `a.b.c`."""


class SetOnResult:
    """An attribute that is assigned, or a method that is called for its effect."""

    def __init__(self, module: str, getter: Chain, variable: str, name: str, where: str, *, is_call: bool) -> None:
        self.module = module
        self.getter = getter
        """The names of `a.b.c()`."""
        self.variable = variable
        """The one that holds the result, or "" if the statement makes the call itself."""
        self.name = name
        self.where = where
        self.is_call = is_call

    def __str__(self) -> str:
        owner = self.variable or f"{'.'.join(self.getter)}()"
        ending = "()" if self.is_call else ""
        return f"{owner}.{self.name}{ending} ({self.where})"


class Results:
    def __init__(self) -> None:
        self.by_function: dict[str, dict[tuple[str, Chain, str, str], SetOnResult]] = {}
        self.used: set[tuple[str, str]] = set()
        """The module and the name of each such variable that is read for more than to look at what was set."""
        self._getters: dict[tuple[str, str], Chain] = {}
        self._assigned: set[tuple[str, str, str]] = set()  # The module, the variable and the attribute.

    def read(self, nodes: Iterable[tuple[str, ast.AST]], module: str, source_name: str) -> None:
        """Each of the `nodes` comes before its parts, with the function that it stands in."""
        called_for_effect: set[ast.AST] = set()
        only_set: set[ast.AST] = set()
        for function, node in nodes:
            if isinstance(node, ast.Name):
                if isinstance(node.ctx, ast.Load) and node not in only_set and (module, node.id) in self._getters:
                    self.used.add((module, node.id))
            elif isinstance(node, ast.Attribute):
                if isinstance(node.ctx, ast.Store) or node in called_for_effect:
                    only_set.add(node.value)
                    self._note_setting(function, module, source_name, node)
                elif (module, _variable_in(node.value), node.attr) in self._assigned:
                    only_set.add(node.value)
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                called_for_effect.add(node.value.func)
            elif isinstance(node, ast.Assign):
                self._note_binding(module, node)

    def _note_binding(self, module: str, node: ast.Assign) -> None:
        getter = _getter_in(node.value)
        for target in node.targets:
            if getter and isinstance(target, ast.Name):
                self._getters[module, target.id] = getter
            elif isinstance(target, ast.Name):
                self._getters.pop((module, target.id), None)

    def _note_setting(self, function: str, module: str, source_name: str, node: ast.Attribute) -> None:
        variable = _variable_in(node.value)
        getter = self._getters.get((module, variable)) or _getter_in(node.value)
        if not getter:
            return
        is_call = isinstance(node.ctx, ast.Load)
        setting = SetOnResult(module, getter, variable, node.attr, where_is(node, source_name), is_call=is_call)
        self.by_function.setdefault(function, {})[module, getter, variable, node.attr] = setting
        if not is_call:
            self._assigned.add((module, variable, node.attr))


def _variable_in(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else ""


def _getter_in(node: ast.expr) -> Chain:
    if isinstance(node, ast.Call) and not node.args and not node.keywords:
        return chain_of(node.func)
    return ()


def chain_of(node: ast.expr) -> Chain:
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return (node.id, *reversed(names)) if isinstance(node, ast.Name) else ()


def where_is(node: ast.expr, source_name: str) -> str:
    return f"{source_name}, line {node.lineno}" if source_name else f"line {node.lineno}"
