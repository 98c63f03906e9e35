"""What the user's code sets on the result of a call without arguments, as in `Settings.instance().date = day`.

Such a call often gives a package's one object of its kind, which may live in C, out of the comparison's sight.
"""

from __future__ import annotations

import ast

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    Chain = tuple[str, ...]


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
        """The module and the name of each such variable that is passed on, or whose methods compute something."""
        self._getters: dict[tuple[str, str], Chain] = {}

    def read(self, nodes: Iterable[tuple[str, ast.AST]], module: str, source_name: str) -> None:
        """Each of the `nodes` comes before its parts, with the function that it stands in."""
        owners: set[ast.AST] = set()
        statements: set[ast.AST] = set()
        for function, node in nodes:
            if isinstance(node, ast.Name):
                if isinstance(node.ctx, ast.Load) and node not in owners:
                    self._note_use(module, node)
            elif isinstance(node, ast.Attribute):
                owners.add(node.value)
                if isinstance(node.ctx, ast.Store):
                    self._note_setting(function, module, source_name, node)
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                if node in statements:
                    self._note_setting(function, module, source_name, node.func)
                else:
                    self._note_use(module, node.func.value)
            elif isinstance(node, ast.Expr):
                statements.add(node.value)
            elif isinstance(node, ast.Assign):
                self._note_binding(module, node)

    def _note_binding(self, module: str, node: ast.Assign) -> None:
        getter = _getter_in(node.value)
        for target in node.targets:
            if getter and isinstance(target, ast.Name):
                self._getters[module, target.id] = getter
            elif isinstance(target, ast.Name):
                self._getters.pop((module, target.id), None)

    def _note_use(self, module: str, node: ast.expr) -> None:
        if isinstance(node, ast.Name) and (module, node.id) in self._getters:
            self.used.add((module, node.id))

    def _note_setting(self, function: str, module: str, source_name: str, node: ast.Attribute) -> None:
        variable = node.value.id if isinstance(node.value, ast.Name) else ""
        getter = self._getters.get((module, variable)) or _getter_in(node.value)
        if getter:
            is_call = isinstance(node.ctx, ast.Load)
            setting = SetOnResult(module, getter, variable, node.attr, place_of(node, source_name), is_call=is_call)
            self.by_function.setdefault(function, {})[module, getter, variable, node.attr] = setting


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


def place_of(node: ast.expr, source_name: str) -> str:
    return f"{source_name}, line {node.lineno}" if source_name else f"line {node.lineno}"
