"""Recognise plain data in bulk, so that a million rows are passed over at the speed of C."""

from __future__ import annotations

import gc
from collections.abc import Collection, Iterator
from functools import cache
from itertools import compress
from typing import Any

from jupyter_spawnsafe.libraries import loaded_scalar_types
from jupyter_spawnsafe.objects.contents import CONTAINERS, LEAVES, loaded_class

_CONTAINERS = frozenset(CONTAINERS)
_STANDARD_LEAVES = {
    "datetime": ("date", "timedelta"),
    "decimal": ("Decimal",),
    "fractions": ("Fraction",),
    "pathlib": ("PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath"),
    "uuid": ("UUID",),
}
_DEEPEST_LEVEL = 8
_WIDEST_LEVEL = 1_000_000
_USUAL_ROW = 32


class PlainData:
    """Knows which types cannot hold an obstacle themselves. It looks at a whole level of nesting at a time."""

    def __init__(self, seen: dict[int, object]) -> None:
        """`seen` is the walk's own table, by id, of what it has visited."""
        self._seen = seen
        self.leaves = _loaded_leaves()
        """The types whose values always pickle and hold nothing."""
        self._holders: set[type] = set(CONTAINERS)
        """The types that pickle as just what they refer to."""
        self._plain = self.leaves | self._holders

    def add_holder(self, kind: type) -> None:
        """Note a class whose instances pickle as just what they refer to."""
        self._plain.add(kind)
        self._holders.add(kind)

    def is_flat(self, part: Any) -> bool:
        """Whether this is a leaf or a tuple of leaves, as most of what `__reduce__` returns is."""
        if type(part) is tuple:
            return self.leaves.issuperset(map(type, part))
        return type(part) in self.leaves

    def holds_nothing_new(self, level: list[Any]) -> bool:
        """Whether all under `level` is plain data, or was visited already. False only means: look closer."""
        if not _collector_shows_contents():
            return False
        for _ in range(_DEEPEST_LEVEL):
            kinds = set(map(type, level))
            if kinds <= self.leaves:
                return True
            if not kinds <= self._plain:
                level = self._unseen(level)
                if not self._plain.issuperset(map(type, level)):
                    return False
            if _total_length(level) > _USUAL_ROW * len(level):  # The rows may all share one large table.
                level = self._unseen(_each_once(level))
                if _total_length(level) > _WIDEST_LEVEL:
                    return False
            # The collector must be told of all that can be part of a cycle, so what it leaves out holds nothing.
            level = gc.get_referents(*_of_types(level, self._holders))
        return False

    def _unseen(self, level: list[Any]) -> list[Any]:
        seen = self._seen
        return [item for item in level if id(item) not in seen]


@cache
def _collector_shows_contents() -> bool:
    """Whether `gc.get_referents` leads to all that a container or an instance holds, which Python does not promise."""

    class Holder:
        def __init__(self, held: object) -> None:
            self.held = held

    held = Holder(None)
    for holder in ([held], (held,), {held}, frozenset([held]), {held: 0}, {"key": held}, Holder(held)):
        direct = gc.get_referents(holder)
        in_its_dict = gc.get_referents(*(part for part in direct if type(part) is dict))
        if not any(part is held for part in (*direct, *in_its_dict)):
            return False
    return True


def _loaded_leaves() -> set[type]:
    leaves = set(LEAVES)
    for module, names in _STANDARD_LEAVES.items():
        loaded = (loaded_class(module, name) for name in names)
        leaves.update(kind for kind in loaded if isinstance(kind, type))
    return leaves | loaded_scalar_types()


# These three use `map` and `compress`, because a comprehension would run Python code for each row.


def _of_types(level: list[Any], kinds: Collection[type]) -> Iterator[Any]:
    is_wanted = map(kinds.__contains__, map(type, level))
    return compress(level, is_wanted)


def _total_length(level: list[Any]) -> int:
    return sum(map(len, _of_types(level, _CONTAINERS)))


def _each_once(level: list[Any]) -> list[Any]:
    by_id = dict(zip(map(id, level), level, strict=True))
    return list(by_id.values())
