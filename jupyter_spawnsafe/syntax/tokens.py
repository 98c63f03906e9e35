"""Find the strings and statements in text that may not be Python yet.

`tokenize` gives up on IPython's syntax, in ways that differ from version to version, and is several times slower.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

_QUOTE = r"(?P<quote>\"\"\"|'''|\"|')"
_IN_STATEMENT = re.compile(_QUOTE + r"|#[^\n]*|\\\n|[\n()\[\]{}]|(?<![=!<>+\-*/%&|^@:])=[ \t]*(?=!(?!=)|%[^\W\d])")
_IN_FIELD = re.compile(_QUOTE + r"|[()\[\]{}:]")
_IN_CODE = re.compile(_QUOTE + r"|#[^\n]*")
_PREFIX = re.compile(r"(?<!\w)[rRbBuUfFtT]{1,2}\Z")
_IN_STRING = {
    quote: re.compile(r"\\[^{}]|\{\{|\{|" + quote + ("" if len(quote) == 3 else r"|\n"))
    for quote in ("'", '"', "'''", '"""')
}
_ESCAPE = re.compile(r"[ \t\f]*(?=[!%?])")
_MAX_NESTED_STRINGS = 150


@dataclass(frozen=True)
class StringToken:
    start: int
    """Of its prefix."""
    body: int
    """Just after its opening quotes."""
    end: int
    prefix: str
    fields: tuple[tuple[int, int], ...]
    """Where the replacement fields of an f-string start and end."""


@dataclass(frozen=True)
class Statement:
    """A logical line, without its last line end. Comments and blank lines are logical lines too."""

    start: int
    end: int
    escape: int | None = None
    """Where its `!`, `%` or `?` stands, if it is IPython's."""


def strings(text: str) -> Iterator[StringToken]:
    """The string literals of Python code, without those inside f-strings."""
    position = 0
    while match := _IN_CODE.search(text, position):
        position = match.end()
        if match["quote"]:
            token = _string(text, match)
            position = token.end
            yield token


def lines_inside_strings(text: str) -> set[int]:
    """The indexes of the lines that start inside a string."""
    inside: set[int] = set()
    line = position = 0
    for token in strings(text):
        if count := text.count("\n", token.start, token.end):
            line += text.count("\n", position, token.start)
            position = token.start
            inside.update(range(line + 1, line + count + 1))
    return inside


def statements(text: str) -> Iterator[Statement]:
    start = 0
    while start <= len(text):
        found = statement_at(text, start)
        yield found
        start = found.end + 1


def statement_at(text: str, start: int) -> Statement:
    if escape := _ESCAPE.match(text, start):
        return Statement(start, end_of_command(text, start), escape.end())
    depth, position = 0, start
    while match := _IN_STATEMENT.search(text, position):
        position, first = match.end(), match[0][0]
        if match["quote"]:
            position = _string(text, match).end
        elif first in "([{":
            depth += 1
        elif first in ")]}":
            depth = max(depth - 1, 0)
        elif first == "=" and not depth:
            return Statement(start, end_of_command(text, position), position)
        elif first == "\n" and not depth:
            return Statement(start, match.start())
    return Statement(start, len(text))


def end_of_command(text: str, start: int) -> int:
    """A magic or a shell line ends with its line, whatever quotes it holds, unless a backslash continues it."""
    end = text.find("\n", start)
    while end > start and text[end - 1] == "\\":
        end = text.find("\n", end + 1)
    return len(text) if end < 0 else end


def _string(text: str, opening: re.Match[str], nesting: int = 0) -> StringToken:
    before = _PREFIX.search(text, max(opening.start() - 2, 0), opening.start())
    prefix = before[0] if before else ""
    has_fields = bool(set(prefix) & set("fFtT")) and nesting < _MAX_NESTED_STRINGS
    quote, position, end = opening["quote"], opening.end(), len(text)
    fields = []
    while match := _IN_STRING[quote].search(text, position):
        position = match.end()
        if match[0] in (quote, "\n"):
            end = position if match[0] == quote else match.start()
            break
        if match[0] == "{" and has_fields:
            position = _end_of_field(text, position, quote, nesting)
            fields.append((match.start(), position))
    return StringToken(opening.start() - len(prefix), opening.end(), end, prefix, tuple(fields))


def _end_of_field(text: str, position: int, quote: str, nesting: int) -> int:
    depth, in_format = 1, False
    while match := _IN_FIELD.search(text, position):
        position = match.end()
        if match["quote"]:
            is_text = in_format and depth == 1
            # Since Python 3.12 a field may hold the quotes of its own string.
            if text.startswith(quote, match.start()) and (is_text or sys.version_info < (3, 12)):
                return match.start()
            if not is_text:
                position = _string(text, match, nesting + 1).end
        elif match[0] == ":":
            in_format = in_format or depth == 1
        elif match[0] in "{}" or not in_format:
            depth += 1 if match[0] in "([{" else -1
            if not depth:
                return position
    return len(text)
