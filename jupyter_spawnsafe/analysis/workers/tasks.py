"""Plays out the tasks of pools, and of calls that map a function over workers."""

from __future__ import annotations

from functools import partial

from jupyter_spawnsafe.analysis.facts import Launch, Remark, Trail
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.models.threads import future_of
from jupyter_spawnsafe.analysis.values.abstract import UNKNOWN, Arguments, Instance, Site, Values, constants, union
from jupyter_spawnsafe.analysis.values.folding import truth
from jupyter_spawnsafe.analysis.workers.pickled import Roots
from jupyter_spawnsafe.analysis.workers.processes import (
    Processes,
    argument,
    note_initializer,
    roots_of,
    title_of,
    with_receivers,
)
from jupyter_spawnsafe.libraries.schema import TaskMethod


class Tasks:
    def __init__(self, run: Interpreter, processes: Processes) -> None:
        self.run = run
        self._processes = processes

    def start(self, launch: Launch, site: Site) -> None:
        """Start a pool that does not wait for tasks."""
        self._processes.start(launch, roots_of(launch), site)
        if argument(launch, launch.api.initializer):
            self._processes.work(launch, partial(self._try_initializer, launch, site), site, returns=False)

    def submit(self, launch: Launch, name: str, arguments: Arguments, site: Site) -> Values:
        """Call one of the API's `task_methods`."""
        run, method = self.run, launch.api.task_methods[name]
        run.impure(site)
        title = f"{title_of(launch)}.{name}"
        function = _parameter(method, arguments, method.parameters.split()[0])
        given = self._task_arguments(method, arguments, site)
        functions = [_function_root(title, function, arguments)]
        hooks: Values = ()
        for parameter in method.also_runs.split():
            if hook := _parameter(method, arguments, parameter):
                functions.append((Trail(arguments.name_of(parameter) or parameter, title, parameter), hook))
                hooks += hook
        for obj in hooks:
            note_initializer(launch, obj)

        job = partial(self._job, launch, hooks, function, given, site)
        if launch.has_workers:
            at_start = roots_of(launch)
            if method.functions_at_start:
                at_start, functions = [*at_start, *functions], []
            if launch.api.starts_with_tasks:
                self._processes.start(launch, at_start, site)
            self._send_task(launch, title, functions, given, site)
            results = self._processes.work(launch, job, site)
        else:
            results = job() or UNKNOWN

        if method.spread not in ("args", "direct"):
            results = (run.containers.of(results, "list", site),)
        run.calls.call(_parameter(method, arguments, "callback"), Arguments([results]), site)
        if method.deferred:
            return future_of(run, results, site)
        return results

    def map(self, launch: Launch, arguments: Arguments, site: Site) -> Values:
        """Call an API of the kind `map`."""
        containers, title = self.run.containers, title_of(launch)
        if not launch.has_workers:
            return UNKNOWN
        self._processes.start(launch, [], site)
        given = Arguments([containers.elements(source, site) for source in arguments.positional[1:]])
        given.star_kwargs = argument(launch, launch.api.keywords)
        function = argument(launch, launch.api.function)
        self._send_task(launch, title, [_function_root(title, function, arguments)], given, site)
        results = self._processes.work(launch, partial(self._job, launch, (), function, given, site), site)
        return (containers.of(results, "list", site),)

    def _task_arguments(self, method: TaskMethod, arguments: Arguments, site: Site) -> Arguments:
        """What the function gets in one task."""
        containers = self.run.containers
        names = method.parameters.split()
        given = Arguments()
        if method.spread == "direct":
            return arguments.after(1)
        if method.spread == "zipped":
            given.positional = [containers.elements(source, site) for source in arguments.positional[1:]]
            if arguments.star_args:
                given.star_args = containers.elements(arguments.star_args, site)
            return given
        second = arguments.at(1, names[1])
        if method.spread == "args":
            if second:
                containers.spread(second, given, site)
            containers.spread_keywords(arguments.at(2, names[2]), given)
            return given
        items = containers.elements(second, site)
        kinds = {obj.kind if isinstance(obj, Instance) else "object" for obj in items}
        if method.spread == "starred item":
            containers.spread(items, given, site)
        elif method.spread == "item":
            given.positional.append(items)
        elif kinds == {"dict"}:
            containers.spread_keywords(items, given)
        elif kinds.isdisjoint(("object", "dict")):
            containers.spread(items, given, site)
        else:  # An item of unknown type may be passed as it is, or be unpacked.
            given.star_args = union(items, containers.contents(items))
        return given

    def _send_task(self, launch: Launch, title: str, functions: Roots, given: Arguments, site: Site) -> None:
        self._processes.use(launch, site)
        if launch.spawns and self.run.statement and any(values == UNKNOWN for _, values in functions):
            self.run.facts.remark(Remark("unseen-workers", site, "it is not known what function these workers run"))
        roots = [*functions, (Trail("argument", title, "argument"), given.everything())]
        self._processes.send(launch, roots, "message", site)

    def _job(self, launch: Launch, hooks: Values, function: Values, given: Arguments, site: Site) -> Values:
        self._initialize(launch, site)
        leading = self._leading_arguments(launch, site)
        for hook in hooks:
            self.run.calls.call((hook,), Arguments(leading), site)
        return self.run.calls.call(function, given.prepend(*leading), site)

    def _leading_arguments(self, launch: Launch, site: Site) -> list[Values]:
        leading = []
        for parameter, value in launch.api.leading_arguments:
            setting = argument(launch, parameter)
            if value == "given":
                if setting and constants(setting) != [None]:
                    leading.append(setting)
            elif setting and truth(setting) is not False:
                leading.append(UNKNOWN if value == "number" else (self.run.new(site, kind="dict"),))
        return leading

    def _initialize(self, launch: Launch, site: Site) -> None:
        given = Arguments()
        if arguments := argument(launch, launch.api.initializer_arguments):
            self.run.containers.spread(arguments, given, site)
        self.run.calls.call(argument(launch, launch.api.initializer), given, site)

    def _try_initializer(self, launch: Launch, site: Site) -> Values:
        """Run the initializer to see whether it can raise."""
        raised_before = len(self._processes.raised)
        with self.run.unrecorded() as effects:
            self._initialize(launch, site)
        if effects.may_fail:
            launch.setup_risks.append(effects.may_fail)
        elif len(self._processes.raised) > raised_before:
            launch.setup_risks.append(site)
        return UNKNOWN


def _parameter(method: TaskMethod, arguments: Arguments, name: str) -> Values:
    names = method.parameters.split()
    if name not in names:
        return ()
    return arguments.at(names.index(name), name)


def _function_root(title: str, function: Values, arguments: Arguments) -> tuple[Trail, Values]:
    return Trail(arguments.name_of(0) or "function", title, "function"), with_receivers(function)
