"""Sets up another platform under .venvs/ and runs the tests there.

python tests/run.py platforms PLATFORM [--core] [PYTEST ARGUMENTS]

PLATFORM is 3.10 to 3.14, colab, or windows (under Wine). `core` stands for 3.14 and colab with --core, and `workflow`
checks the GitHub Actions workflow with actionlint.
"""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[0] = str(HERE.parent.parent)

from tests.environments import ROOT, Environment, names_tests  # noqa: E402
from tests.platforms import programs, wine  # noqa: E402

VERSIONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
COLAB_VERSION = "3.13"
CASES = "tests/test_cases.py"
CORE_VARIANTS = "not (spawn-preload or fork-plain or spawn-hoist or spawn-cloudpickle or forkserver-auto)"
# These need torch.
LEFT_OUT = ["tests/manual/test_pages.py", "tests/test_notebooks.py"]


def main(arguments):
    platform, *rest = arguments or [""]
    if platform == "core":
        return max([main([name, "--core", *rest]) for name in ("3.14", "colab")])
    if platform == "workflow":
        return subprocess.call([programs.actionlint()], cwd=ROOT)
    if platform == "windows":
        return wine.run_tests(selection(rest, "not torch and not posix", usual_tests(rest)))
    if platform not in (*VERSIONS, "colab"):
        print(__doc__)
        asked_for_help = platform in ("-h", "--help")
        return 0 if asked_for_help else 2
    version = COLAB_VERSION if platform == "colab" else platform
    if version != "{}.{}".format(*sys.version_info):
        return subprocess.call([programs.python(version), __file__, *arguments])
    return run_here(platform, rest)


def run_here(platform, arguments):
    pins = HERE / "colab.txt"
    if platform == "colab":
        # As a URL, because pip splits the value at spaces.
        os.environ["PIP_CONSTRAINT"] = pins.as_uri()
    environment = Environment(f"platform-{platform}")
    environment.install("pytest", ["pytest", "pytest-xdist", "psutil"])
    if "--core" not in arguments:
        environment.install_requirements(HERE / "requirements.txt")
    tests = usual_tests(arguments)
    if platform == "colab":
        environment.install_requirements(pins)
        del os.environ["PIP_CONSTRAINT"]
        tests.append("tests/platforms/test_colab_pins.py")
        arguments = ["-p", "tests.platforms.old_ipython", *arguments]
    workers = ["-n", "auto", "--maxprocesses", "8", "--dist", "worksteal"]
    return environment.run("-m", "pytest", *workers, *selection(arguments, "not torch", tests))


def usual_tests(arguments):
    if "--core" in arguments:
        return [CASES]
    return ["tests", *(f"--ignore={path}" for path in LEFT_OUT)]


def selection(arguments, marks, tests):
    """pytest's arguments. Tests that are named take the place of the usual ones."""
    if "--core" in arguments:
        marks += " and core"
        arguments = ["-k", CORE_VARIANTS, *arguments]
        arguments.remove("--core")
    if names_tests(arguments):
        tests = []
    return ["-m", marks, *tests, *arguments]


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
