"""Freeze one entry of a snapshot, and arrange the entries in order and in groups.

Each entry is pickled alone, so that a worker can load it alone. Entries that turn out to share an object are pickled
again as one group, with one memo, so that they share it in the worker too.
"""

from __future__ import annotations

from itertools import islice
from types import BuiltinFunctionType, CodeType, FunctionType

from jupyter_spawnsafe.objects.contents import ATOMS, instance_dict, is_class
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
_MOST_ASKED = 8
_SAMPLES = 16
_DEEPEST_SAMPLE = 4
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
    """The entries in groups that share no object with each other, and the ids of the objects known to be shared.

    Reading a long memo takes longer than pickling did, so long entries are only asked about the others' objects. Those
    that a sample does not tie to the longest are read after all.
    """
    sharing = _Sharing(context, entries)
    long = _too_long_to_read(entries)
    for position in range(len(entries)):
        if position not in long:
            sharing.read(position)
    if len(long) > 1:
        sharing.add_samples(long)
    sharing.ask(long)
    sets = sharing.sets
    apart = [position for position in long if sets.leader(position) != sets.leader(long[0])]
    if apart:
        for position in apart:
            sharing.read(position)
        sharing.ask([position for position in long if position not in apart])
    _join_cycles(entries, sets)
    groups: dict[int, list[FrozenEntry]] = {}
    for position, entry in enumerate(entries):
        groups.setdefault(sets.leader(position), []).append(entry)
    return list(groups.values()), sharing.shared


class _Sharing:
    """Joins the entries that hold the same object. An entry is known by its position."""

    def __init__(self, context: SnapshotContext, entries: list[FrozenEntry]) -> None:
        self.sets = _DisjointSets(len(entries))
        self.shared: set[int] = set()
        self._interned = context.interned
        self._entries = entries
        self._first_holder: dict[int, int] = {}  # By an object's id.
        self._objects: dict[int, object] = {}  # Those to ask long entries about.
        # A string or a tuple that is a whole global may be a sentinel, which is compared by identity.
        self._sentinels: dict[int, set[str]] = {}  # The modules that have one, by its id.
        for entry in entries:
            if type(entry.value) in (str, tuple):
                self._sentinels.setdefault(id(entry.value), set()).add(split_key(entry.key)[0])

    def _hold(self, position: int, identity: int) -> None:
        first = self._first_holder.setdefault(identity, position)
        if first != position:
            self.shared.add(identity)
            self.sets.join(first, position)

    def read(self, position: int) -> None:
        entry = self._entries[position]
        module, _ = split_key(entry.key)
        memo: Any = entry.freezer.memo.copy()
        for identity, (_, obj) in memo.items():
            if identity in self._interned:
                continue
            if type(obj) in _NO_IDENTITY or (module and _is_common_value(obj)):
                # Python makes one object of equal names and constants, in modules that have nothing to share.
                homes = self._sentinels.get(identity)
                if homes is None or (module and module not in homes) or (obj == entry.key and "" not in homes):
                    continue
            self._hold(position, identity)
            if type(obj) is not str:  # Its reference count, which `in_memo` reads, may not change.
                self._objects[identity] = obj

    def add_samples(self, positions: list[int]) -> None:
        for position in positions:
            for obj in _samples(self._entries[position].value):
                if id(obj) not in self._interned:
                    self._objects[id(obj)] = obj

    def ask(self, positions: list[int]) -> None:
        objects = list(self._objects.values())
        for position in positions:
            for identity in cpython_layout.in_memo(self._entries[position].freezer, objects):
                self._hold(position, identity)


def _samples(value: object) -> list[Any]:
    """A value, and a few of the objects near its surface."""
    found, level = [], [value]
    for _ in range(_DEEPEST_SAMPLE):
        level = [obj for obj in level if type(obj) not in ATOMS and type(obj) not in _NO_IDENTITY]
        found += level
        level = [part for obj in level[:_SAMPLES] for part in _some_parts(obj)]
    return found


def _some_parts(obj: Any) -> list[Any]:
    if type(obj) in (list, tuple):
        return list(obj[:: len(obj) // _SAMPLES + 1])
    return list(islice((obj if type(obj) is dict else instance_dict(obj) or {}).values(), _SAMPLES))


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


def _too_long_to_read(entries: list[FrozenEntry]) -> list[int]:
    """The positions of the entries whose memo is better asked than read, longest first."""
    long = [position for position, entry in enumerate(entries) if entry.length > _LONG_PICKLE]
    long.sort(key=lambda position: -entries[position].length)
    return long[:_MOST_ASKED] if long and cpython_layout.in_memo.works() else []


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
