"""Reads a worker API's arguments: whether there will be workers, how they start, and what pickles for them."""

from __future__ import annotations

from jupyter_spawnsafe.analysis.facts import Launch, Remark
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.values.abstract import (
    ABSENT,
    ANY_KEY,
    UNKNOWN,
    Arguments,
    Const,
    External,
    Instance,
    Site,
    Slots,
    Values,
    constants,
    present,
    strings,
    union,
)
from jupyter_spawnsafe.analysis.values.folding import truth, truth_of
from jupyter_spawnsafe.analysis.values.heap import UNSET
from jupyter_spawnsafe.analysis.workers import ranks
from jupyter_spawnsafe.libraries.any_library import UNKNOWN_LIBRARY
from jupyter_spawnsafe.libraries.dotted import last_of
from jupyter_spawnsafe.libraries.schema import WorkerApi

# A context from `get_context` is its module with one of these after it, so that its calls are found by name.
_FORK_CONTEXT = "<fork context>"
_OTHER_CONTEXT = "<context>"
_NO_FORK = "fork does not exist on Windows"


def setting(given: dict[str, Values], path: str) -> Values:
    """The argument `parameter`, or `parameter.attribute`. It has `ABSENT` if it may not have been given."""
    name, _, attribute = path.partition(".")
    values = given.get(name, UNSET)
    if not attribute:
        return values
    tables = (obj.items if isinstance(obj, Instance) and obj.kind == "dict" else obj.attrs for obj in values)
    return union(*(table.get(attribute) or union(table.get(ANY_KEY, ()), UNSET) for table in tables))


def _may_be(values: Values, name: str) -> bool:
    """Whether an argument may be this text, or a library's class or constant of this name."""
    spelt = [*strings(values), *(last_of(obj.name) for obj in values if isinstance(obj, External))]
    is_computed = any(not isinstance(obj, Const | External) for obj in values)
    return is_computed or name.lower() in map(str.lower, spelt)


class LaunchSettings:
    """Holds what the program has chosen for all later launches, and applies it to each."""

    def __init__(self, run: Interpreter) -> None:
        self.run = run
        self.defaults = Slots(0)
        """The default start method, under `"method"`; and each `DelayedCalls` runner's backend, under its name."""

    def get_context(self, module: str, arguments: Arguments, site: Site) -> Values:
        forks = self._asks_for_fork(arguments.at(0, "method"), site)
        return self.run.external(f"{module}.{_FORK_CONTEXT if forks else _OTHER_CONTEXT}")

    def set_start_method(self, arguments: Arguments, site: Site) -> Values:
        method = arguments.at(0, "method")
        self._asks_for_fork(method, site)
        self.run.heap.write(self.defaults, "method", method)
        if not truth(arguments.at(1, "force")):
            self.run.facts.start_method_calls.append(self.run.event(site))
        return UNKNOWN

    def launch(
        self, api: WorkerApi, owner: Instance, given: dict[str, Values], arguments: Arguments, site: Site
    ) -> Launch:
        """Describe one call. `given` has its arguments by their parameters' names."""
        chosen = present(setting(given, api.context))
        if constants(chosen) == [None]:
            chosen = ()
        has_workers, certain = self._count_workers(api, given, arguments.star_kwargs)
        forks = False
        if api.strategy:
            has_workers, certain, forks = ranks.read_strategy(self.run, api, chosen, given, arguments.star_kwargs, site)
        elif api.needs_fork:
            certain &= api.worker_count in given
            forks = has_workers and ranks.note_fork(self.run, api, certain, site)
        elif api.thread_context and constants(chosen) == [api.thread_context]:
            has_workers = False
        else:
            forks = self._asks_for_fork(chosen, site) or self._forks_unasked(api, owner, chosen)
            if api.always_spawns and chosen and constants(chosen) != ["spawn"]:
                api = api._replace(always_spawns=False)
        pickler = given.get(api.by_value_if)
        if pickler and pickler != self.run.external("pickle") and truth(pickler) is not False:
            api = api._replace(by_value=True)
        written = {
            name: arguments.name_of(index) or arguments.name_of(name)
            for index, name in enumerate(api.parameters.split())
        }
        return Launch(api, self.run.event(site), owner, written, has_workers, forks, [] if certain else ["count"])

    def _count_workers(self, api: WorkerApi, given: dict[str, Values], star_kwargs: Values) -> tuple[bool, bool]:
        """Whether there may be workers, and whether that is certain."""
        false = self.run.const(False)
        has_workers = True
        certain = api is not UNKNOWN_LIBRARY
        if api.worker_count:
            counts = self._counts(api, given, star_kwargs)
            has_workers = truth(counts) is not False
            outcomes = {truth_of(obj) for obj in counts}
            # In a function that nothing calls, an unknown count is only a parameter.
            only_a_parameter = None in outcomes and not self.run.statement
            certain = False not in outcomes and not only_a_parameter
        if api.only_if and truth(given.get(api.only_if, false)) is False:
            has_workers = False
        if api.only_with and not _may_be(given.get(api.only_with[0], ()), api.only_with[1]):
            has_workers = False
        if api.unless:
            is_ruled_out = truth(given.get(api.unless, false))
            has_workers &= not is_ruled_out
            certain &= is_ruled_out is not None
        return has_workers, certain

    def _counts(self, api: WorkerApi, given: dict[str, Values], star_kwargs: Values) -> Values:
        counts = setting(given, api.worker_count)
        if api.one_is_serial:
            counts = union(*(self.run.const(0) if (obj,) == self.run.const(1) else (obj,) for obj in counts))
        if ABSENT in counts:
            counts = union(present(counts), star_kwargs, self.run.const(int(api.starts_by_default)))
        return counts

    def _asks_for_fork(self, method: Values, site: Site) -> bool:
        """Whether a start method is surely "fork". If so, that is reported."""
        forks = constants(method) == ["fork"]
        if forks:
            self.run.facts.remark(Remark("asks-for-fork", site, _NO_FORK))
        return forks

    def _forks_unasked(self, api: WorkerApi, owner: Instance, chosen: Values) -> bool:
        """Whether a context, or the default that the program has set, makes it fork."""
        contexts = [owner.origin, *(obj.name for obj in chosen if isinstance(obj, External))]
        if any(_FORK_CONTEXT in name for name in contexts):
            return True
        if chosen or api.always_spawns or api.ignores_default_method or _OTHER_CONTEXT in owner.origin:
            return False
        return self.defaults.get("method") == self.run.const("fork")
