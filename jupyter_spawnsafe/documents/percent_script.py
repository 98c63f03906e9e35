"""Find the cells in a script of jupytext's percent format, where a `# %%` line starts each."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from jupyter_spawnsafe.documents.document import RAISES_TAG, Cell
from jupyter_spawnsafe.documents.script_lines import cell_unless_blank, continues_a_block, uncomment
from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.tokens import has_code, lines_inside_strings

_MARK = regex(r"# ?%%(?:%*\s.*)?$")
_MARK_KIND = regex(r"\[(markdown|md|raw)\]")
_MARK_OPTION = regex(r'\b(language|magic_args)=("(?:[^"\\]|\\.)*")')
_MARK_RAISES = regex(rf'\btags=\[[^]]*"{RAISES_TAG}"')
_QUOTED_CELL = regex(r"\s*r?(\"\"\"|''')(.*)\1\s*", re.S)

# In each of these, the groups are the indentation and what follows the first `#`.
_ANY_COMMENT = regex(r"(\s*)# ?(.*)")
_COMMENTED_MAGIC = regex(
    r"(\s*)# ?((?:# ?)*(?:%{1,3}[a-zA-Z]|[!?] ?[A-Za-z.~$\\/{}]|[A-Za-z_]\w* *= *(?:%{1,3}|!)[a-zA-Z]).*)"
)
_COMMENTED_COMMAND = regex(r"(\s*)# ?((?:# ?)*(?:cat|cd|cp|mv|rm|rmdir|mkdir|ls)(?:$| [^=,].*))")


def percent_cells(text: str) -> Iterator[Cell]:
    """Yields nothing for a script that has no marks."""
    if "%%" not in text:
        return
    lines = text.split("\n")
    marks = _find_marks(lines, lines_inside_strings(text))
    if not marks:
        return
    top = _end_of_front_matter(lines[: marks[0]])
    yield from cell_unless_blank("code", lines[top : marks[0]], top)
    for mark, end in zip(marks, [*marks[1:], len(lines)], strict=True):
        for cell in _marked_cell(lines[mark], lines[mark + 1 : end], mark, from_jupytext=top > 0):
            yield replace(cell, fails_on_purpose=bool(_MARK_RAISES.search(lines[mark])))


def _find_marks(lines: list[str], inside_strings: set[int]) -> list[int]:
    """The indexes of the lines that start cells. A mark in the middle of a compound statement starts none."""
    marks = []
    next_code = ""
    for index in reversed(range(len(lines))):
        line = lines[index]
        if index not in inside_strings and _MARK.match(line) and not continues_a_block(next_code):
            marks.append(index)
        elif has_code(line):
            next_code = line
    return marks[::-1]


def _end_of_front_matter(lines: list[str]) -> int:
    """The index after the commented YAML with which jupytext starts a file, or 0."""
    fences = [index for index, line in enumerate(lines) if line.rstrip() == "# ---"]
    if len(fences) < 2:
        return 0
    opening, closing = fences[:2]
    only_comments = all(line[:1] in ("", "#") for line in lines[:closing])
    if only_comments and "# jupyter:" in lines[opening:closing]:
        return closing + 1
    return 0


def _marked_cell(mark: str, lines: list[str], mark_index: int, from_jupytext: bool) -> Iterator[Cell]:
    kind = _MARK_KIND.search(mark)
    if kind:
        return cell_unless_blank("raw" if kind[1] == "raw" else "markdown", _prose(lines), mark_index + 1)
    options = _options(mark)
    if options.get("language", "python") != "python":
        words = f"%%{options['language']} {options.get('magic_args', '')}".split()
        return cell_unless_blank("code", [" ".join(words), *map(uncomment, lines)], mark_index)
    code = _with_magics_restored(lines, from_jupytext)
    title = mark.partition("%%")[2].lstrip("%").strip()
    if title and "=" not in title:
        return cell_unless_blank("code", [f"# {title}", *code], mark_index)
    return cell_unless_blank("code", code, mark_index + 1)


def _prose(lines: list[str]) -> list[str]:
    """The text of a cell that is not code, which is written as comments or as one string."""
    quoted = _QUOTED_CELL.fullmatch("\n".join(lines))
    if quoted:
        return quoted[2].split("\n")
    return [uncomment(line) for line in lines]


def _options(mark: str) -> dict[str, str]:
    try:
        return {key: json.loads(value) for key, value in _MARK_OPTION.findall(mark)}
    except ValueError:
        return {}


def _with_magics_restored(lines: list[str], from_jupytext: bool) -> list[str]:
    inside_strings = lines_inside_strings("\n".join(lines))
    restored = []
    is_continued = False
    for index, line in enumerate(lines):
        pattern = _ANY_COMMENT if is_continued else _COMMENTED_MAGIC
        magic = pattern.match(line)
        # Only where jupytext is known to have written the file. Elsewhere `# rm old files` is a comment.
        if from_jupytext and not magic:
            magic = _COMMENTED_COMMAND.match(line)
        if magic and index not in inside_strings:
            restored.append(magic[1] + magic[2])
            is_continued = line.endswith("\\")
        else:
            restored.append(line)
            is_continued = False
    return restored
