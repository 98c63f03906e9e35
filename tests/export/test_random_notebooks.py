"""Random notebooks print as exported scripts under spawn what they print under bare fork.

For a long run: SPAWNSAFE_SEEDS=1000 pytest tests/export/test_random_notebooks.py
"""

import os

import pytest

from tests import harness
from tests.export.scripts import export, printed
from tests.random_notebooks import notebook

pytestmark = pytest.mark.skipif(not harness.FORK_IS_SAFE, reason="needs fork")
SEEDS = int(os.environ.get("SPAWNSAFE_SEEDS", "18"))


def compare(seed, folder):
    cells = notebook(seed)
    (folder / "flat.py").write_text("\n".join(cells), "utf-8")
    expected = harness.tidy(harness.run_script(folder / "flat.py", "fork").ok())
    script = export(*cells)
    method = "forkserver" if seed % 4 == 0 else "spawn"
    assert printed(script, folder, method) == expected, script.text


@pytest.mark.parametrize("seed", range(SEEDS // 3))
def test_any_notebook(seed, tmp_path):
    compare(seed, tmp_path)


@pytest.mark.parametrize("index", range(SEEDS))
def test_a_notebook_that_exports_standalone(index, tmp_path):
    """Most random notebooks need the reducers. The few that do not are where the exporter can go wrong."""
    seeds = range(1000 * (index + 1), 1000 * (index + 2))
    standalone_seeds = (seed for seed in seeds if export(*notebook(seed)).standalone)
    compare(next(standalone_seeds), tmp_path)
