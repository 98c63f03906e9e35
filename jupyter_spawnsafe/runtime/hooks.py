"""Replace attributes so that they can be put back, and act when a module gets imported."""

from __future__ import annotations

import sys
import threading
from contextlib import contextmanager, suppress

from jupyter_spawnsafe.runtime.internals import is_being_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_ABSENT = object()


class Patches:
    def __init__(self) -> None:
        self._made: list[tuple[object, str, object, object]] = []

    def set(self, owner: object, name: str, value: object) -> None:
        self._made.append((owner, name, vars(owner).get(name, _ABSENT), value))
        setattr(owner, name, value)

    def undo(self) -> None:
        while self._made:
            owner, name, before, ours = self._made.pop()
            if vars(owner).get(name) is not ours:
                continue  # Someone has wrapped ours since. It stays, and does nothing while the reducers are off.
            if before is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, before)


class _Depth(threading.local):
    value = 0


class ImportWatcher:
    """A finder that runs callbacks once their module is imported.

    They wait for the outermost import to end, so that they never see a package half made.
    """

    def __init__(self, *, watches_all: bool = False) -> None:
        self.watches_all = watches_all  # Whether callbacks also wait for a package that merely imports theirs.
        self._waiting: list[tuple[str, Callable[[ModuleType], None]]] = []
        self._depth = _Depth()
        self._searching = _Depth()

    def after(self, name: str, callback: Callable[[ModuleType], None]) -> None:
        self._waiting.append((name, callback))
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        self._run_due()

    def clear(self) -> None:
        self._waiting.clear()
        with suppress(ValueError):
            sys.meta_path.remove(self)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Put off the callbacks until this block ends."""
        self._depth.value += 1
        try:
            yield
        finally:
            self._depth.value -= 1
        self._run_due()

    def _run_due(self) -> None:
        while not self._depth.value:
            due = next((item for item in list(self._waiting) if _is_imported(item[0])), None)
            if due is None:
                return
            try:
                self._waiting.remove(due)
            except ValueError:  # Another thread took it.
                continue
            self._depth.value += 1  # Callbacks run in order, even if one imports something.
            try:
                due[1](sys.modules[due[0]])
            finally:
                self._depth.value -= 1

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        awaited = any(name == other or name == other.partition(".")[0] for other, _ in self._waiting)
        if self._searching.value or not self._waiting or not (awaited or (name == top and self.watches_all)):
            return None
        self._searching.value = 1
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._searching.value = 0
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = Loader(spec.loader, self.held)  # type: ignore[assignment]
        return spec


class Loader:
    """Runs a module inside a context, and leaves no trace of itself on the module."""

    def __init__(self, loader: Any, context: Callable[[], Any]) -> None:
        self._loader, self._context = loader, context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        spec = module.__spec__
        module.__loader__ = spec.loader = self._loader
        with self._context():
            self._loader.exec_module(module)
            _finished.add(spec.name)


_finished: set[str] = set()


def _is_imported(name: str) -> bool:
    module = sys.modules.get(name)
    return module is not None and (name in _finished or not is_being_imported(module))
