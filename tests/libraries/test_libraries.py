"""The rows of the worker API table against the real libraries. Each case is compared with its own run under fork."""

import functools
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests import harness

CASES = {case.path.stem: case for case in harness.cases(Path(__file__).parent / "cases")}
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

pytestmark = pytest.mark.skipif("fork" not in harness.METHODS, reason="fork gives the expected output")


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


@dataclass(frozen=True)
class Forked:
    printed: str
    findings: list[dict]


@functools.cache
def under_fork(name):
    # No kernel can run `ddp_spawn`. `ddp_notebook` is the same strategy with fork.
    cells = [cell.replace('"ddp_spawn"', '"ddp_notebook"') for cell in CASES[name].code]
    with tempfile.TemporaryDirectory() as folder, harness.kernel(Path(folder), env=machine("fork")) as kernel:
        printed = "".join(kernel.run(cell).printed for cell in cells)
        if cells != CASES[name].code:
            assert kernel.attempt(CASES[name].code[-1]).error
        report = kernel.run("%load_ext jupyter_spawnsafe\n%spawncheck --format json").printed
    assert printed.strip()
    return Forked(harness.tidy(printed), json.loads(report)["findings"])


def machine(method, **options):
    return harness.machine(method, **options) | OFFLINE


def under_spawn(cells, folder):
    """What the cells print, and the error that stops them."""
    printed = ""
    with harness.kernel(folder, env=machine("spawn")) as kernel:
        for cell in cells:
            output = kernel.attempt(cell)
            printed += output.printed
            if output.error:
                break
    return harness.tidy(printed), output.error and f"{output.error}\n{output.traceback}"


def checked(case, folder):
    notebook = harness.write_notebook(folder / "case.ipynb", case.cells)
    return json.loads(harness.spawnsafe("check", "--format", "json", notebook, folder=folder).out)["findings"]


def culprits(findings):
    return sorted((f["cell"], f["line"]) for f in findings if f["rule"].startswith("unpicklable-"))


def test_the_static_check_names_the_culprits(case, tmp_path):
    assert culprits(checked(case, tmp_path)) == sorted(case.culprits)


def test_the_magic_names_the_culprits_with_a_live_path(case):
    findings = under_fork(case.path.stem).findings
    assert culprits(findings) == sorted(case.culprits)
    if path := case.header.get("path"):
        assert any(path in finding["route"] for finding in findings), findings


def test_what_is_reported_fails_and_what_is_passed_runs(case, tmp_path):
    severities = {finding["severity"] for finding in checked(case, tmp_path) if finding["breaks"] != "script"}
    printed, error = under_spawn(case.code, tmp_path)
    if case.header["expect"] == "safe":
        assert "error" not in severities
        assert (printed, error) == (under_fork(case.path.stem).printed, "")
    else:
        assert case.header["names"] in error
        assert severities or case.header.get("breaks") == "script"


def test_the_reducers_give_what_fork_gives(case, tmp_path):
    if "live" in case.header.get("skip", ""):
        pytest.skip("Lightning refuses to spawn from a kernel")
    assert under_spawn([harness.ENABLE, *case.code], tmp_path) == (under_fork(case.path.stem).printed, "")


def test_the_export_gives_what_fork_gives(case, tmp_path):
    notebook = harness.write_notebook(tmp_path / "case.ipynb", case.cells)
    harness.run([sys.executable, "-m", "nbconvert", "--to", "spawnsafe", notebook], tmp_path).ok()
    notebook.unlink()
    hidden = ["jupyter_spawnsafe"] * ("standalone" in case.header)
    result = harness.run([sys.executable, "case.py"], tmp_path, machine("spawn", hidden=hidden))
    assert harness.tidy(result.ok()) == under_fork(case.path.stem).printed
