"""Finds and reads the modules on disk that one program imports."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from jupyter_spawnsafe.libraries.distributions import is_installed
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.syntax.scopes import Scopes
from jupyter_spawnsafe.translate.result import PlainCell
from jupyter_spawnsafe.translate.translator import parse_module

_NAME_PATTERN = re.compile(r"[\w*]+(\.[\w*]+)*")


class Found(NamedTuple):
    code: PlainCell | None
    """None for a folder without `__init__.py`."""
    is_package: bool


class ModuleFinder:
    """Looks in a list of folders, as Python does in `sys.path`. A project's finder also knows the project's roots."""

    in_project = False
    """Whether the program is made of a project's Python files. It is no notebook, and will not be exported."""
    only_follows_workers = False
    """Whether, on top of that, only what reaches workers matters. It then takes all of `interpreter/shortcuts.py`."""
    may_start_workers = True
    """False if no file that the program may import names a worker API."""

    def __init__(self, folders: Iterable[Path], scopes: Scopes | None = None) -> None:
        self.folders = list(folders)
        self.scopes = scopes or Scopes()
        """The scopes of the code that it gives. Programs that share code share these."""
        self.package = ""
        """What a relative import in the program's main file refers to."""
        self._plain_packages: set[str] = set()
        """The folders without `__init__.py` from which a module is imported."""

    def expect(self, name: str, importer: Path) -> None:
        """Hear the whole dotted name of an import, before its parts are looked for."""
        if "." in name and self.file_of(name):
            self._plain_packages.add(package_of(name))

    def find(self, name: str) -> Found | None:
        """Raises SourceError for a module that is there, and cannot be read."""
        if file := self.file_of(name):
            return Found(self.read(file), file.name == "__init__.py")
        # An installed package wins over a plain folder, which is mostly data of the same name.
        if "." not in name and is_installed(name) and name not in self._plain_packages:
            return None
        folders = (folder.joinpath(*name.split(".")) for folder in self.folders)
        if package_of(name) in self._plain_packages:
            is_package = any(map(_is_folder, folders))
        else:
            is_package = any(map(_holds_modules, folders))
        return Found(None, is_package=True) if is_package else None

    def file_of(self, name: str) -> Path | None:
        for folder in self.folders:
            if file := module_file(folder, name):
                return file
        return None

    def read(self, file: Path) -> PlainCell:
        return parse_module(file)

    def names_like(self, pattern: str, importer: Path) -> list[str]:
        """The program's own modules whose dotted names match, where `*` stands for any part of a name."""
        fixed = pattern.partition("*")[0].rpartition(".")[0] if "*" in pattern else pattern
        if not _NAME_PATTERN.fullmatch(pattern) or not pattern.strip("*."):
            return []
        if fixed:
            self.expect(fixed, importer)
        stem = re.sub(r"\*+", "*", pattern).replace(".", "/")
        names: list[str] = []
        for folder in self.folders:
            stems = [file.with_suffix("") for file in folder.glob(f"{stem}.py")]
            stems += [file.parent for file in folder.glob(f"{stem}/__init__.py")]
            names += sorted(".".join(each.relative_to(folder).parts) for each in stems if each.name[:2] != "__")
        return list(dict.fromkeys(names))

    def leads_to_workers(self, code: PlainCell) -> bool:
        """Whether a module, or one that it may import, may name a worker API."""
        return True

    def knows_all_files(self) -> bool:
        """Whether a module that it does not find must be an installed one."""
        return False

    def is_missing(self, name: str) -> bool:
        """Whether an import that was not found is of the program's own Python code. Only a project can tell."""
        return False


def module_file(folder: Path, name: str) -> Path | None:
    """The file that a dotted name means below one folder."""
    *packages, last = name.split(".")
    for file in (folder.joinpath(*packages, last, "__init__.py"), folder.joinpath(*packages, f"{last}.py")):
        if is_file(file):
            return file
    return None


def is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:
        return False


def _holds_modules(folder: Path) -> bool:
    try:
        return any(folder.glob("*.py"))
    except OSError:
        return False
