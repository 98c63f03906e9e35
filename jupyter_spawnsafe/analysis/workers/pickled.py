"""Walks stand-in objects as stock pickle would walk the real ones, and lists what it refuses or sends by name."""

from __future__ import annotations

import ast
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.facts import Crossing, Fault, Launch, Way
from jupyter_spawnsafe.analysis.values.abstract import (
    KEYS,
    REST,
    UNKNOWN,
    Arguments,
    Bound,
    Class,
    Definition,
    External,
    Function,
    Instance,
    Module,
    Obj,
    Site,
    Values,
    present,
    union,
)
from jupyter_spawnsafe.libraries.knowledge import INHERITED_ONLY, LOST_TO_REDUCERS, short
from jupyter_spawnsafe.syntax.scopes import own_nodes

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

Roots = list[tuple[str, Values]]
LONGEST_ROUTE = 300


def is_importable(definition: Definition) -> bool:
    """Whether looking its qualified name up in its module gives it back."""
    found: Values = (definition.module,)
    for name in definition.qualname.split("."):
        found = union(*(obj.attrs.get(name, ()) for obj in found))
    return any(isinstance(obj, Definition) and obj.site == definition.site for obj in found)


def name_fault(definition: Definition) -> tuple[Fault, str]:
    is_class = isinstance(definition, Class)
    if definition.qualname.endswith("<lambda>"):
        return "lambda", "a lambda"
    if is_importable(definition):
        return "definition", "a class" if is_class else "a function"
    if "<locals>" in definition.qualname or (isinstance(definition, Function) and definition.wraps):
        return ("local-class", "a local class") if is_class else ("local-function", "a local function")
    if isinstance(definition.site.node, ast.Call) and not _was_bound(definition):
        return "local-class", "a type that is not kept under its own name"
    return "shadowed", "a class" if is_class else "a function"


def _was_bound(definition: Definition) -> bool:
    history = (definition.module.attrs.history or {}).get(definition.qualname, [])
    return any(definition in values for _, values in history)


class Packing:
    def __init__(self, run: Interpreter, launch: Launch, way: Way, site: Site) -> None:
        self.run, self.launch, self.way, self.site = run, launch, way, site
        self.seen: set[Obj] = set()
        self._queue: deque[tuple[str, Values]] = deque()
        self._captured: Roots = []

    def walk(self, roots: Roots) -> list[Crossing]:
        """First all that pickle itself would meet; then what the closures that it refuses hold."""
        found = []
        for direct in (True, False):
            self._queue.extend(roots if direct else self._captured)
            while self._queue:
                route, values = self._queue.popleft()
                for obj in values:
                    if obj not in self.seen:
                        self.seen.add(obj)
                        for fault, what, site in self._visit(obj, route[-LONGEST_ROUTE:], direct):
                            if self._matters(obj, fault, what):
                                site = site or self.site
                                found.append(
                                    Crossing(obj, fault, site, what, route, self.launch, self.site, self.way, direct)
                                )
        return found

    def _matters(self, obj: Obj, fault: Fault, what: str) -> bool:
        if self.launch.api.by_value:
            return what in LOST_TO_REDUCERS
        if fault == "definition":
            assert isinstance(obj, Definition)
            return obj.module is self.run.main and self.way != "save" and not self.launch.forks
        return True

    def _visit(self, obj: Obj, route: str, direct: bool) -> Iterator[tuple[Fault, str, Site | None]]:
        if isinstance(obj, Definition):
            fault, what = name_fault(obj)
            named = obj.wraps if isinstance(obj, Function) and obj.wraps and fault == "definition" else obj
            yield fault, what, named.site
            if isinstance(obj, Function) and fault in ("lambda", "local-function"):
                held = [(f"{route}.<captured {name}>", frame.attrs.get(name, ())) for name, frame in obj.captures()]
                held += [(f"{route}.<default {name}>", values) for name, values in obj.defaults.items()]
                (self._captured if direct else self._queue).extend(held)
        elif isinstance(obj, Bound):
            owner, _, method = route.rpartition(".")
            self._queue.append(
                (owner if obj.function.qualname.endswith(f".{method}") else f"{route}.__self__", obj.receiver)
            )
            if not _found_by_name(obj):
                yield "object", "a method that its object does not have under the function's own name", obj.site
        elif isinstance(obj, Module) or (isinstance(obj, External) and obj.name in self.run.facts.library_modules):
            yield "object", "a module", obj.site
        elif isinstance(obj, Instance):
            if refusal := self._refusal(obj):
                yield "object", refusal, obj.site
            elif not (obj.launch and obj.launch.api.kind == "channel"):
                self._follow_state(obj, route)

    def _refusal(self, obj: Instance) -> str:
        if obj is self.launch.owner and self.way == "start":
            return ""
        if self.way != "start" and short(obj.origin) in INHERITED_ONLY and not obj.part_of:
            return "a multiprocessing queue, lock or value, which only a starting worker can be given"
        for hook in ("__reduce_ex__", "__reduce__", "__getstate__") if obj.cls else ():
            for method in self.run.attributes.special(obj, hook, self.site):
                return "an object that refuses to be pickled" if _always_raises(method) else ""
        return obj.refusal

    def _follow_state(self, obj: Instance, route: str) -> None:
        run, queue = self.run, self._queue
        if obj.cls:
            if reduced := self._call_hook(obj, "__reduce_ex__") or self._call_hook(obj, "__reduce__"):
                queue.append((f"{route}.__reduce__()", reduced))
                return
            queue.append((f"{route}.__class__", (obj.cls,)))
            if state := self._call_hook(obj, "__getstate__"):
                queue.append((f"{route}.__getstate__()", state))
                return
        run.steps += 1
        queue.append((route, obj.speaks_for))
        queue.extend((f"{route}.{'*' if key is REST else key}", present(values)) for key, values in obj.attrs.items())
        for key, values in obj.items.items():
            step = ".keys()" if key is KEYS else "[*]" if key is REST else f"[{key!r}]"
            queue.append((route + step, present(values)))
        queue.extend((f"{route}{step}", present(values)) for step, values in obj.held.items())

    def _call_hook(self, obj: Instance, name: str) -> Values:
        run = self.run
        if not (method := run.attributes.special(obj, name, self.site)):
            return ()
        with run.unrecorded(), run.heap.trial():
            state = run.calls.call(method, Arguments([UNKNOWN] if name == "__reduce_ex__" else []), self.site)
        return state


def _always_raises(method: Obj) -> bool:
    node = method.function.node if isinstance(method, Bound) else None
    if not isinstance(node, ast.FunctionDef):
        return False
    return isinstance(node.body[-1], ast.Raise) and not any(isinstance(n, ast.Return) for n in own_nodes(node.body))


def _found_by_name(method: Bound) -> bool:
    """Pickle sends a method as `getattr(its object, the function's name)`, without mangling a private name."""
    name = method.function.qualname.rpartition(".")[2]
    if name.startswith("__") and not name.endswith("__"):
        return False
    owners = [getattr(obj, "cls", obj) for obj in method.receiver]
    return all(any(name in cls.attrs for cls in owner.lineage) for owner in owners if isinstance(owner, Class))
