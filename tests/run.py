"""Sets up an environment under .venvs/ and runs the tests in it.

python tests/run.py [PYTEST ARGUMENTS]          the default suite
python tests/run.py SUITE [PYTEST ARGUMENTS]    a suite that has an environment of its own
python tests/run.py lint                        ruff, mypy and the direction of imports
"""

import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parent
sys.path[0] = str(TESTS.parent)

from tests.environments import Environment, names_tests  # noqa: E402

SUITES = sorted({file.parent.name for name in ("requirements.txt", "run.py") for file in TESTS.glob(f"*/{name}")})
LINTERS = [
    ["-m", "ruff", "check"],
    ["-m", "ruff", "format", "--check"],
    ["-m", "mypy"],
    ["-c", "from importlinter.cli import lint_imports_command; lint_imports_command()"],
]


def main(arguments):
    first = arguments[0] if arguments else ""
    if first in ("-h", "--help"):
        print(f"{__doc__}\nSuites: {', '.join(SUITES)}")
        return 0
    if first in SUITES:
        return run_suite(TESTS / first, arguments[1:])
    if first.isalpha() and first != "lint" and not Path(first).exists():
        sys.exit(f"There is no suite `{first}`. Choose from: lint, {', '.join(SUITES)}")
    environment = Environment("default")
    environment.install_requirements(TESTS / "requirements.txt")
    if first == "lint":
        return max([environment.run(*linter) for linter in LINTERS])
    return environment.run("-m", "pytest", "-n", "auto", "--maxprocesses", "8", "--dist", "worksteal", *arguments)


def run_suite(folder, arguments):
    if (folder / "run.py").exists():
        return subprocess.call([sys.executable, str(folder / "run.py"), *arguments])
    environment = Environment(folder.name)
    environment.install("pytest", ["pytest", "pytest-xdist", "psutil"])
    environment.install_requirements(folder / "requirements.txt")
    if not names_tests(arguments):
        arguments = [str(folder), *arguments]
    return environment.run("-m", "pytest", *arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
