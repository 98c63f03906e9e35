import json
import os
import sys

import pytest

from jupyter_spawnsafe.frontends.exporter import SpawnSafeExporter
from tests import harness
from tests.frontends.samples import CLEAN, FAULTY, NEEDS_REDUCERS
from tests.harness import write_notebook

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


@pytest.fixture
def notebook(tmp_path):
    return write_notebook(tmp_path / "a.ipynb", FAULTY)


def test_the_script_is_written_beside_the_notebook_and_runs(cli, notebook):
    before = notebook.read_bytes()
    assert cli("export", "a.ipynb") == harness.Result(0, "", "Wrote a.py, which stands alone.\n")
    assert harness.run_script(notebook.with_suffix(".py"), hidden=["jupyter_spawnsafe"]).ok() == "42\n"
    assert notebook.read_bytes() == before


def test_exporting_an_exported_script_changes_nothing(cli, notebook, tmp_path):
    cli("export", "a.ipynb").ok()
    cli("export", "a.py").ok()
    assert (tmp_path / "a_spawnsafe.py").read_bytes() == (tmp_path / "a.py").read_bytes()


def test_edits_are_replaced_only_by_force(cli, notebook, tmp_path):
    script = tmp_path / "a.py"
    cli("export", "a.ipynb").ok()
    exported = script.read_bytes()
    script.write_bytes(exported.replace(b"\n", b"\r\n"))
    assert cli("export", "a.ipynb") == harness.Result(0, "", "a.py is up to date.\n")
    script.write_bytes(exported + b"# mine\n")
    refused = cli("export", "a.ipynb")
    assert refused.status == 2 and "--force" in refused.err
    assert script.read_bytes() == exported + b"# mine\n"
    cli("export", "a.ipynb", "--force").ok()
    assert script.read_bytes() == exported


def test_an_untouched_export_follows_its_notebook_and_check_says_when(cli, notebook, tmp_path):
    def check():
        result = cli("export", "--check", "a.ipynb")
        return result.status, result.err

    assert check() == (1, "a.py is missing.\n") and os.listdir() == ["a.ipynb"]
    cli("export", "a.ipynb").ok()
    assert check() == (0, "a.py is up to date.\n")
    write_notebook(notebook, CLEAN)
    assert check() == (1, "a.py is stale: export it again.\n")
    cli("export", "a.ipynb").ok()
    assert check()[0] == 0
    with open("a.py", "a") as script:
        script.write("# mine\n")
    assert check() == (1, "a.py has been edited since it was exported.\n")
    assert cli("export", "--check", "a.ipynb", "-o", "-").status == 2


def test_an_export_of_something_else_is_not_replaced(cli, notebook, tmp_path):
    """Edits live on in a script that was exported from the edited one."""
    cli("export", "a.ipynb").ok()
    with open("a.py", "a") as script:
        script.write("print('mine')\n")
    cli("export", "a.py").ok()
    os.replace("a_spawnsafe.py", "a.py")
    refused = cli("export", "a.ipynb")
    assert refused.status == 2 and "was exported from a.py; pass --force" in refused.err


@pytest.mark.parametrize("front_end", ["command", "pipe", "nbconvert"])
def test_each_way_to_export_keeps_the_generated_names(cli, tmp_path, front_end):
    code = "import pickle\npickle.dumps([{}lambda x: x + 1])"
    write_notebook(tmp_path / "a.ipynb", [code.format("")])
    cli("export", "a.ipynb").ok()
    notebook = write_notebook(tmp_path / "a.ipynb", [code.format("lambda x: x + 2, ")])
    if front_end == "nbconvert":
        text, _ = SpawnSafeExporter().from_filename(str(notebook))
    elif front_end == "pipe":
        text = cli("export", "a.ipynb", "-o", "-").ok()
    else:
        cli("export", "a.ipynb").ok()
        text = (tmp_path / "a.py").read_text()
    assert "def transform_value(x):\n    return x + 1\n" in text


@posix_only
def test_a_replaced_script_keeps_its_mode_and_its_links(cli, notebook, tmp_path):
    real = tmp_path / "real.py"
    real.touch(0o700)
    (tmp_path / "a.py").symlink_to(real)
    cli("export", "a.ipynb", "--force").ok()
    assert "Process" in real.read_text() and real.stat().st_mode & 0o777 == 0o700


