"""`jupyter spawnsafe verify`."""

from __future__ import annotations

import multiprocessing
import os
import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from jupyter_spawnsafe.checker.render import one_line
from jupyter_spawnsafe.checker.report import counted
from jupyter_spawnsafe.documents.read import read_path
from jupyter_spawnsafe.frontends.commands.export import export_or_refuse
from jupyter_spawnsafe.frontends.settings import SettingsFinder
from jupyter_spawnsafe.frontends.terminal import CommandError, say
from jupyter_spawnsafe.runner.run_error import RunError
from jupyter_spawnsafe.runner.steps import steps
from jupyter_spawnsafe.runner.workspace import FileOptions
from jupyter_spawnsafe.translate.translator import translate

if TYPE_CHECKING:
    from jupyter_spawnsafe.runner.compare_runs import RunsCompared

_REFERENCES = {"fork": "the notebook under fork", "saved": "the saved notebook"}


def main(options: Namespace) -> int:
    if not find_spec("ipykernel") or not find_spec("psutil"):
        raise CommandError("`verify` needs ipykernel: pip install ipykernel")
    from jupyter_spawnsafe.runner.verification import VerifyOptions, verify

    path = Path(options.path)
    against = _reference(options.against)
    if options.method not in multiprocessing.get_all_start_methods():
        raise CommandError(f"this platform has no `{options.method}` start method")
    translation = translate(read_path(path, outputs=against == "saved"))
    if against == "saved" and all(cell.printed is None for cell in translation.document.cells):
        advice = "run it where it works and save it"
        if _can_fork():
            advice = f"use `--against fork`, or {advice}"
        raise CommandError(f"{path}: has no saved outputs to compare with; {advice}")
    files = FileOptions(options.in_place, options.copy, options.share)
    try:
        program = steps(translation)
        script = export_or_refuse(translation.document, options, SettingsFinder(options.config))
        result = verify(
            translation, program, script.text, VerifyOptions(against, options.method, options.timeout, files), say
        )
    except RunError as error:
        raise CommandError(*error.args) from None
    if result.script.failure:
        _show_failure(result, one_line(str(path)), options.method)
        return 1
    _show_comparison(result, one_line(str(path)), options.method, _REFERENCES[against])
    return 1 if result.comparison.difference else 0


def _can_fork() -> bool:
    return hasattr(os, "fork") and "fork" in multiprocessing.get_all_start_methods()


def _reference(asked: Literal["fork", "saved"] | None) -> Literal["fork", "saved"]:
    if asked == "fork" and not _can_fork():
        raise CommandError("this platform cannot fork; use `--against saved`")
    if asked:
        return asked
    return "fork" if _can_fork() and sys.platform != "darwin" else "saved"


def _show_failure(result: RunsCompared, name: str, method: str) -> None:
    verdict = f"{name}: the export {result.script.failure} under {method}."
    if result.comparison.difference:
        verdict += f" Its output departs from the notebook's in {result.comparison.difference.where}."
    print(verdict)
    for line in result.script.complaints:
        print(f"  {one_line(line)}")


def _show_comparison(result: RunsCompared, name: str, method: str, reference: str) -> None:
    export = f"the export under {method}"
    difference, excused = result.comparison.difference, result.comparison.excused
    if difference:
        how = f"differs from {reference}"
        if difference.reordered:
            how = f"prints the same lines as {reference} in another order"
        print(f"{name}: {difference.where}: {export} {how}")
        for side, line in (("notebook", difference.expected), ("export  ", difference.found)):
            print(f"  {side} | {'(no such line)' if line is None else one_line(line)}")
        print(f"This is not noise: it held in {counted(result.repeats, 'more run')}.")
    elif excused:
        print(f"{name}: {export} prints the same as {reference}, but for what changes from run to run.")
    else:
        print(f"{name}: {export} prints the same as {reference} ({counted(len(result.script.lines), 'line')}).")
    if excused:
        print(
            f"The notebook differs from itself in {', '.join(excused)} (timings, unseeded numbers or "
            "the machine). What varies there is not proved."
        )
