"""Calls of the functions and classes whose source we have."""

from __future__ import annotations

import ast
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.interpreter.statements import Flow
from jupyter_spawnsafe.analysis.values.abstract import (
    ABSENT,
    REST,
    SOMETHING,
    UNKNOWN,
    Arguments,
    Bound,
    Class,
    Const,
    Definition,
    External,
    Frame,
    Function,
    Instance,
    Obj,
    Site,
    Values,
    instances,
    present,
    union,
)
from jupyter_spawnsafe.syntax.scopes import parameters

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

FRESH_CALLS = 4
"""How often a function is run from the same two call sites before memory is tried."""
DEEPEST_CALL = 60


class Calls:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self.called: set[ast.AST] = set()
        self.allocating: list[Instance] = []
        """The instances whose `__new__` is running."""
        self._stack: list[tuple[ast.AST, ast.AST]] = []
        self._counts: Counter[object] = Counter()
        self._memory: dict[object, Values] = {}

    def forget(self) -> None:
        self._counts.clear()
        self._memory.clear()

    def call(self, callees: Values, arguments: Arguments, site: Site) -> Values:
        callees = tuple(callee for callee in callees if not isinstance(callee, Const))
        if len(callees) == 1:
            return self._call(callees[0], arguments, site)
        return union(*self.run.heap.either(*(partial(self._call, callee, arguments, site) for callee in callees)))

    def method(self, receivers: Values, name: str, arguments: Arguments, site: Site) -> Values:
        callees, opaque = self.run.attributes.lookup(receivers, name, site)
        if callees and all(isinstance(callee, Const) for callee in callees):
            opaque = receivers  # A keyword argument, such as `train=True`, that is named like a method.
        results = self.call(callees, arguments, site)
        return union(results, self.run.library.method(opaque, name, arguments, site)) if opaque else results

    def _call(self, callee: Obj, arguments: Arguments, site: Site) -> Values:
        run = self.run
        if isinstance(callee, Function):
            return self._enter(callee, arguments, site)
        if isinstance(callee, Bound):
            return self._enter(callee.function, arguments.prepend(callee.receiver), site)
        if isinstance(callee, Class):
            return (self.instantiate(callee, arguments, site),)
        if isinstance(callee, External):
            return run.library.function(callee.name, arguments, site)
        method = run.attributes.special(callee, "__call__", site) or run.attributes.special(callee, "forward", site)
        return self.call(method, arguments, site) if method else run.library.call_object(callee, arguments, site)

    def instantiate(self, cls: Class, arguments: Arguments, site: Site) -> Instance:
        run = self.run
        made = run.library.blank(cls, site)
        for ancestor in cls.lineage:
            ancestor.instances.append(made)
        if allocator := run.attributes.inherited(cls.lineage, "__new__"):
            self.allocating.append(made)
            self.call(allocator, arguments.prepend((cls,)), site)
            self.allocating.pop()
        if initializer := run.attributes.special(made, "__init__", site):
            self.call(initializer, arguments, site)
        elif cls.fields:
            self._fill_fields(made, cls, arguments, site)
        else:
            run.library.initialize(made, arguments, site)
        return made

    def _fill_fields(self, made: Instance, cls: Class, arguments: Arguments, site: Site) -> None:
        """What the generated `__init__` of a dataclass or a named tuple does."""
        run = self.run
        for index, name in enumerate(cls.fields):
            given = arguments.at(index, name)
            if not given or ABSENT in given or arguments.more:
                defaults = [self._field_default(obj, site) for obj in run.attributes.inherited(cls.lineage, name)]
                given = union(present(given), arguments.more, *defaults) or UNKNOWN
            run.heap.write(made.attrs, name, given)
            if made.kind == "tuple":
                run.heap.write(made.items, index, given)
        run.library.keep(made, "", arguments.after(len(cls.fields)))
        self.call(run.attributes.special(made, "__post_init__", site), Arguments(), site)

    def _field_default(self, obj: Obj, site: Site) -> Values:
        if not (isinstance(obj, Instance) and obj.origin.lower().endswith(".field")):
            return (obj,)
        return union(obj.attrs.get("default", ()), self.call(obj.attrs.get("default_factory", ()), Arguments(), site))

    def _enter(self, function: Function, arguments: Arguments, site: Site) -> Values:
        run, node = self.run, function.node
        function.most_positional = max(function.most_positional, len(arguments.positional), arguments.guessed)
        if function.cached and not function.first_call and run.statement and not run.worker:
            function.first_call = run.event(site)
            with run.unrecorded() as effects:
                self._enter(function, arguments, site)
            function.is_impure = bool(effects.impurity or effects.writes or function.scope.global_writes)
            function.globals_read = set(effects.reads)
        if len(self._stack) > DEEPEST_CALL:
            run.give_up(run.statement or site, f"calls nest more than {DEEPEST_CALL} deep from here")
        if len(self._stack) > DEEPEST_CALL or run.exhausted(site):
            run.impure(site)
            return UNKNOWN
        # A wrapper that serves several functions meets itself on the stack without being recursive.
        active = sum(entry == (node, site.node) for entry in self._stack)
        if active > 1:
            return union(arguments.everything(), UNKNOWN)
        recursive = any(entry[0] is node for entry in self._stack)
        if recursive:
            arguments = _without_numbers(arguments)

        context = node, site.node, self._stack[-1][1] if self._stack else None, run.worker
        self._counts[context] += 1
        if self._counts[context] <= FRESH_CALLS:
            return self._execute(function, arguments, site, recursive)
        key = context, _fingerprint((function, *arguments.everything()))
        if key not in self._memory:
            self._memory[key] = self._execute(function, _without_numbers(arguments), site, recursive=True)
        return self._memory[key]

    def _execute(self, function: Function, arguments: Arguments, site: Site, recursive: bool) -> Values:
        run, node = self.run, function.node
        self.called.add(node)
        prefix = f"{function.qualname}.<locals>."
        frame = Frame(
            run.heap.tick(), "function", function.scope, function.module, function.site.cell, function.frame, prefix
        )
        frame.function = function
        self._bind(function, frame, arguments, site)
        self._stack.append((node, site.node))
        run.repeating += recursive
        with run.entering(frame):
            if isinstance(node, ast.Lambda):
                frame.results.append(run.expressions.value(node.body))
            elif run.statements.block(node.body) in (Flow.NEXT, Flow.MAY_LEAVE):
                frame.results.append(run.const(None))
        run.repeating -= recursive
        self._stack.pop()
        if not function.scope.yields:
            return union(*frame.results) or UNKNOWN
        generator = run.containers.of(union(*frame.yielded) or UNKNOWN, "iterator", site)
        generator.refusal = "a generator"
        return (generator,)

    def _bind(self, function: Function, frame: Frame, arguments: Arguments, site: Site) -> None:
        run, signature = self.run, function.node.args
        positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        named = {parameter.arg for parameter in (*signature.args, *signature.kwonlyargs)}
        given = {name: values for name, values in arguments.keywords.items() if name in named}
        given |= zip(positional, arguments.positional, strict=False)
        for parameter in parameters(signature):
            name = parameter.arg
            values = given.get(name, (ABSENT,))
            if parameter is signature.vararg:
                values = (
                    run.containers.sequence(arguments.positional[len(positional) :], "tuple", site, arguments.rest),
                )
            elif parameter is signature.kwarg:
                extra = run.new(site, kind="dict")
                extra.items.update({key: value for key, value in arguments.keywords.items() if key not in named})
                extra.items.update({REST: arguments.more} if arguments.more else {})
                values = (extra,)
            elif ABSENT in values:
                spread = union(arguments.rest if name in positional else (), arguments.more)
                values = union(present(values), function.defaults.get(name, ()), spread) or UNKNOWN
            run.heap.write(frame.attrs, name, values)
        if positional and function.frame.kind == "class":
            frame.receiver = frame.attrs[positional[0]]


