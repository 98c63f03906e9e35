"""`%spawnsafe export PATH`."""

import IPython
import pytest

from tests import harness


def test_the_cell_that_spawn_broke_runs_in_the_script(spawning):
    spawning.run("import multiprocessing as mp", "total = 0", "total += 5", "total += 5")
    spawning.fail("p = mp.Process(target=lambda: print(total))\np.start()\np.join()")
    assert "stands alone" in spawning.run("%spawncheck", "%spawnsafe export 'my $total {total}.py'").printed
    script = spawning.folder / "my $total {total}.py"
    assert harness.run_script(script, hidden=["IPython", "jupyter_spawnsafe"]).ok() == "10\n"
    assert "spawncheck" not in script.read_text("utf-8")


@pytest.mark.skipif(IPython.version_info < (9,), reason="older versions remember only the last error")
def test_failed_cells_count_as_far_as_they_ran(spawning):
    spawning.fail("sizes = [1, 2, 3]\nprint(sum(size))")
    spawning.run("sizes = [1, 2, 3]\nprint(sum(sizes))")
    spawning.fail("scale = 2\n1 / 0\nprint('never')")
    spawning.run("print(scale)")
    assert (
        "cell 3 raised ZeroDivisionError, so the rest of it is left out"
        in spawning.run("%spawnsafe export a.py").stderr
    )
    assert harness.run_script(spawning.folder / "a.py").ok() == "6\n2\n"


def test_it_never_overwrites_edits_unasked(spawning):
    assert "nothing to export" in spawning.kernel.attempt("%spawnsafe export a.py").shown
    spawning.run("print(1)", "%spawnsafe export a.py", "%spawnsafe export a.py")
    script = spawning.folder / "a.py"
    script.write_text("mine")
    assert "--force" in spawning.kernel.attempt("%spawnsafe export a.py").shown
    assert "notebook" in spawning.kernel.attempt("%spawnsafe export a.ipynb --force").shown
    assert script.read_text() == "mine"
    spawning.run("%spawnsafe export a.py --force")
    assert harness.run_script(script).ok() == "1\n"
