"""Sets up an environment under .venvs/, runs the benchmarks in it, and prints the table of docs/performance.md."""

import argparse
import compileall
import os
import platform
import sys
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[0] = str(HERE.parent)

from tests.environments import Environment  # noqa: E402

PARTS = ("workers", "comparison", "kernel_start", "live", "static")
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


def table(parts):
    yield "| Work | Target | Result | Figures |"
    yield "| --- | --- | --- | --- |"
    for part in parts:
        for row in import_module(f"benchmarks.{part}").rows():
            yield f"| {row.work} | {row.target} | {row.result}{'' if row.met else ' (**missed**)'} | {row.figures} |"
    yield ""
    yield machine()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"only these of: {', '.join(PARTS)}")
    parser.add_argument("--corpus", type=Path, help="a folder of real notebooks, for the row of the exporter")
    parser.add_argument("--write", action="store_true", help="put the table into docs/performance.md")
    parser.add_argument("--here", action="store_true", help="use this Python, which has what is needed")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if options.corpus and not options.corpus.is_dir():
        parser.error(f"{options.corpus} is not a folder")
    if options.write and options.parts:
        parser.error("--write replaces the whole table, so it takes no PART")
    if not options.here:
        environment = Environment("benchmarks")
        environment.install_requirements(HERE / "requirements.txt")
        return environment.run(str(HERE / "run.py"), "--here", *sys.argv[1:], folder=Path.cwd())
    if options.corpus:
        os.environ["SPAWNSAFE_CORPUS"] = str(options.corpus.resolve())
    compileall.compile_dir(HERE.parent / "jupyter_spawnsafe", quiet=1)  # As pip does, whatever the environment says.
    text = ""
    for line in table(options.parts or PARTS):
        print(line, flush=True)
        text += line + "\n"
    if options.write:
        page = PAGE.read_text("utf-8")
        PAGE.write_text(page[: page.index(START)] + START + text + page[page.index(END) :], "utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
