"""Run a translated document or a module in this process, as `run` does."""

from __future__ import annotations

import ast
import atexit
import io
import linecache
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from jupyter_spawnsafe.documents.document import Document
from jupyter_spawnsafe.options import ReducerOptions
from jupyter_spawnsafe.runner.as_main import Source, become_main, check_module_name, execute, execute_module
from jupyter_spawnsafe.runner.run_error import RunError
from jupyter_spawnsafe.runner.steps import Step, is_as_typed
from jupyter_spawnsafe.runtime import switch
from jupyter_spawnsafe.runtime.errors import SpawnSafeError
from jupyter_spawnsafe.runtime.process.cell_sources import name_cells
from jupyter_spawnsafe.syntax.deep_stack import deep_stack
from jupyter_spawnsafe.translate.result import Translation


def run_document(
    translation: Translation, program: list[Step], argv: list[str], method: str, reducers: ReducerOptions | None
) -> int:
    """Take this process over, and return the exit status. `argv` starts with the document's path."""
    path = Path(argv[0])
    folder = Path(os.path.abspath(path)).parent
    file = None
    if translation.document.kind == "script":
        file, code = _as_script(path, translation, program, has_stock_workers=reducers is None)
    else:
        code = _as_cells(translation.document, program)
        os.chdir(folder)  # As Jupyter does.
    return execute(code, _take_over(method, argv, folder, file, reducers))


def run_module(name: str, arguments: list[str], method: str, reducers: ReducerOptions | None) -> int:
    """Take this process over as `python -m` would have it, and return the exit status."""
    check_module_name(name)
    return execute_module(name, _take_over(method, ["-m", *arguments], Path(), None, reducers))


def _take_over(
    method: str, argv: list[str], folder: Path, file: Path | None, reducers: ReducerOptions | None
) -> dict[str, Any]:
    """Return the globals of the new `__main__`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # Or what workers print would overtake it in a pipe.
    namespace = become_main(method, argv, folder, file)
    if reducers is not None:
        try:
            switch.enable(**reducers.keywords())
        except SpawnSafeError as error:
            raise RunError(error) from None
    return namespace


def _as_script(
    path: Path, translation: Translation, program: list[Step], *, has_stock_workers: bool
) -> tuple[Path, list[Source]]:
    """The file that a stock worker would import, and the code to run."""
    if is_as_typed(translation):
        return path, [Source(os.path.abspath(path), path.read_bytes())]
    code = _as_cells(translation.document, program)
    if not has_stock_workers:
        return path, code
    # Stock workers import the file again, and must not meet what the translation disarmed.
    copy = Path(tempfile.mkdtemp(prefix="spawnsafe-"), path.name)
    atexit.register(shutil.rmtree, copy.parent, ignore_errors=True)
    lines = "\n".join(step.code for step in program).split("\n")
    futures = [line for line in lines if line.startswith("from __future__ import annotations")]
    rest = [line for line in lines if line not in futures]
    copy.write_text("\n".join([*futures, *rest]), "utf-8-sig")
    return copy, code


@deep_stack
def _as_cells(document: Document, program: list[Step]) -> list[Source]:
    """Each step under a name of its own, numbered so that tracebacks show the lines as they were typed."""
    code: list[Source] = []
    shown: dict[str, tuple[str, str]] = {}
    for step in program:
        name = f"{document.name}:{step.label}"
        tree = ast.parse(step.code)
        text = step.code
        if step.cell is not None:
            text = "\n" * (step.cell.first_line - 1) + step.cell.text
            _renumber(tree, step)
        shown[name] = (step.label, text)
        linecache.cache[name] = (len(text), None, [f"{line}\n" for line in text.split("\n")], name)
        code.append(Source(name, tree, step.fails_on_purpose))
    name_cells(shown.get)
    return code


def _renumber(tree: ast.Module, step: Step) -> None:
    for node in ast.walk(tree):
        position = vars(node)
        if "end_lineno" not in position:
            continue
        first = step.lines[position["lineno"] - 1]
        last = step.lines[position["end_lineno"] - 1]
        position.update(lineno=first, end_lineno=max(first, last))
        if last <= first:  # Several lines of the translation may come from one typed line.
            position["end_col_offset"] = max(position["col_offset"], position["end_col_offset"])
