"""What runs around each cell while the watch or the reducers are on."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from IPython.display import display

from jupyter_spawnsafe.checker.report import Report
from jupyter_spawnsafe.frontends.terminal import wants_colour

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

    from jupyter_spawnsafe.checker.kernel.watch import Watch


class Hooks:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._watch: Watch | None = None
        self._is_registered = False

    @classmethod
    def of(cls, shell: InteractiveShell) -> Hooks:
        """One for each shell, which outlives a reload of the extension."""
        hooks: Hooks = shell.meta.setdefault("jupyter_spawnsafe", cls(shell))
        return hooks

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
        """Call this when the reducers have been switched."""
        if reducers_are_on():
            from jupyter_spawnsafe.runtime.sources import name_cells

            name_cells(self._name_cell)
        is_wanted = self.is_watching or reducers_are_on()
        if is_wanted != self._is_registered:
            events = self._shell.events
            (events.register if is_wanted else events.unregister)("post_run_cell", self._after_cell)
            self._is_registered = is_wanted

    def show(self, report: Report) -> None:
        if getattr(self._shell, "kernel", None):
            display(report)  # type: ignore[no-untyped-call]
        else:
            print(report.text(colour=wants_colour(sys.stdout)))

    def _name_cell(self, filename: str) -> tuple[str, str] | None:
        from jupyter_spawnsafe.checker.live.history import History, cached_source

        count = History.of(self._shell).cell_compiled_as(filename)
        return (f"cell {count}", cached_source(filename)) if count else None

    def _after_cell(self, result: ExecutionResult | None) -> None:
        error: Any = result and result.error_in_exec
        if error is not None:
            from jupyter_spawnsafe.checker.kernel.explain_error import diagnose

            if report := diagnose(error, self._shell, reducers_are_on=reducers_are_on()):
                self.show(report)
        if self._watch:
            self._watch.new_cell()


def reducers_are_on() -> bool:
    switch = sys.modules.get("jupyter_spawnsafe.runtime.switch")
    return bool(switch and switch.is_enabled())
