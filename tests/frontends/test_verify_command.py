import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests import harness
from tests.frontends.samples import FAULTY, NEEDS_REDUCERS
from tests.harness import Markdown, write_notebook

needs_fork = pytest.mark.skipif("fork" not in harness.METHODS, reason="needs fork")
METHOD = "import multiprocessing\nmethod = multiprocessing.get_start_method()"


@pytest.fixture
def verify(tmp_path):
    def call(cells, *arguments):
        write_notebook(tmp_path / "a.ipynb", cells)
        return harness.spawnsafe("verify", "--against", "fork", "a.ipynb", *arguments, folder=tmp_path)

    return call


@needs_fork
def test_the_same_output_passes(verify):
    result = verify([*FAULTY, *NEEDS_REDUCERS, "display([1])\n'a value is not printed'", "!echo from a shell"])
    assert result.ok() == "a.ipynb: the export under spawn prints the same as the notebook under fork (4 lines).\n"
    assert "This runs the code in a.ipynb" in result.err


@needs_fork
def test_a_real_difference_is_named_among_noise(verify):
    result = verify([Markdown("Title"), "import random\nprint(random.random())", f"{METHOD}\nprint('by', method)"])
    assert result.status == 1
    assert result.out.splitlines()[:3] == [
        "a.ipynb: cell 3: the export under spawn differs from the notebook under fork",
        "  notebook | by fork",
        "  export   | by spawn",
    ]


@needs_fork
def test_a_notebook_that_differs_from_itself_is_told_apart(verify):
    out = verify(["print('steady')", "import random\nprint('loss', random.random())"]).ok()
    assert "differs from itself in cell 2 " in out


@needs_fork
def test_each_run_gets_a_fresh_copy_of_the_folder(tmp_path):
    (tmp_path / "data.txt").write_text("above")
    work = tmp_path / "work"
    work.mkdir()
    (work / "log.txt").write_text("start")
    (work / "beside.py").write_text("NAME = 'beside'")
    cells = [
        "import os, beside\nos.mkdir('out')\nwith open('log.txt', 'a') as log:\n    log.write('+')",
        "print(open('log.txt').read(), open('../data.txt').read(), beside.NAME, os.getcwd())",
    ]
    write_notebook(work / "a.ipynb", cells)
    assert "(1 line)" in harness.spawnsafe("verify", "--against", "fork", "work/a.ipynb", folder=tmp_path).ok()
    assert sorted(os.listdir(work)) == ["a.ipynb", "beside.py", "log.txt"]
    assert (work / "log.txt").read_text() == "start"


@needs_fork
def test_neither_side_runs_what_the_exporter_disarms(verify, tmp_path_factory):
    precious = tmp_path_factory.mktemp("elsewhere") / "precious"
    precious.touch()
    verify([f"!rm -f {precious}", "from google.colab import drive\ndrive.mount('/content/drive')"], "--in-place").ok()
    assert precious.exists()


@needs_fork
def test_a_notebook_that_fails_under_fork_proves_nothing(verify):
    result = verify(["x = 0", "1 / x"])
    assert result.status == 2 and "raises `ZeroDivisionError: division by zero` in cell 2" in result.err


@needs_fork
def test_an_export_that_fails_is_shown_with_its_error(verify):
    result = verify([f"{METHOD}\nprint('one')", "assert method == 'fork', 'not forked'\nprint('two')"])
    assert result.status == 1
    assert "exit status 1" in result.out and "cell 2" in result.out and "AssertionError: not forked" in result.out


def lingering(record, only_under=""):
    """A cell that records the ids of itself and of a process that leaves its session and ignores SIGTERM."""
    stubborn = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)"
    return f"""{METHOD}
import os, subprocess, sys, time
if method == {only_under!r}:
    child = subprocess.Popen([sys.executable, "-c", {stubborn!r}], start_new_session=True)
    with open({str(record)!r}, "w") as file:
        file.write(f"{{os.getpid()}} {{child.pid}}")
    time.sleep(600)"""


def survivors(record):
    pids = [int(word) for word in record.read_text().split()]
    assert len(pids) == 2
    return [pid for pid in pids if psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie"]


@needs_fork
@pytest.mark.parametrize(("side", "status"), [("fork", 2), ("spawn", 1)])
def test_the_time_limit_leaves_no_process(verify, tmp_path, side, status):
    result = verify([lingering(tmp_path / "pids", side)], "--timeout", "6", "--in-place")
    assert result.status == status and "time limit of 6 s" in result.out + result.err
    assert survivors(tmp_path / "pids") == []


@needs_fork
@pytest.mark.parametrize(("side", "request_to_end"), [("fork", signal.SIGINT), ("spawn", signal.SIGTERM)])
def test_an_interrupt_leaves_no_process(tmp_path, side, request_to_end):
    record = tmp_path / "pids"
    write_notebook(tmp_path / "a.ipynb", [lingering(record, side)])
    command = [sys.executable, "-m", "jupyter_spawnsafe", "verify", "--against", "fork", "a.ipynb", "--in-place"]
    # A shell starts background jobs with SIGINT ignored, and Python would leave it so.
    listening = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL, **listening) as process:
        while process.poll() is None and not (record.exists() and record.read_text()):
            time.sleep(0.1)
        process.send_signal(request_to_end)
        assert process.wait(harness.SECONDS) == 128 + request_to_end
    assert survivors(record) == []


def saved(tmp_path, outputs_by_cell):
    notebook = harness.notebook(outputs_by_cell)
    for count, (cell, text) in enumerate(zip(notebook["cells"], outputs_by_cell.values(), strict=True), 1):
        if text is not None:
            cell |= {"execution_count": count, "outputs": [{"output_type": "stream", "name": "stdout", "text": text}]}
    (tmp_path / "a.ipynb").write_text(json.dumps(notebook))
    return harness.spawnsafe("verify", "--against", "saved", "a.ipynb", folder=tmp_path)


def test_saved_outputs_stand_in_for_fork(tmp_path):
    cells = {
        "!pip install numpy": "Collecting numpy\nInstalled\n",
        "import random\nprint('loss', random.random())": "loss 0.5\n",
        "\n".join(FAULTY[1:]): "42\n",
    }
    assert "prints the same as the saved notebook" in saved(tmp_path, cells).ok()
    result = saved(tmp_path, cells | {"print(1)": "2\n"})
    assert result.status == 1 and "cell 4: the export under spawn differs from the saved notebook" in result.out


def test_a_notebook_without_saved_outputs_is_refused(tmp_path):
    result = saved(tmp_path, {"print(1)": None})
    assert result.status == 2 and "no saved outputs" in result.err
