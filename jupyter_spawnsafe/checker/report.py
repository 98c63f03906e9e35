"""The result of one check."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from jupyter_spawnsafe.checker.advice import WORDING, as_help
from jupyter_spawnsafe.checker.finding import Finding
from jupyter_spawnsafe.checker.render import location, one_line, render_text

_MOST_PLACES = 3


@dataclass(frozen=True, repr=False)
class Report:
    """The findings of one check. Like a list of them, it is false when there are none."""

    findings: tuple[Finding, ...]
    checked: str
    """What was looked at, such as `4 cells and loader`."""

    @property
    def _shown(self) -> tuple[Finding, ...]:
        """The findings with the parts of their help, which `with_plain_strings` keeps aside."""
        shown: tuple[Finding, ...] = vars(self).get("_with_parts", self.findings)
        return shown

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)

    @property
    def summary(self) -> str:
        errors = sum(finding.severity == "error" for finding in self.findings)
        tally = {"error": errors, "warning": len(self.findings) - errors}
        found = listed([counted(number, noun) for noun, number in tally.items() if number])
        return one_line(f"Found {found or 'nothing that breaks under spawn'} in {self.checked}.")

    def text(self, *, colour: bool = False) -> str:
        if not self.findings:
            return self.summary
        return "\n\n".join([_verdict(self._shown), render_text(self._shown, colour=colour), self.summary])

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, index: int) -> Finding:
        return self.findings[index]

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        from jupyter_spawnsafe.checker.render_html import render_html  # The command line starts faster without it.

        return render_html(self._shown, self.summary, _verdict(self._shown) if self.findings else "")


def with_plain_strings(report: Report) -> Report:
    """The same report for a program to read, since some serialisers refuse a subclass of `str`."""
    findings = (replace(finding, route=str(finding.route), help=str(finding.help)) for finding in report)
    plain = replace(report, findings=tuple(findings))
    vars(plain)["_with_parts"] = report.findings
    return plain


def with_reducers_on(report: Report) -> Report:
    """The same report for a kernel that has the reducers on, so that nothing advises them."""
    findings = (replace(finding, help=as_help(finding.help).with_reducers_on()) for finding in report)
    return replace(report, findings=tuple(findings))


def _verdict(findings: Sequence[Finding]) -> str:
    """How many of the findings each command cures, and which need a person."""
    tally = Counter(as_help(finding.help).cure for finding in findings)
    whole = {1: "this finding", 2: "both findings"}.get(len(findings), f"all {len(findings)} findings")
    is_mixed = len(tally) > 1
    parts = [
        f"{wording.verdict} {tally[cure] if is_mixed else whole}" for cure, wording in WORDING.items() if tally[cure]
    ]
    left = [finding for finding in findings if as_help(finding.help).cure is None]
    verb = "needs" if len(left) == 1 else "need"
    if left and is_mixed:
        parts.append(f"{len(left)} {verb} a person{_places(left)}")
    elif left:
        parts.append(f"{whole} {verb} a person")
    text = "; ".join(parts)
    if is_mixed:
        return f"Of {len(findings)} findings, {text}."
    return f"{text[0].upper()}{text[1:]}."


def _places(findings: Sequence[Finding]) -> str:
    places = [location(finding) or finding.rule for finding in findings[:_MOST_PLACES]]
    if len(findings) > _MOST_PLACES:
        places.append(f"{len(findings) - _MOST_PLACES} more")
    return f": {listed(places)}"


def counted(number: int, noun: str) -> str:
    """`1 cell`, or `2 cells`."""
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def listed(items: Sequence[str]) -> str:
    """`a, b and c`."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"
