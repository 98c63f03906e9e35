"""Move and quote text without changing what it means."""

from __future__ import annotations

import re

from jupyter_spawnsafe.syntax.tokens import lines_inside_strings, statements

EXPORT_MARK = "# Exported by jupyter-spawnsafe"

_PROSE_WIDTH = 100
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")
_MEANS_SOMETHING = re.compile(r"\s*(%%|///|<codecell>|In ?\[)|" + re.escape(EXPORT_MARK[2:]))
_BLOCK_MARK = re.compile(r"^#(?= /// )", re.M)
_CONFLICT_START = re.compile(r"^<{7}(?: |\r?$)", re.M)
_CONFLICT_END = re.compile(r"^>{7}(?: |\r?$)", re.M)
_EXPORTED = re.compile(r"(?:(?:#.*)?\n)*?" + re.escape(EXPORT_MARK))


def is_exported(text: str) -> bool:
    """Whether a script starts with the header of an export."""
    return EXPORT_MARK in text and _EXPORTED.match(text) is not None


def conflict_line(text: str) -> int | None:
    """The line of the first merge conflict."""
    start = _CONFLICT_START.search(text)
    return text.count("\n", 0, start.start()) + 1 if start and _CONFLICT_END.search(text, start.end()) else None


def indent(code: str, prefix: str) -> str:
    """Indent whole statements. Tabs in their indentation become spaces, which can be mixed with the prefix."""
    if not prefix:
        return code
    inside = lines_inside_strings(code) if "\n" in code else set()
    tab = _tab_size(code)
    lines = code.split("\n")
    for index, line in enumerate(lines):
        if index not in inside:
            width, rest = _split(line, tab)
            lines[index] = prefix + " " * width + rest if rest else ""
    return "\n".join(lines)


def dedent(code: str) -> str:
    """Take the indentation of the first statement off a block."""
    lines = code.split("\n")
    tab = _tab_size(code)
    margin = next((width for width, rest in (_split(line, tab) for line in lines) if rest[:1] not in ("", "#")), 0)
    if not margin:
        return code
    inside = lines_inside_strings(code)
    for index, line in enumerate(lines):
        if index not in inside:
            width, rest = _split(line, tab)
            lines[index] = " " * (width - margin) + rest if rest else ""
    return "\n".join(lines)


def _split(line: str, tab: int) -> tuple[int, str]:
    rest = line.lstrip(" \t\f")
    # For Python a form feed sets the column back to 0.
    return len(line[: len(line) - len(rest)].rpartition("\f")[2].expandtabs(tab)), rest


def _tab_size(code: str) -> int:
    """Python counts a tab as 8 columns. Where statements are indented by nothing else, 4 means the same."""
    if "\t" not in code:
        return 8
    for statement in statements(code):
        line = code[statement.start : statement.end]
        rest = line.lstrip(" \t\f")
        if rest[:1] not in ("", "#") and " " in line[: len(line) - len(rest)]:
            return 8
    return 4


def comment(text: str) -> str:
    """Any text as comment lines, one for each of its lines, that no tool takes for a cell mark or for metadata.

    A coding line counts only in the first two lines of a file, and those belong to the header.
    """
    lines = map(str.rstrip, printable(text.replace("\r\n", "\n").replace("\r", "\n")).split("\n"))
    return "\n".join(("## " if _MEANS_SOMETHING.match(line) else "# ") + line if line else "#" for line in lines)


def wrapped_prose(markdown: str) -> list[tuple[int, str]]:
    """Short lines, each with the number of the line that it is a part of. Code, tables and long words stay whole."""
    lines, in_fence = [], False
    for number, line in enumerate(markdown.split("\n"), 1):
        in_fence ^= line.lstrip().startswith(("```", "~~~"))
        start = 0
        while len(line) - start > _PROSE_WIDTH and not in_fence and not line.startswith(("|", "    ", "\t")):
            end = line.rfind(" ", start + 1, start + _PROSE_WIDTH + 1)
            if end < 0 and (end := line.find(" ", start + _PROSE_WIDTH)) < 0:
                break
            lines.append((number, line[start:end]))
            start = end + 1
        lines.append((number, line[start:]))
    return lines


def printable(line: str) -> str:
    """Spell out the characters that would end a line, or that a source file cannot hold."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], line)


def literal(value: str) -> str:
    """A string literal on one line, in double quotes where that takes no escapes."""
    text = repr(value)
    return f'"{text[1:-1]}"' if '"' not in value else text


def block_literal(value: str) -> str:
    """A string literal that shows text of several lines as it is."""
    quote = "'''" if '"""' in value and "'''" not in value else '"""'
    needs_escapes = quote in value or _UNSAFE.search(value) or _BLOCK_MARK.search(value)
    if "\\" in value and value.endswith("\n") and not needs_escapes:
        return f"r{quote}{value}{quote}"
    body = printable(value.replace("\\", "\\\\"))
    if quote in body or body.endswith(quote[0]):
        body = body.replace(quote[0], "\\" + quote[0])
    body = _BLOCK_MARK.sub(r"\\x23", body)
    return f"{quote}\\\n{body}{quote}"
