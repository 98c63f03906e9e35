"""Windows' own CPython under Wine."""

import os
import shutil
import subprocess
import sys
import threading

from tests.environments import ROOT, TORCH_VERSION
from tests.platforms.programs import check, from_conda_forge

VERSION = "3.11"  # From 3.12 on, `os.getppid`, which each DataLoader worker calls, needs a function that Wine 8 lacks.
# pip reads the markers of dependencies for this machine, so those of Windows are named. The pins are releases that
# call nothing that Wine 8 lacks.
PACKAGES = """
    cloudpickle ipython ipykernel nbconvert nbformat colorama tzdata rpds-py==0.18.0 numpy<2
    joblib multiprocess pandas pillow scikit-learn tqdm hypothesis psutil pytest pytest-xdist
    filelock fsspec jinja2 networkx setuptools sympy typing-extensions
"""
# Wine's own C++ runtime lacks parts that torch calls. Microsoft's comes with conda-forge's Python.
NATIVE_LIBRARIES = "msvcp140,msvcp140_1,msvcp140_2,msvcp140_atomic_wait,vcruntime140,vcruntime140_1,concrt140,vcomp140"


def run_tests(arguments):
    if not shutil.which("wine"):
        sys.exit("This needs Wine. On Debian: apt-get install wine wine64")
    python = prepare_python()
    prefix = ROOT / ".venvs" / "wine"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    environment |= {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": f"mscoree,mshtml,winedbg.exe=;{NATIVE_LIBRARIES}=n",
        "KMP_AFFINITY": "disabled",  # Intel's OpenMP cannot read the processors' layout under Wine.
    }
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
        command = [*with_fixed_addresses(), "wine", python, "-m", "pytest", *options, *arguments]
        process = subprocess.Popen(command, cwd=ROOT, env=environment, **pipes)
        process.stdin.close()
        # Wine's services inherit the pipe, so its end does not show that of the tests.
        threading.Thread(target=show, args=(process.stdout,)).start()
        return process.wait()
    finally:
        # This ends only what runs in our own prefix.
        subprocess.call(["wineserver", "--kill"], env=environment)


def with_fixed_addresses():
    """What to put before a command so that Linux does not place its heap at random. A container may forbid that.

    Once in thousands of starts, the heap covers a page that Windows has at a fixed address, and Wine fails with
    "WinError 1359".
    """
    setarch = ["setarch", "--addr-no-randomize"]
    is_allowed = subprocess.call([*setarch, "true"]) == 0
    return setarch if is_allowed else []


def show(pipe):
    while data := pipe.read1():
        sys.stdout.buffer.write(data)
        sys.stdout.flush()


def prepare_python():
    folder = from_conda_forge("windows", f"python={VERSION}", "--platform", "win-64")
    install_wheels(folder, "packages", PACKAGES.split())
    # By this machine's markers, torch would depend on CUDA. What it does need is in PACKAGES.
    install_wheels(folder, "torch", ["--no-deps", f"torch=={TORCH_VERSION}"])
    check([*pip_into(folder), "--no-deps", ROOT])
    return folder / "python.exe"


def install_wheels(folder, what, arguments):
    receipt = folder / f"installed-{what}"
    if receipt.exists() and receipt.read_text("utf-8") == repr(arguments):
        return
    print(f"Installing {what} for Windows", flush=True)
    wheels = ["--platform", "win_amd64", "--python-version", VERSION, "--only-binary=:all:"]
    check([*pip_into(folder), *wheels, *arguments])
    receipt.write_text(repr(arguments), "utf-8")


def pip_into(folder):
    return [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--upgrade",
        "--no-compile",
        "--target",
        folder / "Lib/site-packages",
    ]
