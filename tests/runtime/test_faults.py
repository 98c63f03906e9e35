"""Each fault ends in the right result or a clear error, with nothing left behind."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests import harness
from tests.runtime import programs
from tests.runtime.programs import printed

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals or limits")


def wait_until(condition, what):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, what
        time.sleep(0.05)


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def started(tmp_path):
    """Starts a program with a temporary folder of its own, which must be empty in the end."""
    scratch, running = tmp_path / "scratch", []
    scratch.mkdir()

    def start(program, enable=""):
        script = programs.write(tmp_path, program, enable)
        environment = harness.machine() | {"TMPDIR": str(scratch), "TEMP": str(scratch), "TMP": str(scratch)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        running.append(psutil.Popen([sys.executable, script], cwd=tmp_path, env=environment, text=True, **pipes))
        return running[-1]

    yield start
    for process in running:
        if process.poll() is None:
            for each in [*process.children(recursive=True), process]:
                each.kill()
        process.communicate()
    assert list(scratch.iterdir()) == []


def test_an_executor_whose_worker_is_killed(tmp_path):
    program = """
        from concurrent.futures import ProcessPoolExecutor
        import psutil
        with ProcessPoolExecutor(2) as executor:
            print(failure(executor.submit(lambda: psutil.Process().kill()).result).split(":")[0])
        print(mp.active_children(), ask(abs, -1))
    """
    assert printed(tmp_path, program) == ["BrokenProcessPool", "[] 1"]


@pytest.mark.torch
def test_a_loader_whose_worker_is_killed(tmp_path):
    program = """
        import gc, psutil
        from torch.utils.data import DataLoader
        print(failure(list, DataLoader(range(4), num_workers=1, collate_fn=lambda _: psutil.Process().kill())))
        gc.collect()
        print(mp.active_children())
    """
    lines = printed(tmp_path, program)
    assert "RuntimeError: DataLoader worker" in lines[0]
    assert lines[-1] == "[]"


@pytest.mark.parametrize("enable", ["", "preload=True"])
def test_nothing_outlives_a_killed_parent(started, enable):
    program = """
        import time
        from concurrent.futures import ProcessPoolExecutor
        data = bytes(2_000_000)
        def nap(seconds): time.sleep(seconds); return len(data)
        pool, executor = mp.Pool(1), ProcessPoolExecutor(1)
        pool.apply(nap, (0,)), executor.submit(nap, 0).result()
        pool.apply_async(nap, (1000,))
        time.sleep(1.5)
        print("ready", flush=True)
        input()
    """
    parent = started(program, enable)
    assert parent.stdout.readline() == "ready\n"
    family = parent.children(recursive=True)
    assert len(family) >= 2 + 2 * bool(enable)
    parent.kill()
    wait_until(lambda: not any(map(is_running, family)), "a process outlives its parent")


@posix
@pytest.mark.parametrize("moment", ["while freezing", "between two workers"])
def test_ctrl_c_during_start_up(started, moment):
    program = f"""
        import gc, multiprocessing.pool, psutil, time
        def pause():
            print("now", flush=True)
            time.sleep(1000)
        class Slow:
            def __reduce__(self): pause()
        class Pool(mp.pool.Pool):
            made = []
            @staticmethod
            def Process(context, **options):
                Pool.made.append(1)
                if len(Pool.made) == 2: pause()
                return context.Process(**options)
        data = bytes(2_000_000)
        def task(): return len(data)
        ask(task)
        gc.collect()
        before = psutil.Process().num_fds()
        try:
            Pool(2, id, (Slow() if {moment == "while freezing"} else 0,))
        except KeyboardInterrupt:
            print(mp.active_children(), gc.isenabled())
        gc.collect()
        print(psutil.Process().num_fds() - before, ask(task))
    """
    parent = started(program, enable="preload=False")  # A spare holds descriptors.
    assert parent.stdout.readline() == "now\n"
    os.kill(parent.pid, signal.SIGINT)
    assert parent.communicate(timeout=120)[0].splitlines() == ["[] True", "0 2000000"]


@pytest.mark.parametrize(
    "fault",
    [
        "tempfile.tempdir = os.path.join(sys.executable, 'unwritable')",
        # Writes past this size fail as they do on a full disk.
        pytest.param("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, -1))", marks=posix),
    ],
    ids=["unwritable", "full"],
)
def test_a_temporary_folder_that_cannot_take_the_snapshot(tmp_path, fault):
    program = f"""
        import tempfile, zlib
        first, second = os.urandom(2_000_000), os.urandom(5_000_000)
        def checksum(_): return zlib.crc32(first + second)
        {fault}
        with mp.Pool(2) as pool:
            print(pool.map(checksum, range(4)) == [checksum(0)] * 4)
    """
    assert printed(tmp_path, program) == ["True"]


def test_threads_that_start_pools_at_once(tmp_path):
    program = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        class Box:
            def __init__(self, value): self.value = value
        def start(value):
            global mine
            mine = value
        def task(x): return Box((mine, x + base))
        base, barrier = 10, threading.Barrier(2)
        def run(thread):
            results = []
            for round in range(4):
                barrier.wait()
                with mp.Pool(2, start, (thread,)) as pool:
                    results += [box.value for box in pool.map(lambda x: task(x + round), [0])]
            return results
        with ThreadPoolExecutor(2) as threads:
            print(list(threads.map(run, "ab")) == [[(name, 10 + n) for n in range(4)] for name in "ab"])
    """
    assert printed(tmp_path, program) == ["True"]


