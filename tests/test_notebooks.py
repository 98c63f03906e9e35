"""The notebooks that users are pointed to."""

import json
import runpy
import shutil
import sys

import pytest

from tests import harness

NOTEBOOKS = harness.ROOT / "notebooks"


def code_cells(name):
    cells = json.loads((NOTEBOOKS / name).read_text("utf-8"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    return [source for source in sources if not source.startswith("!pip")]


def test_the_tour(tmp_path):
    with harness.kernel(tmp_path) as kernel:
        shown = "".join(kernel.run(cell).shown for cell in code_cells("tour.ipynb"))
    assert "the lambda cannot be sent" in shown and "unpicklable-lambda" in shown
    assert "[[0, 1, 2], [0, 3, 2], [0, 1, 4]]" in shown


def test_the_tours_export(tmp_path):
    harness.spawnsafe("export", NOTEBOOKS / "tour.ipynb", "-o", ".", folder=tmp_path).ok()
    assert harness.run_script(tmp_path / "tour.py").ok().endswith("[[0, 1, 2], [0, 3, 2], [0, 1, 4]]\n")


@pytest.mark.torch
def test_training_fails_under_spawn_as_it_stands_and_works_with_the_reducers(tmp_path):
    *set_up, train, evaluate = code_cells("train.ipynb")
    with harness.kernel(tmp_path) as kernel:
        for cell in set_up:
            kernel.run(cell)
        assert "Can't pickle" in kernel.attempt(train).error
        kernel.run(harness.ENABLE)
        kernel.run(train)
        assert "60 batches came from 2 workers" in kernel.run(evaluate).printed


@pytest.mark.torch
def test_the_demo_trains_with_a_standalone_script(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    results = []

    def python(*arguments, folder):
        results.append(harness.run([sys.executable, *arguments], folder, harness.machine("spawn")))
        return results[-1].status

    runpy.run_path(str(NOTEBOOKS / "demo.py"))["demonstrate"](python, tmp_path)
    check, export, _, training = results
    assert (check.out.count("unpicklable-lambda"), check.out.count("unpicklable-local-function")) == (1, 1)
    assert "stands alone" in export.err
    assert "60 batches came from 2 workers" in training.out


@pytest.mark.torch
@pytest.mark.skipif("fork" not in harness.METHODS, reason="needs fork")
def test_verify_passes_on_the_training_notebook(tmp_path):
    shutil.copy(NOTEBOOKS / "train.ipynb", tmp_path)
    verdict = harness.spawnsafe("verify", "--against", "fork", "train.ipynb", folder=tmp_path).ok()
    assert "prints the same as the notebook under fork (7 lines).\n" in verdict
    assert "Compared: 7 printed lines, 600 written files.\n" in verdict
