"""Library calls that are known to run what they are given in workers, though not exactly how."""

from __future__ import annotations

from functools import partial

from jupyter_spawnsafe.analysis.facts import Launch, Remark, Trail
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.models.given import callables
from jupyter_spawnsafe.analysis.models.handovers import holds_own_code, lends_workers
from jupyter_spawnsafe.analysis.values.abstract import (
    Arguments,
    External,
    Instance,
    Obj,
    Site,
    Values,
    present,
    union,
    wholes,
)
from jupyter_spawnsafe.analysis.workers.launch_settings import setting
from jupyter_spawnsafe.analysis.workers.pickled import Roots
from jupyter_spawnsafe.analysis.workers.processes import Processes, title_of
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.libraries.schema import WorkerApi


def as_lent(run: Interpreter, api: WorkerApi, given: dict[str, Values]) -> WorkerApi:
    """A delegate that borrows a pool pickles as that pool does."""
    lenders = filter(None, map(run.facts.launch_of.get, wholes(present(setting(given, api.worker_count)))))
    by_value = {lender.api.by_value for lender in lenders}
    return api._replace(by_value=True) if by_value == {True} else api


def _is_no_count(obj: Obj) -> bool:
    """Whether it is a pool or a `map` of some kind, such as one of threads."""
    if isinstance(obj, External):
        return obj.name == "builtins.map"
    return isinstance(obj, Instance) and (obj.origin == "functools.partial" or obj.refused is not None)


def delegate(run: Interpreter, processes: Processes, launch: Launch, given: dict[str, Values], site: Site) -> None:
    """Start a delegate's workers. The checks get what it sends, and a script cannot stand alone if that is any code."""
    api = launch.api
    workers = present(setting(given, api.worker_count))
    borrows = lends_workers(run, workers)
    if not launch.has_workers or (any(map(_is_no_count, wholes(workers))) and not borrows):
        return
    launch.packages.add(package_of(launch.owner.origin))
    roots: Roots = [(Trail(name, title_of(launch), name), present(setting(given, name))) for name in api.sends.split()]
    processes.start(launch, roots, site)
    if api.needs_only_guard or not launch.spawns:
        return
    sent = union(*(values for _, values in roots))
    functions = callables(union(sent, run.containers.contents(sent)))
    processes.work(launch, partial(run.calls.call, functions, Arguments(guessed=True), site), site, returns=False)
    if borrows or holds_own_code(union(*given.values())):
        run.facts.remark(
            Remark("handed-over", site, f"what is sent to {api.title}, and run there, is not followed in full")
        )
