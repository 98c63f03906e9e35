"""`%spawnsafe export`: a script from the cells that have run."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from jupyter_spawnsafe.checker.kernel.completed_code import completed_code
from jupyter_spawnsafe.checker.live.history import History
from jupyter_spawnsafe.checker.render import one_line
from jupyter_spawnsafe.checker.report import counted
from jupyter_spawnsafe.export.script import ExportError, export_document
from jupyter_spawnsafe.export.write.shadowing import shadow_warning
from jupyter_spawnsafe.frontends.save_script import WriteError, earlier_export, write_script
from jupyter_spawnsafe.frontends.settings import SettingsError, SettingsFinder
from jupyter_spawnsafe.options import Strategy


def export_history(shell: InteractiveShell, path: str, strategy: Strategy | None, *, force: bool) -> None:
    target = Path(os.path.expanduser(path))
    history = History.of(shell)
    cells, omissions = completed_code(history)
    if not cells:
        raise UsageError("there is nothing to export: no cell has run yet")
    document = replace(history.document(cells), name="the history of a kernel")
    try:
        strategy = strategy or SettingsFinder().for_folder(Path()).strategy
        script = export_document(document, strategy, earlier=earlier_export(target))
        write_script(script.text, target, source=None, force=force)
    except (ExportError, SettingsError, WriteError) as error:
        raise UsageError(str(error)) from None
    for warning in (*omissions, *script.warnings, shadow_warning(script.text, target)):
        if warning:
            print(f"warning: {one_line(warning)}", file=sys.stderr)
    needs = "stands alone" if script.standalone else "needs jupyter-spawnsafe to run"
    print(f"Wrote {one_line(str(target))} from {counted(len(cells), 'cell')}. It {needs}.")
