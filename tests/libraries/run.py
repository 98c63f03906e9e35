"""Runs the cases that have a `needs` header, in an environment that has those libraries.

python tests/run.py libraries [PYTEST ARGUMENTS]
"""

import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[0] = str(HERE.parent.parent)

from tests.environments import Environment  # noqa: E402


def main(arguments):
    environment = Environment("libraries")
    environment.install("pytest", ["pytest", "pytest-xdist", "psutil"])
    environment.install_requirements(HERE / "requirements.txt")
    # A library that requirements.txt lacks must fail its cases, not skip them.
    return environment.run("-m", "pytest", "tests/test_cases.py", "-m", "libraries", "--require-needs", *arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
