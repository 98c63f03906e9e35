"""Recognises the calls of worker APIs, and decides when their workers start."""

from __future__ import annotations

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.facts import Enabling, Launch, Remark, Trail
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.models.builtin_calls import COMPUTED_NAME
from jupyter_spawnsafe.analysis.models.handovers import holds_own_code, may_ask_for_workers
from jupyter_spawnsafe.analysis.models.library_methods import call_loader_hooks
from jupyter_spawnsafe.analysis.models.threads import run_target
from jupyter_spawnsafe.analysis.values.abstract import (
    UNKNOWN,
    Arguments,
    Class,
    Const,
    Instance,
    Obj,
    Site,
    Values,
    constants,
    present,
    strings,
    union,
)
from jupyter_spawnsafe.analysis.values.folding import truth
from jupyter_spawnsafe.analysis.workers import ranks
from jupyter_spawnsafe.analysis.workers.channels import Channels
from jupyter_spawnsafe.analysis.workers.delegates import as_lent, delegate
from jupyter_spawnsafe.analysis.workers.launch_settings import LaunchSettings, setting
from jupyter_spawnsafe.analysis.workers.loaders import Loaders
from jupyter_spawnsafe.analysis.workers.pickled import Roots
from jupyter_spawnsafe.analysis.workers.processes import Processes, argument, roots_of, title_of
from jupyter_spawnsafe.analysis.workers.tasks import Tasks
from jupyter_spawnsafe.libraries.any_library import PROXY, UNKNOWN_LIBRARY, WORKER_COUNT_KEYWORDS
from jupyter_spawnsafe.libraries.dotted import package_of, short
from jupyter_spawnsafe.libraries.schema import POOL, WHOLE, DelayedCalls, Refused, WorkerApi

_REFUSED_KINDS = {"pool": POOL, "manager": Refused("a manager", reducers_send=True)}
_METHODS_WITHOUT_PROXY = ("shutdown", "join", "connect", "__enter__", "__exit__")


