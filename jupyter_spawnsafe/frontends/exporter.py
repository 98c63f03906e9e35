"""`jupyter nbconvert --to spawnsafe`."""

# An import error here would break the server's whole export menu, so the engine is imported on use.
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

from jupyter_spawnsafe.options import STRATEGIES

# The keys of a notebook's or a cell's metadata whose values the schema could refuse.
_IN_THE_SCHEMA = re.compile(
    "authors|collapsed|execution|format|jupyter|kernelspec|language_info|name|orig_nbformat|scrolled|tags|title"
)


class SpawnSafeExporter(Exporter):
    """Writes a notebook as a script whose workers can be spawned."""

    export_from_notebook = "Spawn-safe script"
    output_mimetype = "text/x-python"

    strategy: Enum[Any] = Enum(
        list(STRATEGIES),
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
        if isinstance(content, str):
            content = content.encode()
        try:
            notebook = load_notebook(content, _name(resources))
        except SourceError as error:
            raise ConversionException(str(error)) from None
        return self.from_notebook_node(notebook, resources, **kw)

    def from_notebook_node(self, nb: Any, resources: Any = None, **kw: Any) -> Any:
        from jupyter_spawnsafe.documents.document import SourceError
        from jupyter_spawnsafe.documents.read import read_notebook
        from jupyter_spawnsafe.export.script import ExportError, export_document
        from jupyter_spawnsafe.export.write.shadowing import shadow_warning

        name = _name(resources)
        path = _metadata(resources).get("path")
        folder = None if path is None else Path(path)
        try:
            notebook, resources = self._preprocessed(nb, resources)
            document = read_notebook(notebook, name, folder)
            # `unique_key` is the script's name, after --output.
            file_name = f"{resources.get('unique_key') or Path(name).stem}.py"
            script = export_document(document, self.strategy, earlier=self._earlier(file_name, name, folder))
        except (SourceError, ExportError) as error:
            raise ConversionException(str(error)) from None
        shadow = shadow_warning(script.text, Path(file_name))
        for warning in filter(None, [*script.warnings, shadow]):
            self.log.warning("%s: %s", name, warning)
        return script.text, resources

    def _earlier(self, file_name: str, notebook_name: str, folder: Path | None) -> str | None:
        """The script that nbconvert is about to replace, or else the one beside the notebook."""
        from jupyter_spawnsafe.frontends.save_script import earlier_export

        if folder is None:
            return None
        output_folder = Path(self.config.get("FilesWriter", {}).get("build_directory") or folder)
        return earlier_export(output_folder / file_name, folder / f"{Path(notebook_name).stem}.py")

    def _preprocessed(self, nb: Any, resources: Any) -> tuple[Any, Any]:
        """The notebook after nbconvert's preprocessors, and the resources that nbconvert fills in."""
        if not any(map(_has_work, self._registered)):
            # nbconvert's copying and validating cost half as much as the export, so it gets no cells.
            _, resources = super().from_notebook_node(_repaired({"cells": []}), resources)
            return nb, resources
        processed, resources = super().from_notebook_node(_repaired(nb), resources)
        return {**processed, "cells": _in_their_places(processed.cells)}, resources


def _has_work(preprocessor: object) -> bool:
    """Whether a preprocessor may change a notebook."""
    if type(preprocessor) is TagRemovePreprocessor:
        return bool(preprocessor.remove_cell_tags or preprocessor.remove_input_tags)
    if type(preprocessor) is RegexRemovePreprocessor:
        return bool(preprocessor.patterns)
    return bool(getattr(preprocessor, "enabled", True))


def _repaired(nb: Any) -> Any:
    """A copy that passes nbconvert's validation, with the metadata that a user's preprocessor may go by."""
    from jupyter_spawnsafe.documents.read import repair_notebook

    notebook = repair_notebook(nb)
    copies = [notebook, *notebook["cells"]]
    originals = [nb, *nb.get("cells", ())]
    for copy, original in zip(copies, originals, strict=False):
        metadata = original.get("metadata")
        if isinstance(metadata, dict):
            copy["metadata"] |= {key: value for key, value in metadata.items() if not _IN_THE_SCHEMA.fullmatch(key)}
    return nbformat.from_dict(notebook)  # type: ignore[no-untyped-call]


def _metadata(resources: Any) -> Any:
    return (resources or {}).get("metadata", {})


def _name(resources: Any) -> str:
    stem = _metadata(resources).get("name") or "notebook"
    return f"{stem}.ipynb"


def _in_their_places(cells: list[Any]) -> list[Any]:
    """Put an empty cell for each one that a preprocessor removed, so that messages count cells as the file does."""
    empty = {"cell_type": "raw", "metadata": {}, "source": ""}
    placed: list[Any] = []
    for cell in cells:
        numbered = re.fullmatch(r"cell-(\d{1,6})", cell.get("id", ""))  # The repair gave it this id.
        if numbered:
            removed = int(numbered[1]) - 1 - len(placed)
            placed += [empty] * removed
        is_hidden = cell.metadata.get("transient", {}).get("remove_source")
        placed.append(empty if is_hidden else cell)
    return placed
