"""Choose what a worker can need, and freeze it."""

from __future__ import annotations

import builtins
import os
import pickle
import sys
from types import FunctionType

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import ATOMS, CONTAINERS, instance_dict, is_class, is_module
from jupyter_spawnsafe.objects.ownership import is_history_name, is_ipython_builtin, is_notebook_function
from jupyter_spawnsafe.runtime.errors import LargeGlobalWarning, describe, warn
from jupyter_spawnsafe.runtime.library_state.collect import LibraryState
from jupyter_spawnsafe.runtime.pickling import changes, explain
from jupyter_spawnsafe.runtime.pickling.base import TooLargeError, Unsendable
from jupyter_spawnsafe.runtime.pickling.reducers import modules
from jupyter_spawnsafe.runtime.process import main_namespace, state, tables, unsent
from jupyter_spawnsafe.runtime.process.code_objects import EVERY_NAME
from jupyter_spawnsafe.runtime.process.main_namespace import ABSENT
from jupyter_spawnsafe.runtime.process.peers import Inventory
from jupyter_spawnsafe.runtime.snapshot import entries
from jupyter_spawnsafe.runtime.snapshot.entries import FrozenEntry
from jupyter_spawnsafe.runtime.snapshot.format import PROCESS, ChangeEntry, Entry, Index, change_key
from jupyter_spawnsafe.runtime.snapshot.freezer import NO_LIMIT, SnapshotContext

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.changes import Change
    from jupyter_spawnsafe.runtime.snapshot.format import Span
    from jupyter_spawnsafe.runtime.snapshot.handles import Handles

_LARGE = 100_000_000
_SMALL = 100_000  # What a worker is not known to need is sent only up to this size.
_PLAIN = (*ATOMS, *CONTAINERS)
_HASH_SEED_IS_SET = os.environ.get("PYTHONHASHSEED", "").isdigit()
_COPIED_FROM_MAIN = ("__doc__", "__file__", "__package__")
_NEVER_SENT = ("__name__", "__builtins__", "__spec__", "__loader__")