@posix_only
@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("in.py", "is the input"),
        ("./link.py", "is the input"),
        ("hard.py", "is the input"),
        ("a.ipynb", "notebook's name"),
        ("pipe", "not a regular file"),
        ("nowhere/a.py", "there is no folder nowhere"),
    ],
)
def test_some_targets_are_refused_even_by_force(cli, notebook, tmp_path, target, cause):
    (tmp_path / "in.py").write_text("print(1)\n")
    os.symlink("in.py", "link.py")
    os.link("in.py", "hard.py")
    os.mkfifo("pipe")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    result = cli("export", "in.py", "--force", "-o", target)
    assert result.status == 2 and cause in result.err
    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == before


@posix_only
def test_a_full_disk_leaves_the_old_script_whole(notebook, tmp_path):
    # The kernel refuses the write part of the way through, as it does when the disk fills.
    code = """
import resource, sys
from jupyter_spawnsafe.frontends.cli import main
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
sys.exit(main(["export", "a.ipynb", "--force"]))
"""
    (tmp_path / "a.py").write_text("mine")
    result = harness.run([sys.executable, "-c", code], tmp_path)
    assert (result.status, result.err) == (2, "error: a.py: cannot be written: File too large\n")
    assert sorted(os.listdir(tmp_path)) == ["a.ipynb", "a.py"]
    assert (tmp_path / "a.py").read_text() == "mine"


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /dev/full")
def test_a_full_disk_under_standard_output(notebook, tmp_path):
    command = ["sh", "-c", '"$0" -m jupyter_spawnsafe export a.ipynb -o - > /dev/full', sys.executable]
    assert harness.run(command, tmp_path) == harness.Result(2, "", "error: No space left on device\n")


def test_several_files_go_to_a_folder_and_a_bad_one_stops_nothing(cli, notebook, tmp_path):
    write_notebook(tmp_path / "v1.2 final.ipynb", CLEAN)
    (tmp_path / "out").mkdir()
    assert cli("export", "missing.ipynb", "*.ipynb", "-o", "out").status == 2
    assert sorted(os.listdir("out")) == ["a.py", "v1.2 final.py"]
    assert "one place" in cli("export", "*.ipynb", "-o", "all.py").err


def test_a_pipe_carries_utf_8_whatever_the_console(tmp_path):
    notebook = json.dumps(harness.notebook(["print('训练 😀')"])).encode()
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "print('训练 😀')" in harness.spawnsafe("export", "-", folder=tmp_path, env=env, stdin=notebook).ok()
    assert os.listdir(tmp_path) == []


def test_diff_writes_nothing(cli, notebook, tmp_path):
    lines = cli("export", "--diff", "a.ipynb").ok().splitlines()
    assert lines[:2] == ["--- a.ipynb", "+++ a.py"]
    assert '+if __name__ == "__main__":' in lines and "-worker.start()" in lines
    assert os.listdir() == ["a.ipynb"]

    cli("export", "a.ipynb").ok()
    assert cli("export", "--diff", "a.ipynb").ok() == ""
    with open("a.py", "a") as script:
        script.write("# mine\n")
    assert cli("export", "--diff", "--force", "a.ipynb").ok().endswith("\n-# mine\n")
    assert (tmp_path / "a.py").read_text().endswith("# mine\n")


def test_strategies(cli, tmp_path):
    write_notebook(tmp_path / "a.ipynb", NEEDS_REDUCERS)
    (tmp_path / "pyproject.toml").write_text('[tool.spawnsafe]\nstrategy = "hoist"\n')
    refused = cli("export", "a.ipynb")
    assert refused.status == 2 and "cell 1, line 4" in refused.err
    assert not (tmp_path / "a.py").exists()
    assert "needs jupyter-spawnsafe" in cli("export", "a.ipynb", "--strategy", "auto").err
    assert harness.run_script(tmp_path / "a.py").ok() == "[6]\n"


@pytest.mark.parametrize(
    ("arguments", "warns"),
    [("json.ipynb", True), ("json.ipynb -o b.py", False), ("a.ipynb -o json.py", True), ("a.ipynb", False)],
)
def test_a_script_that_would_hide_a_module_draws_a_warning(cli, tmp_path, arguments, warns):
    write_notebook(tmp_path / arguments.split()[0], ["import json\nprint(json.dumps(1))"])
    result = cli("export", *arguments.split())
    assert result.status == 0
    assert any(line.startswith("warning") and "json" in line for line in result.err.splitlines()) == warns
