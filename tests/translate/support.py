"""Translate cells, and run the result as it is: no hoisting and no guard."""

import sys

from jupyter_spawnsafe.documents.read import read_notebook
from jupyter_spawnsafe.translate.translator import translate
from tests import harness


def translated(*cells):
    return translate(read_notebook(harness.notebook(cells), "book.ipynb"))


def code(*cells):
    return "\n".join(cell.code for cell in translated(*cells).cells)


def flat_script(translation):
    helpers = [helper.code for helper in translation.helpers]
    return "\n".join([*translation.imports, *helpers, *(cell.code for cell in translation.cells)]) + "\n"


def run_flat(cells, folder, **variables):
    """The script lies in another folder than it runs in, and cannot import IPython."""
    script = folder.parent / f"{folder.name}-script.py"
    script.write_text(flat_script(translated(*cells)), "utf-8")
    env = harness.machine(hidden=["IPython", "jupyter_spawnsafe"]) | {"PYTHONIOENCODING": "utf-8"} | variables
    return harness.run([sys.executable, script], folder, env)
