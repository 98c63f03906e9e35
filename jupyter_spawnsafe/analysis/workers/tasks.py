"""Plays out what workers are sent, what they do with it, and what they send back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.facts import Launch, Way
from jupyter_spawnsafe.analysis.values.abstract import (
    REST,
    UNKNOWN,
    Arguments,
    Event,
    Function,
    Instance,
    Site,
    Values,
    instances,
    present,
    union,
)
from jupyter_spawnsafe.analysis.workers.executed import Reach
from jupyter_spawnsafe.analysis.workers.pickled import Packing, Roots
from jupyter_spawnsafe.libraries import worker_apis as apis
from jupyter_spawnsafe.libraries.knowledge import last_of

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

LOOKS_PER_PLACE = 2
"""How often one statement's use of one loader is played out, however many times its loops come by."""


class Tasks:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self.used: list[Launch] = []
        self.raised: list[Values] = []
        self.in_place_writes: list[tuple[Event, Launch | None, Values]] = []
        self.training: list[tuple[Event, Launch | None]] = []
        self._looks: Counter[object] = Counter()
        self._batches: dict[Launch, Values] = {}
        self._working: set[Launch] = set()

    def written_in_place(self, values: Values, site: Site) -> None:
        self.in_place_writes.append((self.run.event(site), self.run.worker, values))

    def trains(self, site: Site) -> None:
        self.training.append((self.run.event(site), self.run.worker))

    def begin(self, launch: Launch, arguments: Arguments, site: Site) -> Values:
        """Do what making the object does at once, and give the call's result."""
        run, api, owner = self.run, launch.api, launch.owner
        if api.kind == "save":
            self.send(launch, self._roots(launch), "save", site)
            return UNKNOWN
        if api.kind == "map":
            return self._map(launch, arguments, site)
        if api.kind == "call":
            self.start(launch, self._roots(launch), site)
            given = Arguments([UNKNOWN])
            run.containers.spread(
                self._argument(launch, "args") or (run.containers.of((), "tuple", site),), given, site
            )
            self.work(launch, lambda: run.calls.call(self._argument(launch, "fn"), given, site), site, returns=False)
        elif (api.kind == "pool" and not api.on_demand) or (api.kind == "manager" and not api.starts_on):
            self.start(launch, self._roots(launch) if api.kind == "pool" else [], site)
            if api.kind == "pool" and self._argument(launch, "initializer"):
                self.work(launch, lambda: self._try_initializer(launch, site), site, returns=False)
        elif api.names == "Pipe":
            return (run.containers.sequence([(owner,), (owner,)], "tuple", site),)
        return (owner,)

    def start(self, launch: Launch, roots: Roots, site: Site) -> None:
        launch.starts.append(self._use(launch, site))
        for setup in union(self._argument(launch, "initializer"), self._argument(launch, "worker_init_fn")):
            if isinstance(setup, Function):
                launch.initializes |= setup.scope.global_writes.keys() - setup.scope.global_reads.keys()
        if launch.spawns:
            self.send(launch, roots, "start", site)

    def send(self, launch: Launch, roots: Roots, way: Way, site: Site) -> None:
        packing = Packing(self.run, launch, way, site)
        for crossing in packing.walk(roots):
            key = crossing.site.node, crossing.fault, crossing.direct, launch, way
            self.run.facts.crossings.setdefault(key, crossing)
        if way == "save":
            saved = sorted(instances(packing.seen), key=lambda obj: obj.born)
            self.run.facts.out_of_sight |= {obj.cls: None for obj in saved if obj.cls and not obj.origin}
        if way in ("start", "message"):
            (self.run.facts.pickled if way == "start" else self.run.facts.in_messages).update(packing.seen)
            channel = launch.api.kind == "channel"
            for receiver in (launch.readers or [launch]) if channel else [launch] if launch.spawns else []:
                Reach(self.run, receiver, site, all_methods=channel).follow(union(*(v for _, v in roots)), way)

    def work(self, launch: Launch, job: Callable[[], Values], site: Site, *, returns: bool = True) -> Values:
        """Run a job as a worker would. What it writes stays in the worker."""
        run = self.run
        if launch in self._working:
            return UNKNOWN
        self._working.add(launch)
        outer, launches, raised = (run.worker, run.guarded), len(run.facts.launches), len(self.raised)
        run.worker, run.guarded = launch, True
        with run.unrecorded(), run.heap.trial():
            results = job()
            if returns:
                self.send(
                    launch, [("the result", results), ("the exception", union(*self.raised[raised:]))], "result", site
                )
            run.workers.start_unused(launches)
        run.worker, run.guarded = outer
        self._working.discard(launch)
        return results or UNKNOWN

    def run_process(self, launch: Launch, site: Site) -> None:
        self.start(launch, self._roots(launch), site)
        self._rerun(launch, site)
        launch.owner.refusal = "a started process"
        self.run.lifetimes.started(launch)

    def run_target(self, owner: Instance, site: Site) -> Values:
        """The `run` of a Process or a Thread."""
        run, given = self.run, Arguments()
        if arguments := present(owner.attrs.get("args", ())):
            run.containers.spread(arguments, given, site)
        run.containers.spread_keywords(present(owner.attrs.get("kwargs", ())), given)
        return run.calls.call(present(owner.attrs.get("target", ())), given, site) or UNKNOWN

    def _rerun(self, launch: Launch, site: Site) -> None:
        self.work(launch, lambda: self.run.calls.method((launch.owner,), "run", Arguments(), site), site, returns=False)

    def batches(self, launch: Launch, site: Site) -> Values:
        """Iterate a loader."""
        run = self.run
        run.impure(site)
        place = launch, site.node, run.statement
        self._looks[place] += 1
        if self._looks[place] > LOOKS_PER_PLACE:
            launch.starts.append(self._use(launch, site))
            return self._batches.get(launch, UNKNOWN)

        def fetch() -> Values:
            run.calls.call(self._argument(launch, "worker_init_fn"), Arguments([UNKNOWN]), site)
            datasets = union(*(self._argument(launch, name) for name in ("dataset", "train_dataset", "eval_dataset")))
            if launch.api.sends == apis.WHOLE:
                return run.calls.call(
                    run.attributes.special(launch.owner, "__getitem__", site), Arguments([UNKNOWN]), site
                )
            items = run.containers.elements(datasets, site)
            if collate := self._argument(launch, "collate_fn") or self._argument(launch, "data_collator"):
                return run.calls.call(collate, Arguments([(run.containers.of(items, "list", site),)]), site) or items
            return items

        samplers = union(self._argument(launch, "sampler"), self._argument(launch, "batch_sampler"))
        indices = run.containers.elements(
            tuple(obj for obj in instances(samplers) if obj.cls or obj.kind != "object"), site
        )
        if launch.has_workers:
            self.start(launch, self._roots(launch), site)
            if indices != UNKNOWN:
                self.send(launch, [(f"{self._title(launch)}(sampler) -> an index", indices)], "message", site)
        fetched = self.work(launch, fetch, site) if launch.has_workers else fetch()
        # Collating makes new data, which is no part of the dataset.
        self._batches[launch] = union(
            tuple(obj for obj in instances(fetched) if obj.cls), (run.new(site, "torch.batch"),)
        )
        return self._batches[launch]

    def submit(self, launch: Launch, name: str, arguments: Arguments, site: Site) -> Values:
        run, method = self.run, apis.TASK_METHODS[name]
        containers, names = run.containers, method.parameters.split()
        run.impure(site)
        function, given = arguments.at(0, names[0]) or arguments.keywords.get("fn", ()), Arguments()
        if method.spread == "direct":
            given = arguments.after(1)
        elif method.spread == "tuple":
            if positional := arguments.at(1, "args"):
                containers.spread(positional, given, site)
            containers.spread_keywords(arguments.at(2, "kwds"), given)
        elif method.spread == "star":
            containers.spread(containers.elements(arguments.at(1, "iterable"), site), given, site)
        else:
            sources = arguments.positional[1:] if launch.api.on_demand else [arguments.at(1, "iterable")]
            given.positional = [containers.elements(source, site) for source in sources]
            given.rest = containers.elements(arguments.rest, site) if arguments.rest else ()
        if launch.api.on_demand:
            self.start(launch, self._roots(launch), site)
        results = self._task(launch, f"{self._title(launch)}.{name}", function, given, site, arguments.name_of(0))
        if name != "apply" and method.spread in ("each", "star"):
            results = (containers.of(results, "list", site),)
        if "callback" in names:
            run.calls.call(arguments.at(names.index("callback"), "callback"), Arguments([results]), site)
        if not method.deferred:
            return results
        pending = run.new(site, "concurrent.Future")
        run.heap.write(pending.attrs, "<result>", results)
        return (pending,)

    def _map(self, launch: Launch, arguments: Arguments, site: Site) -> Values:
        containers, first = self.run.containers, launch.api.sends.split()[0]
        if not launch.has_workers:
            return UNKNOWN
        self.start(launch, [], site)
        given = Arguments([containers.elements(source, site) for source in arguments.positional[1:]])
        given.more = self._argument(launch, "fn_kwargs")
        results = self._task(
            launch, self._title(launch), self._argument(launch, first), given, site, arguments.name_of(0)
        )
        return (containers.of(results, "list", site),)

    def _task(self, launch: Launch, title: str, function: Values, given: Arguments, site: Site, written: str) -> Values:
        run = self.run
        self._use(launch, site)
        roots = [
            (f"{title}(function) -> {written or 'function'}", _with_receivers(function)),
            (f"{title}(argument) -> argument", given.everything()),
        ]
        self.send(launch, roots, "message", site)

        def job() -> Values:
            self._initialize(launch, site)
            return run.calls.call(function, given, site)

        return self.work(launch, job, site)

    def _initialize(self, launch: Launch, site: Site) -> None:
        given = Arguments()
        if initargs := self._argument(launch, "initargs"):
            self.run.containers.spread(initargs, given, site)
        self.run.calls.call(self._argument(launch, "initializer"), given, site)

    def _try_initializer(self, launch: Launch, site: Site) -> Values:
        raised = len(self.raised)
        with self.run.unrecorded() as effects:
            self._initialize(launch, site)
        launch.setup_may_fail = effects.may_fail or (site if len(self.raised) > raised else None)
        return UNKNOWN

    def use_channel(self, launch: Launch, name: str, arguments: Arguments, site: Site) -> Values:
        run = self.run
        if name in apis.RECEIVING_METHODS:
            run.impure(site)
            run.lifetimes.waited()
            if run.worker and run.worker.api.kind == "process" and run.worker not in launch.readers:
                launch.readers.append(run.worker)
            return union(launch.owner.items.everything(), UNKNOWN)
        if name in apis.SENDING_METHODS or (launch.api is apis.PROXY and not name.startswith("__")):
            self.post(launch, arguments.everything(), site)
            return UNKNOWN
        return ()

    def post(self, launch: Launch, message: Values, site: Site) -> None:
        run = self.run
        run.impure(site)
        self._use(launch, site)
        # What a worker posts outlives that worker, so this write is not for the journal.
        launch.owner.items[REST] = union(launch.owner.items.everything(), message)
        self.send(launch, [(f"{self._title(launch)} message", message)], "message", site)
        for reader in launch.readers[-2:] if not run.worker else ():
            self._use(reader, site)
            self._rerun(reader, site)

    def _use(self, launch: Launch, site: Site) -> Event:
        event = self.run.event(site)
        launch.busy_until = event.time
        self.used.append(launch)
        return event

    def _argument(self, launch: Launch, name: str) -> Values:
        return present(launch.owner.attrs.get(name, ()))

    def _title(self, launch: Launch) -> str:
        return last_of(launch.owner.origin) or "map"

    def _roots(self, launch: Launch) -> Roots:
        title = launch.owner.origin if launch.api.kind == "save" else self._title(launch)
        if launch.api.sends == apis.WHOLE:
            return [(title, (launch.owner,))]
        return [
            (
                f"{title}({name}) -> {launch.written.get(name) or name}",
                _with_receivers(values) if "fn" in name else values,
            )
            for name in launch.api.sends.split()
            if (values := self._argument(launch, name))
        ]


def _with_receivers(functions: Values) -> Values:
    """A library's bound method, such as `model.predict`, takes its object along."""
    return union(functions, *(obj.part_of for obj in instances(functions) if obj.attribute))
