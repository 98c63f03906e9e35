"""Chooses a project's entry points, and analyses the project from each of them.

What no entry point calls is tried afterwards, once, so that time grows with the project and not with its square.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from jupyter_spawnsafe.analysis.analyse import Position, analyse, analyse_modules
from jupyter_spawnsafe.analysis.facts import Facts
from jupyter_spawnsafe.analysis.project.layout import absolute
from jupyter_spawnsafe.analysis.project.search import ProjectFinder, import_root
from jupyter_spawnsafe.analysis.project.sources import Project, module_stem
from jupyter_spawnsafe.documents.document import Document, SourceError
from jupyter_spawnsafe.syntax.deep_stack import deep_stack
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, ImportNode
from jupyter_spawnsafe.translate.result import Translation
from jupyter_spawnsafe.translate.translator import translate

_IPYTHON_SYNTAX = re.compile(r"(^[ \t#]*|=[ \t]*)[%!]+[A-Za-z]", re.M)


class Plan(NamedTuple):
    """What to analyse for the sake of a project's named files."""

    entry_points: list[Path]
    module_groups: list[list[Path]]
    """The other files, by their import root."""


class Program(NamedTuple):
    """The analysis from one entry point, or that of a group of modules, whose translation is empty."""

    translation: Translation
    facts: Facts

    @property
    def called(self) -> set[Position]:
        return {Position.of(site) for site in self.facts.called.values()}

    @property
    def scripts(self) -> list[Path]:
        """The modules that start workers as they are imported. Each is an entry point too."""
        modules = self.facts.own_modules
        return [absolute(module.cell.path) for module in modules if module.cell and module.starts_workers]


def programs(project: Project, skips: Callable[[Path], bool] = lambda file: False) -> Iterator[Program]:
    """Every analysis that bears on the named files, one after another. Files that cannot be read are left out."""
    entry_points, module_groups = plan(project, skips)
    called: set[Position] = set()
    scripts: dict[Path, None] = {}

    def from_each(files: Iterable[Path]) -> Iterator[Program]:
        for file in files:
            try:
                yield analyse_entry_point(project, project.document(file))
            except SourceError:
                continue

    for program in from_each(entry_points):
        called |= program.called
        scripts |= dict.fromkeys(program.scripts)
        yield program
    for group in module_groups:
        program = analyse_group(project, group, called)
        scripts |= dict.fromkeys(program.scripts)
        yield program
    modules = {file for group in module_groups for file in group}
    yield from from_each(file for file in scripts if file in modules)


@deep_stack
def plan(project: Project, skips: Callable[[Path], bool] = lambda file: False) -> Plan:
    """Sort the named files, and all that may import them. `skips` says which of the latter to leave alone."""
    entry_points = []
    groups: dict[Path, list[Path]] = {}
    for file in _with_importers(project):
        if file not in project.named and skips(file):
            continue
        if _is_entry_point(project, file):
            entry_points.append(file)
        else:
            groups.setdefault(import_root(project, file), []).append(file)
    return Plan(entry_points, list(groups.values()))


@deep_stack
def analyse_entry_point(project: Project, document: Document) -> Program:
    """Raises SourceError for a script that does not parse."""
    file = absolute(document.name)
    if document.kind == "script":
        finder = ProjectFinder.for_script(project, file)
    else:
        finder = ProjectFinder(project, file.parent, is_notebook=True)
    translation = translate(document)
    if _is_plain_script(translation):
        translation = replace(
            translation, notes=tuple(each for each in translation.notes if each.kind != "untranslated")
        )
    finder.take_in_cells(translation.cells)
    return Program(translation, analyse(translation, finder))


def analyse_group(project: Project, files: list[Path], called: Collection[Position]) -> Program:
    """Import modules of one import root, and try those of their functions that are not among `called`."""
    root = import_root(project, files[0])
    names = [".".join(module_stem(file).relative_to(root).parts) for file in files]
    translation = Translation(Document("", "script", (), root), ())
    return Program(translation, analyse_modules(translation, ProjectFinder(project, root), names, called))


def _is_plain_script(translation: Translation) -> bool:
    """Whether all that was left untranslated is a use of IPython as a library, such as `embed()`."""
    document = translation.document
    if document.kind != "script" or not translation.notes:
        return False
    text = "\n".join(cell.text for cell in document.cells if cell.kind == "code")
    return "get_ipython" not in text and not _IPYTHON_SYNTAX.search(text)


def _with_importers(project: Project) -> list[Path]:
    found = list(project.named)
    if all(file.suffix != ".py" for file in found):
        return found
    unnamed = (file for file in project.files if file not in project.named)
    found += [file for file in unnamed if _may_compute_a_named_module(project, file)]
    return project.with_importers(found)


def _may_compute_a_named_module(project: Project, file: Path) -> bool:
    """Whether a file imports by computed names, and shares a named file's import root or mentions its folder."""
    outline = project.outline(file)
    if not outline.computes_imports:
        return False
    root = import_root(project, file)
    modules = (named for named in project.named if named.suffix == ".py")
    return any(
        import_root(project, named) == root or (named.parent != project.root and named.parent.name in outline.words)
        for named in modules
    )


def _is_entry_point(project: Project, file: Path) -> bool:
    if file.suffix != ".py" or file.name == "__main__.py" or project.outline(file).has_guard:
        return True
    name = module_stem(file).relative_to(import_root(project, file)).parts
    if not all(part.isidentifier() for part in name):
        return True
    is_imported = file in project.importers
    # One that shares no code costs the same either way, and may hold IPython's syntax.
    if not is_imported and not project.imported_by(file) and len(name) == 1:
        return True
    try:
        body = project.module(file).tree.body
    except SourceError:
        return True  # It is translated, or else reported.
    return not is_imported and file.name != "__init__.py" and not all(map(_only_defines, body))


def _only_defines(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant)
    if isinstance(statement, ast.If | ast.Try):
        return all(map(_only_defines, statement.body))
    return isinstance(statement, DefinitionNode | ImportNode | ast.Assign | ast.AnnAssign)
