"""What runs around each cell while the watch or the reducers are on."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from IPython.display import display

from jupyter_spawnsafe.checker.advice import reducers_are_on
from jupyter_spawnsafe.checker.report import Report, with_reducers_on
from jupyter_spawnsafe.frontends.terminal import wants_colour

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

    from jupyter_spawnsafe.checker.kernel.watch import Watch


class CellEvents:
    """Holds the watch, and explains a cell's pickling error under its traceback."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._watch: Watch | None = None
        self._is_registered = False

    @classmethod
    def of(cls, shell: InteractiveShell) -> CellEvents:
        """The shell's one instance, which outlives a reload of the extension."""
        events: CellEvents = shell.meta.setdefault("jupyter_spawnsafe", cls(shell))
        return events

    @property
    def is_watching(self) -> bool:
        return self._watch is not None

    def watch(self, on: bool) -> None:
        if on and not self._watch:
            from jupyter_spawnsafe.checker.kernel.watch import Watch

            self._watch = Watch(self._shell, self.show)
        elif not on and self._watch:
            self._watch.stop()
            self._watch = None
        self.update()

    def update(self) -> None:
        """Listen to cells while the watch or the reducers are on. Call this when either has been switched."""
        if reducers_are_on():
            from jupyter_spawnsafe.runtime.process.cell_sources import name_cells

            name_cells(self._name_cell)
        is_wanted = self.is_watching or reducers_are_on()
        if is_wanted and not self._is_registered:
            self._shell.events.register("post_run_cell", self._after_cell)
        elif self._is_registered and not is_wanted:
            self._shell.events.unregister("post_run_cell", self._after_cell)
        self._is_registered = is_wanted

    def show(self, report: Report) -> None:
        """Show a report as HTML in a kernel, and as text in a terminal."""
        if reducers_are_on():
            report = with_reducers_on(report)
        if getattr(self._shell, "kernel", None):
            display(report)  # type: ignore[no-untyped-call]
        else:
            print(report.text(colour=wants_colour(sys.stdout)))

    def _name_cell(self, filename: str) -> tuple[str, str] | None:
        """The name and the text that a worker's traceback shows for a compiled cell."""
        from jupyter_spawnsafe.checker.live.history import History, cached_source

        count = History.of(self._shell).cell_compiled_as(filename)
        if not count:
            return None
        return f"cell {count}", cached_source(filename)

    def _after_cell(self, result: ExecutionResult | None) -> None:
        if result is not None and result.error_in_exec is not None:
            from jupyter_spawnsafe.checker.kernel.explain_error import explain_error

            report = explain_error(result.error_in_exec, self._shell, reducers_are_on=reducers_are_on())
            if report:
                self.show(report)
        if self._watch:
            self._watch.new_cell()
