"""Decides what workers need of the script: what is hoisted, lifted, renamed and sent, and what is in the way."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from jupyter_spawnsafe.analysis.facts import Crossing, Facts, GlobalRead
from jupyter_spawnsafe.analysis.interpreter.definitions import is_enum
from jupyter_spawnsafe.analysis.reproduction import later_changes, values_ever
from jupyter_spawnsafe.analysis.values.abstract import Definition, Event, External, Instance, Module, Obj, Site
from jupyter_spawnsafe.analysis.values.graph import changes_to, parts_of
from jupyter_spawnsafe.export.edits import Texts
from jupyter_spawnsafe.export.names import Names
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.blocks import Outline, outline
from jupyter_spawnsafe.export.plan.hoisting import binds_only_here, hoist_what_belongs
from jupyter_spawnsafe.export.plan.lift.lifter import Lifter
from jupyter_spawnsafe.export.plan.placement import Placement
from jupyter_spawnsafe.export.plan.risks import find_risks
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, ImportNode
from jupyter_spawnsafe.translate.result import Translation


@dataclass
class Plan:
    texts: Texts
    names: Names
    outline: Outline
    placement: Placement
    lifter: Lifter
    captures_modules: bool = False
    sent: list[GlobalRead] = field(default_factory=list)
    blockers: dict[str, Blocker] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)

    @property
    def sends_modules(self) -> bool:
        """An import that is hoisted binds its name earlier than the notebook did, so any import of it counts."""
        facts = self.placement.facts
        values = (obj for read in self.sent for obj in values_ever(facts, read.name))
        return self.captures_modules or any(isinstance(obj, External | Module) for obj in values)


def _begin(translation: Translation, facts: Facts) -> Plan:
    texts, names = Texts(), Names(translation, facts)
    blocks = outline(translation, texts)
    placement = Placement(facts, blocks)
    hoist_what_belongs(placement)
    return Plan(texts, names, blocks, placement, Lifter(placement, texts, names))


def plan_with_reducers(translation: Translation, facts: Facts) -> Plan:
    """Workers get everything from the reducers, so only what can be moved at no risk is moved."""
    plan = _begin(translation, facts)
    culprits: dict[ast.AST, Definition] = {}
    for crossing in facts.crossings.values():
        if crossing.direct and crossing.fault in ("lambda", "local-function") and isinstance(crossing.obj, Definition):
            culprits.setdefault(crossing.site.node, crossing.obj)
    # A lambda that is sent to running workers carries the globals that they lack. A named function does not.
    in_messages = {crossing.site.node for crossing in facts.crossings.values() if crossing.way in ("message", "result")}
    for node, definition in culprits.items():
        with suppress(Blocker):
            if node not in in_messages:
                plan.lifter.lift(definition)
    return plan


def plan_standalone(translation: Translation, facts: Facts) -> Plan:
    return _Planner(_begin(translation, facts), facts).finish()


class _Planner:
    def __init__(self, plan: Plan, facts: Facts) -> None:
        self.plan, self.facts, self.placement = plan, facts, plan.placement
        self._repaired: set[tuple[ast.AST, bool]] = set()
        self._workers_nest = any(start.in_worker for start in facts.starts)
        self._copied: set[Obj] = set(facts.pickled)

    def finish(self) -> Plan:
        facts, plan = self.facts, self.plan
        spawns = any(launch.spawns for launch in facts.launches)
        for crossing in facts.crossings.values():
            if spawns or crossing.fault != "definition":
                self._repair(crossing)
        for change in facts.lost_state:
            with self._proving(f"workers would lose this change to `{change.name}`", change.event.site):
                self._hoist_setting(change.event)
        for definition in facts.worker_definitions if spawns else ():
            with self._proving("workers need this definition as the parent has it"):
                self._keep_state(definition)
        for read in facts.reads.values() if spawns else ():
            self._provide(read)
        self._check_identities()
        plan.sent.sort(key=lambda read: (not read.needed_to_unpickle, facts.writes[read.name][0].time))
        for blocker in find_risks(facts, plan.sent):
            plan.blockers.setdefault(str(blocker), blocker)
        return plan

    @contextmanager
    def _proving(self, need: str, site: Site | None = None) -> Iterator[None]:
        try:
            yield
        except Blocker as failure:
            blocker = Blocker(site, need) if site else Blocker(failure.site, f"{failure.reason} ({need})")
            self.plan.blockers.setdefault(f"{blocker.site.place}", blocker)

    def _repair(self, crossing: Crossing) -> None:
        site, obj, is_save = crossing.site, crossing.obj, crossing.way == "save"
        if (site.node, is_save) in self._repaired:
            return
        self._repaired.add((site.node, is_save))
        if is_save:
            try:
                self._make_picklable(crossing)
            except Blocker:
                advice = "save `state_dict()`, or call `jupyter_spawnsafe.enable(saves=True)`"
                self.plan.warnings[f"{crossing.sent_at.place}: this cannot pickle {crossing.what}; {advice}"] = None
            return
        subject = (
            f"`{obj.qualname.rpartition('.')[2]}`"
            if crossing.fault != "lambda" and isinstance(obj, Definition)
            else "it"
        )
        with self._proving(f"{subject} goes to {crossing.launch.api.title}"):
            self._make_picklable(crossing)

    def _make_picklable(self, crossing: Crossing) -> None:
        obj = crossing.obj
        if crossing.what == "a module" and not crossing.direct and self._imports_whole(obj):
            self.plan.captures_modules = True
            return
        if crossing.fault == "object" or not isinstance(obj, Definition):
            raise Blocker(crossing.site, f"pickle refuses {crossing.what}")
        if crossing.fault in ("definition", "shadowed"):
            self._hoist_definition(obj, crossing)
            return
        self.plan.lifter.lift(obj)

    def _imports_whole(self, module: Obj) -> bool:
        """Whether importing a module by its name gives all that the program uses of it: no submodule was added."""
        return isinstance(module, External) and not any(
            name.startswith(f"{module.name}.") for name in self.facts.library_modules
        )

    def _hoist_definition(self, definition: Definition, crossing: Crossing) -> None:
        """Make a worker find the definition under the name by which it is pickled."""
        facts, home = self.facts, definition.qualname.partition(".")[0]
        if definition.module is not facts.main:
            raise Blocker(crossing.site, "its module has since been given another of that name")
        history = (facts.main.attrs.history or {}).get(home, [])
        bound_at = next((time for time, values in history if definition in parts_of(values)), None)
        events = [event for event in facts.writes.get(home, ()) if bound_at and event.time < bound_at]
        if not events:
            raise Blocker(crossing.site, f"`{home}` names something else, such as its decorator's wrapper")
        provider = self.placement.provider(events[-1])
        assert isinstance(provider, ast.stmt)
        if not isinstance(provider, DefinitionNode) and not binds_only_here(self.placement, home, provider):
            provider = events[-1].site.node
            if not isinstance(provider, DefinitionNode) or provider not in self.plan.outline.owner:
                raise Blocker(crossing.site, f"`{home}` has several meanings")
        if crossing.fault == "shadowed" and not self.placement.is_versioned(provider):
            raise Blocker(crossing.site, f"`{home}` names something else, such as its decorator's wrapper")
        self.placement.demand(provider)

    def _hoist_setting(self, event: Event) -> None:
        node = self.placement.provider(event)
        if not self.placement.is_setting(node):
            raise Blocker(event.site, "it is not one constant setting")
        self.placement.demand(node)

    def _keep_state(self, definition: Definition) -> None:
        """What is done to a top-level function or class after its definition must happen in workers too."""
        if not definition.qualname.isidentifier():
            return
        for event in changes_to((definition,)):
            # What a worker changes stays there under fork too, unless it starts workers of its own.
            if self._workers_nest if event.in_worker else not self._is_own(event, definition):
                try:
                    self._hoist_change(event)
                except Blocker:
                    raise Blocker(event.site, f"this changes `{definition.qualname}` after it is defined") from None

    def _hoist_change(self, event: Event) -> None:
        """Workers repeat a plain assignment, or what another definition does as it is made, as in a registry."""
        provider = self.placement.provider(event)
        if event.in_worker or not (isinstance(provider, DefinitionNode) or event.site.node in ast.walk(provider)):
            raise Blocker(event.site, "it is the program's work")
        self.placement.demand(provider)

    def _is_own(self, event: Event, definition: Definition) -> bool:
        effects = self.facts.effects.get(event.statement.node) if event.statement else None
        return effects is not None and effects.began < definition.born < effects.ended

    def _provide(self, read: GlobalRead) -> None:
        """Let importing the script give workers the global, or else send it."""
        writes = [event for event in self.facts.writes.get(read.name, ()) if not event.in_worker]
        if all(event.site.cell is self.facts.prelude for event in writes) or self._is_reproduced(read, writes):
            return
        self.plan.sent.append(read)
        self._copied.update(parts_of(read.values))
        for crossing in read.cargo.values():
            if not (crossing.what == "a module" and crossing.obj in read.values):
                with self._proving(f"workers read it through the global `{read.name}`"):
                    self._make_picklable(crossing)

    def _is_reproduced(self, read: GlobalRead, writes: list[Event]) -> bool:
        placement, name = self.placement, read.name
        if any(event.site.cell is self.facts.prelude for event in writes):
            return True
        try:
            providers = [placement.provider(event) for event in writes]
            provider = providers[-1]
            assert isinstance(provider, ast.stmt)
            if not (placement.is_settled(name) or binds_only_here(placement, name, provider)):
                return False
            if isinstance(provider, ImportNode):
                provider = next(filter(placement.is_hoisted, providers), providers[0])
            noisy = any(module.noise for module in self.facts.effects[provider].local_modules)
            if isinstance(provider, DefinitionNode | ImportNode) and not noisy:
                placement.demand(provider)
        except Blocker:
            return False
        if isinstance(provider, DefinitionNode | ImportNode) and all(map(_is_kept_by_name, read.values)):
            return placement.is_hoisted(provider)
        changes = later_changes(self.facts, name)
        unchanged = all(
            event.statement and not event.in_worker and placement.is_hoisted(event.statement.node) for event in changes
        )
        return placement.is_hoisted(provider) and unchanged

    def _check_identities(self) -> None:
        """An object that workers make for themselves is not the one that they are sent."""
        sent = {read.name for read in self.plan.sent}
        own = [definition for definition in self.facts.worker_definitions if definition.qualname.isidentifier()]
        kept = [obj for name in self.facts.reads.keys() - sent for obj in values_ever(self.facts, name)]
        for obj in sorted(parts_of([*own, *kept]), key=lambda obj: obj.born):
            if isinstance(obj, Instance) and obj in self._copied and obj.site and self._copies_differ(obj):
                blocker = Blocker(obj.site, "workers would get two copies of this object, one on import and one sent")
                self.plan.blockers.setdefault(str(obj.site.place), blocker)

    def _copies_differ(self, obj: Instance) -> bool:
        changed = any(event.time > self.placement.first_start for event in (*obj.changes, *obj.possible_changes))
        return changed or _has_identity(obj) or (self.facts.compares_identity and obj.kind != "tuple")


def _is_kept_by_name(obj: Obj) -> bool:
    """False for what a decorator put in a definition's place, whose state `_keep_state` does not look at."""
    return obj.qualname.isidentifier() if isinstance(obj, Definition) else not isinstance(obj, Instance)


def _has_identity(obj: Instance) -> bool:
    return obj.origin == "builtins.object" or (obj.cls is not None and obj.kind == "object" and not is_enum(obj.cls))
