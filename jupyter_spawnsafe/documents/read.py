"""The way into this package: read a notebook or a script, or raise a SourceError that says why not."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jupyter_spawnsafe.documents.decode import (
    decode_notebook,
    decode_script,
    refuse_other_formats,
    starts_like_a_notebook,
)
from jupyter_spawnsafe.documents.document import Document, SourceError
from jupyter_spawnsafe.documents.limits import MAX_FILE_BYTES, check_file_size, check_text_size
from jupyter_spawnsafe.documents.notebook import read_notebook, repair_notebook
from jupyter_spawnsafe.documents.script_cells import read_script
from jupyter_spawnsafe.syntax.text import conflict_line

__all__ = ["load_notebook", "read_bytes", "read_module", "read_notebook", "read_path", "repair_notebook"]

_SCRIPT_SUFFIXES = ("", ".py", ".pyw", ".ipy")
_NO_MEMORY = "is too large for the memory that is free"


def read_path(path: str | os.PathLike[str], *, outputs: bool = False) -> Document:
    """Read a file. With `outputs`, cells carry what was saved of their standard output."""
    name = os.fspath(path)
    file = Path(path)
    return read_bytes(read_file(file, name), name, file.absolute().parent, outputs=outputs)


def read_bytes(data: bytes, name: str, folder: Path | None = None, *, outputs: bool = False) -> Document:
    """Read a notebook or a script. The content decides which, where the name does not."""
    check_file_size(len(data), name)
    suffix = os.path.splitext(name)[1].lower()
    try:
        if suffix == ".ipynb" or starts_like_a_notebook(data):
            return read_notebook(load_notebook(data, name), name, folder, outputs=outputs)
        if suffix in _SCRIPT_SUFFIXES or re.match(rb"(\xef\xbb\xbf)?#!.*python", data):
            return read_script(decode_script(data, name), name, folder)
    except MemoryError:
        raise SourceError.about(name, _NO_MEMORY) from None
    refuse_other_formats(data, name)
    raise SourceError.about(name, "is not a notebook (.ipynb) or a Python script (.py)")


def read_module(path: Path) -> str:
    """The text of a Python file, as an import would read it."""
    name = str(path)
    text = decode_script(read_file(path, name), name)
    check_text_size(len(text), name)
    return text


def read_file(file: Path, name: str) -> bytes:
    try:
        if file.is_dir():
            raise SourceError.about(name, "is a folder, not a notebook or a script")
        check_file_size(file.stat().st_size, name)
        with file.open("rb") as stream:
            if file.is_file():
                return stream.read()
            # A pipe or a device has no size to go by.
            return stream.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise SourceError.about(name, "no such file") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SourceError.about(name, f"cannot be read: {cause}") from None
    except MemoryError:
        raise SourceError.about(name, _NO_MEMORY) from None


def load_notebook(data: bytes, name: str) -> Mapping[str, Any]:
    """The JSON of a notebook, as it is."""
    check_file_size(len(data), name)
    text = decode_notebook(data, name)
    if not text or text.isspace():
        raise SourceError.about(name, "is empty, not a notebook")
    try:
        # Not strict, because editors leave real tabs in strings.
        notebook = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise SourceError.about(name, _explain_json_error(text, error)) from None
    except RecursionError:
        raise SourceError.about(name, "its JSON is nested too deeply, past the limit of this Python") from None
    except ValueError as error:
        raise SourceError.about(name, f"is not a notebook: {error}") from None
    if not isinstance(notebook, dict):
        raise SourceError.about(name, "is JSON, but not a notebook")
    return notebook


def _explain_json_error(text: str, error: json.JSONDecodeError) -> str:
    conflict = conflict_line(text)
    if conflict:
        return f"has merge conflict markers at line {conflict}; resolve the conflict first"
    if not text.lstrip().startswith("{"):
        return "is not a notebook: it is not JSON"
    # After a cut, what is left at the fault is a string that never ends, or a piece of a number, word or escape.
    rest = text[error.pos : error.pos + 100].strip("\0 \t\r\n")
    ends_early = error.msg.startswith("Unterminated") or re.fullmatch(r"[\w\\.+-]{0,6}", rest)
    if ends_early and error.msg != "Extra data":
        return f"is truncated: its JSON breaks off at line {error.lineno}"
    return f"is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
