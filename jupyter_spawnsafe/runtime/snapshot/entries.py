"""Freeze one entry of a snapshot, and arrange the entries in order and in groups.

Each entry is pickled alone, so that a worker can load it alone. Entries that turn out to share an object are pickled
again as one group, with one memo, so that they share it in the worker too.
"""

from __future__ import annotations

from types import BuiltinFunctionType, CodeType, FunctionType

from jupyter_spawnsafe.objects.contents import is_class
from jupyter_spawnsafe.runtime.pickling import explain
from jupyter_spawnsafe.runtime.process import cpython_layout
from jupyter_spawnsafe.runtime.process.main_namespace import split_key
from jupyter_spawnsafe.runtime.snapshot.format import PROCESS
from jupyter_spawnsafe.runtime.snapshot.freezer import NO_LIMIT
from jupyter_spawnsafe.runtime.snapshot.own_globals import EntryFreezer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from jupyter_spawnsafe.runtime.snapshot.freezer import SnapshotContext
    from jupyter_spawnsafe.runtime.snapshot.own_globals import OwnGlobals

_NO_IDENTITY = {str, bytes, CodeType, BuiltinFunctionType}  # Nobody can tell a copy of these from the object.
_LONG_PICKLE = 1 << 18
_ATTEMPTS = 3
_LONGEST_COMMON = 50


class FrozenEntry:
    """A global, the process object or a change to a module, pickled alone."""

    def __init__(
        self,
        context: SnapshotContext,
        own: OwnGlobals,
        key: str,
        value: object,
        *,
        is_needed: bool,
        limit: float = NO_LIMIT,
        shares_arguments: bool = False,
    ) -> None:
        self.key = key
        self.value = value
        self.is_needed = is_needed
        self.is_deep = False
        for attempt in range(1, _ATTEMPTS + 1):
            self.freezer = EntryFreezer(context, own, (key,), is_deep=self.is_deep, limit=limit)
            self.freezer.is_needed = is_needed
            self.freezer.shares_arguments = shares_arguments
            try:
                self.pickles = self.freezer.freeze(value)
                break
            except RecursionError:
                if self.is_deep or attempt == _ATTEMPTS:
                    raise
                self.is_deep = True
            except RuntimeError:  # Another thread has changed a container under us.
                if attempt == _ATTEMPTS:
                    raise
        self.needs = self.freezer.needs
        self.modules = self.freezer.modules
        self.references = self.freezer.references
        self.reachable = self.freezer.reachable
        self.unsendables = self.freezer.replaced
        self.tokens = dict(self.freezer.tokens)
        self.length = self.freezer.output.tell()
        self.size = self.length + self.freezer.mapped

    def paths_to_unsendables(self, starts: Iterable[explain.Start], *, enters_definitions: bool) -> dict[int, str]:
        reduce = self.freezer.reduce_fully
        return explain.find_paths(starts, self.unsendables, reduce, enters_definitions=enters_definitions)


def in_loading_order(entries: dict[str, FrozenEntry]) -> list[FrozenEntry]:
    """Sort the entries. Unpickling runs `__hash__` and `__setstate__`, so what those may read comes first."""
    position = _needs_first(entries)

    def rank(entry: FrozenEntry) -> tuple[bool, bool, bool, bool, int]:
        has_code = bool(entry.needs or entry.tokens)
        is_data = not (type(entry.value) is FunctionType or is_class(entry.value))
        return not entry.is_needed, entry.key == PROCESS, has_code, is_data, position[entry.key]

    return sorted(entries.values(), key=rank)


def _needs_first(entries: dict[str, FrozenEntry]) -> dict[str, int]:
    """The position of each key in a depth-first order in which an entry follows those that it needs."""
    position: dict[str, int] = {}
    seen = set()
    stack = [(key, False) for key in reversed(entries)]
    while stack:
        key, is_finished = stack.pop()
        if is_finished:
            position[key] = len(position)
        elif key not in seen:
            seen.add(key)
            stack.append((key, True))
            stack += [(name, False) for name in sorted(entries[key].needs) if name in entries]
    return position


class _DisjointSets:
    def __init__(self, count: int) -> None:
        self._leaders = list(range(count))

    def leader(self, member: int) -> int:
        leaders = self._leaders
        while leaders[member] != member:
            leaders[member] = leaders[leaders[member]]
            member = leaders[member]
        return member

    def join(self, first: int, second: int) -> None:
        self._leaders[self.leader(first)] = self.leader(second)


