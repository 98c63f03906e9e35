"""Choose what a worker can need, and freeze it."""

from __future__ import annotations

import builtins
import os
import pickle
import sys
import warnings
from types import FunctionType

from jupyter_spawnsafe.runtime import codes, internals, namespace, options, paths, peers, unsent
from jupyter_spawnsafe.runtime.errors import LargeGlobalWarning, SpawnSafeWarning, describe
from jupyter_spawnsafe.runtime.pickler import Hole, TooLargeError
from jupyter_spawnsafe.runtime.reducers import instances, modules
from jupyter_spawnsafe.runtime.start import roots, thaw
from jupyter_spawnsafe.runtime.start.freezer import Common
from jupyter_spawnsafe.runtime.start.roots import Root
from jupyter_spawnsafe.runtime.state import originals
from jupyter_spawnsafe.runtime.state.libraries import Libraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from jupyter_spawnsafe.runtime.start.handles import Handles
    from jupyter_spawnsafe.runtime.state.originals import Change

LARGE = 100_000_000
_SMALL = 100_000  # What a worker is not known to need is sent only up to this size.
_PLAIN = (type(None), bool, int, float, complex, str, bytes, tuple, list, dict, set, frozenset)
_HASH_SEED_IS_SET = os.environ.get("PYTHONHASHSEED", "").isdigit()
_OF_THE_MODULE = ("__doc__", "__file__", "__package__")


