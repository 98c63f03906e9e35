"""The calls that the notebook and the user's modules make, read from their source."""

from __future__ import annotations

import ast

from jupyter_spawnsafe.runtime.library_state.results import Results, chain_of, where_is

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_GIVE_THE_OLD_STATE = ("set_", "add_", "register_", "enable_", "disable_")


class CallSite:
    def __init__(self, module: str, chain: tuple[str, ...], where: str, *, is_statement: bool) -> None:
        self.module = module
        """The module whose globals its code uses."""
        self.chain = chain
        """The names of `a.b.c()`."""
        self.where = where
        """Such as "cell 3, line 2"."""
        self.is_statement = is_statement
        """Whether its result is thrown away, so that it is made for its effect."""
        self.operands: list[set[str]] = []
        """For each such statement that shows no output, the variables in its arguments, other than in f-strings."""
        self.given: set[str] = set()
        """The functions that it decorates, and the variables that any such statement gives it."""

    def __str__(self) -> str:
        return f"{'.'.join(self.chain)}() ({self.where})"


class CallSites:
    def __init__(self) -> None:
        self._by_function: dict[str, dict[tuple[str, tuple[str, ...], bool], CallSite]] = {}  # "" is the top level.
        self.results = Results()

    def read(self, tree: ast.Module, module: str, source_name: str, *, is_shown: bool) -> None:
        shown = getattr(tree.body[-1], "value", None) if is_shown and tree.body else None
        decorated = _decorated_in(tree)
        nodes = list(_nodes_in(tree))
        self.results.read(nodes, module, source_name)
        for function, callee, statement in _calls_among(nodes):
            is_statement = statement is not None
            chain = chain_of(callee)
            if chain:
                site = CallSite(module, chain, where_is(callee, source_name), is_statement=is_statement)
                site = self._by_function.setdefault(function, {}).setdefault((module, chain, is_statement), site)
                if callee in decorated:
                    site.given.add(decorated[callee])
                if statement is not None:
                    variables = _variables_in([*statement.args, *statement.keywords])
                    site.given |= variables
                    if statement is not shown:
                        site.operands.append(variables)

    def all(self) -> list[CallSite]:
        return [site for sites in self._by_function.values() for site in sites.values()]

    def made_by_the_parent(self) -> list[CallSite]:
        functions = self.run_by_the_parent()
        return [site for function in functions for site in self._by_function.get(function, {}).values()]

    def run_by_the_parent(self) -> list[str]:
        """The top level, and each function whose name one of those calls. The rest may be for workers."""
        reached, seen = [""], {""}
        for function in reached:
            for site in self._by_function.get(function, {}).values():
                if site.chain[-1] not in seen:
                    seen.add(site.chain[-1])
                    reached.append(site.chain[-1])
        return reached


def _calls_among(nodes: Iterable[tuple[str, ast.AST]]) -> Iterator[tuple[str, ast.expr, ast.Call | None]]:
    """For each call and decorator: the function that it stands in, what it calls, and the call if it is a statement."""
    statements = set()
    for function, node in nodes:
        if isinstance(node, ast.Expr) or (isinstance(node, ast.Assign) and _is_for_its_effect(node)):
            statements.add(node.value)
        elif isinstance(node, ast.Call):
            yield function, node.func, node if node in statements else None
        elif isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            yield from ((function, decorator, None) for decorator in node.decorator_list)


def _nodes_in(tree: ast.Module) -> Iterator[tuple[str, ast.AST]]:
    """Each node before its parts, with the function that it stands in. An `__init__` goes by its class's name."""
    stack: list[tuple[ast.AST, str, str]] = [(tree, "", "")]
    while stack:
        node, function, cls = stack.pop()
        yield function, node
        inner = function
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            stack += [(decorator, function, cls) for decorator in node.decorator_list]
            if isinstance(node, ast.ClassDef):
                cls = node.name
            else:
                inner = cls if node.name == "__init__" else node.name
            stack += [(child, inner, cls) for child in reversed(node.body)]
            continue
        if isinstance(node, ast.Lambda):
            inner = "<lambda>"
        stack += [(child, inner, cls) for child in reversed(list(ast.iter_child_nodes(node)))]


def _is_for_its_effect(node: ast.Assign) -> bool:
    """As in `_ = call()`, or in `old = set_threads(1)`, where the result is the setting as it was."""
    chain = chain_of(node.value.func) if isinstance(node.value, ast.Call) else ()
    is_dropped = getattr(node.targets[0], "id", "") == "_"
    return bool(chain) and (is_dropped or chain[-1].startswith(_GIVE_THE_OLD_STATE))


def _decorated_in(tree: ast.Module) -> dict[ast.expr, str]:
    """By what each decorator calls, the name of its top-level function."""
    functions = (node for node in tree.body if isinstance(node, _FUNCTIONS))
    return {getattr(each, "func", each): node.name for node in functions for each in node.decorator_list}


def _variables_in(nodes: list[ast.AST]) -> set[str]:
    found = set()
    for node in nodes:
        if isinstance(node, ast.Name):
            found.add(node.id)
        elif not isinstance(node, ast.JoinedStr):
            nodes += ast.iter_child_nodes(node)
    return found
