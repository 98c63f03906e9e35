"""A project's files, each read and parsed at most once, and which of them may import which."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from jupyter_spawnsafe.analysis.project.layout import absolute, is_marked, is_package, project_root
from jupyter_spawnsafe.analysis.project.outline import Import, Outline, outline_of
from jupyter_spawnsafe.documents.document import Document, SourceError
from jupyter_spawnsafe.documents.folders import files_under
from jupyter_spawnsafe.documents.read import read_module, read_path
from jupyter_spawnsafe.libraries.distributions import is_installed
from jupyter_spawnsafe.syntax.scopes import Scopes
from jupyter_spawnsafe.translate.result import PlainCell
from jupyter_spawnsafe.translate.translator import parse_module

MOST_UNNAMED_FILES = 20_000
"""How many files are looked at for the sake of those that were named."""
_DEEPEST_UNMARKED = 3


def projects_of(files: Iterable[Path], named_folders: Iterable[Path] = ()) -> list[Project]:
    """Sort files into their projects. `named_folders` are those in which the user had them looked for."""
    folders = [absolute(folder) for folder in named_folders]
    roots: dict[Path, Path] = {}
    members: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        folder = absolute(file).parent
        if folder not in roots:
            roots[folder] = project_root(folder, folders)
        members[roots[folder]].append(file)
    return [Project(root, named) for root, named in members.items()]


class Project:
    """The files below one root. Its methods take and give absolute paths."""

    def __init__(self, root: Path, named: Iterable[Path]) -> None:
        self.root = root
        self.named = {absolute(file): str(file) for file in named}
        """The files that the user asked about, each with the user's spelling."""
        self.scopes = Scopes()
        self._modules: dict[Path, PlainCell | str] = {}
        self._outlines: dict[Path, Outline] = {}
        self._imported: dict[Path, list[Path]] = {}

    def __reduce__(self) -> tuple[type[Project], tuple[Path, list[Path]]]:
        """Another process reads the files for itself."""
        return Project, (self.root, [Path(name) for name in self.named.values()])

    def shown(self, file: Path) -> str:
        """What reports call a file: as the user named it, or else by its path from the working folder."""
        if file in self.named:
            return self.named[file]
        if not file.is_relative_to(absolute(".")) and all(map(os.path.isabs, self.named.values())):
            return str(file)
        try:
            return os.path.relpath(file)
        except ValueError:  # On another drive.
            return str(file)

    def module(self, file: Path) -> PlainCell:
        """A Python file, untranslated. Raises SourceError."""
        if file not in self._modules:
            try:
                self._modules[file] = self.parse(file)
            except SourceError as error:
                self._modules[file] = str(error)
        module = self._modules[file]
        if isinstance(module, str):
            raise SourceError(module)
        return module

    def needs_every_effect(self, entry_point: Path) -> bool:
        """Whether something rests on knowing all that a program does, and not only what it gives to workers."""
        return False

    def parse(self, file: Path) -> PlainCell:
        return replace(parse_module(Path(self.shown(file))), path=self.shown(file))

    def document(self, file: Path) -> Document:
        """A file as an entry point. Raises SourceError."""
        return read_path(self.shown(file))

    def outline(self, file: Path) -> Outline:
        if file not in self._outlines:
            self._outlines[file] = outline_of(_code_of(file))
        return self._outlines[file]

    @cached_property
    def files(self) -> list[Path]:
        """Its notebooks and Python files, the named ones first."""
        skips = (lambda path: False) if is_marked(self.root) else self._is_far_off
        found = files_under(self.root, skips, lambda error: None)
        return list(dict.fromkeys([*self.named, *islice(found, MOST_UNNAMED_FILES)]))

    def _is_far_off(self, path: Path) -> bool:
        """In a folder such as Downloads: whether a path is likely to have nothing to do with the named files."""
        if path.suffix == ".ipynb":
            return path.parent not in self._named_folders
        if path in self._named_folders or not path.is_dir():
            return False
        is_deep = len(path.parts) - len(self.root.parts) > _DEEPEST_UNMARKED and not is_package(path)
        return is_deep or is_marked(path) or any(path.glob("*.dist-info"))

    @cached_property
    def _named_folders(self) -> set[Path]:
        return {folder for file in self.named for folder in file.parents}

    def modules_named(self, parts: tuple[str, ...]) -> list[Path]:
        """The files that a dotted name would mean, if the right folder were on the search path."""
        return self._by_name.get(parts, [])

    @cached_property
    def _by_name(self) -> dict[tuple[str, ...], list[Path]]:
        index = defaultdict(list)
        for file in self.files:
            if file.suffix == ".py":
                parts = module_stem(file).parts
                for first in range(len(self.root.parts), len(parts)):
                    index[parts[first:]].append(file)
        return index

    @cached_property
    def importers(self) -> dict[Path, list[Path]]:
        """For each file that some other may import by name: those others."""
        found: dict[Path, list[Path]] = {}
        for file in self.files:
            if file.suffix == ".py" or file not in self.named:  # A named notebook is analysed whatever it imports.
                for imported in self.imported_by(file):
                    found.setdefault(imported, []).append(file)
        return found

    def imported_by(self, file: Path) -> list[Path]:
        """The other files that a file may import by name."""
        if file not in self._imported:
            found = (target for each in self.outline(file).imports for target in self._targets(each, file))
            self._imported[file] = [target for target in dict.fromkeys(found) if target != file]
        return self._imported[file]

    def with_importers(self, files: Iterable[Path]) -> list[Path]:
        """The files, and all that may import them by name, directly or through others."""
        found = list(dict.fromkeys(files))
        seen = set(found)
        for file in found:
            importers = [each for each in self.importers.get(file, ()) if each not in seen]
            seen.update(importers)
            found += importers
        return found

    @cached_property
    def near_workers(self) -> set[Path]:
        """The Python files that name a worker API, or may import one that does."""
        outlines = {file: self.outline(file) for file in self.files if file.suffix == ".py"}
        near = [file for file, outline in outlines.items() if outline.speaks_of_workers]
        if near:
            near += [file for file, outline in outlines.items() if outline.computes_imports]
        return set(self.with_importers(near))

    def _targets(self, imported: Import, importer: Path) -> Iterator[Path]:
        parts = imported.parts
        if imported.level:
            start = importer.parents[min(imported.level, len(importer.parents)) - 1]
            parts = start.parts[len(self.root.parts) :] + parts
        for length in range(1, len(parts) + 1):
            candidates = self.modules_named(parts[:length])
            roots = {file: root_for(file, length) for file in candidates}
            if imported.level:
                yield from (file for file, root in roots.items() if root == self.root)
                continue
            # Of several modules with one name, those that the importer can reach with no help are the ones meant.
            in_reach = [file for file, root in roots.items() if importer.is_relative_to(root) and not is_package(root)]
            if in_reach or (length == 1 and is_installed(parts[0])):
                yield from in_reach
            else:
                yield from candidates


def module_stem(file: Path) -> Path:
    """The path whose last parts are a module's dotted name."""
    return file.parent if file.name == "__init__.py" else file.with_suffix("")


def root_for(file: Path, length: int) -> Path:
    """The folder from which a module's dotted name has this many parts."""
    return module_stem(file).parents[length - 1]


def _code_of(file: Path) -> str:
    """Nothing, if it cannot be read. That is reported where the file is checked or imported."""
    try:
        if file.suffix == ".py":
            return read_module(file)
        if os.path.isfile(file):  # What is read from a pipe is gone.
            return "\n".join(cell.text for cell in read_path(file).cells if cell.kind == "code")
    except SourceError:
        pass
    return ""
