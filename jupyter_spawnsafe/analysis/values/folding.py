"""Arithmetic and tests on known constants: enough to tell when a worker count is 0 or a branch is dead."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from jupyter_spawnsafe.analysis.values.abstract import Bound, Const, Definition, Instance, Obj, Values, constants

LARGEST_FOLDED = 10**6
LONGEST_FOLDED = 1000

_ARITHMETIC: dict[type, Callable[[Any, Any], object]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_COMPARISONS: dict[type, Callable[[Any, Any], object]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda left, right: left in right,
    ast.NotIn: lambda left, right: left not in right,
}


def truth_of(obj: Obj) -> bool | None:
    if isinstance(obj, Const):
        return bool(obj.value)
    if isinstance(obj, Definition | Bound):
        return True
    return None


def truth(values: Values) -> bool | None:
    """True or False if that is certain."""
    outcomes = {truth_of(obj) for obj in values}
    return outcomes.pop() if len(outcomes) == 1 else None


def apply(function: Callable[..., object], *operands: Values) -> list[object] | None:
    """The function's results over all combinations of constant operands, or None if one is unknown."""
    known = [constants(values) or [] for values in operands]
    try:
        return [function(*combination) for combination in product(*known)] or None
    except (TypeError, ValueError, ArithmeticError):
        return None


def arithmetic(op: ast.operator, left: Values, right: Values) -> list[object] | None:
    """Fold an operator on small integers, or the concatenation of short strings."""
    if type(op) not in _ARITHMETIC:
        return None
    operands = [*(constants(left) or [None]), *(constants(right) or [None])]
    are_numbers = all(isinstance(value, int) and abs(value) < LARGEST_FOLDED for value in operands)
    are_texts = all(isinstance(value, str) and len(value) < LONGEST_FOLDED for value in operands)
    if are_numbers or (are_texts and isinstance(op, ast.Add)):
        return apply(_ARITHMETIC[type(op)], left, right)
    return None


def compare(op: ast.cmpop, left: Values, right: Values, members: list[object] | None) -> list[object] | None:
    """Fold a comparison. `members` are the elements of `right`, if it is a container of known constants."""
    function = _COMPARISONS[type(op)]
    if isinstance(op, ast.In | ast.NotIn) and members is not None:
        return apply(lambda value: function(value, members), left)
    if isinstance(op, ast.Is | ast.IsNot):
        if constants(right) != [None]:
            return None
        if all(_surely_not_none(obj) for obj in left):
            return [isinstance(op, ast.IsNot)]
    return apply(function, left, right)


def _surely_not_none(obj: Obj) -> bool:
    if isinstance(obj, Instance):
        return obj.cls is not None or obj.kind != "object"
    return isinstance(obj, Definition | Bound)