def _without_numbers(arguments: Arguments) -> Arguments:
    """Counters differ from call to call; 0, which may be a worker count, is kept."""

    def blur(values: Values) -> Values:
        return union(tuple(SOMETHING if isinstance(obj, Const) and obj.value else obj for obj in values))

    keywords = {name: blur(values) for name, values in arguments.keywords.items()}
    return Arguments(list(map(blur, arguments.positional)), keywords, arguments.rest, arguments.more)


def _fingerprint(roots: Values) -> frozenset[object]:
    """What tells calls apart for our purpose: the code and the refused objects within reach of the arguments."""
    marks: set[object] = set()
    level, seen = list(roots), set(roots)
    for _ in range(5):
        inner: list[Values] = []
        for obj in level:
            if isinstance(obj, Const):
                marks.add(obj if not obj.value and obj in roots else None)
            elif isinstance(obj, Bound):
                inner.append((obj.function, *obj.receiver))
            elif isinstance(obj, Definition):
                marks.add(obj.site.node)
            if isinstance(obj, Function):
                inner += [frame.attrs.get(name, ()) for name, frame in obj.captures()]
        for obj in instances(level):
            marks.add(obj.launch.made.site.node if obj.launch else obj.site if obj.refusal else obj.cls)
            inner += [*obj.attrs.values(), *obj.items.values(), *obj.held.values()]
        level = [obj for obj in union(*inner) if obj not in seen]
        seen.update(level)
    return frozenset(marks)
