"""`jupyter nbconvert --to spawnsafe`."""

# An import error here would break the server's whole export menu, so the rest of the package is imported on use.
from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

import nbformat
from nbconvert.exporters import Exporter
from nbconvert.preprocessors import RegexRemovePreprocessor, TagRemovePreprocessor
from nbconvert.utils.exceptions import ConversionException
from traitlets import Enum, default
from traitlets.config import Config

# The keys of a notebook's or a cell's metadata whose values the schema could refuse.
_IN_THE_SCHEMA = re.compile(
    "authors|collapsed|execution|format|jupyter|kernelspec|language_info|name|orig_nbformat|scrolled|tags|title"
)


class SpawnSafeExporter(Exporter):
    """Writes a notebook as a script whose workers can be spawned."""

    export_from_notebook = "Spawn-safe script"
    output_mimetype = "text/x-python"

    strategy: Enum[Any] = Enum(
        ["auto", "hoist", "cloudpickle"],
        default_value="auto",
        help="""`hoist` writes a script that needs nothing of ours, or refuses. `cloudpickle` writes one that
        turns the reducers on. `auto` takes `hoist` wherever that is proved right.""",
    ).tag(config=True)

    def __init__(self, config: Config | None = None, **kw: Any) -> None:
        self._registered: list[object] = []
        super().__init__(config, **kw)  # type: ignore[no-untyped-call]

    def register_preprocessor(self, preprocessor: Any, enabled: bool = False) -> Any:
        if not isinstance(preprocessor, (str, type)):  # Those come back here as instances.
            self._registered.append(preprocessor)
        return super().register_preprocessor(preprocessor, enabled)  # type: ignore[no-untyped-call]

    @default("file_extension")
    def _file_extension_default(self) -> str:
        return ".py"

    @property
    def default_config(self) -> Config:
        return Config(
            TagRemovePreprocessor={"enabled": True},
            RegexRemovePreprocessor={"enabled": True},
            Exporter={"optimistic_validation": True},
        )

    def from_filename(self, filename: str, resources: Any = None, **kw: Any) -> Any:
        if os.path.splitext(filename)[1].lower() == ".py":
            raise ConversionException(f"nbconvert would overwrite {filename}; use `jupyter spawnsafe export` instead")
        return super().from_filename(filename, resources, **kw)

    def from_file(self, file_stream: Any, resources: Any = None, **kw: Any) -> Any:
        from jupyter_spawnsafe.documents.document import SourceError
        from jupyter_spawnsafe.documents.read import load_notebook

        # The bytes, because nbconvert opens every file as UTF-8.
        content = getattr(file_stream, "buffer", file_stream).read()
        try:
            notebook = load_notebook(content.encode() if isinstance(content, str) else content, _name(resources))
        except SourceError as error:
            raise ConversionException(str(error)) from None
        return self.from_notebook_node(notebook, resources, **kw)

    def from_notebook_node(self, nb: Any, resources: Any = None, **kw: Any) -> Any:
        from jupyter_spawnsafe.documents.document import SourceError
        from jupyter_spawnsafe.documents.read import read_notebook
        from jupyter_spawnsafe.export.script import ExportError, export_document
        from jupyter_spawnsafe.export.write.shadowing import shadow_warning

        name, folder = _name(resources), (resources or {}).get("metadata", {}).get("path")
        try:
            # nbconvert's copying and validating cost half as much as the export, so it gets no cell that it has no
            # use for. It still has to fill in the resources.
            at_work = any(map(_has_work, self._registered))
            processed, resources = super().from_notebook_node(_repaired(nb if at_work else {"cells": []}), resources)
            notebook = {**processed, "cells": _in_their_places(processed.cells)} if at_work else nb
            document = read_notebook(notebook, name, None if folder is None else Path(folder))
            script = export_document(document, self.strategy)
        except (SourceError, ExportError) as error:
            raise ConversionException(str(error)) from None
        # `unique_key` is the script's name, after --output.
        shadow = shadow_warning(script.text, Path(f"{resources.get('unique_key') or Path(name).stem}.py"))
        for warning in filter(None, [*script.warnings, shadow]):
            self.log.warning("%s: %s", name, warning)
        return script.text, resources


def _has_work(preprocessor: object) -> bool:
    if type(preprocessor) is TagRemovePreprocessor:
        return bool(preprocessor.remove_cell_tags or preprocessor.remove_input_tags)
    if type(preprocessor) is RegexRemovePreprocessor:
        return bool(preprocessor.patterns)
    return bool(getattr(preprocessor, "enabled", True))


def _repaired(nb: Any) -> Any:
    """A copy that passes nbconvert's validation, with the metadata that a user's preprocessor may go by."""
    from jupyter_spawnsafe.documents.read import repair_notebook

    notebook = repair_notebook(nb)
    for copy, original in zip([notebook, *notebook["cells"]], [nb, *nb.get("cells", ())], strict=False):
        if isinstance(metadata := original.get("metadata"), dict):
            copy["metadata"] |= {key: value for key, value in metadata.items() if not _IN_THE_SCHEMA.fullmatch(key)}
    return nbformat.from_dict(notebook)  # type: ignore[no-untyped-call]


def _name(resources: Any) -> str:
    return f"{(resources or {}).get('metadata', {}).get('name') or 'notebook'}.ipynb"


def _in_their_places(cells: list[Any]) -> list[Any]:
    """With an empty cell for each one that a preprocessor removed, so that messages count cells as the file does."""
    empty = {"cell_type": "raw", "metadata": {}, "source": ""}
    placed: list[Any] = []
    for cell in cells:
        if numbered := re.fullmatch(r"cell-(\d{1,6})", cell.get("id", "")):  # The repair gave it this id.
            placed += [empty] * (int(numbered[1]) - 1 - len(placed))
        placed.append(empty if cell.metadata.get("transient", {}).get("remove_source") else cell)
    return placed
