"""Follow objects as multiprocessing's pickler would, but write nothing and go on past every obstacle."""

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

from jupyter_spawnsafe.checker.live.parts import PartFinder
from jupyter_spawnsafe.checker.live.payload import Link, Obstacle, Payload
from jupyter_spawnsafe.checker.live.plain_data import PlainData

SECONDS = 15.0
"""The time limit. A `__reduce__` can make new objects without end."""
_CHUNK = 1024
_WORTH_A_BULK_TEST = 16
_HOPELESS = 40
"""At this many times the depth that pickle can manage, the walk stops following what hooks make."""


class Walk:
    """The obstacles in some payloads. It holds the objects that it found, so drop it when done."""

    def __init__(self, payloads: Iterable[Payload], seconds: float = SECONDS) -> None:
        self.obstacles: list[Obstacle] = []
        self.examples: dict[type, tuple[Payload, Link]] = {}
        """The first instance of each class that was met."""
        self.inherited: set[int] = set()
        """The ids of the queues, locks and pipes."""
        self.seconds = seconds
        self.deadline = time.monotonic() + seconds
        finder = PartFinder()
        seen_by_transfer: dict[str, dict[int, object]] = {}
        # A `__getstate__` that prints would break a JSON report.
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            # Idle payloads come last, so that an object that is also really sent is an error.
            for payload in sorted(payloads, key=lambda payload: payload.idle):
                seen = seen_by_transfer.setdefault(payload.transfer, {})
                _Search(self, payload, finder, seen).run()


class _Search:
    """The walk of one payload. It is breadth first, so that each path is a shortest one."""

    def __init__(self, walk: Walk, payload: Payload, finder: PartFinder, seen: dict[int, object]) -> None:
        """`seen` holds on to its objects, or the id of a state that was made for pickling could be used again."""
        self._walk = walk
        self._payload = payload
        self._finder = finder
        self._seen = seen
        self._plain = PlainData(seen)
        # An instance is two links here, and takes the pickler at least three levels of recursion.
        self._deepest = sys.getrecursionlimit() // 2
        self._is_too_deep = False
        self._waiting: deque[tuple[Link | None, Iterator[Any] | None]] = deque([(None, iter([payload.value]))])
        """Each entry is a link to visit, or a link with those of its items that are still to be visited."""

    def run(self) -> None:
        root = Link(self._payload.value)
        if self._payload.unread:
            self._give_up(root, self._payload.unread)
            return
        while self._waiting:
            if time.monotonic() > self._walk.deadline:
                self._give_up(root, f"after {self._walk.seconds:g} s")
                return
            link, items = self._waiting.popleft()
            try:
                if items is not None:
                    self._visit_chunk(link, items)
                elif link is not None:
                    self._visit(link)
            except Exception as error:  # Such as a dict that another thread changes.
                self._give_up(link or root, f"at a {type(error).__name__}")

    def _give_up(self, link: Link, where: str) -> None:
        self._walk.obstacles.append(Obstacle("unread", self._payload, link, where))

    def _visit_chunk(self, holder: Link | None, items: Iterator[Any]) -> None:
        chunk = list(islice(items, _CHUNK))
        if len(chunk) == _CHUNK:
            self._waiting.append((holder, items))
        if len(chunk) >= _WORTH_A_BULK_TEST and self._plain.holds_nothing_new(chunk):
            return
        for item in chunk:
            if type(item) not in self._plain.leaves and id(item) not in self._seen:
                self._seen[id(item)] = item
                self._visit(Link(item, holder))

    def _visit(self, link: Link) -> None:
        walk, payload, kind = self._walk, self._payload, type(link.value)
        if link.depth > self._deepest and not self._is_too_deep:
            self._is_too_deep = True
            walk.obstacles.append(Obstacle("too-deep", payload, link.chain()[0]))

        parts = self._finder.parts(link.value, payload.transfer)
        if parts.obstacle:
            walk.obstacles.append(Obstacle(parts.obstacle, payload, link, parts.detail))
        elif parts.is_inherited:
            walk.inherited.add(id(link.value))
        elif parts.is_ordinary:
            self._plain.add_holder(kind)
        if parts.is_from_hook and link.depth > _HOPELESS * self._deepest:
            return
        if parts.obstacle != "refused":
            walk.examples.setdefault(kind, (payload, link))

        for step, part in parts.fields:
            if id(part) not in self._seen and not self._plain.is_flat(part):
                self._seen[id(part)] = part
                self._waiting.append((Link(part, link, step), None))
        for items in parts.items:
            self._waiting.append((link, items))
