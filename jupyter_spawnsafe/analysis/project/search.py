"""Finds a program's modules in its project, whichever way the program is started."""

from __future__ import annotations

import ast
import os
import sys
from pathlib import Path

from jupyter_spawnsafe.analysis.finder import ModuleFinder, module_file
from jupyter_spawnsafe.analysis.project.added_paths import added_paths
from jupyter_spawnsafe.analysis.project.layout import absolute, is_package, package_root
from jupyter_spawnsafe.analysis.project.outline import outline_of
from jupyter_spawnsafe.analysis.project.sources import Project, root_for
from jupyter_spawnsafe.libraries.distributions import is_installed
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.translate.result import PlainCell

_SOURCE_FOLDER = "src"


def import_root(project: Project, file: Path) -> Path:
    """The folder from which a file's dotted name starts: above its packages, and above all its relative imports."""
    levels = [each.level for each in project.outline(file).imports]
    highest = file.parents[min(max(levels, default=0), len(file.parents) - 1)]
    return package_root(highest)


class ProjectFinder(ModuleFinder):
    """Starts with the folders that Python would have, and takes in a root of the project once an import needs it."""

    def __init__(self, project: Project, start: Path, *, is_notebook: bool = False) -> None:
        super().__init__([start], project.scopes)
        self._project = project
        self._start = start
        self._is_notebook = is_notebook
        self.in_project = not is_notebook
        self.only_follows_workers = self.in_project
        self.may_start_workers = is_notebook
        self._expected: set[str] = set()
        self._found: set[str] = set()
        """The top-level names from which a module was found."""

    @classmethod
    def for_script(cls, project: Project, file: Path) -> ProjectFinder:
        """One with a relative import can only be run with `-m`, which leaves its own folder off the search path."""
        is_relative = any(each.level for each in project.outline(file).imports)
        root = import_root(project, file) if is_relative else file.parent
        finder = cls(project, root)
        finder.package = ".".join(file.parent.relative_to(root).parts)
        finder.only_follows_workers = not project.needs_every_effect(file)
        return finder

    def take_in(self, code: PlainCell) -> None:
        """Note whether a file of the program leads to workers, and what it adds to `sys.path`."""
        self.may_start_workers = self.may_start_workers or self.leads_to_workers(code)
        if "sys.path" in code.code or "addsitedir" in code.code or "from sys " in code.code:
            working_folders = [self._start] if self._is_notebook else [self._start, self._project.root]
            added = added_paths(code.tree, absolute(code.path), working_folders)
            self.folders += [folder for folder in added if folder not in self.folders]

    def take_in_cells(self, cells: tuple[PlainCell, ...]) -> None:
        if cells:
            tree = ast.Module([statement for cell in cells for statement in cell.tree.body], [])
            code = "\n".join(cell.code for cell in cells)
            self.take_in(PlainCell(cells[0].path, cells[0].cell, code, tree, ()))
            # The text on disk may be another, or none.
            self.may_start_workers = self.may_start_workers or outline_of(code).speaks_of_workers

    def read(self, file: Path) -> PlainCell:
        code = self._project.module(absolute(file))
        self.take_in(code)
        return code

    def leads_to_workers(self, code: PlainCell) -> bool:
        file = absolute(code.path)
        return (
            not self.only_follows_workers
            or self._project.outline(file).speaks_of_workers
            or file in self._project.near_workers
        )

    def expect(self, name: str, importer: Path) -> None:
        if name in self._expected or package_of(name) in sys.stdlib_module_names:
            return
        self._expected.add(name)
        if not self.file_of(name) and (root := self._root_of(name, absolute(importer))):
            self.folders.append(root)
        if self.file_of(name):
            self._found.add(package_of(name))
        super().expect(name, importer)

    def _root_of(self, name: str, importer: Path) -> Path | None:
        """The folder that the program must have on its search path: as its working folder, or as an installed one."""
        root = self._project.root
        above = [
            folder for folder in (*importer.parents, self._start, *self._start.parents) if folder.is_relative_to(root)
        ]
        for folder in dict.fromkeys(above):
            for candidate in (folder, folder / _SOURCE_FOLDER):
                if _has_module(candidate, name) and not (is_installed(name) and is_package(candidate)):
                    return candidate
        if self._is_notebook or is_installed(name):
            return None
        return self._distant_root(name, importer)

    def _distant_root(self, name: str, importer: Path) -> Path | None:
        """The folder anywhere in the project that has the module, if one is nearer than all others that have it."""
        parts = tuple(name.split("."))
        roots = [root_for(file, len(parts)) for file in self._project.modules_named(parts)]
        nearness = {
            root: len(Path(os.path.commonpath([root, importer])).parts) for root in roots if not is_package(root)
        }
        nearest = [root for root in nearness if nearness[root] == max(nearness.values())]
        return nearest[0] if len(nearest) == 1 else None

    def knows_all_files(self) -> bool:
        return self.in_project and len(self._project.files) > 1

    def is_missing(self, name: str) -> bool:
        if self._is_built(name):
            return False
        package = package_of(name)
        if package in self._found or package == package_of(self.package):
            return True
        if self._is_notebook or is_installed(package):
            return False
        files = self._project.modules_named((package,))
        return any(not is_package(root_for(file, 1)) for file in files)

    def _is_built(self, name: str) -> bool:
        """Whether it is an extension module, or is made from another kind of source."""
        parts = name.split(".")
        for folder in self.folders:
            for index, part in enumerate(parts):
                try:
                    neighbours = os.listdir(folder.joinpath(*parts[:index]))
                except OSError:
                    break
                if any(each.startswith(f"{part}.") and each.endswith(_BUILT_FROM) for each in neighbours):
                    return True
        return False


_BUILT_FROM = (".so", ".pyd", ".pyx", ".pyi", ".c", ".cpp", ".py.in")


def _has_module(folder: Path, name: str) -> bool:
    """Whether a name means a module below a folder, or a plain folder of modules that no library is named like."""
    if module_file(folder, name):
        return True
    try:
        return not is_installed(name) and any(folder.joinpath(*name.split(".")).glob("*.py"))
    except OSError:
        return False
