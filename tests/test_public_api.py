"""The package's public surface."""

import sys

import pytest

from tests import harness


def python(code, folder):
    return harness.run([sys.executable, "-c", code], folder).ok()


def test_importing_it_imports_nothing_else(tmp_path):
    code = (
        "import sys, __future__; before = set(sys.modules); import jupyter_spawnsafe; print(set(sys.modules) - before)"
    )
    assert python(code, tmp_path) == "{'jupyter_spawnsafe'}\n"


@pytest.mark.parametrize("first", ["import jupyter_spawnsafe.checker.render", "from jupyter_spawnsafe import *"])
def test_check_is_callable_whichever_is_imported_first(first, tmp_path):
    code = f"""{first}
import sys, jupyter_spawnsafe
import jupyter_spawnsafe.checker.finding as finding
from jupyter_spawnsafe import check
report = check([lambda: 0])
heavy = {{'torch', 'IPython'}} & set(sys.modules)
print(type(report[0]) is finding.Finding, report.ok, jupyter_spawnsafe.check(1).ok, heavy)
"""
    assert python(code, tmp_path) == "True False True set()\n"


def test_in_a_script_top_level_definitions_are_fine_and_lambdas_are_placed(tmp_path):
    script = tmp_path / "job.py"
    script.write_text("from jupyter_spawnsafe import check\ndef f(): pass\nsteps = [f, lambda: 0]\nprint(check(steps))")
    printed = harness.run_script(script).ok()
    assert "job.py:3:13: unpicklable-lambda" in printed and printed.endswith("Found 1 error in `steps`.\n")
