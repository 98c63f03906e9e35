"""Find the cells of a `.py` file: a flat script, Colab's "Download .py", or jupytext's percent format."""

from __future__ import annotations

from pathlib import Path

from jupyter_spawnsafe.documents.colab_script import colab_cells, is_from_colab
from jupyter_spawnsafe.documents.document import Cell, Document, Host
from jupyter_spawnsafe.documents.limits import check_text_size
from jupyter_spawnsafe.documents.percent_script import percent_cells
from jupyter_spawnsafe.syntax.text import is_exported


def read_script(text: str, name: str, folder: Path | None) -> Document:
    """`text` has `\\n` line ends. A script without cells becomes one cell."""
    check_text_size(len(text), name)
    host: Host | None = None
    if is_exported(text):
        cells = []
    elif is_from_colab(text):
        cells = list(colab_cells(text))
        host = "colab"
    else:
        cells = list(percent_cells(text))
    if not cells:
        cells = [Cell(None, "code", text.removesuffix("\n"))]
    return Document(name, "script", tuple(cells), folder, host=host)
