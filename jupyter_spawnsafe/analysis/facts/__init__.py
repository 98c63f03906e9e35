"""What the analysis finds out, for the checker and the exporter. The records refer to abstract values.

Their collections fill during the run, and are only read after it. `Final` stands in for frozen dataclasses, whose
generated code would slow each start of `check`.
"""

from __future__ import annotations

import ast
from typing import Final, Literal, NamedTuple

from jupyter_spawnsafe.analysis.values.abstract import Class, Definition, Event, Instance, Module, Obj, Site, Values
from jupyter_spawnsafe.libraries.schema import Refused, WorkerApi
from jupyter_spawnsafe.syntax.scopes import Scopes
from jupyter_spawnsafe.translate.result import PlainCell

CulpritKind = Literal["lambda", "local-function", "local-class", "object", "definition", "shadowed"]
"""Why pickle cannot send it. A `definition` can be sent if the worker can import it."""
StateKind = Literal["environment", "path", "attribute", "call", "seed", "gradients", "unknown"]
"""`unknown` is a call that is not known to leave state alone."""
Transfer = Literal["start", "message", "result", "save"]
"""When something is pickled: as a worker starts, in a task or message, on its way back, or into a file."""
RemarkKind = Literal[
    "released",
    "gave-up",
    "out-of-budget",
    "dynamic-globals",
    "assigned-by-name",
    "asks-for-fork",
    "needs-fork",
    "spawns-in-kernel",
    "needs-a-script",
    "any-devices",
    "device",
    "shared-tensor",
    "unseen-workers",
    "unread-import",
    "unresolved-import",
    "unread-text",
    "handed-over",
]
"""`unseen-workers` surely run what we cannot follow; after `handed-over`, nothing rules out that some do.

The program itself `asks-for-fork`; a library's launcher `needs-fork`. With `any-devices`, a launcher takes one device
in a kernel, and all that there are in a script.
"""

LONGEST_PATH = 300
MODULE = Refused("a module", reducers_send=True)


class Launch:
    """A group of workers, a channel to them, or a save."""

    def __init__(
        self,
        api: WorkerApi,
        made: Event,
        owner: Instance,
        written: dict[str, str],
        has_workers: bool,
        forks: bool,
        doubts: list[Literal["count", "abandoned"]],
    ) -> None:
        self.api: Final = api
        self.made: Final = made
        self.owner: Final = owner
        """The loader, pool or the like. Its attributes are the call's arguments."""
        self.written: Final = written
        """The source text of the arguments that are plain names."""
        self.has_workers: Final = has_workers
        self.forks: Final = forks
        """Whether the program asks for fork by name."""
        self.doubts: Final = doubts
        """Why it may start no workers after all: their count may be 0, or it is replaced before any use that we saw."""
        self.is_blind = False
        """Whether it was made in a call whose arguments are not known."""
        self.starts: Final[list[Event]] = []
        self.busy_times: Final[list[int]] = []
        """The moments at which its workers are known to be at work."""
        self.packages: Final[set[str]] = set()
        """The libraries that its workers use."""
        self.origins: Final[set[str]] = set()
        """The same in full: the library names that they use, and the calls that made their objects."""
        self.names_used: Final[set[str]] = set()
        """The attribute and library names in the code that its workers run."""
        self.inherited: Final[dict[Instance, None]] = {}
        """All that its workers can reach."""
        self.setup_risks: Final[list[Site]] = []
        """Where a Pool's initializer does something that can raise."""
        self.initializes: Final[set[str]] = set()
        """The globals that its initializer sets without reading them."""
        self.modules: Final[dict[Module, None]] = {}
        """The modules of the document's own that its workers import."""
        self.readers: Final[list[Launch]] = []
        """For a channel: the workers that wait on it."""

    @property
    def spawns(self) -> bool:
        return self.has_workers and not self.forks and self.api.kind not in ("save", "channel")

    @property
    def differs_from_fork(self) -> bool:
        """Whether it starts workers that would have been forked, and are not."""
        return self.spawns and bool(self.starts) and not self.api.needs_only_guard

    @property
    def certain(self) -> bool:
        return not self.doubts

    @property
    def busy_until(self) -> int:
        return self.busy_times[-1] if self.busy_times else 0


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


class GlobalRead:
    """A global of the document that worker code reads."""

    def __init__(self, name: str, site: Site) -> None:
        self.name = name
        self.site = site
        self.launches: dict[Launch, None] = {}
        self.values: dict[Obj, None] = {}
        self.obstacles: dict[tuple[ast.AST, CulpritKind], Culprit] = {}
        """What would be in the way of sending it."""
        self.copied: dict[Obj, Trail] = {}
        """All that sending it would pickle."""
        self.needed_to_unpickle = False
        self.changed_under_lambda = False
        """Whether a lambda sent to running workers reads it, and it has changed since they started."""


