"""Take the cells out of a notebook's JSON, in any format from 3 on, whether or not it fits the schema.

`nbformat` is not used for this, because it is slow to import and needs much of the schema to hold.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeGuard, get_args

from jupyter_spawnsafe.documents.document import RAISES_TAG, Cell, Document, Host, SourceError
from jupyter_spawnsafe.documents.limits import check_cell_count, check_text_size
from jupyter_spawnsafe.syntax.patterns import regex

# Each group is named for the language of the kernels that it matches.
_OTHER_KERNELS = regex(r"(?P<R>ir$)|(?P<Julia>julia)|(?P<Bash>bash$)|(?P<Swift>swift$)|(?P<Octave>octave$)")
_CELL_TYPES = ("code", "markdown", "raw", "heading", "html")
_HTML_TYPES = ("text/html", "application/vnd.jupyter.widget-view+json")
_PYTHON = regex(r"python|pyspark|pypy", re.I)


def read_notebook(
    notebook: Mapping[str, Any], name: str, folder: Path | None = None, *, outputs: bool = False
) -> Document:
    """With `outputs`, cells carry what was saved of their standard output."""
    metadata = _mapping(notebook.get("metadata"))
    entries = _cell_entries(notebook, name)
    language = _language(metadata)
    if language and not _PYTHON.search(language):
        raise SourceError.about(name, f"is not a Python notebook: its language is {language[:40]}")
    cells = [_cell(entry, number, name, outputs) for number, entry in enumerate(entries, 1)]
    _mark_errors_gone_past(cells, entries)
    check_text_size(sum(len(cell.text) for cell in cells), name)
    return Document(name, "notebook", tuple(cells), folder, _python_version(metadata), _host(metadata))


def repair_notebook(notebook: Mapping[str, Any]) -> dict[str, Any]:
    """A copy that fits the 4.5 schema, for nbconvert's preprocessors. It keeps only last values and tags."""
    document = read_notebook(notebook, "notebook")
    entries = _cell_entries(notebook, "notebook")
    cells = [_repaired_cell(cell, entry) for cell, entry in zip(document.cells, entries, strict=True)]
    metadata = {"language_info": {"name": "python"}}
    if document.python:
        metadata["language_info"]["version"] = "{}.{}".format(*document.python)
    kernel = _mapping(_mapping(notebook.get("metadata")).get("kernelspec")).get("name")
    if isinstance(kernel, str):
        metadata["kernelspec"] = {"name": kernel, "display_name": kernel}
    return {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}


def _repaired_cell(cell: Cell, entry: Mapping[str, Any]) -> dict[str, Any]:
    repaired: dict[str, Any] = {"cell_type": cell.kind, "id": f"cell-{cell.number}", "metadata": {}}
    repaired["source"] = cell.text
    valid_tags = [tag for tag in _tags(entry) if isinstance(tag, str) and tag and "," not in tag]
    if cell.fails_on_purpose:
        valid_tags.append(RAISES_TAG)  # Its saved error does not go along.
    if valid_tags:
        repaired["metadata"]["tags"] = list(dict.fromkeys(valid_tags))
    if cell.kind == "code":
        repaired["execution_count"] = cell.execution_count
        repaired["outputs"] = []
    if cell.shown is not None:
        result = {"data": {"text/plain": cell.shown}, "metadata": {}, "execution_count": cell.execution_count}
        repaired["outputs"].append({"output_type": "execute_result", **result})
    return repaired


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _cell_entries(notebook: Mapping[str, Any], name: str) -> list[Mapping[str, Any]]:
    """The JSON object of each cell. Format 3 keeps them in worksheets."""
    version = notebook.get("nbformat")
    if isinstance(version, int) and version > 4:
        raise SourceError.about(name, f"has notebook format {version}; formats 3 and 4 can be read")
    sheets = [notebook] if "cells" in notebook else notebook.get("worksheets")
    if not isinstance(sheets, list) or not all(_is_list(_mapping(sheet).get("cells")) for sheet in sheets):
        raise SourceError.about(name, "is JSON, but not a notebook: it has no list of cells")
    entries = [entry for sheet in sheets for entry in sheet["cells"]]
    check_cell_count(len(entries), name)
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, Mapping):
            raise SourceError.about(name, f"is damaged: cell {number} is not a JSON object")
    return entries


def _language(metadata: Mapping[str, Any]) -> str:
    """The language that the notebook names, or nothing."""
    kernel = _mapping(metadata.get("kernelspec"))
    other_kernel = _OTHER_KERNELS.match(str(kernel.get("name")))
    # Colab leaves `language_info` at Python when the kernel is changed, so the kernel comes first.
    claims = (
        kernel.get("language"),
        other_kernel and other_kernel.lastgroup,
        _mapping(metadata.get("language_info")).get("name"),
        metadata.get("language"),
    )
    return next((claim for claim in claims if isinstance(claim, str) and claim), "")


