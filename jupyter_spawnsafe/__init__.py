"""Check, export and run notebooks whose workers are spawned instead of forked."""

# Every worker imports this module, so it imports nothing until a name is asked for.
from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from IPython.core.interactiveshell import InteractiveShell

    from jupyter_spawnsafe.checker.finding import Finding
    from jupyter_spawnsafe.checker.live.given_objects import check
    from jupyter_spawnsafe.checker.report import Report
    from jupyter_spawnsafe.runtime.errors import SpawnSafeError

__all__ = ["Finding", "Report", "SpawnSafeError", "check", "disable", "enable"]

if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of these.

    def __getattr__(name: str) -> object:
        if name == "check":
            from jupyter_spawnsafe.checker.live.given_objects import check

            return check
        if name == "Finding":
            from jupyter_spawnsafe.checker.finding import Finding

            return Finding
        if name == "Report":
            from jupyter_spawnsafe.checker.report import Report

            return Report
        if name == "SpawnSafeError":
            from jupyter_spawnsafe.runtime.errors import SpawnSafeError

            return SpawnSafeError
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "load_ipython_extension", "unload_ipython_extension"]


def enable(
    *, saves: bool = False, preload: bool | None = None, exclude: Iterable[str] = (), notebook: bool = False
) -> None:
    """Give spawned workers what fork would have given them: the notebook's definitions, globals and library state.

    `saves` lets `torch.save` and `pickle` write lambdas and local classes, in files that only this Python version can
    read. `preload` says whether to keep interpreters ready, so that workers start sooner; by default that begins once
    workers keep being restarted. `exclude` names globals that are never sent.
    `notebook` says that this script came from a notebook, so that no launcher runs all of it again for each rank.
    """
    from jupyter_spawnsafe.runtime import switch

    if notebook:
        from jupyter_spawnsafe.runtime.launch import ranks

        ranks.is_exported_notebook = True
    switch.enable(saves=saves, preload=preload, exclude=exclude)
    _update_cell_events()


def disable() -> None:
    """Put back all that `enable` changed."""
    from jupyter_spawnsafe.runtime import switch

    switch.disable()
    _update_cell_events()


def _update_cell_events() -> None:
    """In IPython, start or stop explaining the errors of cells, as `%spawnsafe on` and `off` do."""
    import sys

    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    if shell is None:
        return
    from importlib.util import find_spec

    # A bundle holds only the reducers.
    if find_spec("jupyter_spawnsafe.frontends"):
        from jupyter_spawnsafe.frontends.magics.cell_events import CellEvents

        CellEvents.of(shell).update()


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Register `%spawncheck` and `%spawnsafe`. `%load_ext jupyter_spawnsafe` calls this."""
    from jupyter_spawnsafe.frontends.magics import extension

    extension.load(shell)


def unload_ipython_extension(shell: InteractiveShell) -> None:
    """Remove the magics and switch off what they switched on."""
    from jupyter_spawnsafe.frontends.magics import extension

    extension.unload(shell)