class Snapshot:
    """The notebook as it is now, for the workers that start together."""

    def __init__(self, process: Any, handles: Handles, *, sends_all: bool, shares_arguments: bool) -> None:
        """With `sends_all`, a worker that takes tasks gets every global, and not only those that definitions name."""
        if state.worker.frozen_globals is not None:
            state.worker.frozen_globals.provide_everything()
        self._globals = {name: value for name, value in list(main_namespace.current().items()) if type(name) is str}
        self._entries: dict[str, FrozenEntry] = {}
        self._changes: dict[str, Change] = {}
        libraries = LibraryState()
        libraries.collect()
        self.context = SnapshotContext(libraries, handles)
        self.refused: dict[str, str] = {}
        """Why each of these globals is not sent."""
        self.left_to_import: list[str] = []
        """Data of other modules that holds something unsendable, and that the notebook is not known to have set."""
        target, args, kwargs = private.process_call(process)
        self.call_parts = [target, *args, *kwargs.values()]
        try:
            self._add_process(process, shares_arguments)
            gets_only_data = getattr(target, "__module__", None) in tables.workers_without_tasks
            self.takes_tasks = self.context.has_channel and not gets_only_data
            """Whether the worker can later be sent anything."""
            self._add_changes(libraries.changes)
            if sends_all and self.takes_tasks:
                self._add_globals([EVERY_NAME])
            self._add_definitions()
            self._add_submodules()
            self.index = self._write()
        except BaseException:
            self.context.store.close()
            raise
        self.sizes = {key: entry.size for key, entry in self._entries.items() if key in self._globals}
        tokens = {token: value for entry in self._entries.values() for token, value in entry.tokens.items()}
        self.inventory = Inventory([*self.sizes, *self.refused], tokens, keep_alive=tokens)
        self._entries.clear()

    def _add_process(self, process: Any, shares_arguments: bool) -> None:
        """Freeze the process object. What it holds itself must be sendable, unlike what its globals hold."""
        value = (process, self.call_parts)
        entry = FrozenEntry(self.context, PROCESS, value, is_needed=True, shares_arguments=shares_arguments)
        starts = explain.starts_of_call(*private.process_call(process))
        starts.append((explain.name_of(process, "process"), process))
        paths = entry.paths_to_unsendables(starts, enters_definitions=False)
        if paths:
            raise explain.refusal(paths, entry.unsendables)
        self._keep(entry, starts)
        self._add_globals(entry.needs, is_needed=True)

    def _keep(self, entry: FrozenEntry, starts: list[explain.Start]) -> None:
        """Add an entry to the snapshot, and give a reason to each placeholder in it."""
        self._entries[entry.key] = entry
        is_explained = all(unsendable.reason for unsendable in entry.unsendables.values())
        if is_explained and entry.key not in self._globals:
            return
        paths = entry.paths_to_unsendables(starts, enters_definitions=True)
        whole, _ = starts[-1]
        for identity, unsendable in entry.unsendables.items():
            is_the_global = identity in paths and unsendable.value is entry.value  # No path is shorter than that.
            if is_the_global or not unsendable.reason:
                unsendable.reason = explain.reason(paths.get(identity, f"a part of {whole}"), unsendable)

    def _add_globals(self, names: Iterable[str], *, is_needed: bool = False, only_small: bool = False) -> None:
        """Add these globals, and all that their code names."""
        waiting = sorted(names)
        seen = set(waiting)
        while waiting:
            name = waiting.pop()
            if name != EVERY_NAME:
                more = self._add_global(name, is_needed, only_small)
            elif only_small:
                continue
            else:
                more = set(self._names_without_history())
            waiting += sorted(more - seen)
            seen |= more

    def _add_global(self, name: str, is_needed: bool, only_small: bool) -> set[str]:
        """Add one global if it should be sent, and return the names that it needs."""
        value = self._globals.get(name, ABSENT)
        if value is ABSENT and name == "display" and hasattr(builtins, name):  # IPython puts it among the builtins.
            value = self._globals[name] = getattr(builtins, name)
        if name in self._entries or name in self.refused or not _is_candidate(name, value):
            return set()
        if name in state.switch.exclude:
            self.refused[name] = unsent.excluded(name)
            return set()
        if only_small and not (type(value) in _PLAIN or is_module(value) or _is_definition(name, value)):
            return set()
        if name == "get_ipython":
            self.refused[name] = "workers have no IPython: use subprocess in place of shell commands and magics"
            return set()
        try:
            entry = FrozenEntry(
                self.context, name, value, is_needed=is_needed, limit=_SMALL if only_small else NO_LIMIT
            )
        except TooLargeError:
            return set()
        except Exception as error:
            self.refused[name] = explain.reason(f"the global {name}", Unsendable(value, error))
            return set()
        if value is main_namespace.current():
            entry.needs.add(EVERY_NAME)
        self._keep(entry, [(name, value)])
        return entry.needs

    def _is_history(self, name: str) -> bool:
        return is_history_name(name) and bool(private.cell_history(self._globals))

    def _names_without_history(self) -> list[str]:
        return [name for name in self._globals if not self._is_history(name)]

    def _add_definitions(self) -> None:
        """Add every definition: a worker that takes tasks may run any, and another may still meet one in a pickle."""
        names = [name for name in self._names_without_history() if _is_definition(name, self._globals[name])]
        self._add_globals(names, only_small=not self.takes_tasks)

    def _add_changes(self, found: Iterable[Change]) -> None:
        for change in found:
            key = change_key(len(self._changes))
            self._changes[key] = change
            try:
                entry = FrozenEntry(self.context, key, change.call, is_needed=False)
            except Exception as error:
                what = change.label if change.is_certain else f"any change to {change.label}"
                warn(f"workers will not see {what}, which cannot be sent ({describe(error)})")
                continue
            if entry.unsendables and not change.is_certain:
                # What the worker's own import makes is a better bet than a copy with a placeholder in it.
                self.left_to_import.append(change.label)
                continue
            self._keep(entry, [(change.label, change.value)])
            self._add_globals(entry.needs)

    def _add_submodules(self) -> None:
        """Repeat imports such as `import xml.etree.ElementTree`, after which a function can reach it through `xml`."""
        packages = [name for name in self.context.modules if hasattr(sys.modules[name], "__path__")]
        for package in sorted(packages):
            names = modules.submodules(package, self.context.attributes)
            if names:
                self._add_changes([changes.imports(package, names)])

    def _write(self) -> Span:
        """Write the groups and then the index to the store, and return where the index lies."""
        context, store = self.context, self.context.store
        ordered = entries.in_loading_order(self._entries)
        groups, shared = entries.group(context, ordered)
        for change in self._changes.values():
            change.is_aliased[:] = [id(change.value) in shared]
        spans: list[Span] = []
        group_of: dict[str, int] = {}
        for number, members in enumerate(groups):
            data = entries.freeze_together(context, members)
            spans.append((store.add(data), len(data)))
            group_of.update({entry.key: number for entry in members})
        listed = [Entry(each.key, group_of[each.key], each.pickles, each.needs, list(each.tokens)) for each in ordered]
        index = pickle.dumps(self._make_index(listed, spans), 5)
        offset = store.add(index)
        store.finish()
        return offset, len(index)

    def _make_index(self, listed: list[Entry], groups: list[Span]) -> Index:
        sent_changes = {key: change for key, change in self._changes.items() if key in self._entries}
        visible = {name: value for name, value in self._globals.items() if self._is_visible(name, value)}
        return Index(
            entries=listed,
            groups=groups,
            changes=[ChangeEntry(key, change.module, change.label) for key, change in sent_changes.items()],
            type_names={name: type(value).__name__ for name, value in visible.items()},
            refused=self.refused,
            reasons={identity: unsendable.reason for identity, unsendable in self.context.unsendables.items()},
            main_attributes={
                name: self._globals[name] for name in _COPIED_FROM_MAIN if type(self._globals.get(name)) is str
            },
            environment=dict(os.environ),
            locations=self.context.libraries.locations,
            scan=self.context.libraries.pickled_scan,
        )

    def _is_visible(self, name: str, value: object) -> bool:
        """Whether the worker's `__main__` has this global, as a value or as a placeholder."""
        if name.startswith("__") or is_ipython_builtin(name, value):
            return False
        return name in self._entries or not self._is_history(name)

    def warn_of_differences(self) -> None:
        if self.context.hashers and sys.flags.hash_randomization and not _HASH_SEED_IS_SET:
            warn(
                f"{', '.join(sorted(self.context.hashers))} calls hash(), which for a string differs in each spawned "
                "worker. Use zlib.crc32, or set PYTHONHASHSEED before Python starts."
            )
        for name, size in self.sizes.items():
            if size >= _LARGE:
                text = (
                    f"the global {name!r} ({size / 1e6:.0f} MB) is copied each time that workers start. "
                    f"If they do not use it: %spawnsafe on --exclude {name}"
                )
                warn(text, LargeGlobalWarning)


def _is_candidate(name: str, value: object) -> bool:
    """Whether this is a global that a worker lacks, and that this process has a value for."""
    if value is ABSENT or name in _NEVER_SENT:
        return False
    if unsent.is_unsent(value) and name in state.worker.borrowed:
        return False
    return not is_ipython_builtin(name, value)


def _is_definition(name: str, value: Any) -> bool:
    """Whether pickle would refer to a global by its name in the notebook."""
    kind = type(value)
    if kind is FunctionType:
        return is_notebook_function(value)
    if is_class(value):
        return bool(value.__module__ == "__main__")
    if kind in _PLAIN or is_module(value) or unsent.is_unsent(value):
        return False
    if (instance_dict(value) or {}).get("__module__") == "__main__":  # What a decorator made, or a TypeVar.
        return True
    # A sentinel whose `__reduce__` returns its name.
    code = getattr(vars(kind).get("__reduce__"), "__code__", None)
    return name in getattr(code, "co_consts", ())
