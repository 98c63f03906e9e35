"""Check, export and run notebooks whose workers are spawned instead of forked."""

# Every worker imports this module, so it imports nothing until a name is asked for.
from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from jupyter_spawnsafe.check.finding import Finding
    from jupyter_spawnsafe.check.live.objects import check
    from jupyter_spawnsafe.check.report import Report
    from jupyter_spawnsafe.runtime.errors import SpawnSafeError
    from jupyter_spawnsafe.runtime.switch import disable, enable

__all__ = ["Finding", "Report", "SpawnSafeError", "check", "disable", "enable"]

_HOMES = {
    "Finding": "check.finding",
    "Report": "check.report",
    "SpawnSafeError": "runtime.errors",
    "disable": "runtime.switch",
    "enable": "runtime.switch",
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of these.

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "check":  # The subpackage of this name is callable.
            return import_module(f"{__name__}.check")
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "load_ipython_extension", "unload_ipython_extension"]


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Register `%spawncheck` and `%spawnsafe`. `%load_ext jupyter_spawnsafe` calls this."""
    from jupyter_spawnsafe.frontends import magics

    magics.load(shell)


def unload_ipython_extension(shell: InteractiveShell) -> None:
    """Remove the magics and switch off what they switched on."""
    from jupyter_spawnsafe.frontends import magics

    magics.unload(shell)
