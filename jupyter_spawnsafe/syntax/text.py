"""Move and quote text without changing what it means."""

from __future__ import annotations

import re

from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.tokens import has_code, indentation, lines_inside_strings, logical_lines

EXPORT_MARK = "# Exported by jupyter-spawnsafe"

_PROSE_WIDTH = 100
_UNPRINTABLE = regex("[\x00-\x08\x0b-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")
# Comments that tools act on: the marks that editors split a script at, a PEP 723 block, and our own mark.
_MARKER_COMMENT = regex(r"\s*(%%|///|<codecell>|In ?\[)|" + re.escape(EXPORT_MARK.removeprefix("# ")))
# Tools find a PEP 723 block by its lines alone, even inside a string.
_METADATA_MARK = regex(r"^#(?= /// )", re.M)
_CONFLICT_START = regex(r"^<{7}(?: |\r?$)", re.M)
_CONFLICT_END = regex(r"^>{7}(?: |\r?$)", re.M)
_EXPORTED = regex(r"(?:(?:#.*)?\n)*?" + re.escape(EXPORT_MARK))


def is_exported(text: str) -> bool:
    """Whether a script starts with the header of an export."""
    return EXPORT_MARK in text and _EXPORTED.match(text) is not None


def conflict_line(text: str) -> int | None:
    """The line of the first merge conflict."""
    start = _CONFLICT_START.search(text)
    if not start or not _CONFLICT_END.search(text, start.end()):
        return None
    return text.count("\n", 0, start.start()) + 1


def indent(code: str, prefix: str) -> str:
    """Indent whole statements. Tabs in their indentation become spaces, which can be mixed with the prefix."""
    if not prefix:
        return code
    return _reindent(code, _tab_size(code), prefix, 0)


def dedent(code: str) -> str:
    """Take the indentation of the first statement off a block."""
    tab_size = _tab_size(code)
    first = next(filter(has_code, code.split("\n")), "")
    margin = _width(indentation(first), tab_size)
    if not margin:
        return code
    return _reindent(code, tab_size, "", margin)


def shift(code: str, old: str, new: str) -> str:
    """Put the margin `new` in the place of `old` on each line of code. All other white space stays as it was typed."""
    inside_strings = lines_inside_strings(code)
    lines = code.split("\n")
    for index, line in enumerate(lines):
        if index not in inside_strings and line.strip():
            lines[index] = new + line.removeprefix(old)
    return "\n".join(lines)


def _reindent(code: str, tab_size: int, prefix: str, columns_removed: int) -> str:
    """Change the indentation of every line that does not start inside a string."""
    inside_strings = lines_inside_strings(code) if "\n" in code else set()
    lines = code.split("\n")
    for index, line in enumerate(lines):
        if index in inside_strings:
            continue
        margin = indentation(line)
        if margin == line:
            lines[index] = ""
        else:
            width = _width(margin, tab_size) - columns_removed
            lines[index] = prefix + " " * width + line[len(margin) :]
    return "\n".join(lines)


def _width(margin: str, tab_size: int) -> int:
    # For Python a form feed sets the column back to 0.
    return len(margin.rpartition("\f")[2].expandtabs(tab_size))


def _tab_size(code: str) -> int:
    """The columns to give a tab. Python counts 8, but where no statement is indented by spaces, 4 means the same."""
    if "\t" not in code:
        return 8
    for start, end in logical_lines(code):
        line = code[start:end]
        if has_code(line) and " " in indentation(line):
            return 8
    return 4


def comment(text: str) -> str:
    """Any text as comment lines, one for each of its lines, that no tool takes for a cell mark or for metadata.

    A coding line counts only in the first two lines of a file, and those belong to the header.
    """
    text = printable(text.replace("\r\n", "\n").replace("\r", "\n"))
    lines = []
    for line in text.split("\n"):
        hashes = "##" if _MARKER_COMMENT.match(line.rstrip()) else "#"
        lines.append(f"{hashes} {line}".rstrip())
    return "\n".join(lines)


def wrapped_prose(markdown: str) -> list[tuple[int, str]]:
    """Short lines, each with the number of the line that it is a part of. Code, tables and long words stay whole."""
    lines = []
    in_fence = False
    for number, line in enumerate(markdown.split("\n"), 1):
        if line.lstrip().startswith(("```", "~~~")):
            in_fence = not in_fence
        if in_fence or line.startswith(("|", "    ", "\t")):
            lines.append((number, line))
        else:
            lines += [(number, part) for part in _wrapped(line)]
    return lines


def _wrapped(line: str) -> list[str]:
    """Break a line at single spaces. Unlike `textwrap`, this keeps all other white space as it is."""
    parts = []
    start = 0
    while len(line) - start > _PROSE_WIDTH:
        end = line.rfind(" ", start + 1, start + _PROSE_WIDTH + 1)
        if end < 0:
            end = line.find(" ", start + _PROSE_WIDTH)
        if end < 0:
            break
        parts.append(line[start:end])
        start = end + 1
    return [*parts, line[start:]]


def printable(line: str) -> str:
    """Spell out the characters that would end a line, or that a source file cannot hold."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], line)


def literal(value: str) -> str:
    """A string literal on one line, in double quotes where that takes no escapes."""
    text = repr(value)
    if '"' in value:
        return text
    return f'"{text[1:-1]}"'


def block_literal(value: str) -> str:
    """A string literal that shows text of several lines as it is."""
    quote = '"""'
    if quote in value and "'''" not in value:
        quote = "'''"
    needs_escapes = quote in value or _UNPRINTABLE.search(value) or _METADATA_MARK.search(value)
    if "\\" in value and value.endswith("\n") and not needs_escapes:
        return f"r{quote}{value}{quote}"
    body = printable(value.replace("\\", "\\\\"))
    if quote in body or body.endswith(quote[0]):
        body = body.replace(quote[0], "\\" + quote[0])
    body = _METADATA_MARK.sub(r"\\x23", body)
    return f"{quote}\\\n{body}{quote}"
