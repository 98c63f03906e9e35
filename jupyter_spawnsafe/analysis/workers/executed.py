"""What workers may run and read, which is both more and less than what is pickled for them.

It goes by the text of the code, not by the paths that the abstract run took: a global that is missed here would
be missing from an exported script.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

from jupyter_spawnsafe.analysis.facts import GlobalRead, Launch, Remark, StateChange, Trail, Transfer
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.values.abstract import (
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
    strings,
)
from jupyter_spawnsafe.analysis.values.graph import changes_to
from jupyter_spawnsafe.analysis.values.heap import value_at
from jupyter_spawnsafe.analysis.workers.pickled import PickleWalk
from jupyter_spawnsafe.libraries import UNPICKLERS, USES_STATE_OF, may_have_workers
from jupyter_spawnsafe.libraries.any_library import (
    EXPRESSION_METHODS,
    FORWARD,
    LOADERS_OF_PICKLES,
    LOOKS_AT_PROCESS,
    PLAIN_BASES,
)
from jupyter_spawnsafe.libraries.dotted import BUILTINS, last_of, package_of
from jupyter_spawnsafe.syntax.tree import all_nodes

_CONSTRUCTING = frozenset({"__init__", "__post_init__", "__init_subclass__"})
_UNPICKLING = frozenset({"__hash__", "__eq__", "__setstate__", "__new__", "__getattr__", "__setitem__"})
_DYNAMIC = frozenset({"globals", "eval", "exec"})
_WORD = re.compile(r"[^\W\d]\w*")
_ANY_METHOD = frozenset({"getattr", "attrgetter", "methodcaller", "__getattribute__", "getmembers"})


class WorkerCode:
    """One walk from what a launch is sent to all the code and globals that its workers may use."""

    def __init__(
        self, run: Interpreter, launch: Launch, site: Site, transfer: Transfer, *, all_methods: bool = False
    ) -> None:
        self.run, self.launch, self.site = run, launch, site
        self._transfer = transfer
        self._all_methods = all_methods or launch.api.kind == "manager"
        self._todo: list[Obj] = []
        self._seen: set[Obj] = set()
        self._classes: set[Class] = set()
        self._names: set[tuple[Module, str]] = set()
        self._members: dict[tuple[Class | Module, str], None] = {}
        """Methods and module members that workers use if their code has the name."""
        self._text_readers: list[Function] = []
        self._texts: list[str] = []
        """The functions that may give a library a string with names of globals, and the strings that they may give."""

    def follow(self, roots: Values) -> None:
        self._todo += roots
        self._offer(self.run.facts.escaped_classes)
        while self._todo:
            while self._todo:
                obj = self._todo.pop()
                if obj not in self._seen:
                    self._seen.add(obj)
                    self._visit(obj)
            for owner, name in [member for member in self._members if self._is_used(*member)]:
                del self._members[owner, name]
                if isinstance(owner, Module):
                    self._read_from_module(owner, name)
                else:
                    self._visit_class(owner)
                    self._todo += present(owner.attrs.get(name, ()))
            self._read_names_in_texts()
        reached = [obj for obj in self._seen if isinstance(obj, Instance)]
        self.launch.inherited.update(dict.fromkeys(sorted(reached, key=lambda obj: obj.allocated)))

    def _offer(self, classes: Iterable[Class]) -> None:
        """Count these classes' methods as used if workers have their names: instances may turn up unfollowed."""
        self._members |= {(cls, str(name)): None for cls in classes for name in cls.attrs}

    def _is_used(self, owner: Class | Module, name: str) -> bool:
        used = self.launch.names_used
        if name not in _CONSTRUCTING:
            return name in used or not used.isdisjoint(_ANY_METHOD)
        # A worker makes instances of a class that it names, or that it can get from an instance.
        if owner in self._seen:
            return True
        return owner in self._classes and not used.isdisjoint(("__class__", "type", name, "__reduce__"))

    def _visit(self, obj: Obj) -> None:
        launch = self.launch
        self._texts += strings((obj,))
        if isinstance(obj, External):
            launch.packages.add(package_of(obj.name))
            launch.origins.add(obj.name)
            launch.names_used.update(obj.name.split("."))
            return
        if isinstance(obj, Module):
            self._visit_module(obj)
            return
        if isinstance(obj, Class):
            self._visit_class(obj)
            return
        if isinstance(obj, Function):
            self._visit_function(obj)
        elif isinstance(obj, Bound):
            self._todo += (obj.function, *obj.receiver)
        elif isinstance(obj, Instance):
            self.run.shortcuts.complete(obj)
            launch.packages.add(package_of(obj.origin))
            launch.origins.add(obj.origin)
            launch.names_used.add(last_of(obj.origin))
            self._todo += (part for part in obj.held if not isinstance(part, Instance) or part.cls or part.retained)
            self._todo += obj.targets("item", "summarized")
            if obj.origin == "builtins.eval" and obj.site:
                self._dynamic(obj.site, "what `eval` returns here reaches workers, and it may be any code")
            if last_of(obj.origin) in LOADERS_OF_PICKLES and package_of(obj.origin) in UNPICKLERS:
                self._visit_unpickled()
            if obj.cls:
                self._visit_class(obj.cls)
        self._todo += obj.targets("attribute", "retained")

    def _visit_module(self, module: Module) -> None:
        if module is self.run.main:
            self._dynamic(self.site, "workers use the `__main__` module as an object")
        self._members |= {(module, str(name)): None for name in module.attrs}

    def _visit_class(self, cls: Class) -> None:
        if cls in self._classes:
            return
        self._classes.add(cls)
        self._note(cls)
        self._todo += (*cls.metaclass, *cls.targets("retained"))
        for base in cls.bases:
            if isinstance(base, Class):
                self._visit_class(base)
            else:
                self._todo.append(base)
        for _, key, values in cls.edges("attribute"):
            name = str(key)
            is_method = any(isinstance(obj, Function) for obj in values)
            if is_method and not self._is_called_unnamed(cls, name):
                self._members[cls, name] = None
            else:
                self._todo += values

    def _is_called_unnamed(self, cls: Class, method: str) -> bool:
        """Whether Python or a library may call a method in a worker, though no code of the worker's names it."""
        if method in _CONSTRUCTING:
            return False
        if self._all_methods or method.startswith("__") or method == FORWARD:
            return True
        if any(last_of(base) not in PLAIN_BASES for base in cls.library_bases):
            return True
        # A method that the program never names can only be meant for a library.
        return method not in self.run.facts.mentioned

    def _visit_function(self, function: Function) -> None:
        scope, launch = function.scope, self.launch
        self._note(function)
        launch.names_used.update(scope.attributes, scope.free)
        launch.packages.update(scope.imports)
        launch.origins.update(scope.imports)
        self._note_looks(function)
        self._todo += function.targets("default")
        for package in sorted(scope.imports):
            if package == "__main__":
                self._todo.append(self.run.main)
            elif module := self.run.imports.modules.get(package):
                self._todo.append(module)
        home = function.frame.module
        for name, use in (*scope.free.items(), *scope.global_reads.items()):
            if name not in scope.global_reads and (frame := function.frame.owner_of(name)):
                self._todo += present(frame.attrs.get(name, ()))
            elif home is self.run.main:
                self._read_global(name, Site(function.site.cell, use), function)
            else:
                self._read_from_module(home, name)
        if home is self.run.main:
            self._visit_indirect_names(function)

    def _note_looks(self, function: Function) -> None:
        """Note what a function asks of the process itself."""
        scope, facts = function.scope, self.run.facts
        names = {name for name in scope.free if name not in facts.bindings}
        names |= scope.attributes - {"id", "hash"}
        names_sys = "sys" in scope.free or "sys" in scope.imports
        if "modules" in names and (not names_sys or _only_asks_if_loaded(function)):
            names.discard("modules")
        if function.qualname.endswith(".__hash__"):
            names -= {"id", "hash"}
        for name in sorted(names & LOOKS_AT_PROCESS):
            facts.process_looks.setdefault(name, function.site)

    def _visit_indirect_names(self, function: Function) -> None:
        """Follow the ways in which code can use a global without naming it."""
        scope = function.scope
        if not LOADERS_OF_PICKLES.isdisjoint(scope.attributes) and any(map(_is_unpickling, all_nodes(function.node))):
            self._visit_unpickled()
        if any(self._may_take_names_in_text(node) for node in all_nodes(function.node)):
            self._text_readers.append(function)
            self._texts += _literal_texts(function)
        if "modules" in scope.attributes and {"sys", "__name__"} <= scope.free.keys():
            self._dynamic(function.site, "workers look names up in `sys.modules[__name__]`")

    def _may_take_names_in_text(self, node: ast.AST) -> bool:
        """Whether a call may look in its caller's globals for the words of a string, as a formula or a query does."""
        if not isinstance(node, ast.Call) or not (node.args or node.keywords):
            return False
        callee = node.func
        if isinstance(callee, ast.Attribute) and callee.attr in EXPRESSION_METHODS:
            return True
        while isinstance(callee, ast.Attribute):
            callee = callee.value
        roots = self.run.main.attrs.get(callee.id, ()) if isinstance(callee, ast.Name) else ()
        names = [obj.name for obj in roots if isinstance(obj, External)]
        return any(may_have_workers(name) and package_of(name) not in USES_STATE_OF for name in names)

    def _read_names_in_texts(self) -> None:
        if not self._text_readers:
            return
        reader = self._text_readers[0]
        names = {word for text in self._texts for word in _WORD.findall(text)}
        self._texts.clear()
        for name in sorted(names & self.run.main.attrs.keys()):
            if any(name not in function.scope.bound for function in self._text_readers):
                self._read_global(name, reader.site, reader)

    def _visit_unpickled(self) -> None:
        """Follow all that a pickle may hold: an instance of any of the document's classes, or a saved function."""
        classes = (made[-1] for made in self.run.facts.definitions.values())
        self._offer(cls for cls in classes if isinstance(cls, Class) and cls.module is self.run.main)
        self._todo += self.run.facts.saved_functions

    def _note(self, definition: Definition) -> None:
        module = definition.frame.module
        if module is self.run.main:
            self.run.facts.worker_definitions.setdefault(definition, self.launch)
        else:
            self.run.facts.module_definitions.setdefault(definition, self.launch)
            self.launch.modules[module] = None
            self._check_module_state(module, definition.qualname, (definition,))

    def _read_global(self, name: str, site: Site, reader: Function) -> None:
        run, launch = self.run, self.launch
        now = present(run.main.attrs.get(name, ()))
        # A task sees the globals as they were when its pool started.
        earlier = now
        if launch.starts and not run.worker:
            earlier = value_at(run.main.attrs, name, launch.starts[-1].time)
        values = earlier or now
        if not values and name in _DYNAMIC:
            self._dynamic(site, f"workers use `{name}`, so any global may be needed")
        if name in BUILTINS and name not in run.facts.bindings:
            return
        read = run.facts.reads.setdefault(name, GlobalRead(name, site))
        read.launches[launch] = None
        read.needed_to_unpickle |= getattr(reader.node, "name", "") in _UNPICKLING
        read.changed_under_lambda |= "<" in reader.qualname and self._transfer == "message" and earlier != now
        if (run.main, name) not in self._names:
            self._names.add((run.main, name))
            self._todo += values or run.imports.from_star(run.main, name)
            record_value(run, read, values, launch)

    def _read_from_module(self, module: Module, name: str) -> None:
        if (module, name) not in self._names:
            self._names.add((module, name))
            self.launch.modules[module] = None
            values = present(module.attrs.get(name, ()))
            self._todo += values
            self._check_module_state(module, name, values)

    def _check_module_state(self, module: Module, name: str, values: Values) -> None:
        """Note what the parent has done to a module's member, which a worker's fresh import will lack."""
        if module is self.run.main or not module.loaded:
            return
        own = tuple(obj for obj in values if obj.allocated < module.loaded)
        self.run.facts.module_members.setdefault((module, name), own)
        events = [module.reassigned.get(name) or module.reassigned.get("*"), *changes_to(own, certain_only=True)]
        for event in events:
            if event and event.time > module.loaded and event.statement and not event.in_worker:
                self.run.facts.lost_state.setdefault(StateChange(f"{module.name}.{name}", event, "call"), self.launch)
                return

    def _dynamic(self, site: Site, message: str) -> None:
        self.run.facts.remark(Remark("dynamic-globals", site, message))


