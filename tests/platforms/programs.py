"""Find a program on this machine, or fetch it from conda-forge into .venvs/."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.environments import ROOT


def python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = [[f"python{version}"], ["py", f"-{version}"]]
    candidates += [[str(path)] for path in sorted(pyenv.glob(f"versions/{version}.*/bin/python"))]
    for command in candidates:
        if shutil.which(command[0]):
            # A version manager's shim is on the path whether or not it can start that version.
            asked = subprocess.run(
                [*command, "-c", "import sys; print(sys.executable)"], capture_output=True, text=True
            )
            if asked.returncode == 0:
                return asked.stdout.strip()
    folder = from_conda_forge(f"python-{version}", f"python={version}")
    return str(folder / ("python.exe" if os.name == "nt" else "bin/python"))


def actionlint():
    return shutil.which("actionlint") or str(from_conda_forge("actionlint", "actionlint") / "bin/actionlint")


def from_conda_forge(name, package, *options):
    folder = ROOT / ".venvs" / name
    receipt = folder / "fetched"
    if receipt.exists() and receipt.read_text("utf-8") == str(folder):
        return folder
    micromamba = shutil.which("micromamba")
    if not micromamba:
        sys.exit(f"This needs {package}. Put micromamba on the path, which fetches it from conda-forge.")
    print(f"Fetching {package} into {folder.relative_to(ROOT)}", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    check([micromamba, "create", "--yes", "--prefix", folder, "--channel", "conda-forge", *options, package])
    receipt.write_text(str(folder), "utf-8")
    return folder


def check(command, **options):
    """Run a step of the set-up, and show its output only if it fails."""
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    )
    if done.returncode:
        sys.exit(f"{done.stdout.decode('ascii', 'replace')[-4000:]}\nThis step failed: {' '.join(map(str, command))}")
