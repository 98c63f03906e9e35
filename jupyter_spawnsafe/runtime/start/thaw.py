"""In a worker: load the parent's globals into the real `__main__`, each when the first code that names it arrives."""

from __future__ import annotations

import builtins
import io
import os
import pickle
import sys
import threading
from contextlib import suppress
from importlib import import_module

from jupyter_spawnsafe.runtime import codes, hooks, namespace, unsent
from jupyter_spawnsafe.runtime.errors import SpawnSafeWarning, UnloadableError, describe
from jupyter_spawnsafe.runtime.start import store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

PROCESS = "<process>"
_reasons: dict[int, str] = {}


def fixtures() -> list[object]:
    """Dictionaries that every process has its own of. Pickle would copy them, so its memo starts with them."""
    return [namespace.current(), vars(builtins), sys.modules]


def stand_in(kind: str, hole: int) -> Any:
    return unsent.make(kind, _reasons[hole])


class Stream(pickle.Unpickler):
    """Reads what a `Freezer` wrote."""

    def __init__(self, data: bytes | memoryview, parts: Sequence[object] = ()) -> None:
        self._outside = fixtures()
        self._parts = parts
        remember = pickle.BINPERSID + pickle.MEMOIZE + pickle.POP
        opening = b"".join(pickle.BININT1 + bytes([index]) + remember for index in range(len(self._outside)))
        super().__init__(io.BytesIO(b"".join([opening, pickle.NONE, pickle.STOP, data])))
        self.load()

    def persistent_load(self, number: int) -> object:
        return self._outside[number] if number >= 0 else self._parts[-1 - number]


class Thaw:
    def __init__(self, index: dict[str, Any]) -> None:
        _reasons.update(index["reasons"])
        self._entries: list[tuple[str, int, int, set[str], list[str]]] = index["entries"]
        self._parts: list[tuple[int, int]] = index["parts"]
        self._kinds: dict[str, str] = index["kinds"]
        self._changes: list[tuple[str, str, str]] = index["changes"]
        self._numbers = {name: number for number, entry in enumerate(self._entries) for name in (entry[0], *entry[4])}
        self._previous: dict[int, int] = {}  # In its part, which can only be read from the start.
        self._last: dict[int, int] = {}
        for number, (_, part, *_) in enumerate(self._entries):
            if part in self._last:
                self._previous[number] = self._last[part]
            self._last[part] = number
        self._waiting = {codes.EVERY_NAME, *self._numbers}
        self._loaded: set[int] = set()
        self._streams: dict[int, Stream | Exception] = {}
        self._values: dict[str, object] = {}  # Of the roots that are not globals.
        self._lock = threading.RLock()
        self._is_loading = False
        self._watcher = hooks.ImportWatcher(watches_all=True)
        self._prepare_main(index)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.RLock()))

    def _prepare_main(self, index: dict[str, Any]) -> None:
        scope = namespace.current()
        for name in [name for name in scope if not name.startswith("__")]:
            del scope[name]
        scope.update(index["module"], __getattr__=self._on_missing)
        for name, kind in self._kinds.items():
            if name in index["refused"]:
                scope[name] = unsent.make(kind, index["refused"][name])
            elif name not in self._numbers:
                why = f"the global {name!r} was not sent, because no code that this worker was known to run names it"
                scope[name] = namespace.lent[name] = unsent.make(kind, why)

    @property
    def names(self) -> list[str]:
        return list(self._kinds)

    @property
    def tokens(self) -> list[str]:
        return [token for entry in self._entries for token in entry[4]]

    def _on_missing(self, name: str) -> object:
        """`__main__.__getattr__`, through which pickle asks for a definition."""
        if (value := namespace.get(name)) is namespace.ABSENT:
            raise AttributeError(f"module '__main__' has no attribute {name!r}")
        return value

    def provide(self, names: Iterable[str]) -> None:
        if self._waiting.isdisjoint(names):
            return
        with self._lock:
            if self._is_loading:  # What the entry in hand needs is already on the list.
                return
            wanted = self._closure(names)
            for number in sorted(wanted):
                if number not in self._loaded:
                    with self._watcher.held():
                        self._load(number)
            if codes.EVERY_NAME in self._waiting and self._wants_all(names, wanted):
                self._waiting.remove(codes.EVERY_NAME)
                self._restore_order()
            self._waiting.difference_update(names)

    def _wants_all(self, names: Iterable[str], wanted: set[int]) -> bool:
        return codes.EVERY_NAME in names or any(codes.EVERY_NAME in self._entries[number][3] for number in wanted)

    def _restore_order(self) -> None:
        """For code that walks through `globals()`."""
        scope = namespace.current()
        for name in self._kinds:
            if name in scope:
                scope[name] = scope.pop(name)

    def _closure(self, names: Iterable[str]) -> set[int]:
        wanted: set[int] = set()
        stack = self._find(names)
        while stack:
            number = stack.pop()
            if number not in wanted:
                wanted.add(number)
                stack += self._find(self._entries[number][3])
                if number in self._previous:
                    stack.append(self._previous[number])
        return wanted

    def _find(self, names: Iterable[str]) -> list[int]:
        if codes.EVERY_NAME in names:
            return [number for number, entry in enumerate(self._entries) if entry[0] in self._kinds]
        return [self._numbers[name] for name in names if name in self._numbers]

    def _load(self, number: int) -> None:
        key, part, count, *_ = self._entries[number]
        self._loaded.add(number)
        self._is_loading = True
        value: object
        try:
            stream = self._streams.pop(part, None) or Stream(store.read(*self._parts[part]))
            if isinstance(stream, Exception):
                raise stream
            value = stream.load()
            for _ in range(count - 1):
                stream.load()
        except Exception as error:
            value = stream = error
            if not key.startswith("<"):
                why = f"the global {key!r} could not be rebuilt in this worker ({describe(error)})"
                value = unsent.make(self._kinds.get(key, "object"), why)
        finally:
            self._is_loading = False
        if number != self._last[part]:
            self._streams[part] = stream
        if key.startswith("<"):
            self._values[key] = value
        else:
            namespace.current().setdefault(key, value)  # What the worker has assigned wins.

    def take(self, key: str) -> Any:
        self.provide((key,))
        value = self._values.pop(key)
        if isinstance(value, Exception):
            raise UnloadableError(f"it could not be rebuilt in this worker ({describe(value)})") from value
        return value

    def replay_changes(self) -> None:
        """Repeat each change to a library now, or when the worker imports that library."""
        for module, key, label in self._changes:
            self._watcher.after(module, lambda _, key=key, label=label: self._replay(key, label))  # type: ignore[misc]

    def _replay(self, key: str, label: str) -> None:
        try:
            function, *arguments = self.take(key)
            function(*arguments)
        except Exception as error:
            print(f"{SpawnSafeWarning.__name__}: {label} is not as in the parent: {describe(error)}", file=sys.stderr)

    def provide_everything(self) -> None:
        """Before this worker starts one of its own."""
        self.provide((codes.EVERY_NAME,))
        for module, _, _ in self._changes:
            with suppress(Exception):
                import_module(module)
