"""Ways in which a standalone script could differ from the notebook, or hang, however its code is arranged."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jupyter_spawnsafe.analysis.facts import Facts, GlobalRead, Launch
from jupyter_spawnsafe.analysis.facts.queries import parent_writes
from jupyter_spawnsafe.analysis.values.abstract import (
    Bound,
    Class,
    Definition,
    Event,
    External,
    Function,
    Module,
    constants,
)
from jupyter_spawnsafe.analysis.values.graph import changes_to
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.libraries import WORKER_APIS
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.syntax.tree import all_nodes

_READS_ENVIRONMENT = frozenset({"environ", "getenv", "expandvars", "expanduser"})
_WORKER_PACKAGES = {package_of(name) for api in WORKER_APIS if api.kind != "save" for name in api.packages.split()}
_PICKLING_HOOKS = ("__reduce__", "__reduce_ex__")


def find_risks(facts: Facts, sent: list[GlobalRead]) -> Iterator[Blocker]:
    launches = [launch for launch in facts.launches if launch.differs_from_fork]
    blocking = {"out-of-budget", "gave-up", "unseen-workers", "handed-over", "needs-fork"}
    if facts.spawns or any(package_of(each.module) in _WORKER_PACKAGES for each in facts.library_imports):
        blocking.add("unread-text")
    if launches:
        blocking |= {"shared-tensor", "dynamic-globals", "released"}
    if launches and facts.reads:
        blocking.add("assigned-by-name")
    for remark in facts.remarks.values():
        if remark.kind in blocking:
            yield Blocker(remark.site, remark.message)
    if not launches:
        return
    if read := facts.reads.get("__name__"):
        yield Blocker(read.site, "workers read `__name__`, which is `__mp_main__` in a spawned one")
    for site in facts.module_displays[-1:]:
        yield Blocker(site, "this shows `__main__` under fork, and `__mp_main__` in a spawned worker")
    for name, site in facts.process_looks.items():
        yield Blocker(site, f"workers use `{name}` here, which may give something else in a new process")
    yield from _warm_caches(facts, sent)
    yield from _late_values(facts, sent)
    yield from _redefinitions(facts)
    yield from _split_globals(facts, launches)
    yield from late_environment(facts, launches)
    yield from _failures_on_load(facts)
    for launch in [launch for launch in launches if launch.api.reuses_workers][1:]:
        yield Blocker(launch.made.site, "this may take over an earlier pool's workers, which is not followed")
    for launch in launches:
        yield from _of_launch(launch)


def _of_launch(launch: Launch) -> Iterator[Blocker]:
    if any(module.name == "__main__" for module in launch.modules):
        yield Blocker(launch.made.site, "these workers use what `%run` defined, which they cannot import")
    for obj in launch.inherited:
        if obj.origin.startswith("itertools.") and not obj.part_of and obj.site:
            yield Blocker(obj.site, "workers get this iterator, and Python 3.14 cannot pickle those of itertools")
    for site in launch.setup_risks:
        yield Blocker(site, "if the initializer fails here, a stock Pool starts workers for ever")


def _warm_caches(facts: Facts, sent: list[GlobalRead]) -> Iterator[Blocker]:
    """Caches that a forked worker inherits full. That shows unless the function always gives the same."""
    changing = {read.name for read in sent}
    last_start = max(start.time for start in facts.starts)
    for function, launch in (*facts.worker_definitions.items(), *facts.module_definitions.items()):
        if not (isinstance(function, Function) and function.cached and function.first_call and launch.starts):
            continue
        varies = function.is_impure or not changing.isdisjoint(function.globals_read)
        would_show = varies or "cache_info" in launch.names_used
        if would_show and function.first_call.time < last_start:
            reason = f"this fills the cache of `{function.qualname}`, which workers inherit"
            yield Blocker(function.first_call.site, reason)


def _late_values(facts: Facts, sent: list[GlobalRead]) -> Iterator[Blocker]:
    """Sent globals that would reach a worker at another moment than under fork, or not at all."""
    for read in sent:
        if read.changed_under_lambda:
            yield Blocker(read.site, f"`{read.name}` changes after the workers that this is sent to have started")
        for launch in read.launches:
            if launch.api.by_value and not (launch.api.started_by and _is_plain_global(read)):
                yield Blocker(read.site, f"{launch.api.title} use dill, and would not get the global `{read.name}`")
            if starts_one_by_one(launch):
                for event in (*facts.writes.get(read.name, ()), *changes_to(read.values)):
                    if _between(event, launch.starts):
                        yield Blocker(event.site, f"`{read.name}` changes while an executor may still start workers")
                        break


def _is_plain_global(read: GlobalRead) -> bool:
    """Whether it holds no code or module. A pickler that sends by value would give workers a second copy of code."""
    has_code = any(isinstance(obj, Definition | Bound | Module | External) for obj in read.copied)
    return read.name.isidentifier() and not has_code


def _split_globals(facts: Facts, launches: list[Launch]) -> Iterator[Blocker]:
    """Workers that get functions by value have two sets of globals: one for those, and one for what they import."""
    by_value = [launch for launch in launches if launch.api.by_value]
    for launch in by_value:
        for obj in launch.inherited:
            if obj.cls and obj in facts.pickled and obj.site:
                yield Blocker(obj.site, f"{launch.api.title} would get a second copy of this object's class")
    for function in facts.worker_definitions if by_value else ():
        if isinstance(function, Function) and function.scope.global_writes:
            yield Blocker(function.site, f"this assigns a global, and {by_value[0].api.title} have two sets of those")


def _redefinitions(facts: Facts) -> Iterator[Blocker]:
    """Names in messages that are redefined meanwhile. Under fork, each side takes them for what it now calls so."""
    for culprit in facts.culprits.values():
        launch, obj = culprit.launch, culprit.obj
        if culprit.transfer in ("message", "result") and isinstance(obj, Definition) and obj.qualname.isidentifier():
            started = min((start.time for start in launch.starts or facts.starts), default=0)
            for event in parent_writes(facts, obj.qualname)[1:]:
                if started < event.time < launch.busy_until:
                    yield Blocker(event.site, f"`{obj.qualname}` is redefined while workers that know the old one run")


def starts_one_by_one(launch: Launch) -> bool:
    size = launch.api.grows_to
    return bool(size) and constants(launch.owner.attrs.get(size, ())) != [1]


def _between(event: Event, starts: list[Event]) -> bool:
    return bool(starts) and not event.in_worker and starts[0].time < event.time < starts[-1].time


def late_environment(facts: Facts, launches: list[Launch]) -> Iterator[Blocker]:
    """Changes that come too late. A fork server keeps the first start's environment, and a module its import's."""
    starts = sorted(facts.starts, key=lambda start: start.time)
    import_times = [module.loaded for launch in launches for module in launch.modules if module.reads_environment]
    is_read = any(not _READS_ENVIRONMENT.isdisjoint(launch.names_used) for launch in launches)
    growing = list(filter(starts_one_by_one, launches))
    for change in facts.state_changes:
        event = change.event
        if change.kind == "environment" and event.time < starts[-1].time:
            after_an_import = any(time < event.time for time in import_times)
            if after_an_import or (is_read and _between(event, starts)):
                yield Blocker(event.site, "the environment changes while workers that read it may still start")
        elif change.kind == "path" and any(_between(event, launch.starts) for launch in growing):
            yield Blocker(event.site, "the folder or `sys.path` changes while an executor may still start workers")


def _failures_on_load(facts: Facts) -> Iterator[Blocker]:
    """Classes whose instances pickle well, and then cannot be loaded."""
    copied = {obj.cls for launch in facts.launches for obj in launch.inherited}
    for cls in facts.worker_definitions:
        if not isinstance(cls, Class) or _has(cls, *_PICKLING_HOOKS):
            continue
        if cls in copied and _has(cls, "__getattr__") and not _has(cls, "__setstate__"):
            yield Blocker(cls.site, f"the `__getattr__` of `{cls.qualname}` may run, and fail, as a worker loads one")
        if any(base.endswith(("Error", "Exception")) for base in cls.library_bases) and not _rebuilds_from_args(cls):
            yield Blocker(cls.site, f"`{cls.qualname}` cannot be rebuilt from its `args`, and a stock Pool then hangs")


def _has(cls: Class, *names: str) -> bool:
    return any(name in ancestor.attrs for ancestor in cls.lineage for name in names)


def _rebuilds_from_args(cls: Class) -> bool:
    """Whether an exception's class takes what its `__init__` passes to the base class, as pickle requires."""
    for function in cls.attrs.get("__init__", ()):
        if not isinstance(function, Function):
            continue
        signature = function.node.args
        most = len(signature.posonlyargs) + len(signature.args) - 1
        least = most - len(signature.defaults)
        for call in all_nodes(function.node):
            if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(".__init__"):
                passed = len(call.args)
                if not ast.unparse(call.func).startswith("super("):
                    passed -= 1  # `Base.__init__(self, ...)`
                return bool(signature.vararg) or least <= passed <= most
    return True
