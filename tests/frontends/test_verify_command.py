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
    result = verify([*FAULTY, *NEEDS_REDUCERS, "%%time\ndisplay([1])\n'a value is not printed'", "!echo from a shell"])
    assert result.ok().splitlines()[:2] == [
        "a.ipynb: the export under spawn prints the same as the notebook under fork (4 lines).",
        "Compared: 4 printed lines, 1 last value.",
    ]
    assert "Not compared: figures" in result.out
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
    cells = [f"!rm -f {precious}", "from google.colab import drive\ndrive.mount('/content/drive')", "print(1)"]
    verify(cells, "--in-place").ok()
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


def test_saved_values_count_and_saved_timings_do_not(tmp_path):
    def verify_saved(shown):
        notebook = harness.notebook(["%%time\nprint(1 + 2)", "{'loss': 1 / 4}"])
        timing = {"output_type": "stream", "name": "stdout", "text": "3\nCPU times: user 2 ms\nWall time: 4 ms\n"}
        value = {"output_type": "execute_result", "data": {"text/plain": shown}}
        for cell, output in zip(notebook["cells"], (timing, value), strict=True):
            cell |= {"execution_count": 1, "outputs": [output]}
        (tmp_path / "a.ipynb").write_text(json.dumps(notebook))
        return harness.spawnsafe("verify", "--against", "saved", "a.ipynb", folder=tmp_path)

    assert "Compared: 1 printed line, 1 last value." in verify_saved("{'loss': np.float64(0.25)}").ok()
    result = verify_saved("{'loss': 0.5}")
    assert result.status == 1 and "in its last value, at ['loss']" in result.out


BUSY = [
    """import logging, os, sys, time
from multiprocessing import Pool, current_process
layout = "%(asctime)s %(process)d %(processName)s %(filename)s:%(lineno)d %(message)s"
handlers = [logging.StreamHandler(sys.stdout), logging.FileHandler("train.log")]
logging.basicConfig(level="INFO", format=layout, handlers=handlers, force=True)

def work(number):
    time.sleep(0.1 * (number if "Fork" in current_process().name else 2 - number))
    print("done with", number, "in", current_process().name, "pid", os.getpid())
    logging.info("square %s", number**2)
    return number**2""",
    "start = time.time()\nwith Pool(2) as pool:\n    squares = pool.map(work, range(3))\n{'squares': squares}",
    "print(f'took {time.time() - start:.3f} s', object(), set('hashed letters'))\nlogging.info('end')",
    "left_open = open('out.txt', 'w')\nleft_open.write('not flushed');",
]


@needs_fork
def test_times_process_ids_and_the_order_of_workers_are_no_difference(verify):
    result = verify(BUSY)
    assert "Compared: 4 printed lines, 4 logged lines, 1 last value, 2 written files." in result.ok()
    assert "They differ" not in result.err and "differs from itself" not in result.out


@needs_fork
def test_each_kind_of_result_can_differ(verify):
    cells = [
        f"{METHOD}\nimport logging, sys\nloss = 1.5 if method == 'fork' else 101.5",
        "logging.warning('loss %s', loss)",
        "%%time\n[{'loss': loss}]",
        "open('loss.json', 'w').write('{\"loss\": %s}' % loss);",
        "worker = multiprocessing.Process(target=lambda: logging.error(loss))\nworker.start()\nworker.join()",
        "print(loss, file=sys.stderr)",
    ]
    result = verify(cells)
    differs = "the export under spawn differs from the notebook under fork"
    assert result.status == 1
    assert [line for line in result.out.splitlines() if line.startswith("a.ipynb")] == [
        f"a.ipynb: cell 2: {differs} in a log record",
        f"a.ipynb: cell 3: {differs} in its last value, at [0]['loss']",
        f"a.ipynb: cell 5: {differs} in a worker's log record",
        f"a.ipynb: cell 6: {differs} on standard error",
        f"a.ipynb: loss.json: {differs} in this file, at ['loss']",
    ]


@needs_fork
def test_options_ignore_lines_and_files_and_set_the_tolerance(verify):
    cells = [METHOD, "print('by', method)\nopen('by.log', 'w').write(method)\n1 + len(method) / 1e4"]
    out = verify(cells, "--ignore", "^by ", "--ignore-file", "*.log", "--rtol", "1e-3").ok()
    assert "Compared: 1 last value." in out and "lines that match `^by `; files that match `*.log`" in out


