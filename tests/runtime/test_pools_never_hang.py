"""A pool whose worker dies, cannot start or lacks the notebook gives an answer."""

import sys

import pytest

from tests import harness
from tests.runtime.programs import printed

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
METHODS = ["spawn", *(["fork"] if harness.FORK_IS_SAFE else [])]


@pytest.mark.parametrize("method", METHODS)
def test_only_the_task_of_a_worker_that_dies_fails(tmp_path, method):
    program = """
        import time
        def task(n):
            if n == 1: os._exit(3)
            if n == 2: sys.exit(0)
            time.sleep(0.2)
            return n
        with mp.Pool(2) as pool:
            jobs = [pool.apply_async(task, (n,)) for n in range(4)]
            for job in jobs:
                print(failure(job.get))
            print(failure(pool.map, task, [0, 1, 3])[:15], failure(list, pool.imap(task, [0, 1]))[:15])
            pool.close()
            pool.join()
    """
    first, died, exited, last, mapped = printed(tmp_path, program, method)
    assert first == last == "no error"
    assert died.startswith("WorkerDiedError: the worker ")
    assert "exited with status 3 while it ran this task" in died
    assert "exited with status 0" in exited
    assert mapped == "WorkerDiedError WorkerDiedError"


@posix
def test_a_worker_that_is_killed_while_it_holds_a_queue(tmp_path):
    program = """
        import time
        from multiprocessing import connection
        def tear():
            def send_half(self, data):
                os.write(self.fileno(), bytes(data[: len(data) // 2]))
                os.kill(os.getpid(), 9)
            vars(type).get("__setattr__")(connection.Connection, "_" + "send", send_half)
            return "x" * 1001
        with mp.Pool(1) as pool:
            idle = pool.apply(os.getpid)
            time.sleep(0.5)
            os.kill(idle, 9)
            time.sleep(0.2)
            print(pool.apply(abs, (-1,)))
            print(failure(pool.apply, tear))
            print(pool.apply(abs, (-2,)))
    """
    first, torn, last = printed(tmp_path, program)
    assert (first, last) == ("1", "2")
    assert "was killed by SIGKILL" in torn


@pytest.mark.parametrize("method", METHODS)
def test_workers_that_die_as_they_start(tmp_path, method):
    program = """
        with mp.Pool(1, os._exit, (4,)) as pool:
            print(failure(pool.apply, abs, (1,)))
    """
    assert "die as they start: the last exited with status 4" in printed(tmp_path, program, method)[0]


def test_a_package_that_exits_when_a_worker_imports_it(tmp_path):
    program = """
        write("site-packages/once.py", '''
        import os, sys
        if os.path.exists("imported"): sys.exit(2)
        open("imported", "w").close()
        def f(): ...
        ''')
        sys.path.append(os.path.abspath("site-packages"))
        import once
        def task(): return once.f()
        print(failure(ask, task))
        print(failure(ask, once.f))
        with mp.Pool(1, once.f) as pool:
            print(failure(pool.apply, abs, (1,)))
    """
    assert ["SystemExit: 2" in line for line in printed(tmp_path, program)] == [True] * 3


def test_what_was_started_before_the_reducers_were_on(tmp_path):
    with harness.kernel(tmp_path) as kernel:
        kernel.run(
            "import multiprocessing as mp, time\nfrom concurrent.futures import ProcessPoolExecutor\n"
            "def square(x): return x * x\n"
            "pool, executor = mp.Pool(2), ProcessPoolExecutor(1)\nexecutor.submit(abs, 1).result()\n"
            "lost, busy = pool.map_async(square, [1]), pool.apply_async(time.sleep, (2,))\nlost.wait(1.5)"
        )
        assert "the executor 'executor' was started before `%spawnsafe on`" in kernel.run(harness.ENABLE).stderr
        assert kernel.run("print(pool.map(square, range(6), 1), busy.get())").printed == "[0, 1, 4, 9, 16, 25] None\n"
        assert "sent before `%spawnsafe on`" in kernel.attempt("lost.get()").traceback
        kernel.run("pool.close(); pool.join(); executor.shutdown()")


def test_on_names_a_closed_pool_that_waits_for_a_lost_task(tmp_path):
    with harness.kernel(tmp_path) as kernel:
        kernel.run("import multiprocessing as mp, time\ndef task(): pass\npool = mp.Pool(1)")
        kernel.run("lost = pool.apply_async(task)\npool.close()\nlost.wait(2)")
        assert "started and closed before `%spawnsafe on`" in kernel.run(harness.ENABLE).stderr
        kernel.run("pool.terminate()")


@pytest.mark.parametrize("method", METHODS)
def test_results_do_not_wake_the_thread_that_replaces_workers(tmp_path, method):
    program = """
        import multiprocessing.pool
        looks = []
        stock = multiprocessing.pool.Pool._maintain_pool
        multiprocessing.pool.Pool._maintain_pool = staticmethod(lambda *args: (looks.append(1), stock(*args)))
        pool = mp.Pool(2, maxtasksperchild=1500)
        pool.map(abs, range(1400), 1)  # No worker ends in these.
        print(len(looks) < 10)
        last = pool.map_async(abs, range(2000), 1)
        pool.close()
        pool.join()
        print(sum(last.get(0)))
    """
    assert printed(tmp_path, program, method) == ["True", "1999000"]


@pytest.mark.posix
@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_program_that_a_task_leaves_running_does_not_hide_the_workers_end(tmp_path, method):
    program = """
        import signal, time
        def task(name):
            os.system(f"sleep 600 > /dev/null 2>&1 & echo $! > {name}.pid")
            time.sleep(0.2)
        try:
            with mp.Pool(1, maxtasksperchild=1) as pool:
                print(pool.map_async(task, "ab", 1).get(60))
        finally:
            for name in filter(os.path.exists, ["a.pid", "b.pid"]):
                os.kill(int(open(name).read()), signal.SIGKILL)
    """
    assert printed(tmp_path, program, method) == ["[None, None]"]
