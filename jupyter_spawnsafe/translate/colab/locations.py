"""Recognise Colab's /content and Kaggle's /kaggle, and tell where a path lies from there."""

from __future__ import annotations

import posixpath
from typing import Literal

from jupyter_spawnsafe.syntax.patterns import regex

ROOT = "/content"
"""The name that both hosts' folders have here."""
UNKNOWN_PART = "\udfff"
"""Stands for a part of a path that only the run can tell. No source text holds a lone surrogate."""

_NAME = r"/(?:content|kaggle)"
_SEPARATOR = r"\s=:,;(\[<>|&"
ROOT_AT_START = regex(_NAME + r"(?=/|\Z)")
ROOT_IN_TEXT = regex(
    # At the start of a word or of a quoted string, after an option like `-o`, or in a `file://` address.
    rf"""(?=/[ck])(?:(?<![^{_SEPARATOR}])|(?<=["'])(?<![^{_SEPARATOR}fr]["'])|(?<=\s-\w)|(?<=://)|(?<=:///))"""
    + _NAME
    + r"""(?![^/\s"';:,)&|])"""
)
COMPUTED = regex("[\ud800-\udfff$`]")
"""A field of a magic, an unknown part, or an expansion of the shell."""
_ABSOLUTE = regex(r"/|~|\$HOME\b|\$\{HOME\}|[A-Za-z]:[/\\]")

Location = Literal["inside", "root", "outside", "unknown"]


def is_absolute(path: str) -> bool:
    """Whether a path leads to the same place from every working folder."""
    return bool(_ABSOLUTE.match(path))


def follow(folder: str | None, path: str) -> str | None:
    """Where a path leads from a folder, or None if only the run can tell. It may still hold fields further down."""
    if match := ROOT_AT_START.match(path):
        return posixpath.normpath(ROOT + path[match.end() :])
    if is_absolute(path):
        return posixpath.normpath("/elsewhere/" + path.replace("..", "up"))
    if folder is None or COMPUTED.match(path):
        return None
    return posixpath.normpath(posixpath.join(folder, path))


def locate(folder: str | None, path: str) -> Location:
    """Tell where a path lies. `root` is the root folder itself, or all that is in it."""
    full = follow(folder, path)
    if full is None:
        return "unknown"
    if not ROOT_AT_START.match(full):
        return "outside"
    inner = full[len(ROOT) :]
    if not inner.strip("/*."):
        return "root"
    if COMPUTED.search(inner):
        return "unknown"
    return "inside"
