"""The virtual environments under .venvs/, made with nothing but the standard library."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TORCH = "torch==2.13.0"


def names_tests(arguments: list[str]) -> bool:
    """Whether pytest's arguments name tests, which then take the place of a suite's usual ones."""
    return any(argument.replace("\\", "/").startswith("tests/") for argument in arguments)


class Environment:
    """`.venvs/NAME`, with this checkout installed. A step that has been done is not done again."""

    def __init__(self, name: str) -> None:
        if sys.version_info < (3, 10):  # noqa: UP036 (any Python may start this)
            sys.exit(f"Python 3.10 or newer is needed; this is {sys.version.split()[0]}.")
        self.folder = ROOT / ".venvs" / name
        if os.name == "nt":
            self.python = self.folder / "Scripts" / "python.exe"
        else:
            self.python = self.folder / "bin" / "python"
        self.scripts = self.python.parent
        # An environment survives neither a move of the checkout nor a change of interpreter.
        made = self._receipt(str(ROOT), sys.version)
        if not (made.exists() and self.python.exists()):
            print(f"Making {self.folder.relative_to(ROOT)}", flush=True)
            shutil.rmtree(self.folder, ignore_errors=True)
            if subprocess.call([sys.executable, "-m", "venv", str(self.folder)]):
                sys.exit(
                    "Python could not make a virtual environment. Debian and Ubuntu need the package python3-venv."
                )
            made.touch()
        self.install("jupyter-spawnsafe", ["--editable", ".[verify]"], depends_on=ROOT / "pyproject.toml")

    def install_torch(self) -> None:
        attempts = [[TORCH], ["torch"]]
        # PyPI has the CPU build for macOS and Windows, but for Linux one with several GB of CUDA libraries.
        if sys.platform == "linux":
            attempts.insert(0, [f"{TORCH}+cpu"])
        self.install("torch", *attempts)

    def install_requirements(self, file: Path) -> None:
        """A line that says only `torch` stands for the CPU build."""
        if "torch" in file.read_text("utf-8").splitlines():
            self.install_torch()
        self.install(file.relative_to(ROOT).as_posix(), ["--requirement", str(file)], depends_on=file)

    def install(self, what: str, *attempts: list[str], depends_on: Path | None = None) -> None:
        """Give pip each list of arguments in turn, until one succeeds."""
        requirements = depends_on.read_text("utf-8") if depends_on else ""
        done = self._receipt(repr(attempts), requirements)
        if done.exists():
            return
        print(f"Installing {what}", flush=True)
        for number, arguments in enumerate(attempts):
            if number > 0:
                print(f"  trying `pip install {' '.join(arguments)}`", flush=True)
            command = [str(self.python), "-m", "pip", "install", "--disable-pip-version-check", *arguments]
            pip = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            if pip.returncode == 0:
                done.touch()
                return
        sys.exit(f"{pip.stdout.decode('ascii', 'replace')[-4000:]}\npip could not install {what}.")

    def run(self, *arguments: str, folder: Path = ROOT) -> int:
        """Run the environment's Python, with its programs first on the path."""
        path = os.pathsep.join([str(self.scripts), os.environ.get("PATH", "")])
        return subprocess.call([str(self.python), *arguments], cwd=folder, env={**os.environ, "PATH": path})

    def _receipt(self, *facts: str) -> Path:
        """The file whose existence says that a step has been done with these inputs."""
        digest = hashlib.sha256(repr(facts).encode()).hexdigest()
        return self.folder / f"done-{digest[:16]}"
