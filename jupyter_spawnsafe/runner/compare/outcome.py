"""What the comparisons of lines and of values share."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Tolerance:
    """For floats. Integers have to be equal."""

    relative: float = 0
    absolute: float = 0

    def accepts(self, expected: object, found: object) -> bool:
        if isinstance(expected, float) and isinstance(found, float):
            are_nan = math.isnan(expected) and math.isnan(found)
            return are_nan or math.isclose(expected, found, rel_tol=self.relative, abs_tol=self.absolute)
        return expected == found


@dataclass(frozen=True)
class Mismatch:
    expected: str | None
    found: str | None
    """None where one side has nothing."""
    path: str = ""
    """Where it lies in a value."""
    reordered: bool = False


@dataclass(frozen=True)
class Outcome:
    """How one run of the side under test compares with all the runs of the reference, in one result."""

    mismatch: Mismatch | None = None
    proved: int = 0
    """How many lines or leaves had something steady to compare."""
    is_noisy: bool = False
    """Whether a part was left out because it varies from run to run."""
    is_partial: bool = False
    """Whether a part could not be looked into."""
