"""What a script looks like. tests/test_cases.py runs them."""

import ast
import subprocess
import sys

import pytest

from jupyter_spawnsafe.documents.read import read_bytes
from jupyter_spawnsafe.export.script import ExportError, export_document
from tests import harness
from tests.export.scripts import export

POOL = "from multiprocessing import Pool\n"


def body(*cells, **options):
    return export(*cells, **options).text.split("moved.ipynb.\n\n", 1)[1]


def test_a_simple_notebook_gives_a_simple_script():
    cells = [
        harness.Markdown("Squares"),
        "print('start')  # first\nfrom multiprocessing import Pool",
        harness.Markdown("The work"),
        "POWER = 2\n\n# Pure.\ndef square(x):\n    return x**POWER\n    # Nothing else.",
        "with Pool() as pool:\n    print(sorted(pool.map(square, [1]), key=lambda x: -x))\n# The end.",
    ]
    assert body(*cells) == (
        "# Squares\n\nfrom multiprocessing import Pool\n\n# The work\n\nPOWER = 2\n\n\n"
        "# Pure.\ndef square(x):\n    return x**POWER\n    # Nothing else.\n\n\n"
        'if __name__ == "__main__":\n'
        "    print('start')  # first\n\n"
        "    with Pool() as pool:\n        print(sorted(pool.map(square, [1]), key=lambda x: -x))\n    # The end.\n"
    )


@pytest.mark.parametrize(
    "statement",
    [
        "SIZE = len(open('a').read())",
        "ITEMS = []\nITEMS.append(1)",
        "import numpy\nGRID = numpy.array([1])",
        "def f(x=print()): pass",
        "class A:\n    order = list({'a', 'b'})",
        "max([1])\ndef max(x): pass",
        "def f(): return min([1])\nf()\nmin = abs",
        "NAME = __name__",
    ],
)
def test_what_must_not_move(statement):
    module_level = [node for node in ast.parse(body(statement)).body if not isinstance(node, ast.If)]
    assert ast.dump(ast.parse(statement).body[-1]) not in map(ast.dump, module_level)
    assert not any(isinstance(node, ast.Assign) for node in module_level)


def test_an_import_that_is_repeated_goes_and_its_comment_stays():
    text = body("import os, json", "# Where are we?\nimport os\nprint(os.getcwd())")
    assert text == 'import os, json\n\nif __name__ == "__main__":\n    # Where are we?\n    print(os.getcwd())\n'


def test_the_same_lambda_becomes_one_function():
    text = body(POOL + "Pool().map(lambda x: Image.open(x), [])\nPool().map(lambda x: Image.open(x), [])")
    assert (text.count("def "), text.count(".map(open_image, ")) == (1, 2)


def test_an_import_stays_below_what_it_may_need():
    text = body("import os\nprint()\nos.environ['A'] = input()\nimport numpy\nimport json\nfrom numpy import e")
    assert text.index("import json") < text.index("os.environ") < text.index("import numpy") < text.index("from numpy")


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("run(lambda path: np.load(path))", "load_path"),
        ("run(collate_fn=lambda rows: rows[:2])", "collate_fn"),
        ("run(lambda image: (image - 1) / 2)", "normalize_image"),
        ("transforms = {'train': lambda x: -x}\nrun(transforms)", "train_transform"),
        ("identity = 1\nrun(lambda x: x)", "identity_2"),
    ],
)
def test_a_lambda_is_named_for_what_it_does(code, name):
    assert f"\ndef {name}(" in body(POOL + "def run(*given, **more): Pool().apply(print, (given, more))\n" + code)


def test_hoist_lists_every_blocker_and_auto_explains():
    cells = [
        POOL + "import threading",
        "lock = threading.Lock()\nrows = (n for n in [1])",
        "Pool().map(print, [lock, rows])",
    ]
    with pytest.raises(ExportError, match=r"(?s)cell 2, line 1: .*thread lock.*cell 2, line 2: .*generator") as refusal:
        export(*cells, strategy="hoist")
    assert refusal.value.headline.startswith("moved.ipynb cannot be made standalone")
    assert [blocker.partition(":")[0] for blocker in refusal.value.blockers] == ["cell 2, line 1", "cell 2, line 2"]
    script = export(*cells)
    assert not script.standalone
    assert "# Uses the reducers, because:\n# - cell 2, line 1: " in script.text
    assert 'if __name__ == "__main__":\n    jupyter_spawnsafe.enable()\n' in script.text


@pytest.mark.parametrize(
    ("code", "caution"),
    [
        (
            "class Cache:\n    def __getstate__(self): return {}\ncache = Cache()\ndef work(_): return cache.rows",
            "cell 1, line 3: a forked worker kept what this leaves out",
        ),
        (
            "import numpy\nwhole = numpy.zeros(4)\nhalf = whole[:2]\n"
            "def work(_):\n    half[0] = 1\n    return whole.sum()",
            "cell 1, line 6: this writes to an array that shares memory with another",
        ),
    ],
)
def test_a_difference_that_cannot_be_cured_is_in_the_header(code, caution):
    assert caution in export(f"{POOL}{code}\nPool().map(work, [1])").text


def test_a_guard_keeps_its_second_condition():
    text = body(POOL + 'import sys\nif __name__ == "__main__" and sys.argv[1:]:\n    Pool().map(abs, [1])')
    assert 'if __name__ == "__main__" and sys.argv[1:]:' in text


def test_a_continued_shell_line_loses_the_indentation_of_every_line():
    assert '"echo a b c d"' in body("!echo a \\\n    b \\\n    c \\\n    d")


def test_exporting_again_changes_nothing():
    text = export(POOL + "size = int(input())\nPool().map(lambda x: x * size, [1])").text
    assert export_document(read_bytes(text.encode(), "moved.py")).text == text


def test_the_script_does_not_depend_on_hash_order():
    program = (
        "from tests import harness; from tests.export.scripts import export\n"
        "for case in harness.cases(harness.TESTS / 'cases' / 'export'): print(ascii(export(*case.cells).text))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program], cwd=harness.ROOT, env=harness.machine() | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second
