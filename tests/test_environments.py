"""How the README's commands get torch, with real pip and indexes on this machine that hold empty wheels."""

import contextlib
import http.server
import os
import socket
import sys
import threading
import zipfile
from functools import partial

import pytest

from tests import environments
from tests.environments import TORCH_VERSION, Environment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the usual index has the CPU build")
CPU = f"{TORCH_VERSION}+cpu"


def write_index(folder, releases):
    for name, version in (release.split("-") for release in releases):
        (folder / name).mkdir(parents=True, exist_ok=True)
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        if name == "torch":
            about += "Requires-Dist: filelock\n"
        with zipfile.ZipFile(folder / name / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}-{version}.dist-info/METADATA", about)
            wheel.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{name}-{version}.dist-info/RECORD", "")


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def indexes(tmp_path, monkeypatch):
    """Fills the usual index and the CPU index with these versions of torch. pip knows no other."""
    for name in list(os.environ):
        if name.startswith("PIP_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.server_port}/usual")
    monkeypatch.setenv("TORCH_CPU_INDEX", f"http://127.0.0.1:{server.server_port}/cpu")

    def fill(usual, cpu):
        write_index(tmp_path / "usual", ["filelock-1", "numpy-1.26", "numpy-2.0", *(f"torch-{each}" for each in usual)])
        write_index(tmp_path / "cpu", [f"torch-{each}" for each in cpu])

    yield fill
    server.shutdown()
    server.server_close()


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """An empty one. It borrows our pip, because installing its own takes seconds."""
    import venv

    import pip

    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / "pip").symlink_to(pip.__path__[0])
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "tools"))
    made = object.__new__(Environment)
    made.folder = tmp_path / "venv"
    made.python = made.folder / "bin" / "python"
    venv.create(made.folder, symlinks=True)
    return made


def installed(environment):
    return {path.name.removesuffix(".dist-info") for path in environment.folder.rglob("*.dist-info")}


@pytest.mark.parametrize(
    ("usual", "cpu", "torch", "numpy"),
    [
        pytest.param([TORCH_VERSION, "9.0.0"], [CPU, "9.0.0+cpu"], CPU, "2.0", id="the pinned CPU build"),
        pytest.param([TORCH_VERSION], ["9.0.0+cpu"], "9.0.0+cpu", "2.0", id="any CPU build before the default one"),
        pytest.param(["2.2.2"], [], "2.2.2", "1.26", id="an old release, and a NumPy that it can use"),
    ],
)
def test_which_torch_is_taken(usual, cpu, torch, numpy, indexes, environment, capfd):
    indexes(usual, cpu)
    environment.install_torch()
    assert installed(environment) == {f"torch-{torch}", f"numpy-{numpy}", "filelock-1"}
    shown, errors = capfd.readouterr()
    assert "Downloading" in shown and errors == ""
    assert ("several GB" in shown) == (not cpu)
    environment.install_torch()
    assert capfd.readouterr().out == ""


def test_without_any_torch_the_cause_is_named(indexes, environment, monkeypatch):
    indexes([], [])
    monkeypatch.setenv("TORCH_CPU_INDEX", "")
    with pytest.raises(SystemExit, match=r"(?s)No matching distribution.*no build for this Python"):
        environment.install_torch()


@pytest.mark.parametrize("is_silent", [False, True], ids=["refuses", "never answers"])
def test_pip_is_not_sent_to_an_index_out_of_reach(is_silent, indexes, monkeypatch, capsys):
    monkeypatch.setattr(environments, "INDEX_SECONDS", 0.1)
    with contextlib.closing(socket.socket()) as port:
        port.bind(("127.0.0.1", 0))
        if is_silent:
            port.listen()
        monkeypatch.setenv("TORCH_CPU_INDEX", f"http://127.0.0.1:{port.getsockname()[1]}")
        attempts = list(environments.torch_attempts("1.0", or_any=True))
    assert attempts == [["torch==1.0+cpu"], ["torch==1.0"], ["torch"]]
    assert "does not answer" in capsys.readouterr().out


@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_other_systems_use_the_usual_index(system, monkeypatch):
    monkeypatch.setattr(sys, "platform", system)
    assert list(environments.torch_attempts("1.0", or_any=True)) == [["torch==1.0"], ["torch"]]
