"""Calls of the functions and classes whose source we have."""

from __future__ import annotations

import ast
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.interpreter.statements import Flow
from jupyter_spawnsafe.analysis.values.abstract import (
    ABSENT,
    SOMETHING,
    STORED,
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
    References,
    Site,
    Values,
    instances,
    present,
    union,
)
from jupyter_spawnsafe.analysis.values.graph import parts_of
from jupyter_spawnsafe.libraries import IMMUTABLE
from jupyter_spawnsafe.libraries.any_library import FORWARD
from jupyter_spawnsafe.libraries.schema import GENERATOR
from jupyter_spawnsafe.syntax.scopes import FunctionNode, parameters

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

FRESH_CALLS = 4
"""How often a function is run from the same two call sites before memory is tried."""
DEEPEST_CALL = 60
_FINGERPRINT_DEPTH = 5
_REFERENCES_PER_STEP = 20


class Calls:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self.allocating: list[Instance] = []
        """The instances whose `__new__` is running."""
        self._stack: list[tuple[ast.AST, ast.AST]] = []
        """The calls under way: each function's node, with the node that called it."""
        self._counts: Counter[object] = Counter()
        self._memory: dict[object, tuple[Values, list[int]]] = {}
        """What calls gave, with the positions of the arguments that they gave back."""
        self._initialized: dict[object, list[References]] = {}

    def forget(self) -> None:
        self._counts.clear()
        self._memory.clear()
        self._initialized.clear()
        self.run.shortcuts.forget()

    def is_running(self, function: Function) -> bool:
        return any(active is function.node for active, _ in self._stack)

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
        if not opaque:
            return results
        return union(results, self.run.libraries.method(opaque, name, arguments, site))

    def _call(self, callee: Obj, arguments: Arguments, site: Site) -> Values:
        run = self.run
        if isinstance(callee, Function):
            return self._enter(callee, arguments, site)
        if isinstance(callee, Bound):
            return self._enter(callee.function, arguments.prepend(callee.receiver), site)
        if isinstance(callee, Class):
            return (self.instantiate(callee, arguments, site),)
        if isinstance(callee, External):
            return run.libraries.function(callee.name, arguments, site)
        if method := run.attributes.special(callee, "__call__", site):
            return self.call(method, arguments, site)
        forward = run.attributes.special(callee, FORWARD, site)
        if forward and not run.shortcuts.skips(callee, arguments, site):
            return self.call(forward, arguments, site)
        return run.libraries.call_object(callee, arguments, site)

    def instantiate(self, cls: Class, arguments: Arguments, site: Site) -> Instance:
        run = self.run
        made = run.libraries.allocate(cls, site)
        for ancestor in cls.lineage:
            ancestor.instances.append(made)
        if allocator := run.attributes.inherited(cls.lineage, "__new__"):
            self.allocating.append(made)
            self.call(allocator, arguments.prepend((cls,)), site)
            self.allocating.pop()
        if run.shortcuts.defers(made, arguments, site):
            return made
        if run.attributes.special(made, "__init__", site):
            self.initialize(made, arguments, site)
        elif cls.fields:
            self._fill_fields(made, cls, arguments, site)
        else:
            run.libraries.initialize(made, arguments, site)
        return made

    def initialize(self, made: Instance, arguments: Arguments, site: Site) -> None:
        """Run an `__init__` that was read, or copy what it made of a like instance."""
        run = self.run
        initializer = run.attributes.special(made, "__init__", site)
        if not run.shortcuts.is_familiar(made.cls):
            self.call(initializer, arguments, site)
            return
        key = made.cls, run.worker, _constants_among(arguments), _fingerprint(run, arguments.everything())
        slots = made.attrs, made.items, made.retained
        if key in self._initialized:
            run.escape(arguments.everything(), site)
            for each, contents in zip(slots, self._initialized[key], strict=True):
                run.heap.write_all(each, contents)
            return
        launches_before = len(run.facts.launches)
        self.call(initializer, arguments, site)
        if len(run.facts.launches) == launches_before and not made.refused:
            self._initialized[key] = [dict(each) for each in slots]

    def _fill_fields(self, made: Instance, cls: Class, arguments: Arguments, site: Site) -> None:
        """What the generated `__init__` of a dataclass or a named tuple does."""
        run = self.run
        for index, name in enumerate(cls.fields):
            given = arguments.at(index, name)
            if not given or ABSENT in given or arguments.star_kwargs:
                defaults = [self._field_default(obj, site) for obj in run.attributes.inherited(cls.lineage, name)]
                given = union(present(given), arguments.star_kwargs, *defaults) or UNKNOWN
            run.heap.write(made.attrs, name, given)
            if made.kind == "tuple":
                run.heap.write(made.items, index, given)
        run.libraries.keep(made, "", arguments.after(len(cls.fields)))
        self.call(run.attributes.special(made, "__post_init__", site), Arguments(), site)

    def _field_default(self, obj: Obj, site: Site) -> Values:
        if not (isinstance(obj, Instance) and obj.origin.lower().endswith(".field")):
            return (obj,)
        return union(obj.attrs.get("default", ()), self.call(obj.attrs.get("default_factory", ()), Arguments(), site))

    def _enter(self, function: Function, arguments: Arguments, site: Site) -> Values:
        """Call a function: afresh, from memory, or not at all if a limit is reached."""
        run, node = self.run, function.node
        # A library that calls it back is taken to give it one argument.
        given = max(len(arguments.positional), int(arguments.guessed))
        if arguments.star_args and not arguments.guessed:
            given = max(given, len(parameters(node.args)))
        function.most_positional = max(function.most_positional, given)
        if function.cached and not function.first_call and run.statement and not run.worker:
            self._fill_cache(function, arguments, site)
        too_deep = len(self._stack) > DEEPEST_CALL
        if too_deep:
            run.give_up(run.statement or site, f"calls nest more than {DEEPEST_CALL} deep from here")
        if too_deep or run.shortcuts.skips_calls or run.exhausted(site):
            run.impure(site)
            run.escape(arguments.everything(), site)
            return UNKNOWN
        # A wrapper that serves several functions meets itself on the stack without being recursive.
        if self._stack.count((node, site.node)) > 1:
            run.escape(arguments.everything(), site)
            return union(arguments.everything(), UNKNOWN)
        recursive = self.is_running(function)
        if recursive:
            arguments = _without_numbers(arguments)

        outer_call = self._stack[-1][1] if self._stack else None
        context = node, site.node, outer_call, run.worker
        self._counts[context] += 1
        is_familiar = not function.qualname.endswith(".__init__") and run.shortcuts.is_familiar(function)
        if self._counts[context] > FRESH_CALLS:
            return self._recall(context, function, _without_numbers(arguments), site)
        if is_familiar:
            return self._recall((node, run.worker, _constants_among(arguments)), function, arguments, site)
        return self._execute(function, arguments, site, recursive)

    def _recall(self, context: object, function: Function, arguments: Arguments, site: Site) -> Values:
        """Answer as an earlier call with this context and like arguments did, if there was one."""
        run = self.run
        marks = _fingerprint(run, (function, *arguments.everything()))
        key = context, marks
        if key in self._memory:
            run.escape(arguments.everything(), site)
            results, returned_positions = self._memory[key]
            return union(results, *map(arguments.at, returned_positions))
        results = self._execute(function, arguments, site, recursive=True)
        # Memory would not store a function or a handle in the next call's arguments.
        gained = _fingerprint(run, (function, *arguments.everything())) - marks
        if not any(isinstance(mark, FunctionNode | Site) for mark in gained):
            self._memory[key] = results, _positions_of(results, arguments)
        return results

    def _fill_cache(self, function: Function, arguments: Arguments, site: Site) -> None:
        """Find out what a cached function's first call depends on, since a forked worker inherits its result."""
        function.first_call = self.run.event(site)
        with self.run.unrecorded() as effects:
            results = self._enter(function, arguments, site)
        can_change = any(not _is_immutable(obj) for obj in instances(parts_of(results)))
        function.is_impure = bool(effects.impurity or effects.writes or function.scope.global_writes or can_change)
        function.globals_read = set(effects.reads)

    def _execute(self, function: Function, arguments: Arguments, site: Site, recursive: bool) -> Values:
        run, node = self.run, function.node
        run.facts.called[node] = function.site
        prefix = f"{function.qualname}.<locals>."
        frame = Frame(
            run.heap.tick(), "function", function.scope, function.module, function.site.cell, function.frame, prefix
        )
        frame.function = function
        frame.guessed = arguments.guessed and len(parameters(node.args)) > len(arguments.positional)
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
        generator.refused = GENERATOR
        return (generator,)

    def _bind(self, function: Function, frame: Frame, arguments: Arguments, site: Site) -> None:
        """Give each parameter its argument, its default, or what a `*` or `**` may hold."""
        run, signature = self.run, function.node.args
        positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        named = {parameter.arg for parameter in (*signature.args, *signature.kwonlyargs)}
        given = {name: values for name, values in arguments.keywords.items() if name in named}
        given.update(zip(positional, arguments.positional, strict=False))
        for parameter in parameters(signature):
            name = parameter.arg
            values = given.get(name, (ABSENT,))
            if parameter is signature.vararg:
                surplus = arguments.positional[len(positional) :]
                values = (run.containers.sequence(surplus, "tuple", site, arguments.star_args),)
            elif parameter is signature.kwarg:
                unnamed = {key: value for key, value in arguments.keywords.items() if key not in named}
                values = (run.containers.of_keywords(unnamed, arguments.star_kwargs, site),)
            elif ABSENT in values:
                starred = arguments.star_kwargs
                if name in positional:
                    starred = union(arguments.star_args, starred)
                values = union(present(values), function.defaults.get(name, ()), starred) or UNKNOWN
            run.heap.write(frame.attrs, name, values)
        if positional and function.frame.kind == "class":
            frame.receiver = frame.attrs[positional[0]]


