"""The abstract values that the analysis computes with. Each stands for the objects of one allocation."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, NoReturn

from jupyter_spawnsafe.documents.document import Place
from jupyter_spawnsafe.libraries.schema import Refused
from jupyter_spawnsafe.syntax.scopes import FunctionNode, Scope
from jupyter_spawnsafe.translate.result import PlainCell

MOST_CONSTANTS = 12
_TRACKED = ("multiprocessing.", "builtins.eval", "builtins.object")
"""Origins of objects that matter though they hold nothing."""

Label = Literal["attribute", "item", "retained", "summarized", "held", "receiver", "default", "capture"]
"""A way in which one abstract value leads to others."""
STORED: tuple[Label, ...] = ("attribute", "item", "retained")


@dataclass(slots=True, unsafe_hash=True)
class Site:
    """A statement or an expression, with the cell that holds it."""

    cell: PlainCell = field(compare=False)
    node: ast.stmt | ast.expr

    @property
    def place(self) -> Place:
        return self.cell.place(self.node)


class Event(NamedTuple):
    """A moment of the abstract run."""

    time: int
    site: Site
    statement: Site | None
    """The innermost top-level statement under way; None in code that the document never calls."""
    in_worker: bool
    guarded: bool
    """Whether a worker that imports the script does not come here."""


class Obj:
    """An abstract value: one object, or any of several that cannot be told apart."""

    def __init__(self, allocated: int = 0, site: Site | None = None) -> None:
        self.allocated = allocated
        """When it was made, by the heap's clock. 0 for constants, library names and bound methods."""
        self.site = site
        """Its allocation site."""
        self.attrs = Slots(allocated)
        self.retained = Slots(allocated)
        """What a library was given and is taken to keep, by its step in a route."""
        self.changes: list[Event] = []
        self.possible_changes: list[Event] = []
        """Moments when a library had the chance to change it."""
        self.escape: Event | None = None
        """From when on code that we do not follow may hold it, and change it at any time."""

    def edges(self, *labels: Label) -> Iterator[Edge]:
        """The references that it holds with these labels, in the order of the labels."""
        for label in labels:
            for key, values in self._references(label).items():
                yield Edge(label, key, present(values))

    def targets(self, *labels: Label) -> Values:
        """Where `edges` leads, without repeats."""
        found = {obj: None for label in labels for values in self._references(label).values() for obj in values}
        found.pop(ABSENT, None)
        return tuple(found)

    def _references(self, label: Label) -> References:
        if label == "attribute":
            return self.attrs
        if label == "retained":
            return self.retained
        return {}


Values = tuple[Obj, ...]
"""What an expression may be. A tuple and not a set, so that every run reports in the same order."""
References = Mapping[Any, Values]


class Edge(NamedTuple):
    """A reference from one abstract value to others."""

    label: Label
    key: object
    values: Values


class Slots(dict[object, Values]):
    """Variables, attributes or items. Only the heap writes to them, so that it can take writes back."""

    __slots__ = ("allocated", "history")

    def __init__(self, allocated: int) -> None:
        self.allocated = allocated
        self.history: dict[object, list[tuple[int, Values]]] | None = None
        """For a module's variables: every value that each has had, with the time of its write."""

    def everything(self) -> Values:
        if not self:
            return ()
        return present(union(*self.values()))

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("only the heap writes to slots")

    __setitem__ = __delitem__ = __ior__ = update = setdefault = pop = popitem = clear = _refuse


class Const(Obj):
    """A literal, or what was folded from literals."""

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

    def __init__(self, allocated: int, name: str) -> None:
        super().__init__(allocated)
        self.name = name
        self.attrs.history = {}
        self.stars: list[str] = []
        """The unread modules from which it imports `*`."""
        self.is_package = False
        self.loaded = 0
        """When its top level had run."""
        self.cell: PlainCell | None = None
        self.reassigned: dict[str, Event] = {}
        """Its variables that the parent assigns after that."""
        self.reads_environment = False
        self.starts_workers = False
        """Whether its own top level does."""
        self.import_effect: Site | None = None
        """Where importing it does more than define."""


class Frame(Obj):
    """The variables, in `attrs`, of one call, class body or comprehension."""

    def __init__(
        self,
        allocated: int,
        kind: Literal["module", "function", "class", "comprehension"],
        scope: Scope,
        module: Module,
        cell: PlainCell,
        parent: Frame | None = None,
        prefix: str = "",
    ) -> None:
        super().__init__(allocated)
        self.kind = kind
        self.scope = scope
        self.module = module
        self.cell = cell
        self.parent = parent
        self.prefix = prefix
        """What the qualified names of its definitions start with."""
        self.function: Function | None = parent.function if parent else None
        self.receiver: Values = parent.receiver if parent else ()
        self.guessed = False
        """Whether its arguments came from code that is not followed, and so may be anything."""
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

    def __init__(self, allocated: int, site: Site, frame: Frame, qualname: str) -> None:
        super().__init__(allocated, site)
        self.frame = frame
        self.qualname = qualname
        self.module = frame.module
        self.inspected: Site | None = None
        """Where the program looks at its name or type."""


