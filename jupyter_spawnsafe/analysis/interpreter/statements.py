"""Statements: assignment and control flow."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.interpreter.narrowing import narrow
from jupyter_spawnsafe.analysis.values.abstract import (
    UNKNOWN,
    Arguments,
    External,
    Instance,
    Values,
    is_container,
    union,
)
from jupyter_spawnsafe.analysis.values.folding import truth
from jupyter_spawnsafe.analysis.values.heap import UNSET
from jupyter_spawnsafe.syntax.scopes import main_guard, own_nodes
from jupyter_spawnsafe.syntax.tree import all_nodes

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

DEEPEST_REPEATED_LOOP = 3


class Flow(Enum):
    """How a statement ends. To leave is to `return`, `break` or `continue`."""

    NEXT = auto()
    MAY_LEAVE = auto()
    LEAVES = auto()
    RAISES = auto()


def _join(flows: Sequence[Flow]) -> Flow:
    """The flow after alternatives. One that raises does not reach the code after them."""
    normal = set(flows) - {Flow.RAISES}
    if not normal:
        return Flow.RAISES
    if len(normal) > 1:
        return Flow.MAY_LEAVE
    return normal.pop()


class Statements:
    def __init__(self, run: Interpreter) -> None:
        self.run = run

    def block(self, body: Sequence[ast.stmt]) -> Flow:
        for index, node in enumerate(body):
            flow = self.execute(node)
            if flow is Flow.MAY_LEAVE:
                rest = self.run.heap.perhaps(partial(self.block, body[index + 1 :]))
                return _join([rest, Flow.LEAVES])
            if flow is not Flow.NEXT:
                return flow
        return Flow.NEXT

    def execute(self, node: ast.stmt) -> Flow:
        run = self.run
        run.steps += 1
        handler: Callable[[ast.stmt], Flow | None] = getattr(self, f"_{type(node).__name__}", self._nothing)
        if run.frame.kind == "module" and run.frame.module is run.main:
            with run.recording(node):
                return handler(node) or Flow.NEXT
        return handler(node) or Flow.NEXT

    def assign(self, target: ast.expr, values: Values) -> None:
        run, site = self.run, self.run.site(target)
        if isinstance(target, ast.Name):
            run.store(target.id, values, site)
        elif isinstance(target, ast.Attribute):
            run.attributes.set(self._value(target.value), target.attr, values, site)
        elif isinstance(target, ast.Subscript):
            run.containers.set_item(self._value(target.value), self._value(target.slice), values, site)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, (run.containers.of(values, "list", site),))
        elif isinstance(target, ast.Tuple | ast.List):
            starred = any(isinstance(element, ast.Starred) for element in target.elts)
            parts = run.containers.unpack(values, len(target.elts), site, exactly=not starred)
            for element, part in zip(target.elts, parts, strict=True):
                self.assign(element, part)

    def repeat(self, rounds: list[Values] | Values, body: Callable[[Values], object]) -> None:
        """Run a loop's body for each known element, or twice for unknown ones so that it sees its own work."""
        run = self.run
        run.repeating += 1
        if isinstance(rounds, list):
            for element in rounds:
                body(element)
        else:
            deepest = 1 if run.shortcuts.runs_inner_loops_once else DEEPEST_REPEATED_LOOP
            for _ in range(2 if run.repeating <= deepest else 1):
                run.heap.perhaps(partial(body, rounds))
        run.repeating -= 1

    def _value(self, node: ast.expr) -> Values:
        return self.run.expressions.value(node)

    def _nothing(self, node: ast.stmt) -> None:
        """`pass`, `global`, `nonlocal` and `type`."""

    def _Expr(self, node: ast.Expr) -> None:
        self.run.discarded.add(node.value)
        self._value(node.value)

    def _Assign(self, node: ast.Assign) -> None:
        values = self._value(node.value)
        for target in node.targets:
            self.assign(target, values)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if self.run.frame.kind != "function":
            self.run.definitions.annotate(node.annotation)
        if node.value:
            self.assign(node.target, self._value(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        containers = self.run.containers
        site = self.run.site(node)
        before = self._value(node.target)
        operand = self._value(node.value)
        results = []
        for obj in before:
            if isinstance(obj, Instance) and obj.kind != "tuple":
                results.append(containers.update_in_place(obj, operand, site))
            else:
                if isinstance(obj, External) and isinstance(node.target, ast.Name) and any(map(is_container, operand)):
                    self.run.libraries.change_state(obj.name, "call", site)
                results.append(containers.combine((obj,), operand, site))
        self.assign(node.target, union(*results))

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            for part in target.elts if isinstance(target, ast.Tuple | ast.List) else [target]:
                self.assign(part, UNSET)

    def _Return(self, node: ast.Return) -> Flow:
        self.run.frame.results.append(self._value(node.value) if node.value else self.run.const(None))
        return Flow.LEAVES

    def _Break(self, node: ast.stmt) -> Flow:
        return Flow.LEAVES

    _Continue = _Break

    def _Raise(self, node: ast.Raise) -> Flow:
        if node.exc:
            raised = self._value(node.exc)
            self.run.observer.raised(raised)
            self.run.escape(raised, self.run.site(node))
        if self.run.frame.kind == "module":
            self.run.impure(self.run.site(node))
        return Flow.RAISES

    def _Assert(self, node: ast.Assert) -> None:
        self._value(node.test)
        self.run.effects.may_fail = self.run.effects.may_fail or self.run.site(node)

    def _If(self, node: ast.If) -> Flow:
        guard = main_guard(node)
        guarded_branch = guard.branch if guard else None
        body = partial(self._branch, node.body, guarded=guarded_branch == "body", passed=node.test)
        orelse = partial(self._branch, node.orelse, guarded=guarded_branch == "orelse")
        outcome = truth(self._value(node.test))
        if outcome is None:
            return _join(self.run.heap.either(body, orelse))
        if outcome:
            return body()
        return orelse()

    def _branch(self, body: list[ast.stmt], *, guarded: bool, passed: ast.expr | None = None) -> Flow:
        if passed:
            narrow(self.run, passed)
        outer = self.run.guarded
        self.run.guarded = outer or guarded
        flow = self.block(body)
        self.run.guarded = outer
        return flow

    def _For(self, node: ast.For) -> Flow:
        run = self.run
        with run.observer.loop() as iterable_evaluated:
            rounds = run.containers.rounds(self._value(node.iter), run.site(node.iter))
            iterable_evaluated()
            if isinstance(rounds, list) and any(isinstance(part, ast.Break) for part in own_nodes(node.body)):
                rounds = union(*rounds) or UNKNOWN
            return self._loop(node, rounds, partial(self.assign, node.target))

    _AsyncFor = _For

    def _While(self, node: ast.While) -> Flow:
        return self._loop(node, UNKNOWN, lambda _: self._value(node.test))

    def _loop(self, node: ast.For | ast.While, rounds: list[Values] | Values, head: Callable[[Values], object]) -> Flow:
        results = self.run.frame.results
        returns_before = len(results)

        def body(element: Values) -> None:
            head(element)
            self.block(node.body)

        self.repeat(rounds, body)
        flow = Flow.NEXT
        if node.orelse:
            flow = self.run.heap.perhaps(partial(self.block, node.orelse))
        if len(results) > returns_before or flow in (Flow.LEAVES, Flow.MAY_LEAVE):
            return Flow.MAY_LEAVE
        return Flow.NEXT

    def _With(self, node: ast.With) -> Flow:
        run, site = self.run, self.run.site(node)
        managers = []
        for item in node.items:
            managers.append(self._value(item.context_expr))
            entered = run.calls.method(managers[-1], "__enter__", Arguments(), run.site(item.context_expr))
            if item.optional_vars:
                self.assign(item.optional_vars, entered)
        with run.libraries.with_block(union(*managers)):
            flow = self.block(node.body)
        for manager in managers:
            run.calls.method(manager, "__exit__", Arguments(star_args=UNKNOWN), site)
        # A context manager can swallow the exception.
        return Flow.NEXT if flow is Flow.RAISES else flow

    _AsyncWith = _With

    def _Try(self, node: ast.Try) -> Flow:
        run = self.run

        def handle(handler: ast.ExceptHandler) -> Flow:
            if handler.type:
                self._value(handler.type)
            if handler.name:
                run.store(handler.name, (self._caught(handler, node), *UNKNOWN), run.site(node))
            return self.block(handler.body)

        if node.handlers:
            tried = run.heap.perhaps(partial(self.block, node.body))
            arms = [partial(handle, handler) for handler in node.handlers]
            otherwise, *handled = run.heap.either(partial(self.block, node.orelse), *arms)
            flow = _join([otherwise if tried is Flow.NEXT else tried, *handled])
        else:
            flow = self.block(node.body)
        final = self.block(node.finalbody)
        return flow if final is Flow.NEXT else final

    _TryStar = _Try

    def _caught(self, handler: ast.ExceptHandler, node: ast.Try) -> Instance:
        """A copy of an exception has no cause and no traceback, and its class may not take its own `args`."""
        error = self.run.new(self.run.site(handler.type or node), "builtins.BaseException")
        error.faithful = False
        return error

    def _Match(self, node: ast.Match) -> Flow:
        run, site = self.run, self.run.site(node)
        subject = self._value(node.subject)
        run.escape(subject, site)
        captured = union(subject, run.containers.contents(subject), UNKNOWN)

        def case(arm: ast.match_case) -> Flow:
            for part in all_nodes(arm.pattern):
                if name := getattr(part, "name", None) or getattr(part, "rest", None):
                    run.store(name, captured, site)
            if arm.guard:
                self._value(arm.guard)
            return self.block(arm.body)

        return _join(run.heap.either(lambda: Flow.NEXT, *(partial(case, arm) for arm in node.cases)))

    def _Import(self, node: ast.Import) -> None:
        self.run.imports.plain(node)

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        self.run.imports.names(node)

    def _FunctionDef(self, node: ast.FunctionDef | ast.ClassDef) -> None:
        self.run.definitions.define(node)

    _AsyncFunctionDef = _ClassDef = _FunctionDef
