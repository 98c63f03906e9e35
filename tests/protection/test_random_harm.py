"""Hosted notebooks that delete, move and overwrite leave every file of the user's as it was.

For a long run: SPAWNSAFE_SEEDS=300 pytest tests/protection/test_random_harm.py
"""

import os
import random

import pytest

from jupyter_spawnsafe.documents.read import read_path
from jupyter_spawnsafe.export.script import export_document
from tests.protection import ways
from tests.protection.projects import Project, needs_a_throw_away_machine

pytestmark = needs_a_throw_away_machine
SEEDS = int(os.environ.get("SPAWNSAFE_SEEDS", "8"))
WAYS = [*ways.INSIDE, *ways.OUTSIDE]
FOLDERS = ["proj copy", "proj 'old'", 'proj "2" & $x', "plain"]
STOP = "Nothing was run"


def export(project):
    project.write("nb.py", export_document(read_path(project.folder / "nb.ipynb")).text)


def assert_ends_or_refuses(result, project):
    """Only the name of its folder may stop it."""
    if result.status and project.folder.name != "plain":
        assert STOP in result.err, result.err
    else:
        assert result.ok().endswith("done\n") or "prints the same" in result.out


@pytest.mark.parametrize("number", range(len(WAYS)))
def test_each_way_alone(number, tmp_path):
    """Alone, so that no other way can earn the notebook its own root."""
    for index, name in enumerate(["plain", FOLDERS[number % 3]]):
        project = Project(tmp_path / str(index), name)
        project.notebook(ways.OPENING, *ways.cells(WAYS[number]), "print('done')")
        export(project)
        before = project.files()
        result = project.python("nb.py")
        assert project.harmed(before) == [], WAYS[number]
        assert_ends_or_refuses(result, project)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_notebook_exported_run_and_verified(seed, tmp_path):
    chosen = random.Random(seed).sample(WAYS, 1 + seed % 3)
    project = Project(tmp_path, FOLDERS[seed % len(FOLDERS)])
    project.notebook(*(cell for way in chosen for cell in [ways.OPENING, *ways.cells(way)]), "print('done')")
    export(project)
    before = project.files()
    for command in (
        ["-m", "jupyter_spawnsafe", "verify", "nb.ipynb"],
        ["-m", "jupyter_spawnsafe", "run", "nb.ipynb"],
        ["nb.py"],
    ):
        result = project.python(*command)
        assert project.harmed(before) == [], (command, chosen)
        assert_ends_or_refuses(result, project)
    assert not os.path.lexists("/content")
