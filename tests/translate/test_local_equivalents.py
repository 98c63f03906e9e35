"""What only Colab has, run here."""

import builtins
import functools
import http.server
import os
import pickle
import re
import symtable
import threading
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.lib.pretty import pretty

from jupyter_spawnsafe.translate.generated_names import GeneratedNames
from jupyter_spawnsafe.translate.snippets import embed, hosted, output, shell
from tests.translate.support import run_flat


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / ("my work" if os.name == "nt" else "Zoë's $work (1)")
    path.mkdir()
    return path


@pytest.fixture
def site(tmp_path):
    with zipfile.ZipFile(tmp_path / "a b.zip", "w") as archive:
        archive.writestr("d/x.txt", "hello")
        archive.writestr("../escaped.txt", "no")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_wget_unzip_and_mkdir_need_no_programs(folder, site):
    cells = [
        f"site = {site!r}",
        "!wget {site}/missing.zip\n!unzip missing.zip\n!mkdir no/parent\n!mkdir -p /content/m/n",
        "!wget -q {site}/a%20b.zip\n!wget {site}/a%20b.zip\n!wget -nc {site}/a%20b.zip\n!wget -P p '{site}/a b.zip'",
        "!wget {site}/a%20b.zip -O /content/c.zip\n!unzip -q c -d /content/out\nprint(open('out/d/x.txt').read())",
    ]
    result = run_flat(cells, folder, PATH=os.environ["PATH"] if os.name == "nt" else "", no_proxy="*")
    assert result.ok() == "hello\n"
    assert [line.partition(":")[0] for line in result.err.splitlines()] == ["wget", "unzip", "mkdir"]
    made = {path.relative_to(folder).as_posix() for path in folder.rglob("*")} - {"m", "p", "out", "out/d"}
    assert made == {"m/n", "a b.zip", "a b.zip.1", "p/a b.zip", "c.zip", "out/d/x.txt", "out/escaped.txt"}


@pytest.mark.posix
def test_content_is_one_word_of_a_shell_line(folder):
    cells = [
        "data = '/content/data'\n!mkdir {data} && echo 1 > /content/data/a; echo 2 > \"/content/data/b\"",
        "%%bash\ncd /content/data\necho 3 > '/content/data/c'; cat ${PWD:+a} b c",
        "%%writefile /content/data/settings\n{path: /content/data}",
        "import os\nprint(open('data/settings').read() == '{path: %s/data}\\n' % os.getcwd())",
    ]
    assert run_flat(cells, folder).ok() == f"1\n2\n3\nWriting {folder}/data/settings\nTrue\n"
    assert sorted(path.name for path in folder.parent.iterdir()) == [folder.name, f"{folder.name}-script.py"]


@pytest.mark.posix
def test_a_computed_path_is_deleted_only_inside_the_folder(folder):
    for path in (folder / "junk", folder / "kept", folder.parent / "precious"):
        path.touch()
    loop = "import os\nfor path in [os.path.abspath('junk'), '../precious', 'x ../precious', '*']:\n    !rm -f {path}"
    result = run_flat([loop, "%cd -q missing\n!rm -f *"], folder)
    assert result.err.count("Not run") == 4
    assert [path.name for path in folder.iterdir()] == ["kept"]
    assert (folder.parent / "precious").exists()


@pytest.mark.posix
def test_a_failing_bash_cell_stops_the_run_as_in_a_notebook(folder):
    result = run_flat(["%%bash\necho a; exit 3", "print('b')"], folder)
    assert (result.out, "exit status 3" in result.err) == ("a\n", True)


def test_python_in_a_shell_line_is_this_interpreter(folder):
    cells = [
        'import sys\n!python -c "print(1)"\nx = !python -c "import sys; print(sys.prefix)"',
        "print(x == [sys.prefix])",
    ]
    assert run_flat(cells, folder).ok() == "1\nTrue\n"


def test_drive_files_and_secrets(folder):
    (folder.parent / "up.txt").write_text("sent")
    cells = [
        "from google.colab import drive, files, userdata\nfrom kaggle_secrets import UserSecretsClient",
        "drive.mount('/content/drive', force_remount=True)\nopen('/content/drive/MyDrive/a', 'w').close()",
        "open('/content/drive/My Drive/b', 'w').close()\nopen('/kaggle/working/c', 'w').close()",
        "print(files.upload(), open('up.txt').read())\nfiles.download('up.txt')\ndrive.flush_and_unmount()",
        "print(userdata.get('KEY'), UserSecretsClient().get_secret('KEY'))",
        "try:\n    userdata.get('NO_KEY')\nexcept userdata.SecretNotFoundError as error:\n    print(error)",
    ]
    result = run_flat(cells, folder, KEY="k", UPLOAD_FILES=str(folder.parent / "up.txt"))
    assert result.ok() == "{'up.txt': b'sent'} sent\nk k\n'set the environment variable NO_KEY'\n"
    assert "MyDrive" in result.err


def test_upload_does_not_wait_without_a_terminal(folder):
    result = run_flat(["from google.colab import files\nprint(files.upload())"], folder)
    assert (result.ok(), "UPLOAD_FILES" in result.err) == ("{}\n", True)


def test_what_has_no_equivalent_fails_only_where_it_is_used(folder):
    result = run_flat(["from google.colab import output\nprint(1)\nx = output.eval_js('1')"], folder)
    assert result.out == "1\n"
    assert "google.colab.output.eval_js works only in a notebook" in result.err


def test_code_that_looks_for_a_kernel_finds_none(folder):
    cells = [
        "from IPython.core.debugger import set_trace\nstop = set_trace\nprint(get_ipython())",
        "try:\n    print(get_ipython().config)\nexcept NameError:\n    print('no shell')",
    ]
    assert run_flat(cells, folder).ok() == "None\nno shell\n"


def test_values_can_go_to_workers():
    with output.capture_output() as captured:
        print("a")
        output.display(1)
    values = [captured, shell.ShellLines(["a", "b"]), output.RichOutput("x"), hosted.NotebookOnly("x")]
    captured, lines, rich, absent = pickle.loads(pickle.dumps(values))
    assert (captured.stdout, len(captured.outputs), lines.s, rich.data, absent.name) == ("a\n", 1, "a b", "x", "x")


ATOMS = st.integers(0, 10**9) | st.text("ab ", max_size=30) | st.sets(st.integers(0, 10**9), max_size=12)


def containers(inner):
    return st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text("k", max_size=9), inner)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.recursive(ATOMS, containers))
def test_display_lays_values_out_as_ipython_does(value):
    assert output.pretty_text(value) == pretty(value)


@pytest.mark.parametrize("name", [name for file in embed._FILES for name in embed._snippets(file) if name != "T"])
def test_each_snippet_brings_all_that_it_needs(name):
    names = GeneratedNames([])
    names.helper(name)
    script = "\n".join([*names.imports, *(helper.code for helper in names.helpers)])
    tables = [symtable.symtable(script, name, "exec")]
    defined = {symbol.get_name() for symbol in tables[0].get_symbols() if symbol.is_assigned() or symbol.is_imported()}
    for table in tables:
        tables += table.get_children()
    used = {s.get_name() for table in tables for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    assert used <= defined | set(vars(builtins))
    assert not re.search(r" -> |type: ignore|noqa: (?!S102|BLE001)", script)
