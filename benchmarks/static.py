"""The rows of `check` and of the exporter. SPAWNSAFE_CORPUS may name a folder of real notebooks."""

import ast
import compileall
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from benchmarks.rows import Row, interleave
from tests import harness

TYPICAL = harness.ROOT / "notebooks" / "train.ipynb"
USUAL_LINES = 300
STAGES = {
    "translate": "translation",
    "analyse": "analysis",
    "plan_standalone": "planning",
    "plan_with_reducers": "planning",
    "emit": "writing",
}

# In a process of its own, after a small notebook has paid for the imports.
MEASURE = """
import contextlib, io, sys, time, psutil
from jupyter_spawnsafe.frontends.cli import main

command, small, large = sys.argv[1:]

def work(path):
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        status = main([command, path, *["--strategy", "hoist", "-o", "-"] * (command == "export")])
    return shown.getvalue().count(": unpicklable-lambda: ") if command == "check" else int(status == 0)

work(small)
resident, start = psutil.Process().memory_info().rss, time.process_time()
done = work(large)
print(time.process_time() - start, resident, done)
"""


def rows() -> Iterator[Row]:
    compileall.compile_dir(harness.ROOT / "jupyter_spawnsafe", quiet=2)  # As pip has done for nbconvert.
    with tempfile.TemporaryDirectory() as folder:
        yield start_up()
        yield export_cost(Path(folder))
        yield growth(Path(folder))


def start_up() -> Row:
    def whole_process(expected_status: int, *arguments: str) -> float:
        start = time.perf_counter()
        ended = subprocess.run([sys.executable, "-m", *arguments, str(TYPICAL)], capture_output=True)
        assert ended.returncode == expected_status and ended.stdout, ended.stderr
        return time.perf_counter() - start

    rivals = {
        "ours": lambda: whole_process(1, "jupyter_spawnsafe", "check"),
        "nbconvert": lambda: whole_process(0, "nbconvert", "--to", "python", "--stdout"),
    }
    seconds = interleave(rivals, rounds=7)
    ratio = seconds["ours"] / seconds["nbconvert"]
    return Row(
        "`check` on one typical notebook, whole process",
        "at most a third of `nbconvert --to python`",
        f"{ratio:.2f}x",
        ratio <= 1 / 3,
        ", ".join(f"{name} {value:.2f} s" for name, value in seconds.items()),
    )


def export_cost(folder: Path) -> Row:
    import nbconvert

    if corpus := os.environ.get("SPAWNSAFE_CORPUS"):
        paths, kind = sorted(Path(corpus).rglob("*.ipynb")), "real notebooks"
    else:
        cases = [case for case in harness.cases() if "modes" not in case.header]
        paths = [harness.write_notebook(folder / f"{n}.ipynb", case.cells) for n, case in enumerate(cases)]
        kind = "test cases (no corpus was given)"
    exporters = [nbconvert.get_exporter(name)() for name in ("spawnsafe", "python")]

    def cpu_seconds(exporter: nbconvert.Exporter, path: Path) -> float | None:
        exporter.log.disabled = True
        start = time.process_time()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                exporter.from_filename(str(path))
        except Exception:  # Another language, or a fault of the schema that stops nbconvert's own exporter.
            return None
        return time.process_time() - start

    for exporter in exporters:
        cpu_seconds(exporter, TYPICAL)
    with timed_stages() as stages:
        pairs = [[cpu_seconds(exporter, path) for exporter in exporters] for path in paths]
    ours, theirs = (median(column) for column in zip(*(pair for pair in pairs if None not in pair), strict=True))
    exported = [pair[0] for pair in pairs if pair[0] is not None]
    shares = ", ".join(f"{stage} {seconds / sum(exported):.0%}" for stage, seconds in stages.items())
    return Row(
        f"Export of {len(exported):,} {kind}, CPU a notebook",
        "median at most that of nbconvert's `python` exporter, none over 2 s",
        f"{ours / theirs:.2f}x, slowest {max(exported):.2f} s",
        ours <= theirs and max(exported) <= 2,
        f"ours {ours * 1e3:.0f} ms, nbconvert {theirs * 1e3:.0f} ms; of all our time, {shares}",
    )


@contextlib.contextmanager
def timed_stages() -> Iterator[dict[str, float]]:
    """The CPU seconds of each stage, over all exports in the block."""
    from jupyter_spawnsafe.export import script
    from jupyter_spawnsafe.objects.patching import Patches

    seconds = dict.fromkeys(STAGES.values(), 0.0)

    def timed(stage: str, stock: Callable[..., object], *args: object, **keywords: object) -> object:
        start = time.process_time()
        try:
            return stock(*args, **keywords)
        finally:
            seconds[stage] += time.process_time() - start

    patches = Patches()
    for function, stage in STAGES.items():
        patches.wrap(script, function, partial(timed, stage))
    try:
        yield seconds
    finally:
        patches.undo()


def growth(folder: Path) -> Row:
    sizes = {factor: long_notebook(folder / f"x{factor}.ipynb", factor * USUAL_LINES) for factor in (10, 100)}

    def measure(command: str, factor: int) -> tuple[float, float]:
        """CPU seconds, and the MB by which resident memory peaked above its start."""
        arguments = [command, str(TYPICAL), str(folder / f"x{factor}.ipynb")]
        process, peak = psutil.Popen([sys.executable, "-c", MEASURE, *arguments], stdout=subprocess.PIPE), 0
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        seconds, resident, done = map(float, process.communicate()[0].split())
        # An analysis that gave up would be fast for the wrong reason.
        assert done == (sizes[factor] if command == "check" else 1), f"{command} fell short at {factor}x"
        return seconds, (peak - resident) / 2**20

    ratios, figures = [], []
    for command in ("check", "export"):
        before, long, after = (measure(command, factor) for factor in (10, 100, 10))
        for unit, first, large, last in zip(("s", "MB"), before, long, after, strict=True):
            small = (first + last) / 2
            ratios.append(large / sizes[100] / (small / sizes[10]))
            figures.append(f"{command} {small:.1f} and {large:.1f} {unit}")
    return Row(
        "`check` and export on 3,000 lines and on 30,000",
        "time and memory grow linearly, within 20%",
        f"cost of a line {min(ratios):.2f}x to {max(ratios):.2f}x",
        max(ratios) <= 1.2,
        ", ".join(figures),
    )


def long_notebook(path: Path, lines: int) -> int:
    """Write the training notebook again and again, with new names each time. Returns the number of copies."""
    cells = ["".join(c["source"]) for c in json.loads(TYPICAL.read_text("utf-8"))["cells"] if c["cell_type"] == "code"]
    _, imports, *work = cells
    statements = ast.parse("\n".join(work)).body
    names = {node.name for node in statements if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    targets = [target for node in statements if isinstance(node, ast.Assign) for target in node.targets]
    names |= {node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)}
    own_name = re.compile(rf"(?<![.\w])({'|'.join(names)})\b")
    copies = round(lines / sum(cell.count("\n") + 1 for cell in work))
    harness.write_notebook(path, [imports, *(own_name.sub(rf"\1_{n}", cell) for n in range(copies) for cell in work)])
    return copies
