"""Nothing is decided by the wording of a message, a help or a route."""

import pytest

# From here on, every finding of this kernel is made with the same words, and every route is spelt the same.
REWORD = """
def reword():
    from jupyter_spawnsafe.checker import finding
    stock = finding.Finding.__init__
    def reworded(self, *args, **kwargs):
        stock(self, *args, **kwargs)
        vars(self).update(message="other words", help="other words")
    finding.Finding.__init__ = reworded
    finding._spell = lambda *parts: "another way"
reword()
"""
IMPORT = "import multiprocessing as mp, threading"
LAUNCH = "p = mp.Process(target=id, args=(steps,))\np.start()\np.join()"
TWIN = "with mp.Pool(1) as pool:\n    pool.map({}, [1])"

SESSIONS = {
    "a culprit that stays in a repaired cell": [
        "steps = [lambda: 1]\nsize = 1",
        LAUNCH,
        "%spawncheck",
        "size = 2\nsteps = [lambda: 1]",
    ],
    "a failed cell and its twin": [
        "first = lambda x: 1",
        "second = lambda x: 2",
        TWIN.format("first"),
        TWIN.format("second"),
    ],
    "faults that both checks see": [
        "class Store:\n    def __init__(self):\n        self.guard = threading.Lock()\n        self.f = lambda: 1",
        "jobs = [mp.Process(target=id, args=([Store(), Store()],))]",
    ],
    "objects without a place": [
        "job = eval('mp.Process(args=([threading.Lock(), mp, {0: threading.Lock()}],))')",
    ],
}


def places(session, cells):
    session.run(IMPORT)
    for cell in cells:
        session.kernel.attempt(cell)
    findings = session.findings()
    return [(f["rule"], f["severity"], f["cell"], f["line"], f["column"]) for f in findings], findings


def reworded(session):
    session.kernel.collect(session.kernel.client.execute(REWORD, store_history=False))
    return session


@pytest.mark.parametrize("name", SESSIONS)
def test_the_same_faults_are_found_in_other_words(start, name):
    usual, _ = places(start("fork"), SESSIONS[name])
    other, findings = places(reworded(start("fork")), SESSIONS[name])
    assert {finding["message"] for finding in findings} == {"other words"}
    assert {finding["route"] for finding in findings} - {""} == {"another way"}
    assert other == usual


def test_an_error_is_explained_by_the_same_finding_in_other_words(spawning):
    reworded(spawning).run("%spawnsafe on", f"{IMPORT}\nstream = (n for n in range(3))")
    (bundle,) = spawning.fail("mp.Process(target=id, args=([threading.Lock(), stream],)).start()").displays
    assert bundle["text/plain"].split("\n\n")[1].startswith("cell 2:2:10: unpicklable-object: other words")
    assert "Found 1 error" in bundle["text/plain"]
