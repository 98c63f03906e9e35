"""The stand-ins for objects that the analysis computes with."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from jupyter_spawnsafe.documents.document import Place
from jupyter_spawnsafe.syntax.scopes import FunctionNode, Scope
from jupyter_spawnsafe.translate.result import PlainCell

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.facts import Launch

MOST_CONSTANTS = 12
_TRACKED = ("multiprocessing.", "builtins.eval", "builtins.object")
"""Origins of objects that matter though they hold nothing."""


@dataclass(slots=True, unsafe_hash=True)
class Site:
    cell: PlainCell = field(compare=False)
    node: ast.stmt | ast.expr

    @property
    def place(self) -> Place:
        return self.cell.place(self.node)


@dataclass(frozen=True)
class Event:
    """A moment of the imagined run."""

    time: int
    site: Site
    statement: Site | None
    """The innermost top-level statement under way; None in code that the document never calls."""
    in_worker: bool
    guarded: bool


class Obj:
    """One object, or any of several that cannot be told apart."""

    def __init__(self, born: int = 0, site: Site | None = None) -> None:
        self.born = born
        self.site = site
        self.attrs = Slots(born)
        self.held = Slots(born)
        """What a library was given and is taken to keep, by its step in a path."""
        self.changes: list[Event] = []
        self.possible_changes: list[Event] = []
        """Moments when a library had the chance to change it."""


Values = tuple[Obj, ...]
"""What an expression may be. A tuple and not a set, so that every run reports in the same order."""


class Slots(dict[object, Values]):
    """Variables, attributes or items. Only the heap writes to them, so that it can take writes back."""

    __slots__ = ("born", "history")

    def __init__(self, born: int) -> None:
        self.born = born
        self.history: dict[object, list[tuple[int, Values]]] | None = None

    def everything(self) -> Values:
        return present(union(*self.values())) if self else ()


class Const(Obj):
    def __init__(self, value: object) -> None:
        super().__init__()
        self.value = value


class External(Obj):
    """A module, function or class of a library whose source we do not read."""

    def __init__(self, name: str, site: Site | None = None) -> None:
        super().__init__(0, site)
        self.name = name


class Module(Obj):
    """The document itself, or a module that it writes or that lies beside it."""

    def __init__(self, born: int, name: str) -> None:
        super().__init__(born)
        self.name = name
        self.attrs.history = {}
        self.stars: list[str] = []
        self.is_package = False
        self.loaded = 0
        """When its top level had run."""
        self.cell: PlainCell | None = None
        self.reassigned: dict[str, Event] = {}
        """Its variables that the parent assigns after that."""
        self.reads_environment = False
        self.noise: Site | None = None
        """Where importing it prints or writes."""


class Frame(Obj):
    """The variables, in `attrs`, of one call, class body or comprehension."""

    def __init__(
        self,
        born: int,
        kind: Literal["module", "function", "class", "comprehension"],
        scope: Scope,
        module: Module,
        cell: PlainCell,
        parent: Frame | None = None,
        prefix: str = "",
    ) -> None:
        super().__init__(born)
        self.kind = kind
        self.scope = scope
        self.module = module
        self.cell = cell
        self.parent = parent
        self.prefix = prefix
        """What the qualified names of its definitions start with."""
        self.function: Function | None = parent.function if parent else None
        self.receiver: Values = parent.receiver if parent else ()
        self.results: list[Values] = []
        self.yielded: list[Values] = []

    def owner_of(self, name: str) -> Frame | None:
        """The frame whose variable `name` is for code inside this one; None for a global."""
        frame: Frame | None = self
        while frame and frame.kind != "module":
            if frame.kind != "class":
                if name in frame.scope.declared_global:
                    return None
                if name in frame.scope.bound:
                    return frame
            frame = frame.parent
        return None


class Definition(Obj):
    """A function or a class, which pickle sends by name."""

    site: Site

    def __init__(self, born: int, site: Site, frame: Frame, qualname: str) -> None:
        super().__init__(born, site)
        self.frame = frame
        self.qualname = qualname
        self.module = frame.module
        self.inspected: Site | None = None
        """Where the program looks at its name or type."""


class Function(Definition):
    def __init__(self, born: int, site: Site, frame: Frame, qualname: str, node: FunctionNode, scope: Scope) -> None:
        super().__init__(born, site, frame, qualname)
        self.node = node
        self.scope = scope
        self.defaults: dict[str, Values] = {}
        self.binding: Literal["method", "static", "class", "property", "cached"] = "method"
        self.owner: Class | None = None
        self.wraps: Function | None = None
        self.bound_as_method = False
        self.cached = False
        self.first_call: Event | None = None
        """For a cached function: its first call in the parent, and what that call did."""
        self.is_impure = False
        self.globals_read: set[str] = set()
        self.most_positional = 0
        """The most positional arguments that a call gave it."""

    def captures(self) -> Iterator[tuple[str, Frame]]:
        for name in self.scope.free:
            if owner := self.frame.owner_of(name):
                yield name, owner


class Class(Definition):
    def __init__(self, born: int, site: Site, frame: Frame, qualname: str, bases: Values) -> None:
        super().__init__(born, site, frame, qualname)
        self.bases = bases
        self.fields: list[str] = []
        self.metaclass: Values = ()
        self.instances: list[Instance] = []
        inherited = [ancestor for base in bases if isinstance(base, Class) for ancestor in base.lineage]
        self.lineage: list[Class] = [self, *list(dict.fromkeys(inherited[::-1]))[::-1]]
        self.library_bases: list[str] = [
            base.name if isinstance(base, External) else "unknown"
            for ancestor in self.lineage
            for base in ancestor.bases
            if not isinstance(base, Class)
        ]


Kind = Literal["object", "list", "tuple", "set", "dict", "iterator"]


class Instance(Obj):
    """A container, an instance of a class that we read, or whatever a library returned."""

    def __init__(self, born: int, site: Site | None, origin: str = "", kind: Kind = "object") -> None:
        super().__init__(born, site)
        self.origin = origin
        """The library name that it came from, such as `torch.zeros`."""
        self.kind = kind
        self.items = Slots(born)
        self.cls: Class | None = None
        self.part_of: Values = ()
        """The objects that change when it changes: it is their attribute, item or view."""
        self.speaks_for: Values = ()
        """The objects that it may be, if it stands in for many."""
        self.attribute = ""
        """The attribute of `part_of` that it is, and so the method if it is called."""
        self.refusal = ""
        """What it is, if pickle refuses such a thing."""
        self.launch: Launch | None = None
        self.device = ""
        self.shared = False
        self.lazy = False
        """Whether its methods keep their functions for later, as a streamed dataset does."""


def is_plain_data(obj: Obj) -> bool:
    """Whether it is a library's result that, so far, holds nothing and stands for nothing that we look for."""
    if not isinstance(obj, Instance):
        return False
    notable = obj.cls or obj.refusal or obj.launch or obj.attribute or obj.device or obj.shared
    return (
        obj.kind == "object"
        and not obj.origin.startswith(_TRACKED)
        and not (notable or obj.attrs or obj.held or obj.items)
    )


