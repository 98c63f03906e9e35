"""Compare lines of text, leaving out what varies between runs of one program.

A line's *template* is its words with every number taken out. Lines of one template share what is learnt: an unseeded
loss that happens to repeat in one of a hundred epochs is still unseeded.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile, zip_longest
from typing import Literal

from jupyter_spawnsafe.runner.compare.outcome import Mismatch, Outcome, Tolerance

Order = Literal["fixed", "any", "contained"]
"""With `contained`, the side under test may have further lines."""
Lines = Sequence[str]
_Words = tuple[str, ...]

_FLOAT = re.compile(r"-?(?:\d+\.\d*(?:[eE][-+]?\d+)?|\d+[eE][-+]\d+)")
_WORD = re.compile(rf"{_FLOAT.pattern}(?!\w)|-\d+\b|\w+|\S")
_HAS_DIGIT = re.compile(r"\d")
_FREE = "\0"
_MOST_PATTERNS = 50


def compare_lines(
    references: Sequence[Lines], found: Lines, order: Order, tolerance: Tolerance, repeats: Sequence[Lines] = ()
) -> Outcome:
    """Compare with the first reference. What varies among the references, or among the `repeats`, is left out."""
    expected = references[0]
    if all(run == found for run in references):
        return Outcome(proved=len(expected))
    groups = [[_snapped(run, runs[0], tolerance) for run in runs] for runs in (references, repeats) if len(runs) > 1]
    noise = _Noise(groups, order)
    wanted, got = noise.masked(expected), noise.masked(found)
    typed = dict(zip([*wanted, *got], [*expected, *found], strict=True))
    if noise.unsteady_lines:
        wanted = [line for line in wanted if line not in noise.unsteady_lines]
        order = "contained"
    elif noise.is_shuffled and order == "fixed":
        order = "any"

    pair = (
        _first_in_order(wanted, got, tolerance) if order == "fixed" else _first_unmatched(wanted, got, order, tolerance)
    )
    mismatch = None
    if pair:
        reordered = order == "fixed" and Counter(wanted) == Counter(got)
        mismatch = Mismatch(typed.get(pair[0] or ""), typed.get(pair[1] or ""), reordered=reordered)
    proved = sum(_FREE not in line or bool(re.search(r"\w", line)) for line in wanted)
    return Outcome(mismatch, proved, noise.is_noisy)


def _words(line: str) -> _Words:
    return tuple(_WORD.findall(line))


def _template(words: _Words) -> _Words:
    return tuple("" if word == _FREE or _HAS_DIGIT.search(word) else word for word in words)


def _are_close(expected: str | None, found: str | None, tolerance: Tolerance) -> bool:
    if expected is None or found is None:
        return False
    if expected == found:
        return True
    ours, theirs = _words(expected), _words(found)
    if ours == theirs or len(ours) != len(theirs):
        return False
    different = [pair for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1]]
    return all(all(map(_FLOAT.fullmatch, pair)) and tolerance.accepts(*map(float, pair)) for pair in different)


def _snapped(lines: Lines, first: Lines, tolerance: Tolerance) -> Lines:
    """The lines, with those of the first run where they are close: what the tolerance covers is no noise."""
    if len(lines) != len(first):
        return lines
    return [old if _are_close(old, new, tolerance) else new for old, new in zip(first, lines, strict=True)]


def _first_in_order(wanted: Lines, got: Lines, tolerance: Tolerance) -> tuple[str | None, str | None] | None:
    for index, (expected, found) in enumerate(zip_longest(wanted, got)):
        if _are_close(expected, found, tolerance):
            continue
        if len(got) > len(wanted) and expected in got[index:]:
            return None, found
        if len(got) < len(wanted) and found in wanted[index:]:
            return expected, None
        return expected, found
    return None


def _first_unmatched(
    wanted: Lines, got: Lines, order: Order, tolerance: Tolerance
) -> tuple[str | None, str | None] | None:
    missing, extra = Counter(wanted) - Counter(got), Counter(got) - Counter(wanted)
    alike: defaultdict[_Words, list[str]] = defaultdict(list)
    for line in sorted(extra.elements()):
        alike[_template(_words(line))].append(line)
    for line in sorted(missing.elements()):
        candidates = alike[_template(_words(line))]
        close = next((other for other in candidates if _are_close(line, other, tolerance)), None)
        if close is None:
            others = candidates or ([] if order == "contained" else list(+extra))
            return line, next(iter(others), None)
        candidates.remove(close)
        extra[close] -= 1
    if +extra and order != "contained":
        return None, next(iter(+extra))
    return None


class _Noise:
    """What varies within each group of runs: first numbers, then the order, words, and at last whole lines."""

    def __init__(self, groups: Sequence[Sequence[Lines]], order: Order) -> None:
        self.is_noisy = False
        self.is_shuffled = False
        self.unsteady_lines: set[str] = set()
        self._numbers: defaultdict[_Words, set[int]] = defaultdict(set)
        # For each set of positions whose words vary, the templates that are left without those words.
        self._patterns: defaultdict[tuple[int, ...], set[_Words]] = defaultdict(set)
        # For each line whose number of words varies, how many stay the same at its start and at its end.
        self._ends: dict[int, tuple[int, int]] = {}
        for runs in groups:
            self._learn_numbers(runs)
        for runs in groups:
            self._learn_words([self.masked(run) for run in runs], order)
        for runs in groups:
            self._learn_lines([Counter(self.masked(run)) for run in runs])

    def masked(self, lines: Lines) -> list[str]:
        if not (self._numbers or self._patterns or self._ends):
            return list(lines)
        return [self._masked(index, line) for index, line in enumerate(lines)]

    def _masked(self, index: int, line: str) -> str:
        typed = _words(line)
        words = _freed(typed, self._numbers.get(_template(typed), ()))
        if index in self._ends:
            head, tail = self._ends[index]
            return " ".join([*words[:head], _FREE, *words[::-1][:tail][::-1]])
        for positions, templates in self._patterns.items():
            if _template(_freed(words, positions)) in templates:
                words = _freed(words, positions)
        return line if words == typed else " ".join(words)

    def _learn_numbers(self, runs: Sequence[Lines]) -> None:
        tables: list[defaultdict[_Words, list[_Words]]] = [defaultdict(list) for _ in runs]
        for table, run in zip(tables, runs, strict=True):
            for words in map(_words, run):
                table[_template(words)].append(words)
        for template in {template for table in tables for template in table}:
            present = [table[template] for table in tables if template in table]
            for position in (index for index, word in enumerate(template) if not word):
                columns = [Counter(words[position] for words in rows) for rows in present]
                if any(column != columns[0] for column in columns):
                    self._numbers[template].add(position)
                    self.is_noisy = True

    def _learn_words(self, runs: list[list[str]], order: Order) -> None:
        if order != "fixed" or all(run == runs[0] for run in runs):
            return
        self.is_noisy = True
        if all(Counter(run) == Counter(runs[0]) for run in runs):
            self.is_shuffled = True
        elif all(len(run) == len(runs[0]) for run in runs):
            for index, versions in enumerate(zip(*runs, strict=True)):
                if len(set(versions)) > 1:
                    self._learn_line(index, [_words(version) for version in versions])

    def _learn_line(self, index: int, versions: list[_Words]) -> None:
        if len({len(words) for words in versions}) == 1 and len(self._patterns) < _MOST_PATTERNS:
            columns = enumerate(zip(*versions, strict=True))
            positions = tuple(position for position, column in columns if len(set(column)) > 1)
            template = _template(_freed(versions[0], positions))
            # A pattern without a word would fit the cell's other lines too.
            if positions and any(word.isalpha() for word in template):
                self._patterns[positions].add(template)
                return
        head, tail = _shared_start(versions), _shared_start([words[::-1] for words in versions])
        known_head, known_tail = self._ends.get(index, (head, tail))
        self._ends[index] = min(head, known_head), min(tail, known_tail)

    def _learn_lines(self, runs: list[Counter[str]]) -> None:
        for run in runs[1:]:
            self.unsteady_lines.update(run - runs[0], runs[0] - run)
        self.is_noisy |= bool(self.unsteady_lines)


def _freed(words: _Words, positions: Sequence[int] | set[int]) -> _Words:
    return tuple(_FREE if index in positions else word for index, word in enumerate(words))


def _shared_start(versions: list[_Words]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*versions, strict=False))))
