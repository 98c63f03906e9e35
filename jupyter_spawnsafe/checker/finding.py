"""The one type that every check returns and every report renders."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning"]
Breaks = Literal["kernel", "script", "both"]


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
