"""Walks abstract values as stock pickle would walk the real ones, and lists what it refuses or sends by name."""

from __future__ import annotations

import ast
from collections import deque
from typing import NamedTuple

from jupyter_spawnsafe.analysis.facts import MODULE, Culprit, CulpritKind, Launch, Trail, Transfer
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.values.abstract import (
    ANY_KEY,
    COMPUTED_KEYS,
    UNKNOWN,
    Arguments,
    Bound,
    Class,
    Definition,
    Edge,
    External,
    Function,
    Instance,
    Module,
    Obj,
    Site,
    Values,
    class_of,
    present,
    union,
)
from jupyter_spawnsafe.analysis.values.heap import history_of
from jupyter_spawnsafe.libraries import INHERITED_ONLY
from jupyter_spawnsafe.libraries.schema import Refused
from jupyter_spawnsafe.syntax.scopes import own_nodes

Roots = list[tuple[Trail, Values]]

_LAMBDA = Refused("a lambda", reducers_send=True)
_CLASS = Refused("a class", reducers_send=True)
_FUNCTION = Refused("a function", reducers_send=True)
_LOCAL_CLASS = Refused("a local class", reducers_send=True)
_LOCAL_FUNCTION = Refused("a local function", reducers_send=True)
_RENAMED_TYPE = Refused("a type that is not kept under its own name", reducers_send=True, has_clause=True)
_RENAMED_SENTINEL = Refused("a sentinel that is not kept under its own name", reducers_send=True, has_clause=True)
_RENAMED_METHOD = Refused(
    "a method that its object does not have under the function's own name", reducers_send=True, has_clause=True
)
_TOO_LATE = Refused(
    "a multiprocessing queue, lock or value, which only a starting worker can be given",
    reducers_send=False,
    has_clause=True,
)
_UNWILLING = Refused("an object that refuses to be pickled", reducers_send=False, has_clause=True)


class _Trouble(NamedTuple):
    kind: CulpritKind
    refused: Refused
    site: Site | None


class _ClassOfInstance(tuple[Obj, ...]):
    """A class that pickle meets only because it names an instance's class."""


def is_importable(definition: Definition) -> bool:
    """Whether looking its qualified name up in its module gives it back."""
    found: Values = (definition.module,)
    for name in definition.qualname.split("."):
        found = union(*(obj.attrs.get(name, ()) for obj in found))
    return any(isinstance(obj, Definition) and obj.site == definition.site for obj in found)


class PickleWalk:
    """One call of pickle, at `site`, for one launch."""

    def __init__(self, run: Interpreter, launch: Launch, transfer: Transfer, site: Site) -> None:
        self.run = run
        self.launch = launch
        self.transfer = transfer
        self.site = site
        self.seen: dict[Obj, Trail] = {}
        self._queue: deque[tuple[Trail, Values]] = deque()
        self._captured: Roots = []

    def culprits(self, roots: Roots) -> list[Culprit]:
        """First all that pickle itself would meet; then what the closures that it refuses, and arrays, may hold."""
        return [*self._walk(roots, direct=True), *self._walk(self._captured, direct=False)]

    def _walk(self, roots: Roots, *, direct: bool) -> list[Culprit]:
        found = []
        self._queue.extend(roots)
        while self._queue:
            trail, values = self._queue.popleft()
            for obj in values:
                if isinstance(obj, Class) and not isinstance(values, _ClassOfInstance):
                    obj.sent_itself = True
                if obj in self.seen:
                    continue
                self.seen[obj] = trail
                trouble = self._visit(obj, trail, direct)
                if trouble and self._matters(obj, trouble):
                    kind, refused, site = trouble
                    found.append(
                        Culprit(
                            obj, kind, site or self.site, refused, trail, self.launch, self.site, self.transfer, direct
                        )
                    )
        return found

    def _matters(self, obj: Obj, trouble: _Trouble) -> bool:
        if self.launch.api.by_value:
            # dill is taken to send what our reducers do.
            return not trouble.refused.reducers_send
        if trouble.kind == "definition":
            assert isinstance(obj, Definition)
            return obj.module is self.run.main and self.transfer != "save" and not self.launch.forks
        return True

    def _visit(self, obj: Obj, trail: Trail, direct: bool) -> _Trouble | None:
        """Queue what pickle would go on to, and say what is wrong with the object itself."""
        if isinstance(obj, Definition):
            trouble = _by_name(obj)
            if trouble.kind in ("lambda", "local-function"):
                closure = [(trail.then(_step(edge)), edge.values) for edge in obj.edges("capture", "default")]
                later = self._captured if direct else self._queue
                later.extend(closure)
            elif trouble.kind == "local-class":
                later = self._captured if direct else self._queue
                later.extend(self._inputs_of(obj, trail))
            return trouble
        if isinstance(obj, Bound):
            self._queue.append((_to_receiver(obj, trail), obj.receiver))
            if not _is_found_by_name(obj):
                return _Trouble("object", _RENAMED_METHOD, obj.site)
        elif isinstance(obj, Module) or (isinstance(obj, External) and obj.name in self.run.facts.library_modules):
            return _Trouble("object", MODULE, obj.site)
        elif isinstance(obj, Instance):
            if refused := self._refusal(obj):
                return _Trouble("object", refused, obj.site)
            launch = self.run.facts.launch_of.get(obj)
            # A channel's items are the messages that went through it, which it does not hold.
            if not launch or launch.api.kind != "channel":
                self._follow_state(obj, trail)
                later = self._captured if direct else self._queue
                if obj.held and self.transfer in ("start", "message"):
                    later.append((trail.then("[*]"), obj.held))
        return None

    def _inputs_of(self, cls: Definition, trail: Trail) -> Roots:
        """The variables that a local class takes from its function. A worker needs them to make the class again."""
        node = cls.site.node
        if not isinstance(node, ast.ClassDef):
            return []
        inputs = []
        for name in self.run.scopes.of_statement(node).free:
            if name != node.name and (frame := cls.frame.owner_of(name)):
                values = present(frame.attrs.get(name, ()))
                inputs.append((trail.then(f".<captured {name}>"), values))
        return inputs

    def _refusal(self, obj: Instance) -> Refused | None:
        if self.transfer == "start":
            if obj is self.launch.owner:
                return None
        elif obj.origin in INHERITED_ONLY and not obj.part_of:
            return _TOO_LATE
        for hook in ("__reduce_ex__", "__reduce__", "__getstate__"):
            if methods := self.run.attributes.special(obj, hook, self.site):
                return _UNWILLING if _always_raises(methods[0]) else None
        if obj.refused and obj.refused.only_at_start and self.transfer != "start":
            return obj.refused._replace(reducers_send=False)
        return obj.refused

    def _follow_state(self, obj: Instance, trail: Trail) -> None:
        queue = self._queue
        self.run.shortcuts.complete(obj)
        if obj.cls:
            if reduced := self._call_hook(obj, "__reduce_ex__") or self._call_hook(obj, "__reduce__"):
                queue.append((trail.then(".__reduce__()"), reduced))
                return
            queue.append((trail, _ClassOfInstance((obj.cls,))))
            if state := self._call_hook(obj, "__getstate__"):
                if self.transfer == "start":
                    self.run.facts.own_states[obj] = state
                queue.append((trail.then(".__getstate__()"), state))
                return
        self.run.steps += 1
        for edge in obj.edges("summarized", "attribute", "item", "retained"):
            queue.append((trail.then(_step(edge)), edge.values))

    def _call_hook(self, obj: Instance, name: str) -> Values:
        run = self.run
        method = run.attributes.special(obj, name, self.site)
        if not method:
            return ()
        protocol = [UNKNOWN] if name == "__reduce_ex__" else []
        with run.unrecorded(), run.heap.trial():
            return run.calls.call(method, Arguments(protocol), self.site)


