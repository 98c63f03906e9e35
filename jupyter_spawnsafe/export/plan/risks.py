"""Ways in which a standalone script could differ from the notebook, or hang, however its code is arranged."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jupyter_spawnsafe.analysis.facts import Facts, GlobalRead, Launch
from jupyter_spawnsafe.analysis.values.abstract import Class, Definition, Event, Function, Instance, constants
from jupyter_spawnsafe.analysis.values.graph import changes_to
from jupyter_spawnsafe.export.plan.blocker import Blocker

_READS_ENVIRONMENT = frozenset({"environ", "getenv", "expandvars", "expanduser"})
_PICKLING_HOOKS = ("__reduce__", "__reduce_ex__")


def find_risks(facts: Facts, sent: list[GlobalRead]) -> Iterator[Blocker]:
    launches = [launch for launch in facts.launches if launch.spawns and launch.starts]
    for remark in facts.remarks.values():
        needs_workers = remark.kind in ("gave-up", "shared-tensor", "dynamic-globals", "released") or (
            remark.kind == "assigned-by-name" and facts.reads
        )
        if remark.kind == "out-of-budget" or (needs_workers and launches):
            yield Blocker(remark.site, remark.message)
    if not launches:
        return
    if read := facts.reads.get("__name__"):
        yield Blocker(read.site, "workers read `__name__`, which is `__mp_main__` in a spawned one")
    if facts.shows_module:
        yield Blocker(facts.shows_module, "this shows `__main__` under fork, and `__mp_main__` in a spawned worker")
    yield from _warm_caches(facts, sent)
    yield from _late_values(facts, sent)
    yield from _redefinitions(facts)
    yield from _environment(facts, launches)
    yield from _failures_on_load(facts, sent)
    for launch in launches:
        for module in launch.modules:
            if module.name == "__main__":
                yield Blocker(launch.made.site, "these workers use what `%run` defined, which they cannot import")
        for obj in launch.inherited:
            if obj.origin.startswith("itertools.") and not obj.part_of and obj.site:
                yield Blocker(obj.site, "workers get this iterator, and Python 3.14 cannot pickle those of itertools")
        if launch.setup_may_fail:
            yield Blocker(launch.setup_may_fail, "if the initializer fails here, a stock Pool starts workers for ever")


def _warm_caches(facts: Facts, sent: list[GlobalRead]) -> Iterator[Blocker]:
    """A forked worker inherits what an `lru_cache` holds. That shows unless the function always gives the same."""
    changing = {read.name for read in sent}
    for function, launch in facts.worker_definitions.items():
        if isinstance(function, Function) and function.cached and function.first_call and launch.starts:
            varies = (
                function.is_impure or not changing.isdisjoint(function.globals_read) or "cache_info" in launch.words
            )
            if varies and function.first_call.time < max(start.time for start in facts.starts):
                yield Blocker(
                    function.first_call.site, f"this fills the cache of `{function.qualname}`, which workers inherit"
                )


def _late_values(facts: Facts, sent: list[GlobalRead]) -> Iterator[Blocker]:
    for read in sent:
        if read.changed_under_lambda:
            yield Blocker(read.site, f"`{read.name}` changes after the workers that this is sent to have started")
        for launch in read.launches:
            if launch.api.by_value:
                yield Blocker(read.site, f"{launch.api.title} use dill, and would not get the global `{read.name}`")
            if _starts_one_by_one(launch):
                for event in (*facts.writes[read.name], *changes_to(read.values)):
                    if _between(event, launch.starts):
                        yield Blocker(event.site, f"`{read.name}` changes while an executor may still start workers")
                        break


def _redefinitions(facts: Facts) -> Iterator[Blocker]:
    """Under fork, a name in a message means what each side now calls so. A version would mean the sender's."""
    for crossing in facts.crossings.values():
        launch, obj = crossing.launch, crossing.obj
        if crossing.way in ("message", "result") and isinstance(obj, Definition) and obj.qualname.isidentifier():
            started = min((start.time for start in launch.starts or facts.starts), default=0)
            writes = [event for event in facts.writes.get(obj.qualname, ()) if not event.in_worker]
            for event in writes[1:]:
                if started < event.time < launch.busy_until:
                    yield Blocker(event.site, f"`{obj.qualname}` is redefined while workers that know the old one run")


def _starts_one_by_one(launch: Launch) -> bool:
    return launch.api.on_demand and constants(launch.owner.attrs.get("max_workers", ())) != [1]


def _between(event: Event, starts: list[Event]) -> bool:
    return bool(starts) and not event.in_worker and starts[0].time < event.time < starts[-1].time


def _environment(facts: Facts, launches: list[Launch]) -> Iterator[Blocker]:
    """A fork server keeps the environment of the first start, and a module sees that of its own import."""
    starts = sorted(facts.starts, key=lambda start: start.time)
    loaded = [module.loaded for launch in launches for module in launch.modules if module.reads_environment]
    read = any(not _READS_ENVIRONMENT.isdisjoint(launch.words) for launch in launches)
    for change in facts.state_changes:
        event = change.event
        if change.kind == "environment" and event.time < starts[-1].time:
            if (read and _between(event, starts)) or any(time < event.time for time in loaded):
                yield Blocker(event.site, "the environment changes while workers that read it may still start")
        elif change.kind == "path" and any(
            _starts_one_by_one(each) and _between(event, each.starts) for each in launches
        ):
            yield Blocker(event.site, "the folder or `sys.path` changes while an executor may still start workers")


def _failures_on_load(facts: Facts, sent: list[GlobalRead]) -> Iterator[Blocker]:
    copied = {obj.cls for launch in facts.launches for obj in launch.inherited if isinstance(obj, Instance)}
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
    """Pickle calls an exception's class with what its `__init__` passed to the base class."""
    for function in cls.attrs.get("__init__", ()):
        if isinstance(function, Function):
            signature = function.node.args
            most = len(signature.posonlyargs) + len(signature.args) - 1
            for call in ast.walk(function.node):
                if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(".__init__"):
                    passed = len(call.args) - (not ast.unparse(call.func).startswith("super("))
                    return bool(signature.vararg) or most - len(signature.defaults) <= passed <= most
    return True
