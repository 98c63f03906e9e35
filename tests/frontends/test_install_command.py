"""`install` and `uninstall`, in a throw-away home and a throw-away environment."""

import site
import sys
import sysconfig
from pathlib import Path

import pytest

from tests import harness

SEND_A_LAMBDA = (
    "from multiprocessing import Process\np = Process(target=lambda: print('sent', flush=True))\np.start()\np.join()"
)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An IPython folder with a configuration of the user's."""
    folder = tmp_path / "Ann's ipython"
    (folder / "profile_default").mkdir(parents=True)
    (folder / "profile_default" / "ipython_config.py").write_text("c.InteractiveShellApp.exec_lines = ['mine = 1']\n")
    monkeypatch.setenv("IPYTHONDIR", str(folder))
    return folder


def ipython(code, folder, python=sys.executable, **machine):
    no_title = "--TerminalInteractiveShell.term_title=False"  # IPython 7 writes one even into a pipe.
    return harness.run([python, "-m", "IPython", no_title, "-c", code], folder, harness.machine(**machine))


def test_uninstall_takes_back_exactly_what_install_did(cli, home):
    (home / "profile_other").mkdir()
    before = contents(home)
    assert cli("install", "--user").err.count("Wrote") == 2
    installed = contents(home)
    assert before.items() < installed.items()
    assert "already on" in cli("install", "--user").err and contents(home) == installed
    assert "with --user" in cli("uninstall").err and contents(home) == installed
    cli("uninstall", "--user").ok()
    assert contents(home) == before
    assert cli("uninstall", "--user") == harness.Result(0, "", "There was nothing to remove.\n")


def test_ipython_starts_with_the_reducers_and_nothing_else(cli, home, tmp_path):
    look = "import sys\nprint(sorted(globals()), 'torch' in sys.modules, mine)"
    stock = ipython(look, tmp_path)
    cli("install", "--user").ok()
    assert ipython(look, tmp_path) == stock
    result = ipython(f"%spawnsafe status\n%load_ext jupyter_spawnsafe\n{SEND_A_LAMBDA}", tmp_path)
    assert result.out.startswith("The reducers are on") and result.out.endswith("\nsent\n")
    assert "already loaded" not in result.out


def test_an_edited_file_is_left_alone(cli, home):
    cli("install", "--user").ok()
    [file] = home.glob("*/startup/*")
    file.write_text(file.read_text().replace("enable()", "enable(saves=True)"))
    edited = contents(home)
    for command in ("install", "uninstall"):
        refused = cli(command, "--user")
        assert refused.status == 2 and file.name in refused.err
    assert contents(home) == edited


def test_an_environment_that_cannot_be_written_points_to_user(cli, tmp_path, monkeypatch):
    (tmp_path / "etc").write_text("in the way")
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    refused = cli("install")
    assert refused.status == 2 and "install --user" in refused.err


def test_for_an_environment(home, tmp_path):
    prefix = tmp_path / "environment"
    harness.run([sys.executable, "-m", "venv", "--without-pip", prefix], tmp_path).ok()
    python = prefix / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(prefix)}))
    (packages / "ours.pth").write_text(
        "".join(f"import site; site.addsitedir({p!r})\n" for p in site.getsitepackages())
    )
    before = contents(prefix)
    harness.run([python, "-m", "jupyter_spawnsafe", "install"], tmp_path).ok()
    assert ipython(SEND_A_LAMBDA, tmp_path, python).out == "sent\n"
    assert ipython(SEND_A_LAMBDA, tmp_path).status == 1
    harness.run([python, "-m", "jupyter_spawnsafe", "uninstall"], tmp_path).ok()
    assert contents(prefix) == before
