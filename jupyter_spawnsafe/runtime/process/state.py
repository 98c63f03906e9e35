"""What this process knows because the reducers are on, because it is a worker, or because it is starting one.

Each role has one holder. A part that keeps more (`peers`, `streams`, the spares) has one holder of its own, and
renews its locks through `after_fork`.
"""

from __future__ import annotations

import os
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Protocol

    class FrozenGlobals(Protocol):
        """The parent's globals in a spawned worker, which are loaded on first need."""

        @property
        def names(self) -> list[str]: ...

        def provide(self, names: Iterable[str]) -> None: ...

        def definition(self, key: str) -> object: ...

        def provide_everything(self) -> None: ...


class _Switch:
    """Whether the reducers are on, and with which options."""

    enabled = False
    saves = False
    preload: bool | None = False
    """Whether there are spare interpreters. With None, there are once workers keep being restarted."""
    exclude: frozenset[str] = frozenset()

    # The layer that installs the hooks is above the one that starts workers, so it leaves these here.
    load_adapters: Callable[[], None]
    """Loads the adapter of each library that is imported."""
    install_in_worker: Callable[[], None]
    """Travels to a worker, and turns the reducers on there with these options."""


class _Worker:
    """What this process was given by its parent and by messages. It is empty in the notebook's own process."""

    def __init__(self) -> None:
        self.is_spawned = False
        self.frozen_globals: FrozenGlobals | None = None
        self.store = memoryview(b"")
        """The bytes of the snapshot."""
        self.memory: tuple[list[int], list[int]] = ([], [])
        """The parent's address of each stretch of array memory in it, and its offset."""
        self.pickled_handles: list[bytes] = []
        self.handles: dict[int, object] = {}
        """By number, each handle that has been unpickled, or the error that this raised."""
        self.reasons: dict[int, str] = {}
        """Why each placeholder of the snapshot stands where it does."""
        self.scan = b""
        """What the parent found in the notebook's code, for the workers that this one starts."""
        self.borrowed: dict[str, object] = {}
        """Globals that a message may replace, as long as this process has not assigned them itself."""
        self.fingerprints: dict[str, bytes | None] = {}
        """The content that each borrowed global had in its sender."""
        self.originals: dict[tuple[str, tuple[str, ...]], object] = {}
        """By module and path, what an import made and a change from the parent then replaced."""
        self.kept_alive: list[object] = []
        """Objects whose owner in the parent may not have been sent."""


class _Starting(threading.local):
    """What this thread is starting, for the hook that prepares a new interpreter."""

    is_worker = False
    is_spare = False


switch = _Switch()
worker = _Worker()
starting = _Starting()

_after_fork: list[Callable[[], None]] = []


def after_fork(callback: Callable[[], None]) -> None:
    """Call this in each forked child, in which only the forking thread lives on. Callbacks run in this order."""
    _after_fork.append(callback)


def _in_forked_child() -> None:
    for callback in _after_fork:
        callback()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_forked_child)
