"""Judges, by its text alone, whether code can be left unrun: it may change only its own objects and its arguments."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.values.abstract import (
    STORED,
    Bound,
    Class,
    External,
    Function,
    Instance,
    Module,
    Obj,
    Values,
    present,
    union,
)
from jupyter_spawnsafe.libraries.any_library import LIKELY_SETTER, MUTATORS, WORKER_COUNT_KEYWORDS
from jupyter_spawnsafe.libraries.dotted import BUILTINS, last_of, words
from jupyter_spawnsafe.syntax.scopes import Scope, parameters
from jupyter_spawnsafe.syntax.tree import all_nodes, dotted

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

_OPEN_ENDED_BUILTINS = words("eval exec globals __import__")


class Reach(NamedTuple):
    """What harmless code takes from outside itself."""

    library_names: dict[str, None]
    """Those that are not known to be stateless."""
    data: dict[Obj, None]
    """The objects in the globals and closures that it names."""


class _Text(NamedTuple):
    paths: tuple[str, ...]
    """The dotted names in a function that begin with a name from outside it."""
    is_harmless: bool


_texts: WeakKeyDictionary[ast.AST, _Text] = WeakKeyDictionary()


class _NotHarmless(Exception):
    pass


class HarmlessCode:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self._of_class: dict[Class, Reach | None] = {}

    def forget(self) -> None:
        self._of_class.clear()

    def reach_of(self, values: Values) -> list[Reach] | None:
        """For all the code that can be reached from these. None unless it is all harmless."""
        classes: dict[Class, None] = {}
        own = self._walk(values, classes)
        for cls in classes:
            if cls not in self._of_class:
                self._of_class[cls] = self._walk((cls,), None)
        reaches = [own, *map(self._of_class.__getitem__, classes)]
        return None if None in reaches else [reach for reach in reaches if reach]

    def _walk(self, values: Values, set_aside: dict[Class, None] | None) -> Reach | None:
        """If `set_aside` is given, the classes that it meets go there, and are not entered."""
        reach = Reach({}, {})
        todo, seen = list(values), set(values)
        try:
            while todo:
                obj = todo.pop()
                if isinstance(obj, Class) and set_aside is not None:
                    set_aside[obj] = None
                    continue
                inner = [part for part in self._inside(obj, reach) if part not in seen]
                seen.update(inner)
                todo += inner
        except _NotHarmless:
            return None
        return reach

    def _inside(self, obj: Obj, reach: Reach) -> Values:
        if isinstance(obj, Instance):
            if obj.launched_at:
                raise _NotHarmless
            parts = () if self.run.shortcuts.is_sealed(obj) else obj.targets(*STORED)
            return (*parts, obj.cls) if obj.cls else parts
        if isinstance(obj, Bound):
            return (obj.function, *obj.receiver)
        if isinstance(obj, Class):
            return union(obj.bases, obj.metaclass, obj.attrs.everything())
        if isinstance(obj, Function):
            return self._named_by(obj, reach)
        if isinstance(obj, External):
            _take_library_name(obj.name, reach)
        elif isinstance(obj, Module):
            raise _NotHarmless  # Any of its members may be used.
        return ()

    def _named_by(self, function: Function, reach: Reach) -> Values:
        if function.node not in _texts:
            _texts[function.node] = _read(function)
        text = _texts[function.node]
        if not text.is_harmless:
            raise _NotHarmless
        named = union(*(self._meaning(function, path) for path in text.paths))
        reach.data.update({obj: None for obj in named if isinstance(obj, Instance)})
        return union(named, function.targets("default"))

    def _meaning(self, function: Function, path: str) -> Values:
        """The values of a dotted name, as far as it leads through modules."""
        run, frame = self.run, function.frame
        first, *members = path.split(".")
        values = present((frame.owner_of(first) or frame.module).attrs.get(first, ()))
        if not values and first in _OPEN_ENDED_BUILTINS:
            raise _NotHarmless
        if not values and first not in BUILTINS:
            values = run.imports.from_star(frame.module, first)
            if not frame.module.stars and not frame.module.loaded:
                raise _NotHarmless  # It may be defined further down.
        for member in members:
            values = union(*(self._member(obj, member) for obj in values))
        return values

    def _member(self, obj: Obj, name: str) -> Values:
        if isinstance(obj, External):
            return union(present(obj.attrs.get(name, ())), self.run.external(f"{obj.name}.{name}"))
        if isinstance(obj, Module):
            return present(obj.attrs.get(name, ())) or (obj,)
        return (obj,)


def _take_library_name(name: str, reach: Reach) -> None:
    if libraries.find_api(name) or name in libraries.LIKE_MULTIPROCESSING or name in libraries.RUNS_TEXT:
        raise _NotHarmless
    if libraries.is_pure(name):
        return
    last = last_of(name)
    if libraries.sets_state(name) or name in libraries.SEEDS or last in MUTATORS or name in libraries.STATE_HANDLES:
        raise _NotHarmless
    if not libraries.is_stateless(name):
        if LIKELY_SETTER.match(last):
            raise _NotHarmless
        reach.library_names[name] = None


def _read(function: Function) -> _Text:
    scope = function.scope
    if scope.global_writes or scope.nonlocal_writes or scope.imports:
        return _Text((), is_harmless=False)
    own = parameters(function.node.args)[: function.frame.kind == "class"]
    foreign = scope.free.keys() | {each.arg for each in parameters(function.node.args) if each not in own}
    paths: dict[str, None] = {}
    inner_links: set[ast.AST] = set()
    for node in all_nodes(function.node):
        if isinstance(node, ast.Attribute | ast.Name) and node not in inner_links:
            path = dotted(node)
            if _is_from_outside(path.partition(".")[0], scope):
                paths[path] = None
        if isinstance(node, ast.Attribute):
            inner_links.add(node.value)
        if _assigns_into(node, foreign, scope) or _may_ask_for_workers(node):
            return _Text((), is_harmless=False)
    return _Text(tuple(paths), is_harmless=True)


def _is_from_outside(name: str, scope: Scope) -> bool:
    return name in scope.free or name in scope.global_reads


def _assigns_into(node: ast.AST, foreign: set[str], scope: Scope) -> bool:
    """Whether it sets an attribute of an argument, or any part of a global. An argument's items are mostly numbers."""
    if not isinstance(node, ast.Attribute | ast.Subscript) or isinstance(node.ctx, ast.Load):
        return False
    root: ast.expr = node
    while isinstance(root, ast.Attribute | ast.Subscript):
        root = root.value
    if not isinstance(root, ast.Name):
        return True
    return _is_from_outside(root.id, scope) or (isinstance(node, ast.Attribute) and root.id in foreign)


def _may_ask_for_workers(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    keywords = [keyword.arg or "" for keyword in node.keywords]
    if any(keyword in WORKER_COUNT_KEYWORDS for keyword in keywords):
        return True
    return isinstance(node.func, ast.Attribute) and libraries.find_method_api("", node.func.attr, keywords) is not None
