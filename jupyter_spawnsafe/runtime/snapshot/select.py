"""Choose what a worker can need, and freeze it."""

from __future__ import annotations

import builtins
import os
import pickle
import sys
from types import FunctionType

from jupyter_spawnsafe.objects import private, route
from jupyter_spawnsafe.objects.contents import ATOMS, CONTAINERS, instance_dict, is_class, is_module
from jupyter_spawnsafe.objects.ownership import is_history_name, is_ipython_builtin, is_notebook_function
from jupyter_spawnsafe.runtime.errors import LargeGlobalWarning, describe, warn_once
from jupyter_spawnsafe.runtime.library_state.collect import LibraryState
from jupyter_spawnsafe.runtime.library_state.unseen_state import REPAIR
from jupyter_spawnsafe.runtime.pickling import changes, explain
from jupyter_spawnsafe.runtime.pickling.base import TooLargeError, Unsendable
from jupyter_spawnsafe.runtime.pickling.reducers import modules
from jupyter_spawnsafe.runtime.process import main_namespace, state, tables, unsent
from jupyter_spawnsafe.runtime.process.code_objects import EVERY_NAME
from jupyter_spawnsafe.runtime.process.main_namespace import ABSENT, split_key
from jupyter_spawnsafe.runtime.process.peers import Inventory
from jupyter_spawnsafe.runtime.process.user_modules import scope_of
from jupyter_spawnsafe.runtime.snapshot import entries
from jupyter_spawnsafe.runtime.snapshot.entries import FrozenEntry
from jupyter_spawnsafe.runtime.snapshot.format import (
    PROCESS,
    ChangeEntry,
    Entry,
    Index,
    change_key,
    is_global,
    label_of,
)
from jupyter_spawnsafe.runtime.snapshot.freezer import NO_LIMIT, SnapshotContext
from jupyter_spawnsafe.runtime.snapshot.own_globals import OwnGlobals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.changes import Change
    from jupyter_spawnsafe.runtime.snapshot.format import Span
    from jupyter_spawnsafe.runtime.snapshot.handles import Handles

