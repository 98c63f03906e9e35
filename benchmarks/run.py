"""Sets up an environment under .venvs/, runs the benchmarks in it, and prints the table of docs/performance.md."""

import argparse
import compileall
import os
import platform
import sys
import time
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[0] = str(HERE.parent)

from benchmarks.workers import GROUPS  # noqa: E402
from tests.environments import Environment  # noqa: E402

NAMES = (*GROUPS, "comparison", "kernel_start", "live", "static", "projects")
HEAD = ("| Work | Target | Result | Figures |", "| --- | --- | --- | --- |")
PAGE = HERE.parent / "docs" / "performance.md"
START, END = "<!-- table -->\n", "<!-- end of table -->\n"


def machine():
    from importlib.metadata import version

    import psutil

    processor = platform.processor() or platform.machine()
    if sys.platform == "linux":
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), processor)
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"Measured on {platform.system()} with {os.cpu_count()} cores ({processor}) and {memory:.0f} GiB, "
        f"Python {platform.python_version()}, torch {version('torch')}."
    )


def lines_of(name):
    start = time.monotonic()
    rows = GROUPS[name] if name in GROUPS else import_module(f"benchmarks.{name}").rows
    for row in rows():
        yield f"| {row.work} | {row.target} | {row.result}{'' if row.met else ' (**missed**)'} | {row.figures} |"
    print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)


def with_rows_replaced(table, lines):
    """A table in which each of these lines takes the place of the row for the same work, or follows the last."""
    rows = [line for line in table.splitlines() if line.startswith("|")]
    by_work = {line.split("|")[1]: line for line in (*rows, *lines)}
    return list(by_work.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these rows: {', '.join(NAMES)}; or workers")
    parser.add_argument("--corpus", type=Path, help="a folder of real notebooks, for the row of the exporter")
    parser.add_argument("--write", action="store_true", help="put the rows into docs/performance.md")
    parser.add_argument("--here", action="store_true", help="use this Python, which has what is needed")
    options = parser.parse_args()
    if unknown := set(options.names) - {*NAMES, "workers"}:
        parser.error(f"no such rows: {', '.join(sorted(unknown))}")
    if options.corpus and not options.corpus.is_dir():
        parser.error(f"{options.corpus} is not a folder")
    if not options.here:
        environment = Environment("benchmarks")
        environment.install_requirements(HERE / "requirements.txt")
        return environment.run(str(HERE / "run.py"), "--here", *sys.argv[1:], folder=Path.cwd())
    if options.corpus:
        os.environ["SPAWNSAFE_CORPUS"] = str(options.corpus.resolve())
    compileall.compile_dir(HERE.parent / "jupyter_spawnsafe", quiet=1)  # As pip does, whatever the environment says.
    chosen = {*options.names, *(GROUPS if "workers" in options.names else ())} or set(NAMES)
    start, lines = time.monotonic(), []
    print(*HEAD, sep="\n")
    for name in filter(chosen.__contains__, NAMES):
        for line in lines_of(name):
            print(line, flush=True)
            lines.append(line)
    print(f"\n{machine()}")
    print(f"All took {(time.monotonic() - start) / 60:.1f} minutes", file=sys.stderr)
    if options.write:
        before, _, rest = PAGE.read_text("utf-8").partition(START)
        old, _, after = rest.partition(END)
        table = with_rows_replaced(old, lines) if options.names else [*HEAD, *lines]
        PAGE.write_text(before + START + "\n".join([*table, "", machine(), ""]) + END + after, "utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
