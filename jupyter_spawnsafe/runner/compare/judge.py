"""Compare the runs of two sides, result by result."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from jupyter_spawnsafe.runner.compare.file_formats import read_value
from jupyter_spawnsafe.runner.compare.lines import Order, compare_lines
from jupyter_spawnsafe.runner.compare.outcome import Mismatch, Outcome
from jupyter_spawnsafe.runner.compare.values import ValueComparer
from jupyter_spawnsafe.runner.leaves import Leaf, Leaves, flatten
from jupyter_spawnsafe.runner.results import Channel, Results
from jupyter_spawnsafe.runner.traits import Traits
from jupyter_spawnsafe.runner.written_files import DELETED

Kind = Channel | Literal["value", "error", "file", "file names"]
_Compare = Callable[[Sequence[Results], Results], Outcome]
"""Compares one run with the runs of a reference."""

_WHOLE_RUN: dict[Channel, Order] = {
    Channel.WORKERS_PRINTED: "any",
    Channel.WORKERS_LOGGED: "any",
    # Each spawned worker repeats what libraries say once, and an export shows last values on standard error.
    Channel.LIBRARIES_LOGGED: "contained",
    Channel.STDERR: "contained",
}
_HAS_DIGIT = re.compile(r"[^\W_]*\d[^\W_]*")


@dataclass
class Runs:
    references: list[Results] = field(default_factory=list)
    tested: list[Results] = field(default_factory=list)
    """Those under spawn."""
    without_kernel: list[Results] = field(default_factory=list)
    """The notebook's cells under fork in a plain interpreter, where libraries act as they do for a script."""


@dataclass(frozen=True)
class Finding:
    """The verdict on one result: a cell's lines of one kind, its value or its error, or a file."""

    kind: Kind
    where: str
    outcome: Outcome
    differing_runs: int = 0
    """How many of the tested runs differ. With a mismatch, that is most of them."""
    is_scattered: bool = False
    """The tested runs differ from each other too."""
    without_kernel: bool = False
    """This comes out otherwise in a kernel, so the runs without one were the reference."""


