"""Writes to variables and objects, kept in a journal so that a branch or a worker can be taken back."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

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
from jupyter_spawnsafe.analysis.values.copies import hold, is_faithful

T = TypeVar("T")
MOST_VALUES = 8
UNSET: Values = (ABSENT,)
_Outcome = dict[tuple[int, object], tuple[Slots, Values]]
"""What a trial left in each slot that it wrote, by the identity of the `Slots` and the key."""


class Heap:
    """The clock of the abstract run, and the one way to write to `Slots`."""

    def __init__(self) -> None:
        self.time = 0
        self._journal: list[tuple[Slots, object, Values]] = []
        self._open_trials = 0

    def tick(self) -> int:
        self.time += 1
        return self.time

    def write(self, slots: Slots, key: object, values: Values) -> None:
        """A strong update: replace what the slot held."""
        if self._open_trials:
            self._journal.append((slots, key, slots.get(key, UNSET)))
        self.write_for_good(slots, key, values)

    def write_all(self, slots: Slots, entries: Mapping[Any, Values]) -> None:
        for key, values in list(entries.items()):
            self.write(slots, key, values)

    def add(self, slots: Slots, key: object, values: Values) -> None:
        """A weak update: write without forgetting what was there."""
        self.write(slots, key, self.widened(union(slots.get(key, UNSET), values)))

    def widened(self, values: Values) -> Values:
        """Put one summary in the place of the many pieces of plain data that loops and branches pile up."""
        if len(values) <= MOST_VALUES:
            return values
        plain = instances(filter(is_plain_data, values))
        if len(plain) < 2:
            return values
        summary = Instance(self.tick(), plain[-1].site, plain[-1].origin)
        summary.part_of = summary.summarizes = tuple(plain)
        summary.faithful = all(map(is_faithful, plain))
        hold(summary, *(obj.held for obj in plain))
        return (*(obj for obj in values if not is_plain_data(obj)), summary)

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
            self.write(slots, address[1], self.widened(union(*after)))
        return results

    def perhaps(self, arm: Callable[[], T]) -> T:
        """Run code that may not run, so that all its writes are weak."""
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
        self._open_trials += 1
        yield outcome
        self._open_trials -= 1
        written = [entry for entry in self._journal[mark:] if entry[0].allocated < start]
        del self._journal[mark:]
        for slots, key, _ in written:
            outcome[id(slots), key] = slots, slots.get(key, UNSET)
        for slots, key, before in reversed(written):
            self.write_for_good(slots, key, before)

    def write_for_good(self, slots: Slots, key: object, values: Values) -> None:
        """Write past the journal, so that no branch or worker takes it back."""
        if values == UNSET:
            dict.pop(slots, key, None)
        else:
            dict.__setitem__(slots, key, values)
        if slots.history is not None:
            slots.history.setdefault(key, []).append((self.tick(), values))


def value_at(variables: Slots, name: str, time: int) -> Values:
    """What a module's variable held at an earlier moment."""
    history = history_of(variables, name)
    index = bisect_right(history, time, key=lambda entry: entry[0])
    if index == 0:
        return ()
    _, values = history[index - 1]
    return present(values)


def history_of(variables: Slots, name: str) -> list[tuple[int, Values]]:
    """Every write of a module's variable, with its time."""
    return (variables.history or {}).get(name, [])
