"""Find where a statement ends in text that mixes Python with IPython's magics and shell lines."""

from __future__ import annotations

from typing import NamedTuple

from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.tokens import assignments_and_end

_ESCAPE_AT_START = regex(r"[ \t\f]*(?=[!%?])")
_ESCAPE_AFTER_EQUALS = regex(r"=[ \t]*(?=!(?!=)|%[^\W\d])")


class Statement(NamedTuple):
    """A logical line, without its last line end. Comments and blank lines are logical lines too."""

    start: int
    end: int
    escape: int | None = None
    """Where its `!`, `%` or `?` stands, if it is IPython's."""


def statement_at(text: str, start: int) -> Statement:
    escape = _ESCAPE_AT_START.match(text, start)
    if escape:
        return Statement(start, end_of_command(text, start), escape.end())
    for position in assignments_and_end(text, start):
        escape = _ESCAPE_AFTER_EQUALS.match(text, position)
        if escape:
            return Statement(start, end_of_command(text, escape.end()), escape.end())
    return Statement(start, position)


def end_of_command(text: str, start: int) -> int:
    """The end of a magic or a shell line: that of its line, whatever quotes it holds, unless it is continued."""
    end = text.find("\n", start)
    while end > start and text[end - 1] == "\\":
        end = text.find("\n", end + 1)
    return len(text) if end < 0 else end
