"""The one type that every check returns and every report renders, with the identity and the order of findings."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from jupyter_spawnsafe.documents.document import Place

Severity = Literal["error", "warning"]
Breaks = Literal["kernel", "script", "both"]

KERNEL = "<kernel>"
"""The path of a finding in a kernel's history. Reports for people leave it out."""


@dataclass(frozen=True)
class Finding:
    """One fault. Lines and columns count from 1 in the cell as typed; `cell` is None outside any cell."""

    rule: str
    severity: Severity
    path: str
    """The notebook or file that holds the fault."""
    cell: int | None
    line: int | None
    column: int | None
    message: str
    help: str
    breaks: Breaks = "both"
    """Where it fails under spawn."""
    route: str = ""
    """Its way to the worker, such as `DataLoader(dataset) -> train_set.loader  (cell 6, line 2)`."""
    snippet: str = ""
    """The line as typed."""
    end_column: int | None = None


class Route(str):
    """An object's way to a worker: the text for people, with the parts that it was made from.

    It is a `str` because `Finding.route` is one in the public API. Code reads the parts, through `route_of`, and
    never the text.
    """

    entry: str
    """Where it enters a worker API, such as `DataLoader(dataset)`. Empty for an object that was only asked about."""
    steps: tuple[str, ...]
    """The Python expressions that lead on from there, such as `train_set.loader`."""
    sent_at: Place | None
    """The line that sends it."""
    culprit: str
    """The name of the function or class at fault, or of the object's type, where known. It is not shown."""
    copies: int
    """How many more objects have the same fault."""
    is_pasteable: bool
    """False if no variable leads to the object, so that the steps begin with a placeholder such as `<Job>`."""

    def __new__(
        cls,
        entry: str = "",
        steps: Iterable[str] = (),
        sent_at: Place | None = None,
        *,
        culprit: str = "",
        copies: int = 0,
        is_pasteable: bool = True,
    ) -> Route:
        steps = tuple(steps)
        route = super().__new__(cls, _spell(entry, steps, sent_at, copies))
        route.entry = entry
        route.steps = steps
        route.sent_at = sent_at
        route.culprit = culprit
        route.copies = copies
        route.is_pasteable = is_pasteable
        return route

    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, Any]]:
        return (), vars(self)

    def changed(self, **parts: Any) -> Route:
        """A copy with other values for some parts."""
        return Route(**(vars(self) | parts))

    @property
    def sending_cell(self) -> int | None:
        return self.sent_at.cell if self.sent_at else None

    @property
    def last_name(self) -> str:
        """The attribute, key, variable or parameter that the route ends in."""
        names = re.findall(r"[^\W\d]\w*", " ".join([self.entry, *self.steps]))
        return names[-1] if names else ""

    @property
    def shape(self) -> tuple[str, ...]:
        """The route without its indexes, which is the same for all the items of a list."""
        return self.entry, *(re.sub(r"\[\d+\]", "", step) for step in self.steps)


def _spell(entry: str, steps: tuple[str, ...], sent_at: Place | None, copies: int) -> str:
    text = " -> ".join(part for part in (entry, *steps) if part)
    if copies:
        text += f"  (and {copies} more like it)"
    if sent_at:
        text += f"  ({sent_at})"
    return text


def route_of(finding: Finding) -> Route:
    """The parts of a finding's route. A plain string counts as an entry with no steps."""
    if isinstance(finding.route, Route):
        return finding.route
    return Route(finding.route)


def identity(finding: Finding) -> Hashable:
    """A key that is equal for two findings of one fault, however they are worded."""
    route = route_of(finding)
    path = KERNEL if finding.path == KERNEL else os.path.abspath(finding.path)
    if finding.line is None:
        return finding.rule, path, route.culprit, route.shape
    return finding.rule, path, route.culprit, finding.cell, finding.line, finding.column


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each fault: its first error, or else its first warning."""
    kept: dict[Hashable, Finding] = {}
    for finding in findings:
        key = identity(finding)
        earlier = kept.setdefault(key, finding)
        if earlier.severity == "warning" and finding.severity == "error":
            kept[key] = finding
    return list(kept.values())


def in_reading_order(findings: Iterable[Finding], document: str | None = None) -> list[Finding]:
    """Sort by place: cells first, then the file named `document`, then other files."""

    def place(finding: Finding) -> tuple[bool, bool, int, str, int, int]:
        return (
            finding.cell is None,
            finding.path != document,
            finding.cell or 0,
            finding.path,
            finding.line or 0,
            finding.column or 0,
        )

    return sorted(findings, key=place)
