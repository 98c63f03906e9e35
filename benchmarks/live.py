"""The row of `%spawncheck`, in a real kernel whose DataLoader holds a 1 GB tensor and a million-item list."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rows import Row, interleave
from tests import harness

ITEMS = {
    "tuples": '(f"images/{n}.png", n % 10)',
    "dicts": '{"path": f"images/{n}.png", "tags": [n, n % 10]}',
    "instances": 'Sample(f"images/{n}.png", n % 10)',
}
NOTEBOOK = """
import pickle, sys, time
import psutil, torch

class Sample:
    def __init__(self, path, label):
        self.path, self.label = path, label

class Data(torch.utils.data.Dataset):
    def __init__(self, pixels, items):
        self.pixels, self.items = pixels, items

def peak():
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

pixels, items = torch.ones(2**28), [ITEM for n in range(1_000_000)]
items.append(lambda: None)
loader = torch.utils.data.DataLoader(Data(pixels, items), num_workers=2)
"""


def rows() -> Iterator[Row]:
    measured = {shape: measure(item) for shape, item in ITEMS.items()}
    slowest = max(max(seconds["first"], seconds["ours"]) / seconds["pickle"] for seconds, _ in measured.values())
    growth = max(growth for _, growth in measured.values())
    yield Row(
        "`%spawncheck` in a kernel that holds a 1 GB tensor and a million-item list",
        "faster than one `pickle.dumps` of them, peak memory up by at most 5%",
        f"{slowest:.2f}x, memory up {growth:.1%}",
        slowest < 1 and growth <= 0.05,
        "; ".join(
            "{}: ours {ours:.2f} s (first run {first:.2f} s), pickle {pickle:.2f} s".format(shape, **seconds)
            for shape, (seconds, _) in measured.items()
        ),
    )


def measure(item: str) -> tuple[dict[str, float], float]:
    with tempfile.TemporaryDirectory() as folder, harness.kernel(Path(folder)) as kernel:

        def timed(code: str) -> tuple[float, str]:
            printed = kernel.run(f"start = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)").printed
            output, _, seconds = printed.strip().rpartition("\n")
            return float(seconds), output

        def check() -> float:
            seconds, report = timed("%spawncheck --format json")
            # Only a walk to the end of the list can give this path.
            assert any("items[1000000]" in finding["route"] for finding in json.loads(report)["findings"])
            return seconds

        kernel.run(NOTEBOOK.replace("ITEM", item) + "%load_ext jupyter_spawnsafe")
        before = int(kernel.run("print(peak())").printed)
        first = check()
        growth = int(kernel.run("print(peak())").printed) / before - 1
        rivals = {"ours": check, "pickle": lambda: timed("size = len(pickle.dumps((pixels, items[:-1])))")[0]}
        return interleave(rivals, rounds=3) | {"first": first}, growth
