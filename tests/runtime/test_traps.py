"""Each program in traps/ must print with the reducers what it prints under bare fork, which is the oracle."""

import re
import sys
from pathlib import Path

import pytest

from tests import harness
from tests.runtime import programs

pytestmark = pytest.mark.skipif("fork" not in harness.METHODS or sys.platform == "darwin", reason="needs fork")


def traps():
    """A line `## name [package ...]` starts a program that needs those packages."""
    for path in sorted((Path(__file__).parent / "traps").glob("*.txt")):
        _, *pieces = re.split(r"^## (.*)\n", path.read_text("utf-8"), flags=re.M)
        for title, program in zip(pieces[::2], pieces[1::2], strict=True):
            name, *needs = title.split()
            marks = [pytest.mark.torch] if "torch" in needs else []
            yield pytest.param(program, needs, id=f"{path.stem}/{name}", marks=marks)


@pytest.mark.parametrize(("program", "needs"), list(traps()))
def test_prints_what_fork_prints(program, needs, tmp_path, request):
    from importlib.util import find_spec

    for need in needs:
        if (need == "3.12" and sys.version_info < (3, 12)) or (need != "3.12" and not find_spec(need)):
            pytest.skip(f"needs {need}")
    expected = programs.printed(tmp_path / "bare", program, "fork", enable=None)
    assert expected
    every = request.config.getoption("--every-variant")
    for method in ("spawn", "forkserver", "fork") if every else ("spawn",):
        result = programs.run(tmp_path / method, program, method)
        assert result.ok().splitlines() == expected, result.err
        assert "SpawnSafeWarning" not in result.err
