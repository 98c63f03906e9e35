"""Take the cells out of a notebook's JSON, in any format from 3 on, whether or not it fits the schema."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeGuard

from jupyter_spawnsafe.documents.document import Cell, Document, SourceError
from jupyter_spawnsafe.syntax.deep_stack import MAX_CELLS, MAX_TEXT_CHARACTERS

_OTHER_KERNELS = re.compile(r"(?P<R>ir$)|(?P<Julia>julia)|(?P<Bash>bash$)|(?P<Swift>swift$)|(?P<Octave>octave$)")
_CELL_TYPES = ("code", "markdown", "raw", "heading", "html")
_PYTHON = re.compile(r"python|pyspark|pypy|^$", re.I)


def read_notebook(
    notebook: Mapping[str, Any], name: str, folder: Path | None = None, *, outputs: bool = False
) -> Document:
    metadata = _mapping(notebook.get("metadata"))
    entries = _entries(notebook, name)
    language = _language(metadata)
    if not _PYTHON.search(language):
        raise SourceError.about(name, f"is not a Python notebook: its language is {language[:40]}")
    cells = tuple(_cell(entry, number, name, outputs) for number, entry in enumerate(entries, 1))
    check_size(sum(len(cell.text) for cell in cells), name)
    version = re.match(r"(\d)\.(\d{1,2})", str(_mapping(metadata.get("language_info")).get("version")))
    return Document(name, "notebook", cells, folder, (int(version[1]), int(version[2])) if version else None)


def repair_notebook(notebook: Mapping[str, Any]) -> dict[str, Any]:
    """A copy that fits the 4.5 schema, for nbconvert's preprocessors. It has no outputs, and only tags as metadata."""
    document = read_notebook(notebook, "notebook")
    cells = []
    for cell, entry in zip(document.cells, _entries(notebook, "notebook"), strict=True):
        tags = _mapping(entry.get("metadata")).get("tags")
        valid = [tag for tag in tags if isinstance(tag, str) and tag and "," not in tag] if _is_list(tags) else []
        metadata = {"tags": list(dict.fromkeys(valid))} if valid else {}
        repaired: dict[str, Any] = {"cell_type": cell.kind, "id": f"cell-{cell.number}", "metadata": metadata}
        repaired["source"] = cell.text
        if cell.kind == "code":
            repaired |= {"execution_count": cell.execution_count, "outputs": []}
        cells.append(repaired)
    language = {"name": "python"} | ({"version": "{}.{}".format(*document.python)} if document.python else {})
    kernel = _mapping(_mapping(notebook.get("metadata")).get("kernelspec")).get("name")
    kernelspec = {"kernelspec": {"name": kernel, "display_name": kernel}} if isinstance(kernel, str) else {}
    return {"cells": cells, "metadata": {"language_info": language, **kernelspec}, "nbformat": 4, "nbformat_minor": 5}


def check_size(characters: int, name: str) -> None:
    if characters > MAX_TEXT_CHARACTERS:
        raise SourceError.about(name, f"is too large: the limit is {MAX_TEXT_CHARACTERS:,} characters of code and text")


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _entries(notebook: Mapping[str, Any], name: str) -> list[Mapping[str, Any]]:
    version = notebook.get("nbformat")
    if isinstance(version, int) and version > 4:
        raise SourceError.about(name, f"has notebook format {version}; formats 3 and 4 can be read")
    sheets = [notebook] if "cells" in notebook else notebook.get("worksheets")
    if not isinstance(sheets, list) or not all(_is_list(_mapping(sheet).get("cells")) for sheet in sheets):
        raise SourceError.about(name, "is JSON, but not a notebook: it has no list of cells")
    entries = [entry for sheet in sheets for entry in sheet["cells"]]
    if len(entries) > MAX_CELLS:
        raise SourceError.about(name, f"is too large: the limit is {MAX_CELLS:,} cells")
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, Mapping):
            raise SourceError.about(name, f"is damaged: cell {number} is not a JSON object")
    return entries


def _language(metadata: Mapping[str, Any]) -> str:
    kernel = _mapping(metadata.get("kernelspec"))
    # Colab leaves `language_info` at Python when the kernel is changed, so the kernel comes first.
    known = _OTHER_KERNELS.match(str(kernel.get("name")))
    claims = (
        kernel.get("language"),
        known.lastgroup if known else None,
        _mapping(metadata.get("language_info")).get("name"),
        metadata.get("language"),
    )
    return next((claim for claim in claims if isinstance(claim, str) and claim), "")


def _cell(entry: Mapping[str, Any], number: int, name: str, outputs: bool) -> Cell:
    text = _text(entry.get("source", entry.get("input")))
    if text is None:
        raise SourceError.about(name, f"is damaged: the source of cell {number} is not text")
    text = unix_lines(text).removeprefix("\ufeff")
    kind = str(entry.get("cell_type") or "").strip().lower()
    if kind not in _CELL_TYPES and ("outputs" in entry or "execution_count" in entry):
        kind = "code"
    if not kind and text.strip():
        raise SourceError.about(name, f"is damaged: cell {number} has no cell_type")
    if kind == "heading":
        level = entry.get("level")
        return Cell(
            number,
            "markdown",
            "#" * (level if type(level) is int and 0 < level < 7 else 1) + " " + " ".join(text.split("\n")),
        )
    if kind != "code":
        return Cell(number, "markdown" if kind in ("markdown", "html") else "raw", text)
    count = entry.get("execution_count", entry.get("prompt_number"))
    if type(count) is not int or count < 0:
        count = None
    was_run = count is not None or bool(entry.get("outputs"))
    return Cell(number, "code", text, 1, count, _printed(entry.get("outputs")) if outputs and was_run else None)


def _printed(outputs: Any) -> str:
    """Standard output, and what `display` showed as nothing but text."""
    parts = []
    for output in map(_mapping, outputs if _is_list(outputs) else ()):
        kind, data = output.get("output_type"), _mapping(output.get("data"))
        if kind == "stream" and output.get("name", output.get("stream", "stdout")) == "stdout":
            parts.append(_text(output.get("text")) or "")
        elif kind == "display_data" and set(data) == {"text/plain"}:
            parts.append((_text(data["text/plain"]) or "") + "\n")
    return "".join(parts)


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value or ""
    return "".join(value) if _is_list(value) and all(isinstance(line, str) for line in value) else None


def _is_list(value: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, (list, tuple))


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}
