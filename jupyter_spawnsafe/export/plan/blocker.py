"""A proof that failed."""

from __future__ import annotations

from jupyter_spawnsafe.analysis.values.abstract import Site


class Blocker(Exception):
    """Why the script cannot stand alone, and where. Raised by the proof that fails, and collected by the plan."""

    def __init__(self, site: Site, reason: str) -> None:
        super().__init__(f"{site.place}: {reason}")
        self.site, self.reason = site, reason
