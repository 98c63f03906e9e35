"""Names for a module's lambdas. An export's stay as they were released, since pickles hold them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jupyter_spawnsafe.export.plan.lift import lambda_names

_VERBS: dict[type[ast.operator], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply_by",
    ast.Div: "divide_by",
}


def names_for_lambda(node: ast.Lambda, around: list[ast.AST]) -> list[str]:
    """Best first: what it is for, what it does, and then the exporter's."""
    names = [lambda_names.role(node, around), *_actions(node), *lambda_names.candidates(node, around)]
    return [name for name in names if name.isidentifier()]


def _actions(node: ast.Lambda) -> Iterator[str]:
    parameters = {parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args)}
    match node.body:
        case ast.BinOp(ast.Name(subject), operator, operand) if subject in parameters and type(operator) in _VERBS:
            if len(word := lambda_names.word_of(operand)) > 2:
                yield f"{_VERBS[type(operator)]}_{word}"
        case ast.Call(ast.Attribute(ast.Call(ast.Attribute(ast.Name(subject), first)), second)) if (
            subject in parameters
        ):
            yield f"{first}_and_{second}"
        case ast.Call(ast.Name(callee) | ast.Attribute(attr=callee) as function):
            word = lambda_names.word_of(function)
            if callee[0].isupper():
                yield f"to_{word}"
            elif "_" in word:
                yield word
