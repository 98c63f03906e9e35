"""Warn of a script that is named like a module.

A script's folder comes first on the path, so its name hides that module from it and from all that it imports.
"""

from __future__ import annotations

import re
import sys
from pathlib import PurePath


def shadow_warning(text: str, target: PurePath) -> str | None:
    """What to say if a script with this text cannot have this name."""
    name = target.stem
    if target.suffix == ".py" and (name in sys.stdlib_module_names or _imports(text, name)):
        return (
            f"a script named {target.name} shadows the module `{name}`, and would be imported in its place; "
            "give it another name"
        )
    return None


def _imports(text: str, module: str) -> bool:
    """Whether a script imports a module. It goes by the text, so that the modules which the script writes count."""
    word = re.escape(module)
    statement = re.compile(rf"(from\s+{word}[.\s]|import\s+(.*,\s*)?{word}\b)")
    lines = (line.partition("#")[0] for line in text.split("\n") if module in line)
    return any(statement.match(part.strip()) for line in lines for part in re.split("[:;]", line))