def test_two_hundred_pools_leave_nothing(tmp_path):
    """In a kernel, where each worker has a relay for its output as well."""
    setup = """
import gc, multiprocessing as mp, os, psutil, sys, tempfile, threading, time
from jupyter_spawnsafe.runtime.launch.preload import spares
os.mkdir("scratch")
tempfile.tempdir = os.path.abspath("scratch")
data = bytes(1_000_000)
def size(): return len(data)
def pools(count):
    for _ in range(count):
        with mp.Pool(1) as pool:
            assert pool.apply(size) == len(data)
    del pool
    spares.dismiss()  # How many wait at this moment depends on the clock.
    while any(each.name == "spawnsafe-output" or isinstance(each, threading.Timer) for each in threading.enumerate()):
        time.sleep(0.01)
    gc.collect()
    me = psutil.Process()
    descriptors = me.num_handles() if sys.platform == "win32" else me.num_fds()
    return descriptors, len(os.listdir("scratch")), len(me.children()), len(gc.get_objects()), me.memory_info().rss
"""
    with harness.kernel(tmp_path) as kernel:
        kernel.run(harness.ENABLE)
        kernel.run(setup)
        # Nothing is printed in between, since ipykernel opens a socket for a thread's first print.
        output = kernel.run("for figures in [pools(5), pools(100), pools(100)]:\n    print(*figures)", 900)
    before, midway, after = ([int(figure) for figure in line.split()] for line in output.printed.splitlines())
    descriptors, files, processes, _, memory = (last - first for first, last in zip(before, after, strict=True))
    assert descriptors <= 0
    assert files == processes == 0
    # What each pool leaves shows in both halves. What happens once, such as a late import, shows in one.
    objects = [figures[3] for figures in (before, midway, after)]
    assert min(objects[1] - objects[0], objects[2] - objects[1]) < 100
    assert memory < 20_000_000  # One snapshot kept for each pool would be 200 MB.


@posix
def test_a_pool_gives_its_descriptors_back_without_the_collector(tmp_path):
    program = """
        import gc, sched
        unsendable = sched.scheduler(n for n in [])
        def name_it(): return unsendable
        def count_after_a_pool():
            with mp.get_context("spawn").Pool(1) as pool:
                pool.apply(int)
            pool.join()
            del pool
            return len(os.listdir("/dev/fd"))
        gc.disable()
        counts = [count_after_a_pool() for _ in range(3)]
        print(counts[2] - counts[1])
    """
    assert printed(tmp_path, program, enable="preload=False") == ["0"]
