"""Pass over a million plain rows at the speed of C, a level at a time."""

from __future__ import annotations

import gc
import sys
from itertools import compress
from typing import Any

from jupyter_spawnsafe.checker.live.internals import loaded_class

CONTAINERS = frozenset({dict, list, tuple, set, frozenset})
_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, bytearray, range})
_LIBRARY_ATOMS = {
    "datetime": ("date", "timedelta"),
    "decimal": ("Decimal",),
    "fractions": ("Fraction",),
    "pathlib": ("PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath"),
    "uuid": ("UUID",),
}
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
        for module, names in _LIBRARY_ATOMS.items():
            self.atoms |= {kind for name in names if isinstance(kind := loaded_class(module, name), type)}
        self._holders: set[type] = set(CONTAINERS)
        self._plain = self.atoms | self._holders

    def see_through(self, kind: type) -> None:
        """Note a class whose instances pickle as just what they refer to."""
        self._plain.add(kind)
        self._holders.add(kind)

    def is_flat(self, part: Any) -> bool:
        """Whether this is an atom or a tuple of atoms, as most of a recipe is."""
        return type(part) in self.atoms or (type(part) is tuple and self.atoms.issuperset(map(type, part)))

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
            level = gc.get_referents(*compress(level, map(self._holders.__contains__, map(type, level))))
        return False

    def _unseen(self, level: list[Any]) -> list[Any]:
        seen = self._seen
        return [item for item in level if id(item) not in seen]


def _size(level: list[Any]) -> int:
    return sum(map(len, compress(level, map(CONTAINERS.__contains__, map(type, level)))))
