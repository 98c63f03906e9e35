"""Write the verdict of `verify`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from jupyter_spawnsafe.checker.render import one_line
from jupyter_spawnsafe.checker.report import counted
from jupyter_spawnsafe.frontends.terminal import CommandError
from jupyter_spawnsafe.runner.compare.judge import Finding, Kind
from jupyter_spawnsafe.runner.results import Channel
from jupyter_spawnsafe.runner.sides import Sides
from jupyter_spawnsafe.runner.verification import Verdict
from jupyter_spawnsafe.runner.workspace import listed

_DIFFERENCES_SHOWN = 5
_WIDTH = 200
_UNITS: dict[Kind, str] = {
    Channel.PRINTED: "printed line",
    Channel.WORKERS_PRINTED: "printed line",
    Channel.STDERR: "printed line",
    Channel.LOGGED: "logged line",
    Channel.WORKERS_LOGGED: "logged line",
    Channel.LIBRARIES_LOGGED: "logged line",
    "value": "last value",
    "error": "deliberate error",
    "file": "written file",
    "file names": "deleted file",
}
_PARTS: dict[Kind, str] = {
    Channel.PRINTED: "",
    Channel.WORKERS_PRINTED: " in what workers print",
    Channel.STDERR: " on standard error",
    Channel.LOGGED: " in a log record",
    Channel.WORKERS_LOGGED: " in a worker's log record",
    Channel.LIBRARIES_LOGGED: " in a library's log record",
    "value": " in its last value",
    "error": " in the error that it raises",
    "file": " in this file",
    "file names": "",
}


def show_verdict(verdict: Verdict, sides: Sides, against: str) -> int:
    """Return the exit status. Raises CommandError if nothing could be compared."""
    name = sides.translation.document.name
    tested_noun = "export" if sides.export else sides.noun
    tested = f"the {tested_noun} under {sides.tested.method}"
    reference = "the saved notebook" if against == "saved" else f"the {sides.noun} under fork"
    last_run = verdict.tested[-1]
    if last_run.failure:
        place = f", in {last_run.last_cell}" if sides.noun == "notebook" and last_run.last_cell else ""
        _write([f"{name}: the {tested_noun} {last_run.failure} under {sides.tested.method}{place}."])
        _write(f"  {line}" for line in last_run.complaints)
        return 1

    counts = _counts(verdict.findings)
    remarks = list(_remarks(verdict, sides.noun, tested))
    differences = [finding for finding in verdict.findings if finding.outcome.mismatch]
    if differences:
        labels = (sides.noun, "export") if sides.export else ("fork", sides.tested.method)
        for finding in differences[:_DIFFERENCES_SHOWN]:
            _write(_difference(finding, name, tested, reference, labels))
        if more := differences[_DIFFERENCES_SHOWN:]:
            _write([f"It also differs in {_places(more)}."])
        held = max(finding.differing_runs for finding in differences)
        _write([f"This is not noise: it held in {held} of {counted(len(verdict.tested), 'run')}."])
    elif not counts:
        advice = "Print, log or write a result that is the same in every run."
        raise CommandError(f"{name}: both sides ran to their end, but there was nothing to compare", *remarks, advice)
    else:
        lines = counts["printed line"]
        how = "prints the same as" if lines else "gives the same results as"
        end = f" ({counted(lines, 'line')})" if lines else ""
        if any(finding.outcome.is_noisy or finding.differing_runs for finding in verdict.findings):
            end = ", but for what changes from run to run"
        _write([f"{name}: {tested} {how} {reference}{end}."])
    if counts:
        _write([f"Compared: {', '.join(counted(number, unit) for unit, number in counts.items())}."])
    _write(remarks)
    return 1 if differences else 0


def _write(lines: Iterable[str]) -> None:
    for line in lines:
        print(one_line(line))


def _counts(findings: list[Finding]) -> Counter[str]:
    counts = Counter(dict.fromkeys(_UNITS.values(), 0))
    for finding in findings:
        proved = finding.outcome.proved
        counts[_UNITS[finding.kind]] += min(proved, 1) if finding.kind in ("value", "file") else proved
    return +counts


def _difference(finding: Finding, name: str, tested: str, reference: str, labels: tuple[str, str]) -> Iterator[str]:
    mismatch = finding.outcome.mismatch
    assert mismatch
    part = _PARTS[finding.kind]
    if mismatch.reordered:
        is_printed = finding.kind is Channel.PRINTED
        how = f"{'prints the same lines' if is_printed else 'has the same items'} as {reference} in another order{part}"
    else:
        how = f"differs from {reference}{part}" + (f", at {mismatch.path}" if mismatch.path else "")
    yield f"{name}: {finding.where}: {tested} {how}"
    absent = "(no such line)" if isinstance(finding.kind, Channel) else "(none)"
    texts = [absent if text is None else text for text in (mismatch.expected, mismatch.found)]
    shared = next((i for i, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), min(map(len, texts)))
    start = max(0, shared - _WIDTH // 2) if max(map(len, texts)) > _WIDTH else 0
    for label, text in zip(labels, texts, strict=True):
        shown = ("..." if start else "") + text[start : start + _WIDTH] + ("..." if text[start + _WIDTH :] else "")
        yield f"  {label:{max(map(len, labels))}} | {shown}"


def _remarks(verdict: Verdict, noun: str, tested: str) -> Iterator[str]:
    findings = verdict.findings
    if noisy := [finding for finding in findings if finding.outcome.is_noisy]:
        yield (
            f"The {noun} differs from itself in {_places(noisy)} (timings, unseeded numbers or the machine). "
            "What varies there is not proved."
        )
    if unsteady := [finding for finding in findings if finding.differing_runs and not finding.outcome.mismatch]:
        yield f"In {_places(unsteady)}, {tested} differed in some runs and agreed in the others. That is not proved."
    if stood_in := [finding for finding in findings if finding.without_kernel]:
        yield (
            f"Libraries show {_places(stood_in)} otherwise in a kernel, "
            "so that was compared with the same cells under fork without one."
        )
    yield f"Not compared: {'; '.join(verdict.left_out)}."


def _places(findings: list[Finding]) -> str:
    return listed(list(dict.fromkeys(finding.where for finding in findings)), most=12)
