"""A root is one thing in a snapshot: a global, the process object or a change to a library.

Each is pickled alone, so that a worker can load it alone. Roots that share an object are pickled again as one part.
"""

from __future__ import annotations

import io
import pickle
import sys
from types import BuiltinFunctionType, CodeType, FunctionType

from jupyter_spawnsafe.runtime import internals, namespace, paths
from jupyter_spawnsafe.runtime.start.freezer import Freezer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from jupyter_spawnsafe.runtime.start.freezer import Common

_NO_IDENTITY = {str, bytes, CodeType, BuiltinFunctionType}
_LONG = 1 << 18
_ATTEMPTS = 3


class Root:
    def __init__(
        self,
        common: Common,
        key: str,
        value: object,
        *,
        needed: bool,
        limit: float = float("inf"),
        shares_tensors: bool = False,
    ) -> None:
        self.key, self.value, self.needed = key, value, needed
        self.deep = False
        for attempt in range(1, _ATTEMPTS + 1):
            self.freezer = Freezer(common, deep=self.deep, limit=limit)
            self.freezer.needed, self.freezer.shares_tensors = needed, shares_tensors
            try:
                self.count = self.freezer.freeze(value)
                break
            except RecursionError:
                if self.deep or attempt == _ATTEMPTS:
                    raise
                self.deep = True
            except RuntimeError:  # Another thread has changed a container under us.
                if attempt == _ATTEMPTS:
                    raise
        self.needs, self.holes = self.freezer.needs, self.freezer.met
        self.tokens = dict(self.freezer.tokens)
        self.length = self.freezer.output.tell()
        self.size = self.length + self.freezer.mapped

    def find_holes(self, starts: Iterable[tuple[str, object]], *, definitions: bool) -> dict[int, str]:
        def reduce(value: Any) -> Any:
            return None if internals.is_torch_memory(value) else self.freezer.reduce_fully(value)

        return paths.find(starts, self.holes, reduce, definitions=definitions) if self.holes else {}


def in_loading_order(roots: dict[str, Root], last: str) -> list[Root]:
    """Unpickling runs `__hash__` and `__setstate__`, so what those may read comes first."""
    position: dict[str, int] = {}
    seen = set()
    stack = [(key, False) for key in reversed(roots)]
    while stack:
        key, finished = stack.pop()
        if finished:
            position[key] = len(position)
        elif key not in seen:
            seen.add(key)
            stack += [(key, True), *((name, False) for name in sorted(roots[key].needs) if name in roots)]

    def rank(root: Root) -> tuple[bool, bool, bool, bool, int]:
        has_code = bool(root.needs or root.tokens)
        is_data = not (type(root.value) is FunctionType or namespace.is_class(root.value))
        return not root.needed, root.key == last, has_code, is_data, position[root.key]

    return sorted(roots.values(), key=rank)


def group(common: Common, roots: list[Root]) -> tuple[list[list[Root]], set[int]]:
    """The roots in groups that share no object with each other, and the ids of the objects that are shared."""
    leader = list(range(len(roots)))
    shared: set[int] = set()

    def find(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    longest = max(range(len(roots)), key=lambda index: roots[index].length)
    skipped = longest if roots[longest].length > _LONG else None
    named_strings = {id(root.value) for root in roots if type(root.value) is str}  # Sentinels, perhaps.
    owners: dict[int, int] = {}
    objects = []
    for index, root in enumerate(roots):
        memo: Any = {} if index == skipped else root.freezer.memo.copy()
        for identity, (_, obj) in memo.items():
            if (type(obj) in _NO_IDENTITY and identity not in named_strings) or identity in common.unique:
                continue
            if (other := owners.setdefault(identity, index)) != index:
                shared.add(identity)
                leader[find(other)] = find(index)
            elif type(obj) is not str:
                objects.append(obj)
    if skipped is not None:
        for identity in _also_in(roots[skipped].freezer, objects):
            shared.add(identity)
            leader[find(owners[identity])] = find(skipped)
    groups: dict[int, list[Root]] = {}
    for index, root in enumerate(roots):
        groups.setdefault(find(index), []).append(root)
    return list(groups.values()), shared


def _also_in(pickler: pickle.Pickler, objects: list[object]) -> list[int]:
    """The ids of those objects that a pickler has seen.

    Reading a large memo from Python takes longer than pickling did. Copying it to another pickler is done in C, and
    adds a reference to exactly the objects that it holds.
    """
    twin = pickle.Pickler(io.BytesIO())
    before = list(map(sys.getrefcount, objects))
    twin.memo = pickler.memo
    after = list(map(sys.getrefcount, objects))
    return [id(obj) for obj, old, new in zip(objects, before, after, strict=True) if old != new]


def as_one(common: Common, members: list[Root]) -> memoryview:
    """One stream of pickles with one memo. Each root's tokens become those that it is the first to hold."""
    if len(members) == 1:
        return members[0].freezer.output.getbuffer()
    freezer = Freezer(common, deep=any(root.deep for root in members))
    for root in members:
        freezer.needed, freezer.tokens = root.needed, {}
        root.count = freezer.freeze(root.value)
        root.tokens = freezer.tokens
    return freezer.output.getbuffer()
