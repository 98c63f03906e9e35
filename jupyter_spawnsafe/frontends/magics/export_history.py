"""`%spawnsafe export`: a script from the cells that have run."""

from __future__ import annotations

import ast
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Literal

from IPython.core.error import UsageError

from jupyter_spawnsafe.checker.kernel.reruns import Reruns
from jupyter_spawnsafe.checker.live.history import Failure, History
from jupyter_spawnsafe.checker.render import printable
from jupyter_spawnsafe.checker.report import counted
from jupyter_spawnsafe.documents.document import Cell
from jupyter_spawnsafe.export.script import ExportError, export_document
from jupyter_spawnsafe.export.write.shadowing import shadow_warning
from jupyter_spawnsafe.frontends.save_script import WriteError, write_script
from jupyter_spawnsafe.frontends.settings import SettingsError, SettingsFinder
from jupyter_spawnsafe.translate.result import PlainCell


def export_history(
    history: History, path: str, strategy: Literal["auto", "hoist", "cloudpickle"] | None, *, force: bool
) -> None:
    target = Path(os.path.expanduser(path))
    cells, remarks = _cells_to_export(history)
    if not cells:
        raise UsageError("there is nothing to export: no cell has run yet")
    try:
        strategy = strategy or SettingsFinder(None).for_folder(Path()).strategy
        script = export_document(replace(history.document(cells), name="the history of a kernel"), strategy)
        write_script(script.text, target, source=None, force=force)
    except (ExportError, SettingsError, WriteError) as error:
        raise UsageError(str(error)) from None
    for warning in filter(None, (*remarks, *script.warnings, shadow_warning(script.text, target))):
        print(f"warning: {printable(warning)}", file=sys.stderr)
    needs = "stands alone" if script.standalone else "needs jupyter-spawnsafe to run"
    print(f"Wrote {printable(str(target))} from {counted(len(cells), 'cell')}. It {needs}.")


def _cells_to_export(history: History) -> tuple[tuple[Cell, ...], list[str]]:
    """The script must reach the kernel's state, so every run counts, and a failed one as far as it got.

    A cell that failed for the very reason that the export cures stays whole, unless it was run again.
    """
    reruns = Reruns(history)
    needed = {cell.number for cell in reruns.cells_to_replay()}
    cells, remarks = [], []
    for plain in history.translation.cells:
        cell, number = plain.cell, plain.cell.number or 0
        failure, was_run_again = history.failures.get(number), number in reruns.successors
        if failure is None or (not was_run_again and (failure.is_spawn_fault or failure.error == "KeyboardInterrupt")):
            cells.append(cell)
        elif number in needed:
            if text := _part_that_ran(plain, failure):
                cells.append(replace(cell, text=text))
            if not was_run_again:
                part = "the rest of it is" if text else "it is"
                remarks.append(f"cell {number} raised {failure.error}, so {part} left out")
    return tuple(cells), remarks


def _part_that_ran(plain: PlainCell, failure: Failure) -> str:
    def typed(node: ast.stmt) -> tuple[int, int]:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        return plain.typed_lines[first - 1], plain.typed_lines[(node.end_lineno or first) - 1]

    if failure.line is None:
        return ""
    stop = next((first for first, last in map(typed, plain.tree.body) if last >= failure.line), 1)
    return "\n".join(plain.cell.text.split("\n")[: stop - 1]).rstrip()
