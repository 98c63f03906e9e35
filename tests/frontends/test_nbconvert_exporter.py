import copy
import json
import sys

import nbformat
import pytest
from nbconvert import get_export_names, get_exporter
from nbconvert.preprocessors import Preprocessor
from nbconvert.utils.exceptions import ConversionException
from traitlets.config import Config

from tests import harness
from tests.frontends.samples import FAULTY, NEEDS_REDUCERS
from tests.harness import write_notebook

Exporter = get_exporter("spawnsafe")


def nbconvert(folder, *arguments, stdin=b""):
    return harness.run([sys.executable, "-m", "nbconvert", "--to", "spawnsafe", *arguments], folder, stdin=stdin)


def test_nbconvert_writes_what_our_command_writes(cli, tmp_path):
    notebook = write_notebook(tmp_path / "a.ipynb", FAULTY)
    nbconvert(tmp_path, "a.ipynb").ok()
    assert cli("export", "a.ipynb").err == "a.py is up to date.\n"
    assert nbconvert(tmp_path, "a.ipynb", "--stdout").ok() == (tmp_path / "a.py").read_text("utf-8")
    nbconvert(tmp_path, "--stdin", "--output", "other.py", stdin=notebook.read_bytes()).ok()
    assert harness.run_script(tmp_path / "other.py").ok() == "42\n"


def test_a_refusal_names_the_cell_and_writes_nothing(tmp_path):
    write_notebook(tmp_path / "a.ipynb", NEEDS_REDUCERS)
    result = nbconvert(tmp_path, "a.ipynb", "--SpawnSafeExporter.strategy=hoist")
    assert result.status == 1 and "cell 1, line 4" in result.err
    assert not (tmp_path / "a.py").exists()


def test_a_script_is_refused_because_nbconvert_would_overwrite_it(tmp_path):
    (tmp_path / "a.py").write_text("print(1)\n")
    with pytest.raises(ConversionException, match="jupyter spawnsafe export"):
        Exporter().from_filename(str(tmp_path / "a.py"))


def test_removed_cells_are_gone_and_the_others_keep_their_numbers():
    notebook = nbformat.from_dict(harness.notebook(["tagged = 1", "hidden = 1", "# drop\nmatched = 1", "kept = (", ""]))
    notebook.cells[0].metadata.tags = ["skip"]
    notebook.cells[1].metadata.tags = ["hide"]
    before = copy.deepcopy(notebook)
    config = Config(
        TagRemovePreprocessor={"remove_cell_tags": {"skip"}, "remove_input_tags": {"hide"}},
        RegexRemovePreprocessor={"patterns": ["# drop"]},
    )
    text, resources = Exporter(config=config).from_notebook_node(notebook)
    assert not any(name in text for name in ("tagged", "hidden", "matched"))
    assert "kept = (" in text and "cell 4" in text
    assert (resources["output_extension"], notebook) == (".py", before)


def test_a_users_preprocessor_sees_the_metadata():
    class Scale(Preprocessor):
        def preprocess_cell(self, cell, resources, index):
            cell.source = cell.source.replace("SIZE", str(cell.metadata.size))
            return cell, resources

    notebook = nbformat.from_dict(harness.notebook(["print(SIZE)"]))
    notebook.cells[0].metadata.size = 7
    assert "print(7)" in Exporter(preprocessors=[Scale]).from_notebook_node(notebook)[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_notebook_that_jupyter_opens_is_exported_though_it_breaks_the_schema(tmp_path, encoding):
    path = write_notebook(tmp_path / "a.ipynb", FAULTY)
    clean, _ = Exporter().from_filename(str(path))
    notebook = harness.notebook(FAULTY)
    notebook["cells"][0] |= {"outputs": [], "id": "no spaces allowed"}
    notebook["cells"][1] |= {"metadata": {"collapsed": "yes", "tags": "x"}, "outputs": [{"output_type": "odd"}]}
    del notebook["cells"][2]["execution_count"], notebook["metadata"]
    path.write_text(json.dumps(notebook), encoding)
    assert Exporter().from_filename(str(path))[0] == clean


def test_a_damaged_file_gets_its_cause(tmp_path):
    (tmp_path / "a.ipynb").write_text('{"cells": [')
    with pytest.raises(ConversionException, match=r"a\.ipynb: is truncated"):
        Exporter().from_filename(str(tmp_path / "a.ipynb"))


def test_modules_beside_the_notebook_are_followed(tmp_path):
    (tmp_path / "jobs.py").write_text(
        "from multiprocessing import Pool\n\ndef spread(work):\n"
        "    with Pool(1) as pool:\n        return pool.map(work, [1, 2])\n"
    )
    notebook = write_notebook(tmp_path / "a.ipynb", ["import jobs\nprint(jobs.spread(lambda x: -x))"])
    (tmp_path / "a.py").write_text(Exporter().from_filename(str(notebook))[0], "utf-8")
    assert harness.run_script(tmp_path / "a.py").ok() == "[-1, -2]\n"


def test_the_export_menu_loads_nothing_of_ours_that_could_break_it(tmp_path):
    assert "spawnsafe" in get_export_names() and Exporter.export_from_notebook
    layers = [f"jupyter_spawnsafe.{layer}" for layer in ("translate", "analysis", "checker", "export", "runtime")]
    code = "import nbconvert; nbconvert.get_exporter('spawnsafe')()"
    harness.run([sys.executable, "-c", code], tmp_path, harness.machine(hidden=layers)).ok()


def test_a_script_that_would_hide_a_module_draws_a_warning(tmp_path):
    write_notebook(tmp_path / "torch.ipynb", ["import os, torch.nn as nn"])
    assert "shadows the module `torch`" in nbconvert(tmp_path, "torch.ipynb").err
    assert "shadows" not in nbconvert(tmp_path, "torch.ipynb", "--output", "train").err


@pytest.mark.parametrize(
    ("name", "code", "warns"),
    [
        ("torch", "from torch.utils import data", True),
        ("torch", "if True: x = 1; import torch", True),
        ("torch", "%%writefile model.py\nx = 1\nimport torch", True),
        ("random", "x = 1", True),
        ("torch", "import torchvision  # then: import torch", False),
        ("train", "from model import train", False),
    ],
)
def test_the_script_itself_warns_of_its_name_for_the_export_menu(name, code, warns, tmp_path):
    notebook = write_notebook(tmp_path / f"{name}.ipynb", [code])
    text, _ = get_exporter("spawnsafe")().from_filename(str(notebook))
    assert (f"{name}.py shadows the module `{name}`" in text) == warns


@pytest.mark.parametrize("config", [{}, {"TagRemovePreprocessor": {"remove_cell_tags": {"skip"}}}])
def test_a_host_that_only_the_metadata_names_survives_preprocessing(config):
    notebook = harness.notebook(["!rm *.py"])
    notebook["metadata"]["colab"] = {"provenance": []}
    script, _ = Exporter(config=Config(config)).from_notebook_node(nbformat.from_dict(notebook))
    assert "is a folder of its own" in script
