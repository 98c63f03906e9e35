"""Find what the Python files that a document imports, writes or runs do to files. They are not rewritten."""

from __future__ import annotations

import ast
import itertools
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from jupyter_spawnsafe.libraries.distributions import may_be_local
from jupyter_spawnsafe.syntax.bindings import bindings
from jupyter_spawnsafe.translate.colab.locations import ROOT, UNKNOWN_PART, follow
from jupyter_spawnsafe.translate.file_access import FileAccess
from jupyter_spawnsafe.translate.ipython.fields import Untranslatable
from jupyter_spawnsafe.translate.protection.python_access import AccessFinder, FileUse
from jupyter_spawnsafe.translate.result import WrittenFile
from jupyter_spawnsafe.translate.shell.inspector import Inspector, Surroundings
from jupyter_spawnsafe.translate.shell.lex import lex

_MOST_FILES = 300


class LocalCode:
    """Reads each file once, however often it is asked for."""

    def __init__(self, folder: Path | None, written: Sequence[WrittenFile]) -> None:
        self._folder = folder
        self._written = {_below_root(file.path): file.module for file in written}
        self._seen: set[str] = set()
        self.runs_computed_commands = False
        """Whether a file that was read hands a shell a command that it computes."""

    def has(self, package: str) -> bool:
        return bool(self._files_of(package))

    def of_import(self, imported: str) -> Iterator[FileAccess]:
        """All the files of a package count, since any of them may import any other."""
        if may_be_local(imported):
            for path in self._files_of(imported.partition(".")[0]):
                yield from self._of_file(path)

    def of_script(self, access: FileAccess) -> Iterator[FileAccess]:
        full = follow(access.folder, access.path)
        yield from self._of_file(_below_root(full or access.path))

    def _files_of(self, package: str) -> list[str]:
        files = [path for path in self._written if package in path.removesuffix(".py").split("/")]
        if self._folder is None or not package.isidentifier():
            return files
        found = itertools.chain(self._folder.glob(f"{package}.py"), self._folder.glob(f"{package}/**/*.py"))
        beside = [path.relative_to(self._folder).as_posix() for path in itertools.islice(found, _MOST_FILES + 1)]
        return files + sorted(beside)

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
        if UNKNOWN_PART in text and finder.words_of(use.command) is None:
            self.runs_computed_commands = True
        try:
            pipelines = lex(text).pipelines
        except Untranslatable:
            yield FileAccess("unknown", "a shell")
            return
        inspector = Inspector(Surroundings(ROOT))
        for pipeline in pipelines:
            for access in inspector.judge(pipeline).accesses:
                yield replace(access, kind="unknown") if access.kind == "run" else access

    def _parse(self, path: str) -> ast.Module | None:
        if path in self._written:
            return self._written[path].tree
        if self._folder is None or not (self._folder / path).is_file():
            return None
        try:
            return ast.parse((self._folder / path).read_bytes())
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _below_root(path: str) -> str:
    return posixpath.relpath(follow(ROOT, path) or path, ROOT)
