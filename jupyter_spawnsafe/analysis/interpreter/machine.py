"""Runs a document on abstract values: the state of that run, and its variables.

Every evaluation makes new values, so two calls of one factory stay apart. The run still ends: a loop is run
twice, recursion is cut, and a call that keeps coming from the same two call sites is answered from memory.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager

from jupyter_spawnsafe.analysis.facts import Effects, Facts, Launch, Remark
from jupyter_spawnsafe.analysis.finder import ModuleFinder
from jupyter_spawnsafe.analysis.interpreter.attributes import Attributes
from jupyter_spawnsafe.analysis.interpreter.calls import Calls
from jupyter_spawnsafe.analysis.interpreter.containers import Containers
from jupyter_spawnsafe.analysis.interpreter.definitions import Definitions
from jupyter_spawnsafe.analysis.interpreter.expressions import Expressions
from jupyter_spawnsafe.analysis.interpreter.imports import Imports
from jupyter_spawnsafe.analysis.interpreter.inspection import note_printed
from jupyter_spawnsafe.analysis.interpreter.outside import Libraries, Observer
from jupyter_spawnsafe.analysis.interpreter.shortcuts import Shortcuts
from jupyter_spawnsafe.analysis.interpreter.statements import Statements
from jupyter_spawnsafe.analysis.values.abstract import (
    ABSENT,
    UNKNOWN,
    Class,
    Const,
    Event,
    External,
    Frame,
    Instance,
    Kind,
    Module,
    Obj,
    Site,
    Values,
    is_plain_data,
    present,
    union,
    wholes,
)
from jupyter_spawnsafe.analysis.values.heap import UNSET, Heap
from jupyter_spawnsafe.libraries import never_fails
from jupyter_spawnsafe.libraries.dotted import BUILTINS
from jupyter_spawnsafe.syntax.scopes import Scope
from jupyter_spawnsafe.translate.result import PlainCell, Translation

STEPS_PER_STATEMENT = 150_000
STEPS_PER_DOCUMENT = 400_000
STEPS_PER_LINE = 200
_READS_ENVIRONMENT = ("os.environ", "os.environ.get", "os.getenv")
"""A module may do this as it loads: a worker inherits the environment, and a later change to it is noticed."""


class Interpreter:
    """The state that the parts of the interpreter share. They call it `run`, and reach each other through it."""

    libraries: Libraries
    observer: Observer
    """These two need the interpreter themselves, so `analyse` sets them before anything runs."""

    def __init__(self, translation: Translation, prelude: PlainCell, finder: ModuleFinder) -> None:
        self.translation = translation
        self.heap = Heap()
        self.scopes = finder.scopes
        self.main = Module(self.heap.tick(), "__main__")
        self.facts = Facts(self.scopes, self.main, prelude)
        self.frame = self.module_frame(self.main, prelude)
        self.frames: list[Frame] = []
        """The calls under way."""
        self.statement: Site | None = None
        """The innermost top-level statement under way."""
        self.worker: Launch | None = None
        """The launch whose worker is being played out; None in the parent."""
        self.guarded = False
        self.backdated: Event | None = None
        """While code is run that a shortcut had put off: the moment at which it should have run."""
        self.unseen_since: int | None = None
        """While code is tried that we saw no call of: from when on it may have run all the same. None if never."""
        self.escaped: dict[Obj, Event] = {}
        self.discarded: set[ast.AST] = set()
        """Expressions whose result is not used."""
        self.repeating = 0
        """Above 0 in a loop or a recursion, where a computed constant would hold for the first rounds only."""
        self.steps = 0
        self._limit = 0
        self._statement_budget = STEPS_PER_STATEMENT
        self._budget = STEPS_PER_DOCUMENT + STEPS_PER_LINE * sum(len(cell.lines) for cell in translation.cells)
        self._effects: list[Effects] = []
        self._constants: dict[tuple[type, object], Values] = {}
        self._externals: dict[str, Values] = {}

        self.statements = Statements(self)
        self.expressions = Expressions(self)
        self.definitions = Definitions(self)
        self.attributes = Attributes(self)
        self.containers = Containers(self)
        self.calls = Calls(self)
        self.imports = Imports(self, finder)
        self.shortcuts = Shortcuts(self)

    def module_frame(self, module: Module, cell: PlainCell) -> Frame:
        return Frame(self.heap.tick(), "module", Scope(), module, cell)

    def renew_budget(self) -> None:
        self._limit = min(self.steps + self._statement_budget, self._budget)
        self.calls.forget()

    def extend_budget(self, module: PlainCell) -> None:
        """Allow for a module that is read. One statement, the call of `main`, may run all of them."""
        steps = STEPS_PER_LINE * len(module.lines)
        self._budget += steps
        self._limit += steps
        self._statement_budget += steps

    def exhausted(self, site: Site) -> bool:
        """Whether the budget of steps is spent. If so, that is reported."""
        if self.steps <= self._limit:
            return False
        reason = "this calls more code than the analysis can follow"
        self.facts.remark(Remark("out-of-budget", self.statement or site, reason))
        return True

    def give_up(self, site: Site, reason: str) -> None:
        self.facts.remark(Remark("gave-up", site, reason))

    def site(self, node: ast.stmt | ast.expr) -> Site:
        return Site(self.frame.cell, node)

    def event(self, site: Site) -> Event:
        if self.backdated:
            return self.backdated._replace(site=site)
        return Event(self.heap.tick(), site, self.statement, self.worker is not None, self.guarded)

    def const(self, value: object) -> Values:
        key = type(value), value
        if key not in self._constants:
            self._constants[key] = (Const(value),)
        return self._constants[key]

    def external(self, name: str) -> Values:
        if name not in self._externals:
            self._externals[name] = (External(name),)
        return self._externals[name]

    def new(self, site: Site | None, origin: str = "", kind: Kind = "object") -> Instance:
        return Instance(self.heap.tick(), site, origin, kind)

    @contextmanager
    def entering(self, frame: Frame) -> Iterator[None]:
        outer, self.frame = self.frame, frame
        self.frames.append(frame)
        yield
        self.frames.pop()
        self.frame = outer

    def load(self, name: str, site: Site) -> Values:
        """Read a variable by Python's rules: a class body's own, then the enclosing functions', then the globals."""
        frame = self.frame
        in_class_body = UNSET
        if frame.kind == "class":
            in_class_body = frame.attrs.get(name, UNSET)
        if ABSENT not in in_class_body:
            return in_class_body
        if owner := frame.owner_of(name):
            return present(union(in_class_body, owner.attrs.get(name, ()))) or UNKNOWN
        return union(present(in_class_body), self._load_global(name, site))

    def _load_global(self, name: str, site: Site) -> Values:
        module = self.frame.module
        found = module.attrs.get(name, UNSET)
        if module is self.main:
            self.effects.reads[name] = None
            if ABSENT in found and self.statement:
                self.facts.read_while_unbound.add(name)
                if found == UNSET:
                    self.facts.read_before_binding.add(name)
        if ABSENT not in found:
            return found
        if name == "__name__":
            if module is self.main:
                self.impure(site)
            return self.const(module.name)
        if name in BUILTINS:
            return union(present(found), self.external(f"builtins.{name}"))
        return present(found) or self.imports.from_star(module, name)

    def store(self, name: str, values: Values, site: Site, *, frame: Frame | None = None) -> None:
        """Assign a variable, or delete it with `UNSET`."""
        frame = frame or self.frame
        owner = frame.owner_of(name)
        if frame.kind == "class" and name in frame.scope.bound:
            owner = frame
        if owner is None:
            if frame.module is self.main:
                self.effects.writes.add(name)
                self.facts.writes.setdefault(name, []).append(self.event(site))
            elif frame.module.loaded:
                self.change_variable(frame.module, name, site)
        elif owner.function is not frame.function:
            self.change((owner,), site)
        self.heap.write((owner or frame.module).attrs, name, values)

    def change_variable(self, module: Module, name: str, site: Site) -> None:
        """Note an assignment to a variable of a module that has finished loading."""
        self.impure(site)
        if not self.worker:
            module.reassigned.setdefault(name, self.event(site))

    def change(self, values: Values, site: Site, *, certain: bool = True) -> None:
        """Note a change to objects, and so to all that they are parts of."""
        event = self.event(site)
        for obj in wholes(values):
            if not obj.allocated:
                continue
            if certain:
                obj.changes.append(event)
            else:
                obj.possible_changes.append(event)
            if obj.allocated < self.effects.began:
                self.effects.changed[obj] = None

    def escape(self, values: Values, site: Site) -> None:
        """Note that code which we do not follow gets hold of objects. It may change them at any later time."""
        if self.worker:
            return
        for obj in values:
            if obj.allocated and obj not in self.escaped and not is_plain_data(obj):
                self.escaped[obj] = self.event(site)._replace(statement=None)

    @property
    def is_blind(self) -> bool:
        """Whether the parent is in a call whose arguments we did not see, and that may really be made."""
        may_run = self.statement is not None or self.unseen_since is not None
        return may_run and not self.worker and any(frame.guessed for frame in self.frames)

    def show(self, values: Values, site: Site) -> None:
        """Note that values are turned into text. A class shows its module, which a spawned worker calls otherwise."""
        note_printed(values, site)
        if self.worker and any(isinstance(obj, Class) for obj in values):
            self.facts.module_displays.append(site)
        self.use_order(values, site)

    def use_order(self, values: Values, site: Site) -> None:
        """Note that the order of the sets among these values may matter."""
        for obj in values:
            if self.worker and isinstance(obj, Instance) and obj.kind == "set":
                self.facts.listed_sets[obj, site] = self.worker

    def impure(self, site: Site, name: str = "") -> None:
        """Note something that a worker should not do again. `name` is the library call that did it, if one did."""
        effects = self.effects
        effects.impurity = effects.impurity or site
        effects.impure_nodes.add(site.node)
        if self.imports.loading and not self.worker and name not in _READS_ENVIRONMENT:
            module = self.imports.loading[-1]
            module.import_effect = module.import_effect or site
        if name and not effects.may_fail and not never_fails(name):
            effects.may_fail = site

    @property
    def effects(self) -> Effects:
        return self._effects[-1] if self._effects else Effects(0)

    @contextmanager
    def unrecorded(self) -> Iterator[Effects]:
        """Collect effects apart, for code that the statement under way does not itself run."""
        self._effects.append(Effects(0))
        yield self._effects[-1]
        self._effects.pop()

    @contextmanager
    def recording(self, node: ast.stmt) -> Iterator[None]:
        """Record a top-level statement's effects, and then add them to those of the statement that holds it."""
        effects = self.facts.effects.setdefault(node, Effects(self.heap.tick()))
        outer_statement, self.statement = self.statement, self.site(node)
        self._effects.append(effects)
        yield
        self._effects.pop()
        self.statement = outer_statement
        effects.ended = self.heap.tick()
        outer = self.effects
        outer.reads |= effects.reads
        outer.writes |= effects.writes
        outer.changed |= {obj: None for obj in effects.changed if obj.allocated < outer.began}
        outer.impurity = outer.impurity or effects.impurity
        outer.prepares |= effects.prepares
        outer.local_modules |= effects.local_modules
