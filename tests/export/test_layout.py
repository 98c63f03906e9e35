"""What stands where in a script, and what workers import."""

import ast
import subprocess
import sys

import pytest

from tests import harness
from tests.export.scripts import export, printed

POOL = "from multiprocessing import Pool\n"
WORK = "Pool().map(work, [1])"


def top_level(*cells):
    """The names that a script defines at its top level, with `if` for each condition."""
    body = ast.parse(export(*cells).text).body
    return [getattr(node, "name", "if") for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.If)]


def skipped(*cells):
    script = export(*cells)
    assert script.standalone
    blocks = [node for node in ast.parse(script.text).body if "!= '__mp_main__'" in ast.unparse(node)]
    return [ast.unparse(line) for block in blocks for line in block.body]


def test_the_owners_definitions_come_before_the_helpers():
    assert top_level("!lscpu", "class Net: pass") == ["Net", "start_shell", "run_shell", "if"]
    assert top_level("class Net:\n    size = len(get_ipython() or '')")[0] == "get_ipython"


@pytest.mark.parametrize(
    ("cell", "needs_one"),
    [
        ("!lscpu", False),
        ("!git status | head", False),
        ("!pip show torch", False),
        ("!ls", True),
        ("%%capture\n!lscpu", True),
    ],
)
def test_a_shell_line_gets_a_terminal_only_if_it_could_tell(cell, needs_one):
    assert ("openpty" in export(cell).text) == needs_one


def test_a_function_that_only_the_parent_calls_stays_beside_its_use():
    cells = [
        POOL + "def opening(): pass\nprint('start')",
        "def scale(x): return x\ndef work(x): return scale(x)",
        "def norm(x): return x\nclass Net:\n    def forward(self): return norm(1)",
        "def handed_on(x): return x\ndef report(rows): print(sorted(rows, key=handed_on))",
        f"report({WORK})",
    ]
    assert top_level(*cells) == ["opening", "scale", "work", "norm", "Net", "handed_on", "if"]


def test_a_class_stays_importable_after_an_import_that_is_tried_twice():
    tried = "try:\n    import lightning\nexcept ImportError:\n    !pip install lightning\n    import lightning"
    assert top_level("print()", tried, "class Net(lightning.LightningModule): pass", "import lightning") == [
        "Net",
        "if",
    ]


@pytest.mark.parametrize(
    "opening",
    [
        "import shutil\nshutil.rmtree(input('/content'))\nopen('/content/a')",
        "import torch\ntorch.manual_seed(0)\ntorch.backends.cudnn.benchmark = True",
        "!unzip code.zip\nimport unpacked",
    ],
)
def test_one_guard_is_enough(opening):
    assert top_level(opening, "from torch import nn\nclass Net(nn.Module): pass", "Net()").count("if") == 1


def test_each_import_stands_once_and_markdown_stays_with_the_work():
    cells = [
        "import os, re\nfrom numpy import e\n!lscpu\nprint(e)",
        harness.Markdown("Next"),
        "from numpy import e, pi",
    ]
    text = export(*cells, "import re  # again", "print(pi)").text
    assert "\nimport os, re\nimport shutil\n" in text and "\n\nfrom numpy import e\nfrom numpy import pi\n\n" in text
    assert text.endswith("    # Next\n\n    # again\n\n    print(pi)\n") and text.count("import os") == 1


@pytest.mark.parametrize(
    ("before", "worker", "after", "expected"),
    [
        ("", "x", "import pandas as pd\npd.Series()", ["import pandas as pd"]),
        ("import pandas as pd\nimport numpy", "numpy.abs(x)", "pd.Series()", ["import pandas as pd"]),
        ("import numpy\ndef inner(x): return numpy.abs(x)", "inner(x)", "", []),
        ("import pandas as pd\nclass Table(pd.DataFrame): pass", "x", "", []),
        ("import pandas as pd\ndef show(table: pd.DataFrame): pass", "x", "", []),
        ("import numpy\nimport numpy.fft as fft", "numpy.abs(x)", "fft.fft([1])", []),
        ("import seaborn\nfrom matplotlib import colors", "colors.to_rgb('r')", "seaborn.histplot()", []),
        ("import librosa", "x", "print(librosa.__version__)", []),
    ],
)
def test_the_imports_that_workers_skip(before, worker, after, expected):
    assert skipped(POOL + before, f"def work(x): return {worker}", WORK, after) == expected


