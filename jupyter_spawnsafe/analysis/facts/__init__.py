"""What the analysis finds out, for the checker and the exporter. The records refer to abstract values.

They are frozen: no field is bound twice. Their collections fill during the run, and are only read after it.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from jupyter_spawnsafe.analysis.values.abstract import Class, Definition, Event, Instance, Module, Obj, Site
from jupyter_spawnsafe.libraries.schema import Refused, WorkerApi
from jupyter_spawnsafe.syntax.scopes import Scopes
from jupyter_spawnsafe.translate.result import PlainCell

CulpritKind = Literal["lambda", "local-function", "local-class", "object", "definition", "shadowed"]
"""Why pickle cannot send it. A `definition` can be sent if the worker can import it."""
StateKind = Literal["environment", "path", "attribute", "call", "seed"]
Transfer = Literal["start", "message", "result", "save"]
"""When something is pickled: as a worker starts, in a task or message, on its way back, or into a file."""
Way = Transfer
RemarkKind = Literal[
    "released", "gave-up", "out-of-budget", "dynamic-globals", "assigned-by-name", "launcher", "device", "shared-tensor"
]

LONGEST_PATH = 300
MODULE = Refused("a module", reducers_send=True)


@dataclass(frozen=True, eq=False, repr=False)
class Launch:
    """A group of workers, a channel to them, or a save."""

    api: WorkerApi
    made: Event
    owner: Instance
    """The loader, pool or the like. Its attributes are the call's arguments."""
    written: dict[str, str]
    """The source text of the arguments that are plain names."""
    has_workers: bool
    forks: bool
    """Whether the program asks for fork by name."""
    doubts: list[Literal["count", "abandoned"]]
    """Why it may start no workers after all: their count may be 0, or it is replaced before any use that we saw."""
    starts: list[Event] = field(default_factory=list)
    busy_times: list[int] = field(default_factory=list)
    """The moments at which its workers are known to be at work."""
    packages: set[str] = field(default_factory=set)
    """The libraries that its workers use."""
    names_used: set[str] = field(default_factory=set)
    """The attribute and library names in the code that its workers run."""
    inherited: dict[Instance, None] = field(default_factory=dict)
    """All that its workers can reach."""
    setup_risks: list[Site] = field(default_factory=list)
    """Where a Pool's initializer does something that can raise."""
    initializes: set[str] = field(default_factory=set)
    """The globals that its initializer sets without reading them."""
    modules: dict[Module, None] = field(default_factory=dict)
    """The modules of the document's own that its workers import."""
    readers: list[Launch] = field(default_factory=list)
    """For a channel: the workers that wait on it."""

    @property
    def spawns(self) -> bool:
        return self.has_workers and not self.forks and self.api.kind not in ("save", "channel")

    @property
    def certain(self) -> bool:
        return not self.doubts

    @property
    def busy_until(self) -> int:
        return self.busy_times[-1] if self.busy_times else 0

    @property
    def words(self) -> set[str]:
        return self.names_used


class Trail(NamedTuple):
    """The way from a worker API, or from a global, to an object."""

    path: str
    """An expression, such as `train_set.loader`."""
    call: str = ""
    parameter: str = ""
    """Where the path's first object enters the API, such as `DataLoader` and `dataset`."""

    def then(self, step: str) -> Trail:
        return Trail((self.path + step)[-LONGEST_PATH:], self.call, self.parameter)


class Culprit(NamedTuple):
    """Something that is pickled, and that stock pickle refuses or sends by name."""

    obj: Obj
    kind: CulpritKind
    site: Site
    refused: Refused
    trail: Trail
    launch: Launch
    sent_at: Site
    transfer: Transfer
    direct: bool
    """False if it is reached only through another culprit's closure."""


@dataclass(eq=False, repr=False)
class GlobalRead:
    """A global of the document that worker code reads."""

    name: str
    site: Site
    launches: dict[Launch, None] = field(default_factory=dict)
    values: dict[Obj, None] = field(default_factory=dict)
    obstacles: dict[tuple[ast.AST, CulpritKind], Culprit] = field(default_factory=dict)
    """What would be in the way of sending it."""
    needed_to_unpickle: bool = False
    changed_under_lambda: bool = False
    """Whether a lambda sent to running workers reads it, and it has changed since they started."""


