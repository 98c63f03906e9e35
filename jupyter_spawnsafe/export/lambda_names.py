"""Names that a person might give to a lambda, best first."""

from __future__ import annotations

import ast

from jupyter_spawnsafe.analysis.scopes import DefinitionNode
from jupyter_spawnsafe.export.names import snake_case

_VERBS: dict[type, str] = {ast.Mult: "scale", ast.Div: "scale", ast.Add: "shift", ast.Sub: "shift", ast.Pow: "raise"}
_SAYS_NOTHING = frozenset({"", "target", "func", "fn", "f", "function", "callable", "args", "op", "key", "lambd"})


def candidates(node: ast.Lambda, around: list[ast.AST]) -> list[str]:
    role, deed, owner = _role(node, around[0]), _deed(node), owner_name(around)
    role = "" if role in _SAYS_NOTHING else role
    first = [deed, role] if isinstance(node.body, ast.Call) else [role, deed]
    names = [*first, *(f"{owner}_{name}" for name in first if owner and name)]
    return [name for name in names if name.isidentifier()] or ["function"]


def owner_name(around: list[ast.AST]) -> str:
    """The enclosing function, or the class for a special method."""
    names = (node.name for node in around if isinstance(node, DefinitionNode) and not node.name.startswith("__"))
    return snake_case(next(names, ""))


def _word(node: ast.AST | None) -> str:
    if isinstance(node, ast.Constant):
        return snake_case(node.value)[:30] if isinstance(node.value, str) else ""
    return snake_case(getattr(node, "attr", None) or getattr(node, "id", None) or "")


def _role(node: ast.Lambda, parent: ast.AST) -> str:
    if isinstance(parent, ast.keyword):
        return snake_case(parent.arg or "")
    if isinstance(parent, ast.Assign):
        return _word(parent.targets[0])
    if isinstance(parent, ast.Dict) and node in parent.values:
        return _word(parent.keys[parent.values.index(node)])
    return ""


def _deed(node: ast.Lambda) -> str:
    subject = next((snake_case(parameter.arg) for parameter in (*node.args.posonlyargs, *node.args.args)), "")
    body = node.body
    if isinstance(body, ast.Name) and body.id == subject:
        return "identity"
    if isinstance(body, ast.Call) and _word(body.func):
        return f"{_word(body.func)}_{subject or 'call'}"
    if not subject:
        return "make_value" if not node.args.args else "transform"
    while isinstance(body, ast.BinOp) and (isinstance(body.left, ast.BinOp) or type(body.op) not in _VERBS):
        body = body.left
    verb = _VERBS[type(body.op)] if isinstance(body, ast.BinOp) else "select" if isinstance(body, ast.Subscript) else ""
    return f"{verb or ('test' if isinstance(body, ast.Compare) else 'transform')}_{subject}"
