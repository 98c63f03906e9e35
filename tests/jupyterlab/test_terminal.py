"""In terminal IPython, on a real pseudo-terminal."""

import sys

import pytest

from tests import harness

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


def test_the_magics_in_a_terminal(tmp_path):
    import pexpect

    # As the manual says to load the extension in every kernel.
    profile = tmp_path / "profile_default"
    profile.mkdir()
    (profile / "ipython_config.py").write_text('c.InteractiveShellApp.extensions.append("jupyter_spawnsafe")')
    env = harness.machine("spawn") | {"IPYTHONDIR": str(tmp_path), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    env.pop("NO_COLOR", None)
    options = {"cwd": tmp_path, "env": env, "encoding": "utf-8", "timeout": harness.SECONDS, "dimensions": (50, 200)}
    with pexpect.spawn(sys.executable, ["-m", "IPython"], **options) as terminal:

        def enter(keys, expected=None):
            terminal.expect_exact("\x1b[?2004h")  # The prompt is ready.
            for part in keys.split("\t")[:-1]:
                terminal.send(part + "\t")
                terminal.expect_exact("eck")
            terminal.send(keys.split("\t")[-1] + "\r")
            if expected:
                terminal.expect_exact(expected)

        enter("import multiprocessing as mp")
        enter("job = mp.Process(target=lambda: print(6 * 7, 'from a worker'))")
        enter("%spawnch\t", "cell 2:1:25\x1b[0m: \x1b[1;31munpicklable-lambda")
        enter("%spawnsafe on")
        enter("job.start(); job.join()", "42 from a worker")
        enter("%spawnsafe export job.py", "Wrote job.py")
    assert harness.run_script(tmp_path / "job.py").ok() == "42 from a worker\n"
