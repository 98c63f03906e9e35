"""Makes the functions and classes that `def`, `lambda`, `class` and calls such as `namedtuple` define."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.values.abstract import (
    UNKNOWN,
    Arguments,
    Class,
    Definition,
    External,
    Frame,
    Function,
    Instance,
    Site,
    Values,
    present,
    strings,
    union,
)
from jupyter_spawnsafe.libraries.knowledge import CACHES, IMPURE_DECORATORS, last_of, package_of, short
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, FunctionNode, annotations_of, defaults

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter


def is_enum(cls: Class) -> bool:
    return any(base.startswith("enum.") for base in cls.library_bases)


class Definitions:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self.lazy_annotations = False

    def define(self, node: DefinitionNode) -> None:
        run = self.run
        decorators = [(decorator, self._decorator(decorator)) for decorator in node.decorator_list]
        values: Values = (self._class(node) if isinstance(node, ast.ClassDef) else self.function(node),)
        for decorator, callees in reversed(decorators):
            values = union(*(self._decorate(callee, values, run.site(decorator)) for callee in zip(callees)))
        run.store(node.name, values, run.site(node))

    def function(self, node: FunctionNode) -> Function:
        run = self.run
        name = getattr(node, "name", "<lambda>")
        made = Function(run.heap.tick(), run.site(node), run.frame, self._qualify(name), node, run.scopes.inside(node))
        made.defaults = {name: run.expressions.value(default) for name, default in defaults(node.args).items()}
        for annotation in annotations_of(node):
            self.annotate(annotation)
        self._register(made)
        return made

    def annotate(self, annotation: ast.expr) -> None:
        """An annotation is evaluated, but only the names that it needs matter."""
        if not self.lazy_annotations:
            for node in ast.walk(annotation):
                if isinstance(node, ast.Name):
                    self.run.expressions.value(node)

    def made_by_call(self, maker: str, arguments: Arguments, site: Site) -> Values:
        """A type from `namedtuple`, `Enum` or `type`. Pickle looks for it under its name, at the top level."""
        run = self.run
        name = next(iter(strings(arguments.at(0, "typename"))), "<computed>")
        is_type = maker == "builtins.type"
        bases = run.containers.contents(arguments.at(1)) if is_type else run.external(maker)
        made = Class(run.heap.tick(), site, run.frame, name, bases)
        if is_type:
            members = Arguments()
            run.containers.spread_keywords(arguments.at(2), members)
            self._adopt(made, dict(members.keywords))
        else:
            names = strings(union(arguments.at(1), *(run.containers.exact(arguments.at(1)) or ())))
            made.fields = " ".join(names).replace(",", " ").split()
        self._register(made)
        return (made,)

    def _qualify(self, name: str) -> str:
        frame = self.run.frame
        return name if name in frame.scope.declared_global else frame.prefix + name

    def _register(self, made: Definition) -> None:
        self.run.facts.definitions.setdefault(made.site.node, []).append(made)

    def _class(self, node: ast.ClassDef) -> Class:
        run, outer, site = self.run, self.run.frame, self.run.site(node)
        bases = union(*map(run.expressions.value, node.bases))
        options = {keyword.arg or "": run.expressions.value(keyword.value) for keyword in node.keywords}
        made = Class(run.heap.tick(), site, outer, self._qualify(node.name), bases)
        made.metaclass = union(options.pop("metaclass", ()), *(ancestor.metaclass for ancestor in made.lineage))
        made.fields = [name for ancestor in made.lineage[:0:-1] for name in ancestor.fields]
        own = [part.target for part in node.body if isinstance(part, ast.AnnAssign)]
        made.fields = list(dict.fromkeys([*made.fields, *(name.id for name in own if isinstance(name, ast.Name))]))
        body = Frame(
            run.heap.tick(), "class", run.scopes.inside(node), outer.module, outer.cell, outer, made.qualname + "."
        )
        with run.entering(body):
            run.statements.block(node.body)
        self._adopt(made, {str(name): present(values) for name, values in body.attrs.items()})
        self._register(made)

        hooks = run.attributes.inherited(made.lineage[1:], "__init_subclass__")
        run.calls.call(hooks, Arguments([(made,)], options), site)
        for metaclass in made.metaclass:
            for hook in ("__new__", "__init__") if isinstance(metaclass, Class) else ():
                assert isinstance(metaclass, Class)
                first = (metaclass,) if hook == "__new__" else (made,)
                given = Arguments([first], options, rest=UNKNOWN)
                run.calls.call(run.attributes.inherited(metaclass.lineage, hook), given, site)
        return made

    def _adopt(self, cls: Class, members: dict[str, Values]) -> None:
        for name, values in members.items():
            functions = [obj for obj in values if isinstance(obj, Function)]
            for function in functions:
                function.bound_as_method |= function.binding != "static"
                # `super()` in a decorated method belongs to this class too.
                for inner in (function, function.wraps):
                    if inner and inner.frame.kind == "class":
                        inner.owner = inner.owner or cls
            if is_enum(cls) and not functions and not name.startswith("_"):
                member = self.run.new(cls.site)
                member.cls = cls
                values = (member,)
            self.run.heap.write(cls.attrs, name, values)
        for part in ast.iter_child_nodes(cls.site.node):
            for method in self.run.facts.definitions.get(part, [])[-1:]:
                if isinstance(method, Function):
                    method.owner = method.owner or cls

    def _decorator(self, node: ast.expr) -> Values:
        """A library's decorator is made to run on import, so making it counts as pure."""
        run = self.run
        if not isinstance(node, ast.Call):
            return run.expressions.value(node)
        callees, arguments = run.expressions.value(node.func), run.expressions.arguments(node)
        if all(isinstance(callee, External) and short(callee.name) != "functools.wraps" for callee in callees):
            return callees
        return run.calls.call(callees, arguments, run.site(node))

    def _decorate(self, callee: Values, values: Values, site: Site) -> Values:
        run, decorator = self.run, callee[0]
        if isinstance(decorator, External) and not decorator.name.startswith("builtins."):
            if last_of(decorator.name) in IMPURE_DECORATORS or decorator.name.startswith("atexit."):
                run.impure(site)
            for function in values:
                if isinstance(function, Function):
                    function.cached |= short(decorator.name) in CACHES or "cache" in package_of(decorator.name)
                    if short(decorator.name) == "functools.cached_property":
                        function.binding = "cached"
            return values
        if isinstance(decorator, Instance) and decorator.attribute in ("setter", "deleter", "getter"):
            for getter in decorator.part_of:
                run.heap.add(getter.attrs, decorator.attribute, values)
            return decorator.part_of
        result = run.calls.call(callee, Arguments([values]), site)
        # What a library object makes of a definition mostly keeps its name, and stands for it.
        from_library = isinstance(decorator, Instance) and decorator.cls is None and not decorator.attrs.get("func")
        return values if from_library or result == UNKNOWN else result
