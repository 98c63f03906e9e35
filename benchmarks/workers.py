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


def rows() -> Iterator[Row]:
    others = "fork loky multiprocess recipe"
    tiny = compare("tiny_tasks", "ours stock", 7, once=others)
    yield at_most("20,000 tiny Pool tasks, notebook function", 1.1, "stock", tiny)
    lambdas = compare("lambda_tasks", "ours stock", 5, once="loky multiprocess recipe")
    yield at_most("The same with a lambda (stock spawn: a function)", 1.5, "stock", lambdas)
    yield at_most(
        "Starting an empty pool", 1.3, "stock", compare("empty_pool", "ours stock cloudpickle", 7, once=others), "ms"
    )

    large = compare("large_global", "ours stock", 5, once=others)
    by_hand, recipe = large["stock"] / large["ours"], large["recipe"] / large["ours"]
    yield Row(
        "1,000 tasks reading a 100 MB global array",
        "faster than the hand repair, and 100x the recipe",
        f"{by_hand:.1f}x and {recipe:.0f}x faster",
        by_hand > 1 and recipe >= 100,
        listed(large),
    )

    if sys.platform == "linux":  # Only Linux reports PSS.
        for library, kind in (("numpy", "array"), ("torch", "tensor")):
            memory = compare("memory", "ours fork stock", 1, library, "400")
            yield at_most(f"Memory (PSS) of 4 workers reading a 400 MB {kind}", 1.5, "fork", memory, "MB")
        bare = compare("memory", "ours fork", 1, "torch", "0")
        added = {name: memory[name] - bare[name] for name in bare}
        yield at_most("The same, less that of 4 workers with an empty tensor", 1.5, "fork", added, "MB")

    listing = compare("long_list", "ours dumps", 5, once="fork")
    yield at_most("Added to a pool's start by a global list of 500,000 dicts", 2, "dumps", listing, "ms")

    epoch = compare("later_epoch", "preload stock", 3, once="ours fork")
    ratio = epoch["stock"] / epoch["preload"]
    work = "DataLoader with 2 workers, wait for a later epoch's first batch"
    yield Row(work, "10x shorter than stock spawn", f"{ratio:.0f}x shorter", ratio >= 10, listed(epoch, "ms"))
