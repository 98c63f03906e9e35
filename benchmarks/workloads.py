"""Measures one workload for one rival, and prints the number: workloads.py WORKLOAD RIVAL.

For the reducers this file is a notebook. For stock spawn it is the script repaired by hand: it has a guard, and
large data goes through an initializer.
"""

import contextlib
import functools
import importlib
import multiprocessing
import os
import pickle
import sys
import time

TASKS = 20_000
SLOW = {"loky": 10, "multiprocess": 10}  # These run a tenth of the tiny tasks, and their time is scaled up.

data = rows = train = validation = everyone = None


def increment(x):
    return x + 1


def keep(value):
    global data
    data = value


def read(index):
    return float(data[index])


def read_all(seconds):
    total = float(data.sum())
    time.sleep(seconds)  # So that each worker takes one task.
    return os.getpid(), total


def count_rows():
    return len(rows)


def call_pickled(function, x):
    return pickle.loads(function)(x)


@contextlib.contextmanager
def workers(rival, count=2, value=None, *, by_hand=False):
    """Yields a `map` that sends one task for each item."""
    options = {"initializer": keep, "initargs": (value,)} if by_hand else {}
    if rival == "cloudpickle":
        options = {"initializer": importlib.import_module, "initargs": ("cloudpickle",)}
    if rival == "loky":
        import loky

        with loky.ProcessPoolExecutor(count, **options) as executor:
            yield lambda function, items: list(executor.map(function, items))
        return
    package = __import__("multiprocess") if rival == "multiprocess" else multiprocessing
    with package.get_context("fork" if rival == "fork" else "spawn").Pool(count, **options) as pool:
        if rival == "recipe":
            import cloudpickle

            yield lambda f, items: pool.starmap(call_pickled, [(cloudpickle.dumps(f), x) for x in items], 1)
        else:
            yield functools.partial(pool.map, chunksize=1)


