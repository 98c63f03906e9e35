"""Notebooks that tempt a wrong script or a wrong finding. They are cases too, run here without kernels."""

from dataclasses import asdict
from pathlib import Path

import pytest

from jupyter_spawnsafe.checker.static import check_document
from tests import harness
from tests.export.scripts import document, export, printed
from tests.test_cases import judge, marks

TRAPS = harness.cases(Path(__file__).parent / "traps")


@pytest.mark.parametrize("trap", [pytest.param(trap, id=trap.path.stem, marks=marks(trap)) for trap in TRAPS])
def test_the_script_prints_what_fork_printed(trap, tmp_path):
    script = export(*trap.cells)
    assert script.standalone or "standalone" not in trap.header, script.warnings
    assert printed(script, tmp_path) == trap.expected, script.text


@pytest.mark.parametrize("trap", TRAPS, ids=lambda trap: trap.path.stem)
def test_the_culprits_are_exact(trap):
    findings = [asdict(finding) for finding in check_document(document(trap.cells))]
    judge(trap, findings, range(1, len(trap.cells) + 1))
