"""The source of cells, which exists only in the kernel's memory, for the tracebacks of workers."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_lookup: Callable[[str], tuple[str, str] | None] | None = None


def name_cells(lookup: Callable[[str], tuple[str, str] | None] | None) -> None:
    """Say how to find, for a code object's file name, a label such as "cell 3" and the source."""
    global _lookup
    _lookup = lookup


def describe(filename: str) -> tuple[str, str | None]:
    """The file name that a worker should show, and the source if it cannot read it from there."""
    if _lookup is not None and (found := _lookup(filename)):
        return f"<{found[0]}>", found[1]
    return filename, _kept(filename)


def in_memory() -> list[str]:
    """The sources that were put in `linecache` by hand, as IPython does."""
    return list(filter(None, map(_kept, list(getattr(sys.modules.get("linecache"), "cache", ())))))


def _kept(filename: str) -> str | None:
    entry = getattr(sys.modules.get("linecache"), "cache", {}).get(filename, ())
    return "".join(entry[2]) if len(entry) == 4 and entry[1] is None else None


def remember(filename: str, source: str) -> None:
    import linecache

    # No modification time, so that `checkcache` does not look for the file.
    lines = [line + "\n" for line in source.split("\n")]
    linecache.cache.setdefault(filename, (len(source), None, lines, filename))
