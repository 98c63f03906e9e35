"""Follow objects as multiprocessing's pickler would, but write nothing and go on past every fault."""

from __future__ import annotations

import contextlib
import io
import sys
import time
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from jupyter_spawnsafe.checker.live.crossing import Crossing, Fault, Link
from jupyter_spawnsafe.checker.live.recipes import Anatomy, Parts
from jupyter_spawnsafe.checker.live.skim import CONTAINERS, Skimmer

SECONDS = 15.0
"""A `__reduce__` can make new objects without end."""
_CHUNK = 1024
_WORTH_SKIMMING = 16


class Walk:
    """Breadth first, so that each path is a shortest one. It holds what it visited: drop it when done."""

    def __init__(self, crossings: Iterable[Crossing], seconds: float = SECONDS) -> None:
        self.faults: list[Fault] = []
        self.examples: dict[type, tuple[Crossing, Link]] = {}
        """The first instance of each class that was met."""
        self.inherited: set[int] = set()
        """The ids of the queues, locks and pipes."""
        self._anatomy = Anatomy()
        self._seconds = seconds
        # A `__getstate__` that prints would break a JSON report.
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            memos: dict[object, dict[int, object]] = {}
            self._deadline = time.monotonic() + seconds
            for crossing in sorted(crossings, key=lambda crossing: crossing.idle):
                self._follow(crossing, memos.setdefault(crossing.moment, {}))

    def _follow(self, crossing: Crossing, seen: dict[int, object]) -> None:
        """`seen` holds its objects, or the id of a state that was made for pickling could be used again."""
        skimmer = Skimmer(seen)
        # An instance is two links here, and takes the pickler at least three levels of recursion.
        deepest = sys.getrecursionlimit() // 2
        too_deep = False
        waiting: deque[tuple[Link | None, Iterator[Any] | None]] = deque([(None, iter([crossing.value]))])
        """Each entry is a link to visit, or a link with those of its items that are still to be visited."""

        def visit(link: Link) -> None:
            nonlocal too_deep
            value, kind = link.value, type(link.value)
            if link.depth > deepest and not too_deep:
                too_deep = True
                self.faults.append(Fault("too-deep", crossing, link.chain()[0]))
            parts = self._parts(value, crossing)
            if parts.fault:
                self.faults.append(Fault(parts.fault, crossing, link, parts.detail))
            elif parts.is_inherited:
                self.inherited.add(id(value))
            elif parts.is_ordinary:
                skimmer.see_through(kind)
            if parts.made and too_deep and link.depth > 40 * deepest:
                return  # Nothing this deep can be pickled, and it may have no end.
            if parts.fault != "refused":
                self.examples.setdefault(kind, (crossing, link))
            for step, part in parts.fields:
                if id(part) not in seen and not skimmer.is_flat(part):
                    seen[id(part)] = part
                    waiting.append((Link(part, link, step), None))
            waiting.extend((link, items) for items in parts.items)

        while waiting:
            holder, items = waiting.popleft()
            if time.monotonic() > self._deadline:
                self.faults.append(Fault("unread", crossing, Link(crossing.value), f"after {self._seconds:g} s"))
                return
            try:
                if items is None:
                    assert holder
                    visit(holder)
                    continue
                chunk = list(islice(items, _CHUNK))
                if len(chunk) == _CHUNK:
                    waiting.append((holder, items))
                if len(chunk) >= _WORTH_SKIMMING and skimmer.holds_nothing_new(chunk):
                    continue
                for item in chunk:
                    if type(item) not in skimmer.atoms and id(item) not in seen:
                        seen[id(item)] = item
                        visit(Link(item, holder))
            except Exception as error:  # Such as a dict that another thread changes.
                link = holder or Link(crossing.value)
                self.faults.append(Fault("unread", crossing, link, f"at a {type(error).__name__}"))

    def _parts(self, value: Any, crossing: Crossing) -> Parts:
        if type(value) is dict:
            return Parts(items=(iter(value), iter(value.values())))
        if type(value) in CONTAINERS:
            return Parts(items=(iter(value),))
        return self._anatomy.parts(value, crossing.moment)
