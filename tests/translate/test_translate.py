import ast

import pytest

from jupyter_spawnsafe.documents.document import Cell, Document, SourceError
from jupyter_spawnsafe.documents.read import read_bytes
from jupyter_spawnsafe.options import ReducerOptions
from jupyter_spawnsafe.syntax.text import EXPORT_MARK
from jupyter_spawnsafe.translate.translator import parse_module, translate
from tests.harness import Markdown
from tests.translate.support import code, flat_script, translated

UNCHANGED = [
    "x = (17\n     % 5)\ny = (x\n     != 2)",
    "s = '''\n%not a magic\n!not a command\n>>> nor a prompt\nwhat?\n'''",
    "x = 1 \\\n    % 2  # why?",
    "rate = 0.1  #@param {type:'number'}\n#@title Settings",
    "from __future__ import annotations",
    "x = 1\nfrom __future__ import annotations",
    "await task",
    "def f(ls, time):\n    ls\n    time -1",
    "env = 1\nenv if env else 0",
    "a = site + '/content/x', f'{site}/content', '/contents', 'https://example.org/content/x', b'/content'",
    "print('saved in /content/out')",
    "def f():\n    '''/content/x'''",
    "on_colab = path.startswith('/content/') or '/content' in path",
    "from tqdm.autonotebook import tqdm",
    "def display(x): pass\ndisplay(1)",
    "files = [1]\nfiles.download('x')",
    "try:\n    import google.colab\nexcept ImportError:\n    pass",
    "os.system('ls')\nos.kill(worker.pid, 9)",
    "",
]
REWRITTEN = {
    "%matplotlib inline": "# %matplotlib inline",
    "if x:\n\tlen?\nelse:\n\t%pip install a\n\t??len": "if x:\n\t# len?\n\tpass\nelse:\n\t# %pip install a\n"
    "\t# ??len\n\tpass",
    "# why\n\n%%capture out\nf()": "# why\n\nwith capture_output() as out:\n    f()",
    "%%capture\n# why\n!pip install a": "## %%capture\n# why\n# !pip install a",
    "%%html\n<b>x</b>": "## %%html\n# <b>x</b>",
    "import os\npip install a\ncd /content/x": 'import os\n# pip install a\nchange_folder(f"{CONTENT_ROOT}/x")',
    "% cd data # why": '# why\nchange_folder("data")',
    '%cd "a (1)"/b(2)\\ c': 'change_folder("a (1)/b(2) c")',
    "%cd C:\\data": 'change_folder("C:\\\\data")',
    "!mkdir a\\b": 'run_shell("mkdir a\\\\b")',
    "%env A=b": 'os.environ["A"] = "b"\nprint("env: A=" + os.environ["A"])',
    "%%timeit -n 3 a = 1\nf(a)": (
        "# %timeit, run once:\ncell_started = time.perf_counter()\na = 1\nf(a)\n"
        'print(f"Wall time: {time.perf_counter() - cell_started:.3f} s")'
    ),
    "%%prun -s time\nx = 1": "## %%prun\nx = 1",
    "%%writefile a.py\nx = 1": 'write_file("a.py", """\\\nx = 1\n""")',
    "!mkdir -p a/b c  # why": '# why\nmake_folders("a/b", "c")',
    "!mkdir -m 700 a": 'run_shell("mkdir -m 700 a")',
    "!wget -q https://h/a?b=c -O 'x y'": 'download_url("https://h/a?b=c", path="x y")',
    "!wget -nc -P d https://h/a > /dev/null 2>&1": 'download_url("https://h/a", folder="d", existing="keep")',
    "!wget -qO- https://h/a | tar xz": 'run_shell("wget -qO- https://h/a | tar xz")',
    "!wget --header=A:b https://h/a": 'run_shell("wget --header=A:b https://h/a")',
    "!unzip -qo a.zip -d /content/d": 'unzip_archive("a.zip", f"{CONTENT_ROOT}/d", overwrite=True)',
    "!unzip -j a.zip": 'run_shell("unzip -j a.zip")',
    "!unzip '*.zip'": "run_shell(\"unzip '*.zip'\")",
    "!A=1 python3 t.py": "run_shell(f'A=1 \"{sys.executable}\" t.py')",
    "!pip install a && echo done": '# !pip install a && echo done\nrun_shell("echo done")',
    "!cd a && pip install -e . | tail -1": "# !cd a && pip install -e . | tail -1",
    "x = !sudo ls": "# spawnsafe: not run: it needs root\n# x = !sudo ls\nx = ShellLines()",
    "p = '/content'": "p = CONTENT_ROOT",
    "é = ['ü', r'/kaggle/input/{}\\d']": "é = ['ü', rf'{CONTENT_ROOT}/input/{{}}\\d']",
    "p = f'/content/{x}' '/content'": "p = f'{CONTENT_ROOT}/{x}' '/content'",
    "p = f\"{len('/content/x')}\"": "p = f\"{len(f'{CONTENT_ROOT}/x')}\"",
    "p = '--out=/content/x'": "p = f'--out={CONTENT_ROOT}/x'",
    "p = 'a: 1\\ntrain: /content/x'": "p = f'a: 1\\ntrain: {CONTENT_ROOT}/x'",
    "os.system('7z x /content/a')": "os.system(quote_root(f'7z x {CONTENT_ROOT}/a'))",
    "import os; from google.colab import drive; x = 1": "import os; pass; x = 1",
    "from google.colab import (  # why\n    drive)": "# from google.colab import (  # why\n#     drive)",
    "import os, google.colab.files\ngoogle.colab.files.download(p)": "import os\ndownload_file(p)",
    "from google.colab import userdata as u\nk = u.get('K')": "k = get_secret('K')",
    "from google.colab import files\nfiles.download(p)\nfiles = []": (
        "files = types.SimpleNamespace(download=download_file)\nfiles.download(p)\nfiles = []"
    ),
    "from IPython.display import Image\nx = Image(p)\nfrom PIL import Image": (
        "Image = RichOutput\nx = Image(p)\nfrom PIL import Image"
    ),
    "from IPython.core.interactiveshell import InteractiveShell as S\nS.option = 1": "# S.option = 1",
    "from IPython.display import display\nlambda: display(1)\ndef f(display): pass": (
        "lambda: display(1)\ndef f(display): pass"
    ),
    "from tqdm.notebook import tqdm, trange as r": "from tqdm.auto import tqdm, trange as r",
    "from tqdm import tqdm, tqdm_notebook": "from tqdm import tqdm\nfrom tqdm.auto import tqdm as tqdm_notebook",
    "import tqdm.notebook\ntqdm.notebook.tqdm(x)": "import tqdm.auto\ntqdm.tqdm(x)",
    "from tqdm import notebook": "from tqdm import auto as notebook",
    "# /// script\n# dependencies = ['a']\n# ///": "## /// script\n# dependencies = ['a']\n# ///",
}


