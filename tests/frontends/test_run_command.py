import json
import os

import pytest

from tests import harness
from tests.frontends.samples import FAULTY
from tests.harness import Markdown, write_notebook

SQUARES = """from concurrent.futures import ProcessPoolExecutor

def square(x):
    return x * x

with ProcessPoolExecutor(1) as pool:
    print(list(pool.map(square, [2, 3])))
"""


@pytest.fixture
def run(tmp_path):
    """On a machine of this platform's own kind: `run` has to choose the start method."""
    return lambda *arguments, **keywords: harness.spawnsafe("run", *arguments, folder=tmp_path, **keywords)


def test_a_notebook_works_with_the_reducers_and_fails_bare(run, tmp_path):
    write_notebook(tmp_path / "a.ipynb", [*FAULTY, SQUARES])
    assert run("a.ipynb").ok() == "42\n[4, 9]\n"
    bare = run("--bare", "a.ipynb")
    assert bare.status == 1 and "Can't pickle" in bare.err


def test_a_bare_notebook_cannot_lend_workers_its_functions_as_in_a_kernel(run, tmp_path):
    write_notebook(tmp_path / "a.ipynb", [SQUARES])
    bare = run("--bare", "a.ipynb")
    assert bare.status == 1 and "'square'" in bare.err


def test_an_unguarded_script_runs_once_with_the_reducers_and_fails_bare(run, tmp_path):
    (tmp_path / "a.py").write_text(f"import os\nprint(os.path.basename(__file__))\n{SQUARES}")
    assert run("a.py").ok() == "a.py\n[4, 9]\n"
    bare = run("--bare", "a.py")
    assert bare.status == 1 and "bootstrapping phase" in bare.err


def test_bare_workers_import_the_translation_of_a_colab_script(run, tmp_path):
    guarded = SQUARES.replace("with Pro", "if __name__ == '__main__':\n  with Pro")
    (tmp_path / "a.py").write_text(f"!pip install numpy\nfrom google.colab import drive\n{guarded}")
    assert run("--bare", "a.py").ok() == "[4, 9]\n"


@pytest.mark.parametrize("method", harness.METHODS)
def test_the_method_becomes_the_default_and_can_still_be_set(run, tmp_path, method):
    cells = [
        "import multiprocessing, multiprocess\nprint(multiprocess.get_start_method())",
        "print(multiprocessing.get_start_method())\nmultiprocessing.set_start_method(None, force=True)",
    ]
    write_notebook(tmp_path / "a.ipynb", cells)
    assert run("--method", method, "a.ipynb").ok().split() == [method, method]
    write_notebook(tmp_path / "a.ipynb", ["import multiprocessing\nmultiprocessing.set_start_method('spawn')"])
    run("--method", method, "a.ipynb").ok()


@pytest.mark.parametrize("name", ["a.py", "a.ipynb"])
def test_arguments_input_and_exit_status_pass_through(run, tmp_path, name):
    code = "import sys\nprint(sys.argv, input())\nsys.exit(7)"
    write_notebook(tmp_path / name, [code]) if name == "a.ipynb" else (tmp_path / name).write_text(code)
    result = run(name, "--epochs", "3", "-h", "--", "x", stdin=b"typed\n")
    assert result == harness.Result(7, f"['{name}', '--epochs', '3', '-h', '--', 'x'] typed\n", "")


def test_our_option_after_the_file_is_passed_on_with_a_warning(run, tmp_path):
    (tmp_path / "a.py").write_text("import sys\nprint(sys.argv[1:])")
    result = run("a.py", "--bare")
    assert result.ok() == "['--bare']\n" and "put it before the file" in result.err
    assert run("a.py", "--", "--bare") == harness.Result(0, "['--bare']\n", "")


