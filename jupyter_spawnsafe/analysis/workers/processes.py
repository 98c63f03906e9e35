"""Plays out a worker's life: what it is sent, what it does with that, and what it sends back."""

from __future__ import annotations

from collections.abc import Callable

from jupyter_spawnsafe.analysis.facts import Launch, Remark, Trail, Transfer
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.values.abstract import (
    SOMETHING,
    UNKNOWN,
    Arguments,
    Event,
    Function,
    Site,
    Values,
    instances,
    present,
    union,
)
from jupyter_spawnsafe.analysis.workers.executed import WorkerCode
from jupyter_spawnsafe.analysis.workers.lifetimes import Lifetimes
from jupyter_spawnsafe.analysis.workers.pickled import PickleWalk, Roots
from jupyter_spawnsafe.libraries.dotted import last_of
from jupyter_spawnsafe.libraries.schema import WHOLE, Refused

_STARTED_PROCESS = Refused("a started process", reducers_send=True)


class Processes:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self.lifetimes = Lifetimes(run)
        self.used: list[Launch] = []
        """Every use of a launch so far, in order."""
        self.raised: list[Values] = []
        """Every exception so far, in order."""
        self.starters: dict[str, Callable[[Launch, Site], object]] = {"process": self.run_process}
        """For each kind of API that is made first and started later: how to start one."""
        self._working: set[Launch] = set()

    def use(self, launch: Launch, site: Site) -> Event:
        """Note that a launch's workers are at work now."""
        event = self.run.event(site)
        launch.busy_times.append(event.time)
        self.used.append(launch)
        return event

    def start(self, launch: Launch, roots: Roots, site: Site) -> None:
        launch.starts.append(self.use(launch, site))
        for initializer in argument(launch, launch.api.initializer):
            note_initializer(launch, initializer)
        if launch.spawns:
            self.send(launch, roots, "start", site)

    def send(self, launch: Launch, roots: Roots, transfer: Transfer, site: Site) -> None:
        """Pickle values, and find what the workers that get them may run and read."""
        facts = self.run.facts
        walk = PickleWalk(self.run, launch, transfer, site)
        for culprit in walk.culprits(roots):
            facts.culprits.setdefault((culprit.site.node, culprit.kind, culprit.direct, launch, transfer), culprit)
        if transfer == "result":
            return
        if transfer == "save":
            for obj in sorted(instances(walk.seen), key=lambda obj: obj.allocated):
                if obj.cls and not obj.origin:
                    facts.escaped_classes[obj.cls] = None
            facts.saved_functions.update({obj: None for obj in walk.seen if isinstance(obj, Function)})
            return
        if SOMETHING in walk.seen and (launch.is_blind or self.run.is_blind) and launch.spawns:
            message = "what is sent here may come from a caller that is not followed"
            facts.remark(Remark("handed-over", site, message))
        if transfer == "start":
            for copied, trail in walk.seen.items():
                facts.pickled.setdefault(copied, (trail, launch.made.site))
        else:
            facts.in_messages.update(walk.seen)
        sent = union(*(values for _, values in roots))
        if launch.api.kind == "channel":
            for reader in launch.readers or [launch]:
                WorkerCode(self.run, reader, site, transfer, all_methods=True).follow(sent)
        elif launch.spawns:
            WorkerCode(self.run, launch, site, transfer).follow(sent)

    def work(self, launch: Launch, job: Callable[[], Values], site: Site, *, returns: bool = True) -> Values:
        """Run a job as a worker would. What it writes stays in the worker."""
        run = self.run
        if launch in self._working:
            return UNKNOWN
        self._working.add(launch)
        outer = run.worker, run.guarded
        launches_before = len(run.facts.launches)
        raised_before = len(self.raised)
        run.worker, run.guarded = launch, True
        with run.unrecorded(), run.heap.trial():
            results = job()
            if returns:
                exceptions = union(*self.raised[raised_before:])
                roots = [(Trail("the result"), results), (Trail("the exception"), exceptions)]
                self.send(launch, roots, "result", site)
            self.start_unused(launches_before)
        run.worker, run.guarded = outer
        self._working.discard(launch)
        return results or UNKNOWN

    def run_process(self, launch: Launch, site: Site) -> None:
        self.start(launch, roots_of(launch), site)
        self.call_run(launch, site)
        launch.owner.refused = _STARTED_PROCESS
        self.lifetimes.started(launch)

    def call_run(self, launch: Launch, site: Site) -> None:
        """Call a Process's `run` method, in its worker."""
        self.work(launch, lambda: self.run.calls.method((launch.owner,), "run", Arguments(), site), site, returns=False)

    def start_unused(self, since: int) -> None:
        """Start the loaders and processes, from launch number `since` on, that we saw no use of: someone will."""
        run = self.run
        for launch in run.facts.launches[since:]:
            start = self.starters.get(launch.api.kind)
            if start and launch.has_workers and not launch.starts:
                outer, run.guarded = run.guarded, True
                run.renew_budget()
                start(launch, launch.made.site)
                run.guarded = outer


def argument(launch: Launch, name: str) -> Values:
    """What a worker API holds for one of its parameters. Nothing, for an empty name."""
    return present(launch.owner.attrs.get(name, ()))


def note_initializer(launch: Launch, function: object) -> None:
    if isinstance(function, Function):
        launch.initializes.update(function.scope.global_writes.keys() - function.scope.global_reads.keys())


def title_of(launch: Launch) -> str:
    """What a route calls it, such as `DataLoader`."""
    if launch.api.kind == "save":
        return launch.owner.origin
    return last_of(launch.owner.origin) or "map"


def roots_of(launch: Launch) -> Roots:
    """The arguments that the API pickles."""
    api, title = launch.api, title_of(launch)
    if api.sends == WHOLE:
        return [(Trail(title), (launch.owner,))]
    roots = []
    for name in api.sends.split():
        values = argument(launch, name)
        if name in (api.function, api.initializer, api.collate):
            values = with_receivers(values)
        if values:
            roots.append((Trail(launch.written.get(name) or name, title, name), values))
    return roots


def with_receivers(functions: Values) -> Values:
    """Add the object of each library's bound method, such as `model.predict`, since pickle takes it along."""
    return union(functions, *(obj.part_of for obj in instances(functions) if obj.attribute))