@dataclass
class Judge:
    values: ValueComparer
    traits: Traits
    value_cells: Sequence[str]
    saved: Mapping[str, Order] | None = None
    """If the reference is the saved notebook: its cells to compare, each with the rule for its lines."""
    at_home: Callable[[str], str] = str
    _read_files: dict[str, Leaves] = field(default_factory=dict)

    def findings(self, runs: Runs) -> list[Finding]:
        tested = [_sorted_like(runs.references[0], run) for run in runs.tested]
        runs = replace(runs, tested=tested)
        results = self._results(runs) if self.saved is None else self._saved_results(runs, self.saved)
        return [self._finding(kind, where, compare, runs) for kind, where, compare in results]

    def _finding(self, kind: Kind, where: str, compare: _Compare, runs: Runs) -> Finding:
        references = runs.references
        first = self._excused(kind, compare(references, runs.tested[0]))
        if not first.mismatch:
            return Finding(kind, where or _noisy_cells(kind, references), first)
        if kind != "error" and runs.without_kernel and compare(references, runs.without_kernel[0]).mismatch:
            references = runs.without_kernel
        outcomes = [self._excused(kind, compare(references, run)) for run in runs.tested]
        differing = [outcome for outcome in outcomes if outcome.mismatch]
        outcome = differing[0] if 2 * len(differing) > len(outcomes) else next(o for o in outcomes if not o.mismatch)
        where = where or _cell_of(kind, differing, [*references, *runs.tested])
        is_scattered = len({each.mismatch for each in outcomes}) > 1
        return Finding(kind, where, outcome, len(differing), is_scattered, references is runs.without_kernel)

    def _excused(self, kind: Kind, outcome: Outcome) -> Outcome:
        """Another order is no difference where the code leaves it to chance."""
        has_no_order = self.traits.takes_what_comes_first or (kind == "file" and self.traits.appends)
        if outcome.mismatch and outcome.mismatch.reordered and has_no_order:
            return replace(outcome, mismatch=None)
        return outcome

    def _results(self, runs: Runs) -> Iterator[tuple[Kind, str, _Compare]]:
        both = (runs.references[0], runs.tested[0])
        for label in dict.fromkeys(label for run in both for label in run.lines[Channel.PRINTED]):
            if any(label in run.errors for run in both):
                yield "error", label, partial(_compare_errors, label)
            for channel in (Channel.PRINTED, Channel.LOGGED):
                if any(run.lines[channel].get(label) for run in both):
                    yield channel, label, partial(self._compare_cell, channel, label)
            if label in self.value_cells:
                yield "value", label, partial(self._compare_value, label, ())
        for channel in _WHOLE_RUN:
            if channel is not Channel.STDERR or self.traits.uses_stderr:
                yield channel, "", partial(self._compare_run, channel)
        yield "file names", "the names of its files", self._compare_names
        steady_names = {name for name in both[0].files if all(name in run.files for run in runs.references)}
        for key, name in _by_steady_name(both[0], steady_names).items():
            if both[0].files[name] != DELETED:
                yield "file", name, partial(self._compare_file, key, steady_names)

    def _saved_results(self, runs: Runs, saved: Mapping[str, Order]) -> Iterator[tuple[Kind, str, _Compare]]:
        """The saved run cannot be repeated, so the export's own runs have to show what varies."""
        for label, order in saved.items():
            yield Channel.PRINTED, label, partial(self._compare_saved_cell, label, order, runs.tested)
            if label in runs.references[0].values and label in self.value_cells:
                yield "value", label, partial(self._compare_value, label, runs.tested)

    def _compare_cell(self, channel: Channel, label: str, references: Sequence[Results], run: Results) -> Outcome:
        found, *expected = (each.lines[channel].get(label, []) for each in (run, *references))
        return compare_lines(expected, found, "fixed", self.values.tolerance)

    def _compare_run(self, channel: Channel, references: Sequence[Results], run: Results) -> Outcome:
        order = _WHOLE_RUN[channel]
        lines = (each.all_lines(channel) for each in (run, *references))
        found, *expected = (sorted(set(each) if order == "contained" else each) for each in lines)
        return compare_lines(expected, found, order, self.values.tolerance)

    def _compare_saved_cell(
        self, label: str, order: Order, tested: Sequence[Results], references: Sequence[Results], run: Results
    ) -> Outcome:
        def shown(each: Results) -> list[str]:
            return each.lines[Channel.PRINTED].get(label, []) + each.lines[Channel.WORKERS_PRINTED].get(label, [])

        repeats = [shown(each) for each in tested]
        if len(set(map(len, repeats))) > 1:
            return Outcome(is_noisy=True)
        # The saved text has the lines of workers and of log handlers among the cell's own.
        expected = shown(references[0])
        messages = tuple(filter(None, self.values.volatile.steady(run.log_lines.values())))
        if len(expected) > len(shown(run)):
            expected = [line for line in expected if line in shown(run) or not line.endswith(messages)]
        if order == "fixed" and run.lines[Channel.WORKERS_PRINTED].get(label):
            order = "any"
        return compare_lines([expected], shown(run), order, self.values.tolerance, repeats)

    def _compare_value(
        self, label: str, repeats: Sequence[Results], references: Sequence[Results], run: Results
    ) -> Outcome:
        expected, again = (
            [self._at_home(each.values.get(label, {})) for each in runs] for runs in (references, repeats)
        )
        return self.values.compare(expected, self._at_home(run.values.get(label, {})), again)

    def _at_home(self, leaves: Leaves) -> Leaves:
        return {
            path: Leaf("text", self.at_home(leaf.content)) if leaf.kind == "text" else leaf
            for path, leaf in leaves.items()
        }

    def _compare_names(self, references: Sequence[Results], run: Results) -> Outcome:
        def names(each: Results) -> list[str]:
            return [f"{name} {DELETED}" if kept == DELETED else name for name, kept in each.files.items()]

        outcome = compare_lines([names(each) for each in references], names(run), "any", self.values.tolerance)
        # A name that holds the time is the same file to its owner, and its content is still compared.
        return Outcome(outcome.mismatch, list(run.files.values()).count(DELETED))

    def _compare_file(self, key: str, steady_names: set[str], references: Sequence[Results], run: Results) -> Outcome:
        runs = (run, *references)
        kept = [each.files.get(_by_steady_name(each, steady_names, key).get(key, ""), DELETED) for each in runs]
        if DELETED in kept:  # The comparison of the names deals with it.
            return Outcome(is_noisy=DELETED in kept[1:])
        if kept[0] == kept[1]:
            return Outcome(proved=1)
        found, *expected = map(self._read, kept, runs)
        return self.values.compare(expected, found)

    def _read(self, kept: str, run: Results) -> Leaves:
        store = self.values.store
        if kept not in self._read_files:
            leaves = flatten(read_value(store.read(kept)), store) if (store.folder / kept).exists() else {}
            is_whole = leaves and all(leaf.kind != "opaque" for leaf in leaves.values())
            self._read_files[kept] = leaves if is_whole else {"": Leaf("bytes", kept)}
        leaves = self._at_home(self._read_files[kept])
        if run.log_lines and "" in leaves and leaves[""].kind == "text":
            lines = (run.log_lines.get(line.rstrip(), line) for line in leaves[""].content.split("\n"))
            return {"": Leaf("text", "\n".join(filter(None, lines)))}
        return leaves


