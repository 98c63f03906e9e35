"""`jupyter spawnsafe verify`."""

from __future__ import annotations

import multiprocessing
import os
import re
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from jupyter_spawnsafe.checker.render import printable
from jupyter_spawnsafe.checker.report import counted
from jupyter_spawnsafe.documents.read import read_path
from jupyter_spawnsafe.frontends.commands.export import export_or_refuse
from jupyter_spawnsafe.frontends.settings import SettingsFinder
from jupyter_spawnsafe.frontends.terminal import CommandError, say
from jupyter_spawnsafe.runner.outputs import Comparison, Section, compare, learn_from_outputs, screen_lines
from jupyter_spawnsafe.runner.scratch import Scratch
from jupyter_spawnsafe.runner.steps import Step, reducer_options, steps
from jupyter_spawnsafe.translate.result import Translation
from jupyter_spawnsafe.translate.translator import translate

_READS_A_CLOCK = re.compile(r"\b(time|perf_counter|monotonic|process_time|default_timer|now|timeit)(_ns)?\(|%time|tqdm")
# What such a cell printed on the machine that saved it says nothing about this one.
_MACHINE_BOUND = re.compile(r"^\s*(!|%?(pip|conda|cd)\s|%%(bash|sh|shell)\b)|drive\.mount\(|files\.upload\(", re.M)
# A difference is believed after this many runs that agree with the first; after more, while runs are cheap.
_FEWEST_REPEATS, _MOST_REPEATS, _CHEAP_SECONDS = 2, 6, 15
_STDERR_LINES = 25


def main(options: Namespace) -> int:
    if not find_spec("ipykernel") or not find_spec("psutil"):
        raise CommandError("`verify` needs ipykernel: pip install ipykernel")
    path = Path(options.path)
    can_fork = hasattr(os, "fork") and "fork" in multiprocessing.get_all_start_methods()
    against = options.against or ("fork" if can_fork and sys.platform != "darwin" else "saved")
    if against == "fork" and not can_fork:
        raise CommandError("this platform cannot fork; use `--against saved`")
    if options.method not in multiprocessing.get_all_start_methods():
        raise CommandError(f"this platform has no `{options.method}` start method")
    translation = translate(read_path(path, outputs=against == "saved"))
    if against == "saved" and not any(cell.printed is not None for cell in translation.document.cells):
        advice = "use `--against fork`, or " * can_fork + "run it where it works and save it"
        raise CommandError(f"{path}: has no saved outputs to compare with; {advice}")
    program = steps(translation)
    text = export_or_refuse(translation.document, options, SettingsFinder(options.config)).text
    with tempfile.TemporaryDirectory(prefix="verify-", ignore_cleanup_errors=True) as private:
        proof = _Proof(options, translation, program, text, Path(private).resolve())
        return proof.against_fork() if against == "fork" else proof.against_saved()


