"""Each program in traps/ must print with the reducers what it prints under bare fork."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests import harness
from tests.runtime import programs

PLATFORMS = {"3.12": sys.version_info >= (3, 12), "posix": sys.platform != "win32"}


def traps():
    """A line `## name [need ...]` starts a program. Its `#>` lines are what it prints under fork."""
    for path in sorted((Path(__file__).parent / "traps").glob("*.txt")):
        _, *pieces = re.split(r"^## (.*)\n", path.read_text("utf-8"), flags=re.M)
        for title, program in zip(pieces[::2], pieces[1::2], strict=True):
            name, *needs = title.split()
            marks = [pytest.mark.torch] if "torch" in needs else []
            yield pytest.param(program, needs, id=f"{path.stem}/{name}", marks=marks)


@pytest.mark.parametrize(("program", "needs"), list(traps()))
def test_prints_what_fork_prints(program, needs, tmp_path, request):
    for need in needs:
        if not (PLATFORMS[need] if need in PLATFORMS else find_spec(need)):
            pytest.skip(f"needs {need}")
    expected = re.findall(r"^#> ?(.*)", program, flags=re.M)
    assert expected
    if harness.FORK_IS_SAFE:
        assert programs.printed(tmp_path / "bare", program, "fork", enable=None) == expected
    every = harness.FORK_IS_SAFE and request.config.getoption("--every-variant")
    for method in ("spawn", "forkserver", "fork") if every else ("spawn",):
        result = programs.run(tmp_path / method, program, method)
        assert result.ok().splitlines() == expected, result.err
        assert "SpawnSafeWarning" not in result.err
