"""Functions that a thread or a future runs for the program."""

from __future__ import annotations

from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.values.abstract import (
    UNKNOWN,
    Arguments,
    Bound,
    Function,
    Instance,
    Site,
    Values,
    present,
    union,
)

_RESULT = "<result>"


def run_target(run: Interpreter, owner: Instance, site: Site) -> Values:
    """Do what the `run` method of a Thread or a Process does."""
    given = Arguments()
    if arguments := present(owner.attrs.get("args", ())):
        run.containers.spread(arguments, given, site)
    run.containers.spread_keywords(present(owner.attrs.get("kwargs", ())), given)
    return run.calls.call(present(owner.attrs.get("target", ())), given, site) or UNKNOWN


def submit(run: Interpreter, arguments: Arguments, site: Site) -> Values:
    """Call the first argument with the others, and give a future. Nothing, if it is no function that we read."""
    if not any(isinstance(obj, Function | Bound) for obj in arguments.at(0)):
        return ()
    return future_of(run, run.calls.call(arguments.at(0), arguments.after(1), site), site)


def future_of(run: Interpreter, results: Values, site: Site) -> Values:
    future = run.new(site, "concurrent.Future")
    run.heap.write(future.attrs, _RESULT, results)
    return (future,)


def result_of(futures: Values) -> Values:
    """What the futures among these values hold."""
    return union(*(present(obj.attrs.get(_RESULT, ())) for obj in futures))
