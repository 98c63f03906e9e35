"""Compare values leaf by leaf, leaving out the leaves that vary between runs of one program."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from jupyter_spawnsafe.runner.compare.lines import compare_lines
from jupyter_spawnsafe.runner.compare.outcome import Mismatch, Outcome, Tolerance
from jupyter_spawnsafe.runner.compare.volatile import Volatile
from jupyter_spawnsafe.runner.leaves import Leaf, Leaves, Store

_INDEX = re.compile(r"\[\d+\]")
_CHUNK = 2**20
_NOTHING = object()


@dataclass(frozen=True)
class ValueComparer:
    store: Store
    tolerance: Tolerance
    volatile: Volatile

    def compare(self, references: Sequence[Leaves], found: Leaves, repeats: Sequence[Leaves] = ()) -> Outcome:
        """As `compare_lines`. The items of a list share their noise, as lines of one template do."""
        expected = references[0]
        unsteady = self._unsteady(references) | self._unsteady(repeats)
        has_steady_keys = all(run.keys() == group[0].keys() for group in (references, repeats) for run in group)
        mismatch, proved, is_noisy, is_partial = None, 0, False, False
        for path in expected | found if has_steady_keys else expected:
            ours, theirs = expected.get(path), found.get(path)
            if self._is_left_out(path, ours):
                continue
            if ours and theirs and ours.kind == theirs.kind == "opaque":
                is_partial = True
                continue
            if ours and theirs and self._is_text_in_all(path, [found, *references, *repeats]):
                outcome = self._compare_text(path, references, theirs, repeats, _pooled(path) in unsteady)
            elif _pooled(path) in unsteady:
                outcome = Outcome(is_noisy=True)
            else:
                outcome = Outcome(self._mismatch(ours, theirs), int(ours is not None and ours.kind != "form"))
            if outcome.mismatch and not mismatch:
                mismatch = replace(outcome.mismatch, path=path + outcome.mismatch.path)
            proved += outcome.proved
            is_noisy |= outcome.is_noisy
        if mismatch and not mismatch.reordered and self._items(expected) == self._items(found):
            mismatch = replace(mismatch, reordered=True)
        return Outcome(mismatch, proved, is_noisy or not has_steady_keys, is_partial)

    def _items(self, leaves: Leaves) -> list[str]:
        """What a value holds, whatever the order of its outermost lists."""
        items: defaultdict[str, list[tuple[str, object]]] = defaultdict(list)
        for path, leaf in leaves.items():
            index = _INDEX.search(path)
            content = sorted(map(repr, json.loads(self.store.read(leaf.content)))) if leaf.kind == "list" else leaf
            items[path[: index.end()] if index else path].append((_INDEX.sub("[]", path, count=1), content))
        return sorted(map(repr, items.values()))

    def _is_left_out(self, path: str, leaf: Leaf | None) -> bool:
        is_measure = leaf is not None and (isinstance(leaf.content, float) or "f" in leaf.dtype)
        return (is_measure and self.volatile.is_time(path)) or bool(path and self.volatile.is_ignored(path))

    @staticmethod
    def _is_text_in_all(path: str, runs: Sequence[Leaves]) -> bool:
        return all(path in run and run[path].kind == "text" for run in runs)

    def _compare_text(
        self,
        path: str,
        references: Sequence[Leaves],
        found: Leaf,
        repeats: Sequence[Leaves],
        is_unsteady: bool,
    ) -> Outcome:
        if is_unsteady and _INDEX.search(path):
            return Outcome(is_noisy=True)
        if all(run[path] == found for run in references):
            return Outcome(proved=1)
        expected, again = ([self._lines(run[path]) for run in group] for group in (references, repeats))
        return compare_lines(expected, self._lines(found), "fixed", self.tolerance, again)

    def _lines(self, leaf: Leaf) -> list[str]:
        return self.volatile.steady(line or " " for line in leaf.content.split("\n"))

    def _unsteady(self, runs: Sequence[Leaves]) -> set[str]:
        """The pooled paths whose leaves are not the same in all these runs."""
        unsteady = set()
        for run in runs[1:]:
            for path in run.keys() | runs[0].keys():
                ours, theirs = runs[0].get(path), run.get(path)
                if self._mismatch(ours, theirs):
                    unsteady.add(_pooled(path))
        return unsteady

    def _mismatch(self, ours: Leaf | None, theirs: Leaf | None) -> Mismatch | None:
        if ours == theirs:
            return None
        if ours and theirs and (ours.kind, ours.dtype) == (theirs.kind, theirs.dtype):
            if ours.kind == "number" and self.tolerance.accepts(ours.content, theirs.content):
                return None
            if ours.kind == "list":
                return self._list_mismatch(ours, theirs)
            if ours.kind == "array":
                return self._array_mismatch(ours, theirs)
        return Mismatch(_shown(ours), _shown(theirs))

    def _list_mismatch(self, ours: Leaf, theirs: Leaf) -> Mismatch | None:
        lists = [json.loads(self.store.read(leaf.content)) for leaf in (ours, theirs)]
        for index, pair in enumerate(zip_longest(*lists, fillvalue=_NOTHING)):
            if not self.tolerance.accepts(*pair):
                expected, found = (None if item is _NOTHING else repr(item) for item in pair)
                return Mismatch(expected, found, f"[{index}]")
        return None

    def _array_mismatch(self, ours: Leaf, theirs: Leaf) -> Mismatch | None:
        try:
            expected, found = self._array(ours), self._array(theirs)
        except (ImportError, TypeError, ValueError):
            return Mismatch(_shown(ours), _shown(theirs))
        if expected.size != found.size:
            return Mismatch(f"{expected.size} items", f"{found.size} items")
        for start in range(0, expected.size, _CHUNK):
            same = self._are_close(expected[start : start + _CHUNK], found[start : start + _CHUNK])
            if not same.all():
                index = start + int(same.argmin())
                return Mismatch(str(expected[index]), str(found[index]), f".flat[{index}]")
        return None

    def _array(self, leaf: Leaf) -> Any:
        import numpy

        data = self.store.read(leaf.content)
        if leaf.dtype == "bfloat16":  # The upper half of a float32.
            return (numpy.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4")
        return numpy.frombuffer(data, leaf.dtype)

    def _are_close(self, expected: Any, found: Any) -> Any:
        import numpy

        if expected.dtype.kind not in "fc":
            return (expected == found) | ((expected != expected) & (found != found))
        wide = numpy.result_type(expected.dtype, float)
        relative, absolute = self.tolerance.relative, self.tolerance.absolute
        with numpy.errstate(all="ignore"):
            return numpy.isclose(found.astype(wide), expected.astype(wide), relative, absolute, equal_nan=True)


def _pooled(path: str) -> str:
    """The path without the indexes of lists of records. A short tuple's items are not alike, so the last one stays."""
    return re.sub(r"\[\d+\](?=.)|(?<=.)\[\d{2,}\]$|^\[\d{2,}\]$", "[]", path)


def _shown(leaf: Leaf | None) -> str | None:
    if leaf is None:
        return None
    if leaf.kind in ("bytes", "array", "list"):
        return f"({leaf.kind} with the SHA-256 {leaf.content[:12]}...)"
    return f"<{leaf.content}>" if leaf.kind == "opaque" else str(leaf.content)
