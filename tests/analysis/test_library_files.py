"""What is known of a library stands in its file, and the engine names none."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jupyter_spawnsafe
from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.libraries.distributions import DISTRIBUTIONS
from jupyter_spawnsafe.libraries.dotted import NameSet
from tests.export.scripts import export

PACKAGE = Path(jupyter_spawnsafe.__file__).parent
ENGINE = [path for folder in ("analysis", "export", "checker") for path in PACKAGE.glob(f"{folder}/**/*.py")]
ENGINE.remove(PACKAGE / "checker/rules.py")  # Its examples and advice are for people.
ALSO_ENGLISH = {"datasets", "evaluate", "packaging", "requests", "six", "toml"}
BUILT_ON = {"ipython", "cloudpickle"}
MESSAGES = {" use dill, and would not get the global `"}
"""This names the pickler that `WorkerApi.by_value` stands for, and nothing is decided by it."""


def words_in_code(path):
    """The words of its names and strings, without comments and docstrings."""
    tree = ast.parse(path.read_text("utf-8"))
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and node not in docstrings and node.value not in MESSAGES:
            yield from re.findall(r"\w+", str(node.value))
        for field in ("id", "attr", "name", "module"):
            yield from re.split(r"[._]", getattr(node, field, None) or "")


def test_the_engine_names_no_library():
    names = {name.lower() for name in DISTRIBUTIONS} - ALSO_ENGLISH - BUILT_ON
    named = {(path.name, word) for path in ENGINE for word in words_in_code(path) if word.lower() in names}
    assert len(ENGINE) > 30
    assert named == set()


def test_a_new_library_is_one_file(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / PACKAGE.name)
    (tmp_path / PACKAGE.name / "libraries" / "crew.py").write_text(
        "from jupyter_spawnsafe.libraries.schema import Library, WorkerApi\n"
        "API = WorkerApi('the crew', 'map', 'crew', 'spread', parameters='job', sends='job', function='job')\n"
        "LIBRARY = Library(worker_apis=(API,))\n"
    )
    (tmp_path / "job.py").write_text("import crew\nif __name__ == '__main__':\n    crew.spread(lambda x: x, [1])\n")
    command = [sys.executable, "-m", "jupyter_spawnsafe", "check", "job.py"]
    assert "is sent to the crew" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("torch.ReLU", "torch.ReLU torch.nn.modules.ReLU", "torch.ReLU6 other.ReLU"),
        ("numpy.**", "numpy numpy.linalg.norm", "numpyro.sample"),
        ("torch.*", "torch.zeros", "torch.nn.Linear"),
        ("a.b.**", "a.b.c a.b.c.d", "a.bc.d a.c.b"),
        ("a.**.b.**", "a.x.y.b.c", "a.x.bb.c"),
        ("builtins.**Error", "builtins.KeyError", "builtins.KeyError.args"),
    ],
)
def test_patterns(pattern, inside, outside):
    names = NameSet([pattern])
    assert [name for name in f"{inside} {outside}".split() if name in names] == inside.split()


@pytest.mark.parametrize("api", libraries.WORKER_APIS, ids=lambda api: f"{api.packages} {api.names or api.title}")
def test_no_row_is_hidden_by_another(api):
    for package in api.packages.split():
        for name in api.names.replace("*", "anything").split():
            assert libraries.find_api(f"{package}.{name}") is api
    assert api.batch or api.kind != "loader"


@pytest.mark.parametrize(("module", "standalone"), [("pandas", True), ("polars", True), ("never_heard_of", False)])
def test_an_initializer_may_import_any_known_distribution(module, standalone):
    code = f"import multiprocessing\ndef setup():\n    import {module}\nmultiprocessing.Pool(2, setup).map(abs, [1])"
    assert export(code).standalone is standalone
