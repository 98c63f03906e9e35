"""Tell whether a document was written on Colab or Kaggle."""

from __future__ import annotations

import re

from jupyter_spawnsafe.documents.document import Document, Host
from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.translate.colab.locations import ROOT_IN_TEXT

_COMMENT_LINE = regex(r"^[ \t]*#.*", re.M)
_COLAB_CODE = regex(r"\bgoogle\.colab\b|\bfrom google import colab\b|^%%shell\b", re.M)
_KAGGLE_CODE = regex(r"\b(import|from) kaggle_(secrets|datasets)\b")


def host_of(document: Document) -> Host | None:
    """Go by the paths and imports of the code, and then by what the file says of itself."""
    code = "\n".join(cell.text for cell in document.cells if cell.kind == "code")
    code = _COMMENT_LINE.sub("", code)
    roots = set(ROOT_IN_TEXT.findall(code))
    if "/content" in roots or _COLAB_CODE.search(code):
        return "colab"
    # Colab mounts Kaggle's data sets under /kaggle too.
    if roots or _KAGGLE_CODE.search(code):
        return document.host or "kaggle"
    return document.host