def test_a_notebook_runs_in_its_folder_as_under_jupyter(run, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/beside.py").write_text("TEXT = open('beside.py').read(4)")
    cells = [
        "from __future__ import annotations\nimport asyncio, beside",
        "def f(x: Undefined): ...\nqueue = asyncio.Queue()\nawait queue.put(beside.TEXT)",
        "print(await queue.get())",
    ]
    write_notebook(tmp_path / "sub/a.ipynb", cells)
    assert run("sub/a.ipynb").ok() == "TEXT\n"


def test_a_traceback_shows_the_cell_as_typed_and_nothing_of_ours(run, tmp_path):
    write_notebook(tmp_path / "a.ipynb", [Markdown("Hello"), "%%time\nx = 0\n1 / x", "print('later')"])
    result = run("a.ipynb")
    assert result.status == 1 and "later" not in result.out
    assert 'a.ipynb:cell 2", line 3, in <module>\n    1 / x\n' in result.err
    assert "jupyter_spawnsafe" not in result.err


def test_colab_code_is_translated_and_disarmed(run, tmp_path):
    precious = tmp_path / "precious"
    precious.touch()
    (tmp_path / "work").mkdir()
    cells = [
        f"!rm -f {precious.as_posix()}\nfrom google.colab import drive\ndrive.mount('/content/drive')",
        "open('/content/made.txt', 'w').close()",
    ]
    write_notebook(tmp_path / "work/a.ipynb", cells)
    result = run("work/a.ipynb")
    assert result.status == 0 and "cell 1, line 1" in result.err
    assert precious.exists() and "made.txt" in os.listdir(tmp_path / "work")


def test_a_cell_that_does_not_parse_stops_everything(run, tmp_path):
    write_notebook(tmp_path / "a.ipynb", ["print('ran')", "def f(:"])
    result = run("a.ipynb")
    assert (result.status, result.out) == (2, "") and "cell 2, line 1" in result.err


def test_the_notebooks_own_options_hold(run, tmp_path):
    cells = [
        "%load_ext jupyter_spawnsafe\n%spawnsafe on --saves",
        "import io, pickle\npickle.dump(lambda: 5, file := io.BytesIO())\nprint(pickle.loads(file.getvalue())())",
    ]
    write_notebook(tmp_path / "a.ipynb", cells)
    assert run("a.ipynb").ok() == "5\n"


def test_library_state_reaches_workers(run, tmp_path):
    cells = ["import string\nstring.digits = 'patched'", SQUARES.replace("x * x", "string.digits")]
    write_notebook(tmp_path / "a.ipynb", cells)
    assert run("a.ipynb").ok() == "['patched', 'patched']\n"


def test_exclude_takes_the_forms_of_the_magic(tmp_path):
    (tmp_path / "a.py").write_text("from jupyter_spawnsafe.runtime import switch\nprint(switch.status())")
    result = harness.spawnsafe("run", "--exclude", "token,big", "--exclude", "a", "a.py", folder=tmp_path)
    assert "--exclude a big token" in result.ok()
    refused = harness.spawnsafe("run", "--exclude", "a-b", "a.py", folder=tmp_path)
    assert refused.status == 2 and "not the name of a global" in refused.err


MODULE = """import sys
from multiprocessing import Process

def show(step):
    from . import data
    print(step(data.SIZE), __package__)

Process(target=show, args=(lambda x: x + int(sys.argv[1]),)).start()
assert sys.argv[0] == __file__ == __spec__.origin
"""


@pytest.mark.parametrize(("file", "name"), [("train.py", "pkg.train"), ("__main__.py", "pkg")])
def test_a_module_runs_as_under_python_m(run, tmp_path, file, name):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/data.py").write_text("SIZE = 1")
    (tmp_path / "pkg" / file).write_text(MODULE)
    assert run("-m", name, "4", "--epochs", "-m").ok() == "5 pkg\n"
    bare = run("--bare", "-m", name, "4")
    assert bare.status == 1 and "Can't pickle" in bare.err and "jupyter_spawnsafe" not in bare.err


def test_a_missing_module_is_told_from_one_that_fails(run, tmp_path):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/__init__.py").write_text("import absent")
    assert run("-m", "other.train").status == run("-m", "pkg/train.py").status == 2
    result = run("-m", "pkg.train")
    assert result.status == 1 and "No module named 'absent'" in result.err


def test_the_notebook_goes_on_after_a_cell_that_fails_on_purpose(run, tmp_path):
    notebook = harness.notebook(["1 / 0", "print('done')"])
    notebook["cells"][0]["metadata"]["tags"] = ["raises-exception"]
    (tmp_path / "a.ipynb").write_text(json.dumps(notebook))
    result = run("a.ipynb")
    assert result.ok() == "done\n" and "ZeroDivisionError" in result.err
