"""The hooks that the reducers have set in other modules."""

from __future__ import annotations

from functools import partial

from jupyter_spawnsafe.objects.patching import ImportWatcher, Patches
from jupyter_spawnsafe.runtime.errors import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any


class Hooks:
    """Sets hooks so that all can be removed. A name that a library has moved draws a warning, and goes unhooked."""

    def __init__(self) -> None:
        self._patches = Patches()
        self._watcher = ImportWatcher()

    def after(self, module: str, callback: Callable[[Hooks, Any], None]) -> None:
        """Call `callback(hooks, module)` when the module is imported, or now if it is already."""
        self._watcher.after(module, partial(callback, self))

    def wrap(self, module: ModuleType, path: str, hook: Callable[..., Any], *, purpose: str) -> None:
        """Replace the function at a dotted path by `hook(stock, *args, **kwargs)`.

        `purpose` completes the warning's "so the reducers cannot ...".
        """
        *steps, name = path.split(".")
        if _find(module, [*steps, name], purpose) is not None:
            self._patches.wrap(_find(module, steps, purpose), name, hook)

    def set(self, module: ModuleType, path: str, value: object, *, purpose: str) -> None:
        """Set the attribute at a dotted path, whose last step need not exist."""
        *steps, name = path.split(".")
        owner = _find(module, steps, purpose)
        if owner is not None:
            self._patches.set(owner, name, value)

    def remove(self) -> None:
        self._watcher.clear()
        self._patches.undo()


def _find(module: ModuleType, steps: list[str], purpose: str) -> object:
    found: object = module
    for step in steps:
        found = getattr(found, step, None)
        if found is None:
            warn(f"this release of {module.__name__} has no {'.'.join(steps)}, so the reducers cannot {purpose}")
            return None
    return found
