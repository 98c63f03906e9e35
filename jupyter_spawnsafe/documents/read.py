"""Read a notebook or a script as people have them, or say why it cannot be read."""

from __future__ import annotations

import codecs
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jupyter_spawnsafe.documents.document import Document, SourceError
from jupyter_spawnsafe.documents.notebook import read_notebook, repair_notebook
from jupyter_spawnsafe.documents.script_cells import read_script
from jupyter_spawnsafe.syntax.deep_stack import MAX_FILE_BYTES
from jupyter_spawnsafe.syntax.text import conflict_line

__all__ = ["load_notebook", "read_bytes", "read_notebook", "read_path", "repair_notebook"]

# The UTF-32 marks start like those of UTF-16, so they come first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_OTHER_FILES = (
    (b"PK\x03\x04", "a zip archive"),
    (b"\x1f\x8b", "a gzip archive"),
    (b"%PDF", "a PDF"),
    (b"\x89PNG", "an image"),
    (b"\x00\x05\x16\x07", "a macOS resource file"),
)
_SCRIPT_SUFFIXES = (".py", ".pyw", ".ipy")
_CODING_LINE = re.compile(rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")
_NOTEBOOK_START = re.compile(r'\s*\{\s*"(cells|metadata|nbformat|nbformat_minor|worksheets)"\s*:')
_HTML_START = re.compile(r"\s*<(!doctype|html|head|body|\?xml|!--|meta|script)", re.I)


def read_path(path: str | os.PathLike[str], *, outputs: bool = False) -> Document:
    """Read a file. With `outputs`, cells carry the standard output that was saved with them."""
    name, file = os.fspath(path), Path(path)
    return read_bytes(read_file(file, name), name, file.absolute().parent, outputs=outputs)


def read_file(file: Path, name: str) -> bytes:
    try:
        if file.is_dir():
            raise SourceError.about(name, "is a folder, not a notebook or a script")
        _check_size(file.stat().st_size, name)
        with file.open("rb") as stream:
            # A pipe or a device has no size to go by.
            return stream.read() if file.is_file() else stream.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise SourceError.about(name, "no such file") from None
    except (OSError, ValueError) as error:
        raise SourceError.about(name, f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    except MemoryError:
        raise SourceError.about(name, "is too large for the memory that is free") from None


def read_bytes(data: bytes, name: str, folder: Path | None = None, *, outputs: bool = False) -> Document:
    """Read a notebook or a script. The content decides which, where the name does not."""
    _check_size(len(data), name)
    try:
        text = decode(data, name)
        _refuse_impostors(text, name)
        suffix = os.path.splitext(name)[1].lower()
        if suffix == ".ipynb" or _NOTEBOOK_START.match(text):
            return read_notebook(_load_json(text, name), name, folder, outputs=outputs)
    except MemoryError:
        raise SourceError.about(name, "is too large for the memory that is free") from None
    if suffix and suffix not in _SCRIPT_SUFFIXES and not re.match(r"#!.*python", text):
        raise SourceError.about(name, "is not a notebook (.ipynb) or a Python script (.py)")
    return read_script(text, name, folder)


def load_notebook(data: bytes, name: str) -> Mapping[str, Any]:
    """The JSON of a notebook, as it is."""
    _check_size(len(data), name)
    text = decode(data, name)
    _refuse_impostors(text, name)
    return _load_json(text, name)


def decode(data: bytes, name: str) -> str:
    for start, kind in _OTHER_FILES:
        if data.startswith(start):
            raise SourceError.about(name, f"is {kind}, not a notebook or a script")
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except LookupError:
        raise SourceError.about(name, f"its coding line names an unknown encoding, {encoding}") from None
    except UnicodeError as error:
        start_of_fault = getattr(error, "start", 0)
        if b"\0" in data[:4096] and not encoding.startswith(("utf-16", "utf-32")):
            raise SourceError.about(name, "is a binary file, not a notebook or a script") from None
        if getattr(error, "reason", "") in ("unexpected end of data", "truncated data"):
            raise SourceError.about(name, "is truncated: it ends in the middle of a character") from None
        line = data.count(b"\n", 0, start_of_fault) + 1
        raise SourceError.about(name, f"line {line} is not valid {encoding.upper()}; save the file as UTF-8") from None
    if "\0" in text[:4096]:
        raise SourceError.about(name, "is a binary file, not a notebook or a script")
    return text.lstrip("\ufeff")


def _encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    if re.match(rb"([^\0]\0){2}", data):
        return "utf-16-le"
    if re.match(rb"(\0[^\0]){2}", data):
        return "utf-16-be"
    declared = _CODING_LINE.match(data[:1000])
    return declared[1].decode() if declared else "utf-8"


def _refuse_impostors(text: str, name: str) -> None:
    if text.startswith("version https://git-lfs"):
        raise SourceError.about(name, "is a Git LFS pointer, not the file itself; run `git lfs pull`")
    if _HTML_START.match(text):
        raise SourceError.about(name, "is a saved HTML page, not a notebook; download the raw file instead")


def _load_json(text: str, name: str) -> Mapping[str, Any]:
    if not text or text.isspace():
        raise SourceError.about(name, "is empty, not a notebook")
    try:
        # Not strict, because editors leave real tabs in strings.
        notebook = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise SourceError.about(name, _json_fault(text, error)) from None
    except RecursionError:
        raise SourceError.about(name, "its JSON is nested too deeply, past the limit of this Python") from None
    except ValueError as error:
        raise SourceError.about(name, f"is not a notebook: {error}") from None
    if not isinstance(notebook, dict):
        raise SourceError.about(name, "is JSON, but not a notebook")
    return notebook


def _json_fault(text: str, error: json.JSONDecodeError) -> str:
    if line := conflict_line(text):
        return f"has merge conflict markers at line {line}; resolve the conflict first"
    if not text.lstrip().startswith("{"):
        return "is not a notebook: it is not JSON"
    rest = text[error.pos : error.pos + 100].strip("\0 \t\r\n")
    ends_early = error.msg.startswith("Unterminated") or re.fullmatch(r"[\w\\.+-]{0,6}", rest)
    if ends_early and error.msg != "Extra data":
        return f"is truncated: its JSON breaks off at line {error.lineno}"
    return f"is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"


def _check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise SourceError.about(name, f"is too large: the limit is {MAX_FILE_BYTES // 2**20:,} MB; clear its outputs")