class Launches:
    """The models' `WorkerCalls`. Each public method gives nothing if the call has nothing to do with workers."""

    def __init__(self, run: Interpreter, processes: Processes, loaders: Loaders, channels: Channels) -> None:
        self.run = run
        self._processes = processes
        self._loaders = loaders
        self._channels = channels
        self._tasks = Tasks(run, processes)
        self._settings = LaunchSettings(run)

    def function(self, name: str, arguments: Arguments, site: Site) -> Values:
        run = self.run
        if api := libraries.find_api(name):
            if api.kind == "delegate":
                self._delegate(api, name, (), arguments, site)
                return ()
            if not api.side_effect_of:
                return self._launch(api, run.new(site, name), arguments, site)
            keyword, text = api.side_effect_of
            if text in strings(arguments.keywords.get(keyword, ())):
                self._launch(api, run.new(site, name), Arguments(), site)
        elif name in libraries.LIKE_MULTIPROCESSING:
            return self._multiprocessing_function(name, arguments, site)
        elif name == "jupyter_spawnsafe.enable":
            saves = bool(truth(arguments.keywords.get("saves", ())))
            run.facts.enablings.append(Enabling(site, saves))
        else:
            self._other_function(name, arguments, site)
        return ()

    def initialize(self, made: Instance, arguments: Arguments, site: Site) -> bool:
        """Set up an instance if its class derives from a worker API, and say whether it does."""
        api = _base_api(made.cls) if made.cls else None
        if api and not made.launched_at:
            self._launch(api, made, arguments, site)
        return api is not None

    def method(self, obj: Obj, name: str, arguments: Arguments, site: Site) -> Values:
        if isinstance(obj, Class) and name == "register" and _base_api(obj):
            return self._register(obj, arguments)
        if isinstance(obj, Instance) and obj.cls and name in ("start", "__enter__"):
            self.initialize(obj, Arguments(), site)  # Its `__init__` may not have called the base class's.
        if launch := self.run.facts.launch_of.get(obj):
            return self._method_of_launch(launch, name, arguments, site)
        return self._method_that_launches(obj, name, arguments, site)

    def call_object(self, callee: Instance, arguments: Arguments, site: Site) -> Values:
        containers = self.run.containers
        for row in libraries.DELAYED_CALLS:
            if short(callee.origin) == row.wrapper:
                task = [callee.retained.everything(), *arguments.positional]
                by_keyword = union(*arguments.keywords.values(), arguments.star_args)
                return (containers.sequence(task, "tuple", site, by_keyword),)
            if short(callee.origin) == row.runner and callee.attrs.get(row.worker_count) != self.run.const(1):
                backends = callee.attrs.get(row.backend) or self._settings.defaults.get(row.runner, ())
                for backend in _may_name(backends, row):
                    if api := row.apis.get(backend):
                        owner = self.run.new(site)
                        return self._launch(api, owner, Arguments([containers.elements(arguments.at(0), site)]), site)
        return ()

    def iterate(self, obj: Instance, site: Site) -> Values:
        launch = self.run.facts.launch_of.get(obj)
        if launch and launch.api.kind == "loader":
            return self._loaders.batches(launch, site)
        return ()

    def _multiprocessing_function(self, name: str, arguments: Arguments, site: Site) -> Values:
        owner, _, last = name.rpartition(".")
        if last == "get_context":
            return self._settings.get_context(owner, arguments, site)
        if last == "set_start_method":
            return self._settings.set_start_method(arguments, site)
        if last == "register" and owner.endswith("Manager"):
            return self._register(self.run.external(owner)[0], arguments)
        return ()

    def _other_function(self, name: str, arguments: Arguments, site: Site) -> None:
        run = self.run
        for row in libraries.DELAYED_CALLS:
            if short(name) in row.configurers.split():
                run.heap.write(self._settings.defaults, row.runner, arguments.at(0, row.backend))
                return
        self._note_shared_backend(name, arguments.everything(), site)
        if _asks_for_workers(arguments) and name not in libraries.NO_STOCK_WORKERS:
            self._launch(UNKNOWN_LIBRARY, run.new(site, name), arguments, site)
            message = f"`{package_of(name)}` is asked for workers, and what it sends them is not seen"
            run.facts.remark(Remark("unseen-workers", site, message))

    def _method_of_launch(self, launch: Launch, name: str, arguments: Arguments, site: Site) -> Values:
        kind = launch.api.kind
        if name in launch.api.task_methods:
            return self._tasks.submit(launch, name, arguments, site)
        if name == COMPUTED_NAME and kind == "pool":
            self.run.facts.remark(Remark("unseen-workers", site, "this method of a pool is chosen by a computed name"))
        if kind == "channel":
            return self._channels.method(launch, name, arguments, site)
        if kind == "manager":
            return self._method_of_manager(launch, name, arguments, site)
        if kind == "process" and name == "join":
            self._processes.lifetimes.waited()
        if kind == "process" and name == "run":
            return run_target(self.run, launch.owner, site)
        if name in launch.api.starts_on.split():
            self.run.impure(site)
            if kind == "process":
                self._processes.run_process(launch, site)
            elif kind == "ranks":
                self._start_ranks(launch, arguments, site)
            else:
                self._start_trainer(launch, arguments, site)
            return UNKNOWN
        if kind == "loader" and name == "__iter__":
            return (self.run.containers.of(self._loaders.batches(launch, site), "iterator", site),)
        return ()

    def _method_of_manager(self, launch: Launch, name: str, arguments: Arguments, site: Site) -> Values:
        run, manager = self.run, launch.owner
        if name in launch.api.starts_on.split() or (name == "__enter__" and not launch.starts):
            run.impure(site)
            classes = manager.cls.lineage if manager.cls else run.external(manager.origin)
            registered = union((classes[0],), *(cls.retained.everything() for cls in classes))
            roots = [(Trail("its class and registry"), registered), (Trail("initializer"), arguments.everything())]
            self._processes.start(launch, roots, site)
            return (manager,)
        if name in _METHODS_WITHOUT_PROXY:
            return ()
        proxy = run.new(site, "multiprocessing.managers.proxy")
        self._launch(PROXY, proxy, Arguments(), site)
        self._channels.post(run.facts.launch_of[proxy], arguments.everything(), site)
        return (proxy,)

    def _method_that_launches(self, obj: Obj, name: str, arguments: Arguments, site: Site) -> Values:
        run = self.run
        origin = obj.origin if isinstance(obj, Instance) else ""
        self._note_shared_backend(origin, (obj, *arguments.everything()), site)
        if api := libraries.find_method_api(origin, name, arguments.keywords):
            # It is still a method of its object, and its result is what that would give.
            if api.kind == "delegate":
                self._delegate(api, f"{package_of(origin)}.{name}", (obj,), arguments, site)
            else:
                self._launch(api, run.new(site), arguments, site)
        elif isinstance(obj, Instance):
            api = libraries.find_api(f"{package_of(obj.origin)}.{name}")
            if api and api.is_also_method:
                made = run.new(site, obj.origin)
                run.heap.write(made.retained, "", (obj,))
                return self._launch(api, made, arguments, site)
            if origin and _asks_for_workers(arguments) and origin not in libraries.NO_STOCK_WORKERS:
                message = f"`{package_of(origin)}` is asked for workers, and what it sends them is not seen"
                run.facts.remark(Remark("unseen-workers", site, message))
        return ()

    def _note_shared_backend(self, name: str, given: Values, site: Site) -> None:
        """Report code that goes to a library which runs it on the program's chosen backend, by stock pickle."""
        for row in libraries.DELAYED_CALLS:
            backends = present(self._settings.defaults.get(row.runner, ()))
            if not backends or row.apis.keys().isdisjoint(_may_name(backends, row)):
                continue
            if package_of(row.runner) in libraries.USES_STATE_OF.get(package_of(name), ()) and holds_own_code(given):
                message = f"`{package_of(name)}` may send this program's code to the workers of the chosen backend"
                self.run.facts.remark(Remark("unseen-workers", site, message))

    def _delegate(self, api: WorkerApi, name: str, receiver: Values, arguments: Arguments, site: Site) -> None:
        given = dict(zip(api.parameters.split(), arguments.positional, strict=False)) | arguments.keywords
        if receiver:
            given[WHOLE] = receiver
        api = as_lent(self.run, api, given)
        launch = self._settings.launch(api, self.run.new(site, name), given, arguments, site)
        delegate(self.run, self._processes, launch, given, site)
        if launch.starts:
            self.run.facts.launches.append(launch)

    def _launch(self, api: WorkerApi, owner: Instance, arguments: Arguments, site: Site) -> Values:
        """Record a call of a worker API, do what it does at once, and give its result."""
        run = self.run
        names = api.parameters.split()
        given = dict(zip(names, arguments.positional, strict=False)) | arguments.keywords
        if starred := union(arguments.star_args, arguments.star_kwargs):
            for name in api.sends.split():
                given.setdefault(name, starred)
        given.pop(WHOLE, None)
        run.heap.write_all(owner.attrs, given)
        if surplus := union(*arguments.positional[len(names) :]):
            run.heap.add(owner.retained, "", surplus)
        owner.launched_at = site
        owner.refused = _REFUSED_KINDS.get(api.kind)
        launch = self._settings.launch(api, owner, given, arguments, site)
        run.facts.launches.append(launch)
        run.facts.launch_of[owner] = launch
        launch.is_blind = run.is_blind
        if api.other_workers and may_ask_for_workers(setting(given, api.other_workers)):
            message = f"`{api.other_workers}` starts workers, whose tasks are not seen"
            run.facts.remark(Remark("unseen-workers", site, message))
        return self._begin(launch, arguments, site)

    def _begin(self, launch: Launch, arguments: Arguments, site: Site) -> Values:
        api, owner = launch.api, launch.owner
        if api.kind == "save":
            self._processes.send(launch, roots_of(launch), "save", site)
            return UNKNOWN
        if api.kind == "map":
            return self._tasks.map(launch, arguments, site)
        if api.has_two_ends:
            return (self.run.containers.sequence([(owner,), (owner,)], "tuple", site),)
        if api.kind == "call":
            self._call_in_workers(launch, site)
        elif api.kind == "pool" and not api.starts_with_tasks:
            self._tasks.start(launch, site)
        elif api.kind == "manager" and not api.starts_on:
            self._processes.start(launch, [], site)
        elif api.kind == "loader":
            self._loaders.exist = True
        return (owner,)

    def _call_in_workers(self, launch: Launch, site: Site) -> None:
        """Each worker calls the function with its own number, and then the arguments."""
        run = self.run
        self._processes.start(launch, roots_of(launch), site)
        given = Arguments([UNKNOWN])
        if arguments := argument(launch, launch.api.arguments):
            run.containers.spread(arguments, given, site)
        function = argument(launch, launch.api.function)
        self._processes.work(launch, lambda: run.calls.call(function, given, site), site, returns=False)

    def _start_ranks(self, launch: Launch, arguments: Arguments, site: Site) -> None:
        if launch.has_workers and not arguments.everything():
            ranks.note_nothing_to_run(self.run, launch, site)
            return
        title = title_of(launch)
        each: list[tuple[int | str, Values]] = [*enumerate(arguments.positional), *arguments.keywords.items()]
        roots: Roots = [(Trail(arguments.name_of(key) or "argument", title), values) for key, values in each]
        roots.append((Trail(title), (launch.owner,)))
        self._processes.start(launch, roots, site)
        call_loader_hooks(self.run, arguments.everything(), site)
        self.run.observer.handed_over(arguments.everything(), site)
        self.run.observer.trains(site)

    def _start_trainer(self, launch: Launch, arguments: Arguments, site: Site) -> None:
        """A loader with `starts_on` is a trainer, which makes and iterates the real loaders."""
        if names := launch.api.later_datasets.split():
            by_keyword = (arguments.keywords.get(name, ()) for name in names[1:])
            if datasets := arguments.at(0, names[0]) or union(*by_keyword):
                self.run.heap.add(launch.owner.attrs, names[0], datasets)
        call_loader_hooks(self.run, (launch.owner,), site)
        self._loaders.batches(launch, site)
        self.run.observer.trains(site)

    def _register(self, manager: Obj, arguments: Arguments) -> Values:
        self.run.heap.add(manager.retained, ".register(callable)", arguments.at(1, "callable"))
        return UNKNOWN


def _may_name(backends: Values, row: DelayedCalls) -> list[str]:
    """The backends that an argument may name. One that is computed may be any."""
    if backends and constants(backends) is None:
        return list(row.apis)
    return strings(backends)


def _base_api(cls: Class) -> WorkerApi | None:
    for base in cls.library_bases:
        api = libraries.find_api(base)
        if api and not api.side_effect_of and api.kind != "delegate":
            return api
    return None


def _asks_for_workers(arguments: Arguments) -> bool:
    """Whether a keyword that is named like a worker count may be more than 1."""
    counts = union(*(arguments.keywords.get(keyword, ()) for keyword in WORKER_COUNT_KEYWORDS))
    return any(not isinstance(obj, Const) or obj.value not in (None, 0, 1) for obj in present(counts))