def _by_name(definition: Definition) -> _Trouble:
    """How pickle fares when it looks a function or class up by its name."""
    site = definition.site
    is_class = isinstance(definition, Class)
    wrapped = definition.wraps if isinstance(definition, Function) else None
    if definition.qualname.endswith("<lambda>"):
        return _Trouble("lambda", _LAMBDA, site)
    if is_importable(definition):
        return _Trouble("definition", _CLASS if is_class else _FUNCTION, (wrapped or definition).site)
    if "<locals>" in definition.qualname or wrapped:
        if is_class:
            return _Trouble("local-class", _LOCAL_CLASS, site)
        return _Trouble("local-function", _LOCAL_FUNCTION, site)
    if isinstance(site.node, ast.Call) and not _was_bound(definition):
        if isinstance(definition, Class) and any(_is_sentinel(base) for base in definition.bases):
            return _Trouble("object", _RENAMED_SENTINEL, site)
        return _Trouble("local-class", _RENAMED_TYPE, site)
    return _Trouble("shadowed", _CLASS if is_class else _FUNCTION, site)


def _is_sentinel(maker: Obj) -> bool:
    return isinstance(maker, External) and maker.name == "builtins.sentinel"


def _was_bound(definition: Definition) -> bool:
    return any(definition in values for _, values in history_of(definition.module.attrs, definition.qualname))


def _step(edge: Edge) -> str:
    """How a route spells an edge."""
    if edge.label == "attribute":
        return ".*" if edge.key is ANY_KEY else f".{edge.key}"
    if edge.label == "item":
        if edge.key is COMPUTED_KEYS:
            return ".keys()"
        return "[*]" if edge.key is ANY_KEY else f"[{edge.key!r}]"
    if edge.label == "capture":
        return f".<captured {edge.key}>"
    if edge.label == "default":
        return f".<default {edge.key}>"
    return str(edge.key)


def _to_receiver(method: Bound, trail: Trail) -> Trail:
    """The way to a method's object: back from `obj.method`, or else on through `__self__`."""
    owner, _, name = trail.path.rpartition(".")
    if owner and method.function.qualname.endswith(f".{name}"):
        return trail._replace(path=owner)
    return trail.then(".__self__")


def _always_raises(method: Obj) -> bool:
    if not isinstance(method, Bound) or not isinstance(method.function.node, ast.FunctionDef):
        return False
    body = method.function.node.body
    return isinstance(body[-1], ast.Raise) and not any(isinstance(node, ast.Return) for node in own_nodes(body))


def _is_found_by_name(method: Bound) -> bool:
    """Whether `getattr(its object, the function's name)`, as pickle sends it, works. No private name is mangled."""
    name = method.function.qualname.rpartition(".")[2]
    if name.startswith("__") and not name.endswith("__"):
        return False
    classes = filter(None, map(class_of, method.receiver))
    return all(any(name in ancestor.attrs for ancestor in cls.lineage) for cls in classes)
