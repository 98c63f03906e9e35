"""The source of cells, which exists only in the kernel's memory, for the tracebacks of workers."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class _FrontEnd:
    find_cell: Callable[[str], tuple[str, str] | None] | None = None


_front_end = _FrontEnd()


def name_cells(find_cell: Callable[[str], tuple[str, str] | None] | None) -> None:
    """Say how to find, for a code object's file name, a label such as "cell 3" and the source."""
    _front_end.find_cell = find_cell


def describe(filename: str) -> tuple[str, str | None]:
    """The file name that a worker should show, and the source if it cannot read it from there."""
    cell = _front_end.find_cell(filename) if _front_end.find_cell else None
    if cell:
        label, source = cell
        return f"<{label}>", source
    return filename, _source_without_file(filename)


def in_memory() -> list[str]:
    """The sources that were put in `linecache` by hand, as IPython does."""
    sources = [_source_without_file(filename) for filename in list(_line_cache())]
    return [source for source in sources if source]


def _line_cache() -> dict[str, Any]:
    return getattr(sys.modules.get("linecache"), "cache", {})


def _source_without_file(filename: str) -> str | None:
    entry = _line_cache().get(filename, ())
    if len(entry) != 4:  # It is absent, or has yet to be read.
        return None
    _, modified, lines, _ = entry
    return "".join(lines) if modified is None else None


def remember(filename: str, source: str) -> None:
    """Let this process's tracebacks show a source that came in a pickle."""
    import linecache

    # No modification time, so that `checkcache` does not look for the file.
    lines = [line + "\n" for line in source.split("\n")]
    linecache.cache.setdefault(filename, (len(source), None, lines, filename))
