"""`%spawncheck` in real kernels."""

import pytest

from tests import harness

# Code that the static check cannot read, so that only the live walk can find what it builds.
HIDE = "build = eval(\"lambda target: __import__('multiprocessing').Process(target=target)\")"


def test_after_the_fact_it_names_the_culprit_of_the_last_failure(tmp_path):
    with harness.kernel(tmp_path) as kernel:
        kernel.run(HIDE)
        kernel.run("\n\ndef launch():\n    build(lambda: 1).start()")
        assert kernel.attempt("launch()").error
        shown = kernel.run("%load_ext jupyter_spawnsafe\n%spawncheck").shown
    assert "cell 2:4:11: unpicklable-lambda: this lambda is sent to a Process" in shown
    assert "4 |     build(lambda: 1).start()\n  |           ^^^^^^^^^\n" in shown


def test_only_what_would_cross_is_reported(spawning):
    spawning.run(HIDE, "idle = lambda: 0\njobs = {'all': [build(lambda: 1)]}")
    (finding,) = spawning.findings(rules="unpicklable-")
    assert (finding["cell"], finding["line"], finding["route"]) == (2, 2, "Process(target) -> jobs['all'][0]._target")


def test_what_never_pickles_is_left_alone(forking):
    forking.run(
        """
        import multiprocessing as mp
        from multiprocessing.managers import BaseManager
        from multiprocessing.pool import ThreadPool
        BaseManager.register("thing", lambda: 0)
        client = BaseManager()
        threads = ThreadPool(1, initializer=lambda: 0)
        started = mp.Process()
        started.start()
        started.on_exit = lambda: 0
        forked = mp.get_context("fork").Process(target=lambda: 0)
        with mp.get_context("fork").Pool(1, initializer=lambda: 0) as pool:
            pass
        unstarted = mp.Process(target=lambda: 0)
        """
    )
    assert forking.culprits() == [(1, 13)]


def test_a_fault_that_both_checks_see_is_one_finding(forking):
    forking.run(
        """
        import multiprocessing as mp, threading
        def make_lock():
            return threading.Lock()
        class Store:
            def __init__(self, lock):
                self.guard = lock
                self.steps = [lambda x: x, lambda x: -x]
        store = Store(make_lock())
        pool = mp.Pool(1, initializer=id, initargs=(store,))
        pool.terminate()
        """
    )
    findings = [finding for finding in forking.findings() if finding["rule"] != "unguarded-start"]
    assert [(finding["rule"], finding["line"]) for finding in findings] == [
        ("unpicklable-object", 3),
        ("notebook-definition", 4),
        ("unpicklable-lambda", 7),
        ("unpicklable-lambda", 7),
    ]
    assert findings[3]["route"].startswith("Pool(initargs) -> store.steps[1]")


def test_places_are_those_typed_whatever_ipython_compiles(spawning):
    spawning.run(
        "%%time\nfirst = lambda: 1",
        "%%capture\n\nprint()\nsecond = lambda: 2",
        "%env A=\\\n  1\nthird = ['größe', lambda: 3]",
        "%time fourth = lambda: 4",
        "%%writefile helpers.py\n\nfifth = lambda: 5",
        "from helpers import fifth\nsame = lambda: 6\nsame = lambda: 6",
    )
    findings = spawning.findings("first second third fourth fifth same")
    assert [(f["cell"], f["line"], f["column"]) for f in findings] == [
        (1, 2, 9),
        (2, 4, 10),
        (3, 3, 19),
        (4, 1, 16),
        (5, 3, 9),
        (6, 3, 8),
    ]


def test_classes_and_objects_are_placed(spawning):
    spawning.run(
        """
        import collections, dataclasses, threading
        def factory():
            @dataclasses.dataclass
            class Local:
                size: int = 0
            return Local
        Point = collections.namedtuple("P", "x y")
        """,
        """
        class Reader:
            def __init__(self, source):
                self.source = source
                self.lock = threading.RLock()
        def numbers():
            yield 1
        stream = numbers()
        things = [factory()(), Point(1, 2), Reader(stream)]
        """,
    )
    assert [(f["rule"], f["cell"], f["line"]) for f in spawning.findings("things")] == [
        ("unpicklable-local-class", 1, 4),
        ("unpicklable-local-class", 1, 7),
        ("notebook-definition", 2, 1),
        ("unpicklable-object", 2, 4),
        ("unpicklable-object", 2, 7),
    ]


def test_an_instance_of_a_class_that_was_defined_again(spawning):
    spawning.run("class A:\n    pass", "old = A()", "class A:\n    size = 1")
    assert [(f["rule"], f["cell"]) for f in spawning.findings("old")] == [("shadowed-definition", 1)]


@pytest.mark.torch
def test_a_failed_save_names_the_package_and_the_path(spawning):
    (spawning.folder / "zoo.py").write_text(
        "import torch\nnet = torch.nn.Sequential(torch.nn.ReLU())\nnet[0].op = lambda x: x\n"
    )
    spawning.run("import torch, zoo\nstate = {'model': zoo.net}")
    spawning.fail("torch.save(state, 'best.pt')")
    (finding,) = spawning.findings(rules="unpicklable-")
    assert (finding["cell"], finding["line"]) == (None, 3)
    assert "zoo" in finding["message"] and "state['model'][0].op" in finding["route"]
    assert "state_dict()" in finding["help"] and "--saves" in finding["help"]


def test_an_ignore_comment_silences_a_live_finding_too(spawning):
    spawning.run(HIDE, "job = build(lambda: 1)  # spawnsafe: ignore[unpicklable-lambda]")
    assert spawning.culprits() == []


def test_cell_numbers_are_execution_counts_when_ipython_skips_one(spawning):
    spawning.run("%env paste=1", "f = lambda: 1\nf")
    # IPython stores no cell with a magic and the word paste. Version 9 counts it all the same.
    count = int(spawning.run("print(*Out)").printed)
    assert spawning.culprits("f") == [(count, 1)]


def test_lambdas_with_the_same_words_on_one_line_are_told_apart(spawning):
    spawning.run("def make(k):\n    return [lambda x: x + k, lambda x: x - k, lambda x: k - x]\nsteps = make(1)")
    assert [spawning.findings(f"steps[{index}]")[0]["column"] for index in range(3)] == [13, 30, 47]
