"""Find what the Python files that a document imports, writes or runs do to files. They are not rewritten."""

from __future__ import annotations

import ast
import itertools
import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jupyter_spawnsafe.libraries.distributions import may_be_local
from jupyter_spawnsafe.syntax.bindings import bindings
from jupyter_spawnsafe.translate.colab.locations import ROOT, ROOT_IN_TEXT, UNKNOWN_PART, follow, locate
from jupyter_spawnsafe.translate.file_access import FileAccess
from jupyter_spawnsafe.translate.ipython.fields import Untranslatable
from jupyter_spawnsafe.translate.protection.python_access import AccessFinder, FileUse
from jupyter_spawnsafe.translate.result import WrittenFile
from jupyter_spawnsafe.translate.shell.inspector import Inspector, Surroundings
from jupyter_spawnsafe.translate.shell.lex import lex

_MOST_FILES = 300


class LocalCode:
    """Reads each file once, however often it is asked for."""

    def __init__(self, folder: Path | None, written: Sequence[WrittenFile], entered: Iterable[FileAccess] = ()) -> None:
        """`entered` has the folders that the document changes to, or puts on the import path."""
        self._folder = folder
        self._import_folders = list(dict.fromkeys([".", *map(_import_folder, entered)]))
        self._written = {_below_root(file.path): file.module for file in written}
        self._seen: set[str] = set()
        self.may_split_root = False
        """Whether a file that was read changes files by a shell command that may hold the root's path."""

    def has(self, package: str) -> bool:
        return bool(self._files_of(package))

    def of_import(self, imported: str) -> Iterator[FileAccess]:
        """All the files of a package count, since any of them may import any other."""
        if not may_be_local(imported):
            return
        package = imported.partition(".")[0]
        files = self._files_of(package)
        if not files and not all(map(self._can_search, self._import_folders)):
            yield FileAccess("unknown", package)
        for path in files:
            yield from self._of_file(path)

    def of_script(self, access: FileAccess) -> Iterator[FileAccess]:
        full = follow(access.folder, access.path)
        yield from self._of_file(_below_root(full or access.path))

    def _files_of(self, package: str) -> list[str]:
        files = [path for path in self._written if package in path.removesuffix(".py").split("/")]
        if self._folder is None or not package.isidentifier():
            return files
        folders = [self._folder / name for name in self._import_folders if name and self._can_search(name)]
        patterns = f"{package}.py", f"{package}/**/*.py"
        found = (path for folder in folders for pattern in patterns for path in folder.glob(pattern))
        beside = [path.relative_to(self._folder).as_posix() for path in itertools.islice(found, _MOST_FILES + 1)]
        return files + sorted(beside)

    def _can_search(self, name: str | None) -> bool:
        if name == ".":
            return True
        return name is not None and self._folder is not None and os.path.isdir(self._folder / name)

    def _of_file(self, path: str) -> Iterator[FileAccess]:
        if path in self._seen:
            return
        self._seen.add(path)
        tree = self._parse(path) if len(self._seen) <= _MOST_FILES else None
        if tree is None:
            yield FileAccess("unknown", path)
            return
        bound = bindings(tree, ":=")
        finder = AccessFinder(bound, ROOT)
        for use in finder.uses(tree):
            if use.kind == "shell":
                yield from self._of_command(use, finder)
            elif use.kind == "files":
                yield from use.accesses
        for binding in bound:
            yield from self.of_import(binding.imported)

    def _of_command(self, use: FileUse, finder: AccessFinder) -> Iterator[FileAccess]:
        text = finder.command_text(use.command)
        may_hold_root = UNKNOWN_PART in text or bool(ROOT_IN_TEXT.search(text))
        may_be_split = may_hold_root and finder.words_of(use.command) is None
        try:
            pipelines = lex(text).pipelines
        except Untranslatable:
            self.may_split_root |= may_be_split
            yield FileAccess("unknown", "a shell")
            return
        inspector = Inspector(Surroundings(ROOT, start=finder.path_text(use.folder) if use.folder else ""))
        for pipeline in pipelines:
            for access in inspector.judge(pipeline).accesses:
                self.may_split_root |= may_be_split and access.kind != "list"
                yield access._replace(kind="unknown") if access.kind == "run" else access

    def _parse(self, path: str) -> ast.Module | None:
        if path in self._written:
            return self._written[path].tree
        if self._folder is None or not (self._folder / path).is_file():
            return None
        try:
            return ast.parse((self._folder / path).read_bytes())
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _import_folder(access: FileAccess) -> str | None:
    """Its path from the notebook's folder, or None if that cannot be told."""
    folder = access.folder or ROOT
    if locate(folder, access.path) == "unknown":
        return None
    full = follow(folder, access.path) or ROOT
    if full.startswith("/elsewhere"):
        return None
    return posixpath.relpath(full, ROOT)


def _below_root(path: str) -> str:
    return posixpath.relpath(follow(ROOT, path) or path, ROOT)
