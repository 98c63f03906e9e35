"""Which findings `fix` tries. It imports little, since `check` asks this of every report."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from jupyter_spawnsafe.checker.finding import Finding

GUARD_RULE = "unguarded-start"
BY_HAND = {
    "unpicklable-lambda": "make it a top-level function, or a class with `__call__` that holds what it needs",
    "unpicklable-local-function": "move it to the top level, or make it a class with `__call__` that holds its values",
    "unpicklable-local-class": "define it at the top level under its own name, and give its instances what they need",
    "computed-global": "define it outside the guard, or pass it as an argument or through an initializer",
    GUARD_RULE: 'put the work under `if __name__ == "__main__":`, and pass workers what they need as arguments',
}
"""The rules that `fix` tries, each with the repair for a person to make where it fails."""


class Scope:
    """What the user asked for."""

    def __init__(
        self,
        paths: Sequence[Path],
        folders: Sequence[Path] = (),
        skips: Callable[[Path], bool] = lambda path: False,
        reports: Callable[[Finding, Path], bool] = lambda finding, checked: True,
    ) -> None:
        self.paths = [path for path in paths if path.suffix.lower() == ".py"]
        """The only files that may change."""
        self.folders = folders
        self.skips = skips
        """As for `check_files`."""
        self.reports = reports
        """Whether a finding's rule is on, where it was found by checking this file."""
        self._named = set(map(os.path.abspath, self.paths))

    def may_fix(self, finding: Finding) -> bool:
        return finding.rule in BY_HAND and os.path.abspath(finding.path) in self._named
