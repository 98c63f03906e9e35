"""The virtual environments under .venvs/, made with nothing but the standard library."""

from __future__ import annotations

import hashlib
import http.client
import os
import shutil
import subprocess
import sys
import sysconfig
import urllib.error
import urllib.request
from collections.abc import Iterable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TORCH_VERSION = "2.13.0"
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
INDEX_SECONDS = 5
VENV_SCHEME = "nt" if os.name == "nt" else "posix_prefix"


def names_tests(arguments: list[str]) -> bool:
    """Whether pytest's arguments name tests, which then take the place of a suite's usual ones."""
    return any(argument.replace("\\", "/").startswith("tests/") for argument in arguments)


def torch_attempts(version: str, *, or_any: bool) -> Iterator[list[str]]:
    """pip's arguments for each way to get torch, best first. `or_any` accepts another version if that has no wheel."""
    wanted = [f"torch=={version}"]
    if or_any:
        wanted.append("torch")
    # PyPI has the CPU build for macOS and Windows, but for Linux one with several GB of CUDA libraries.
    if sys.platform == "linux":
        yield [f"torch=={version}+cpu"]
        index = os.environ.get("TORCH_CPU_INDEX", TORCH_CPU_INDEX).rstrip("/")
        if index and answers(f"{index}/torch/"):
            for requirement in wanted:
                yield [requirement, "--index-url", index]
        print("  No CPU build is within reach. The default build may bring several GB of CUDA libraries.", flush=True)
    for requirement in wanted:
        yield [requirement]


def answers(url: str) -> bool:
    """Whether a server is there. Behind a firewall that drops packets, pip would take minutes to give up."""
    try:
        urllib.request.urlopen(url, timeout=INDEX_SECONDS).close()
    except urllib.error.HTTPError:
        return True  # It may yet serve pip, and is quick to refuse if not.
    except (OSError, ValueError, http.client.HTTPException) as error:
        print(f"  {url} does not answer: {error}", flush=True)
        return False
    return True


class Environment:
    """`.venvs/NAME`, with this checkout installed. A step that has been done is not done again."""

    pins: Path | None = None
    """A file of versions that hold for all that is installed, though not for the tools that build it."""

    def __init__(self, name: str, pins: Path | None = None) -> None:
        if sys.version_info < (3, 10):  # noqa: UP036 (any Python may start this)
            sys.exit(f"Python 3.10 or newer is needed; this is {sys.version.split()[0]}.")
        self.pins = pins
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

    def install_torch(self, version: str = TORCH_VERSION, *, or_any: bool = True) -> None:
        """The CPU build, if there is one, and a NumPy that suits it."""
        done = self._receipt("torch", version)
        if done.exists():
            return
        # What torch depends on comes from the usual index afterwards: PyTorch's own has only some of it.
        attempts = ([*arguments, "--no-deps"] for arguments in torch_attempts(version, or_any=or_any))
        advice = "If torch has no build for this Python on this machine, start the command with an older Python."
        self._pip_install("torch", attempts, advice)
        self._pip_install("what torch needs", [["torch", "numpy", *self._limits()]])
        done.touch()

    def install_requirements(self, file: Path) -> None:
        """A line that says only `torch` stands for the CPU build."""
        if "torch" in file.read_text("utf-8").splitlines():
            self.install_torch()
        arguments = ["--requirement", str(file), *self._limits()]
        self.install(file.relative_to(ROOT).as_posix(), arguments, depends_on=file)

    def install(self, what: str, *attempts: list[str], depends_on: Path | None = None) -> None:
        """Give pip each list of arguments in turn, until one succeeds."""
        requirements = depends_on.read_text("utf-8") if depends_on else ""
        done = self._receipt(repr(attempts), requirements)
        if not done.exists():
            self._pip_install(what, attempts)
            done.touch()

    def run(self, *arguments: str, folder: Path = ROOT) -> int:
        """Run the environment's Python, with its programs first on the path."""
        path = os.pathsep.join([str(self.scripts), os.environ.get("PATH", "")])
        return subprocess.call([str(self.python), *arguments], cwd=folder, env={**os.environ, "PATH": path})

    def _pip_install(self, what: str, attempts: Iterable[list[str]], advice: str = "") -> None:
        """pip shows its progress. Its errors are held back, since the next attempt may make up for them."""
        print(f"Installing {what}", flush=True)
        errors = ""
        for arguments in attempts:
            print(f"  pip install {' '.join(arguments)}", flush=True)
            command = [str(self.python), "-m", "pip", "install", "--disable-pip-version-check", *arguments]
            if self.pins:
                command += ["--constraint", str(self.pins)]
            pip = subprocess.run(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, errors="replace")
            if pip.returncode == 0:
                return
            errors = pip.stderr
        sys.exit(f"{errors[-4000:]}\npip could not install {what}. {advice}".rstrip())

    def _limits(self) -> list[str]:
        """What the installed torch needs and does not declare. On an Intel Mac, the last release is 2.2.2."""
        packages = sysconfig.get_path("purelib", VENV_SCHEME, {"base": str(self.folder)})
        for record in Path(packages).glob("torch-*.dist-info"):
            major, minor = record.name.removeprefix("torch-").split(".")[:2]
            if (int(major), int(minor)) < (2, 3):
                return ["numpy<2"]
        return []

    def _receipt(self, *facts: str) -> Path:
        """The file whose existence says that a step has been done with these inputs."""
        digest = hashlib.sha256(repr(facts).encode()).hexdigest()
        return self.folder / f"done-{digest[:16]}"
