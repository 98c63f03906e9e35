"""Iterates data loaders, in their workers if they have any."""

from __future__ import annotations

from collections import Counter
from functools import partial

from jupyter_spawnsafe.analysis.facts import Launch, Trail
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.values.abstract import UNKNOWN, Arguments, Obj, Site, Values, instances, union
from jupyter_spawnsafe.analysis.workers.processes import Processes, argument, roots_of, title_of
from jupyter_spawnsafe.libraries.schema import WHOLE

LOOKS_PER_PLACE = 2
"""How often one statement's use of one loader is played out, however many times its loops come by."""
DEEPEST_WRAPPING = 3
"""How deep in a library's objects and containers a loader is still found."""


class Loaders:
    def __init__(self, run: Interpreter, processes: Processes) -> None:
        self.run = run
        self.exist = False
        """Whether the program has made a loader yet."""
        self._processes = processes
        self._looks: Counter[object] = Counter()
        self._batches: dict[Launch, Values] = {}
        processes.starters["loader"] = self.batches

    def batches(self, launch: Launch, site: Site) -> Values:
        """Iterate a loader, and give its batches."""
        run, processes = self.run, self._processes
        run.impure(site)
        place = launch, site.node, run.statement
        self._looks[place] += 1
        if self._looks[place] > LOOKS_PER_PLACE:
            launch.starts.append(processes.use(launch, site))
            return self._batches.get(launch, UNKNOWN)

        indices = self._indices(launch, site)
        if launch.has_workers:
            processes.start(launch, roots_of(launch), site)
            if indices != UNKNOWN:
                processes.send(launch, [(Trail("an index", title_of(launch), "sampler"), indices)], "message", site)
            fetched = processes.work(launch, partial(self._fetch, launch, site), site)
        else:
            fetched = self._fetch(launch, site)
        # Collating makes new data, which is no part of the dataset.
        of_own_classes = tuple(obj for obj in instances(fetched) if obj.cls)
        self._batches[launch] = (*of_own_classes, run.new(site, launch.api.batch))
        return self._batches[launch]

    def iterate_within(self, values: Values, site: Site) -> None:
        """Iterate the loaders among these values and inside them, as a library that is given them will."""
        if not self.exist:
            return
        level = instances(values)
        seen: set[Obj] = set()
        for _ in range(DEEPEST_WRAPPING):
            seen.update(level)
            for obj in level:
                launch = self.run.facts.launch_of.get(obj)
                if launch and launch.api.kind == "loader" and not launch.api.starts_on:
                    self.batches(launch, site)
            wrappers = (obj for obj in level if not obj.launched_at and not obj.cls)
            inner = union(*(obj.targets("item", "retained", "attribute") for obj in wrappers))
            level = [obj for obj in instances(inner) if obj not in seen]

    def _indices(self, launch: Launch, site: Site) -> Values:
        """What the program's own samplers yield. They run in the parent."""
        samplers = union(*(argument(launch, name) for name in launch.api.samplers.split()))
        read = tuple(obj for obj in instances(samplers) if obj.cls or obj.kind != "object")
        return self.run.containers.elements(read, site)

    def _fetch(self, launch: Launch, site: Site) -> Values:
        run, api = self.run, launch.api
        run.calls.call(argument(launch, api.initializer), Arguments([UNKNOWN]), site)
        if api.sends == WHOLE:
            get_item = run.attributes.special(launch.owner, "__getitem__", site)
            return run.calls.call(get_item, Arguments([UNKNOWN]), site)
        datasets = union(*(argument(launch, name) for name in api.datasets.split()))
        items = run.containers.elements(datasets, site)
        if collate := argument(launch, api.collate):
            batch = run.containers.of(items, "list", site)
            return run.calls.call(collate, Arguments([(batch,)]), site) or items
        return items