def timed(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def tiny_tasks(rival, function=increment):
    scale = SLOW.get(rival, 1)
    with workers(rival) as run:
        run(time.sleep, [0.2, 0.2])
        return scale * timed(run, function, range(TASKS // scale))


def lambda_tasks(rival):
    return tiny_tasks(rival, increment if rival in ("stock", "fork") else lambda x: x + 1)


def start(rival):
    with workers(rival) as run:
        run(abs, [1, 2])


def empty_pool(rival):
    return sorted(timed(start, rival) for _ in range(5))[2]


def large_global(rival):
    import numpy

    keep(numpy.ones(100_000_000 // 8))
    resends = rival in ("recipe", "loky")
    tasks = 20 if resends else 1000

    def work():
        with workers(rival, value=data, by_hand=rival in ("stock", "multiprocess")) as run:
            assert run(read, range(tasks)) == [1.0] * tasks

    return timed(work) * 1000 / tasks


def memory(rival, library, megabytes):
    import psutil

    module = __import__(library)
    if library == "torch":
        module.set_num_threads(1)  # A forked child of a process that has used OpenMP hangs.
    keep(module.ones(int(megabytes) * 1_000_000 // 8, dtype=module.float64))
    with workers(rival, 4, data, by_hand=rival == "stock") as run:
        pids = set()
        while len(pids) < 4:
            pids |= {pid for pid, _ in run(read_all, [0.5] * 4)}
        return sum(psutil.Process(pid).memory_full_info().pss for pid in pids) / 1e6


def long_list(rival):
    """What the list adds to a start. A function names it, so it is sent."""
    global rows
    start(rival)
    without = min(timed(start, rival) for _ in range(2))
    rows = [{"id": n, "name": f"row {n}", "score": n / 2} for n in range(500_000)]
    if rival == "dumps":
        return timed(pickle.dumps, rows)
    return timed(start, rival) - without


def wait_for_spares():
    """Stands for the rest of an epoch, in which they import torch."""
    import psutil

    before, spent = None, 0
    while spent != before:
        time.sleep(1)
        before, spent = spent, sum(child.cpu_times().user for child in psutil.Process().children())


def later_epoch(rival, epoch):
    import psutil  # noqa: F401 (A package that is imported between two epochs is compared anew.)
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    method = "fork" if rival == "fork" else "spawn"
    loader = DataLoader(TensorDataset(torch.ones(64, 8)), 8, num_workers=2, multiprocessing_context=method)
    for _ in range(int(epoch) - 1):
        list(loader)
    wait_for_spares()
    start = time.perf_counter()
    batches = iter(loader)
    next(batches)
    return time.perf_counter() - start


def small_slice(rival):
    import numpy

    keep(numpy.ones(1_000_000_000, "u1")[5000:6000])

    def work():
        with workers(rival, value=data, by_hand=rival == "stock") as run:
            assert run(read, range(4)) == [1.0] * 4

    start(rival)
    return sorted(timed(work) for _ in range(5))[2]


def cpu_seconds():
    """Of this process, and of its children that have ended."""
    return sum(os.times()[:4])


def keep_splits(*splits):
    global rows, train, validation
    rows, train, validation = splits


def count_splits(_):
    return len(rows), len(train), len(validation), train[0] is rows[0]


def wait_for_each_other(barrier, initializer=None, *arguments):
    if initializer:
        initializer(*arguments)
    global everyone
    everyone = barrier


def meet_after(function):
    result = function(None)
    everyone.wait()
    return result


def cpu_of_a_pool(rival, function, expected, *by_hand):
    """The CPU time of a pool whose two workers each call a function once, with that of the parent."""
    context = multiprocessing.get_context("fork" if rival == "fork" else "spawn")
    arguments = (context.Barrier(2), *(by_hand if rival == "stock" else ()))
    before = cpu_seconds()
    with context.Pool(2, wait_for_each_other, arguments) as pool:
        assert pool.map(meet_after, [function] * 2, 1) == [expected] * 2
    return cpu_seconds() - before


def splits(rival):
    import helper

    items = [helper.Sample(f"images/{n}.png", n % 10) for n in range(300_000)]
    keep_splits(items, items[:240_000], items[240_000:])
    return cpu_of_a_pool(rival, count_splits, (300_000, 240_000, 60_000, True), keep_splits, rows, train, validation)


def length(_):
    return len(data)


def small_items(rival, kind):
    if kind == "tensors":
        import torch

        keep(list(torch.ones(200_000, 4)))  # Stock spawn cannot send as many separate ones: each takes a descriptor.
    else:
        from pathlib import Path

        keep([Path(f"images/{n % 10}/{n}.png") for n in range(200_000)])
    return cpu_of_a_pool(rival, length, 200_000, keep, data)


def peak_memory(_):
    with open("/proc/self/status") as status:  # `ru_maxrss` starts from the parent's.
        return len(data), next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def large_bytes(rival):
    keep(b"x" * 300_000_000)
    with workers(rival, 1, data, by_hand=rival == "stock") as run:
        ((size, kilobytes),) = run(peak_memory, [None])
    assert size == len(data)
    return kilobytes * 1024 / 1e6


def unread_array(rival, module, *excluded):
    """The megabytes that a pool's start writes, once that module has been imported."""
    import helper
    import psutil

    importlib.import_module(module)
    jupyter_spawnsafe.enable(exclude=excluded, preload=False)
    before = psutil.Process().io_counters().write_chars
    with workers(rival) as run:
        assert run(helper.double, [1, 2]) == [2, 4]
    return (psutil.Process().io_counters().write_chars - before) / 1e6


if __name__ == "__main__":
    workload, rival, *arguments = sys.argv[1:]
    if rival in ("ours", "preload", "cloudpickle"):
        import warnings

        import jupyter_spawnsafe

        warnings.simplefilter("ignore")
        # Elsewhere spares would hide the cost of a start.
        preload = None if workload == "later_epoch" else False
        jupyter_spawnsafe.enable(preload=rival == "preload" or preload)
    print(globals()[workload](rival, *arguments))
