"""Change a running process: replace attributes so that they can be put back, act after an import, end with a parent."""

from __future__ import annotations

import _thread
import os
import sys
import threading
from contextlib import contextmanager, suppress
from functools import wraps

from jupyter_spawnsafe.objects.private import is_being_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, ClassVar

_ABSENT = object()


class Patches:
    """A set of replaced attributes, which `undo` puts back exactly."""

    def __init__(self) -> None:
        self._made: list[tuple[object, str, object, object]] = []
        self._undone = 0  # How many times `undo` has run.

    def set(self, owner: object, name: str, value: object) -> None:
        self._made.append((owner, name, vars(owner).get(name, _ABSENT), value))
        setattr(owner, name, value)

    def wrap(self, owner: object, name: str, hook: Callable[..., Any]) -> None:
        """Replace a function, a method or a static method by `hook(stock, *args, **kwargs)`."""
        stock = getattr(owner, name)
        undone = self._undone

        @wraps(stock)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            if self._undone != undone:  # Someone kept or wrapped this function, so `undo` could not remove it.
                return stock(*args, **kwargs)
            return hook(stock, *args, **kwargs)

        is_static = type(vars(owner).get(name)) is staticmethod
        self.set(owner, name, staticmethod(hooked) if is_static else hooked)

    def undo(self) -> None:
        self._undone += 1
        while self._made:
            owner, name, before, ours = self._made.pop()
            if vars(owner).get(name) is not ours:
                continue  # Someone has replaced ours since, and theirs must stay.
            if before is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, before)


class _WatcherThread(threading.local):
    depth = 0  # Of the imports and callbacks that are under way.
    is_searching = False


class ImportWatcher:
    """A finder that runs callbacks once their module is imported.

    They wait for the outermost watched import to end, so that they never see a package half made.
    """

    def __init__(self, *, watches_all: bool = False) -> None:
        """With `watches_all`, callbacks also wait for a package that merely imports theirs."""
        self._watches_all = watches_all
        self._waiting: list[tuple[str, Callable[[ModuleType], None]]] = []
        self._packages: set[str] = set()
        self._thread = _WatcherThread()

    def after(self, name: str, callback: Callable[[ModuleType], None]) -> None:
        """Call `callback(module)` once: now if the module is imported already, or else when it is."""
        self._waiting.append((name, callback))
        self._packages.add(name.partition(".")[0])
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        if _is_imported(name):
            self._run_due()

    def clear(self) -> None:
        self._waiting.clear()
        with suppress(ValueError):
            sys.meta_path.remove(self)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Put off the callbacks until this block ends."""
        self._thread.depth += 1
        try:
            yield
        finally:
            self._thread.depth -= 1
        self._run_due()

    def _run_due(self) -> None:
        while not self._thread.depth:
            due = next((item for item in list(self._waiting) if _is_imported(item[0])), None)
            if due is None:
                return
            try:
                self._waiting.remove(due)
            except ValueError:  # Another thread took it.
                continue
            name, callback = due
            self._thread.depth += 1  # Callbacks run in order, even if one imports something.
            try:
                callback(sys.modules[name])
            finally:
                self._thread.depth -= 1

    def _watches(self, name: str) -> bool:
        """Every import asks this, so it looks through the callbacks only for a package that has had one."""
        if self._watches_all and "." not in name:
            return bool(self._waiting)
        package = name.partition(".")[0]
        if package not in self._packages:
            return False
        if self._watches_all:  # Any module of the package may be the one that imports an awaited one.
            return any(awaited.partition(".")[0] == package for awaited, _ in self._waiting)
        return any(name in (awaited, awaited.partition(".")[0]) for awaited, _ in self._waiting)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if self._thread.is_searching or not self._watches(name):
            return None
        self._thread.is_searching = True
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._thread.is_searching = False
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = ContextLoader(spec.loader, self.deferred)  # type: ignore[assignment]
        return spec


class ContextLoader:
    """Wraps a loader so that the module's code runs inside a context. It leaves no trace of itself on the module."""

    finished: ClassVar[set[str]] = set()
    """The modules whose code has run. Python marks them as being imported until a moment after the context ends."""

    def __init__(self, loader: Any, context: Callable[[], Any]) -> None:
        self._loader = loader
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        spec = module.__spec__
        module.__loader__ = spec.loader = self._loader
        with self._context():
            self._loader.exec_module(module)
            self.finished.add(spec.name)


def _is_imported(name: str) -> bool:
    module = sys.modules.get(name)
    if module is None:
        return False
    return name in ContextLoader.finished or not is_being_imported(module)


def end_with_parent(sentinel: int | None = None) -> None:
    """End this worker when its parent ends. One that has yet to run its process must give the parent's `sentinel`."""
    if sentinel is None:
        import multiprocessing

        parent = multiprocessing.parent_process()
        if parent is None:
            return
        sentinel = parent.sentinel

    def watch() -> None:
        with suppress(OSError):
            if sys.platform == "win32":
                from multiprocessing.connection import wait

                wait([sentinel])
            else:
                os.read(sentinel, 1)
            os._exit(1)

    _thread.start_new_thread(watch, ())  # `threading` does not list this thread, so the user's code does not see it.