@pytest.mark.parametrize("text", UNCHANGED)
def test_plain_python_keeps_its_text(text):
    translation = translated(text)
    assert translation.cells[0].code == text
    assert translation.imports == translation.helpers == ()


@pytest.mark.parametrize(("text", "expected"), REWRITTEN.items())
def test_rewrites(text, expected):
    assert code(text) == expected


@pytest.mark.parametrize(
    ("text", "kind", "line", "says"),
    [
        ("x = 1\nreturn x", "unparsable", 2, "'return' outside function"),
        ("!ls \\\n  a\nprint 'x'", "unparsable", 3, "Python 2"),
        ("x = '\0'", "unparsable", 1, "character"),
        ("<<<<<<< HEAD\nx = 1\n=======\nx = 2\n>>>>>>> other", "unparsable", 1, "merge conflict"),
        ("x = 1\n%%time", "untranslated", 2, "top of its cell"),
        ("x = 1\n%timeit x = 2", "untranslated", 2, "%timeit"),
        ("%%cython\ncdef int x", "untranslated", 1, "%%cython"),
        ("!python serve.py &", "untranslated", 1, "background"),
        ("%run other.ipynb", "untranslated", 1, "another notebook"),
        ("from google.colab import ai\nai.list_models()", "untranslated", 2, "google.colab.ai"),
        ("%%bash\necho a\nkill 1", "disarmed", 3, "ends other processes"),
        ("%%writefile /etc/x\na", "disarmed", 1, "outside"),
        ("shutil.rmtree('/content/..')", "disarmed", 1, "outside"),
        ("os.system('apt-get install x')", "disarmed", 1, "installs"),
        ("os.kill(os.getpid(), 9)", "disarmed", 1, "restarts"),
        ("x = 1\nfrom google.colab import drive", "colab", 2, "Colab"),
        ("x = 1\nmodel.cuda()", "manual", 2, "CUDA"),
        ("f(\n  device='cuda:0')", "manual", 2, "CUDA"),
        ("plt.show()", "manual", 1, "plt.show()"),
        ("notebook_login()", "manual", 1, "login"),
        ("!wandb login", "manual", 1, "login"),
        ("print(_)", "manual", 1, "history"),
    ],
)
def test_notes(text, kind, line, says):
    translation = translated(Markdown("# Title"), text, "after = 1")
    [note] = [note for note in translation.notes if note.kind == kind]
    assert (note.place.cell, note.place.line) == (2, line)
    assert says in note.message
    assert ("# spawnsafe: " in translation.cells[1].code) == (kind not in ("colab", "manual"))
    assert translation.cells[2].code == "after = 1"


