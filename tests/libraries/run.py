"""Runs the cases that have a `needs` header and the tests of the adapters, in an environment that has those libraries.

python tests/run.py libraries [PYTEST ARGUMENTS]
"""

import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[0] = str(HERE.parent.parent)

from tests.environments import Environment  # noqa: E402

# These hold what the library files say against the real libraries, and skip those that are missing.
PROBES = ["tests/analysis/test_refused.py", "tests/checker/live/test_private_names.py"]
# These hold each adapter against its library, which must be there.
ADAPTERS = ["tests/libraries"]


def main(arguments):
    environment = Environment("libraries")
    environment.install("pytest", ["pytest", "pytest-xdist", "psutil"])
    environment.install_requirements(HERE / "requirements.txt")
    # A library that requirements.txt lacks must fail its cases, not skip them.
    cases = environment.run("-m", "pytest", "tests/test_cases.py", "-m", "libraries", "--require-needs", *arguments)
    if arguments:
        return cases
    return max(cases, environment.run("-m", "pytest", *PROBES, *ADAPTERS))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
