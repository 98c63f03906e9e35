"""`export --bundle`: a script and one file that run where only cloudpickle is installed."""

import shutil
import sys
import zipfile

import cloudpickle
import pytest

from tests import harness
from tests.frontends.samples import FAULTY, NEEDS_REDUCERS
from tests.harness import write_notebook

BUNDLE = "jupyter_spawnsafe.zip"


@pytest.mark.parametrize("method", [method for method in harness.METHODS if method != "fork"])
def test_it_runs_after_a_move_with_nothing_but_cloudpickle(cli, tmp_path, method):
    write_notebook(tmp_path / "a.ipynb", ["import os, sys\nos.chdir(os.pardir)", *NEEDS_REDUCERS])
    (tmp_path / "out").mkdir()
    assert BUNDLE in cli("export", "--bundle", "-o", "out", "a.ipynb").err
    moved = (tmp_path / "out").rename(tmp_path / "Ann's copy")
    assert sorted(path.name for path in moved.iterdir()) == ["a.py", BUNDLE]
    assert '"cloudpickle>=3.0"' in (moved / "a.py").read_text("utf-8")
    assert "jupyter_spawnsafe/LICENSE" in zipfile.ZipFile(moved / BUNDLE).namelist()

    shutil.copytree(cloudpickle.__path__[0], moved / "cloudpickle")
    harness.run([sys.executable, "-m", "venv", "--without-pip", "bare"], tmp_path).ok()
    python = tmp_path / "bare" / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    result = harness.run([python, moved / "a.py"], tmp_path, harness.machine(method))
    assert (result.out, result.err) == ("[6]\n", "")
    (moved / BUNDLE).unlink()
    assert "No module named 'jupyter_spawnsafe'" in harness.run([python, moved / "a.py"], tmp_path).err


def test_a_standalone_script_gets_none(cli, tmp_path):
    write_notebook(tmp_path / "a.ipynb", FAULTY)
    assert cli("export", "--bundle", "a.ipynb").err == "Wrote a.py, which stands alone.\n"
    assert not (tmp_path / BUNDLE).exists()


def test_only_a_bundle_is_replaced_unasked(cli, tmp_path):
    write_notebook(tmp_path / "a.ipynb", NEEDS_REDUCERS)
    cli("export", "--bundle", "a.ipynb").ok()
    fresh = (tmp_path / BUNDLE).read_bytes()
    with zipfile.ZipFile(tmp_path / BUNDLE, "a") as earlier:
        earlier.writestr("jupyter_spawnsafe/old.py", "")
    cli("export", "--bundle", "a.ipynb").ok()
    assert (tmp_path / BUNDLE).read_bytes() == fresh

    (tmp_path / BUNDLE).write_bytes(b"mine")
    refused = cli("export", "--bundle", "a.ipynb")
    assert refused.status == 2 and "--force" in refused.err
    assert (tmp_path / BUNDLE).read_bytes() == b"mine"


def test_it_needs_a_folder_to_write_to(cli, tmp_path):
    write_notebook(tmp_path / "a.ipynb", NEEDS_REDUCERS)
    refused = cli("export", "--bundle", "-o", "-", "a.ipynb")
    assert (refused.status, refused.out) == (2, "") and "give -o a file" in refused.err
