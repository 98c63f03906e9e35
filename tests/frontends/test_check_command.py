import contextlib
import json
import os
import subprocess
import sys

import pytest

from jupyter_spawnsafe.checker.rules import RULES
from tests import harness
from tests.frontends.samples import CLEAN, FAULTY, places
from tests.harness import write_notebook

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def test_a_fault_is_shown_with_its_place_and_its_line(cli, tmp_path):
    write_notebook(tmp_path / "a.ipynb", FAULTY)
    result = cli("check", "a.ipynb")
    assert result.status == 1
    assert "a.ipynb:cell 3:1:25: unpicklable-lambda" in result.out
    assert "1 | worker = Process(target=lambda:" in result.out
    assert "\x1b" not in result.out


def test_a_clean_file_gets_one_line(cli, tmp_path):
    write_notebook(tmp_path / "a.ipynb", CLEAN)
    assert cli("check") == harness.Result(0, "Found nothing that breaks under spawn in 1 file.\n", "")


def test_github_annotations(cli, tmp_path):
    write_notebook(tmp_path / "a.ipynb", FAULTY)
    lines = cli("check", "a.ipynb", "--format", "github").out.splitlines()
    assert all(line.startswith(("::error ", "::warning ")) for line in lines)
    assert any("title=unpicklable-lambda,file=a.ipynb" in line for line in lines)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing.ipynb", None, "no such file"),
        ("text.ipynb", "hello", "not a notebook"),
        ("list.ipynb", "[1]", "not a notebook"),
        ("table.csv", "a,b\n", "not a notebook"),
        ("r.ipynb", '{"cells": [], "metadata": {"kernelspec": {"language": "R"}}}', "not a Python notebook"),
    ],
)
@pytest.mark.parametrize("command", ["check", "export", "run", "verify"])
def test_bad_input_gets_one_line_and_damages_nothing(cli, tmp_path, command, name, content, cause):
    if content is not None:
        (tmp_path / name).write_text(content)
    script = (tmp_path / name).with_suffix(".py")
    script.write_text("mine")
    before = sorted(tmp_path.iterdir())
    result = cli(command, *["--force"] * (command == "export"), name)
    assert (result.status, result.out) == (2, "")
    [line] = result.err.splitlines()
    assert name in line and cause in line
    assert (sorted(tmp_path.iterdir()), script.read_text()) == (before, "mine")


def test_a_folder_is_searched_but_for_what_is_not_the_users_source(cli, tmp_path):
    for folder in ("deep/er", ".ipynb_checkpoints", "env/lib", "conda/conda-meta", "node_modules", ".git"):
        (tmp_path / folder).mkdir(parents=True)
        write_notebook(tmp_path / folder / "a.ipynb", FAULTY)
    (tmp_path / "env/pyvenv.cfg").touch()
    (tmp_path / "._a.ipynb").write_bytes(b"\x00\x05\x16\x07")
    (tmp_path / "b.py").write_text("\n".join(FAULTY[1:]))
    result = cli("check", "--format", "json")
    assert (result.status, places(result)) == (1, [("b.py", None, 2), ("deep/er/a.ipynb", 3, 1)])
    assert places(cli("check", "--format", "json", ".ipynb_checkpoints/a.ipynb"))


def test_wildcards_are_expanded_and_a_file_is_checked_once(cli, tmp_path):
    write_notebook(tmp_path / "a.ipynb", FAULTY)
    write_notebook(tmp_path / "[a].ipynb", CLEAN)
    assert places(cli("check", "*.ipynb", "--format", "json", "a.ipynb", ".")) == [("a.ipynb", 3, 1)]
    assert cli("check", "[a].ipynb").status == 0


def test_a_fault_in_a_shared_module_is_reported_once(cli, tmp_path):
    (tmp_path / "jobs.py").write_text("def job():\n    return lambda: 1\n")
    for name in "ab":
        write_notebook(tmp_path / f"{name}.ipynb", [FAULTY[1], "import jobs\nProcess(target=jobs.job()).start()"])
    [(path, cell, line)] = places(cli("check", "--format", "json"))
    assert (os.path.basename(path), cell, line) == ("jobs.py", None, 2)


@pytest.mark.parametrize("method", harness.METHODS)
def test_a_big_tree_gives_the_same_report_on_many_cores_and_goes_past_a_bad_file(tmp_path, method):
    for number in range(30):
        write_notebook(tmp_path / f"{number:02}.ipynb", FAULTY if number % 2 else CLEAN)
    (tmp_path / "10.ipynb").write_text('{"cells": [')
    one, many = (
        harness.spawnsafe("check", "--format", "json", "--jobs", jobs, folder=tmp_path, env=harness.machine(method))
        for jobs in "13"
    )
    assert one == many
    assert (many.status, len(places(many))) == (2, 15)
    assert "10.ipynb: is truncated" in many.err
    assert len(json.loads(many.out)["unread"]) == 1


