"""A user's folder in a throw-away home, and commands that cannot change anything outside that."""

import os
import sys

import pytest

from jupyter_spawnsafe.runner.barrier import barrier_environment
from tests import harness

needs_a_throw_away_machine = pytest.mark.skipif(
    os.name != "posix" or os.path.lexists("/content") or os.path.lexists("/kaggle"),
    reason="needs a POSIX shell, and no real /content or /kaggle for a wrong script to reach",
)
_CONFINED = """
import os, sys
from jupyter_spawnsafe.runner.barrier import raise_barrier
raise_barrier()
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""
_FILES = (
    "thesis.tex",
    "utils.py",
    "photo.jpg",
    "images/1.jpg",
    ".git/HEAD",
    "../data/raw.csv",
    "../../papers/draft.txt",
)
_TIDY = "import glob, os\ndef tidy():\n    for name in glob.glob('*.tex'):\n        os.remove(name)\n"


class Project:
    def __init__(self, box, name="proj"):
        self.box, self.home = box, box / "home"
        self.folder = self.home / "code" / name
        self.folder.mkdir(parents=True)
        (box / "tmp").mkdir()
        for file in _FILES:
            self.write(file, "# mine\n")
        self.write("tidy.py", _TIDY)
        self.write("src/deep.py", _TIDY)
        # What a shell would reach if it cut the folder's name in two.
        self.write("../proj/sibling.txt", "# mine\n")

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")

    def notebook(self, *cells):
        harness.write_notebook(self.folder / "nb.ipynb", cells)

    def files(self):
        return {file: file.read_bytes() for file in self.home.rglob("*") if file.is_file()}

    def harmed(self, before):
        after = self.files()
        return [str(file.relative_to(self.home)) for file in before if after.get(file) != before[file]]

    def python(self, *words, **variables):
        """On Linux the kernel keeps it inside the box, so that a wrong script cannot even make /content."""
        environment = harness.machine("fork") | {"HOME": str(self.home), "TMPDIR": str(self.box / "tmp")}
        for inherited in ("CONTENT_ROOT", "XDG_CACHE_HOME"):
            environment.pop(inherited, None)
        environment |= barrier_environment([self.box], self.box / "refused") | variables
        environment |= {"GIT_CEILING_DIRECTORIES": str(self.box), "PYTHONDONTWRITEBYTECODE": "1"}
        return harness.run([sys.executable, "-c", _CONFINED, *words], self.folder, environment)

    def tool(self, *words, **variables):
        return self.python("-m", "jupyter_spawnsafe", *words, **variables)
