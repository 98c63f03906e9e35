"""Writes to variables and objects, kept in a journal so that a branch or a worker can be taken back."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from jupyter_spawnsafe.analysis.values.abstract import (
    ABSENT,
    Instance,
    Slots,
    Values,
    instances,
    is_plain_data,
    present,
    union,
)

T = TypeVar("T")
MOST_VALUES = 8
UNSET: Values = (ABSENT,)
_Outcome = dict[tuple[int, object], tuple[Slots, Values]]


class Heap:
    def __init__(self) -> None:
        self.time = 0
        self._journal: list[tuple[Slots, object, Values]] = []
        self._open = 0

    def tick(self) -> int:
        self.time += 1
        return self.time

    def write(self, slots: Slots, key: object, values: Values) -> None:
        if self._open:
            self._journal.append((slots, key, slots.get(key, UNSET)))
        self._put(slots, key, values)

    def add(self, slots: Slots, key: object, values: Values) -> None:
        """Write without forgetting what was there."""
        self.write(slots, key, self.merged(union(slots.get(key, UNSET), values)))

    def merged(self, values: Values) -> Values:
        """Let one stand-in speak for the many pieces of plain data that loops and branches pile up."""
        plain = tuple(filter(is_plain_data, values)) if len(values) > MOST_VALUES else ()
        if len(plain) < 2:
            return values
        speaker = Instance(self.tick(), plain[-1].site, instances(plain)[-1].origin)
        speaker.part_of = speaker.speaks_for = plain
        return (*(obj for obj in values if not is_plain_data(obj)), speaker)

    def remove(self, slots: Slots, key: object) -> None:
        self.write(slots, key, UNSET)

    def either(self, *arms: Callable[[], T]) -> list[T]:
        """Run each arm from the same state, and leave the union of what they wrote."""
        results, outcomes = [], []
        for arm in arms:
            with self.trial() as outcome:
                results.append(arm())
            outcomes.append(outcome)
        touched = {address: slots for outcome in outcomes for address, (slots, _) in outcome.items()}
        for address, slots in touched.items():
            before = slots.get(address[1], UNSET)
            after = (outcome[address][1] if address in outcome else before for outcome in outcomes)
            self.write(slots, address[1], self.merged(union(*after)))
        return results

    def perhaps(self, arm: Callable[[], T]) -> T:
        with self.trial() as outcome:
            result = arm()
        for (_, key), (slots, values) in outcome.items():
            self.add(slots, key, values)
        return result

    @contextmanager
    def trial(self) -> Iterator[_Outcome]:
        """Take back the block's writes to older objects. Those that it made keep their contents."""
        start, mark = self.tick(), len(self._journal)
        outcome: _Outcome = {}
        self._open += 1
        yield outcome
        self._open -= 1
        written = [entry for entry in self._journal[mark:] if entry[0].born < start]
        del self._journal[mark:]
        for slots, key, _ in written:
            outcome[id(slots), key] = slots, slots.get(key, UNSET)
        for slots, key, before in reversed(written):
            self._put(slots, key, before)

    def _put(self, slots: Slots, key: object, values: Values) -> None:
        if values == UNSET:
            slots.pop(key, None)
        else:
            slots[key] = values
        if slots.history is not None:
            slots.history.setdefault(key, []).append((self.tick(), values))


def value_at(variables: Slots, name: str, time: int) -> Values:
    """What a module's variable held at an earlier moment."""
    history = (variables.history or {}).get(name, [])
    index = bisect_right(history, time, key=lambda entry: entry[0])
    return present(history[index - 1][1]) if index else ()