def _only_asks_if_loaded(function: Function) -> bool:
    """Whether it uses `sys.modules` only after `in`. The exporter sees to it that the answer is the parent's."""
    nodes = list(all_nodes(function.node))
    tests = (node for node in nodes if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn))
    searched = {test.comparators[0] for test in tests}
    return all(node in searched for node in nodes if isinstance(node, ast.Attribute) and node.attr == "modules")


def _literal_texts(function: Function) -> list[str]:
    """Its strings, without docstrings."""
    nodes = list(all_nodes(function.node))
    unused = {node.value for node in nodes if isinstance(node, ast.Expr)}
    literals = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in unused)
    return [value for value in literals if isinstance(value, str)]


def _is_unpickling(node: ast.AST) -> bool:
    if not isinstance(node, ast.Attribute) or node.attr not in LOADERS_OF_PICKLES:
        return False
    return isinstance(node.value, ast.Name) and node.value.id in UNPICKLERS


def record_value(run: Interpreter, read: GlobalRead, values: Values, launch: Launch) -> None:
    """Note a value that the global has when a worker starts, and what would stop it from being sent."""
    read.values |= dict.fromkeys(values)
    walk = PickleWalk(run, launch, "start", read.site)
    for culprit in walk.culprits([(Trail(read.name), values)]):
        read.obstacles.setdefault((culprit.site.node, culprit.kind), culprit)
    read.copied |= walk.seen
