"""`verify` finds each cell's last value and error in a script that it does not change."""

import ast

import pytest

from jupyter_spawnsafe.documents.document import Cell, Document
from jupyter_spawnsafe.export.script import export_document
from jupyter_spawnsafe.runner.cell_map import map_cells
from jupyter_spawnsafe.runner.observe import journal
from jupyter_spawnsafe.runner.observe.instrument import instrument
from jupyter_spawnsafe.runner.steps import steps
from jupyter_spawnsafe.translate.translator import translate


@pytest.fixture
def observe(monkeypatch):
    """Run a script, by default the cells' export, and give what it tells the journal."""
    seen, entered = {}, []
    monkeypatch.setattr(journal, "enter", entered.append)
    monkeypatch.setattr(journal, "last_value", lambda value: seen.setdefault(entered[-1], value))
    monkeypatch.setattr(journal, "failed", lambda: seen.setdefault(entered[-1], "failed"))

    def call(texts, script=None):
        cells = [Cell(number, "code", text, fails_on_purpose="/ 0" in text) for number, text in enumerate(texts, 1)]
        document = Document("a.ipynb", "notebook", tuple(cells))
        script = script or export_document(document).text
        cell_map = map_cells(steps(translate(document)), script)
        tree = ast.parse(script)
        instrument(tree, cell_map.marks)
        exec(compile(tree, "a.py", "exec"), {"__name__": "__main__"})
        return seen, cell_map.lost_values

    return call


def test_repeated_statements_keep_their_cells(observe):
    cells = ["'doc'", "x = [1]\nx[0]\nx[0]", "import os\ndef f(): ...\nx = [2]\nx[0]", "x[0];", "x = [1]\nx[0]"]
    assert observe(cells) == ({"cell 2": 1, "cell 3": 2, "cell 5": 1}, [])


def test_a_timed_cell_has_a_value_and_a_magic_has_none(observe):
    cells = ["%%time\nx = 1\nx", "%time x + 1", "%time y = x\ny + 2", "%timeit x", "%env"]
    assert observe(cells) == ({"cell 1": 1, "cell 2": 2, "cell 3": 3}, [])


def test_top_level_await(observe):
    assert observe(["import asyncio", "await asyncio.sleep(0, 5)"]) == ({"cell 2": 5}, [])


def test_statements_that_were_rewritten_or_wrapped(observe):
    cells = ["n = 2", "list(map(lambda x: x * n, [1]))", "n", "n / 0", "n", "lost(1)"]
    script = """
import contextlib
def times(x): return x * n
def show_value(value): pass
if __name__ == "__main__":
    n = 2
    show_value(list(map(times, [1])))
    show_value(n)
    with contextlib.suppress(Exception):
        n / 0
    n
"""
    assert observe(cells, script) == ({"cell 2": [2], "cell 3": 2, "cell 4": "failed", "cell 5": 2}, ["cell 6"])
