"""The package as a user gets it: installed with only its own dependencies, far from the checkout."""

import json
import os
import shutil
import sys
import zipfile

import pytest

from tests import harness
from tests.frontends.samples import CLEAN, FAULTY, NEEDS_REDUCERS, places
from tests.harness import write_notebook

INSTALL_SECONDS = 900


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return harness.run(["git", *identity, *arguments], folder).ok()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as one commit, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in git(harness.ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (harness.ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(harness.ROOT / name, folder / name)
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "The working tree")
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from the source distribution, which is thereby tested too."""
    folder = tmp_path_factory.mktemp("dist")
    harness.run([sys.executable, "-m", "build", "--outdir", folder], repository, seconds=INSTALL_SECONDS).ok()
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module", params=["wheel", "git"])
def scripts(request, tmp_path_factory):
    """The folder of programs of a new environment."""
    if request.param == "wheel":
        wanted = [f"{request.getfixturevalue('wheel')}[verify]"]
    else:
        wanted = [f"git+{request.getfixturevalue('repository').as_uri()}", "ipykernel"]
    folder = tmp_path_factory.mktemp("environment")
    harness.run([sys.executable, "-m", "venv", folder], folder).ok()
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    install = [programs / "python", "-m", "pip", "install", *wanted]
    harness.run(install, folder, seconds=INSTALL_SECONDS).ok()
    return programs


@pytest.fixture
def shell(scripts, tmp_path):
    """Runs a command line with that environment activated, on a machine that spawns."""

    def call(line, method="spawn"):
        program, *arguments = line.split()
        env = harness.machine(method) | {"PATH": os.pathsep.join([str(scripts), os.defpath])}
        return harness.run([scripts / program, *arguments], tmp_path, env)

    return call


def test_the_wheel_holds_the_package_and_nothing_else(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0].split("-")[0] for name in names} == {"jupyter_spawnsafe"}
    assert "jupyter_spawnsafe/py.typed" in names and any(name.endswith("/LICENSE") for name in names)


def test_it_is_the_installed_copy_that_runs(shell, scripts, tmp_path):
    (tmp_path / "where.py").write_text("import jupyter_spawnsafe\nprint(jupyter_spawnsafe.__file__)")
    assert shell("python where.py").ok().startswith(str(scripts.parent))


def test_check_and_rule(shell, tmp_path):
    write_notebook(tmp_path / "a.ipynb", FAULTY)
    for command in ("jupyter spawnsafe", "python -m jupyter_spawnsafe"):
        result = shell(f"{command} check --format json")
        assert (result.status, places(result)) == (1, [("a.ipynb", 3, 1)])
    assert shell("jupyter spawnsafe rule unpicklable-lambda").ok().startswith("unpicklable-lambda: ")


@pytest.mark.parametrize("command", ["jupyter nbconvert --to spawnsafe", "jupyter spawnsafe export"])
@pytest.mark.parametrize(("cells", "printed"), [(FAULTY, "42\n"), (NEEDS_REDUCERS, "[6]\n")])
def test_export(shell, tmp_path, command, cells, printed):
    write_notebook(tmp_path / "a.ipynb", ["!mkdir -p data\n%cd -q data", *cells])
    shell(f"{command} a.ipynb").ok()
    assert shell("python a.py").ok() == printed


def test_run_and_verify(shell, tmp_path):
    write_notebook(tmp_path / "a.ipynb", [*FAULTY, *NEEDS_REDUCERS])
    assert shell("jupyter spawnsafe run a.ipynb").ok() == "42\n[6]\n"
    if "fork" in harness.METHODS:
        assert "prints the same" in shell("jupyter spawnsafe verify --against fork a.ipynb", "fork").ok()
        write_notebook(tmp_path / "b.ipynb", ["import multiprocessing", "print(multiprocessing.get_start_method())"])
        result = shell("jupyter spawnsafe verify --against fork b.ipynb", "fork")
        assert result.status == 1 and result.out.startswith("b.ipynb: cell 2: ")


def test_the_magics(shell, tmp_path):
    shutil.copy(harness.ROOT / "notebooks/tour.ipynb", tmp_path)
    notebook = json.loads(shell("jupyter nbconvert --to notebook --execute --stdout tour.ipynb").ok())
    outputs = json.dumps([cell.get("outputs") for cell in notebook["cells"]])
    assert "unpicklable-lambda" in outputs and "[[0, 1, 2], [0, 3, 2], [0, 1, 4]]" in outputs


def test_the_pre_commit_hook(repository, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    write_notebook(project / "clean.ipynb", CLEAN)
    write_notebook(project / "faulty.ipynb", FAULTY)
    write_notebook(project / "old.ipynb", FAULTY)
    (project / "pyproject.toml").write_text('[tool.spawnsafe]\nexclude = ["old.ipynb"]\n')
    (project / "notes.txt").write_text("not Python")
    git(project, "init")
    git(project, "add", ".")
    command = [sys.executable, "-m", "pre_commit", "try-repo", repository, "spawnsafe", "--all-files"]
    env = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "cache")}
    result = harness.run(command, project, env, seconds=INSTALL_SECONDS)
    assert result.status == 1 and "- exit code: 1" in result.out, result
    assert "faulty.ipynb:cell 3:1:25: unpicklable-lambda" in result.out and "in 2 files." in result.out
