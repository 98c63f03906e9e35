"""Run a notebook and its export, as often as it takes to tell a real difference from noise."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from jupyter_spawnsafe.runner.outputs import CellOutput, Comparison, compare, learn_from_outputs, screen_lines
from jupyter_spawnsafe.runner.run_error import RunError
from jupyter_spawnsafe.runner.runs import Runner
from jupyter_spawnsafe.runner.steps import Step
from jupyter_spawnsafe.runner.workspace import Workspace
from jupyter_spawnsafe.translate.result import Translation

_READS_A_CLOCK = re.compile(r"\b(time|perf_counter|monotonic|process_time|default_timer|now|timeit)(_ns)?\(|%time|tqdm")
# What such a cell printed on the machine that saved it says nothing about this one.
_MACHINE_BOUND = re.compile(r"^\s*(!|%?(pip|conda|cd)\s|%%(bash|sh|shell)\b)|drive\.mount\(|files\.upload\(", re.M)
# A difference is believed after this many runs that agree with the first; after more, while runs are cheap.
_FEWEST_REPEATS = 2
_MOST_REPEATS = 6
_CHEAP_SECONDS = 15
_STDERR_LINES = 25


@dataclass(frozen=True)
class ScriptRun:
    lines: list[str]
    failure: str
    """Why it did not reach its end, as the rest of a sentence; empty if it did."""
    complaints: list[str]
    """The end of a failed run's standard error."""


@dataclass(frozen=True)
class RunsCompared:
    script: ScriptRun
    comparison: Comparison
    repeats: int


@dataclass(frozen=True)
class RunComparer:
    translation: Translation
    program: list[Step]
    script: Path
    method: str
    workspace: Workspace
    runner: Runner
    say: Callable[[str], None]

    def against_fork(self) -> RunsCompared:
        self.say("Running the notebook in a kernel under fork.")
        sections = self._sections(self._run_notebook("the notebook"))

        def repeat(_: list[str]) -> None:
            again = self._run_notebook("run again, the notebook")
            for section, lines in zip(sections, again, strict=True):
                section.learn(section.lines, lines)

        return self._compare(sections, repeat)

    def against_saved(self) -> RunsCompared:
        self.say("Comparing with the outputs that are saved in it.")
        cells = [step.cell for step in self.program if step.cell]
        root = str(self.workspace.real_root)
        saved = [re.sub(r"/content\b", lambda _: root, cell.printed or "") for cell in cells]
        sections = self._sections(_by_cell(saved))
        for section, cell in zip(sections, cells, strict=True):
            was_never_run = cell.printed is None and bool(cell.text.strip())
            section.free = was_never_run or bool(_MACHINE_BOUND.search(cell.text))

        def repeat(output: list[str]) -> None:
            # The saved run cannot be repeated, so the export's own runs have to show what varies.
            again = self._run_script()
            if again.failure:
                name = self.translation.document.name
                raise RunError(f"{name}: run again, the export {again.failure}", *again.complaints)
            learn_from_outputs(sections, output, again.lines)

        return self._compare(sections, repeat)

    def _sections(self, printed: list[list[str]]) -> list[CellOutput]:
        is_timed = any(_READS_A_CLOCK.search(cell.text) for cell in self.translation.document.cells)
        labels = [step.label for step in self.program if step.cell]
        return [CellOutput(label, lines, is_timed) for label, lines in zip(labels, printed, strict=True)]

    def _compare(self, sections: list[CellOutput], repeat: Callable[[list[str]], None]) -> RunsCompared:
        """Run the export once. While it differs, let `repeat` teach the sections what is noise."""
        self.say(f"Running its export under {self.method}.")
        script = self._run_script()
        comparison = compare(sections, script.lines)
        if script.failure or not comparison.difference:
            return RunsCompared(script, comparison, 0)
        self.say("They differ. Running again, to see whether the notebook differs from itself.")
        cheap_until = time.monotonic() + _CHEAP_SECONDS
        repeats = 0
        while comparison.difference and repeats < _MOST_REPEATS:
            if repeats >= _FEWEST_REPEATS and time.monotonic() >= cheap_until:
                break
            repeats += 1
            repeat(script.lines)
            comparison = compare(sections, script.lines)
        return RunsCompared(script, comparison, repeats)

    def _run_notebook(self, subject: str) -> list[list[str]]:
        name = self.translation.document.name
        self.workspace.renew()
        run = self.runner.notebook(self.program, os.path.basename(name), self.translation.reducer_options)
        if run.failure:
            failure = self.workspace.at_home(run.failure)
            raise RunError(f"{name}: nothing to compare with: under fork, {subject} {failure}")
        of_cells = run.printed[1:]  # The first step is our set-up.
        return _by_cell([self.workspace.at_home(printed) for printed in of_cells])

    def _run_script(self) -> ScriptRun:
        self.workspace.renew()
        run = self.runner.script(self.script, self.method)
        complaints = self.workspace.at_home(run.complaints).replace(str(self.script), self.script.name)
        lines = screen_lines(self.workspace.at_home(run.printed[0]))
        return ScriptRun(lines, run.failure, screen_lines(complaints)[-_STDERR_LINES:])


def _by_cell(printed: list[str]) -> list[list[str]]:
    """Split what each cell printed into lines. A line that is left open belongs to the cell that ends it."""
    cells = []
    open_line = ""
    for text in printed:
        whole, end, open_line = (open_line + text).rpartition("\n")
        cells.append(screen_lines(whole + end))
    if open_line:
        last_to_print = max(index for index, text in enumerate(printed) if text)
        cells[last_to_print] += screen_lines(open_line)
    return cells
