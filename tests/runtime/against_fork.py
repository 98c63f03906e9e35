"""Runs a program under fork without the reducers, and under another method with them, and compares."""

import textwrap
from pathlib import Path

from tests.runtime import programs

HELPERS = '''
def _show_all(checks):
    return [f"{name}: {check()!r}" for name, check in checks.items()]

def show(**checks):
    """Print what each function returns in one new worker, whose arguments they are."""
    print(*give(_show_all, checks), sep="\\n")

def refusal(obj):
    """The error with which the parent refuses an argument."""
    return failure(mp.Process(target=id, args=(obj,)).start)
'''


def run(folder: Path, program: str, method: str = "spawn", enable: str | None = ""):
    return programs.run(folder, HELPERS + textwrap.dedent(program), method, enable)


def printed(folder: Path, program: str, method: str = "spawn") -> list[str]:
    return run(folder, program, method).ok().splitlines()


def assert_same(folder: Path, program: str, method: str = "spawn", *, warning: str = "") -> list[str]:
    """The reducers must give no warning but `warning`. Returns the lines that both printed."""
    expected = run(folder / "fork", program, "fork", None).ok().splitlines()
    result = run(folder / method, program, method)
    assert expected
    lines = result.ok().splitlines()
    assert lines == expected, [pair for pair in zip(lines, expected, strict=False) if pair[0] != pair[1]] or lines
    warnings = [line for line in result.err.splitlines() if "SpawnSafeWarning" in line]
    assert [line for line in warnings if not warning or warning not in line] == [], warnings
    assert bool(warnings) == bool(warning)
    return expected
