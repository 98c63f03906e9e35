"""Recognises the calls of the worker table, and decides when their workers start."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.facts import Launch, Remark
from jupyter_spawnsafe.analysis.models.library_methods import call_hooks
from jupyter_spawnsafe.analysis.values.abstract import (
    ABSENT,
    REST,
    UNKNOWN,
    Arguments,
    Class,
    Const,
    External,
    Instance,
    Obj,
    Site,
    Slots,
    Values,
    constants,
    instances,
    present,
    strings,
    union,
)
from jupyter_spawnsafe.analysis.values.folding import truth, truth_of
from jupyter_spawnsafe.analysis.values.heap import UNSET
from jupyter_spawnsafe.libraries import worker_apis as apis
from jupyter_spawnsafe.libraries.knowledge import last_of, package_of, short
from jupyter_spawnsafe.libraries.worker_apis import WorkerApi, find_api

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

_FORK_CONTEXT = "<fork context>"
_UNSENDABLE = {"pool": "a pool of workers", "manager": "a manager"}
_MULTIPROCESSING = ("multiprocessing.", "torch.multiprocessing.", "multiprocess.")


class Workers:
    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self.tasks = run.tasks
        self._settings = Slots(0)
        self._has_loaders = False

    def function(self, name: str, arguments: Arguments, site: Site) -> Values:
        """The result of a library call that has to do with workers. Nothing, for any other."""
        run, last = self.run, last_of(name)
        if api := find_api(name):
            return self._launch(api, run.new(site, name), arguments, site)
        if name.startswith(_MULTIPROCESSING) and last in ("get_context", "set_start_method"):
            return self._start_method(name, arguments, site)
        if name.startswith(_MULTIPROCESSING) and name.endswith("Manager.register"):
            return self._register(run.external(name.removesuffix(".register"))[0], arguments)
        if name == "jupyter_spawnsafe.enable":
            run.facts.enables_reducers = site
            run.facts.reducers_save |= bool(truth(arguments.keywords.get("saves", ())))
        elif short(name) in ("joblib.parallel_backend", "joblib.parallel_config"):
            run.heap.write(self._settings, "joblib", arguments.at(0, "backend"))
        elif last in apis.FORK_ONLY_LAUNCHERS and arguments.at(2, "num_processes") != run.const(1):
            self._unusable(
                site, f"`{last}` needs fork to start several processes", certain=bool(arguments.at(2, "num_processes"))
            )
        elif short(name) == "monai.CacheDataset" and "processes" in strings(
            arguments.keywords.get("runtime_cache", ())
        ):
            self._launch(apis.CACHE_MANAGER, run.new(site, name), Arguments(), site)
        elif package_of(name) not in apis.NO_STOCK_WORKERS and not name.startswith(_MULTIPROCESSING):
            self._unknown_library(name, arguments, site)
        return ()

    def initialize(self, made: Instance, arguments: Arguments, site: Site) -> bool:
        """Set up an instance of a subclass of one of the table's classes."""
        api = next(filter(None, map(find_api, made.cls.library_bases if made.cls else ())), None)
        if api and not made.launch:
            self._launch(api, made, arguments, site)
        return bool(api)

    def method(self, obj: Obj, name: str, arguments: Arguments, site: Site) -> Values:
        if isinstance(obj, Class) and name == "register" and any(map(find_api, obj.library_bases)):
            return self._register(obj, arguments)
        if not isinstance(obj, Instance):
            return self._by_method_name(obj, name, arguments, site)
        if obj.cls and name in ("start", "__enter__"):
            self.initialize(obj, Arguments(), site)
        launch = obj.launch
        if not launch:
            return self._by_method_name(obj, name, arguments, site)
        kind = launch.api.kind
        if kind == "pool" and name in apis.TASK_METHODS:
            return self.tasks.submit(launch, name, arguments, site)
        if kind == "channel":
            return self.tasks.use_channel(launch, name, arguments, site)
        if kind == "process" and name == "join":
            self.run.lifetimes.waited()
        if kind == "process" and name == "run":
            return self.tasks.run_target(obj, site)
        if name in launch.api.starts_on.split() or (kind == "manager" and name == "__enter__" and not launch.starts):
            self._start_by_method(launch, arguments, site)
            return (obj,) if kind == "manager" else UNKNOWN
        if kind == "manager" and name not in ("shutdown", "join", "connect", "__enter__", "__exit__"):
            proxy = self._launch(apis.PROXY, self.run.new(site, "multiprocessing.managers.proxy"), Arguments(), site)
            self.tasks.post(self.run.facts.launches[-1], arguments.everything(), site)
            return proxy
        if kind == "loader" and name == "__iter__":
            return (self.run.containers.of(self.tasks.batches(launch, site), "iterator", site),)
        return ()

    def call_object(self, callee: Instance, arguments: Arguments, site: Site) -> Values:
        """joblib's `Parallel(...)(delayed(f)(x) for ...)`."""
        run = self.run
        if short(callee.origin) == "joblib.delayed":
            parts = [callee.held.everything(), *arguments.positional]
            return (run.containers.sequence(parts, "tuple", site, union(*arguments.keywords.values(), arguments.rest)),)
        if short(callee.origin) == "joblib.Parallel":
            backend = callee.attrs.get("backend") or self._settings.get("joblib", ())
            if "multiprocessing" in strings(backend) and callee.attrs.get("n_jobs") != run.const(1):
                return self._launch(
                    apis.JOBLIB, run.new(site), Arguments([run.containers.elements(arguments.at(0), site)]), site
                )
        return ()

    def hand_over(self, values: Values, site: Site) -> None:
        """A library has got hold of these: it will iterate the loaders among them."""
        level, seen = instances(values), set[Obj]()
        for _ in range(3 if self._has_loaders else 0):
            seen.update(level)
            for obj in level:
                if obj.launch and obj.launch.api.kind == "loader" and not obj.launch.api.starts_on:
                    self.tasks.batches(obj.launch, site)
            inner = (
                v
                for obj in level
                if not obj.launch and not obj.cls
                for s in (obj.items, obj.held, obj.attrs)
                for v in s.values()
            )
            level = [obj for obj in instances(union(*inner)) if obj not in seen]

    def assigned(self, target: Obj, values: Values, site: Site) -> None:
        if isinstance(target, Instance) and target.launch and target.launch.api is apis.PROXY and values != UNSET:
            self.tasks.post(target.launch, values, site)

    def start_unused(self, since: int) -> None:
        """Take it that loaders and processes which we saw no use of are started somewhere."""
        for launch in self.run.facts.launches[since:]:
            if not launch.starts and launch.has_workers and launch.api.kind in ("loader", "process"):
                outer, self.run.guarded = self.run.guarded, True
                self.run.renew_budget()
                if launch.api.kind == "loader":
                    self.tasks.batches(launch, launch.made.site)
                else:
                    self.tasks.run_process(launch, launch.made.site)
                self.run.guarded = outer

    @contextmanager
    def at_work(self) -> Iterator[Callable[[], None]]:
        """Around a loop. The workers that were used before the yielded function is called feed its whole body."""
        used, first = self.tasks.used, len(self.tasks.used)
        feeding: list[Launch] = []
        yield lambda: feeding.extend(used[first:])
        for launch in feeding:
            launch.busy_until = self.run.heap.tick()

    def _launch(self, api: WorkerApi, owner: Instance, arguments: Arguments, site: Site) -> Values:
        run, names = self.run, api.parameters.split()
        given = dict(zip(names, arguments.positional, strict=False)) | arguments.keywords
        for name in api.sends.split() if arguments.rest or arguments.more else ():
            given.setdefault(name, union(arguments.rest, arguments.more))
        given.pop(apis.WHOLE, None)
        for name, values in given.items():
            run.heap.write(owner.attrs, name, values)
        if extra := union(*arguments.positional[len(names) :]):
            run.heap.add(owner.held, "", extra)
        written = {name: arguments.name_of(index) or arguments.name_of(name) for index, name in enumerate(names)}
        launch = owner.launch = Launch(api, run.event(site), owner, written)
        owner.refusal = _UNSENDABLE.get(api.kind, "")
        self._count_workers(launch, given, arguments.more, site)
        self._choose_start_method(launch, given.get(api.context, ()), site)
        run.facts.launches.append(launch)
        self._has_loaders |= api.kind == "loader"
        return self.tasks.begin(launch, arguments, site)

    def _count_workers(self, launch: Launch, given: dict[str, Values], more: Values, site: Site) -> None:
        run, api = self.run, launch.api
        if api.count:
            name, _, attribute = api.count.partition(".")
            counts = given.get(name, UNSET)
            if attribute:
                counts = union(*(obj.attrs.get(attribute) or union(obj.attrs.get(REST, ()), UNSET) for obj in counts))
            if ABSENT in counts:
                counts = union(present(counts), more, run.const(int(api.starts_by_default)))
            launch.has_workers = truth(counts) is not False
            # In a function that nothing calls, an unknown count is only a parameter.
            launch.certain = all(truth_of(obj) or (truth_of(obj) is None and run.statement) for obj in counts)
        if api.only_if and truth(given.get(api.only_if, run.const(False))) is False:
            launch.has_workers = False
        if api.unless and truth(given.get(api.unless, run.const(False))):
            launch.has_workers = False
        if api is apis.UNKNOWN_LIBRARY:
            launch.certain = False
        if api.kind == "save" and given.get("pickle_module") not in (None, run.external("pickle")):
            launch.api = replace(api, by_value=True)

    def _choose_start_method(self, launch: Launch, chosen: Values, site: Site) -> None:
        api = launch.api
        methods = strings(union(chosen, *(obj.attrs.get("start_method", ()) for obj in instances(chosen))))
        if api.kind == "ranks":
            launch.has_workers = any("spawn" in method for method in methods)
            for method in methods:
                if "notebook" in method or "fork" in method:
                    self._unusable(site, f"Lightning's `{method}` needs fork")
                elif "spawn" in method or method.startswith(("ddp", "fsdp", "deepspeed")):
                    self._unusable(site, f"Lightning refuses `{method}` in a notebook", kernel_only=True)
            return
        by_context = _FORK_CONTEXT in launch.owner.origin or any(
            _FORK_CONTEXT in getattr(o, "name", "") for o in chosen
        )
        by_default = not (chosen or api.always_spawns or "<" in launch.owner.origin) and self._settings.get(
            "method"
        ) == self.run.const("fork")
        launch.forks = by_context or by_default or constants(chosen) == ["fork"]
        if constants(chosen) == ["fork"]:
            self._unusable(site, "fork does not exist on Windows", certain=False)
        if api.always_spawns and chosen and constants(chosen) != ["spawn"]:
            launch.api = replace(api, always_spawns=False)

    def _start_method(self, name: str, arguments: Arguments, site: Site) -> Values:
        run, method = self.run, arguments.at(0, "method")
        if forks := constants(method) == ["fork"]:
            self._unusable(site, "fork does not exist on Windows", certain=False)
        if last_of(name) == "get_context":
            return run.external(f"{name.rpartition('.')[0]}.{_FORK_CONTEXT if forks else '<context>'}")
        run.heap.write(self._settings, "method", method)
        if not truth(arguments.at(1, "force")):
            run.facts.start_method_calls.append(run.event(site))
        return UNKNOWN

    def _unusable(self, site: Site, message: str, *, certain: bool = True, kernel_only: bool = False) -> None:
        self.run.facts.remark(Remark("launcher", site, message, certain, kernel_only))

    def _register(self, manager: Obj, arguments: Arguments) -> Values:
        self.run.heap.add(manager.held, ".register(callable)", arguments.at(1, "callable"))
        return UNKNOWN

    def _start_by_method(self, launch: Launch, arguments: Arguments, site: Site) -> None:
        run, kind = self.run, launch.api.kind
        run.impure(site)
        if kind == "process":
            self.tasks.run_process(launch, site)
        elif kind == "manager":
            bases = launch.owner.cls.lineage if launch.owner.cls else run.external(launch.owner.origin)
            registered = union((bases[0],), *(base.held.everything() for base in bases))
            self.tasks.start(
                launch, [("its class and registry", registered), ("initializer", arguments.everything())], site
            )
        elif kind == "ranks":
            each: list[tuple[int | str, Values]] = [*enumerate(arguments.positional), *arguments.keywords.items()]
            given = [(f"Trainer -> {arguments.name_of(key) or 'argument'}", values) for key, values in each]
            self.tasks.start(launch, [*given, ("Trainer", (launch.owner,))], site)
            call_hooks(run, arguments.everything(), site)
            self.hand_over(arguments.everything(), site)
            self.tasks.trains(site)
        else:
            if datasets := arguments.at(0, "eval_dataset") or arguments.keywords.get("test_dataset"):
                run.heap.add(launch.owner.attrs, "eval_dataset", datasets)
            call_hooks(run, (launch.owner,), site)
            self.tasks.batches(launch, site)
            self.tasks.trains(site)

    def _by_method_name(self, obj: Obj, name: str, arguments: Arguments, site: Site) -> Values:
        run, origin = self.run, getattr(obj, "origin", "")
        if name.startswith("parallel_") and name.endswith(("apply", "map")):
            self._launch(apis.PANDARALLEL, run.new(site), arguments, site)
        elif "num_proc" in arguments.keywords:
            self._launch(apis.DATASETS_MAP, run.new(site), arguments, site)
        elif api := package_of(origin) == "fastai" and find_api(f"fastai.{name}"):
            made = run.new(site, origin)
            run.heap.write(made.held, "", (obj,))
            return self._launch(api, made, arguments, site)
        return ()

    def _unknown_library(self, name: str, arguments: Arguments, site: Site) -> None:
        counts = union(*(arguments.keywords.get(keyword, ()) for keyword in apis.WORKER_COUNT_KEYWORDS))
        if any(
            not isinstance(obj, Const | External) or getattr(obj, "value", 2) not in (None, 0, 1)
            for obj in present(counts)
        ):
            self._launch(apis.UNKNOWN_LIBRARY, self.run.new(site, name), arguments, site)
