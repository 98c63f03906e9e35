"""The way into `verify`: set up the runs, make them, and clear them away."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jupyter_spawnsafe.runner.cleanup import unwind_on_termination
from jupyter_spawnsafe.runner.compare_runs import RunComparer, RunsCompared
from jupyter_spawnsafe.runner.runs import Runner
from jupyter_spawnsafe.runner.steps import Step
from jupyter_spawnsafe.runner.workspace import FileOptions, Workspace
from jupyter_spawnsafe.translate.result import Translation


@dataclass(frozen=True)
class VerifyOptions:
    against: Literal["fork", "saved"]
    method: str
    timeout: float
    files: FileOptions


def verify(
    translation: Translation, program: list[Step], script_text: str, options: VerifyOptions, say: Callable[[str], None]
) -> RunsCompared:
    """Raises RunError if there is nothing to compare. `say` is given each notice as it comes."""
    unwind_on_termination()
    path = Path(translation.document.name)
    home = Path(os.path.abspath(path)).parent.resolve()
    with tempfile.TemporaryDirectory(prefix="verify-", ignore_cleanup_errors=True) as temporary:
        private = Path(temporary).resolve()
        workspace = Workspace(translation, home, private, options.files, say)
        script = private / f"{path.stem}.py"
        script.write_text(script_text, "utf-8")
        runner = Runner(workspace.folder, private, options.timeout, workspace.environment)
        comparer = RunComparer(translation, program, script, options.method, workspace, runner, say)
        place = "its folder" if options.files.in_place else "a scratch copy of its folder"
        say(f"This runs the code in {path}, more than once, in {place}.")
        try:
            if options.against == "fork":
                return comparer.against_fork()
            return comparer.against_saved()
        finally:
            workspace.name_refusals()
