"""The rows of the reducers. Every measurement is a fresh process of workloads.py."""

import multiprocessing
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.rows import Row, interleave

WORKLOADS = Path(__file__).resolve().with_name("workloads.py")
NAMES = {
    "cloudpickle": "ours if workers imported cloudpickle",
    "stock": "stock spawn",
    "dumps": "`pickle.dumps`",
    "preload": "ours with `--preload`",
}
OTHERS = "fork loky multiprocess recipe"
HAS_FORK = "fork" in multiprocessing.get_all_start_methods()


def measure(workload: str, rival: str, *arguments: str) -> float:
    command = [sys.executable, WORKLOADS, workload, rival, *arguments]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=600).stdout)


def compare(workload: str, rivals: str, rounds: int, *arguments: str, once: str = "") -> dict[str, float]:
    """The rivals in `once` are slow and no target speaks of their noise, so they get one round."""

    def run(names: str, rounds: int) -> dict[str, float]:
        present = [name for name in names.split() if HAS_FORK or name != "fork"]
        return interleave({name: partial(measure, workload, name, *arguments) for name in present}, rounds)

    return run(rivals, rounds) | run(once, 1)


def listed(figures: dict[str, float], unit: str = "s") -> str:
    def number(value: float) -> str:
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    scale = 1000 if unit == "ms" else 1
    return ", ".join(f"{NAMES.get(name, name)} {number(value * scale)} {unit}" for name, value in figures.items())


def at_most(work: str, limit: float, base: str, figures: dict[str, float], unit: str = "s") -> Row:
    ratio = figures["ours"] / figures[base]
    return Row(
        work, f"at most {limit}x {NAMES.get(base, base)}", f"{ratio:.2f}x", ratio <= limit, listed(figures, unit)
    )


def tiny_tasks() -> Iterator[Row]:
    figures = compare("tiny_tasks", "ours stock", 7, once=OTHERS)
    yield at_most("20,000 tiny Pool tasks, notebook function", 1.1, "stock", figures)


def lambda_tasks() -> Iterator[Row]:
    figures = compare("lambda_tasks", "ours stock", 7, once="loky multiprocess recipe")
    yield at_most("The same with a lambda (stock spawn: a function)", 1.5, "stock", figures)


def empty_pool() -> Iterator[Row]:
    figures = compare("empty_pool", "ours stock cloudpickle", 25, once=OTHERS)
    yield at_most("Starting an empty pool", 1.3, "stock", figures, "ms")


def large_global() -> Iterator[Row]:
    figures = compare("large_global", "ours stock", 5, once=OTHERS)
    by_hand, recipe = figures["stock"] / figures["ours"], figures["recipe"] / figures["ours"]
    yield Row(
        "1,000 tasks reading a 100 MB global array",
        "faster than the hand repair, and 100x the recipe",
        f"{by_hand:.1f}x and {recipe:.0f}x faster",
        by_hand > 1 and recipe >= 100,
        listed(figures),
    )


def small_slice() -> Iterator[Row]:
    figures = compare("small_slice", "ours stock", 3, once="fork")
    yield at_most("A pool that reads a 1,000-byte slice of a 1 GB array", 1.5, "stock", figures, "ms")


def unread_array() -> Iterator[Row]:
    if sys.platform == "linux":
        unnamed = measure("unread_array", "ours", "large_table")
        excluded = measure("unread_array", "ours", "table_reader", "large_table.TABLE")
        yield Row(
            "Written by a pool's start, with a 200 MB array in a helper module that no worker reads",
            "not the array",
            f"{max(unnamed, excluded):.2f} MB",
            max(unnamed, excluded) < 1,
            f"if no function names it {unnamed:.2f} MB; if one does, with `--exclude` {excluded:.2f} MB",
        )


def memory() -> Iterator[Row]:
    if sys.platform != "linux":  # Only Linux reports PSS.
        return
    for library, kind in (("numpy", "array"), ("torch", "tensor")):
        figures = compare("memory", "ours fork stock", 1, library, "400")
        yield at_most(f"Memory (PSS) of 4 workers reading a 400 MB {kind}", 1.5, "fork", figures, "MB")
    bare = compare("memory", "ours fork", 1, "torch", "0")
    added = {name: figures[name] - bare[name] for name in bare}
    yield at_most("The same, less that of 4 workers with an empty tensor", 1.5, "fork", added, "MB")


def large_bytes() -> Iterator[Row]:
    if sys.platform == "linux":
        figures = compare("large_bytes", "ours stock fork", 1)
        yield at_most("A worker's peak memory for a 300 MB `bytes` global", 1.2, "stock", figures, "MB")


def long_list() -> Iterator[Row]:
    figures = compare("long_list", "ours dumps", 5, once="fork")
    yield at_most("Added to a pool's start by a global list of 500,000 dicts", 2, "dumps", figures, "ms")


def splits() -> Iterator[Row]:
    if sys.platform != "win32":  # Windows does not report the CPU time of children.
        work = "CPU of a pool that reads 300,000 objects of a helper module, and two slices of that list"
        yield at_most(work, 1.5, "stock", compare("splits", "ours stock", 3, once="fork"))


def small_items() -> Iterator[Row]:
    for kind in ("tensors", "paths") if sys.platform != "win32" else ():
        figures = compare("small_items", "ours stock", 3, kind, once="fork")
        yield at_most(f"CPU of a pool that reads a list of 200,000 small {kind}", 1.5, "stock", figures)


def later_epoch() -> Iterator[Row]:
    for epoch, name, rival in (("3", "third", "ours"), ("2", "second", "preload")):
        figures = compare("later_epoch", f"{rival} stock", 3, epoch, once="fork")
        ratio = figures["stock"] / figures[rival]
        work = f"DataLoader with 2 workers, wait for the {name} epoch's first batch"
        yield Row(work, "10x shorter than stock spawn", f"{ratio:.0f}x shorter", ratio >= 10, listed(figures, "ms"))


_IN_ORDER = (
    *(tiny_tasks, lambda_tasks, empty_pool, large_global, small_slice, unread_array, memory, large_bytes),
    *(long_list, splits, small_items, later_epoch),
)
GROUPS = {group.__name__: group for group in _IN_ORDER}
"""What `run.py` can run by name. Each gives a row, or a few that belong together."""
