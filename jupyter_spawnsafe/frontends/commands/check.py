"""`jupyter spawnsafe check`."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from jupyter_spawnsafe.checker.finding import Finding
from jupyter_spawnsafe.checker.render import render_github, render_json
from jupyter_spawnsafe.checker.report import Report, counted
from jupyter_spawnsafe.checker.static import check_document
from jupyter_spawnsafe.checker.suppress import unsuppressed
from jupyter_spawnsafe.documents.document import Document, SourceError
from jupyter_spawnsafe.documents.read import read_path
from jupyter_spawnsafe.frontends import inputs
from jupyter_spawnsafe.frontends.settings import Settings, SettingsFinder, rules_named
from jupyter_spawnsafe.frontends.terminal import Progress, say, wants_colour

_FILES_WORTH_A_PROCESS = 8
_MOST_PROCESSES = 61  # Windows' limit


class Outcome(NamedTuple):
    findings: list[Finding]
    problem: str = ""
    """Why the file went unread."""


def main(options: Namespace) -> int:
    finder = SettingsFinder(options.config)
    select = None if options.select is None else _listed_rules(options.select)
    ignore = _listed_rules(options.ignore)
    unwanted = Settings(exclude=tuple(options.exclude))

    def rules_for(path: Path) -> frozenset[str]:
        settings = finder.for_folder(path.parent)
        if select is not None:
            settings = replace(settings, select=select, ignore=frozenset())
        return settings.rules_for(path) - ignore

    def excluded(path: Path) -> bool:
        return unwanted.excludes(path) or finder.for_folder(path.parent).excludes(path)

    arguments = inputs.expand(options.paths) or [inputs.STDIN if options.stdin_filename else "."]
    paths, problems = _gather(arguments, excluded, options.force_exclude)
    outcomes = list(zip(paths, _check_paths(paths, options.jobs), strict=True))
    if inputs.STDIN in arguments:
        path = Path(options.stdin_filename or "<stdin>")
        if not (options.force_exclude and excluded(path)):
            outcomes.append((path, _check(lambda: inputs.read_stdin(options.stdin_filename), path)))

    # A module beside several notebooks is read with each of them, and its faults are reported once.
    findings: dict[object, Finding] = {}
    for path, outcome in outcomes:
        for finding in outcome.findings:
            if finding.rule in rules_for(path) and finding.rule in rules_for(Path(finding.path)):
                place = os.path.abspath(finding.path), finding.cell, finding.line, finding.column
                findings.setdefault((*place, finding.rule, finding.message), finding)
    problems += [outcome.problem for _, outcome in outcomes if outcome.problem]
    read = sum(not outcome.problem for _, outcome in outcomes)
    report = Report(tuple(findings.values()), counted(read, "file"))
    _show(report, read, problems, options.format or finder.for_folder(Path()).format)
    return 2 if problems else 0 if report.ok else 1


def _listed_rules(values: list[str]) -> frozenset[str]:
    return rules_named(" ".join(values).replace(",", " ").split())


def _gather(arguments: list[str], excluded: Callable[[Path], bool], force: bool) -> tuple[list[Path], list[str]]:
    """The files to check, each once, and a message for each folder that cannot be listed."""
    paths: list[Path] = []
    errors: list[OSError] = []
    for path in (Path(argument) for argument in arguments if argument != inputs.STDIN):
        if os.path.isdir(path):
            paths += inputs.files_under(path, excluded, errors.append)
        elif not (force and excluded(path)):
            paths.append(path)
    distinct = {os.path.abspath(path): path for path in paths}
    return list(distinct.values()), [f"{error.filename}: {error.strerror}" for error in errors]


def _check_paths(paths: list[Path], jobs: int | None) -> Iterator[Outcome]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    processes = min(jobs or cores, len(paths) // _FILES_WORTH_A_PROCESS, _MOST_PROCESSES)
    progress = Progress(len(paths))
    try:
        for outcome in _in_parallel(paths, processes) if processes > 1 else map(_check_path, paths):
            progress.advance()
            yield outcome
    finally:
        progress.clear()


def _in_parallel(paths: list[Path], processes: int) -> Iterator[Outcome]:
    """In order. A file that ends its process costs only its own report."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    done, alone = 0, False
    while done < len(paths):
        executor = ProcessPoolExecutor(1 if alone else processes, initializer=_follow_parent)
        try:
            for outcome in executor.map(_check_path, paths[done : done + 1 if alone else None]):
                done += 1
                yield outcome
            alone = False
        except BrokenProcessPool:
            # Any of the files in hand may be to blame, so the first of them is tried by itself.
            if alone:
                yield Outcome([], f"{paths[done]}: the process that checked it died, perhaps for lack of memory")
                done += 1
            alone = not alone
        finally:
            executor.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    import multiprocessing
    import signal
    import threading

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _check_path(path: Path) -> Outcome:
    return _check(lambda: read_path(path), path)


def _check(read: Callable[[], Document], path: Path) -> Outcome:
    try:
        document = read()
        findings = unsuppressed(check_document(document), document)
    except SourceError as error:
        return Outcome([], str(error))
    except Exception as error:
        return Outcome([], f"{path}: a fault in jupyter-spawnsafe stopped its check: {error!r}")
    return Outcome(sorted(findings, key=lambda f: (f.path != document.name, f.path, f.cell or 0, f.line or 0)))


def _show(report: Report, read: int, problems: list[str], style: str) -> None:
    if style == "json":
        print(json.dumps(json.loads(render_json(report)) | ({"unread": problems} if problems else {}), indent=2))
    elif style == "github" and report:
        print(render_github(report))
    elif style == "text" and read:
        unread = f" {counted(len(problems), 'other')} could not be read." if problems else ""
        print(report.text(colour=wants_colour(sys.stdout)) + unread)
    sys.stdout.flush()
    for problem in problems:
        say(problem, "error")
    if not read and not problems:
        say("there is no notebook or script to check", "warning")
