"""Names that a person might give to a lambda, best first."""

from __future__ import annotations

import ast

from jupyter_spawnsafe.export.script_names import snake_case
from jupyter_spawnsafe.libraries.any_library import NAMESPACES
from jupyter_spawnsafe.syntax.scopes import DefinitionNode
from jupyter_spawnsafe.syntax.tree import all_nodes

_SAYS_NOTHING = frozenset({"", "target", "func", "fn", "f", "function", "callable", "args", "op", "key", "lambd"})


def candidates(node: ast.Lambda, around: list[ast.AST]) -> list[str]:
    """Names from what it is for and what it does. `around` has the nodes around it, from the innermost out."""
    names = [role(node, around), _action(node)]
    if isinstance(node.body, ast.Call):
        names.reverse()
    if owner := owner_name(around):
        names += [f"{owner}_{name}" for name in names if name]
    return [name for name in names if name.isidentifier()] or ["function"]


def owner_name(around: list[ast.AST]) -> str:
    """The enclosing function, or the class for a special method."""
    names = (node.name for node in around if isinstance(node, DefinitionNode) and not node.name.startswith("__"))
    return snake_case(next(names, ""))


def word_of(node: ast.AST | None) -> str:
    if isinstance(node, ast.Constant):
        return snake_case(node.value)[:30] if isinstance(node.value, str) else ""
    return snake_case(getattr(node, "attr", None) or getattr(node, "id", None) or "")


def role(node: ast.Lambda, around: list[ast.AST]) -> str:
    """A name from the keyword, variable or key that it is given to, if that says anything."""
    name = _receiver(node, around)
    return "" if name in _SAYS_NOTHING else name


def _receiver(node: ast.Lambda, around: list[ast.AST]) -> str:
    parent = around[0]
    if isinstance(parent, ast.keyword):
        return snake_case(parent.arg or "")
    if isinstance(parent, ast.Assign):
        return word_of(parent.targets[0])
    if isinstance(parent, ast.Dict) and node in parent.values:
        key = word_of(parent.keys[parent.values.index(node)])
        table = word_of(around[1].targets[0]) if isinstance(around[1], ast.Assign) else ""
        return f"{key}_{table.removesuffix('s')}" if key and table else key
    return ""


def _action(node: ast.Lambda) -> str:
    """A name for what the body does."""
    subject = next((snake_case(parameter.arg) for parameter in (*node.args.posonlyargs, *node.args.args)), "")
    body = node.body
    if isinstance(body, ast.Name) and body.id == subject:
        return "identity"
    if isinstance(body, ast.Call) and word_of(body.func):
        # One letter says nothing: `Image.open(x)` gives `open_image`, and `x.to(float32)` gives `to_float32`.
        words = [subject, word_of(getattr(body.func, "value", None)), *map(word_of, body.args)]
        telling = [word for word in words if len(word) > 2 and word not in NAMESPACES]
        return f"{word_of(body.func)}_{(telling or ['value'])[0]}"
    if not subject:
        return "make_value" if not node.args.args else "transform"
    return f"{_verb(body)}_{subject if len(subject) > 1 else 'value'}"


def _verb(body: ast.expr) -> str:
    if isinstance(body, ast.Compare):
        return "check"
    first_operand = body.left if isinstance(body, ast.BinOp) else body
    if isinstance(first_operand, ast.Subscript):
        return "select"
    operators = {type(part.op) for part in all_nodes(body) if isinstance(part, ast.BinOp)}
    if ast.Sub in operators and operators & {ast.Div, ast.Mult}:
        return "normalize"
    if operators and operators <= {ast.Mult, ast.Div}:
        return "scale"
    return "transform"