def _positions_of(results: Values, arguments: Arguments) -> list[int]:
    """Which arguments are containers, or instances of the program's classes, that are among the results."""
    returned = {obj for obj in instances(results) if obj.cls or obj.kind != "object"}
    return [index for index, values in enumerate(arguments.positional) if not returned.isdisjoint(values)]


def _is_immutable(obj: Instance) -> bool:
    return obj.kind == "tuple" or (obj.kind == "object" and not obj.cls and obj.origin in IMMUTABLE)


def _without_numbers(arguments: Arguments) -> Arguments:
    """Widen the true constants, which differ from call to call as counters do. 0 may be a worker count, and stays."""

    def blur(values: Values) -> Values:
        return union(tuple(SOMETHING if isinstance(obj, Const) and obj.value else obj for obj in values))

    keywords = {name: blur(values) for name, values in arguments.keywords.items()}
    return Arguments(list(map(blur, arguments.positional)), keywords, arguments.star_args, arguments.star_kwargs)


def _constants_among(arguments: Arguments) -> tuple[tuple[int | str, Obj], ...]:
    """The constant arguments, on which a function may branch, each with its position or keyword."""
    each: list[tuple[int | str, Values]] = [*enumerate(arguments.positional), *arguments.keywords.items()]
    return tuple((key, obj) for key, values in each for obj in values if isinstance(obj, Const))


def _fingerprint(run: Interpreter, roots: Values) -> frozenset[object]:
    """What tells calls apart for our purpose: the code and the refused objects within reach of the arguments."""
    marks: set[object] = set()
    level, seen = list(roots), set(roots)
    for _ in range(_FINGERPRINT_DEPTH):
        inner: list[Values] = []
        for obj in level:
            if isinstance(obj, Const):
                # A false argument may be a worker count of 0.
                marks.add(obj if not obj.value and obj in roots else None)
            elif isinstance(obj, Bound):
                inner.append((obj.function, *obj.targets("receiver")))
            elif isinstance(obj, Definition):
                marks.add(obj.site.node)
                inner.append(obj.targets("capture"))
            elif isinstance(obj, Instance):
                marks.add(_mark_of(obj))
                if not run.shortcuts.is_sealed(obj):
                    inner.append(obj.targets(*STORED))
        run.steps += sum(map(len, inner)) // _REFERENCES_PER_STEP
        level = [obj for obj in union(*inner) if obj not in seen]
        seen.update(level)
    return frozenset(marks)


def _mark_of(obj: Instance) -> object:
    if obj.launched_at:
        return obj.launched_at.node
    if obj.refused:
        return obj.site
    return obj.cls
