import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import sync_playwright

from tests import harness

# Nothing but the server of this test is to be contacted.
BROWSER_OPTIONS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
SERVER_OPTIONS = [
    "--no-browser",
    "--ip=127.0.0.1",
    "--port=0",
    "--expose-app-in-browser",
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "completer-extension/manager": {"providerTimeout": 60_000},  # A busy machine misses the default of a second.
}
KERNEL_IS_READY = """() => {
    const context = window.jupyterapp?.shell.currentWidget?.sessionContext;
    return context?.isReady && !context.pendingInput && context.kernelDisplayStatus == "idle";
}"""


@dataclass(frozen=True)
class Server:
    folder: Path
    url: str
    token: str


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A JupyterLab with settings of its own, whose kernels spawn their workers."""
    folder, private, token = tmp_path_factory.mktemp("notebooks"), tmp_path_factory.mktemp("lab"), secrets.token_hex()
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    env = harness.machine("spawn") | dict.fromkeys(homes, str(private)) | {"JUPYTER_TOKEN": token}
    for plugin, values in SETTINGS.items():
        file = private / f"lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(values))
    as_root = ["--allow-root"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    with open(private / "log", "w") as log:
        command = [sys.executable, "-m", "jupyterlab", *SERVER_OPTIONS, *as_root]
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + harness.SECONDS
        while not (notes := [file.read_text() for file in private.glob("jpserver-*.json")]) or not notes[0]:
            assert process.poll() is None and time.monotonic() < deadline, (private / "log").read_text()
            time.sleep(0.2)
        yield Server(folder, json.loads(notes[0])["url"], token)
    finally:
        started = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
        process.terminate()
        process.wait(harness.SECONDS)
        for left in psutil.wait_procs(started, 10)[1]:
            left.kill()


@pytest.fixture(scope="session")
def browser():
    names = (os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, filter(None, names))), None)
    assert program, "install Chromium (`apt-get install chromium`), or set CHROMIUM to its path"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=BROWSER_OPTIONS)


@pytest.fixture
def open_notebook(server, browser):
    context = browser.new_context(viewport={"width": 1300, "height": 1700}, device_scale_factor=1.5)
    context.set_default_timeout(harness.SECONDS * 500)

    def open_notebook(name, cells):
        harness.write_notebook(server.folder / name, cells)
        page = context.new_page()
        page.goto(f"{server.url}lab/workspaces/{Path(name).stem}/tree/{name}?token={server.token}")
        page.wait_for_function(KERNEL_IS_READY)
        return page

    yield open_notebook
    context.close()
