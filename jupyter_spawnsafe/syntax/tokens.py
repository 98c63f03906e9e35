"""Find the strings and statements in text that may not be Python yet.

`tokenize` gives up on other syntax, in ways that differ from version to version, and is several times slower.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from jupyter_spawnsafe.syntax.patterns import regex

_QUOTE = r"(?P<quote>\"\"\"|'''|\"|')"

# What the scanner has to stop at, in each of its states.
_IN_CODE = regex(_QUOTE + r"|#[^\n]*")
_IN_STATEMENT = regex(_QUOTE + r"|#[^\n]*|\\\n|[\n()\[\]{}]|(?<![=!<>+\-*/%&|^@:])=(?!=)")
_IN_FIELD = regex(_QUOTE + r"|[()\[\]{}:]")
_IN_STRING = {
    "'": regex(r"\\[^{}]|\{\{|\{|'|\n"),
    '"': regex(r'\\[^{}]|\{\{|\{|"|\n'),
    "'''": regex(r"\\[^{}]|\{\{|\{|'''"),
    '"""': regex(r'\\[^{}]|\{\{|\{|"""'),
}

_PREFIX = regex(r"(?<!\w)[rRbBuUfFtT]{1,2}\Z")
_MAX_NESTED_STRINGS = 150


class StringToken(NamedTuple):
    """A string literal, by its offsets in the text."""

    start: int
    """Where its prefix starts."""
    body: int
    """Just after its opening quotes."""
    end: int
    prefix: str
    fields: tuple[tuple[int, int], ...]
    """Where the replacement fields of an f-string start and end."""


def has_code(line: str) -> bool:
    """Whether a line is neither blank nor a comment."""
    return line.lstrip()[:1] not in ("", "#")


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t\f"))]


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
        count = text.count("\n", token.start, token.end)
        if count:
            line += text.count("\n", position, token.start)
            position = token.start
            inside.update(range(line + 1, line + count + 1))
    return inside


def logical_lines(text: str) -> Iterator[tuple[int, int]]:
    """The start and the end of each logical line. Comments and blank lines are logical lines too."""
    start = 0
    while start <= len(text):
        *_, end = assignments_and_end(text, start)
        yield start, end
        start = end + 1


def assignments_and_end(text: str, start: int) -> Iterator[int]:
    """Scan one logical line: yield the offset of each `=` outside brackets, and last that of the line's end."""
    depth = 0
    position = start
    while match := _IN_STATEMENT.search(text, position):
        position = match.end()
        token = match[0]
        if match["quote"]:
            position = _string(text, match).end
        elif token in ("(", "[", "{"):
            depth += 1
        elif token in (")", "]", "}"):
            depth = max(depth - 1, 0)
        elif token in ("=", "\n") and not depth:
            yield match.start()
            if token == "\n":
                return
    yield len(text)


def _string(text: str, opening: re.Match[str], nesting: int = 0) -> StringToken:
    """Scan a string from its opening quotes. One that is never closed ends with its line, or with the text."""
    before = _PREFIX.search(text, max(opening.start() - 2, 0), opening.start())
    prefix = before[0] if before else ""
    has_fields = bool(set(prefix) & set("fFtT")) and nesting < _MAX_NESTED_STRINGS
    quote = opening["quote"]
    position = opening.end()
    end = len(text)
    fields = []
    while match := _IN_STRING[quote].search(text, position):
        position = match.end()
        if match[0] == quote:
            end = match.end()
            break
        if match[0] == "\n":
            end = match.start()
            break
        if match[0] == "{" and has_fields:
            position = _end_of_field(text, position, quote, nesting)
            fields.append((match.start(), position))
    return StringToken(opening.start() - len(prefix), opening.end(), end, prefix, tuple(fields))


def _end_of_field(text: str, position: int, quote: str, nesting: int) -> int:
    """Scan a replacement field from just after its `{`. `quote` is that of the string which holds it."""
    depth = 1
    in_format_spec = False
    while match := _IN_FIELD.search(text, position):
        position = match.end()
        token = match[0]
        if match["quote"]:
            is_plain_text = in_format_spec and depth == 1
            # Since Python 3.12 a field may hold the quotes of its own string.
            if text.startswith(quote, match.start()) and (is_plain_text or sys.version_info < (3, 12)):
                return match.start()
            if not is_plain_text:
                position = _string(text, match, nesting + 1).end
        elif token == ":":
            in_format_spec = in_format_spec or depth == 1
        elif token in "{}" or not in_format_spec:
            depth += 1 if token in "([{" else -1
            if not depth:
                return position
    return len(text)
