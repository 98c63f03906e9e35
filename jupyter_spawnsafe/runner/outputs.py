"""Finds the first difference between two outputs that repeated runs do not show too."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

_ESCAPE_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TIME_MAGIC = re.compile(r"(CPU times|Wall time): |.* per loop \(")
_DURATION = re.compile(
    r"[\d.:]+(?= ?([mµμun]?s|secs?|seconds?|mins?|minutes?)\b| ?\w*/s(ec)?\b)"
    r"|\b(?P<word>(?:time|elapsed|took|duration|seconds)\W{1,4})[\d.:]+",
    re.I,
)


def screen_lines(printed: str) -> list[str]:
    """The lines that a terminal would be left showing."""
    lines = _ESCAPE_CODE.sub("", printed).removesuffix("\n").split("\n") if printed else []
    return [line.rstrip().rpartition("\r")[2] for line in lines]


@dataclass
class CellOutput:
    """What one cell printed, and how much of that stays the same from run to run."""

    label: str
    lines: list[str]
    timed: bool = False
    """The notebook reads a clock. Two runs under fork may then agree on a duration that spawn does not match."""
    free: bool = False
    """Not even the number of its lines is steady."""
    shuffled: bool = False
    samples: list[list[str]] = field(default_factory=list)
    """Its lines in runs of one program that differed only within lines."""

    def learn(self, one: Sequence[str], other: Sequence[str]) -> None:
        """Take in what the cell printed in two runs of one program."""
        if one == other:
            return
        if not len(one) == len(other) == len(self.lines):
            self.free = True
        elif Counter(one) == Counter(other):
            self.shuffled = True
        else:
            self.samples += [list(one), list(other)]

    def first_mismatch(self, output: Sequence[str], start: int) -> int | None:
        """The index of its first line that `output[start:]` does not match."""
        for index in range(len(self.lines)):
            if start + index >= len(output) or not self._accepts(index, output[start + index]):
                return None if self.shuffled and self.is_reordered(output, start) else index
        return None

    def is_reordered(self, output: Sequence[str], start: int) -> bool:
        return Counter(output[start : start + len(self.lines)]) == Counter(self.lines)

    def _accepts(self, index: int, line: str) -> bool:
        first = self.lines[index]
        if line == first or (_TIME_MAGIC.match(first) and _TIME_MAGIC.match(line)):
            return True
        wanted, words = self._words(first), self._words(line)
        seen = [self._words(sample[index]) for sample in self.samples]
        if all(sample == seen[0] for sample in seen):
            return words == wanted
        if all(len(sample) == len(wanted) for sample in [*seen, words]):
            varies = [len(set(column)) > 1 for column in zip(*seen, strict=True)]
            return all(a == b or is_free for a, b, is_free in zip(wanted, words, varies, strict=True))
        # The number of words varies, as with padded numbers. What all runs begin and end with still has to be there.
        head = _shared_words(seen)
        tail = _shared_words([sample[::-1] for sample in seen])
        return words[:head] == wanted[:head] and words[::-1][:tail] == wanted[::-1][:tail]

    def _words(self, line: str) -> list[str]:
        """Split a line into its words and the spaces between them, which count too."""
        return re.split(r"(\s+)", _DURATION.sub(r"\g<word>#", line) if self.timed else line)


def _shared_words(lines: list[list[str]]) -> int:
    """How many words all the lines begin with."""
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*lines, strict=False))))


@dataclass(frozen=True)
class Difference:
    where: str
    """A cell, or a range of cells that printed nothing to tell them apart by."""
    expected: str | None
    found: str | None
    """None where one side has no line left."""
    reordered: bool = False
    span: tuple[int, int] | None = None
    """The index of the section whose lines do not match, and where it begins in the output."""


@dataclass(frozen=True)
class Comparison:
    difference: Difference | None
    excused: list[str]
    """The cells that differ only in what is not steady."""


def compare(sections: Sequence[CellOutput], output: Sequence[str]) -> Comparison:
    excused: list[str] = []
    index = position = 0
    while index < len(sections):
        steady = next((i for i in range(index, len(sections)) if not sections[i].free), len(sections))
        end = next((i for i in range(steady, len(sections)) if sections[i].free), len(sections))
        if steady > index:
            free = [line for section in sections[index:steady] for line in section.lines]
            start = _find_again(sections[steady:end], output, position, len(free), last=end == len(sections))
            if list(output[position:start]) != free:
                excused += [section.label for section in sections[index:steady]]
            position = start
        for index in range(steady, end):
            section = sections[index]
            if (offset := section.first_mismatch(output, position)) is not None:
                return Comparison(_describe(sections, index, offset, output, position), excused)
            if list(output[position : position + len(section.lines)]) != section.lines:
                excused.append(section.label)
            position += len(section.lines)
        index = end
    if position < len(output):
        return Comparison(Difference(_since_last_print(sections, len(sections)), None, output[position]), excused)
    return Comparison(None, excused)


def learn_from_outputs(sections: Sequence[CellOutput], one: Sequence[str], other: Sequence[str]) -> None:
    """Take in two whole outputs of one program, for the sections that the first of them does not match."""
    taught = set()
    while (difference := compare(sections, one).difference) and difference.span and difference.span not in taught:
        taught.add(difference.span)
        index, start = difference.span
        end = start + len(sections[index].lines)
        if len(one) == len(other):
            sections[index].learn(one[start:end], other[start:end])
        elif one[start : end + 1] != other[start : end + 1]:
            sections[index].free = True


def _find_again(steady: Sequence[CellOutput], output: Sequence[str], earliest: int, usual: int, *, last: bool) -> int:
    """Where steady cells most likely begin, after others that printed `usual` lines in the first run."""
    length = sum(len(section.lines) for section in steady)
    if last:
        return max(earliest, len(output) - length)

    def matched(start: int) -> int:
        count = 0
        for section in steady:
            if (offset := section.first_mismatch(output, start + count)) is not None:
                return count + offset
            count += len(section.lines)
        return count

    starts = range(earliest, len(output) + 1)
    return max(starts, key=lambda start: (matched(start), -abs(start - earliest - usual)), default=earliest)


def _describe(sections: Sequence[CellOutput], index: int, offset: int, output: Sequence[str], start: int) -> Difference:
    section, at = sections[index], start + offset
    expected, found = section.lines[offset], output[at] if at < len(output) else None
    if section.is_reordered(output, start):
        return Difference(section.label, expected, found, reordered=True, span=(index, start))
    if offset == 0 and any(section.first_mismatch(output, at + extra) is None for extra in range(1, 100)):
        return Difference(_since_last_print(sections, index), None, found)
    return Difference(section.label, expected, found, span=(index, start))


def _since_last_print(sections: Sequence[CellOutput], index: int) -> str:
    """The cells that could have printed a line just before those of `sections[index]`."""
    first = next((i for i in reversed(range(index)) if sections[i].lines), 0)
    last = min(index, len(sections) - 1)
    return sections[first].label if first == last else f"{sections[first].label} to {sections[last].label}"
