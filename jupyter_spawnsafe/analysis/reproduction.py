"""The former place of `facts.queries`."""

from jupyter_spawnsafe.analysis.facts.queries import SENDER, import_target, is_bound_once

__all__ = ["SENDER", "import_target", "is_bound_once"]
