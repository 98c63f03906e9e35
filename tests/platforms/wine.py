"""Windows' own CPython under Wine."""

import os
import shutil
import subprocess
import sys

from tests.environments import ROOT
from tests.platforms.programs import check, from_conda_forge

VERSION = "3.12"
# pip reads the markers of dependencies for this machine, so those of Windows are named. The pins are releases that
# call nothing that Wine 8 lacks.
PACKAGES = """
    cloudpickle ipython ipykernel nbconvert nbformat colorama tzdata rpds-py==0.18.0 numpy<2
    joblib multiprocess pandas pillow scikit-learn tqdm hypothesis psutil pytest pytest-xdist
"""


def run_tests(arguments):
    if not shutil.which("wine"):
        sys.exit("This needs Wine. On Debian: apt-get install wine wine64")
    python = prepare_python()
    prefix = ROOT / ".venvs" / "wine"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    environment |= {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe="}
    environment["WINEPATH"] = ";".join(f"Z:{folder}" for folder in (python.parent, python.parent / "Library/bin"))
    try:
        if not (prefix / "configured").exists():
            check(["wine", "winecfg", "-v", "win10"], env=environment)
            (prefix / "configured").touch()
        # Left to start by itself, the server would list its open objects below pytest's summary.
        subprocess.call(["wineserver", "--persistent=5"], env=environment, stderr=subprocess.DEVNULL)
        # The space is on purpose: most people on Windows have one in their paths.
        options = ["-p", "no:cacheprovider", "-n", "2", "--dist", "worksteal", "--basetemp", r"C:\test folders"]
        # Python under Wine cannot use a file of this machine as a standard stream, so all three are pipes.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command = ["wine", python, "-m", "pytest", *options, *arguments]
        with subprocess.Popen(command, cwd=ROOT, env=environment, **pipes) as process:
            process.stdin.close()
            while data := process.stdout.read1():
                sys.stdout.buffer.write(data)
                sys.stdout.flush()
        return process.returncode
    finally:
        # This ends only what runs in our own prefix.
        subprocess.call(["wineserver", "--kill"], env=environment)


def prepare_python():
    folder = from_conda_forge("windows", f"python={VERSION}", "--platform", "win-64")
    # Wine has no WMI, and `platform` does without this module.
    (folder / "DLLs" / "_wmi.pyd").unlink(missing_ok=True)
    pip = [sys.executable, "-m", "pip", "install", "--upgrade", "--target", folder / "Lib" / "site-packages"]
    receipt = folder / "packages"
    if not receipt.exists() or receipt.read_text("utf-8") != PACKAGES:
        print("Installing the packages for Windows", flush=True)
        wheels = ["--platform", "win_amd64", "--python-version", VERSION, "--only-binary=:all:", "--no-compile"]
        check([*pip, *wheels, *PACKAGES.split()])
        receipt.write_text(PACKAGES, "utf-8")
    # Nor has Wine 8 this function, and `shutil` does without it.
    (folder / "Lib" / "site-packages" / "wine.pth").write_text("import _winapi; del _winapi.CopyFile2\n", "utf-8")
    check([*pip, "--no-deps", "--no-compile", ROOT])
    return folder / "python.exe"
