"""What a spawned worker gets as a pickled copy, where a forked one had the object itself. Each copy needs a proof."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.facts import Facts, Trail
from jupyter_spawnsafe.analysis.values.abstract import (
    COMPUTED_KEYS,
    Class,
    External,
    Function,
    Instance,
    Obj,
    Site,
    instances,
    is_enum,
)
from jupyter_spawnsafe.analysis.values.copies import GRAPH, is_faithful
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.syntax.scopes import own_nodes
from jupyter_spawnsafe.syntax.tree import all_nodes

Copied = Mapping[Obj, tuple[Trail, Site]]
"""Each object, with the way to it and the place that sends it."""

_HOOKS = {
    "__del__": "would run in each worker, on its copy",
    "__new__": "would run again as a worker loads a copy",
    "__getattribute__": "would run as a worker loads a copy",
}
_FILLING_HOOKS = ("__setitem__", "append", "extend", "add")
_REDUCING_HOOKS = ("__reduce__", "__reduce_ex__")
_MOST_LINKS_FOLLOWED = 200


def unproved_copies(facts: Facts, copied: Copied) -> Iterator[Blocker]:
    classes: dict[Class, None] = {}
    for obj, (trail, sent_at) in copied.items():
        if isinstance(obj, External) and obj.name not in facts.library_modules:
            if not libraries.is_sent_by_name(obj.name):
                yield Blocker(sent_at, f"workers get `{obj.name}` as `{trail.path}`, and it may not survive pickling")
        elif isinstance(obj, Instance) and not obj.launched_at:
            yield from _of_instance(obj, trail, obj.site or sent_at)
            if obj.cls:
                classes[obj.cls] = None
    for cls in classes:
        yield from _of_class(cls)
    if any(launch.differs_from_fork for launch in facts.launches):
        yield from _shared_attributes(facts)
    in_messages = {obj.cls: None for obj in instances(facts.in_messages) if obj.cls}
    for cls in sorted(in_messages, key=lambda cls: cls.allocated):
        yield from _of_hooks(cls, _REDUCING_HOOKS)
    yield from _chains(copied)
    yield from _keys(copied)


def _of_instance(obj: Instance, trail: Trail, site: Site) -> Iterator[Blocker]:
    start = f"workers get a copy of this as `{trail.path}`"
    if obj.refused and not obj.cls:
        yield Blocker(site, f"{start}, and it is {obj.refused.noun}")
    elif obj.may_be:
        yield Blocker(site, f"{start}, and it may be {obj.may_be.noun}, which pickle refuses")
    elif obj.origin == GRAPH:
        yield Blocker(site, f"{start}, and a model's result cannot be pickled with its gradient")
    elif obj.shared and obj.origin in libraries.SPLITS_VIEWS:
        yield Blocker(site, f"{start}, which no longer views the shared memory")
    elif obj.kind == "iterator" and any(map(_is_from_library, obj.targets("retained"))):
        yield Blocker(site, f"{start}, and an iterator over a library's object is not known to survive pickling")
    elif not obj.cls and not is_faithful(obj):
        yield Blocker(site, f"{start}, and what `{obj.origin}` gives here is not known to survive pickling")
    elif not obj.cls and (changes := [event for part in obj.lent.values() for event in part.changes]):
        yield Blocker(changes[0].site, f"workers get a copy of `{trail.path}`, which may lack this change")
    elif obj.assigned and obj.origin not in libraries.KEEPS_ATTRIBUTES and not obj.cls:
        for name, assigned_at in obj.assigned.items():
            if f"{package_of(obj.origin)}.{name}" not in libraries.STORED_ATTRIBUTES:
                yield Blocker(assigned_at, f"workers get a copy of `{trail.path}`, which may lack this attribute")


def _is_from_library(obj: Obj) -> bool:
    return isinstance(obj, Instance) and obj.kind == "object" and not obj.origin.startswith("builtins.")


def _of_class(cls: Class) -> Iterator[Blocker]:
    if is_enum(cls):
        return
    for base in cls.library_bases:
        if base not in libraries.KEEPS_ATTRIBUTES or not libraries.is_faithful(base):
            yield Blocker(cls.site, f"workers get a `{cls.qualname}`, and its base `{base}` may not survive pickling")
    methods = [obj for ancestor in cls.lineage for obj in ancestor.attrs.everything() if isinstance(obj, Function)]
    for method in methods:
        name = method.qualname.rpartition(".")[2]
        if name == "__init__" and _constructs_on_load(cls):
            yield Blocker(method.site, "this would run again, with other arguments, as a worker loads a copy")
    yield from _of_hooks(cls, (*_HOOKS, *_FILLING_HOOKS, *_REDUCING_HOOKS, "__setstate__"))


def _constructs_on_load(cls: Class) -> bool:
    has_own_way = any(name in ancestor.attrs for ancestor in cls.lineage for name in _REDUCING_HOOKS)
    return not has_own_way and any(base in libraries.CONSTRUCTS_ON_LOAD for base in cls.library_bases)


def _shared_attributes(facts: Facts) -> Iterator[Blocker]:
    """Objects whose `__dict__` is another object too. A copy has one of its own, and writes to it are not followed."""
    for cls in (*facts.worker_definitions, *facts.module_definitions):
        for name, values in cls.attrs.items() if isinstance(cls, Class) else ():
            for method in values:
                is_method = isinstance(method, Function) and name != "__setstate__"
                if is_method and method.site and any(map(_replaces_attributes, all_nodes(method.site.node))):
                    yield Blocker(method.site, "this replaces the object's `__dict__`, which a worker would not share")


def _replaces_attributes(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == "__dict__" and isinstance(node.ctx, ast.Store)


def _of_hooks(cls: Class, names: tuple[str, ...]) -> Iterator[Blocker]:
    for ancestor in cls.lineage:
        for name in names:
            for method in ancestor.attrs.get(name, ()):
                if isinstance(method, Function) and (problem := _problem_of_hook(cls, name, method)):
                    yield Blocker(method.site, f"this {problem}")


def _problem_of_hook(cls: Class, name: str, method: Function) -> str:
    if name in _HOOKS:
        return _HOOKS[name]
    is_container = _constructs_on_load(cls) or any(obj.kind != "object" for obj in cls.instances)
    if name in _FILLING_HOOKS and is_container:
        return "would run again as a worker loads a copy, before that has its attributes"
    if name in _FILLING_HOOKS or isinstance(method.node, ast.Lambda):
        return ""
    body = list(own_nodes(method.node.body))
    if any(isinstance(node, ast.Raise | ast.Assert) for node in body):
        return "may raise as a worker starts, and a stock Pool then starts workers for ever"
    returned = [node.value for node in body if isinstance(node, ast.Return) and node.value]
    if name in _REDUCING_HOOKS and any(not isinstance(value, ast.Tuple) for value in returned):
        return "may give the name of a global, which workers do not have as they load"
    return ""


def _chains(copied: Copied) -> Iterator[Blocker]:
    """Objects that lead to others from the same line. Pickle recurses along them, for as long as the program ran."""
    alike: dict[tuple[Site, Class | None, str], list[Instance]] = {}
    for obj in instances(copied):
        if obj.site and (obj.cls or obj.kind in ("list", "dict", "tuple")):
            alike.setdefault((obj.site, obj.cls, obj.kind), []).append(obj)
    for (site, _, _), objects in alike.items():
        others = set(objects)
        if len(others) > 1 and any(_leads_to(obj, others - {obj}) for obj in (objects[0], objects[-1])):
            yield Blocker(site, "workers get a chain of these objects, which may be longer than pickle can follow")


def _leads_to(start: Instance, goals: set[Instance]) -> bool:
    found = [start]
    seen = {start}
    for obj in found:
        if len(found) > _MOST_LINKS_FOLLOWED:
            break
        linked = [part for part in instances(obj.targets("attribute", "item")) if part not in seen]
        if not goals.isdisjoint(linked):
            return True
        seen.update(linked)
        found += linked
    return False


def _keys(copied: Copied) -> Iterator[Blocker]:
    """Keys that lead back to their own set or dict. Pickle hashes those before it has loaded their attributes."""
    for table in instances(copied):
        keys = table.items.everything() if table.kind == "set" else table.items.get(COMPUTED_KEYS, ())
        for key in instances(keys):
            has_own_hash = key.cls and any("__hash__" in cls.attrs or cls.fields for cls in key.cls.lineage)
            if has_own_hash and key.site and _leads_to(key, {table}):
                yield Blocker(key.site, "workers get this in a cycle, where pickle hashes it before it has attributes")
