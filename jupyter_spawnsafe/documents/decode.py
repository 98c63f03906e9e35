"""Turn a file's bytes into text, by the rules of JSON for a notebook and by those of Python for a script.

Nothing is guessed. The rest of this module only names the cause when a file is something else.
"""

from __future__ import annotations

import codecs
import json
import re
import tokenize

from jupyter_spawnsafe.documents.document import SourceError
from jupyter_spawnsafe.syntax.patterns import regex

_HEAD_BYTES = 4096
_BINARY = "is a binary file, not a notebook or a script"
_SIGNATURES = (
    (b"PK\x03\x04", "a zip archive"),
    (b"\x1f\x8b", "a gzip archive"),
    (b"%PDF", "a PDF"),
    (b"\x89PNG", "an image"),
    (b"\x00\x05\x16\x07", "a macOS resource file"),
)
_HTML_START = regex(r"\s*<(!doctype|html|head|body|\?xml|!--|meta|script)", re.I)
_NOTEBOOK_START = regex(r'\s*\{\s*"(cells|metadata|nbformat|nbformat_minor|worksheets)"\s*:')


def starts_like_a_notebook(data: bytes) -> bool:
    return _NOTEBOOK_START.match(_head(data)) is not None


def decode_notebook(data: bytes, name: str) -> str:
    """The text of a JSON file: UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    refuse_other_formats(data, name)
    # This is what `json.loads` does with bytes. The text itself is needed to explain a fault.
    text = _decode(data, json.detect_encoding(data), name)
    # A tool that adds a mark without looking leaves two.
    return text.lstrip("\ufeff")


def decode_script(data: bytes, name: str) -> str:
    """The text of a Python file, with `\\n` line ends: UTF-8, unless its coding line says otherwise."""
    refuse_other_formats(data, name)
    as_json = json.detect_encoding(data)
    if as_json.startswith(("utf-16", "utf-32")):
        raise SourceError.about(name, f"is {as_json[:6].upper()}, which Python does not run; save the file as UTF-8")
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = _decode(data, script_encoding(data, name), name)
    if "\0" in text:
        raise SourceError.about(name, _BINARY)
    return text


def script_encoding(data: bytes, name: str) -> str:
    """The encoding by which Python reads a file. With a byte order mark it is `utf-8-sig`."""
    lines = iter(data.splitlines(keepends=True)[:2])
    try:
        # `tokenize` wants UTF-8 in the lines that it looks at, though Python accepts `# coding: latin-1, by José`.
        encoding, _ = tokenize.detect_encoding(lambda: next(lines, b"").decode(errors="replace").encode())
    except SyntaxError as error:
        cause = "after a byte order mark it must say utf-8" if data.startswith(codecs.BOM_UTF8) else error.msg
        raise _bad_coding_line(name, cause) from None
    except LookupError as error:  # Newer Pythons try the codec here, which may not be for text.
        codec = str(error).split()[0].strip("'")
        raise _bad_coding_line(name, f"unknown encoding: {codec}") from None
    return encoding


def _bad_coding_line(name: str, cause: str) -> SourceError:
    return SourceError.about(name, f"Python refuses its coding line ({cause})")


def refuse_other_formats(data: bytes, name: str) -> None:
    """Raise SourceError for what people get in place of a notebook or a script: archives, web pages and the like."""
    for signature, kind in _SIGNATURES:
        if data.startswith(signature):
            raise SourceError.about(name, f"is {kind}, not a notebook or a script")
    head = _head(data)
    if "\0" in head or ("\ufffd" in head and b"\0" in data[:_HEAD_BYTES] and not _NOTEBOOK_START.match(head)):
        raise SourceError.about(name, _BINARY)
    if head.startswith("version https://git-lfs"):
        raise SourceError.about(name, "is a Git LFS pointer, not the file itself; run `git lfs pull`")
    if _HTML_START.match(head):
        raise SourceError.about(name, "is a saved HTML page, not a notebook; download the raw file instead")


def _head(data: bytes) -> str:
    """The start of a file, good enough to tell its kind. What cannot be decoded becomes U+FFFD."""
    # An incremental decoder holds back a last character that is cut in two.
    decoder = codecs.getincrementaldecoder(json.detect_encoding(data))(errors="replace")
    return decoder.decode(data[:_HEAD_BYTES]).lstrip("\ufeff")


def _decode(data: bytes, encoding: str, name: str) -> str:
    shown = encoding.removesuffix("-sig").upper()
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        if error.reason in ("unexpected end of data", "truncated data"):
            raise SourceError.about(name, "is truncated: it ends in the middle of a character") from None
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SourceError.about(name, f"line {line} is not valid {shown}; save the file as UTF-8") from None
    except (LookupError, UnicodeError):
        # A codec that is not for text, such as `hex`.
        raise _bad_coding_line(name, f"unknown encoding: {encoding}") from None