Binding = Literal["method", "static", "class", "property", "cached"]
"""What a function becomes when it is looked up through a class."""


class Function(Definition):
    """One evaluation of a `def` or a `lambda`."""

    def __init__(
        self, allocated: int, site: Site, frame: Frame, qualname: str, node: FunctionNode, scope: Scope
    ) -> None:
        super().__init__(allocated, site, frame, qualname)
        self.node = node
        self.scope = scope
        self.defaults: dict[str, Values] = {}
        self.binding: Binding = "method"
        self.owner: Class | None = None
        """The class to which its `super()` refers."""
        self.wraps: Function | None = None
        self.bound_as_method = False
        self.type_tested: Site | None = None
        """Where the program may ask if it is a plain function."""
        self.deep_copied: Site | None = None
        """Where `deepcopy` meets it. That shares a function, but copies a `partial` with all that it holds."""
        self.cached = False
        self.first_call: Event | None = None
        """For a cached function: its first call in the parent."""
        self.is_impure = False
        """Whether that call had an effect, or gave an object that can be changed."""
        self.globals_read: set[str] = set()
        """The globals that that call read."""
        self.stops_gradients = False
        self.most_positional = 0
        """The most positional arguments that a call gave it."""

    def captures(self) -> Iterator[tuple[str, Frame]]:
        """The variables of its closure, each with the frame that owns it."""
        for name in self.scope.free:
            if owner := self.frame.owner_of(name):
                yield name, owner

    def _references(self, label: Label) -> References:
        if label == "default":
            return self.defaults
        if label == "capture":
            return {name: frame.attrs.get(name, ()) for name, frame in self.captures()}
        return super()._references(label)


class Class(Definition):
    """One evaluation of a `class` statement, or of a call that makes a type."""

    def __init__(self, allocated: int, site: Site, frame: Frame, qualname: str, bases: Values) -> None:
        super().__init__(allocated, site, frame, qualname)
        self.bases = bases
        self.fields: list[str] = []
        self.metaclass: Values = ()
        self.instances: list[Instance] = []
        self.sent_itself = False
        """Whether it is pickled as a value, and not only as the class of an instance."""
        self.tested: Site | None = None
        """Where the program asks if something is an instance or a subclass of it."""
        self.assigned: dict[str | None, Values] = {}
        """All that is assigned to each of its attributes after its definition. None stands for a computed name."""
        inherited = [ancestor for base in bases if isinstance(base, Class) for ancestor in base.lineage]
        # A common ancestor comes after all that derive from it, so its last mention counts.
        farthest_first = list(dict.fromkeys(reversed(inherited)))
        self.lineage: list[Class] = [self, *reversed(farthest_first)]
        """Its method resolution order, as far as we have read the classes."""
        self.library_bases: list[str] = [
            base.name if isinstance(base, External) else "unknown"
            for ancestor in self.lineage
            for base in ancestor.bases
            if not isinstance(base, Class)
        ]


Kind = Literal["object", "list", "tuple", "set", "dict", "iterator"]


class Instance(Obj):
    """A container, an instance of a class that we read, or whatever a library returned."""

    def __init__(self, allocated: int, site: Site | None, origin: str = "", kind: Kind = "object") -> None:
        super().__init__(allocated, site)
        self.origin = origin
        """The library name that it came from, such as `torch.zeros`."""
        self.kind = kind
        self.items = Slots(allocated)
        self.cls: Class | None = None
        self.part_of: Values = ()
        """The objects that change when it changes: it is their attribute, item or view."""
        self.summarizes: Values = ()
        """The objects that it may be, if it is the summary that widening made of them."""
        self.attribute = ""
        """The attribute of `part_of` that it is, and so the method if it is called."""
        self.refused: Refused | None = None
        """What it is, if pickle refuses such a thing."""
        self.launched_at: Site | None = None
        """Where it was made, if it is a loader, a pool or the like. `Facts.launch_of` has the rest."""
        self.device = ""
        """The accelerator that it may be on."""
        self.shared = False
        """Whether it is in memory that processes share."""
        self.lazy = False
        """Whether its methods keep their functions for later, as a streamed dataset does."""
        self.held: Values = ()
        """The objects, other than plain data, that it may contain because it was computed from them."""
        self.may_be: Refused | None = None
        """What pickle refuses and it may be, such as a dict view if it is what a library's `keys` gave."""
        self.may_view: Values = ()
        """The arrays whose memory it may share, beyond those that it is a part of."""
        self.faithful: bool | None = None
        """Whether it is known to pickle without loss. None if that goes by its origin."""
        self.lent: dict[Site, Instance] = {}
        """For a library's object: what its methods gave that is not known to be plain data, and may be a part of it."""
        self.assigned: dict[str, Site] | None = None
        """For a library's object: the attributes that the program sets on it or on its parts."""

    def _references(self, label: Label) -> References:
        if label == "item":
            return self.items
        if label == "summarized":
            return {"": self.summarizes}
        if label == "held":
            return {"[*]": self.held}
        return super()._references(label)


