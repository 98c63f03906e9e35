"""Exports cells without a file or a front end, and runs the result."""

from jupyter_spawnsafe.documents.document import Cell, Document
from jupyter_spawnsafe.export.script import export_document
from tests import harness


def document(cells, folder=None):
    kinds = {harness.Markdown: "markdown", str: "code"}
    numbered = tuple(Cell(number, kinds[type(text)], str(text)) for number, text in enumerate(cells, 1))
    return Document("moved.ipynb", "notebook", numbered, folder)


def export(*cells, strategy="auto"):
    return export_document(document(cells), strategy)


def printed(script, folder, method="spawn"):
    (folder / "moved.py").write_text(script.text, "utf-8")
    hidden = ["IPython"]
    if script.standalone:
        hidden.append("jupyter_spawnsafe")
    result = harness.run_script(folder / "moved.py", method, hidden=hidden)
    return harness.tidy(result.ok())
