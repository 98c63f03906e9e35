"""Pass over a million plain rows at the speed of C, a level at a time."""

from __future__ import annotations

import gc
import sys
from itertools import compress
from typing import Any

CONTAINERS = frozenset({dict, list, tuple, set, frozenset})
_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, bytearray, range})
_LEVELS = 8
_WIDEST_LEVEL = 1_000_000
_USUAL_ROW = 32


class Skimmer:
    def __init__(self, seen: dict[int, object]) -> None:
        self._seen = seen
        self.atoms: set[type] = set(_ATOMS)
        """Types whose values always pickle and hold nothing."""
        if scalars := getattr(sys.modules.get("numpy"), "sctypeDict", None):
            self.atoms |= {kind for kind in scalars.values() if kind.__name__ not in ("object_", "void")}
        self._plain = self.atoms | CONTAINERS

    def see_through(self, kind: type) -> None:
        """Note a class whose instances pickle as just what they refer to."""
        self._plain.add(kind)

    def holds_nothing_new(self, level: list[Any]) -> bool:
        """Whether all under `level` is plain data, or was visited already. False only means: look closer."""
        for _ in range(_LEVELS):
            kinds = set(map(type, level))
            if kinds <= self.atoms:
                return True
            if not kinds <= self._plain:
                level = self._unseen(level)
                if not self._plain.issuperset(map(type, level)):
                    return False
            if _size(level) > _USUAL_ROW * len(level):  # The rows may all share one large table.
                level = self._unseen(list(dict(zip(map(id, level), level, strict=True)).values()))
                if _size(level) > _WIDEST_LEVEL:
                    return False
            level = gc.get_referents(*level)
        return False

    def _unseen(self, level: list[Any]) -> list[Any]:
        seen = self._seen
        return [item for item in level if id(item) not in seen]


def _size(level: list[Any]) -> int:
    return sum(map(len, compress(level, map(CONTAINERS.__contains__, map(type, level)))))
