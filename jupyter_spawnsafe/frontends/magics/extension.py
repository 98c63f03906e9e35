"""`%spawncheck` and `%spawnsafe`. Each imports what it needs when it is first used, so that loading is instant."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, line_magic, magics_class, needs_local_scope, no_var_expand

from jupyter_spawnsafe.checker.advice import reducers_are_on
from jupyter_spawnsafe.checker.render import render_json
from jupyter_spawnsafe.checker.report import Report, with_reducers_on
from jupyter_spawnsafe.frontends.magics.arguments import HelpShown, parse_spawncheck, parse_spawnsafe
from jupyter_spawnsafe.frontends.magics.cell_events import CellEvents
from jupyter_spawnsafe.frontends.magics.completion import complete
from jupyter_spawnsafe.options import ReducerOptions

_NAMES = ("spawncheck", "spawnsafe")
_WATCHING = "Watching: what spawn would refuse is reported as workers start."


@magics_class
class SpawnSafeMagics(Magics):
    shell: InteractiveShell

    @no_var_expand
    @needs_local_scope
    @line_magic
    def spawncheck(self, line: str, local_ns: dict[str, Any] | None = None) -> None:
        """Name all that would fail in spawned workers, with its cell, its line and its fix.

        %spawncheck [EXPR ...] [--format text|json] [--verify] [--timeout SECONDS] [--watch on|off]

        Without an expression it checks the cells run so far and the live objects. See `%spawncheck --help`.
        """
        try:
            options = parse_spawncheck(line)
        except HelpShown:
            return
        events = CellEvents.of(self.shell)
        if options.watch:
            events.watch(options.watch == "on")
            if not (options.expressions or options.verify or options.format):
                print(_WATCHING if events.is_watching else "Not watching.")
                return
        report = self._check(options, local_ns or {})
        if options.format == "json":
            print(render_json(report.findings))
        elif options.format == "text":
            print(report.text())
        else:
            events.show(report)

    @no_var_expand
    @line_magic
    def spawnsafe(self, line: str) -> None:
        """Make this notebook work with spawned workers: in this kernel, or as a script.

        %spawnsafe on [--saves] [--preload | --no-preload] [--exclude NAME ...]
        %spawnsafe off
        %spawnsafe status
        %spawnsafe export PATH [--strategy auto|hoist|cloudpickle] [--force]

        See `%spawnsafe on --help` and `%spawnsafe export --help`.
        """
        try:
            options = parse_spawnsafe(line)
        except HelpShown:
            return
        if options.action == "export":
            from jupyter_spawnsafe.frontends.magics.export_history import export_history

            export_history(self.shell, options.path, options.strategy, force=options.force)
        else:
            self._switch(options)

    def _switch(self, options: Namespace) -> None:
        """Carry out `on`, `off` or `status`."""
        from jupyter_spawnsafe.runtime import switch
        from jupyter_spawnsafe.runtime.errors import SpawnSafeError

        events = CellEvents.of(self.shell)
        if options.action == "on":
            try:
                switch.enable(**ReducerOptions.from_arguments(options).keywords())
            except SpawnSafeError as error:
                raise UsageError(str(error)) from None
        elif options.action == "off":
            switch.disable()
        else:
            print(switch.status())
            if events.is_watching:
                print("%spawncheck --watch is on.")
        events.update()

    def _check(self, options: Namespace, local_names: dict[str, Any]) -> Report:
        from jupyter_spawnsafe.checker.kernel.session import check_session, check_values
        from jupyter_spawnsafe.checker.live.history import History

        history = History.of(self.shell)
        namespace = self.shell.user_ns
        verify_within = options.timeout if options.verify else None
        if options.expressions:
            values = {text: _evaluate(text, namespace, local_names) for text in options.expressions}
            report = check_values(values, history, namespace, verify_within)
        else:
            report = check_session(history, namespace, verify_within)
        if report and reducers_are_on():
            return with_reducers_on(
                replace(report, checked=f"{report.checked}, as they would run without the reducers")
            )
        return report


def _evaluate(text: str, namespace: dict[str, Any], local_names: dict[str, Any]) -> object:
    try:
        return eval(text, namespace, local_names or namespace)
    except Exception as error:
        raise UsageError(f"`{text}` raised {type(error).__name__}: {error}") from None


def load(shell: InteractiveShell) -> None:
    _remove_completers(shell)
    shell.register_magics(SpawnSafeMagics)
    for name in _NAMES:
        shell.set_hook("complete_command", complete, str_key=f"%{name}")  # type: ignore[no-untyped-call]


def unload(shell: InteractiveShell) -> None:
    if reducers_are_on():
        from jupyter_spawnsafe.runtime import switch

        switch.disable()
    CellEvents.of(shell).watch(False)
    _remove_completers(shell)
    shell.magics_manager.registry.pop(SpawnSafeMagics.__name__, None)
    for name in _NAMES:
        shell.magics_manager.magics["line"].pop(name, None)


def _remove_completers(shell: InteractiveShell) -> None:
    for name in _NAMES:
        shell.strdispatchers["complete_command"].strs.pop(f"%{name}", None)