def is_plain_data(obj: Obj) -> bool:
    """Whether it is a library's result that, so far, holds nothing and stands for nothing that we look for."""
    if not isinstance(obj, Instance) or obj.kind != "object":
        return False
    if obj.cls or obj.refused or obj.launched_at or obj.attribute or obj.device or obj.shared:
        return False
    holds_something = obj.attrs or obj.retained or obj.items
    return not holds_something and not obj.origin.startswith(_TRACKED)


class Bound(Obj):
    """A function that we read, bound to its object or class."""

    def __init__(self, function: Function, receiver: Values, site: Site) -> None:
        super().__init__(0, site)
        self.function = function
        self.receiver = receiver

    def _references(self, label: Label) -> References:
        if label == "receiver":
            return {"__self__": self.receiver}
        return super()._references(label)


class Super(Obj):
    """What `super()` returns."""

    def __init__(self, after: Class, receiver: Values) -> None:
        super().__init__()
        self.after = after
        self.receiver = receiver


@dataclass(eq=False, repr=False)
class Arguments:
    """The arguments of one call."""

    positional: list[Values] = field(default_factory=list)
    keywords: dict[str, Values] = field(default_factory=dict)
    star_args: Values = ()
    """What a `*` of unknown length adds."""
    star_kwargs: Values = ()
    """What a `**` with unknown keys adds."""
    written: dict[int | str, ast.expr] = field(default_factory=dict)
    guessed: bool = False
    """Whether the real call is made by a library, with arguments that we do not see."""

    def at(self, index: int, keyword: str = "") -> Values:
        """The argument of the parameter with this position and name."""
        if index < len(self.positional):
            return self.positional[index]
        return self.keywords.get(keyword, self.star_args)

    def name_of(self, key: int | str) -> str:
        """The argument's source text, if it is a plain or dotted name."""
        node = self.written.get(key)
        if isinstance(node, ast.Name | ast.Attribute):
            return ast.unparse(node)
        return ""

    def after(self, count: int) -> Arguments:
        return Arguments(self.positional[count:], self.keywords, self.star_args, self.star_kwargs)

    def prepend(self, *first: Values) -> Arguments:
        return Arguments(
            [*first, *self.positional], self.keywords, self.star_args, self.star_kwargs, guessed=self.guessed
        )

    def everything(self) -> Values:
        return union(*self.positional, *self.keywords.values(), self.star_args, self.star_kwargs)


SOMETHING = Obj()
"""An object of which nothing is known."""
UNKNOWN: Values = (SOMETHING,)
ABSENT = Obj()
"""Among a slot's values: the slot may be unset."""
ANY_KEY = object()
"""The key of the items whose own key or index is unknown."""
COMPUTED_KEYS = object()
"""The key of a dict's keys that are not constants."""


def union(*sets: Values) -> Values:
    """Join abstract values. Too many constants are widened to `SOMETHING`."""
    joined: Values = ()
    for values in sets:
        joined += values
    if len(joined) < 2:
        return joined
    joined = tuple(dict.fromkeys(joined))
    if len(joined) > MOST_CONSTANTS and sum(isinstance(obj, Const) for obj in joined) > MOST_CONSTANTS:
        return tuple(dict.fromkeys(SOMETHING if isinstance(obj, Const) else obj for obj in joined))
    return joined


def present(values: Values) -> Values:
    """The values without `ABSENT`."""
    if ABSENT not in values:
        return values
    return tuple(obj for obj in values if obj is not ABSENT)


def constants(values: Values) -> list[object] | None:
    """The values, if each is a constant."""
    known = [obj.value for obj in values if isinstance(obj, Const)]
    if known and len(known) == len(values):
        return known
    return None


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


def class_of(obj: Obj) -> Class | None:
    """The class in which its attributes are looked up, if we have read that: its own, or itself."""
    if isinstance(obj, Class):
        return obj
    if isinstance(obj, Instance):
        return obj.cls
    return None


def is_enum(cls: Class) -> bool:
    return any(base.startswith("enum.") for base in cls.library_bases)


def is_container(obj: Obj) -> bool:
    return isinstance(obj, Instance) and obj.kind != "object"
