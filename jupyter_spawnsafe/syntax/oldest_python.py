"""Tell which Python some code needs."""

from __future__ import annotations

import ast
import sys
import warnings

from jupyter_spawnsafe.syntax.scopes import ImportNode, Scopes, is_lazy
from jupyter_spawnsafe.syntax.tree import all_nodes

_OLDEST = 10
_BUILTINS_OF_315 = frozenset({"frozendict", "sentinel"})


def oldest_python(code: str) -> str:
    """The first version that has the code's syntax and builtins, as far as this Python can tell, such as `3.10`."""
    for minor in range(_OLDEST, sys.version_info.minor):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(code, feature_version=(3, minor))
        except SyntaxError:
            continue
        if sys.version_info >= (3, 15) and minor < 15 and _needs_315(tree):
            return "3.15"
        return f"3.{minor}"
    return f"3.{sys.version_info.minor}"


def _needs_315(tree: ast.Module) -> bool:
    """The parser's `feature_version` lets all of these through."""
    for node in all_nodes(tree):
        if isinstance(node, ImportNode) and is_lazy(node):
            return True
        if isinstance(node, ast.DictComp) and not node.value:
            return True
        if isinstance(getattr(node, "elt", None), ast.Starred):
            return True
    scopes = list(map(Scopes().of_statement, tree.body))
    bound = {name for scope in scopes for name in scope.bound}
    used = {name for scope in scopes for name in (*scope.free, *scope.global_reads)}
    return "*" not in bound and not _BUILTINS_OF_315.isdisjoint(used - bound)
