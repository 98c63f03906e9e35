"""What a piece of code does to files, as far as its text tells."""

from __future__ import annotations

from typing import Literal, NamedTuple

AccessKind = Literal["delete", "overwrite", "create", "list", "enter", "run", "unknown"]
"""`delete` includes moving away. `create` makes a folder, or files in one. `enter` lets imports find modules in a
folder. `run` is a Python file that may be read. `unknown` is code that is not known to be harmless."""


class FileAccess(NamedTuple):
    kind: AccessKind
    path: str
    """With `UNKNOWN_PART` for what only the run can tell. For the kind `unknown`, the name of what is run."""
    folder: str | None = None
    """The working folder at that point, as a path on the host, if it is known."""
    is_literal: bool = False
    """Whether the whole path is typed where it is used, and has no wildcard."""