def _compare_errors(label: str, references: Sequence[Results], run: Results) -> Outcome:
    expected = [each.errors.get(label) for each in references]
    found = run.errors.get(label)
    if len(set(expected)) > 1:
        return Outcome(is_noisy=True)
    return Outcome(proved=1) if found == expected[0] else Outcome(Mismatch(expected[0], found))


def _sorted_like(reference: Results, run: Results) -> Results:
    """The same lines are no difference if they were only put down to another cell or process."""
    own, workers = Channel.PRINTED, Channel.WORKERS_PRINTED
    lines = dict(run.lines)
    for channel in (own, Channel.LOGGED):
        if run.all_lines(channel) == reference.all_lines(channel):
            lines[channel] = {label: [] for label in run.lines[channel]} | reference.lines[channel]
    ours, theirs = (Counter(each.all_lines(own) + each.all_lines(workers)) for each in (reference, run))
    if ours == theirs and len(run.all_lines(own)) != len(reference.all_lines(own)):
        lines |= {own: reference.lines[own], workers: reference.lines[workers]}
    return replace(run, lines=lines)


def _by_steady_name(run: Results, steady_names: set[str], only: str | None = None) -> dict[str, str]:
    """The names of a run's files. One that varies, as with the time in it, is keyed by its words and its rank."""
    if only in steady_names:
        return {only: only}
    keyed = {}
    ranks: Counter[str] = Counter()
    for name in run.files:
        words = _HAS_DIGIT.sub("#", name)
        ranks[words] += name not in steady_names
        keyed[name if name in steady_names else f"{words}/{ranks[words]}"] = name
    return keyed


def _cell_of(kind: Kind, outcomes: Sequence[Outcome], runs: Sequence[Results]) -> str:
    """The cell with the first line that differs, for lines that are compared over the whole run."""
    assert isinstance(kind, Channel)
    mismatch = outcomes[0].mismatch if outcomes else None
    line = mismatch and (mismatch.expected or mismatch.found)
    return next(
        (label for run in runs for label, lines in run.lines[kind].items() if line in lines), f"the {kind.value}"
    )


def _noisy_cells(kind: Kind, references: Sequence[Results]) -> str:
    assert isinstance(kind, Channel)
    first, last = references[0].lines[kind], references[-1].lines[kind]
    labels = [label for label, lines in first.items() if sorted(lines) != sorted(last.get(label, []))]
    return ", ".join(labels) or f"the {kind.value}"
