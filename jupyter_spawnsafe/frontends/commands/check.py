"""`jupyter spawnsafe check`."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from jupyter_spawnsafe.checker.advice import as_help
from jupyter_spawnsafe.checker.batch import check_files, check_source
from jupyter_spawnsafe.checker.finding import Finding, distinct
from jupyter_spawnsafe.checker.jobs import FileResult
from jupyter_spawnsafe.checker.render import render_github, render_json
from jupyter_spawnsafe.checker.report import Report, counted
from jupyter_spawnsafe.checker.rules import UnknownRuleError, rules_named
from jupyter_spawnsafe.documents.folders import files_under
from jupyter_spawnsafe.fixer.scope import Scope
from jupyter_spawnsafe.frontends import inputs
from jupyter_spawnsafe.frontends.settings import Settings, SettingsError, SettingsFinder
from jupyter_spawnsafe.frontends.terminal import CommandError, Progress, say, wants_colour
from jupyter_spawnsafe.options import Format


class _Selection:
    """Which files are checked and which rules reported, by the options and each folder's settings."""

    def __init__(self, options: Namespace, finder: SettingsFinder) -> None:
        self._finder = finder
        self._select = None if options.select is None else _listed_rules(options.select)
        self._ignore = _listed_rules(options.ignore)
        self._command_line = Settings(exclude=tuple(options.exclude))
        self._excludes_named_files: bool = options.force_exclude
        self.bad_settings: dict[str, None] = {}
        """A message for each pyproject.toml that cannot be read. The files under it are not checked."""

    def has_settings(self, path: Path) -> bool:
        try:
            self._finder.for_folder(path.parent)
        except SettingsError as error:
            self.bad_settings[str(error)] = None
            return False
        return True

    def excludes(self, path: Path) -> bool:
        if self._command_line.excludes(path):
            return True
        return not self.has_settings(path) or self._finder.for_folder(path.parent).excludes(path)

    def excludes_named(self, path: Path) -> bool:
        """Whether a file is left out although an argument names it."""
        return self._excludes_named_files and self.excludes(path)

    def reports(self, finding: Finding, checked: Path) -> bool:
        """Whether a rule is on both for the file that was checked and for the one that holds the fault."""
        return all(finding.rule in self._rules_for(path) for path in (checked, Path(finding.path)))

    def _rules_for(self, path: Path) -> frozenset[str]:
        settings = self._finder.for_folder(path.parent)
        if self._select is not None:
            settings = settings._replace(select=self._select, ignore=frozenset())
        return settings.rules_for(path) - self._ignore


class Survey(NamedTuple):
    """The result of checking what the options name."""

    report: Report
    files_read: int
    problems: list[str]
    scope: Scope

    @property
    def status(self) -> int:
        if self.problems:
            return 2
        return 0 if self.report.ok else 1

    def say_problems(self) -> None:
        for problem in self.problems:
            say(problem, "error")
        if not self.files_read and not self.problems:
            say("there is no notebook or script to check", "warning")


def main(options: Namespace) -> int:
    finder = SettingsFinder(options.config)
    style = options.format or finder.for_folder(Path()).format
    found = survey(options, finder)
    _show(found, style)
    return found.status


def survey(options: Namespace, finder: SettingsFinder) -> Survey:
    selection = _Selection(options, finder)
    arguments = inputs.expand(options.paths)
    if not arguments:
        arguments = [inputs.STDIN if options.stdin_filename else "."]

    paths, problems = _gather(arguments, selection)
    folders = [Path(argument) for argument in arguments if os.path.isdir(argument)]
    results = _with_progress(check_files(paths, options.jobs, folders, selection.excludes), len(paths))
    stdin_path = Path(options.stdin_filename or "<stdin>")
    if inputs.STDIN in arguments and not selection.excludes_named(stdin_path):
        results.append(check_source(lambda: inputs.read_stdin(options.stdin_filename), stdin_path))

    findings: list[Finding] = []
    for result in results:
        findings += [finding for finding in result.findings if selection.reports(finding, result.path)]
    problems += [result.problem for result in results if result.problem]
    files_read = len({result.path for result in results if result.is_named and not result.problem})
    # A module is read with each entry point that imports it, and its faults are reported once.
    report = Report(tuple(_file_by_file(distinct(findings), paths)), counted(files_read, "file"))
    return Survey(report, files_read, problems, Scope(paths, folders, selection.excludes, selection.reports))


def _file_by_file(findings: list[Finding], paths: list[Path]) -> list[Finding]:
    """Sort by place, with the files in the order in which they were named."""
    ranks = {os.path.abspath(path): rank for rank, path in enumerate(paths)}

    def place(finding: Finding) -> tuple[int, str, int, int, int]:
        rank = ranks.get(os.path.abspath(finding.path), len(ranks))
        return rank, finding.path, finding.cell or 0, finding.line or 0, finding.column or 0

    return sorted(findings, key=place)


def _listed_rules(values: list[str]) -> frozenset[str]:
    try:
        return rules_named(" ".join(values).replace(",", " ").split())
    except UnknownRuleError as error:
        raise CommandError(str(error)) from None


def _gather(arguments: list[str], selection: _Selection) -> tuple[list[Path], list[str]]:
    """The files to check, each once, and a message for each folder that cannot be listed or has bad settings."""
    paths: list[Path] = []
    errors: list[OSError] = []
    for argument in arguments:
        if argument == inputs.STDIN:
            continue
        path = Path(argument)
        if os.path.isdir(path):
            paths += files_under(path, selection.excludes, errors.append)
        elif not selection.excludes_named(path) and selection.has_settings(path):
            paths.append(path)
    by_location = {os.path.abspath(path): path for path in paths}
    problems = [f"{error.filename}: {error.strerror}" for error in errors]
    return list(by_location.values()), [*problems, *selection.bad_settings]


def _with_progress(coming: Iterator[FileResult], total: int) -> list[FileResult]:
    results = []
    progress = Progress(total)
    waiting_for = total
    try:
        for result in coming:
            results.append(result)
            if result.is_named and waiting_for:
                waiting_for -= 1
                progress.advance()
    finally:
        progress.clear()
    return results


def _show(found: Survey, style: Format) -> None:
    report, files_read, problems, scope = found
    if style == "json":
        print(render_json(report, problems))
    elif style == "github" and report:
        print(render_github(report))
    elif style == "text" and files_read:
        text = _with_fixes(report, scope).text(colour=wants_colour(sys.stdout))
        if problems:
            text += f" {counted(len(problems), 'other')} could not be read."
        print(text)
    sys.stdout.flush()
    found.say_problems()


def _with_fixes(report: Report, scope: Scope) -> Report:
    """The same report, in which `fix` is the advice for each finding that it would repair."""
    if not any(map(scope.may_fix, report)):
        return report
    from jupyter_spawnsafe.fixer.project import fixable

    try:
        repaired = fixable(report.findings, scope)
    except Exception:  # The report stands without this advice, and `fix` itself shows what is wrong.
        return report
    advised = {finding: replace(finding, help=as_help(finding.help).cured_by("fix")) for finding in repaired}
    return replace(report, findings=tuple(advised.get(finding, finding) for finding in report))