class Bound(Obj):
    def __init__(self, function: Function, receiver: Values, site: Site) -> None:
        super().__init__(0, site)
        self.function = function
        self.receiver = receiver


class Super(Obj):
    def __init__(self, after: Class, receiver: Values) -> None:
        super().__init__()
        self.after = after
        self.receiver = receiver


@dataclass
class Arguments:
    positional: list[Values] = field(default_factory=list)
    keywords: dict[str, Values] = field(default_factory=dict)
    rest: Values = ()
    """What a `*` of unknown length adds."""
    more: Values = ()
    """What a `**` with unknown keys adds."""
    written: dict[int | str, ast.expr] = field(default_factory=dict)
    guessed: bool = False
    """Whether the real call is made by a library, with arguments that we do not see."""

    def at(self, index: int, keyword: str = "") -> Values:
        return self.positional[index] if index < len(self.positional) else self.keywords.get(keyword, self.rest)

    def name_of(self, key: int | str) -> str:
        """The argument's source text, if it is a plain or dotted name."""
        node = self.written.get(key)
        return ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute) else ""

    def after(self, count: int) -> Arguments:
        return Arguments(self.positional[count:], self.keywords, self.rest, self.more)

    def prepend(self, *first: Values) -> Arguments:
        return Arguments([*first, *self.positional], self.keywords, self.rest, self.more)

    def everything(self) -> Values:
        return union(*self.positional, *self.keywords.values(), self.rest, self.more)


SOMETHING = Obj()
UNKNOWN: Values = (SOMETHING,)
ABSENT = Obj()
"""Among a slot's values: the slot may be unset."""
REST = object()
"""The key of the items whose own key or index is unknown."""
KEYS = object()
"""The key of a dict's keys that are not constants."""


def union(*sets: Values) -> Values:
    merged: Values = ()
    for values in sets:
        merged += values
    if len(merged) < 2:
        return merged
    merged = tuple(dict.fromkeys(merged))
    if len(merged) > MOST_CONSTANTS and sum(isinstance(obj, Const) for obj in merged) > MOST_CONSTANTS:
        return tuple(dict.fromkeys(SOMETHING if isinstance(obj, Const) else obj for obj in merged))
    return merged


def present(values: Values) -> Values:
    return tuple(obj for obj in values if obj is not ABSENT) if ABSENT in values else values


def constants(values: Values) -> list[object] | None:
    """The values, if each is a constant."""
    known = [obj.value for obj in values if isinstance(obj, Const)]
    return known if known and len(known) == len(values) else None


def strings(values: Values) -> list[str]:
    return [obj.value for obj in values if isinstance(obj, Const) and isinstance(obj.value, str)]


def instances(values: Iterable[Obj]) -> list[Instance]:
    return [obj for obj in values if isinstance(obj, Instance)]


def wholes(values: Iterable[Obj]) -> list[Obj]:
    """The values, and all that they are parts of."""
    found = list(dict.fromkeys(values))
    seen = set(found)
    for obj in found:
        if isinstance(obj, Instance):
            found += [whole for whole in obj.part_of if whole not in seen]
            seen.update(obj.part_of)
    return found