def group(context: SnapshotContext, entries: list[FrozenEntry]) -> tuple[list[list[FrozenEntry]], set[int]]:
    """The entries in groups that share no object with each other, and the ids of the objects that are shared."""
    sets = _DisjointSets(len(entries))
    shared: set[int] = set()
    first_holder: dict[int, int] = {}  # By an object's id, the position of an entry.
    objects = []
    longest = _too_long_to_read(entries)
    # A string or a tuple that is a whole global may be a sentinel, which is compared by identity.
    sentinels: dict[int, set[str]] = {}  # The modules that have one, by its id.
    for entry in entries:
        if type(entry.value) in (str, tuple):
            sentinels.setdefault(id(entry.value), set()).add(split_key(entry.key)[0])
    for position, entry in enumerate(entries):
        if position == longest:
            continue
        module, _ = split_key(entry.key)
        memo: Any = entry.freezer.memo.copy()
        for identity, (_, obj) in memo.items():
            if identity in context.interned:
                continue
            if type(obj) in _NO_IDENTITY or (module and _is_common_value(obj)):
                # Python makes one object of equal names and constants, in modules that have nothing to share.
                homes = sentinels.get(identity)
                if homes is None or (module and module not in homes) or (obj == entry.key and "" not in homes):
                    continue
            if identity in first_holder:
                shared.add(identity)
                sets.join(first_holder[identity], position)
            else:
                first_holder[identity] = position
                if type(obj) is not str:  # Its reference count, which `in_memo` reads, may not change.
                    objects.append(obj)
    if longest is not None:
        for identity in cpython_layout.in_memo(entries[longest].freezer, objects):
            shared.add(identity)
            sets.join(first_holder[identity], longest)
    _join_cycles(entries, sets)
    groups: dict[int, list[FrozenEntry]] = {}
    for position, entry in enumerate(entries):
        groups.setdefault(sets.leader(position), []).append(entry)
    return list(groups.values()), shared


def _is_common_value(obj: Any) -> bool:
    """Whether this is immutable, and held by many definitions only because a cache or the compiler made it once."""
    if type(obj) in (tuple, frozenset):
        return len(obj) <= _LONGEST_COMMON
    return type(obj).__module__ in ("typing", "types") and type(obj).__name__.endswith(("Alias", "Union", "UnionType"))


def _join_cycles(entries: list[FrozenEntry], sets: _DisjointSets) -> None:
    """Join the groups that refer to each other's definitions in a circle, since none could be loaded first."""
    positions = {entry.key: position for position, entry in enumerate(entries)}
    edges: dict[int, list[int]] = {}
    for position, entry in enumerate(entries):
        for key in entry.references & positions.keys():
            edges.setdefault(sets.leader(position), []).append(sets.leader(positions[key]))
    # A depth-first search in which an edge back into the path contracts all that lies between.
    depths: dict[int, int] = {}  # Of the groups on the path, by their leader.
    seen: set[int] = set()
    for start in edges:
        if start in seen:
            continue
        seen.add(start)
        depths[start] = 0
        path = [(start, list(edges[start]))]
        while path:
            leader, targets = path[-1]
            if not targets:
                del depths[leader]
                path.pop()
                continue
            target = sets.leader(targets.pop())
            if target in depths:
                while len(path) > depths[target] + 1:
                    member, its_targets = path.pop()
                    del depths[member]
                    sets.join(member, target)
                    path[-1][1].extend(its_targets)
            elif target not in seen:
                seen.add(target)
                depths[target] = len(path)
                path.append((target, list(edges.get(target, ()))))


def _too_long_to_read(entries: list[FrozenEntry]) -> int | None:
    """The position of the longest entry, if its memo is better asked about the others' objects than read."""
    longest = max(range(len(entries)), key=lambda position: entries[position].length)
    if entries[longest].length > _LONG_PICKLE and cpython_layout.in_memo.works():
        return longest
    return None


def freeze_together(context: SnapshotContext, own: OwnGlobals, members: list[FrozenEntry]) -> memoryview:
    """A group's stream of pickles. Each entry's tokens become those that it is the first to hold."""
    if len(members) == 1:
        return members[0].freezer.output.getbuffer()
    keys = {entry.key for entry in members}
    freezer = EntryFreezer(context, own, keys, is_deep=any(entry.is_deep for entry in members))
    for entry in members:
        freezer.is_needed = entry.is_needed
        freezer.tokens = {}
        entry.pickles = freezer.freeze(entry.value)
        entry.tokens = freezer.tokens
    return freezer.output.getbuffer()