def test_workers_do_skip_them_and_the_script_can_still_be_imported(tmp_path):
    script = export(
        POOL + "import numpy\ndef work(x): return x\ndef one(): return numpy.ones(1)",
        "with Pool(1) as pool:\n    print(pool.map(work, [2]), one())",
    )
    assert printed(script, tmp_path) == "[2] [1.]"
    assert harness.run([sys.executable, "-c", "import moved; print(moved.one())"], tmp_path).ok() == "[1.]\n"
    if sys.platform == "win32":  # There a worker does not inherit the pipe that would show its imports.
        return
    timed = harness.run([sys.executable, "moved.py"], tmp_path, harness.machine() | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = [line.rpartition("|")[2].strip() for line in timed.err.splitlines()]
    assert imported.count("multiprocessing.pool") > 1 and imported.count("numpy") == 1


def test_a_worker_that_asks_what_is_loaded_gets_the_answer_of_fork(tmp_path):
    cells = [
        POOL + "import sys\nimport numpy\ndef work(name): return name in sys.modules",
        "with Pool(1) as pool:\n    print(pool.map(work, ['numpy', 'psutil']), numpy.ones(1))",
    ]
    assert printed(export(*cells, strategy="hoist"), tmp_path) == "[True, False] [1.]"
    assert not export(
        "def load():\n    import numpy\nload()", cells[0].replace("import numpy", ""), cells[1]
    ).standalone


def test_a_constant_that_is_changed_under_the_owners_guard_is_sent():
    guarded = f"if __name__ == '__main__':\n    ROWS = [1]\n    for row in [ROWS]: row.append(2)\n    {WORK}"
    assert 'send_to_workers("ROWS")' in export(POOL + "def work(x): return ROWS", guarded).text


@pytest.mark.parametrize("rules", [[], ["--select", "E4,E7,E9,F"]], ids=["default", "earlier default"])
def test_ruff_flags_nothing_that_the_export_added(tmp_path, rules):
    pytest.importorskip("ruff")
    notebooks = {
        "shell": [
            "import shutil\n\nfrom google.colab import drive, files, userdata",
            "drive.mount('/content/drive')\nfiles.upload()\nfiles.download(userdata.get('A'))",
            "%cd /content\n!wget https://example.org/a.zip\n!unzip a.zip\n!mkdir -p b\n!ls\n!rm -rf {input()}",
            "rows = !ls\nshutil.rmtree(rows.s)\ndisplay(rows)\n%run a.py\nrows",
            "%%writefile a.txt\na",
            "%%capture\n%time print(1)",
            "%%bash\nls",
        ],
        "workers": [
            "from functools import reduce\nfrom multiprocessing import Pool\n\nimport pandas as pd\nimport torch",
            "import os\n\nimport numpy as np\n\nsize = int(input())\n!lscpu",
            "def make(n):\n    return lambda x: np.abs(x) + n + size + torch.pi",
            "pd.Series(reduce(max, Pool().map(make(os.cpu_count()), [1])))",
        ],
    }
    for name, cells in notebooks.items():
        for strategy in ("auto", "cloudpickle"):
            (tmp_path / f"{name}_{strategy}.py").write_text(export(*cells, strategy=strategy).text, "utf-8")
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--quiet", *rules]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout == ""


def test_the_standard_library_is_sorted_though_another_import_is_replaced():
    text = export("import os\nfrom tqdm import tqdm\nimport csv\ntqdm([])", "from tqdm.auto import tqdm").text
    assert "\nimport csv\nimport os\n\nfrom tqdm import tqdm\n" in text


def test_a_comment_keeps_the_imports_that_it_heads():
    text = export("import numpy\n# Standard\nimport os\nimport json\n\nimport csv").text
    assert "\nimport csv\n\nimport numpy\n# Standard\nimport os\nimport json\n" in text
