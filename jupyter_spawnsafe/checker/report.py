"""The result of one check."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jupyter_spawnsafe.checker.finding import Finding
from jupyter_spawnsafe.checker.render import one_line, render_html, render_text


@dataclass(frozen=True, repr=False)
class Report:
    """The findings of one check. Like a list of them, it is false when there are none."""

    findings: tuple[Finding, ...]
    checked: str
    """What was looked at, such as `4 cells and loader`."""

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
        return f"{render_text(self.findings, colour=colour)}\n\n{self.summary}"

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, index: int) -> Finding:
        return self.findings[index]

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return render_html(self.findings, self.summary)


def counted(number: int, noun: str) -> str:
    """`1 cell`, or `2 cells`."""
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def listed(items: Sequence[str]) -> str:
    """`a, b and c`."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"
