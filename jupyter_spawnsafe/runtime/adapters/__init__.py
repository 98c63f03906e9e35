"""One adapter for each third-party library that needs one, and the installer that loads them.

The file `NAME.py` is imported once the user's code has imported the library `NAME`, and never imports that library
at its top. As it is imported it adds rows to `process.tables`. If it defines `install(hooks)`, that is called each
time the reducers are turned on. A file `_NAME_PART.py` is a part of an adapter that few workers need.
docs/runtime.md shows how to add one.
"""

from __future__ import annotations

import sys
from functools import partial
from importlib import import_module

from jupyter_spawnsafe.runtime.launch.multiprocessing_hooks import hook_standard_library
from jupyter_spawnsafe.runtime.process import state
from jupyter_spawnsafe.runtime.process.hooks import Hooks

_hooks = Hooks()
_installed: set[str] = set()


def available() -> list[str]:
    """The libraries that have an adapter. A worker is told these, since listing them costs more than it may."""
    import pkgutil

    return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]


def install(libraries: list[str], *, saves: bool, exclude: frozenset[str]) -> None:
    """Turn the reducers on in this process. Each hook is set, and each adapter loaded, when its module is imported."""
    switch = state.switch
    switch.enabled = True
    switch.saves = saves
    switch.exclude = exclude
    switch.install_in_worker = partial(install, libraries, saves=saves, exclude=exclude)
    switch.load_adapters = partial(_load_those_imported, libraries)
    hook_standard_library(_hooks)
    for library in libraries:
        _hooks.after(library, partial(_load, library))


def uninstall() -> None:
    """Remove every hook. The rows in the tables stay, and do nothing without the hooks."""
    switch = state.switch
    switch.enabled = False
    switch.saves = False
    switch.exclude = frozenset()
    _hooks.remove()
    _installed.clear()


def _load_those_imported(libraries: list[str]) -> None:
    """Catch up with imports that the watcher has not reported: another finder came first, or one is under way."""
    for library in libraries:
        if library not in _installed and sys.modules.get(library) is not None:
            _load(library, _hooks)


def _load(library: str, hooks: Hooks, module: object = None) -> None:
    # The one import of our own code by a computed name, which is what makes a new adapter one file.
    adapter = import_module(f"{__name__}.{library}")
    if library not in _installed:
        _installed.add(library)
        if hasattr(adapter, "install"):
            adapter.install(hooks)