def _python_version(metadata: Mapping[str, Any]) -> tuple[int, int] | None:
    version = _mapping(metadata.get("language_info")).get("version")
    match = re.match(r"(\d)\.(\d{1,2})", str(version))
    if not match:
        return None
    return int(match[1]), int(match[2])


def _host(metadata: Mapping[str, Any]) -> Host | None:
    """Each service saves its settings under its name. Kaggle keeps Colab's when it imports a notebook."""
    hosts: list[Host] = [host for host in get_args(Host) if host in metadata]
    return hosts[-1] if hosts else None


def _cell(entry: Mapping[str, Any], number: int, name: str, outputs: bool) -> Cell:
    """`input`, `prompt_number`, `heading` and `html` are the words of format 3."""
    text = _text(entry.get("source", entry.get("input")))
    if text is None:
        raise SourceError.about(name, f"is damaged: the source of cell {number} is not text")
    text = unix_lines(text).removeprefix("\ufeff")
    kind = str(entry.get("cell_type") or "").strip().lower()
    if kind not in _CELL_TYPES and ("outputs" in entry or "execution_count" in entry):
        kind = "code"
    if not kind and text.strip():
        raise SourceError.about(name, f"is damaged: cell {number} has no cell_type")
    if kind == "code":
        return _code_cell(entry, number, text, outputs)
    if kind == "heading":
        return Cell(number, "markdown", _heading(text, entry.get("level")))
    if kind in ("markdown", "html"):
        return Cell(number, "markdown", text)
    return Cell(number, "raw", text)


def _code_cell(entry: Mapping[str, Any], number: int, text: str, outputs: bool) -> Cell:
    count = entry.get("execution_count", entry.get("prompt_number"))
    if type(count) is not int or count < 0:
        count = None
    on_purpose = RAISES_TAG in _tags(entry)
    cell = Cell(number, "code", text, execution_count=count, shown=_shown(entry), fails_on_purpose=on_purpose)
    was_run = count is not None or bool(entry.get("outputs"))
    if not (outputs and was_run):
        return cell
    forms = {form for output in _outputs(entry, "display_data") for form in _mapping(output.get("data"))}
    return replace(cell, printed=_printed(entry.get("outputs")), shows_html=not forms.isdisjoint(_HTML_TYPES))


def _shown(entry: Mapping[str, Any]) -> str | None:
    """The text of a cell's saved last value. Format 3 calls it `pyout`."""
    for output in reversed(_outputs(entry, "execute_result", "pyout")):
        return _text(_mapping(output.get("data")).get("text/plain", output.get("text")))
    return None


def _mark_errors_gone_past(cells: list[Cell], entries: list[Mapping[str, Any]]) -> None:
    """Mark each cell with a saved error after which a cell below it was run. An interrupt is not the cell's error."""
    latest_below = -1
    for index in reversed(range(len(cells))):
        count = cells[index].execution_count
        if count is None:
            continue
        errors = _outputs(entries[index], "error", "pyerr")
        if latest_below > count and any(error.get("ename") != "KeyboardInterrupt" for error in errors):
            cells[index] = replace(cells[index], fails_on_purpose=True)
        latest_below = max(latest_below, count)


def _tags(entry: Mapping[str, Any]) -> Sequence[Any]:
    return _sequence(_mapping(entry.get("metadata")).get("tags"))


def _outputs(entry: Mapping[str, Any], *kinds: str) -> list[Mapping[str, Any]]:
    return [output for output in map(_mapping, _sequence(entry.get("outputs"))) if output.get("output_type") in kinds]


def _heading(text: str, level: object) -> str:
    if type(level) is not int or not 1 <= level <= 6:
        level = 1
    return "#" * level + " " + text.replace("\n", " ")


def _printed(outputs: object) -> str:
    """Standard output, and what `display` showed as nothing but text."""
    parts = []
    for output in map(_mapping, _sequence(outputs)):
        kind = output.get("output_type")
        stream = output.get("name", output.get("stream", "stdout"))
        data = _mapping(output.get("data"))
        if kind == "stream" and stream == "stdout":
            parts.append(_text(output.get("text")) or "")
        elif kind == "display_data" and set(data) == {"text/plain"}:
            parts.append((_text(data["text/plain"]) or "") + "\n")
    return "".join(parts)


def _text(value: object) -> str | None:
    """Text, which a notebook holds as a string or a list of lines. None if the value is something else."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if _is_list(value) and all(isinstance(line, str) for line in value):
        return "".join(value)
    return None


def _is_list(value: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, (list, tuple))


def _sequence(value: object) -> Sequence[Any]:
    return value if _is_list(value) else ()


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}
