"""The options in force in this process. Workers take them from their parent."""

from __future__ import annotations

enabled = False
saves = False
preload = False
exclude: frozenset[str] = frozenset()
