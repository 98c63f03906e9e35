"""`%spawncheck --verify` finds what pickles and does not load."""

import psutil

WRAPPER = """
class Wrapper:
    def __init__(self, inner):
        self.inner = inner
    def __getattr__(self, name):
        return getattr(self.inner, name)
"""


def test_faults_that_show_only_on_loading(spawning):
    (spawning.folder / "far").mkdir()
    (spawning.folder / "far" / "plugin.py").write_text("class Plugin:\n    pass\n")
    spawning.run(
        WRAPPER,
        """
        class QuotaError(Exception):
            def __init__(self, used, allowed):
                super().__init__(f"{used} of {allowed}")
        class Leaks:
            def __setstate__(self, state):
                raise KeyError(state["token"])
        leaks = Leaks()
        leaks.token = "s3" + "cret"
        """,
        """
        import sys, threading
        sys.path.append("far")
        import plugin
        sys.path.remove("far")
        held = {"first": lambda: 0, "lock": threading.Lock(), "data": Wrapper([1])}
        """,
    )
    arguments = "held QuotaError(1,2) plugin.Plugin() leaks"
    assert spawning.findings(arguments, "fails-on-load") == []
    wrapper, quota, leak, module = spawning.findings(f"{arguments} --verify", "fails-on-load")
    assert (wrapper["cell"], wrapper["route"]) == (1, "held['data']") and "RecursionError" in wrapper["message"]
    assert (quota["cell"], quota["line"]) == (2, 1) and "allowed" in quota["message"]
    assert "KeyError" in leak["message"] and "s3cret" not in str(leak)
    assert "No module named 'plugin'" in module["message"]


def test_what_loads_passes_and_no_worker_starts(spawning):
    spawning.run(
        """
        import multiprocessing as mp
        job = mp.Process(target=print, args=(mp.Queue(), mp.Value("i"), mp.Pipe(), mp.current_process().authkey))
        """
    )
    assert spawning.findings("job --verify") == []
    spawning.run("assert job.pid is None")


def test_a_hang_and_a_crash_are_reported_and_nothing_is_left(spawning):
    pid = spawning.run(
        """
        import os, time
        class Calls:
            def __init__(self, *recipe):
                self.recipe = recipe
            def __reduce__(self):
                return self.recipe
        print(os.getpid())
        """
    ).printed
    (hang,) = spawning.findings("Calls(time.sleep,(600,)) --verify --timeout 1", "fails-on-load")
    assert "time limit of 1 s" in hang["message"]
    (crash,) = spawning.findings("Calls(os._exit,(7,)) --verify --timeout 200", "fails-on-load")
    assert "exit status 7" in crash["message"]
    assert psutil.Process(int(pid)).children() == []
