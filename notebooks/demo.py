"""Checks train.ipynb, exports it, and trains with the script under spawn.

It needs nothing but Python: the package and the CPU build of torch go into .venvs/.
"""

import shutil
import sys
import tempfile
from pathlib import Path

NOTEBOOKS = Path(__file__).resolve().parent
sys.path[0] = str(NOTEBOOKS.parent)

from tests.environments import Environment  # noqa: E402

STEPS = [
    ("What breaks when workers are spawned?", "check train.ipynb", 1),
    ("Write a script that has none of those faults.", "export train.ipynb", 0),
    ("Nothing is left to report.", "check train.py", 0),
    ("Run it under spawn, as macOS and Windows do, with no help from us.", "run --bare --method spawn train.py", 0),
]


def demonstrate(python, folder):
    """`python(*arguments, folder=)` runs an interpreter that has the package, and returns its exit status."""
    shutil.copy(NOTEBOOKS / "train.ipynb", folder)
    for purpose, command, expected in STEPS:
        print(f"\n# {purpose}\n$ jupyter spawnsafe {command}", flush=True)
        status = python("-m", "jupyter_spawnsafe", *command.split(), folder=folder)
        if status != expected:
            sys.exit(f"That ended with exit status {status}, where {expected} was expected.")


def main():
    environment = Environment("default")
    environment.install_torch()
    with tempfile.TemporaryDirectory() as folder:
        demonstrate(environment.run, Path(folder))
        script = shutil.copy(Path(folder, "train.py"), environment.folder.parent)
    print(f"\nThe script trained under spawn. Read it in {script}")


if __name__ == "__main__":
    main()