def test_cuda_behind_a_test_is_not_hard_coded():
    asks = "d = 'cuda' if torch.cuda.is_available() else 'cpu'\nif use_gpu:\n    m.cuda()\nfast = d == 'cuda'"
    assert translated(asks).notes == ()


def test_prose_is_wrapped_and_code_in_it_is_not():
    long = "word " * 30 + "end"
    [cell] = translated(Markdown(f"{long}\n```\n{long}\n```\n| {long}")).cells
    assert [len(line) for line in cell.lines] == [101, 55, 5, 155, 5, 157]
    assert cell.typed_lines == (1, 1, 2, 3, 4, 5)


def test_cells_run_out_of_order():
    cells = tuple(
        Cell(number, "code", "x", execution_count=count) for number, count in enumerate([1, 5, None, 3, 6], 1)
    )
    [note] = translate(Document("a", "notebook", cells)).notes
    assert note.place.cell == 4
    assert "out of order" in note.message


def test_places_are_those_of_the_cell_as_typed():
    text = "# why\n%%capture\nfrom google.colab import drive\n!ls \\\n  a\n%env A=1\né = ('/content/x', lambda: 0)"
    [cell] = translated(text).cells
    place = cell.place(next(node for node in ast.walk(cell.tree) if isinstance(node, ast.Lambda)))
    assert (place.line, place.text[place.column - 1 : place.end_column - 1]) == (7, "lambda: 0")


def test_written_modules():
    first, second = translated(
        "x = 1", "%%writefile a/m.py\nA = 1", "# why\n%%writefile -a a/m.py\nB = 2", "%%file t\nx"
    ).written
    assert (first.path, first.after, second.after, second.module.code) == ("a/m.py", 1, 2, "A = 1\nB = 2")
    assert str(second.module.place(second.module.tree.body[1])) == "cell 3, line 3"


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("%spawncheck", None),
        ("%spawnsafe status", None),
        ("%spawnsafe on", ReducerOptions()),
        ("%spawnsafe on --exclude a b --saves", ReducerOptions(saves=True, exclude=("a", "b"))),
        ("%spawnsafe on --exclude token,big", ReducerOptions(exclude=("token", "big"))),
    ],
)
def test_our_own_magics(line, options):
    translation = translated("%load_ext jupyter_spawnsafe", line)
    assert translation.reducer_options == options
    assert not any(cell.tree.body for cell in translation.cells)
    assert translation.notes == ()


def test_only_the_helpers_in_use_are_added():
    translation = translated("from IPython.display import HTML, Audio\nx = !ls\nprint(x.n)")
    assert [helper.name for helper in translation.helpers] == ["start_shell", "ShellLines", "shell_output"]
    assert [node.name for node in ast.parse(translation.helpers[1].code).body[0].body[1:]] == ["n"]
    assert translation.programs == ("ls",)


def test_a_local_name_hides_a_module_only_in_its_cell():
    assert "    os_module.environ[" in code("def f(os):\n    %env A=1")
    assert "\nos.environ[" in code("def f(os): pass", "%env A=1")


def test_an_exported_script_stays_as_it_is():
    text = f"# /// script\n# ///\n\n{EXPORT_MARK}\n" + flat_script(translated("!ls /content\ndisplay('/content')"))
    text += "# %%\n# !ls\n'/content/x'.strip()"
    translation = translate(read_bytes(text.encode(), "a.py"))
    assert [cell.code for cell in translation.cells] == [text]
    assert translation.imports == translation.notes == ()
    assert {"CONTENT_ROOT", "run_shell", "display"} <= {helper.name for helper in translation.helpers}


@pytest.mark.parametrize(
    "definition",
    ["def display(value): print(value)", "def start_shell(command): return MINE", "CONTENT_ROOT = mine()"],
)
def test_the_owners_code_is_no_helper_though_it_has_the_name_of_one(definition):
    assert translate(read_bytes(f"{EXPORT_MARK}\n\n{definition}".encode(), "a.py")).helpers == ()


def test_a_script_that_was_never_a_notebook_is_taken_at_its_word():
    text = "import os\nos.system('sudo ls')"
    assert translate(read_bytes(text.encode(), "a.py")).cells[0].code == text


def test_a_module_beside_the_notebook(tmp_path):
    path = tmp_path / "m.py"
    path.write_bytes("# coding: latin-1\r\nx = '/content/é'\r\n".encode("latin-1"))
    assert ast.literal_eval(parse_module(path).tree.body[0].value) == "/content/é"
    path.write_text("x = 1\n!ls")
    with pytest.raises(SourceError, match=r"m\.py: line 2 does not parse"):
        parse_module(path)