class Snapshot:
    """The notebook as it is now, for the workers that start together."""

    def __init__(self, process: Any, inherited: Handles, *, takes_anything: bool, shares_tensors: bool) -> None:
        if namespace.thaw is not None:
            namespace.thaw.provide_everything()
        self._globals = {name: value for name, value in list(namespace.current().items()) if type(name) is str}
        self.common = Common(Libraries(), inherited)
        self._roots: dict[str, Root] = {}
        self._changes: dict[str, Change] = {}
        self.refused: dict[str, str] = {}
        target, args, kwargs = internals.process_call(process)
        self.parts = [target, *args, *kwargs.values()]
        try:
            self._add_process(process, shares_tensors)
            # A DataLoader's worker has queues, but only indices come through them.
            self.is_open = self.common.has_channel and not internals.is_loader_worker(target)
            self._add_changes(self.common.libraries.changes)
            self._add_definitions(takes_anything and self.is_open)
            self._add_submodules()
            self.index = self._write()
        except BaseException:
            self.common.store.close()
            raise
        self.sizes = {key: root.size for key, root in self._roots.items() if key in self._globals}
        tokens = {token: value for root in self._roots.values() for token, value in root.tokens.items()}
        self.holdings = peers.Holdings([*self.sizes, *self.refused], tokens, keep=tokens)
        self._roots.clear()

    def _add_process(self, process: Any, shares_tensors: bool) -> None:
        root = Root(self.common, thaw.PROCESS, (process, self.parts), needed=True, shares_tensors=shares_tensors)
        starts = [*paths.call_roots(*internals.process_call(process)), (paths.name_of(process, "process"), process)]
        if own := root.find_holes(starts, definitions=False):
            raise paths.refusal(own, root.holes)
        self._keep(root, starts)
        self._add_globals(root.needs, needed=True)

    def _keep(self, root: Root, starts: list[tuple[str, object]]) -> None:
        self._roots[root.key] = root
        if any(not hole.reason for hole in root.holes.values()) or root.key in self._globals:
            found = root.find_holes(starts, definitions=True)
            for identity, hole in root.holes.items():
                if not hole.reason or (identity in found and hole.value is root.value):
                    hole.reason = paths.explain(found.get(identity, f"a part of {starts[-1][0]}"), hole)

    def _add_globals(self, names: Iterable[str], *, needed: bool = False, if_small: bool = False) -> None:
        """Add these, and all that their code names."""
        waiting = sorted(names)
        seen = set(waiting)
        while waiting:
            name = waiting.pop()
            if name == codes.EVERY_NAME:
                more = set() if if_small else set(self._users_names())
            else:
                more = self._add_global(name, needed, if_small)
            waiting += sorted(more - seen)
            seen |= more

    def _add_global(self, name: str, needed: bool, if_small: bool) -> set[str]:
        value = self._globals.get(name, namespace.ABSENT)
        if value is namespace.ABSENT and name == "display" and hasattr(builtins, name):  # IPython's.
            value = self._globals[name] = getattr(builtins, name)
        if name in self._roots or name in self.refused or not self._is_sendable_name(name, value):
            return set()
        if name in options.exclude:
            self.refused[name] = unsent.excluded(name)
            return set()
        if if_small and not (type(value) in _PLAIN or namespace.is_module(value) or _is_definition(name, value)):
            return set()
        if name == "get_ipython":
            self.refused[name] = "workers have no IPython: use subprocess in place of shell commands and magics"
            return set()
        try:
            root = Root(self.common, name, value, needed=needed, limit=_SMALL if if_small else float("inf"))
        except TooLargeError:
            return set()
        except Exception as error:
            self.refused[name] = paths.explain(f"the global {name}", Hole(value, error))
            return set()
        if value is namespace.current():
            root.needs.add(codes.EVERY_NAME)
        self._keep(root, [(name, value)])
        return root.needs

    def _is_sendable_name(self, name: str, value: object) -> bool:
        if value is namespace.ABSENT or name in ("__name__", "__builtins__", "__spec__", "__loader__"):
            return False
        if unsent.is_unsent(value) and name in namespace.lent:
            return False
        return not namespace.is_ipython_s(name, value)

    def _users_names(self) -> list[str]:
        """All globals but those in which IPython keeps its history."""
        if not internals.cell_history(self._globals):
            return list(self._globals)
        return [name for name in self._globals if not internals.is_history_name(name)]

    def _add_definitions(self, everything: bool) -> None:
        """A worker that can be sent any task may run any of them. Another may still meet one in a pickle."""
        if everything:
            self._add_globals([codes.EVERY_NAME])
        names = [name for name in self._users_names() if _is_definition(name, self._globals[name])]
        self._add_globals(names, if_small=not self.is_open)

    def _add_changes(self, changes: Iterable[Change]) -> None:
        for change in changes:
            key = f"<{len(self._changes)}>"
            self._changes[key] = change
            try:
                root = Root(self.common, key, change.call, needed=False)
            except Exception as error:
                if change.certain:
                    text = f"workers will not see {change.label}, which cannot be sent ({describe(error)})"
                    warnings.warn(text, SpawnSafeWarning, stacklevel=1)
                continue
            # Where the notebook may not have changed anything, what the worker's own import makes is the better bet.
            if change.certain or not root.holes:
                self._keep(root, [(change.label, change.value)])
                self._add_globals(root.needs)

    def _add_submodules(self) -> None:
        """`import xml.etree.ElementTree` in one cell lets a function of another reach it through `xml`."""
        for package in sorted(name for name in self.common.modules if hasattr(sys.modules[name], "__path__")):
            if names := modules.submodules(package, self.common.attributes):
                self._add_changes([originals.imports(package, names)])

    def _write(self) -> tuple[int, int]:
        common, store = self.common, self.common.store
        ordered = roots.in_loading_order(self._roots, thaw.PROCESS)
        groups, shared = roots.group(common, ordered)
        for change in self._changes.values():
            change.aliased[:] = [id(change.value) in shared]
        parts: list[tuple[int, int]] = []
        part_of: dict[str, int] = {}
        for members in groups:
            data = roots.as_one(common, members)
            part_of |= dict.fromkeys((root.key for root in members), len(parts))
            parts.append((store.add(data), len(data)))
        changes = [(change, key) for key, change in self._changes.items() if key in self._roots]
        index = {
            "entries": [(root.key, part_of[root.key], root.count, root.needs, list(root.tokens)) for root in ordered],
            "parts": parts,
            "reasons": {identity: hole.reason for identity, hole in common.holes.items()},
            "refused": self.refused,
            "kinds": {name: type(value).__name__ for name, value in self._globals.items() if self._shows(name, value)},
            "changes": [(change.module, key, change.label) for change, key in changes],
            "module": {name: value for name in _OF_THE_MODULE if type(value := self._globals.get(name)) is str},
            "environment": dict(os.environ),
            "locations": common.libraries.locations,
            "scan": common.libraries.packed_scan,
        }
        data = memoryview(pickle.dumps(index, 5))
        offset = store.add(data)
        store.finish()
        return offset, len(data)

    def _shows(self, name: str, value: object) -> bool:
        if name.startswith("__") or namespace.is_ipython_s(name, value):
            return False
        return name in self._roots or not (internals.cell_history(self._globals) and internals.is_history_name(name))

    def warn(self) -> None:
        if self.common.hashers and sys.flags.hash_randomization and not _HASH_SEED_IS_SET:
            text = (
                f"{', '.join(sorted(self.common.hashers))} calls hash(), which for a string differs in each spawned "
                "worker. Use zlib.crc32, or set PYTHONHASHSEED before Python starts."
            )
            warnings.warn(text, SpawnSafeWarning, stacklevel=1)
        for name, size in self.sizes.items():
            if size >= LARGE:
                text = (
                    f"the global {name!r} ({size / 1e6:.0f} MB) is copied each time that workers start. "
                    f"If they do not use it: %spawnsafe on --exclude {name}"
                )
                warnings.warn(text, LargeGlobalWarning, stacklevel=1)


def _is_definition(name: str, value: Any) -> bool:
    """Whether pickle would refer to it by its name in the notebook."""
    kind = type(value)
    if kind is FunctionType:
        return value.__module__ == "__main__" or value.__globals__ is namespace.current()
    if namespace.is_class(value):
        return bool(value.__module__ == "__main__")
    if kind in _PLAIN or namespace.is_module(value) or unsent.is_unsent(value):
        return False
    if (instances.attributes(value) or {}).get("__module__") == "__main__":  # A decorator's, or a TypeVar.
        return True
    return name in getattr(getattr(vars(kind).get("__reduce__"), "__code__", None), "co_consts", ())