_LARGE = 100_000_000
_SMALL = 100_000  # What a worker is not known to need is sent only up to this size.
_SMALL_IN_A_MODULE = 1_000_000  # A library may reach into one of the user's modules by a name in a string.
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
        self._own = OwnGlobals(libraries.own_modules)
        self._readers: dict[str, str] = {}  # For each global, the key of an entry that names it.
        self.refused: dict[str, str] = {}
        """Why each of these globals is not sent."""
        self.left_to_import = libraries.left_to_import
        """The state of installed packages that differs from a fresh import, and is not sent."""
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
            self.context.close()
            raise
        self.sizes = {key: entry.size for key, entry in self._entries.items() if is_global(key)}
        tokens = {token: value for entry in self._entries.values() for token, value in entry.tokens.items()}
        self.inventory = Inventory([*self.sizes, *self.refused], tokens, keep_alive=tokens)
        self._entries.clear()

    def _add_process(self, process: Any, shares_arguments: bool) -> None:
        """Freeze the process object. What it holds itself must be sendable, unlike what its globals hold."""
        value = (process, self.call_parts)
        entry = FrozenEntry(self.context, self._own, PROCESS, value, is_needed=True, shares_arguments=shares_arguments)
        starts = explain.starts_of_call(*private.process_call(process))
        starts.append((explain.name_of(process, "process"), process))
        paths = entry.paths_to_unsendables(starts, enters_definitions=False)
        if paths:
            raise explain.refusal(paths, entry.unsendables)
        self._keep(entry, starts)
        self._add_globals(entry.needs | entry.reachable, is_needed=True)

    def _keep(self, entry: FrozenEntry, starts: list[explain.Start]) -> None:
        """Add an entry to the snapshot, and give a reason to each placeholder in it."""
        self._entries[entry.key] = entry
        is_explained = all(unsendable.reason for unsendable in entry.unsendables.values())
        if is_explained and not is_global(entry.key):
            return
        paths = entry.paths_to_unsendables(starts, enters_definitions=True)
        whole, _ = starts[-1]
        for identity, unsendable in entry.unsendables.items():
            is_the_global = identity in paths and unsendable.value is entry.value  # No path is shorter than that.
            if is_the_global or not unsendable.reason:
                unsendable.reason = explain.reason(paths.get(identity, f"a part of {whole}"), unsendable)

    def _add_globals(self, keys: Iterable[str], *, is_needed: bool = False, only_small: bool = False) -> None:
        """Add these globals, and all that their code names."""
        waiting = sorted(keys)
        seen = set(waiting)
        referred_to: set[str] = set()  # Whatever their size, since those that refer to them cannot be loaded without.
        while waiting:
            key = waiting.pop()
            module, name = split_key(key)
            if name == EVERY_NAME:
                more = set() if only_small else self._keys_of_all(module)
            else:
                entry = self._add_global(key, is_needed, only_small and key not in referred_to)
                if entry is None:
                    continue
                more = entry.needs | entry.reachable
                waiting += sorted(entry.references - referred_to)
                referred_to |= entry.references
            for each in more:
                self._readers.setdefault(each, key)
            waiting += sorted(more - seen)
            seen |= more

    def _keys_of_all(self, module: str) -> set[str]:
        """What code can read that looks up a module's globals by strings."""
        if module:
            return set(self._own.keys_of(module))
        return {*self._names_without_history(), *self._own.values}

    def _add_global(self, key: str, is_needed: bool, only_small: bool) -> FrozenEntry | None:
        """Add one global if it should be sent and has not been added."""
        is_own = key in self._own.values
        value = self._own.values[key] if is_own else self._globals.get(key, ABSENT)
        if value is ABSENT and key == "display" and hasattr(builtins, key):  # IPython puts it among the builtins.
            value = self._globals[key] = getattr(builtins, key)
        if key in self._entries or key in self.refused or not _is_candidate(key, value):
            return None
        label = label_of(key)
        if self._own.is_excluded(key) if is_own else key in state.switch.exclude:
            self.refused[key] = unsent.excluded(label)
            return None
        if only_small and not (is_own or type(value) in _PLAIN or is_module(value) or _is_definition(key, value)):
            return None
        if key == "get_ipython":
            self.refused[key] = "workers have no IPython: use subprocess in place of shell commands and magics"
            return None
        limit = NO_LIMIT
        if only_small:
            limit = _SMALL_IN_A_MODULE if is_own else _SMALL
        try:
            entry = FrozenEntry(self.context, self._own, key, value, is_needed=is_needed, limit=limit)
        except TooLargeError:
            return None
        except Exception as error:
            self.refused[key] = explain.reason(f"the global {label}", Unsendable(value, error))
            return None
        if value is main_namespace.current():
            entry.needs.add(EVERY_NAME)
        self._keep(entry, [(label, value)])
        return entry

    def _is_history(self, name: str) -> bool:
        return is_history_name(name) and bool(private.cell_history(self._globals))

    def _names_without_history(self) -> list[str]:
        return [name for name in self._globals if not self._is_history(name)]

    def _add_definitions(self) -> None:
        """Add every definition: a worker that takes tasks may run any, and another may still meet one in a pickle."""
        names = [name for name in self._names_without_history() if _is_definition(name, self._globals[name])]
        own = self._own
        names += [key for key, value in own.values.items() if own.is_definition(value) or own.is_decorated(value)]
        if self.takes_tasks:  # A lambda in a task brings the notebook's globals along, but not those of a module.
            names += own.keys_named(self.context.libraries.read_in_functions)
        self._add_globals(names, only_small=not self.takes_tasks)
        self._add_globals(own.values, only_small=True)

    def _add_changes(self, found: Iterable[Change]) -> None:
        lost: set[Change] = set()
        for change in found:
            if not (lost.isdisjoint(change.goes_with) and self._add_change(change)):
                lost.add(change)

    def _add_change(self, change: Change) -> bool:
        """Add a change, and return whether it can be sent."""
        key = change_key(len(self._changes))
        self._changes[key] = change
        try:
            entry = FrozenEntry(self.context, self._own, key, change.call, is_needed=False)
        except Exception as error:
            self._report_loss(change, describe(error), is_known=not change.made_by)
            return False
        if entry.unsendables and not change.is_certain:
            # What the worker's own import makes is a better bet than a copy with a placeholder in it.
            culprit = next(iter(entry.unsendables.values()))
            self._report_loss(change, f"it holds an object of type {route.type_name(culprit.value)}", is_known=False)
            return False
        self._keep(entry, [(change.label, change.value)])
        self._add_globals(entry.needs | entry.reachable)
        return True

    def _report_loss(self, change: Change, why: str, *, is_known: bool) -> None:
        self.left_to_import.append(change.label)
        if change.made_by:
            what = f"{change.label}, as {change.made_by} has set it"
            warn_once(f"workers will not see {what}: it cannot be sent ({why}). {REPAIR}", change.made_by)
        elif is_known:
            what = change.label if change.is_certain else f"any change to {change.label}"
            warn_once(f"workers will not see {what}, which cannot be sent ({why})")

    def _add_submodules(self) -> None:
        """Repeat imports such as `import xml.etree.ElementTree`, after which a function can reach it through `xml`."""
        packages = [name for name in self.context.modules if "__path__" in scope_of(sys.modules[name])]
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
            data = entries.freeze_together(context, self._own, members)
            spans.append((store.add(data), len(data)))
            group_of.update({entry.key: number for entry in members})
        listed = [self._describe_entry(entry, group_of[entry.key]) for entry in ordered]
        index = pickle.dumps(self._make_index(listed, spans), 5)
        offset = store.add(index)
        store.finish()
        return offset, len(index)

    def _describe_entry(self, entry: FrozenEntry, group: int) -> Entry:
        changed = self.context.libraries.changed_packages
        first = sorted(module for module in entry.modules if module.partition(".")[0] in changed)
        return Entry(entry.key, group, entry.pickles, entry.needs, list(entry.tokens), first)

    def _make_index(self, listed: list[Entry], groups: list[Span]) -> Index:
        sent_changes = {key: change for key, change in self._changes.items() if key in self._entries}
        visible = {name: value for name, value in self._globals.items() if self._is_visible(name, value)}
        visible |= self._own.values
        return Index(
            entries=listed,
            groups=groups,
            memory=self.context.memory.write(self.context.store),
            changes=[ChangeEntry(key, change.module, change.label) for key, change in sent_changes.items()],
            type_names={name: type(value).__name__ for name, value in visible.items()},
            refused=self.refused,
            reasons={identity: unsendable.reason for identity, unsendable in self.context.unsendables.items()},
            main_attributes={
                name: self._globals[name] for name in _COPIED_FROM_MAIN if type(self._globals.get(name)) is str
            },
            environment=dict(os.environ),
            modules=self._own.shells,
            scan=self.context.libraries.pickled_scan,
        )

    def _is_visible(self, name: str, value: object) -> bool:
        """Whether the worker's `__main__` has this global, as a value or as a placeholder."""
        if name.startswith("__") or is_ipython_builtin(name, value):
            return False
        return name in self._entries or not self._is_history(name)

    def warn_of_differences(self) -> None:
        context = self.context
        if sys.flags.hash_randomization and not _HASH_SEED_IS_SET:
            for name in sorted(context.hashers):
                warn_once(
                    f"{name} calls hash(), which for a string differs in each spawned worker. "
                    "Use zlib.crc32, or set PYTHONHASHSEED before Python starts."
                )
            for name in sorted(context.listed_sets):
                warn_once(f"the set {name!r} has another order in each spawned worker. List it with sorted().")
        for name in sorted(context.lost):
            warn_once(f"__getstate__ leaves out {name}, which forked workers would have. Restore it in __setstate__.")
        for key, size in self.sizes.items():
            if size >= _LARGE:
                warn_once(self._describe_large(key, size), f"{key} is large", LargeGlobalWarning)

    def _describe_large(self, key: str, size: int) -> str:
        """It never advises `--exclude`: a global is sent only because code that a worker may run reads it."""
        reader = self._readers.get(key, EVERY_NAME)
        why = "" if reader.endswith(EVERY_NAME) else f", because {label_of(reader)} reads it"
        return (
            f"the global {label_of(key)!r} ({size / 1e6:.0f} MB) is copied each time that workers start{why}. "
            "To copy it less often, keep one pool, or give a DataLoader persistent_workers=True."
        )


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
