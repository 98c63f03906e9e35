"""Random notebooks print with the reducers what they print under bare fork.

For a long run: SPAWNSAFE_SEEDS=1000 pytest tests/runtime/test_random_notebooks.py
"""

import os

import pytest

from tests import harness, random_notebooks
from tests.runtime import random_modules
from tests.runtime.programs import printed

pytestmark = pytest.mark.skipif(not harness.FORK_IS_SAFE, reason="needs fork")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SPAWNSAFE_SEEDS", "18"))))
@pytest.mark.parametrize("author", [random_notebooks, random_modules], ids=["alone", "with modules"])
def test_no_difference_from_fork(author, seed, tmp_path):
    cells = author.notebook(seed)
    # One `exec` for each cell, as in a kernel, so that nothing can be learned from the cells still to come.
    program = f"""
        sys.modules["__main__"] = main = type(sys)("__main__")
        import linecache
        for number, cell in enumerate({cells!r}):
            linecache.cache[f"<{{number}}>"] = (len(cell), None, cell.splitlines(True), f"<{{number}}>")
            exec(compile(cell, f"<{{number}}>", "exec"), vars(main))
    """
    method = ("spawn", "spawn", "forkserver", "spawn", "spawn", "fork")[seed % 6]
    under_fork = printed(tmp_path / "fork", program, "fork", enable=None)
    assert printed(tmp_path / "ours", program, method) == under_fork, "\n# %%\n".join(cells)