@needs_fork
@pytest.mark.parametrize("cell", ["total = 1 + 1\nobject()", "import random\nprint(random.random())"])
def test_with_nothing_to_compare_nothing_is_proved(verify, cell):
    result = verify([cell])
    assert (result.status, result.out) == (2, "") and "nothing to compare" in result.err


@needs_fork
def test_what_a_library_shows_otherwise_in_a_kernel_is_compared_without_one(verify, tmp_path_factory):
    site = tmp_path_factory.mktemp("library")
    (site / "reporter.py").write_text("import sys\ndef report(x):\n    'ipykernel' in sys.modules or print('loss', x)")
    start = f"{METHOD}\nimport sys\nsys.path.append({str(site)!r})\nimport reporter"
    assert "Libraries show cell 2 otherwise in a kernel" in verify([start, "reporter.report(1)"]).ok()
    result = verify([start, "reporter.report(method)"])
    assert result.status == 1 and "notebook | loss fork" in result.out


@needs_fork
def test_so_are_the_values_and_files_that_it_gives_otherwise(verify, tmp_path_factory):
    site = tmp_path_factory.mktemp("library")
    library = (
        "import sys\ndef scores(x):\n    return {'loss': x} | ({} if 'ipykernel' in sys.modules else {'epoch': 1})"
    )
    (site / "scorer.py").write_text(library)
    start = f"{METHOD}\nimport json, pathlib, sys\nsys.path.append({str(site)!r})\nfrom scorer import scores"
    save = "pathlib.Path('a.json').write_text(json.dumps(scores(1)));"
    assert "Libraries show cell 2, a.json otherwise in a kernel" in verify([start, "scores(1)", save]).ok()
    result = verify([start, "scores(method)"])
    assert result.status == 1 and "at ['loss']\n  notebook | fork" in result.out


@needs_fork
def test_a_notebook_that_asks_for_the_kernel_itself_has_no_such_excuse(verify):
    assert verify(["import sys\nprint('ipykernel' in sys.modules)"]).status == 1


@needs_fork
def test_a_cell_that_fails_on_purpose_has_to_fail_on_both_sides(tmp_path):
    notebook = harness.notebook([METHOD, "1 / (method != 'fork');", "print('done')"])
    notebook["cells"][1]["metadata"]["tags"] = ["raises-exception"]
    (tmp_path / "a.ipynb").write_text(json.dumps(notebook))
    result = harness.spawnsafe("verify", "--against", "fork", "a.ipynb", folder=tmp_path)
    assert result.status == 1 and "in the error that it raises\n  notebook | ZeroDivisionError" in result.out


TRAIN = """import os, sys
from multiprocessing import Process

def show(step):
    print(step(int(sys.argv[1])), os.path.basename(__file__))

if __name__ == "__main__":
    os.remove("data.txt")
    worker = Process(target=show, args=({},))
    worker.start()
    worker.join()
"""


@needs_fork
@pytest.mark.parametrize(
    ("words", "step", "status"),
    [
        ("-m pkg.train", "abs", 0),
        ("-m pkg.train", "lambda x: x", 1),
        ("--bare pkg/train.py", "lambda x: x", 1),
        ("pkg/train.py", "lambda x: x", 0),
        ("pkg/train.py --share pkg", "lambda x: x", 1),  # There its export has to take another name.
    ],
)
def test_scripts_and_modules_take_arguments_and_run_in_the_copy(tmp_path, words, step, status):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/train.py").write_text(TRAIN.format(step))
    (tmp_path / "data.txt").touch()
    result = harness.spawnsafe("verify", *words.split(), "--", "-4", folder=tmp_path)
    assert result.status == status and ("1 deleted file" in result.out or "pickle" in result.out)
    assert (tmp_path / "data.txt").exists() and (tmp_path / "pkg/train.py").read_text() == TRAIN.format(step)
    assert [path.name for path in tmp_path.glob("pkg/*.py")] == ["train.py"]


@needs_fork
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-m absent.train", "no module named absent.train"),
        ("-m pkg/train.py", "not a path"),
        ("-m pkg.train 4", "put it after `--`"),
        ("--bare a.ipynb", "a script of plain Python"),
        ("a.ipynb --ignore (", "not a regular expression"),
        ("a.ipynb --rtol x", "not a number"),
        ("", "name the notebook"),
    ],
)
def test_bad_input_is_named(tmp_path, words, message):
    write_notebook(tmp_path / "a.ipynb", ["1"])
    result = harness.spawnsafe("verify", *words.split(), folder=tmp_path)
    assert result.status == 2 and message in result.err
