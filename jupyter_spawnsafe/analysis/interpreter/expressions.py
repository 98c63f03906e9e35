"""Expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.interpreter.inspection import note_compared
from jupyter_spawnsafe.analysis.values import folding as fold
from jupyter_spawnsafe.analysis.values.abstract import (
    ANY_KEY,
    SOMETHING,
    UNKNOWN,
    Arguments,
    Const,
    External,
    Frame,
    Kind,
    Obj,
    Site,
    Values,
    constants,
    instances,
    is_plain_data,
    strings,
    union,
)
from jupyter_spawnsafe.analysis.values.heap import MOST_VALUES
from jupyter_spawnsafe.libraries.schema import GENERATOR
from jupyter_spawnsafe.syntax.scopes import ComprehensionNode
from jupyter_spawnsafe.syntax.tree import child_nodes

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

_KINDS: dict[type, Kind] = {
    ast.List: "list",
    ast.Tuple: "tuple",
    ast.Set: "set",
    ast.ListComp: "list",
    ast.SetComp: "set",
    ast.DictComp: "dict",
    ast.GeneratorExp: "iterator",
}


class Expressions:
    def __init__(self, run: Interpreter) -> None:
        self.run = run

    def value(self, node: ast.expr) -> Values:
        self.run.steps += 1
        handler: Callable[[ast.expr], Values] = getattr(self, f"_{type(node).__name__}", self._other)
        values = handler(node) or UNKNOWN
        if len(values) <= MOST_VALUES:
            return values
        self.run.steps += len(values)
        return self.run.heap.widened(values)

    def arguments(self, node: ast.Call) -> Arguments:
        containers, arguments = self.run.containers, Arguments()
        for argument in node.args:
            if isinstance(argument, ast.Starred):
                containers.spread(self.value(argument.value), arguments, self.run.site(argument))
            elif arguments.star_args:
                arguments.star_args = union(arguments.star_args, self.value(argument))
            else:
                arguments.written[len(arguments.positional)] = argument
                arguments.positional.append(self.value(argument))
        for keyword in node.keywords:
            if keyword.arg is None:
                containers.spread_keywords(self.value(keyword.value), arguments)
            else:
                arguments.written[keyword.arg] = keyword.value
                arguments.keywords[keyword.arg] = self.value(keyword.value)
        return arguments

    def known(self, results: list[object] | None) -> Values:
        return union(*map(self.run.const, results or ()))

    def _other(self, node: ast.expr) -> Values:
        for child in child_nodes(node):
            if isinstance(child, ast.expr):
                self.value(child)
        return UNKNOWN

    def _FormattedValue(self, node: ast.FormattedValue) -> Values:
        self.run.show(self.value(node.value), self.run.site(node))
        return self.value(node.format_spec) if node.format_spec else UNKNOWN

    def _Constant(self, node: ast.Constant) -> Values:
        return self.run.const(node.value)

    def _Name(self, node: ast.Name) -> Values:
        return self.run.load(node.id, self.run.site(node))

    def _NamedExpr(self, node: ast.NamedExpr) -> Values:
        values, frame = self.value(node.value), self.run.frame
        while frame.kind == "comprehension" and frame.parent:
            frame = frame.parent
        self.run.store(node.target.id, values, self.run.site(node), frame=frame)
        return values

    def _Attribute(self, node: ast.Attribute) -> Values:
        return self.run.attributes.get(self.value(node.value), node.attr, self.run.site(node))

    def _Subscript(self, node: ast.Subscript) -> Values:
        run, values, keys = self.run, self.value(node.value), self.value(node.slice)
        if isinstance(node.slice, ast.Slice):
            return run.containers.slice(values, run.site(node))
        return run.containers.get_item(values, keys, run.site(node))

    def _Call(self, node: ast.Call) -> Values:
        run = self.run
        if isinstance(node.func, ast.Attribute):
            receiver = self.value(node.func.value)
            return run.calls.method(receiver, node.func.attr, self.arguments(node), run.site(node))
        return run.calls.call(self.value(node.func), self.arguments(node), run.site(node))

    def _Lambda(self, node: ast.Lambda) -> Values:
        return (self.run.definitions.function(node),)

    def _Await(self, node: ast.Await | ast.Starred) -> Values:
        return self.value(node.value)

    _Starred = _Await

    def _Yield(self, node: ast.Yield) -> Values:
        self.run.frame.yielded.append(self.value(node.value) if node.value else UNKNOWN)
        return UNKNOWN

    def _YieldFrom(self, node: ast.YieldFrom) -> Values:
        self.run.frame.yielded.append(self.run.containers.elements(self.value(node.value), self.run.site(node)))
        return UNKNOWN

    def _IfExp(self, node: ast.IfExp) -> Values:
        outcome = fold.truth(self.value(node.test))
        if outcome is None:
            return union(*self.run.heap.either(partial(self.value, node.body), partial(self.value, node.orelse)))
        return self.value(node.body if outcome else node.orelse)

    def _BoolOp(self, node: ast.BoolOp) -> Values:
        stops_at = isinstance(node.op, ast.Or)
        results: list[Values] = []
        values = self.value(node.values[0])
        for operand in node.values[1:]:
            if fold.truth(values) is stops_at:
                break
            results.append(tuple(obj for obj in values if fold.truth_of(obj) in (stops_at, None)))
            values = self.run.heap.perhaps(partial(self.value, operand))
        return union(*results, values)

    def _UnaryOp(self, node: ast.UnaryOp) -> Values:
        values = self.value(node.operand)
        if isinstance(node.op, ast.Not):
            outcome = fold.truth(values)
            return UNKNOWN if outcome is None else self.run.const(not outcome)
        if isinstance(node.op, ast.USub) and (negated := fold.apply(lambda number: -number, values)):
            return self.known(negated)
        return self.run.containers.combine(values, (), self.run.site(node))

    def _BinOp(self, node: ast.BinOp) -> Values:
        left, right = self.value(node.left), self.value(node.right)
        if isinstance(node.op, ast.Mod) and strings(left):
            self.run.show(right, self.run.site(node))
        folded = () if self.run.repeating else self.known(fold.arithmetic(node.op, left, right))
        return folded or self.run.containers.combine(left, right, self.run.site(node))

    def _Compare(self, node: ast.Compare) -> Values:
        left, right, *chained = (self.value(operand) for operand in (node.left, *node.comparators))
        if chained:
            return UNKNOWN
        op, site = node.ops[0], self.run.site(node)
        if constants(right) is None:
            note_compared(left, site)
        if self.run.worker and isinstance(op, ast.Is | ast.IsNot):
            self._note_identity_test(left, right, site)
        members = None
        if isinstance(op, ast.In | ast.NotIn):
            members = self._constant_members(right)
        return self.known(fold.compare(op, left, right, members))

    def _note_identity_test(self, left: Values, right: Values, site: Site) -> None:
        if instances(left) and instances(right):
            self.run.facts.identity_tests.append(site)
        if any(map(_may_be_a_value, left)) and any(map(_may_be_a_value, right)):
            self.run.facts.process_looks.setdefault("is", site)
        for obj in union(left, right):
            # A copy of a library's constant, such as a NaN, is another object.
            if isinstance(obj, External) and not obj.name.startswith("builtins.") and constants(right) is None:
                self.run.facts.process_looks.setdefault(f"is {obj.name}", site)

    def _constant_members(self, container: Values) -> list[object] | None:
        """The elements of a container, if it has some and each is one known constant."""
        members = []
        for element in self.run.containers.exact(container) or ():
            known = constants(element)
            if known is None or len(known) != 1:
                return None
            members.append(known[0])
        return members or None

    def _List(self, node: ast.List | ast.Tuple | ast.Set) -> Values:
        run, elements = self.run, Arguments()
        for element in node.elts:
            if isinstance(element, ast.Starred):
                run.containers.spread(self.value(element.value), elements, run.site(element))
            elif elements.star_args:
                elements.star_args = union(elements.star_args, self.value(element))
            else:
                elements.positional.append(self.value(element))
        return (run.containers.sequence(elements.positional, _KINDS[type(node)], run.site(node), elements.star_args),)

    _Tuple = _Set = _List

    def _Dict(self, node: ast.Dict) -> Values:
        containers = self.run.containers
        made = self.run.new(self.run.site(node), kind="dict")
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                containers.merge(made, self.value(value), self.run.site(value))
            else:
                containers.put(made, self.value(key), self.value(value))
        return (made,)

    def _ListComp(self, node: ComprehensionNode) -> Values:
        run, outer = self.run, self.run.frame
        first = self.value(node.generators[0].iter)
        made = run.new(run.site(node), kind=_KINDS[type(node)])
        if isinstance(node, ast.GeneratorExp):
            made.refused = GENERATOR

        def nest(depth: int) -> None:
            if depth < len(node.generators):
                source = self.value(node.generators[depth].iter) if depth else first
                run.statements.repeat(run.containers.rounds(source, run.site(node)), partial(one_round, depth))
            elif isinstance(node, ast.DictComp) and node.value is None:  # Python 3.15's `{**each for ...}`.
                run.containers.merge(made, self.value(node.key), run.site(node.key))
            elif isinstance(node, ast.DictComp):
                run.containers.put(made, self.value(node.key), self.value(node.value))
            elif isinstance(node.elt, ast.Starred):
                run.heap.add(made.items, ANY_KEY, run.containers.elements(self.value(node.elt), run.site(node.elt)))
            else:
                run.heap.add(made.items, ANY_KEY, self.value(node.elt))

        def one_round(depth: int, element: Values) -> None:
            run.statements.assign(node.generators[depth].target, element)
            if all(fold.truth(self.value(test)) is not False for test in node.generators[depth].ifs):
                nest(depth + 1)

        scope = run.scopes.inside(node)
        with run.entering(
            Frame(run.heap.tick(), "comprehension", scope, outer.module, outer.cell, outer, outer.prefix)
        ):
            nest(0)
        return (made,)

    _SetComp = _DictComp = _GeneratorExp = _ListComp


def _may_be_a_value(obj: Obj) -> bool:
    """Whether it may be a string, a number or the like, of which a copy is equal and yet another object."""
    if isinstance(obj, Const):
        return isinstance(obj.value, str | bytes | int | float) and not isinstance(obj.value, bool)
    return obj is SOMETHING or is_plain_data(obj)
