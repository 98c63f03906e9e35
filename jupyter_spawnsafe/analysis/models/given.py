"""What unread code is assumed to do with its arguments: keep them, call them, iterate them and change them."""

from __future__ import annotations

import re
from functools import partial

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.models.side_effects import HELPERS
from jupyter_spawnsafe.analysis.values.abstract import (
    ANY_KEY,
    UNKNOWN,
    Arguments,
    Bound,
    External,
    Function,
    Instance,
    Obj,
    Site,
    Values,
    instances,
    is_container,
    strings,
    union,
)
from jupyter_spawnsafe.analysis.values.graph import parts_of
from jupyter_spawnsafe.libraries.any_library import CHANGES_ARGUMENT, DISCARDS_FUNCTIONS, KEPT_AS, READING_METHODS
from jupyter_spawnsafe.libraries.dotted import last_of, package_of


def keep(run: Interpreter, keeper: Obj, maker: str, arguments: Arguments) -> None:
    """Store the arguments of a constructor, under their names where those are known."""
    names = KEPT_AS.get(maker, "").split()
    named = [*zip(names, arguments.positional, strict=False), *arguments.keywords.items()]
    for name, values in named:
        if name not in libraries.USED_ONCE.get(maker, ()):
            run.heap.write(keeper.attrs, name, _without_read_once(values) or UNKNOWN)
    if arguments.star_kwargs:
        run.heap.add(keeper.attrs, ANY_KEY, arguments.star_kwargs)

    unnamed = union(*arguments.positional[len(names) :], arguments.star_args)
    what_was_read = run.containers.contents(tuple(filter(_is_read_once, unnamed)))
    if kept := union(_without_read_once(unnamed), what_was_read):
        step = f".<{maker} argument>" if maker else ""
        run.heap.add(keeper.retained, step, kept)


def expose(run: Interpreter, name: str, arguments: Arguments, site: Site) -> Values:
    """Do all that the library call `name` may do with what it is given, but keep it. Give what its callbacks return."""
    given = arguments.everything()
    let_escape(run, name, given, site)
    if not libraries.is_pure(name):
        run.use_order(given, site)
    if libraries.is_pure(name) and name not in libraries.USES_ARGUMENTS:
        return ()
    results: Values = ()
    last = last_of(name)
    is_constructor = last[:1].isupper()
    changes_argument = last in CHANGES_ARGUMENT
    if not is_constructor:
        results = call_back(run, arguments, site)
        run.observer.handed_over(given, site)
    if changes_argument or not libraries.returns_data(name):
        run.change(tuple(instances(given)), site, certain=changes_argument)
    if callables(given):
        # The library may pass any of the rest to the function, which was followed without them.
        containers = filter(is_container, parts_of(instances(given)))
        run.change(tuple(containers), site, certain=False)
        run.escape(given, site)
    if changes_argument:
        for obj in instances(arguments.at(0)):
            run.containers.put(obj, UNKNOWN, arguments.at(1) or UNKNOWN)
    if last.endswith("_") or "out" in arguments.keywords or may_write_array(run, name, site):
        run.observer.written_in_place(arguments.keywords.get("out") or arguments.at(0), site)
    return results


def may_write_array(run: Interpreter, name: str, site: Site) -> bool:
    """Whether a worker makes a call of an array library and drops the result, so that it wants an effect."""
    is_of_arrays = name in libraries.SPLITS_VIEWS and not libraries.is_shared_when_sent(name)
    return is_of_arrays and run.worker is not None and site.node in run.discarded


def makes_unfaithful(name: str, arguments: Arguments) -> bool:
    """Whether a call's arguments ask for a result that does not survive pickling, though its usual ones do."""
    package = package_of(name)
    if not arguments.keywords.keys().isdisjoint(libraries.UNFAITHFUL_KEYWORDS.get(package, ())):
        return True
    pattern = libraries.UNFAITHFUL_TEXTS.get(package)
    return pattern is not None and any(re.fullmatch(pattern, text) for text in strings(arguments.everything()))


def let_escape(run: Interpreter, name: str, given: Values, site: Site) -> None:
    """Note what a library may change later, or give out under another name, unless it is known not to."""
    if not (name in libraries.ONLY_READS or libraries.returns_data(name) or package_of(name) == HELPERS):
        run.escape(given, site)
    elif name in libraries.STORES_OBJECTS:
        run.escape(run.containers.contents(given), site)


def call_back(run: Interpreter, arguments: Arguments, site: Site) -> Values:
    """Perhaps call the functions among the arguments, with arguments that we do not see."""
    given = arguments.everything()
    results: Values = ()
    if functions := callables(given):
        results = run.heap.perhaps(partial(run.calls.call, functions, Arguments(guessed=True), site))
    of_libraries = [run.new(site, name) for name in library_callables(run, given) if not libraries.is_faithful(name)]
    return (*results, *of_libraries)


def library_callables(run: Interpreter, values: Values) -> list[str]:
    """The library names among the values that may be functions or classes: neither modules nor constants."""
    names = (obj.name for obj in values if isinstance(obj, External))
    return [name for name in names if not last_of(name).isupper() and name not in run.facts.library_modules]


def data_among(name: str, arguments: Arguments) -> Values:
    """The arguments that a call which returns data may put into it."""
    given = tuple(obj for obj in arguments.everything() if not isinstance(obj, External))
    if last_of(name) in DISCARDS_FUNCTIONS:
        return tuple(obj for obj in given if not callables((obj,)))
    return given


def lend_methods(run: Interpreter, values: Values, site: Site) -> None:
    """Note the containers that unread code can change, because it is given one of their methods."""
    for method in instances(values):
        if method.attribute and method.attribute not in READING_METHODS:
            owners = tuple(obj for obj in instances(method.part_of) if is_container(obj) and obj.kind != "tuple")
            run.change(owners, site, certain=False)
            run.escape(owners, site)


def callables(values: Values) -> Values:
    """The functions, bound methods and partials."""
    return tuple(obj for obj in values if isinstance(obj, Function | Bound) or _is_partial(obj))


def _is_partial(obj: Obj) -> bool:
    return isinstance(obj, Instance) and obj.origin == "functools.partial"


def _is_read_once(obj: Obj) -> bool:
    return isinstance(obj, Instance) and obj.refused is not None and obj.refused.read_once


def _without_read_once(values: Values) -> Values:
    return tuple(obj for obj in values if not _is_read_once(obj))
