"""What `fix` makes of each kind of fault. A repaired project prints under stock spawn what it printed under fork."""

import pytest

from tests import harness
from tests.fixer.projects import projects

PROJECTS = list(projects("repairs.txt"))
REPAIRED = {project.name: project for project in PROJECTS if not project.stays}
LEFT = {project.name: project for project in PROJECTS if project.stays}


def texts(folder):
    return {file.name: file.read_text("utf-8") for file in folder.glob("*.py")}


@pytest.mark.parametrize("project", REPAIRED.values(), ids=REPAIRED)
def test_the_patch(project, cli, tmp_path):
    project.write(tmp_path)
    cli("fix", ".").ok()
    assert texts(tmp_path) == project.files | project.fixed
    cli("fix", ".").ok()
    assert texts(tmp_path) == project.files | project.fixed


@pytest.mark.skipif("fork" not in harness.METHODS, reason="needs fork")
@pytest.mark.parametrize("project", REPAIRED.values(), ids=REPAIRED)
def test_the_result(project, cli, tmp_path):
    project.write(tmp_path)
    forked = harness.run_script(tmp_path / "main.py", "fork").ok()
    assert harness.run_script(tmp_path / "main.py", "spawn").status != 0
    cli("fix", ".").ok()
    assert harness.run_script(tmp_path / "main.py", "spawn", hidden=["jupyter_spawnsafe"]).ok() == forked


@pytest.mark.parametrize("project", LEFT.values(), ids=LEFT)
def test_what_cannot_be_proved_stays_with_its_reason(project, cli, tmp_path):
    project.write(tmp_path)
    result = cli("fix", ".")
    assert result.status == 1
    assert project.stays in result.out and "By hand: " in result.out
    assert texts(tmp_path) == project.files
