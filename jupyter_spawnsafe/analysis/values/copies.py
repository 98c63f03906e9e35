"""What is known of the copies that pickle makes of libraries' objects, and how that passes on to derived objects."""

from __future__ import annotations

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.values.abstract import (
    Bound,
    Definition,
    External,
    Instance,
    Obj,
    Values,
    instances,
    wholes,
)
from jupyter_spawnsafe.libraries.any_library import DETACHING
from jupyter_spawnsafe.libraries.dotted import package_of

GRAPH = "<autograd graph>"
"""The origin of the mark that a model's result holds, and so all that is computed from it."""
MOST_HELD = 24


def is_faithful(obj: Obj) -> bool:
    """Whether pickle is known to copy an object itself without loss. What it holds is not judged."""
    if not isinstance(obj, Instance):
        return True
    if obj.faithful is not None:
        return obj.faithful
    return not obj.origin or libraries.is_faithful(obj.origin)


def derive(made: Instance, sources: Values, member: str = "", given: Values = ()) -> None:
    """Judge a result by the objects that it comes from: through their method or attribute `member`, or an operator.

    `given` is what else went into it.
    """
    names = {f"{package_of(obj.origin)}.{member}" for obj in instances(sources)} if member else set()
    if names and all(name in libraries.PLAIN_RESULTS for name in names):
        made.faithful = True
        return
    is_known = member in ("", "__call__") or all(map(_has_faithful_members, instances(sources)))
    is_excepted = any(name in libraries.UNFAITHFUL for name in names)
    made.faithful = is_known and not is_excepted and all(map(is_faithful, sources))
    inside = [obj.held for obj in instances(sources)]
    for obj in instances(sources):
        if obj.origin in libraries.STORES_OBJECTS and not obj.cls:
            inside.append(notable(obj.targets("item", "retained")))
    hold(made, *inside, notable(given))
    if member in DETACHING:
        made.held = tuple(obj for obj in made.held if not (isinstance(obj, Instance) and obj.origin == GRAPH))


def _has_faithful_members(obj: Instance) -> bool:
    is_of_a_library = package_of(obj.origin).isidentifier() and not obj.cls
    return not is_of_a_library or libraries.has_faithful_members(obj.origin)


def note_view(made: Instance, maker: str, sources: Values) -> None:
    """Note the arrays that a call's result may view."""
    if maker in libraries.SPLITS_VIEWS and maker not in libraries.MAKES_NEW_ARRAY:
        made.may_view = tuple(obj for obj in instances(sources) if obj.origin in libraries.SPLITS_VIEWS)


def spoil(values: Values, result: Instance) -> None:
    """Let these objects fare no better in a pickle than the result of the call that changed them, which fails."""
    result.faithful = False
    for obj in instances(wholes(values)):
        hold(obj, (result,))


def hold(made: Instance, *objects: Values) -> None:
    """Let a result contain these objects. Of too many, one from each allocation site is kept."""
    held = dict.fromkeys(obj for values in (made.held, *objects) for obj in values)
    made.held = tuple(held)
    if len(held) > MOST_HELD:
        made.held = tuple({(obj.site or obj): obj for obj in held}.values())


def notable(values: Values) -> Values:
    """The objects, among these and inside their containers, that are more than plain data."""
    found: list[Obj] = []
    todo, seen = list(values), set(values)
    while todo:
        obj = todo.pop()
        inner: Values = ()
        if isinstance(obj, Definition | Bound):
            found.append(obj)
        elif isinstance(obj, External):
            found += [] if libraries.is_sent_by_name(obj.name) else [obj]
        elif isinstance(obj, Instance) and _is_notable(obj):
            found.append(obj)
        elif isinstance(obj, Instance):
            found += obj.held
            inner = obj.targets("item", "summarized")
        todo += (part for part in inner if part not in seen)
        seen.update(inner)
    return tuple(found)


def _is_notable(obj: Instance) -> bool:
    if obj.cls or obj.shared:
        return True
    if obj.refused:
        return not obj.refused.read_once
    if obj.kind != "object" or obj.origin in libraries.ARRAY_LIKE:
        return False
    return bool(obj.attrs or obj.retained) or not is_faithful(obj)
