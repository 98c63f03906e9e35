"""What each side of `verify` runs, for a notebook, a script and a module."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jupyter_spawnsafe.documents.document import Cell, Document
from jupyter_spawnsafe.runner.as_main import check_module_name
from jupyter_spawnsafe.runner.cell_map import map_cells, split_after_value
from jupyter_spawnsafe.runner.observe.program import Job
from jupyter_spawnsafe.runner.run_error import RunError
from jupyter_spawnsafe.runner.steps import Step, is_as_typed, steps
from jupyter_spawnsafe.syntax.parse import parse
from jupyter_spawnsafe.translate.result import PlainCell, Translation


@dataclass(frozen=True)
class Sides:
    noun: str
    """`notebook`, `script` or `module`."""
    translation: Translation
    home: Path
    """The folder that the runs start in."""
    forked: Job
    """For a notebook, it is run in a kernel."""
    tested: Job
    export: str | None = None
    """The text of the file that `tested` runs, unless that is the user's own."""
    program: Sequence[Step] = ()
    value_cells: Sequence[str] = ()
    lost_values: Sequence[str] = ()


def of_document(translation: Translation, export: str | None, arguments: Sequence[str], method: str) -> Sides:
    """Without an export, a script is compared with itself."""
    name = translation.document.name
    program = steps(translation)
    cells = [(step.label, code, step.fails_on_purpose) for step in program for code in split_after_value(step)]
    reducers = None if translation.reducer_options is None else translation.reducer_options.keywords()
    folder = Path(os.path.abspath(name)).parent.resolve()
    if export is None and (translation.document.kind != "script" or not is_as_typed(translation)):
        raise RunError(f"{name}: --bare is for a script of plain Python; this one has to be exported first")

    if translation.document.kind == "script":
        home = _start_of_script(folder)
        file = os.path.relpath(folder / os.path.basename(name), home)
        tested = Job(method, [file, *arguments], os.path.dirname(file) or ".", file=file, label="the script")
        forked = tested._replace(method="fork", steps=() if is_as_typed(translation) else cells, reducers=reducers)
        return Sides("script", translation, home, forked, tested, export)

    assert export is not None
    cell_map = map_cells(program, export)
    forked = Job("fork", [os.path.basename(name), *arguments], steps=cells, reducers=reducers)
    tested = Job(method, forked.argv, marks=cell_map.marks, label=program[0].label)
    values = cell_map.with_values, cell_map.lost_values
    return Sides("notebook", translation, folder, forked, tested, export, program, *values)


def of_module(name: str, arguments: Sequence[str], method: str) -> Sides:
    check_module_name(name)
    home = Path.cwd().resolve()
    # What is read of a document's imports, to protect the user's files, is then read of this module's package.
    code = f"import {name}" if all(part.isidentifier() for part in name.split(".")) else ""
    try:
        tree = parse(code)
    except SyntaxError:  # Its name is a keyword.
        code, tree = "", parse("")
    cell = Cell(None, "code", code)
    translation = Translation(Document(name, "script", (cell,), home), (PlainCell(name, cell, code, tree, (1,)),))
    tested = Job(method, ["-m", *arguments], module=name, label="the module")
    return Sides("module", translation, home, tested._replace(method="fork"), tested)


def _start_of_script(folder: Path) -> Path:
    """The current folder, as for `python tools/train.py`, if that is a project which holds the script."""
    current = Path.cwd().resolve()
    is_too_wide = Path.home().resolve().is_relative_to(current) or current == current.parent
    return current if folder.is_relative_to(current) and not is_too_wide else folder
