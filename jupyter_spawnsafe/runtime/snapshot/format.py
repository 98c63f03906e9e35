"""What travels to a worker that starts. The same installation writes and reads it, so it has no version.

    Parcel   one for each worker, through the pipe that `multiprocessing` starts it by
    store    one for each batch: bytes in a nameless file, which hold array memory, the groups and the Index
    Index    lists each Entry, and where in the store each group lies
    group    one stream of pickles with one memo, for entries that share objects
    Entry    a global, the process object or a change to a module: one or more pickles of its group

These are plain classes, because `dataclasses` is slow to import.
"""

from __future__ import annotations

import builtins
import sys

from jupyter_spawnsafe.runtime.process import main_namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Span = tuple[int, int]
    """An offset in the store, and a length."""

    PickledHandle = tuple[bytes, bool]
    """A handle's pickle, and whether it is unpickled only on first use."""

PROCESS = "<process>"
"""The key of the entry that holds the process object and the parts of its call."""


def change_key(number: int) -> str:
    return f"<{number}>"


def is_global(key: str) -> bool:
    """Whether an entry's key is that of a global, of the notebook or of one of the user's modules."""
    return not key.startswith("<")


def label_of(key: str) -> str:
    """What the user calls a global."""
    return key.replace(":", ".")


def own_dictionaries() -> list[object]:
    """The dictionaries that every process has its own of. Pickle would copy them, so each memo starts with them."""
    return [main_namespace.current(), vars(builtins), sys.modules]


class _Record:
    """Is pickled as the arguments of its `__init__`, which must set one attribute for each, in their order."""

    def __reduce__(self) -> Any:
        return type(self), tuple(vars(self).values())


class Entry(_Record):
    def __init__(
        self, key: str, group: int, pickles: int, needs: set[str], tokens: list[str], modules: list[str]
    ) -> None:
        self.key = key
        self.group = group
        self.pickles = pickles
        """How many pickles of its group's stream are its own: one for its value, then any that fill in long chains."""
        self.needs = needs
        """The globals that its code names."""
        self.tokens = tokens
        """The tokens of the definitions that are written in it, and not in an earlier entry of its group."""
        self.modules = modules
        """Those to import before it is read, since rebuilding their objects may depend on state that was set there."""


class ChangeEntry(_Record):
    """Says that an entry is a call to make once a module has been imported."""

    def __init__(self, key: str, module: str, label: str) -> None:
        self.key = key
        self.module = module
        self.label = label


class ModuleEntry(_Record):
    """One of the user's own modules. Its globals are entries of their own."""

    def __init__(self, name: str, aliases: list[str], attributes: dict[str, object], has_spec: bool) -> None:
        self.name = name
        self.aliases = aliases
        """Its other keys in `sys.modules`."""
        self.attributes = attributes
        """`__file__` and the like."""
        self.has_spec = has_spec


class Index(_Record):
    def __init__(
        self,
        entries: list[Entry],
        groups: list[Span],
        memory: tuple[list[int], list[int]],
        changes: list[ChangeEntry],
        type_names: dict[str, str],
        refused: dict[str, str],
        reasons: dict[int, str],
        main_attributes: dict[str, str],
        environment: dict[str, str],
        modules: list[ModuleEntry],
        scan: bytes,
    ) -> None:
        self.entries = entries
        """In the order in which they are to be loaded."""
        self.groups = groups
        self.memory = memory
        """For each stretch of array memory, in order: its address in the parent, and its offset in the store."""
        self.changes = changes
        self.type_names = type_names
        """For each of the parent's globals, sent or not, in its order."""
        self.refused = refused
        """Why a whole global was not sent."""
        self.reasons = reasons
        """Why a part of an entry was not sent, by the number that its placeholder carries."""
        self.main_attributes = main_attributes
        """`__file__` and the like."""
        self.environment = environment
        self.modules = modules
        self.scan = scan
        """A pickled `bytecode.Scan`, which only a worker that starts workers reads."""


class SnapshotReference(_Record):
    """Tells one worker where its batch's snapshot is."""

    def __init__(self, store: Any, index: Span, process: bytes | None) -> None:
        self.store = store
        """The bytes themselves, or else the file, which arrives as a descriptor."""
        self.index = index
        self.process = process
        """This worker's process object, unless it is the one in the snapshot."""


class Parcel(_Record):
    def __init__(
        self,
        snapshot: SnapshotReference | Exception,
        handles: list[PickledHandle],
        pool_queues: bytes | None,
        relay: Any,
        relayed: tuple[str, ...],
        install: Callable[[], None],
        import_log: Any,
    ) -> None:
        self.snapshot = snapshot
        """Or the reason why none could be made, with which a pool's worker answers every task."""
        self.handles = handles
        """The pipes, locks and descriptors that pickles refer to by number, duplicated for this worker."""
        self.pool_queues = pool_queues
        """A pool's two queues on their own, so that a worker that cannot start can say so."""
        self.relay = relay
        """The pipe for output, or None."""
        self.relayed = relayed
        """The names of the streams that go through it."""
        self.install = install
        """Turns the reducers on, with the parent's options."""
        self.import_log = import_log
        """Where the first worker of a batch lists its imports, or None."""
