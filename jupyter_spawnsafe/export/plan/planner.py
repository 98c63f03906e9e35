"""Decides what workers need of the script: what is hoisted, lifted, renamed and sent, and what is in the way."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from jupyter_spawnsafe.analysis.facts import MODULE, Culprit, Facts, GlobalRead, Launch, StateChange
from jupyter_spawnsafe.analysis.facts.queries import is_reseeded, later_changes, parent_writes, values_ever
from jupyter_spawnsafe.analysis.values.abstract import (
    ABSENT,
    Class,
    Definition,
    Event,
    External,
    Function,
    Instance,
    Module,
    Obj,
    Site,
    is_enum,
)
from jupyter_spawnsafe.analysis.values.graph import changes_to, parts_of
from jupyter_spawnsafe.analysis.values.heap import history_of
from jupyter_spawnsafe.export.edits import Texts
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.blocks import Outline, outline
from jupyter_spawnsafe.export.plan.copies import unproved_copies
from jupyter_spawnsafe.export.plan.environment import variables_set_late
from jupyter_spawnsafe.export.plan.hoisting import binds_only_here, hoist_what_belongs
from jupyter_spawnsafe.export.plan.imports import unproved_imports
from jupyter_spawnsafe.export.plan.lift.lifter import Lifter
from jupyter_spawnsafe.export.plan.lift.script_home import ScriptHome
from jupyter_spawnsafe.export.plan.looks import telling_looks
from jupyter_spawnsafe.export.plan.placement import Placement
from jupyter_spawnsafe.export.plan.risks import find_risks, starts_one_by_one
from jupyter_spawnsafe.export.plan.state import changes_that_matter, generators_used, is_preempted, reason_for
from jupyter_spawnsafe.export.script_names import ScriptNames
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, ImportNode
from jupyter_spawnsafe.syntax.tree import all_nodes
from jupyter_spawnsafe.translate.result import Translation


@dataclass
class Plan:
    """All that the writer needs to arrange a script, and what it should tell the user."""

    texts: Texts
    names: ScriptNames
    outline: Outline
    placement: Placement
    lifter: Lifter
    captures_modules: bool = False
    """Whether a lifted function takes a module along."""
    sent: list[GlobalRead] = field(default_factory=list)
    """The globals that the script sends to each worker that it starts."""
    sent_attributes: list[GlobalRead] = field(default_factory=list)
    """The attributes of its classes that it sends, each named `Class.attribute`."""
    sent_generators: dict[str, None] = field(default_factory=dict)
    """The packages whose random generator's state it sends."""
    blockers: dict[object, Blocker] = field(default_factory=dict)
    """Why it cannot stand alone, by place."""
    failing_saves: dict[str, None] = field(default_factory=dict)
    """The saves that will fail, unless the reducers are on for saves."""
    unsendable: dict[str, None] = field(default_factory=dict)
    """What workers are sent or read, and the reducers cannot send either."""

    @property
    def sends_modules(self) -> bool:
        """Whether a module may be pickled. Any value of a sent global counts, since a hoisted import binds early."""
        facts = self.placement.facts
        values = (obj for read in self.sent for obj in values_ever(facts, read.name))
        return self.captures_modules or any(isinstance(obj, External | Module) for obj in values)


def _begin(translation: Translation, facts: Facts) -> Plan:
    texts, names = Texts(), ScriptNames(translation, facts)
    blocks = outline(translation, texts)
    placement = Placement(facts, blocks)
    hoist_what_belongs(placement)
    return Plan(texts, names, blocks, placement, Lifter(ScriptHome(placement, texts, names)))


def plan_with_reducers(translation: Translation, facts: Facts) -> Plan:
    """Plan a script whose workers get everything from the reducers. Only what can move at no risk is moved."""
    plan = _begin(translation, facts)
    culprits: dict[ast.AST, Definition] = {}
    for culprit in facts.culprits.values():
        if culprit.direct and culprit.kind in ("lambda", "local-function") and isinstance(culprit.obj, Definition):
            culprits.setdefault(culprit.site.node, culprit.obj)
    # A lambda that is sent to running workers carries the globals that they lack. A named function does not.
    in_messages = {
        culprit.site.node for culprit in facts.culprits.values() if culprit.transfer in ("message", "result")
    }
    for node, definition in culprits.items():
        with suppress(Blocker):
            if node not in in_messages:
                plan.lifter.lift(definition.site)
    return plan


