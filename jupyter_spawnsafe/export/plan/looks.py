"""Where workers look past a value, at something that differs between a copy and its original though they are equal."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.facts import Facts, Launch
from jupyter_spawnsafe.analysis.values.abstract import Class, External, Function, Instance, Obj, Site, Values, instances
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.copies import Copied
from jupyter_spawnsafe.libraries.dotted import last_of, package_of, words
from jupyter_spawnsafe.syntax.tree import all_nodes

_IGNORE_ORDER = words("sorted set frozenset any all min max len")
_STATE_HOOKS = ("__getstate__", "__setstate__")
_ANY_ATTRIBUTE = words("getattr hasattr vars __dict__")
_NANS = words("nan NaN NAN")


def telling_looks(facts: Facts, copied: Copied) -> Iterator[Blocker]:
    for launch in facts.launches:
        if launch.differs_from_fork:
            yield from _lost_in_copies(launch, copied)
    yield from _left_out(facts, copied)
    yield from _orders_of_sets(facts)
    yield from _nans(facts, copied)
    yield from _shown_classes(facts)


def _worker_functions(facts: Facts) -> list[Function]:
    return [each for each in (*facts.worker_definitions, *facts.module_definitions) if isinstance(each, Function)]


def _lost_in_copies(launch: Launch, copied: Copied) -> Iterator[Blocker]:
    for obj in launch.inherited:
        lost = libraries.LOST_IN_COPIES.get(package_of(obj.origin), ())
        used = sorted(launch.names_used.intersection(lost))
        if used and obj in copied:
            trail, sent_at = copied[obj]
            reason = f"workers get a copy of this as `{trail.path}`, and use `{used[0]}`, which may differ in a copy"
            yield Blocker(obj.site or sent_at, reason)


def _left_out(facts: Facts, copied: Copied) -> Iterator[Blocker]:
    """Attributes that a class's own pickling hooks drop or reset, and that workers read."""
    for obj, state in facts.own_states.items():
        if obj not in copied or not obj.cls:
            continue
        hooks = [hook for cls in obj.cls.lineage for name in _STATE_HOOKS for hook in cls.attrs.get(name, ())]
        changed = {str(name) for name, values in obj.attrs.items() if not _keeps(state, name, values)}
        for hook in hooks:
            changed |= _attributes(hook, ast.Store)
        for function in _worker_functions(facts):
            read = set() if function in hooks else _attributes(function, ast.Load)
            reads_any = not _ANY_ATTRIBUTE.isdisjoint({*read, *function.scope.free}) and function not in hooks
            if lost := sorted(changed if reads_any else changed & read):
                reason = f"a forked worker kept `{lost[0]}`, which this may leave out, and workers may read it"
                yield Blocker(hooks[0].site or function.site, reason)
                break


def _keeps(state: Values, name: object, values: Values) -> bool:
    return all(isinstance(each, Instance) and each.items.get(name) == values for each in state)


def _attributes(function: Obj, use: type[ast.expr_context]) -> set[str]:
    nodes = list(all_nodes(function.node)) if isinstance(function, Function) else []
    updated = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    attributes = (node for node in nodes if isinstance(node, ast.Attribute))
    return {node.attr for node in attributes if isinstance(node.ctx, use) or node in updated}


def _orders_of_sets(facts: Facts) -> Iterator[Blocker]:
    """A set's order rests on its history and on the hashes of the process, and a forked worker inherits both."""
    for (obj, site), launch in facts.listed_sets.items():
        if launch.differs_from_fork and obj in launch.inherited and not _ignores_order(site):
            yield Blocker(site, "workers go through a set here, whose order may not be the parent's: use `sorted`")


def _ignores_order(site: Site) -> bool:
    if isinstance(site.node, ast.SetComp):
        return True
    for node in all_nodes(site.cell.tree):
        if isinstance(node, ast.Call) and site.node in (node, *node.args):
            # Among equal keys, the order decides.
            has_key = any(keyword.arg == "key" for keyword in node.keywords)
            if ast.unparse(node.func) in _IGNORE_ORDER and not has_key:
                return True
    return False


def _nans(facts: Facts, copied: Copied) -> Iterator[Blocker]:
    """A NaN equals nothing, so `in` and a dict find it only as the very same object."""
    for table in instances(copied):
        if table.kind != "object" and table.site and any(map(_is_nan, table.targets("item"))):
            yield Blocker(table.site, "workers get a copy of this, in which a NaN is another object")
    for function in _worker_functions(facts) if copied else ():
        for node in all_nodes(function.node):
            if isinstance(node, ast.Compare) and _names_a_nan(node):
                yield Blocker(Site(function.site.cell, node), "a copy of a NaN is another object, and is not found")


def _is_nan(obj: object) -> bool:
    return isinstance(obj, External) and last_of(obj.name) in _NANS


def _names_a_nan(node: ast.AST) -> bool:
    names = (getattr(part, "attr", None) or getattr(part, "id", None) for part in all_nodes(node))
    return any(name in _NANS for name in names)


def _shown_classes(facts: Facts) -> Iterator[Blocker]:
    """The type of an object that was not followed may be one of the script's classes, whose text has its module."""
    if not any(isinstance(each, Class) for each in facts.worker_definitions):
        return
    for function in _worker_functions(facts):
        for node in all_nodes(function.node):
            for shown in filter(_is_a_type, _turned_into_text(node)):
                reason = "this may show `__main__` under fork, and `__mp_main__` in a spawned worker"
                yield Blocker(Site(function.site.cell, shown), reason)


def _turned_into_text(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.FormattedValue):
        return [node.value]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod):
        return node.right.elts if isinstance(node.right, ast.Tuple) else [node.right]
    if isinstance(node, ast.Call) and not ast.unparse(node.func).endswith(("isinstance", "issubclass", "super")):
        return node.args
    return []


def _is_a_type(node: ast.expr) -> bool:
    if isinstance(node, ast.Attribute):
        return node.attr == "__class__"
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "type"
