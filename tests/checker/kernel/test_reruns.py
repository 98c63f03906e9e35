"""A repaired cell clears its finding. A different cell that looks like it does not."""

IMPORT = "import multiprocessing as mp"
LAUNCH = "p = mp.Process(target=task)\np.start()\np.join()"


def test_a_definition_that_was_replaced(forking):
    forking.run(IMPORT, "task = lambda: 1", LAUNCH)
    assert forking.culprits() == [(2, 1)]
    forking.run("def task():\n    return 1", LAUNCH)
    assert [(f["rule"], f["cell"]) for f in forking.findings()] == [("notebook-definition", 5), ("unguarded-start", 6)]


def test_a_repair_before_the_first_check(forking):
    make = "class Job:\n    def __init__(self):\n        self.step = {}\ntask = Job().__init__\n" + LAUNCH
    forking.run(IMPORT, make.format("lambda x: abs(x)"), make.format("abs"))
    assert forking.culprits() == []


def test_an_unchanged_cell_has_one_finding_at_its_last_run(forking):
    forking.run(IMPORT, "task = lambda: 1", LAUNCH, "task = lambda: 1", IMPORT)
    assert forking.culprits() == [(4, 1)]
    forking.run(LAUNCH)
    assert forking.culprits() == [(4, 1)]


def test_a_repair_at_the_launch(forking):
    forking.run(IMPORT, "square = lambda x: x * x")
    forking.fail("with mp.Pool(1) as pool:\n    print(pool.map(square, [1, 2]))")
    assert forking.culprits() == [(2, 1)]
    forking.run("with mp.Pool(1) as pool:\n    print(pool.map(abs, [1, 2]))")
    assert forking.culprits() == []


def test_a_partial_repair(forking):
    cell = "p = mp.Process(target=slice, args=(\n    {},\n    lambda: 2,\n))\np.start()\np.join()"
    forking.run(IMPORT, cell.format("lambda: 1"))
    assert forking.culprits() == [(2, 2), (2, 3)]
    forking.run(cell.format("int"))
    assert forking.culprits() == [(4, 3)]


def test_a_typo_that_was_corrected(forking):
    forking.fail("sizes = [1, 2, 3\nprint(sizes)")
    forking.run("sizes = [1, 2, 3]\nprint(sizes)")
    assert forking.findings() == []


def test_a_module_that_was_written_again(forking):
    forking.run(IMPORT, "%%writefile jobs.py\ntask = lambda: 1", "from jobs import task", LAUNCH)
    assert forking.culprits() == [(2, 2)]
    forking.run("%%writefile jobs.py\ndef task():\n    return 1")
    assert forking.culprits() == []


def test_twin_cells_keep_their_own_findings(forking):
    cell = "p = mp.Process(target={})\np.start()\np.join()"
    forking.run(IMPORT, cell.format("lambda: 1"), cell.format("lambda: 2"))
    assert forking.culprits() == [(2, 1), (3, 1)]


def test_a_safe_twin_does_not_hide_a_launch(forking):
    forking.run(IMPORT, "task = lambda: 1", LAUNCH, LAUNCH.replace("task", "int"))
    assert forking.culprits() == [(2, 1)]


def test_wrapping_a_value_does_not_replace_it(forking):
    forking.run(IMPORT + ", functools", "task = lambda: 1", "task = functools.partial(task)", LAUNCH)
    assert forking.culprits() == [(2, 1)]


def test_an_object_that_still_holds_the_old_code_is_reported(forking):
    forking.run(IMPORT, "steps = [int, lambda: 1]", "job = mp.Process(target=len, args=(steps,))", "%spawncheck")
    forking.run("steps = [int, float]")
    (finding,) = forking.findings(rules="unpicklable-")
    assert finding["cell"] == 2 and "cell 5 has replaced this code" in finding["help"]
    forking.run("job = mp.Process(target=len, args=(steps,))")
    assert forking.culprits() == []


def test_the_last_failure_is_forgotten_once_it_is_repaired(spawning):
    spawning.run(IMPORT, "task = lambda: 1")
    spawning.fail(LAUNCH)
    assert spawning.culprits() == [(2, 1)]
    spawning.run("task = int", LAUNCH)
    assert spawning.culprits() == []