def plan_standalone(translation: Translation, facts: Facts) -> Plan:
    return _Planner(_begin(translation, facts), facts).finish()


class _Planner:
    def __init__(self, plan: Plan, facts: Facts) -> None:
        self.plan, self.facts, self.placement = plan, facts, plan.placement
        self._repaired: set[tuple[ast.AST, bool]] = set()
        self._spawns = facts.spawns
        self._workers_nest = any(start.in_worker for start in facts.starts)
        self._copied = dict(facts.pickled)
        """All that workers get as a copy: with their start, or as a sent global."""

    def finish(self) -> Plan:
        facts, plan = self.facts, self.plan
        for culprit in facts.culprits.values():
            if self._spawns or culprit.kind != "definition":
                self._repair(culprit)
        for change, launch in (*changes_that_matter(facts), *facts.lost_state.items()):
            with self._proving(reason_for(change), change.event.site):
                self._give_state(change, launch)
        if self._spawns:
            for definition in facts.worker_definitions:
                with self._proving("workers need this definition as the parent has it"):
                    self._keep_state(definition)
            for read in facts.reads.values():
                self._provide(read)
        self._check_identities()
        plan.captures_modules |= any(map(self._may_be_module, self._copied))
        plan.sent.sort(key=lambda read: (not read.needed_to_unpickle, facts.writes[read.name][0].time))
        for blocker in find_risks(facts, [*plan.sent, *plan.sent_attributes]):
            plan.blockers.setdefault((_line_of(blocker.site), blocker.reason), blocker)
        of_copies = (*unproved_copies(facts, self._copied), *telling_looks(facts, self._copied))
        for blocker in (*of_copies, *unproved_imports(self.placement), *variables_set_late(facts)):
            self._block(blocker)
        return plan

    @contextmanager
    def _proving(self, need: str, site: Site | None = None) -> Iterator[None]:
        """Collect the blocker of a proof that fails. With a `site`, the need alone is reported, at that site."""
        try:
            yield
        except Blocker as failure:
            if site:
                self._block(Blocker(site, need))
            else:
                self._block(Blocker(failure.site, f"{failure.reason} ({need})"))

    def _block(self, blocker: Blocker) -> None:
        """Keep the first blocker of each line."""
        self.plan.blockers.setdefault(_line_of(blocker.site), blocker)

    def _repair(self, culprit: Culprit) -> None:
        is_save = culprit.transfer == "save"
        if (culprit.site.node, is_save) in self._repaired:
            return
        self._repaired.add((culprit.site.node, is_save))
        if is_save:
            self._repair_save(culprit)
            return
        subject = "it"
        if isinstance(culprit.obj, Definition) and culprit.kind != "lambda":
            subject = f"`{culprit.obj.qualname.rpartition('.')[2]}`"
        self._note_if_unsendable(culprit)
        with self._proving(f"{subject} goes to {culprit.launch.api.title}"):
            self._make_picklable(culprit)

    def _repair_save(self, culprit: Culprit) -> None:
        """A save fails under fork too, so one that cannot be repaired is a warning and no blocker."""
        try:
            self._make_picklable(culprit)
        except Blocker:
            advice = "save `state_dict()`, or call `jupyter_spawnsafe.enable(saves=True)`"
            caution = f"{culprit.sent_at.place}: this cannot pickle {culprit.refused.noun}; {advice}"
            self.plan.failing_saves[caution] = None

    def _note_if_unsendable(self, culprit: Culprit) -> None:
        if not culprit.refused.reducers_send:
            noun, receiver = culprit.refused.noun, culprit.launch.api.title
            caution = f"{culprit.site.place}: this is {noun}, and not even the reducers can send it to {receiver}"
            self.plan.unsendable[caution] = None

    def _make_picklable(self, culprit: Culprit) -> None:
        obj = culprit.obj
        if culprit.refused is MODULE and not culprit.direct and self._imports_whole(obj):
            self.plan.captures_modules = True
            return
        if culprit.kind == "object" or not isinstance(obj, Definition):
            raise Blocker(culprit.site, f"pickle refuses {culprit.refused.noun}")
        if culprit.kind in ("definition", "shadowed"):
            self._hoist_definition(obj, culprit)
            return
        self.plan.lifter.lift(obj.site)

    def _may_be_module(self, obj: Obj) -> bool:
        """Whether it is a library's name that `from ... import` may have bound to a module."""
        facts = self.facts
        return isinstance(obj, External) and obj.name in facts.namespaces and obj.name not in facts.library_modules

    def _imports_whole(self, module: Obj) -> bool:
        """Whether importing a module by its name gives all that the program uses of it: no submodule was added."""
        return isinstance(module, External) and not any(
            name.startswith(f"{module.name}.") for name in self.facts.library_modules
        )

    def _hoist_definition(self, definition: Definition, culprit: Culprit) -> None:
        """Make a worker find the definition under the name by which it is pickled."""
        facts, home = self.facts, definition.qualname.partition(".")[0]
        if definition.module is not facts.main:
            raise Blocker(culprit.site, "its module has since been given another of that name")
        history = history_of(facts.main.attrs, home)
        bound_at = next((time for time, values in history if definition in parts_of(values)), None)
        events = [event for event in facts.writes.get(home, ()) if bound_at and event.time < bound_at]
        if not events:
            raise Blocker(culprit.site, f"`{home}` names something else, such as its decorator's wrapper")
        provider = self.placement.provider(events[-1])
        assert isinstance(provider, ast.stmt)
        if not isinstance(provider, DefinitionNode) and not binds_only_here(self.placement, home, provider):
            provider = events[-1].site.node
            if not isinstance(provider, DefinitionNode) or provider not in self.plan.outline.owner:
                raise Blocker(culprit.site, f"`{home}` has several meanings")
        if culprit.kind == "shadowed" and not self.placement.is_versioned(provider):
            raise Blocker(culprit.site, f"`{home}` names something else, such as its decorator's wrapper")
        self.placement.demand(provider)

    def _give_state(self, change: StateChange, launch: Launch) -> None:
        """Send workers a generator's state, or let them repeat the statement that sets some other."""
        if change.kind == "seed":
            self._send_generators(change.event.site)
            return
        node = self.placement.provider(change.event)
        if change.kind == "unknown" or not self.placement.is_setting(node) or is_preempted(self.facts, change):
            raise Blocker(change.event.site, "it is not a setting that can be repeated")
        given = [obj for name in self.facts.effects[node].reads for obj in values_ever(self.facts, name)]
        if any(isinstance(obj, Function) for obj in parts_of(given)):
            raise Blocker(change.event.site, "the library may call this code in workers, where it is not followed")
        self.placement.demand(node)

    def _send_generators(self, site: Site) -> None:
        for launch in self.facts.launches:
            if launch.differs_from_fork and not is_reseeded(launch):
                if launch.api.by_value or (starts_one_by_one(launch) and len(launch.starts) > 1):
                    raise Blocker(site, "these workers would not get the generators as forked ones do")
                self.plan.sent_generators |= dict.fromkeys(generators_used(self.facts, launch))

    def _keep_state(self, definition: Definition) -> None:
        """Let workers repeat what is done to a top-level function or class after its definition."""
        if not definition.qualname.isidentifier():
            return
        for event in changes_to((definition,)):
            # What a worker changes stays there under fork too, unless it starts workers of its own.
            if event.in_worker and not self._workers_nest:
                continue
            if not event.in_worker and self._is_part_of_defining(event, definition):
                continue
            try:
                self._hoist_change(event)
            except Blocker:
                if not (isinstance(definition, Class) and self._can_send_attributes(definition)):
                    verb = "changes" if event.statement else "may change"
                    raise Blocker(event.site, f"this {verb} `{definition.qualname}` after it is defined") from None
                for read in self.facts.class_attributes[definition].values():
                    self.plan.sent_attributes.append(read)
                    self._send(read)
                return

    def _can_send_attributes(self, cls: Class) -> bool:
        """Whether all that happens to a class is that data is assigned to named attributes, or changed in them."""
        reads = self.facts.class_attributes.get(cls)
        if not reads or cls.escape or cls.retained or cls.metaclass or is_enum(cls) or None in cls.assigned:
            return False
        if not self.placement.is_hoisted(cls.site.node) or not self.placement.is_settled(cls.qualname):
            return False
        if any(ABSENT in values for values in cls.assigned.values()):
            return False
        # An executor's later workers would get later values, and `vars(cls)` may be written unseen.
        grows = any(starts_one_by_one(launch) and len(launch.starts) > 1 for launch in self.facts.launches)
        if grows or not all(isinstance(event.site.node, ast.Attribute | ast.Call) for event in cls.changes):
            return False
        methods = [obj for obj in cls.attrs.everything() if isinstance(obj, Function)]
        sends_code = any(isinstance(obj, Function) for read in reads.values() for obj in read.values)
        return not sends_code and not changes_to(methods)

    def _hoist_change(self, event: Event) -> None:
        """Hoist a plain assignment, or another definition that makes the change as it is made, as in a registry."""
        provider = self.placement.provider(event)
        if event.in_worker or not (isinstance(provider, DefinitionNode) or event.site.node in all_nodes(provider)):
            raise Blocker(event.site, "it is the program's work")
        self.placement.demand(provider)

    def _is_part_of_defining(self, event: Event, definition: Definition) -> bool:
        """Whether the statement that made the definition also made this change."""
        if not event.statement or event.statement.node not in self.facts.effects:
            return False
        effects = self.facts.effects[event.statement.node]
        return effects.began < definition.allocated < effects.ended

    def _provide(self, read: GlobalRead) -> None:
        """Let importing the script give workers the global, or else send it."""
        writes = parent_writes(self.facts, read.name)
        if all(event.site.cell is self.facts.prelude for event in writes) or self._is_reproduced(read, writes):
            return
        self.plan.sent.append(read)
        self._send(read)

    def _send(self, read: GlobalRead) -> None:
        for obj, trail in read.copied.items():
            self._copied.setdefault(obj, (trail, read.site))
        is_global = read.name.isidentifier()
        for culprit in read.obstacles.values():
            if not (culprit.refused is MODULE and culprit.obj in read.values and is_global):
                self._note_if_unsendable(culprit)
                with self._proving(f"workers read it through the global `{read.name}`"):
                    self._make_picklable(culprit)

    def _is_reproduced(self, read: GlobalRead, writes: list[Event]) -> bool:
        """Whether importing the script gives a global the parent's value. It hoists what that needs, if it can."""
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
            has_import_effect = any(module.import_effect for module in self.facts.effects[provider].local_modules)
            if isinstance(provider, DefinitionNode | ImportNode) and not has_import_effect:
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
        """Block on an object that workers both make on import and are sent, if they could tell the copies apart."""
        sent = {read.name for read in self.plan.sent}
        sent_attributes = {read.name for read in self.plan.sent_attributes}
        own: list[Obj] = []
        for definition in self.facts.worker_definitions:
            if isinstance(definition, Class) and definition.qualname.isidentifier():
                for _, name, values in definition.edges("attribute", "retained"):
                    own += () if f"{definition.qualname}.{name}" in sent_attributes else values
            elif definition.qualname.isidentifier():
                own.append(definition)
        kept = [obj for name in self.facts.reads.keys() - sent for obj in values_ever(self.facts, name)]
        for obj in sorted(parts_of([*own, *kept]), key=lambda obj: obj.allocated):
            if isinstance(obj, Instance) and obj in self._copied and obj.site and self._copies_differ(obj):
                blocker = Blocker(obj.site, "workers would get two copies of this object, one on import and one sent")
                self._block(blocker)

    def _copies_differ(self, obj: Instance) -> bool:
        changed = any(event.time > self.placement.first_start for event in (*obj.changes, *obj.possible_changes))
        return changed or _has_identity(obj) or (bool(self.facts.identity_tests) and obj.kind != "tuple")


def _is_kept_by_name(obj: Obj) -> bool:
    """Whether `_keep_state` covers its state. It does not for what a decorator put in a definition's place."""
    return obj.qualname.isidentifier() if isinstance(obj, Definition) else not isinstance(obj, Instance)


def _has_identity(obj: Instance) -> bool:
    """Whether it may compare by identity, so that a copy is not equal to it."""
    if obj.origin == "builtins.object":
        return True
    return obj.cls is not None and obj.kind == "object" and not is_enum(obj.cls)


def _line_of(site: Site) -> tuple[str, int | None, int]:
    place = site.place
    return place.path, place.cell, place.line
