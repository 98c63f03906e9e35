"""Finds the calls through which unread code may start workers, or give them tasks, without our seeing it."""

from __future__ import annotations

from collections.abc import Iterator

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.facts import Remark, RemarkKind
from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter
from jupyter_spawnsafe.analysis.models.side_effects import HELPERS, LOST
from jupyter_spawnsafe.analysis.values.abstract import (
    Arguments,
    Bound,
    Const,
    Definition,
    External,
    Instance,
    Module,
    Obj,
    Site,
    Values,
    is_container,
    present,
    strings,
)
from jupyter_spawnsafe.libraries.any_library import (
    PARALLEL_KEYWORD,
    STARTER_ENDINGS,
    SUGGESTS_WORKERS,
    WORKER_COUNT_KEYWORDS,
)
from jupyter_spawnsafe.libraries.dotted import package_of


def note_handover(run: Interpreter, name: str, receivers: Values, arguments: Arguments, site: Site) -> None:
    """Judge a call of the unread code `name`. For a method, that is the call which made its object."""
    if not run.statement and not run.worker and run.unseen_since is None:
        return
    given = arguments.everything()
    package = package_of(name)
    library = "code that is not read" if package in ("", LOST, HELPERS) else f"`{package}`"
    if lends_workers(run, given) and name not in libraries.ONLY_LOOKS and not libraries.find_api(name):
        _remark(
            run, "unseen-workers", site, f"{library} is given these workers, and the tasks that it sends are not seen"
        )
        return
    if package in ("", LOST, HELPERS) or not libraries.may_have_workers(name):
        return
    if any(text.startswith(("__main__:", "__main__.")) for text in strings(given)):
        _remark(run, "dynamic-globals", site, f"{library} is given a name in `__main__`, which workers may look up")
    if run.facts.launches and run.facts.launches[-1].made.site == site:
        return  # A row has answered for it.
    keyword = _parallel_keyword(arguments)
    is_unknown = not libraries.is_contained(name)
    if keyword and is_unknown:
        _remark(run, "unseen-workers", site, f"`{keyword}` may make {library} start workers, whose tasks are not seen")
    elif (is_unknown or _seems_to_start(name, keyword, receivers, given)) and holds_own_code((*receivers, *given)):
        if keyword or SUGGESTS_WORKERS.search(name) or not is_unknown:
            _remark(run, "unseen-workers", site, f"{library} may run this program's code in workers that are not seen")
        else:
            message = f"{library} is given this program's code, and is not known to keep it out of worker processes"
            _remark(run, "handed-over", site, message)


def note_setting(run: Interpreter, target: Instance, attribute: str, site: Site) -> None:
    """Judge an assignment to an attribute of a library's object."""
    note_handover(run, target.origin, (), Arguments([target.attrs.get(attribute, ())]), site)
    if run.facts.launches and libraries.may_have_workers(target.origin) and PARALLEL_KEYWORD.search(attribute):
        _remark(run, "handed-over", site, "this may change the number of workers, which is not followed")


def _seems_to_start(name: str, keyword: str, receivers: Values, given: Values) -> bool:
    """Whether a call into a known library may be one that starts workers, and that has no row yet."""
    if name in libraries.NO_STOCK_WORKERS or libraries.find_api(name):
        return False
    is_named_so = not receivers and name.endswith(STARTER_ENDINGS) and "Thread" not in name
    return is_named_so or bool(keyword) or any(map(_has_a_worker_count, _unpacked(given)))


def _has_a_worker_count(options: Obj) -> bool:
    if not isinstance(options, Instance) or options.kind != "dict":
        return False
    return any(key in WORKER_COUNT_KEYWORDS and may_ask_for_workers(values) for key, values in options.items.items())


def lends_workers(run: Interpreter, values: Values) -> bool:
    """Whether a pool, a method that gives one tasks, or a class of workers is among these or in their containers."""
    for obj in _unpacked(values):
        if isinstance(obj, External):
            api = libraries.find_api(obj.name)
            if api and api.kind in ("pool", "process", "map"):
                return True
        elif isinstance(obj, Instance) and _gives_tasks(run, obj):
            return True
    return False


def _gives_tasks(run: Interpreter, obj: Instance) -> bool:
    owners = obj.part_of if obj.attribute else (obj,)
    launches = filter(None, map(run.facts.launch_of.get, owners))
    pools = [launch.api for launch in launches if launch.spawns and launch.api.kind == "pool"]
    return any(not obj.attribute or obj.attribute in api.task_methods for api in pools)


def holds_own_code(values: Values) -> bool:
    """Whether any function, class or module that we read can be reached from these."""
    todo, seen = list(values), set(values)
    while todo:
        obj = todo.pop()
        if isinstance(obj, Definition | Bound | Module) or (isinstance(obj, Instance) and obj.cls):
            return True
        if isinstance(obj, Instance):
            inner = [part for part in obj.targets("attribute", "item", "retained", "held") if part not in seen]
            seen.update(inner)
            todo += inner
    return False


def _unpacked(values: Values) -> Iterator[Obj]:
    """The values, and what the containers and partials among them hold."""
    todo, seen = list(values), set(values)
    while todo:
        obj = todo.pop()
        yield obj
        if is_container(obj) or (isinstance(obj, Instance) and obj.origin.startswith(("functools.", "types."))):
            inner = [part for part in obj.targets("item", "attribute") if part not in seen]
            seen.update(inner)
            todo += inner


def _parallel_keyword(arguments: Arguments) -> str:
    for keyword, values in arguments.keywords.items():
        if PARALLEL_KEYWORD.search(keyword) and may_ask_for_workers(values):
            return keyword
    return ""


def may_ask_for_workers(counts: Values) -> bool:
    return any(
        not isinstance(count, Const) or count.value is True or count.value not in (None, 0, 1)
        for count in present(counts)
    )


def _remark(run: Interpreter, kind: RemarkKind, site: Site, message: str) -> None:
    run.facts.remark(Remark(kind, site, message))
