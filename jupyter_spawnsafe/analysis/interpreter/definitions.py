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
    Obj,
    Site,
    Values,
    is_enum,
    present,
    strings,
    union,
)
from jupyter_spawnsafe.libraries import FREEZES_GLOBALS, GRADIENT_MODES
from jupyter_spawnsafe.libraries.any_library import IMPURE_DECORATORS
from jupyter_spawnsafe.libraries.dotted import last_of, package_of, short, words
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, FunctionNode, annotations_of, defaults
from jupyter_spawnsafe.syntax.tree import all_nodes, child_nodes

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

CACHES = words("functools.lru_cache functools.cache")


class Definitions:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self.lazy_annotations = False

    def define(self, node: DefinitionNode) -> None:
        run = self.run
        decorators = [(decorator, self._decorator(decorator)) for decorator in node.decorator_list]
        made = self._class(node) if isinstance(node, ast.ClassDef) else self.function(node)
        values: Values = (made,)
        for decorator, callees in reversed(decorators):
            values = union(*(self._decorate(callee, values, run.site(decorator)) for callee in callees))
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
            for node in all_nodes(annotation):
                if isinstance(node, ast.Name):
                    self.run.expressions.value(node)

    def made_by_call(self, maker: str, arguments: Arguments, site: Site) -> Values:
        """Make a type as `namedtuple`, `Enum` or `type` does. Pickle looks for it under its name, at the top level."""
        run = self.run
        name = next(iter(strings(arguments.at(0, "typename"))), "<computed>")
        if maker == "builtins.type":
            made = Class(run.heap.tick(), site, run.frame, name, run.containers.contents(arguments.at(1)))
            members = Arguments()
            run.containers.spread_keywords(arguments.at(2), members)
            self._adopt(made, members.keywords)
        else:
            made = Class(run.heap.tick(), site, run.frame, name, run.external(maker))
            listed = run.containers.exact(arguments.at(1)) or ()
            names = strings(union(arguments.at(1), *listed))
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
        made.fields = _fields(made, node)
        scope = run.scopes.inside(node)
        body = Frame(run.heap.tick(), "class", scope, outer.module, outer.cell, outer, f"{made.qualname}.")
        with run.entering(body):
            run.statements.block(node.body)
        self._adopt(made, {str(name): present(values) for name, values in body.attrs.items()})
        self._register(made)
        self._run_class_hooks(made, options, site)
        return made

    def _run_class_hooks(self, cls: Class, options: dict[str, Values], site: Site) -> None:
        run = self.run
        for base in union(cls.bases, cls.metaclass):
            if isinstance(base, External):
                run.libraries.touch(base.name, (cls,), site)
        for name, members in list(cls.attrs.items()):
            for member in members:
                named = run.attributes.special(member, "__set_name__", site)
                run.calls.call(named, Arguments([(cls,), run.const(name)]), site)
        hooks = run.attributes.inherited(cls.lineage[1:], "__init_subclass__")
        run.calls.call(hooks, Arguments([(cls,)], options), site)
        for metaclass in cls.metaclass:
            if isinstance(metaclass, Class):
                for hook, first in (("__new__", metaclass), ("__init__", cls)):
                    given = Arguments([(first,)], options, star_args=UNKNOWN)
                    run.calls.call(run.attributes.inherited(metaclass.lineage, hook), given, site)

    def _adopt(self, cls: Class, members: dict[str, Values]) -> None:
        """Give a class its attributes, and tell its methods whose they are."""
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
        for part in child_nodes(cls.site.node):
            for method in self.run.facts.definitions.get(part, [])[-1:]:
                if isinstance(method, Function):
                    method.owner = method.owner or cls

    def _decorator(self, node: ast.expr) -> Values:
        """Evaluate a decorator. A library's is meant to run on import, so the call that makes it counts as pure."""
        run = self.run
        if not isinstance(node, ast.Call):
            return run.expressions.value(node)
        callees, arguments = run.expressions.value(node.func), run.expressions.arguments(node)
        if all(isinstance(callee, External) and short(callee.name) != "functools.wraps" for callee in callees):
            return callees
        return run.calls.call(callees, arguments, run.site(node))

    def _decorate(self, decorator: Obj, values: Values, site: Site) -> Values:
        run = self.run
        if isinstance(decorator, External) and not decorator.name.startswith("builtins."):
            self._decorate_by_library(decorator.name, values, site)
            return values
        if isinstance(decorator, Instance) and decorator.attribute in ("setter", "deleter", "getter"):
            for getter in decorator.part_of:
                run.heap.add(getter.attrs, decorator.attribute, values)
            return decorator.part_of
        result = run.calls.call((decorator,), Arguments([values]), site)
        # What a library object makes of a definition mostly keeps its name, and stands for it.
        from_library = isinstance(decorator, Instance) and decorator.cls is None and not decorator.attrs.get("func")
        if from_library or result == UNKNOWN:
            return values
        return result

    def _decorate_by_library(self, name: str, values: Values, site: Site) -> None:
        if last_of(name) in IMPURE_DECORATORS or name.startswith("atexit."):
            self.run.impure(site)
        self.run.libraries.touch(name, values, site)
        for function in values:
            if isinstance(function, Function):
                function.cached |= short(name) in CACHES or "cache" in package_of(name) or name in FREEZES_GLOBALS
                function.stops_gradients |= name in GRADIENT_MODES
                if short(name) == "functools.cached_property":
                    function.binding = "cached"


def _fields(cls: Class, node: ast.ClassDef) -> list[str]:
    """The annotated names, in the order in which a dataclass takes them."""
    names = [name for ancestor in reversed(cls.lineage[1:]) for name in ancestor.fields]
    for statement in node.body:
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
            names.append(statement.target.id)
    return list(dict.fromkeys(names))