@posix_only
def test_a_file_that_kills_its_process_costs_only_its_own_report(tmp_path):
    for number in range(20):
        write_notebook(tmp_path / f"{number:02}.ipynb", FAULTY)
    code = """
import os, sys
from jupyter_spawnsafe.frontends.cli import main
sys.addaudithook(lambda event, details: event == "open" and str(details[0]).endswith("07.ipynb") and os._exit(9))
sys.exit(main(["check", "--format", "json", "--jobs", "2"]))
"""
    result = harness.run([sys.executable, "-c", code], tmp_path, harness.machine("fork"))
    assert (result.status, len(places(result))) == (2, 19)
    assert "07.ipynb: the process that checked it died" in result.err


def test_standard_input(tmp_path):
    notebook = json.dumps(harness.notebook(FAULTY)).encode()
    assert places(harness.spawnsafe("check", "--format=json", "-", folder=tmp_path, stdin=notebook)) == [
        ("<stdin>", 3, 1)
    ]
    script = "\n".join(FAULTY[1:]).encode()
    named = harness.spawnsafe("check", "--format=json", "--stdin-filename", "a.py", folder=tmp_path, stdin=script)
    assert places(named) == [("a.py", None, 2)]


def test_an_empty_folder_is_not_called_clean(cli):
    assert cli("check") == harness.Result(0, "", "warning: there is no notebook or script to check\n")


@pytest.mark.parametrize("style", ["text", "json", "github"])
def test_a_cp1252_console_and_odd_names(tmp_path, style):
    names = ["训练 (1).ipynb", "-x.ipynb"]
    if sys.platform == "linux":
        names += [os.fsdecode(b"\xff.ipynb"), "two\nlines\x1b[2J.ipynb"]
    for name in names:
        write_notebook(tmp_path / name, [FAULTY[1], "名前 = '😀'; Process(target=lambda: 1).start()"])
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = harness.spawnsafe("check", "--format", style, "--", *names, folder=tmp_path, env=env)
    assert (result.status, result.err) == (1, "")
    if style == "json":
        assert [path for path, _, _ in places(result)] == names
    else:
        assert result.out.count("unpicklable-lambda") == len(names)
    assert style == "github" or "\x1b" not in result.out


def on_a_terminal(folder, **variables):
    controller, terminal = os.openpty()
    env = {name: value for name, value in os.environ.items() if "COLOR" not in name} | {"TERM": "xterm"} | variables
    command = [sys.executable, "-m", "jupyter_spawnsafe", "check"]
    with subprocess.Popen(command, cwd=folder, env=env, stdout=terminal, stderr=terminal):
        os.close(terminal)
        shown = b""
        with open(controller, "rb", buffering=0) as screen, contextlib.suppress(OSError):
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode()


@posix_only
def test_a_terminal_gets_colour_and_progress(tmp_path):
    for name in "ab":
        write_notebook(tmp_path / f"{name}.ipynb", FAULTY)
    shown = on_a_terminal(tmp_path)
    assert "\rChecking 1/2 files" in shown and "\x1b[1;31m" in shown
    assert "\x1b" not in on_a_terminal(tmp_path, NO_COLOR="1")


@posix_only
def test_a_closed_pipe_is_no_traceback(tmp_path):
    write_notebook(tmp_path / "a.ipynb", FAULTY)
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "jupyter_spawnsafe", "check"]
    ended = subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (2, b"")


def test_check_imports_nothing_heavy(tmp_path):
    write_notebook(tmp_path / "a.ipynb", ["%matplotlib inline\n!pip install torch\nimport torch", *FAULTY])
    env = harness.machine(hidden=["IPython", "nbconvert", "nbformat", "traitlets", "cloudpickle", "torch"])
    assert places(harness.spawnsafe("check", "--format", "json", folder=tmp_path, env=env)) == [("a.ipynb", 4, 1)]


@pytest.mark.parametrize("name", RULES)
def test_rule_explains_with_an_example(cli, name):
    out = cli("rule", name).ok()
    assert out.startswith(f"{name}: ")
    assert RULES[name].example.strip().split("\n")[-1] in out
    assert name in cli("rule").ok()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("chekc", "`check`"),
        ("rule unpickleable-lambda", "`unpicklable-lambda`"),
        ("check --select ungarded-start", "`unguarded-start`"),
        ("check --ignore computed-global,lambda", "`unpicklable-lambda`"),
        ("check --format jsno", "`json`"),
        ("export a.ipynb --strategy hoisted", "`hoist`"),
        ("check --jobs 0", "above 0"),
        ("verify a.ipynb --timeout soon", "number of seconds"),
        ("run", "name the notebook"),
        ("run --bare --saves a.ipynb", "--bare leaves out"),
    ],
)
def test_a_wrong_word_gets_one_line_with_the_right_one(cli, arguments, advice):
    result = cli(*arguments.split())
    [line] = result.err.splitlines()
    assert result.status == 2 and advice in line


def test_check_does_not_run_a_file_that_is_named_like_a_module_it_needs(tmp_path):
    (tmp_path / "argparse.py").write_text("raise SystemExit('ran')")
    assert "in 1 file" in harness.spawnsafe("check", folder=tmp_path).ok()
