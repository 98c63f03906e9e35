"""How much input is accepted. The limit on nesting is `syntax.deep_stack.MAX_DEPTH`."""

from __future__ import annotations

from jupyter_spawnsafe.documents.document import SourceError

MAX_FILE_BYTES = 1024 * 2**20
MAX_TEXT_CHARACTERS = 10_000_000
MAX_CELLS = 50_000


def check_file_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise SourceError.about(name, f"is too large: the limit is {MAX_FILE_BYTES // 2**20:,} MB; clear its outputs")


def check_text_size(characters: int, name: str) -> None:
    if characters > MAX_TEXT_CHARACTERS:
        raise SourceError.about(name, f"is too large: the limit is {MAX_TEXT_CHARACTERS:,} characters of code and text")


def check_cell_count(count: int, name: str) -> None:
    if count > MAX_CELLS:
        raise SourceError.about(name, f"is too large: the limit is {MAX_CELLS:,} cells")