class _Proof:
    def __init__(
        self, options: Namespace, translation: Translation, program: list[Step], text: str, private: Path
    ) -> None:
        from jupyter_spawnsafe.runner.cleanup import unwind_on_termination
        from jupyter_spawnsafe.runner.runs import Runner

        unwind_on_termination()
        self._path, self._method = Path(options.path), options.method
        self._program, self._reducers = program, reducer_options(translation)
        self._cells = [step for step in program if step.cell]
        self._timed = any(_READS_A_CLOCK.search(cell.text) for cell in translation.document.cells)
        self._home = Path(os.path.abspath(self._path)).parent.resolve()
        self._scratch = None if options.in_place else Scratch(self._home, private)
        self._runner = Runner(self._scratch.folder if self._scratch else self._home, private, options.timeout)
        self._script = private / f"{self._path.stem}.py"
        self._script.write_text(text, "utf-8")
        place = "a scratch copy of its folder" if self._scratch else "its folder"
        say(f"This runs the code in {self._path}, more than once, in {place}.")
        if self._scratch and self._scratch.linked:
            names = [entry.name for entry in self._scratch.linked]
            say(f"Linked, not copied, so open to its writes: {', '.join(names[:5])}{', ...' * (len(names) > 5)}")

    def against_fork(self) -> int:
        say("Running the notebook in a kernel under fork.")
        printed = self._run_notebook("the notebook")
        sections = [Section(step.label, lines, self._timed) for step, lines in zip(self._cells, printed, strict=True)]

        def repeat(_: list[str]) -> None:
            for section, lines in zip(sections, self._run_notebook("run again, the notebook"), strict=True):
                section.learn(section.lines, lines)

        return self._judge(sections, repeat, "the notebook under fork")

    def against_saved(self) -> int:
        say("Comparing with the outputs that are saved in it.")
        cells = [step.cell for step in self._cells if step.cell]
        saved = [re.sub(r"/content\b", lambda _: str(self._home), cell.printed or "") for cell in cells]
        sections = [Section(s.label, lines, self._timed) for s, lines in zip(self._cells, _by_cell(saved), strict=True)]
        for section, cell in zip(sections, cells, strict=True):
            never_run = cell.printed is None and bool(cell.text.strip())
            section.free = never_run or bool(_MACHINE_BOUND.search(cell.text))

        def repeat(output: list[str]) -> None:
            # The saved run cannot be repeated, so the export's own runs have to show what varies.
            again, failure = self._run_script()
            if failure:
                raise CommandError(f"{self._path}: run again, the export {failure[0]}", *failure[1:])
            learn_from_outputs(sections, output, again)

        return self._judge(sections, repeat, "the saved notebook")

    def _judge(self, sections: list[Section], repeat: Callable[[list[str]], None], reference: str) -> int:
        say(f"Running its export under {self._method}.")
        output, failure = self._run_script()
        result = compare(sections, output)
        if failure:
            after = (
                f" Its output departs from the notebook's in {result.difference.where}." if result.difference else ""
            )
            print(f"{printable(str(self._path))}: the export {failure[0]} under {self._method}.{after}")
            print("".join(f"  {printable(line)}\n" for line in failure[1:]), end="")
            return 1
        if result.difference:
            say("They differ. Running again, to see whether the notebook differs from itself.")
        cheap_until, count = time.monotonic() + _CHEAP_SECONDS, 0
        while result.difference and count < (_MOST_REPEATS if time.monotonic() < cheap_until else _FEWEST_REPEATS):
            count += 1
            repeat(output)
            result = compare(sections, output)
        self._report(result, len(output), reference, count)
        return 1 if result.difference else 0

    def _report(self, result: Comparison, lines: int, reference: str, repeats: int) -> None:
        name, export = printable(str(self._path)), f"the export under {self._method}"
        if difference := result.difference:
            how = "prints the same lines as {} in another order" if difference.reordered else "differs from {}"
            print(f"{name}: {difference.where}: {export} {how.format(reference)}")
            for side, line in (("notebook", difference.expected), ("export  ", difference.found)):
                print(f"  {side} | {'(no such line)' if line is None else printable(line)}")
            print(f"This is not noise: it held in {counted(repeats, 'more run')}.")
        elif result.excused:
            print(f"{name}: {export} prints the same as {reference}, but for what changes from run to run.")
        else:
            print(f"{name}: {export} prints the same as {reference} ({counted(lines, 'line')}).")
        if result.excused:
            print(
                f"The notebook differs from itself in {', '.join(result.excused)} (timings, unseeded numbers or "
                "the machine). What varies there is not proved."
            )

    def _run_notebook(self, subject: str) -> list[list[str]]:
        self._renew()
        run = self._runner.notebook(self._program, self._path.name, self._reducers)
        if run.failure:
            raise CommandError(f"{self._path}: nothing to compare with: under fork, {subject} {run.failure}")
        return _by_cell([self._at_home(printed) for printed in run.printed[1:]])

    def _run_script(self) -> tuple[list[str], list[str]]:
        """Its lines; and if it failed, how, then the end of its standard error."""
        self._renew()
        run = self._runner.script(self._script, self._method)
        complaints = screen_lines(run.complaints.replace(str(self._script), self._script.name))[-_STDERR_LINES:]
        return screen_lines(self._at_home(run.printed[0])), [run.failure, *complaints] if run.failure else []

    def _renew(self) -> None:
        try:
            if self._scratch:
                self._scratch.renew()
        except OSError as error:
            raise CommandError(f"cannot copy {self._home} ({error}); --in-place runs there instead") from None

    def _at_home(self, printed: str) -> str:
        return printed.replace(str(self._runner.folder), str(self._home))


def _by_cell(printed: list[str]) -> list[list[str]]:
    """A line that is left open belongs to the cell that ends it."""
    cells, rest = [], ""
    for text in printed:
        whole, end, rest = (rest + text).rpartition("\n")
        cells.append(screen_lines(whole + end))
    if rest:
        cells[max(index for index, text in enumerate(printed) if text)] += screen_lines(rest)
    return cells
