"""Checks files in the light of their projects: from each entry point, and then what no entry point calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from jupyter_spawnsafe.analysis.analyse import Position
from jupyter_spawnsafe.analysis.project.layout import absolute
from jupyter_spawnsafe.analysis.project.programs import Program, analyse_entry_point, analyse_group, plan
from jupyter_spawnsafe.analysis.project.sources import Project, projects_of
from jupyter_spawnsafe.checker.finding import Finding, route_of
from jupyter_spawnsafe.checker.jobs import FileResult, Job, run_jobs
from jupyter_spawnsafe.checker.static import findings_of
from jupyter_spawnsafe.checker.suppress import unsuppressed
from jupyter_spawnsafe.documents.document import Document, SourceError
from jupyter_spawnsafe.documents.read import read_path
from jupyter_spawnsafe.syntax.deep_stack import deep_stack


def check_projects(
    paths: Sequence[Path], processes: int | None, folders: Sequence[Path], skips: Callable[[Path], bool]
) -> Iterator[FileResult]:
    """The order is that of `programs`, with each of its three stages spread over the processes."""
    plans = {project: plan(project, skips) for project in projects_of(paths, folders)}
    called: set[Position] = set()
    scripts: set[Path] = set()

    def run(jobs: list[Job]) -> Iterator[FileResult]:
        for result in run_jobs(jobs, processes):
            called.update(result.called)
            scripts.update(result.scripts)
            yield result

    yield from run([_entry_job(project, file) for project in plans for file in plans[project].entry_points])
    groups = [(project, files) for project in plans for files in plans[project].module_groups]
    called_by_programs = frozenset(called)
    yield from run([_group_job(project, files, called_by_programs) for project, files in groups])
    yield from run([_entry_job(project, file) for project, files in groups for file in files if file in scripts])


def check_in_its_project(document: Document, path: Path, folders: Sequence[Path]) -> FileResult:
    """Check one document as an entry point, and none of the files that import it."""
    [project] = projects_of([path], folders)
    return _check_document(project, document, absolute(path))


def _entry_job(project: Project, file: Path) -> Job:
    return Job([Path(project.shown(file))], partial(_check_entry_point, project, file))


def _group_job(project: Project, files: list[Path], called: frozenset[Position]) -> Job:
    return Job([Path(project.shown(file)) for file in files], partial(_check_group, project, files, called))


def _check_entry_point(project: Project, file: Path) -> list[FileResult]:
    try:
        return [_check_document(project, read_path(project.shown(file)), file)]
    except SourceError:
        if file in project.named:
            raise
        return []  # What cannot be read cannot run, and so sends nothing of the named files to workers.


@deep_stack
def _check_document(project: Project, document: Document, file: Path) -> FileResult:
    program = analyse_entry_point(project, document)
    findings = unsuppressed(findings_of(*program), document)
    is_named = file in project.named
    if not is_named:
        findings = _about_named_files(project, program, findings)
    path = Path(project.shown(file))
    return FileResult(path, findings, "", is_named, frozenset(program.called), tuple(program.scripts))


@deep_stack
def _check_group(project: Project, files: list[Path], called: frozenset[Position]) -> list[FileResult]:
    program = analyse_group(project, files, called)
    findings = unsuppressed(findings_of(*program), program.translation.document)
    by_file: dict[Path, list[Finding]] = {file: _misspelt_comments(project, file) for file in files}
    for finding in _about_named_files(project, program, findings):
        by_file.get(absolute(finding.path), by_file[files[0]]).append(finding)
    results = [FileResult(Path(project.shown(file)), by_file[file], is_named=file in project.named) for file in files]
    results[0] = results[0]._replace(scripts=tuple(program.scripts))
    return results


def _misspelt_comments(project: Project, file: Path) -> list[Finding]:
    if file not in project.named:
        return []
    module = project.module(file)
    return unsuppressed([], Document(module.path, "script", (module.cell,)))


def _about_named_files(project: Project, program: Program, findings: list[Finding]) -> list[Finding]:
    """The findings that stand in a named file, whose route ends in one, or whose lost state one's code may read."""
    in_workers = [module.cell for launch in program.facts.launches for module in launch.modules]
    workers_run_named_code = any(code and absolute(code.path) in project.named for code in in_workers)

    def is_about_one(finding: Finding) -> bool:
        sent_at = route_of(finding).sent_at
        if finding.rule == "library-state" and workers_run_named_code:
            return True
        return absolute(finding.path) in project.named or bool(sent_at and absolute(sent_at.path) in project.named)

    return list(filter(is_about_one, findings))
