"""What the analysis finds out. The checker and the exporter read nothing else."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Literal

from jupyter_spawnsafe.analysis.values.abstract import Class, Definition, Event, Instance, Module, Obj, Site
from jupyter_spawnsafe.libraries.worker_apis import WorkerApi
from jupyter_spawnsafe.syntax.scopes import Scopes
from jupyter_spawnsafe.translate.result import PlainCell

Fault = Literal["lambda", "local-function", "local-class", "object", "definition", "shadowed"]
"""Why pickle cannot send it. A `definition` can be sent if the worker can import it."""
StateKind = Literal["environment", "path", "attribute", "call", "seed"]
Way = Literal["start", "message", "result", "save"]


@dataclass(eq=False)
class Launch:
    """A group of workers, a channel to them, or a save."""

    api: WorkerApi
    made: Event
    owner: Instance
    written: dict[str, str]
    """The source text of the arguments that are plain names."""
    has_workers: bool = True
    certain: bool = True
    """False if the worker count may be 0."""
    forks: bool = False
    """Whether the program asks for fork by name."""
    starts: list[Event] = field(default_factory=list)
    busy_until: int = 0
    """The last moment at which its workers are known to be at work."""
    packages: set[str] = field(default_factory=set)
    """The libraries that its workers use."""
    words: set[str] = field(default_factory=set)
    """The attribute and library names in the code that its workers run."""
    inherited: dict[Instance, None] = field(default_factory=dict)
    """All that its workers can reach."""
    setup_may_fail: Site | None = None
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


@dataclass(frozen=True)
class Crossing:
    """Something that is pickled, and that stock pickle refuses or sends by name."""

    obj: Obj
    fault: Fault
    site: Site
    what: str
    """Such as "an open file"."""
    route: str
    launch: Launch
    sent_at: Site
    way: Way
    direct: bool
    """False if it is reached only through another culprit's closure."""


@dataclass
class GlobalRead:
    """A global of the document that worker code reads."""

    name: str
    site: Site
    launches: dict[Launch, None] = field(default_factory=dict)
    values: dict[Obj, None] = field(default_factory=dict)
    cargo: dict[tuple[ast.AST, str], Crossing] = field(default_factory=dict)
    """What would be in the way of sending it."""
    needed_to_unpickle: bool = False
    changed_under_lambda: bool = False
    """Whether a lambda sent to running workers reads it, and it has changed since they started."""


@dataclass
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


@dataclass(frozen=True)
class StateChange:
    """An assignment or a call that changes a library's state."""

    name: str
    event: Event
    kind: StateKind


@dataclass(frozen=True)
class Remark:
    """Something at one place that a rule reports or that stops a proof."""

    kind: Literal[
        "released",
        "gave-up",
        "out-of-budget",
        "dynamic-globals",
        "assigned-by-name",
        "launcher",
        "device",
        "shared-tensor",
    ]
    site: Site
    message: str
    certain: bool = False
    kernel_only: bool = False


@dataclass
class Facts:
    scopes: Scopes
    main: Module
    prelude: PlainCell
    """The imports that the translation added."""
    bindings: dict[str, list[tuple[ast.AST, Site]]] = field(default_factory=dict)
    """For each global: every node that binds or deletes it, run or not, with its top-level statement."""
    launches: list[Launch] = field(default_factory=list)
    crossings: dict[tuple[ast.AST, Fault, bool, Launch, Way], Crossing] = field(default_factory=dict)
    pickled: set[Obj] = field(default_factory=set)
    """All that is pickled as a worker starts, and that fork would not copy."""
    in_messages: set[Obj] = field(default_factory=set)
    """All that is sent in tasks and messages, which fork pickles too."""
    compares_identity: bool = False
    """Whether a worker asks if one object `is` another."""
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
    out_of_sight: dict[Class, None] = field(default_factory=dict)
    """Classes whose instances went into an array, a table or a file, from where they may reach any worker."""
    shows_module: Site | None = None
    """Where a worker prints which module a class is in."""
    enables_reducers: Site | None = None
    reducers_save: bool = False

    def remark(self, remark: Remark) -> None:
        self.remarks.setdefault((remark.site.node, remark.kind), remark)

    @property
    def starts(self) -> list[Event]:
        """Every moment at which a worker may be spawned."""
        return [start for launch in self.launches if launch.spawns for start in launch.starts]
