"""The way into `verify`: set up the runs, make them, and clear them away."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jupyter_spawnsafe.runner.cleanup import unwind_on_termination
from jupyter_spawnsafe.runner.compare.judge import Finding, Judge
from jupyter_spawnsafe.runner.compare.lines import Order
from jupyter_spawnsafe.runner.compare.outcome import Tolerance
from jupyter_spawnsafe.runner.compare.values import ValueComparer
from jupyter_spawnsafe.runner.compare.volatile import Volatile
from jupyter_spawnsafe.runner.compare_runs import RunComparer
from jupyter_spawnsafe.runner.leaves import Store
from jupyter_spawnsafe.runner.observe.journal import STORE
from jupyter_spawnsafe.runner.results import Channel, Results, read_saved
from jupyter_spawnsafe.runner.runs import Runner
from jupyter_spawnsafe.runner.sides import Sides
from jupyter_spawnsafe.runner.traits import traits_of
from jupyter_spawnsafe.runner.workspace import FileOptions, Workspace, listed


@dataclass(frozen=True)
class VerifyOptions:
    against: Literal["fork", "saved"]
    timeout: float
    files: FileOptions
    tolerance: Tolerance
    ignored_lines: Sequence[re.Pattern[str]]
    ignored_files: Sequence[str]


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding]
    tested: list[Results]
    """Each run under spawn. If the last one failed, there are no findings."""
    left_out: list[str]
    """What was not compared, each as a phrase."""


def verify(sides: Sides, options: VerifyOptions, say: Callable[[str], None]) -> Verdict:
    """Raises RunError if there is nothing to compare with. `say` is given each notice as it comes."""
    unwind_on_termination()
    translation = sides.translation
    typed = "\n".join(cell.text for cell in translation.document.cells if cell.kind == "code")
    translated = "\n".join(plain.code for plain in translation.cells if plain.cell.kind == "code")
    traits = traits_of(typed, translated, translation.document.folder or sides.home)
    volatile = Volatile(traits.reads_a_clock, options.against == "saved", options.ignored_lines)
    with tempfile.TemporaryDirectory(prefix="verify-", ignore_cleanup_errors=True) as temporary:
        private = Path(temporary).resolve()
        workspace = Workspace(translation, sides.home, private, options.files, say, sides.tested.argv[1:])
        runner = Runner(workspace.folder, private, options.timeout, workspace.environment)
        store = Store(private / STORE)
        store.folder.mkdir()
        saved = read_saved(sides.program, workspace.real_root, volatile, store) if options.against == "saved" else None
        values = ValueComparer(store, options.tolerance, volatile)
        orders = _saved_orders(sides, saved) if saved else None
        judge = Judge(values, traits, sides.value_cells, orders, workspace.at_home)
        comparer = RunComparer(sides, workspace, runner, judge, options.ignored_files, say)
        folder = "its folder" if sides.noun == "notebook" else str(sides.home)
        place = folder if options.files.in_place else f"a scratch copy of {folder}"
        say(f"This runs the code in {translation.document.name}, more than once, in {place}.")
        try:
            findings = comparer.compare(saved)
        finally:
            workspace.name_refusals()
    left_out = [*_left_out_of_saved(sides, saved)] if saved else [*_left_out(sides, findings, traits.uses_stderr)]
    if traits.takes_what_comes_first or comparer.runs.tested[0].all_lines(Channel.WORKERS_PRINTED):
        left_out.append("the order in which workers finish")
    left_out += [f"lines that match `{pattern.pattern}`" for pattern in options.ignored_lines]
    left_out += [f"files that match `{pattern}`" for pattern in options.ignored_files]
    return Verdict(findings, comparer.runs.tested, left_out)


def _saved_orders(sides: Sides, saved: Results) -> dict[str, Order]:
    """What a library showed as HTML in a kernel, it may print in a script."""
    with_html = {step.label for step in sides.program if step.cell and step.cell.shows_html}
    return {label: "contained" if label in with_html else "fixed" for label in saved.lines[Channel.PRINTED]}


def _left_out(sides: Sides, findings: list[Finding], uses_stderr: bool) -> Iterator[str]:
    yield "figures, progress bars and warnings"
    if not uses_stderr:
        yield "what libraries print on standard error"
    unread = [finding.where for finding in findings if finding.kind == "value" and finding.outcome.is_partial]
    if unread:
        yield f"objects that show no data, in the last value of {listed(unread)}"
    if sides.lost_values:
        yield f"the last value of {listed(list(sides.lost_values))}, which was not found in the export"


def _left_out_of_saved(sides: Sides, saved: Results) -> Iterator[str]:
    yield "files, log records, standard error, HTML, figures and progress bars"
    cells = {step.label: step.cell for step in sides.program if step.cell and step.cell.text.strip()}
    skipped = [label for label in cells if label not in saved.lines[Channel.PRINTED]]
    if skipped:
        yield f"{listed(skipped)} (never run, or bound to the machine)"
    compared = {label for label in saved.values if label in sides.value_cells}
    unread = [label for label, cell in cells.items() if cell.shown and label not in {*compared, *skipped}]
    if unread:
        yield f"the last value of {listed(unread)}, which was not saved as plain data"