class Effects:
    """What one top-level statement did, through whatever it called."""

    def __init__(self, began: int) -> None:
        self.began = began
        self.ended = 0
        self.reads: dict[str, None] = {}
        self.writes: set[str] = set()
        self.changed: dict[Obj, None] = {}
        """Older objects that it changed."""
        self.impurity: Site | None = None
        """The first thing that it did which a worker should not do again."""
        self.impure_nodes: set[ast.AST] = set()
        """The places of all such things."""
        self.may_fail: Site | None = None
        """The first thing that it did which depends on files, the network or the environment."""
        self.prepares: set[str] = set()
        """What it changed that an import may need: `files`, `environment`, or `path` (also the working folder)."""
        self.local_modules: dict[Module, None] = {}


class StateChange(NamedTuple):
    """An assignment or a call that changes a library's state."""

    name: str
    event: Event
    kind: StateKind
    on_import: bool = False
    """Whether a module of the program's own does it as it loads."""


class LibraryImport(NamedTuple):
    """An import, by the parent, of a module that is not read."""

    module: str
    event: Event
    on_import: bool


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


class Facts:
    """The result of analysing one document."""

    def __init__(self, scopes: Scopes, main: Module, prelude: PlainCell) -> None:
        self.scopes: Final = scopes
        self.main: Final = main
        self.prelude: Final = prelude
        """The imports that the translation added."""
        self.bindings: Final[dict[str, list[tuple[ast.AST, Site]]]] = {}
        """For each global: every node that binds or deletes it, run or not, with its top-level statement."""
        self.launches: Final[list[Launch]] = []
        self.launch_of: Final[dict[Obj, Launch]] = {}
        """The same, by their owners."""
        self.culprits: Final[dict[tuple[ast.AST, CulpritKind, bool, Launch, Transfer], Culprit]] = {}
        self.pickled: Final[dict[Obj, tuple[Trail, Site]]] = {}
        """All that is pickled as a worker starts, and that fork would not copy, with its way and the start."""
        self.in_messages: Final[set[Obj]] = set()
        """All that is sent in tasks and messages, which fork pickles too."""
        self.own_states: Final[dict[Instance, Values]] = {}
        """Of `pickled`, and of what globals hold: the objects that have a `__getstate__`, with what it gives."""
        self.identity_tests: Final[list[Site]] = []
        """Where a worker asks if one object `is` another."""
        self.listed_sets: Final[dict[tuple[Instance, Site], Launch]] = {}
        """The sets that a worker goes through, each with the place where it does."""
        self.reads: Final[dict[str, GlobalRead]] = {}
        self.class_attributes: Final[dict[Class, dict[str, GlobalRead]]] = {}
        """For each top-level class that workers use: its attributes that change after its definition."""
        self.process_looks: Final[dict[str, Site]] = {}
        """Where worker code looks at what differs in any new process, such as an address."""
        self.worker_definitions: Final[dict[Definition, Launch]] = {}
        self.module_definitions: Final[dict[Definition, Launch]] = {}
        """The definitions that workers use: those of the document, and those of its modules."""
        self.definitions: Final[dict[ast.AST, list[Definition]]] = {}
        self.called: Final[dict[ast.AST, Site]] = {}
        """The functions that were run."""
        self.effects: Final[dict[ast.AST, Effects]] = {}
        self.writes: Final[dict[str, list[Event]]] = {}
        """Assignments to the document's globals."""
        self.read_while_unbound: Final[set[str]] = set()
        """Globals that are read when they may be unset."""
        self.read_before_binding: Final[set[str]] = set()
        """Those that surely are: builtins, names from a star import, and tests for a `NameError`."""
        self.state_changes: Final[list[StateChange]] = []
        self.possible_state_changes: Final[dict[tuple[str, ast.AST, bool], StateChange]] = {}
        """The first of each call that is not known to leave state alone, by its name, place and side."""
        self.first_calls: Final[dict[str, int]] = {}
        """When the parent first calls each library function that is not pure."""
        self.restored: Final[dict[Event, int]] = {}
        """For a change that a `with` statement makes: when it is taken back."""
        self.library_imports: Final[list[LibraryImport]] = []
        self.own_modules: Final[list[Module]] = []
        self.module_members: Final[dict[tuple[Module, str], Values]] = {}
        """The members of the program's modules that workers use, with what the module's import made of them."""
        self.lost_state: Final[dict[StateChange, Launch]] = {}
        """The changes that matter to workers which are spawned after them."""
        self.start_method_calls: Final[list[Event]] = []
        self.remarks: Final[dict[tuple[ast.AST, str], Remark]] = {}
        self.mentioned: Final[set[str]] = set()
        """Every attribute name in the document."""
        self.library_modules: Final[set[str]] = set()
        """Library names that are known to be modules."""
        self.namespaces: Final[set[str]] = set()
        """Those that may be: the program takes an attribute from them."""
        self.escaped_classes: Final[dict[Class, None]] = {}
        """Classes whose instances went into an array, a table or a file, from where they may reach any worker."""
        self.lent_classes: Final[dict[Class, None]] = {}
        """Classes whose instances went to a library, which may call any of their methods."""
        self.saved_functions: Final[dict[Obj, None]] = {}
        """The functions that went into a pickle, from where the same holds."""
        self.module_displays: Final[list[Site]] = []
        """Where a worker prints which module a class is in."""
        self.enablings: Final[list[Enabling]] = []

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
