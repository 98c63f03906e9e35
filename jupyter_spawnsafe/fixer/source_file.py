"""A Python file as bytes: its repaired text goes back with the same encoding and line ends."""

from __future__ import annotations

import difflib
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from jupyter_spawnsafe.documents.decode import decode_script, script_encoding
from jupyter_spawnsafe.documents.document import SourceError
from jupyter_spawnsafe.documents.read import read_file

_LINE_END = re.compile(r"\r\n|\r|\n")
_NEEDS_QUOTES = re.compile(rb'["\\\x00-\x1f]')


@dataclass(frozen=True)
class Change:
    """One file's content, before and after its repair."""

    path: Path
    before: bytes
    after: bytes

    def patch(self) -> bytes:
        """A unified diff for `git apply`, in the file's own bytes, with its path from the working folder."""
        # git patches the file that a link leads to only by that file's own name.
        name = os.fsencode(_relative(Path(os.path.realpath(self.path))).as_posix())
        old, new = (re.findall(rb"[^\n]*\n|[^\n]+", content) for content in (self.before, self.after))
        lines = difflib.diff_bytes(difflib.unified_diff, old, new, _header(b"a/" + name), _header(b"b/" + name))
        return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def _relative(path: Path) -> Path:
    try:
        return Path(os.path.relpath(path, os.path.realpath(".")))
    except ValueError:  # On another drive.
        return path


def _header(name: bytes) -> bytes:
    """A file's name as git writes it."""
    if _NEEDS_QUOTES.search(name):
        return b'"' + _NEEDS_QUOTES.sub(lambda match: b"\\%03o" % match[0][0], name) + b'"'
    return name + b"\t" if b" " in name else name


class SourceFile:
    def __init__(self, path: Path) -> None:
        """Raises SourceError."""
        self.path = path
        self._bytes = read_file(path, str(path))
        self.text = decode_script(self._bytes, str(path))
        """With `\\n` line ends, and no byte order mark."""
        self._encoding = script_encoding(self._bytes, str(path))

    def changed_to(self, text: str) -> Change:
        """Raises SourceError if the file's encoding cannot keep the rest of it as it is."""
        typed = self._bytes.decode(self._encoding)
        try:
            is_kept = typed.encode(self._encoding) == self._bytes
            after = _with_line_ends(text, self.text, _LINE_END.findall(typed)).encode(self._encoding)
        except UnicodeError:
            is_kept = False
        if not is_kept:
            raise SourceError.about(str(self.path), f"would not survive being saved as {self._encoding} again")
        return Change(self.path, self._bytes, after)


def _with_line_ends(text: str, original: str, ends: list[str]) -> str:
    """Give each line that was there the end that it had, and a new one the end that most lines have."""
    counts = Counter(ends)
    usual = max(counts, key=counts.__getitem__, default="\n")
    if len(counts) < 2:
        return text.replace("\n", usual)
    *lines, last = text.split("\n")
    kept = dict(_same_lines(lines, original.split("\n")[:-1]))
    ended = [line + (ends[kept[index]] if index in kept else usual) for index, line in enumerate(lines)]
    return "".join(ended) + last


def _same_lines(new: list[str], old: list[str]) -> Iterator[tuple[int, int]]:
    for block in difflib.SequenceMatcher(None, new, old).get_matching_blocks():
        for offset in range(block.size):
            yield block.a + offset, block.b + offset
