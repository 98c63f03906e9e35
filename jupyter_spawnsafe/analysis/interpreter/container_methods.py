"""The methods of lists, sets, dicts and iterators."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.values.abstract import (
    ABSENT,
    ANY_KEY,
    COMPUTED_KEYS,
    UNKNOWN,
    Arguments,
    Instance,
    Site,
    Values,
    present,
    union,
)
from jupyter_spawnsafe.analysis.values.heap import UNSET
from jupyter_spawnsafe.libraries.dotted import words
from jupyter_spawnsafe.libraries.schema import Refused

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

DICT_VIEW = Refused("a dict view", reducers_send=True, read_once=True)
_READING = words(
    "index count most_common elements total issubset issuperset isdisjoint _asdict __len__ __contains__ __exit__"
)
_DERIVING = words("union intersection difference symmetric_difference")


def with_default(run: Interpreter, obj: Instance, keys: Values, site: Site) -> Values:
    """`obj[keys]`, which fills a `defaultdict`."""
    found = run.containers.item(obj, keys)
    if ABSENT in found and (factory := obj.attrs.get("default_factory")):
        made = run.calls.call(present(factory), Arguments(), site)
        run.containers.put(obj, keys, made, surely=False)
        run.change((obj,), site)
        return union(present(found), made)
    return present(found) or UNKNOWN


def call(run: Interpreter, obj: Instance, name: str, arguments: Arguments, site: Site, *, surely: bool) -> Values:
    """Call a container's method. `surely` says that no other object may be the receiver, so updates are strong."""
    containers = run.containers
    if name == "copy":
        return (containers.copy(obj, site),)
    if name == "_replace":
        made = containers.copy(obj, site)
        run.libraries.keep(made, "", arguments)
        return (made,)
    if name in _READING:
        return UNKNOWN
    if name in _DERIVING:
        return containers.combine((obj,), arguments.everything(), site)
    if name in ("__enter__", "__next__", "send"):
        run.escape(arguments.everything(), site)
        return containers.elements((obj,), site)
    if name == "__getitem__":
        return with_default(run, obj, arguments.at(0), site)
    if name == "__iter__":
        return (containers.of(containers.elements((obj,), site), "iterator", site),)
    if obj.kind == "dict":
        return _dict_method(run, obj, name, arguments, site, surely)
    run.change((obj,), site)
    if name in ("append", "appendleft", "add"):
        run.heap.add(obj.items, ANY_KEY, arguments.at(0))
    elif name in ("extend", "extendleft", "update"):
        run.heap.add(obj.items, ANY_KEY, containers.elements(arguments.at(0), site))
    elif name == "clear" and surely:
        for key in list(obj.items):
            run.heap.remove(obj.items, key)
    else:
        containers.forget_positions(obj)
        if name == "pop":
            run.use_order((obj,), site)
        if name == "insert":
            run.heap.add(obj.items, ANY_KEY, arguments.at(1))
        run.libraries.call_back(arguments, site)
    return containers.contents((obj,)) if name.startswith("pop") else UNKNOWN


def _dict_method(run: Interpreter, obj: Instance, name: str, arguments: Arguments, site: Site, surely: bool) -> Values:
    containers, keys = run.containers, arguments.at(0)
    if name in ("keys", "values", "items"):
        return (_view(run, obj, name, site),)
    found = containers.item(obj, keys)
    fallback = arguments.at(1, "default") or run.const(None)
    result = union(present(found), fallback if ABSENT in found else ())
    if name == "get":
        return result
    if name == "update" and obj.items is run.frame.module.attrs and _assign_globals(run, arguments, site):
        return UNKNOWN
    run.change((obj,), site)
    if name == "pop":
        containers.put(obj, keys, UNSET, surely=surely)
    elif name in ("setdefault", "__setitem__"):
        containers.put(obj, keys, result if name == "setdefault" else fallback, surely=surely)
    elif name in ("update", "__init__"):
        containers.merge(obj, keys, site)
        for key, values in arguments.keywords.items():
            containers.put(obj, run.const(key), values, surely=surely)
    else:
        containers.forget_positions(obj)
    return result if name in ("pop", "setdefault") else UNKNOWN


def _assign_globals(run: Interpreter, arguments: Arguments, site: Site) -> bool:
    """Run `globals().update(...)` as a row of assignments, and say whether its names were known for that."""
    given = Arguments(keywords=dict(arguments.keywords), star_kwargs=arguments.star_kwargs)
    run.containers.spread_keywords(arguments.at(0), given)
    if given.star_kwargs or run.frame.kind != "module":
        return False
    for name, values in given.keywords.items():
        run.store(name, values, site)
    return True


def _view(run: Interpreter, obj: Instance, name: str, site: Site) -> Instance:
    containers = run.containers

    def entry(key: Values, value: Values) -> Values:
        if name == "keys":
            return key
        if name == "values":
            return value
        return (containers.sequence([key, value], "tuple", site),)

    known = [
        entry(run.const(key), present(values))
        for key, values in obj.items.items()
        if key not in (ANY_KEY, COMPUTED_KEYS)
    ]
    rest: Values = ()
    if ANY_KEY in obj.items:
        rest = entry(present(obj.items.get(COMPUTED_KEYS, ())) or UNKNOWN, present(obj.items[ANY_KEY]))
    view = containers.sequence(known, "list", site, rest)
    view.refused = DICT_VIEW
    return view
