"""Sets up another platform under .venvs/ and runs the tests there.

python tests/run.py platforms PLATFORM [--core] [PYTEST ARGUMENTS]

3.10 to 3.15  that Python
colab         Colab's versions of our dependencies
oldest        the oldest Python, dependencies, torch, NumPy and pandas that we support
mac           a Mac's habits, as far as Linux can show them
windows       Windows' own CPython, under Wine
core          3.15 and colab with --core, as in CI
workflow      actionlint on the GitHub Actions workflow
"""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[0] = str(HERE.parent.parent)

from tests.environments import ROOT, Environment, names_tests  # noqa: E402
from tests.platforms import programs, wine  # noqa: E402
from tests.platforms.pins import read_pins  # noqa: E402


@dataclass(frozen=True)
class Platform:
    python: str | None = None
    """Its version. None stands for the one that was started."""
    pins: Path | None = None
    has_torch: bool = False
    plugin: str | None = None
    own_tests: tuple[str, ...] = ()


PLATFORMS = {
    **{version: Platform(version) for version in ("3.10", "3.11", "3.12", "3.13", "3.14")},
    "3.15": Platform("3.15", own_tests=("test_python315.py",)),
    "colab": Platform("3.13", HERE / "colab.txt", plugin="old_ipython", own_tests=("test_pins.py",)),
    "oldest": Platform("3.10", HERE / "oldest.txt", has_torch=True, own_tests=("test_pins.py",)),
    "mac": Platform(has_torch=True, plugin="mac", own_tests=("test_mac.py",)),
}
CORE_PLATFORMS = ("3.15", "colab")
CASES = "tests/test_cases.py"
CORE_VARIANTS = "not (spawn-preload or fork-plain or spawn-hoist or spawn-cloudpickle or forkserver-auto)"
# The manual shows what the default environment prints.
LEFT_OUT = ["tests/manual/test_pages.py"]


def main(arguments):
    name, *rest = arguments or [""]
    if name == "core":
        return max([main([each, "--core", *rest]) for each in CORE_PLATFORMS])
    if name == "workflow":
        return subprocess.call([programs.actionlint()], cwd=ROOT)
    if name == "windows":
        return wine.run_tests(selection(rest, ["not posix"]))
    if name not in PLATFORMS:
        print(__doc__)
        asked_for_help = name in ("-h", "--help")
        return 0 if asked_for_help else 2
    platform = PLATFORMS[name]
    if platform.python not in (None, "{}.{}".format(*sys.version_info)):
        return subprocess.call([programs.python(platform.python), __file__, *arguments])
    return run_here(name, platform, rest)


def run_here(name, platform, arguments):
    environment = prepare(name, platform, is_core="--core" in arguments)
    options = ["-n", "auto", "--maxprocesses", "8", "--dist", "worksteal"]
    if platform.plugin:
        options += ["-p", f"tests.platforms.{platform.plugin}"]
    if platform.pins:
        os.environ["SPAWNSAFE_TEST_PINS"] = str(platform.pins)
    marks = [] if platform.has_torch else ["not torch"]
    own_tests = [f"tests/platforms/{file}" for file in platform.own_tests]
    return environment.run("-m", "pytest", *options, *selection(arguments, marks, own_tests))


def prepare(name, platform, *, is_core):
    environment = Environment(f"platform-{name}", platform.pins)
    environment.install("pytest", ["pytest", "pytest-xdist", "psutil"])
    pins = read_pins(platform.pins) if platform.pins else {}
    if "torch" in pins:
        environment.install_torch(pins["torch"], or_any=False)
    elif platform.has_torch:
        environment.install_torch()
    if platform.has_torch or not is_core:
        environment.install_requirements(HERE / "requirements.txt")
    if platform.pins:
        environment.install_requirements(platform.pins)
    return environment


def selection(arguments, marks, own_tests=()):
    """pytest's arguments. Tests that are named take the place of the usual ones."""
    others = {file.relative_to(ROOT).as_posix() for file in HERE.glob("test_*.py")} - set(own_tests)
    tests = ["tests", *(f"--ignore={path}" for path in [*LEFT_OUT, *sorted(others)]), *own_tests]
    if "--core" in arguments:
        tests = [CASES, *own_tests]
        marks = [*marks, "core"]
        arguments = ["-k", CORE_VARIANTS, *arguments]
        arguments.remove("--core")
    if names_tests(arguments):
        tests = []
    return ["-m", " and ".join(marks), *tests, *arguments]


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
