"""`jupyter spawnsafe verify`."""

from __future__ import annotations

import multiprocessing
import os
import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from jupyter_spawnsafe.documents.read import read_path
from jupyter_spawnsafe.frontends.commands.export import export_or_refuse
from jupyter_spawnsafe.frontends.settings import SettingsFinder
from jupyter_spawnsafe.frontends.terminal import CommandError, say
from jupyter_spawnsafe.runner import sides
from jupyter_spawnsafe.runner.compare.outcome import Tolerance
from jupyter_spawnsafe.runner.run_error import RunError
from jupyter_spawnsafe.runner.steps import steps
from jupyter_spawnsafe.runner.workspace import FileOptions
from jupyter_spawnsafe.translate.translator import translate


def main(options: Namespace) -> int:
    if not find_spec("ipykernel") or not find_spec("psutil"):
        raise CommandError("`verify` needs ipykernel: pip install ipykernel")
    from jupyter_spawnsafe.frontends.verdict import show_verdict
    from jupyter_spawnsafe.runner.verification import VerifyOptions, verify

    if options.method not in multiprocessing.get_all_start_methods():
        raise CommandError(f"this platform has no `{options.method}` start method")
    if options.against == "fork" and not _can_fork():
        raise CommandError("this platform cannot fork; use `--against saved`")
    try:
        chosen = _sides(options)
        against = _reference(chosen, options.against)
        files = FileOptions(options.in_place, options.copy, options.share)
        tolerance = Tolerance(options.rtol, options.atol)
        settings = VerifyOptions(against, options.timeout, files, tolerance, options.ignore, options.ignore_file)
        verdict = verify(chosen, settings, say)
    except RunError as error:
        raise CommandError(*error.args) from None
    return show_verdict(verdict, chosen, against)


def _sides(options: Namespace) -> sides.Sides:
    arguments = options.arguments
    if options.module is not None and options.path is not None:
        raise CommandError(f"-m takes no file; if `{options.path}` is the module's argument, put it after `--`")
    if options.strategy and (options.module is not None or options.bare):
        raise CommandError("--strategy is an option of the export, which -m and --bare leave out")
    if options.module is not None:
        return sides.of_module(options.module, arguments, options.method)
    if options.path is None and not arguments:
        raise CommandError("name the notebook, script or module to verify (see `jupyter spawnsafe verify --help`)")
    path, *arguments = arguments if options.path is None else [options.path, *arguments]
    translation = translate(read_path(Path(path), outputs=True))
    steps(translation)  # A cell that does not parse is a better reason to refuse than what the exporter would say.
    export = None
    if not options.bare:
        export = export_or_refuse(translation.document, options, SettingsFinder(options.config)).text
    return sides.of_document(translation, export, arguments, options.method)


def _can_fork() -> bool:
    return hasattr(os, "fork") and "fork" in multiprocessing.get_all_start_methods()


def _reference(chosen: sides.Sides, asked: Literal["fork", "saved"] | None) -> Literal["fork", "saved"]:
    prefers_saved = not _can_fork() or (sys.platform == "darwin" and chosen.noun == "notebook")
    against = asked or ("saved" if prefers_saved else "fork")
    document = chosen.translation.document
    if against == "saved" and all(cell.printed is None for cell in document.cells):
        advice = ["use `--against fork`"] if _can_fork() else []
        if chosen.noun == "notebook":
            advice.append("run it where it works and save it")
        remedy = ", or ".join(advice) or "verify it on a platform that can fork"
        raise CommandError(f"{document.name}: has no saved outputs to compare with; {remedy}")
    return against
