"""`%spawncheck --watch on`, and the diagnosis under a traceback."""

import pytest

WATCH = "%spawncheck --watch on\nimport multiprocessing as mp"


def test_it_reports_once_as_workers_start_and_stops_when_told(forking):
    cell = "for n in range(3):\n    p = mp.Process(target=lambda: None)\n    p.start()\n    p.join()\nprint(p.exitcode)"
    output = forking.run(WATCH, cell)
    assert output.printed == "0\n"
    assert output.shown.count("cell 2:2:27: unpicklable-lambda") == len(output.displays) == 1
    assert forking.run("p = mp.Process(target=int)\np.start()\np.join()").shown.strip() == ""
    assert forking.run("%spawncheck --watch off", cell).displays == []


def test_it_does_not_disturb_the_run(forking):
    output = forking.run(
        WATCH,
        """
        import random
        class Touchy:
            calls = 0
            def __getstate__(self):
                Touchy.calls += 1
                print("pickled", random.random())
                raise SystemExit
        random.seed(1)
        p = mp.Process(target=id, args=(Touchy(),))
        p.start()
        p.join()
        print(p.exitcode, Touchy.calls, random.random() == random.Random(1).random(), mp.active_children())
        """,
    )
    assert output.printed == "0 0 True []\n"
    assert "its `__getstate__` raises SystemExit" in output.shown


def test_pools_their_tasks_and_thread_pools(forking):
    output = forking.run(
        WATCH,
        """
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing.pool import ThreadPool
        def double(x):
            return 2 * x
        with mp.Pool(2, initializer=lambda: None) as pool, ThreadPool(1) as threads:
            print(pool.map(abs, [-1]), threads.map(lambda x: x, [2]))
        with ProcessPoolExecutor(1) as executor:
            print(list(executor.map(double, [1, 2])))
        """,
    )
    assert output.printed == "[1] [2]\n[2, 4]\n"
    first, second = (bundle["text/plain"] for bundle in output.displays)
    assert first.split("\n\n")[1].startswith("cell 2:5:29: unpicklable-lambda: this lambda is sent to Pool workers")
    assert second.split("\n\n")[1].startswith("cell 2:3:1: notebook-definition")


@pytest.mark.torch
def test_a_loader_is_reported_once_for_all_its_workers_and_epochs(forking):
    output = forking.run(
        WATCH,
        """
        from torch.utils.data import DataLoader
        loader = DataLoader([1, 2], num_workers=2, collate_fn=lambda rows: rows[0])
        print([list(loader) for epoch in range(2)])
        """,
    )
    assert output.printed == "[[1, 2], [1, 2]]\n"
    (bundle,) = output.displays
    assert "DataLoader(collate_fn) -> loader.collate_fn" in bundle["text/plain"]


def test_a_pickling_error_gets_a_diagnosis_and_another_error_none(forking):
    forking.run(WATCH, "import pickle, threading\nstate = {'lock': threading.Lock()}")
    for cell in ("with mp.Pool(1) as pool:\n    pool.map(len, [state])", "pickle.dumps(state)"):
        shown = forking.fail(cell).shown
        assert "cell 2:2:18: unpicklable-object" in shown
    assert forking.fail("1 / 0").displays == []


@pytest.mark.parametrize("switch", ["%spawnsafe on", "import jupyter_spawnsafe; jupyter_spawnsafe.enable()"])
def test_with_the_reducers_on_it_blames_only_what_they_cannot_send(spawning, switch):
    spawning.run(switch, "import multiprocessing as mp, threading\nstream = (n for n in range(3))")
    cell = "mp.Process(target=lambda *parts: None, args=(threading.Lock(), stream)).start()"
    (bundle,) = spawning.fail(cell).displays
    assert bundle["text/plain"].split("\n\n")[1].startswith("cell 2:2:10: unpicklable-object")
    assert "Found 1 error" in bundle["text/plain"]
    spawning.run("%spawnsafe off")
    assert spawning.fail(cell).displays == []


def test_it_sees_a_pool_that_was_imported_after_it_began(forking):
    forking.run("import sys\nsys.modules.pop('multiprocessing.pool', None)", WATCH, "def double(x):\n    return 2 * x")
    output = forking.run("with mp.Pool(1) as pool:\n    pool.map(func=double, iterable=[1])")
    assert "cell 3:1:1: notebook-definition" in output.shown


def test_a_workers_traceback_names_the_cell(spawning):
    spawning.run("%spawnsafe on\nimport multiprocessing as mp", "def invert(x):\n    return 1 / x")
    traceback = spawning.fail("with mp.Pool(1) as pool:\n    pool.map(invert, [0])").traceback
    assert "cell 2" in traceback and "return 1 / x" in traceback