@dataclass(eq=False, repr=False)
class Effects:
    """What one top-level statement did, through whatever it called."""

    began: int
    ended: int = 0
    reads: dict[str, None] = field(default_factory=dict)
    writes: set[str] = field(default_factory=set)
    changed: dict[Obj, None] = field(default_factory=dict)
    """Older objects that it changed."""
    impurity: Site | None = None
    """The first thing that it did which a worker should not do again."""
    may_fail: Site | None = None
    """The first thing that it did which depends on files, the network or the environment."""
    prepares: set[str] = field(default_factory=set)
    """What it changed that an import may need: `files`, `environment`, or `path` (also the working folder)."""
    local_modules: dict[Module, None] = field(default_factory=dict)


class StateChange(NamedTuple):
    """An assignment or a call that changes a library's state."""

    name: str
    event: Event
    kind: StateKind


class Remark(NamedTuple):
    """Something at one place that a rule reports or that stops a proof."""

    kind: RemarkKind
    site: Site
    message: str
    certain: bool = False
    kernel_only: bool = False


class Enabling(NamedTuple):
    """A call of `jupyter_spawnsafe.enable`."""

    site: Site
    saves: bool


@dataclass(frozen=True, eq=False, repr=False)
class Facts:
    """The result of analysing one document."""

    scopes: Scopes
    main: Module
    prelude: PlainCell
    """The imports that the translation added."""
    bindings: dict[str, list[tuple[ast.AST, Site]]] = field(default_factory=dict)
    """For each global: every node that binds or deletes it, run or not, with its top-level statement."""
    launches: list[Launch] = field(default_factory=list)
    launch_of: dict[Obj, Launch] = field(default_factory=dict)
    """The same, by their owners."""
    culprits: dict[tuple[ast.AST, CulpritKind, bool, Launch, Transfer], Culprit] = field(default_factory=dict)
    pickled: set[Obj] = field(default_factory=set)
    """All that is pickled as a worker starts, and that fork would not copy."""
    in_messages: set[Obj] = field(default_factory=set)
    """All that is sent in tasks and messages, which fork pickles too."""
    identity_tests: list[Site] = field(default_factory=list)
    """Where a worker asks if one object `is` another."""
    reads: dict[str, GlobalRead] = field(default_factory=dict)
    worker_definitions: dict[Definition, Launch] = field(default_factory=dict)
    definitions: dict[ast.AST, list[Definition]] = field(default_factory=dict)
    effects: dict[ast.AST, Effects] = field(default_factory=dict)
    writes: dict[str, list[Event]] = field(default_factory=dict)
    """Assignments to the document's globals."""
    read_while_unbound: set[str] = field(default_factory=set)
    """Globals that are read when they may be unset."""
    read_before_binding: set[str] = field(default_factory=set)
    """Those that surely are: builtins, names from a star import, and tests for a `NameError`."""
    state_changes: list[StateChange] = field(default_factory=list)
    lost_state: dict[StateChange, Launch] = field(default_factory=dict)
    """The changes that matter to workers which are spawned after them."""
    start_method_calls: list[Event] = field(default_factory=list)
    remarks: dict[tuple[ast.AST, str], Remark] = field(default_factory=dict)
    mentioned: set[str] = field(default_factory=set)
    """Every attribute name in the document."""
    library_modules: set[str] = field(default_factory=set)
    """Library names that are known to be modules."""
    escaped_classes: dict[Class, None] = field(default_factory=dict)
    """Classes whose instances went into an array, a table or a file, from where they may reach any worker."""
    module_displays: list[Site] = field(default_factory=list)
    """Where a worker prints which module a class is in."""
    enablings: list[Enabling] = field(default_factory=list)

    def remark(self, remark: Remark) -> None:
        self.remarks.setdefault((remark.site.node, remark.kind), remark)

    @property
    def spawns(self) -> bool:
        return any(launch.spawns for launch in self.launches)

    @property
    def starts(self) -> list[Event]:
        """Every moment at which a worker may be spawned."""
        return [start for launch in self.launches if launch.spawns for start in launch.starts]

    @property
    def enables_reducers(self) -> Site | None:
        """Where the document last turns the reducers on by a call."""
        return self.enablings[-1].site if self.enablings else None
