"""Run both sides, as often as it takes to tell a real difference from noise."""

from __future__ import annotations

import contextlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_spawnsafe.runner.compare.judge import Finding, Judge, Runs
from jupyter_spawnsafe.runner.observe.program import Job
from jupyter_spawnsafe.runner.results import Results, read_journal
from jupyter_spawnsafe.runner.run_error import RunError
from jupyter_spawnsafe.runner.runs import Runner
from jupyter_spawnsafe.runner.sides import Sides
from jupyter_spawnsafe.runner.workspace import Workspace
from jupyter_spawnsafe.runner.written_files import FileWatch

# A difference is believed after this many runs of each side; after more, while they are cheap or it may be chance.
_FEWEST_RUNS = 3
_MOST_RUNS = 7
_CHEAP_SECONDS = 15


@dataclass
class RunComparer:
    sides: Sides
    workspace: Workspace
    runner: Runner
    judge: Judge
    ignored_files: Sequence[str]
    say: Callable[[str], None]
    runs: Runs = field(default_factory=Runs)
    _can_do_without_kernel: bool = True

    def compare(self, saved: Results | None) -> list[Finding]:
        """Compare with the saved results, or else with runs under fork. It stops when a tested run fails."""
        sides = self.sides
        if saved:
            self.say("Comparing with the outputs that are saved in it.")
            self.runs.references.append(saved)
        else:
            self.say(f"Running the {sides.noun}{' in a kernel' if sides.noun == 'notebook' else ''} under fork.")
            self._run_reference()
        self.say(f"Running {'its export' if sides.export else 'it'} under {sides.tested.method}.")
        if not self._run_tested():
            return []
        findings = self.judge.findings(self.runs)
        if _differences(findings):
            self.say("They differ. Running again, to see what changes from run to run.")
        cheap_until = time.monotonic() + _CHEAP_SECONDS
        while self._needs_more_runs(findings, is_cheap=time.monotonic() < cheap_until):
            if not saved:
                findings = self._repeat_references()
            if self._needs_more_runs(findings, is_cheap=True):
                if not self._run_tested():
                    return []
                findings = self.judge.findings(self.runs)
        return findings

    def _needs_more_runs(self, findings: list[Finding], *, is_cheap: bool) -> bool:
        count = len(self.runs.tested)
        if count < _FEWEST_RUNS:
            return any(finding.differing_runs for finding in findings)
        # In a program with unseeded numbers, a rough figure may well repeat a few times under fork.
        has_noise = any(finding.outcome.is_noisy for finding in findings)
        may_be_chance = has_noise and all(finding.is_scattered for finding in _differences(findings))
        return count < _MOST_RUNS and bool(_differences(findings)) and (is_cheap or may_be_chance)

    def _repeat_references(self) -> list[Finding]:
        self._run_reference()
        findings = self.judge.findings(self.runs)
        suspects = [finding for finding in _differences(findings) if finding.kind != "error"]
        may_be_the_kernel = suspects and (not self.runs.without_kernel or any(each.without_kernel for each in suspects))
        is_same_code = self.sides.noun == "notebook" and not self.judge.traits.asks_for_a_kernel
        if not (may_be_the_kernel and is_same_code and self._can_do_without_kernel):
            return findings
        results = self._observe(self.runner.program, self.sides.forked, len(self.runs.without_kernel))
        if results.failure:
            self._can_do_without_kernel = False
            return findings
        self.runs.without_kernel.append(results)
        return self.judge.findings(self.runs)

    def _run_reference(self) -> None:
        sides, earlier = self.sides, len(self.runs.references)
        run = self.runner.kernel if sides.noun == "notebook" else self.runner.program
        results = self._observe(run, sides.forked, earlier)
        if results.failure:
            subject = f"run again, the {sides.noun}" if earlier else f"the {sides.noun}"
            message = f"{sides.translation.document.name}: nothing to compare with: under fork, {subject}"
            complaints = [] if sides.noun == "notebook" else [f"  {line}" for line in results.complaints]
            raise RunError(f"{message} {results.failure}", *complaints)
        self.runs.references.append(results)

    def _run_tested(self) -> bool:
        """Return whether it reached its end."""
        self.runs.tested.append(self._observe(self.runner.program, self.sides.tested, len(self.runs.tested)))
        return not self.runs.tested[-1].failure

    def _observe(self, run: Callable[[Job, int], str], job: Job, number: int) -> Results:
        workspace = self.workspace
        workspace.renew()
        with contextlib.ExitStack() as stack:
            if job is self.sides.tested and self.sides.export:
                job = job._replace(file=str(stack.enter_context(self._export_file(self.sides.export))))
            watch = FileWatch(workspace.writable, self.runner.private)
            failure = run(job, number)
            files = watch.changes(workspace.name_of, self.ignored_files, self.judge.values.store)
        results = read_journal(self.runner.journal, self.judge.values.volatile, workspace.at_home)
        results.files, results.failure = files, workspace.at_home(failure)
        results.complaints = [line.replace(f"{self.runner.private}{os.sep}", "") for line in results.complaints]
        return results

    @contextlib.contextmanager
    def _export_file(self, text: str) -> Iterator[Path]:
        """A script's export has to lie where the script does, which may go by its `__file__`."""
        private, script = self.runner.private, self.sides.tested.file
        path = self.workspace.folder / script if script else private / f"{Path(self.sides.forked.argv[0]).stem}.py"
        if path.parent.resolve().is_relative_to(private):
            path.unlink(missing_ok=True)  # It may be a link to a shared file.
        else:
            descriptor, name = tempfile.mkstemp(".py", f"{path.stem}_spawnsafe_", path.parent)
            os.close(descriptor)
            path = Path(name)
        try:
            path.write_text(text, "utf-8")
            yield path
        finally:
            path.unlink(missing_ok=True)


def _differences(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.outcome.mismatch]
