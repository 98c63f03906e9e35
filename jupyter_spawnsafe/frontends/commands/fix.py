"""`jupyter spawnsafe fix`."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace

from jupyter_spawnsafe.checker.advice import Help, as_help
from jupyter_spawnsafe.checker.finding import Finding, identity
from jupyter_spawnsafe.checker.render import one_line
from jupyter_spawnsafe.checker.report import Report, counted
from jupyter_spawnsafe.fixer.project import Repairs, repair
from jupyter_spawnsafe.fixer.scope import BY_HAND
from jupyter_spawnsafe.fixer.source_file import Change
from jupyter_spawnsafe.frontends import inputs
from jupyter_spawnsafe.frontends.commands.check import Survey, survey
from jupyter_spawnsafe.frontends.save_script import WriteError, write_together
from jupyter_spawnsafe.frontends.settings import SettingsFinder
from jupyter_spawnsafe.frontends.terminal import CommandError, say, wants_colour

_WRITABLE = 0o222
_FOR_NOTEBOOKS = "notebooks are left alone: export one with `jupyter spawnsafe export`, or run `%spawnsafe on` in it"


def main(options: Namespace) -> int:
    if inputs.STDIN in options.paths:
        raise CommandError("`fix` repairs files, and cannot read standard input")
    finder = SettingsFinder(options.config)
    found = survey(options, finder)
    repairs = repair(found.report.findings, found.scope)
    if options.diff:
        _show_patch(repairs, found)
    else:
        if repairs.changes:
            _write(repairs.changes)
            found = survey(options, finder)
        _show_result(repairs, found)
    sys.stdout.flush()
    for caution in repairs.cautions:
        say(caution, "warning")
    names_notebook = any(path.lower().endswith(".ipynb") for path in options.paths)
    if names_notebook or any(finding.cell is not None for finding in found.report):
        say(_FOR_NOTEBOOKS, "note")
    found.say_problems()
    return found.status


def _write(changes: list[Change]) -> None:
    for change in changes:
        # Root may write anything, but a file without the permission is still meant to stay as it is.
        if not os.access(change.path, os.W_OK) or not change.path.stat().st_mode & _WRITABLE:
            raise CommandError(f"{change.path}: is read-only, so no file was changed")
        if change.path.read_bytes() != change.before:
            raise CommandError(f"{change.path}: was edited while `fix` ran, so no file was changed")
    try:
        write_together({change.path: change.after for change in changes})
    except WriteError as error:
        raise CommandError(str(error)) from None


def _show_patch(repairs: Repairs, found: Survey) -> None:
    """Standard output gets the patch and nothing else."""
    sys.stdout.flush()
    for change in repairs.changes:
        sys.stdout.buffer.write(change.patch())
    sys.stdout.buffer.flush()
    left = _with_reasons(found.report, repairs.refused_before, without=repairs.fixed)
    if left:
        print(left.text(colour=wants_colour(sys.stderr)), file=sys.stderr)
    say(f"Would fix {_tally(repairs)}." if repairs.changes else "There is nothing that can be fixed.")


def _show_result(repairs: Repairs, found: Survey) -> None:
    for finding in repairs.fixed:
        print(one_line(f"{finding.path}:{finding.line}: fixed {finding.rule}"))
    if repairs.changes:
        print(f"Fixed {_tally(repairs)}.")
    if found.files_read:
        if repairs.changes and found.report:
            print()
        print(_with_reasons(found.report, repairs.refused_after, without=[]).text(colour=wants_colour(sys.stdout)))


def _tally(repairs: Repairs) -> str:
    return f"{counted(len(repairs.fixed), 'finding')} in {counted(len(repairs.changes), 'file')}"


def _with_reasons(report: Report, refused: Mapping[Finding, str], without: list[Finding]) -> Report:
    """The findings that are left. One that was tried says why it stays, and what to do by hand."""
    reasons = {identity(finding): reason for finding, reason in refused.items()}
    left = []
    for finding in report:
        if finding in without:
            continue
        if finding.cell is None and finding.rule in BY_HAND:
            reason = reasons.get(identity(finding))
            why = f"not fixed: {reason}. By hand: " if reason else ""
            finding = replace(finding, help=Help(why + BY_HAND[finding.rule], as_help(finding.help).cure))
        left.append(finding)
    return replace(report, findings=tuple(left))
