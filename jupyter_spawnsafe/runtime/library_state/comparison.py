"""Compare what a package holds with the description of its fresh import, and list the edits that make the two equal."""

from __future__ import annotations

import sys
import threading
from collections import deque
from contextvars import ContextVar
from types import FunctionType, MethodType

from jupyter_spawnsafe.objects.contents import ATOMS, instance_dict, is_class, is_module, is_native
from jupyter_spawnsafe.objects.ownership import HOST_PACKAGES
from jupyter_spawnsafe.runtime.library_state import description, edits
from jupyter_spawnsafe.runtime.library_state.description import (
    ALIAS,
    BULK,
    FROZEN,
    GENERATOR,
    IGNORED,
    ITEM,
    RECORD,
    SEQUENCE,
    UNKNOWN,
    VALUE,
    is_cache,
    is_cache_table,
)
from jupyter_spawnsafe.runtime.pickling.reducers.instances import is_plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jupyter_spawnsafe.runtime.library_state.description import Node, Path, Step
    from jupyter_spawnsafe.runtime.library_state.fresh_import import Baseline

_DEEPEST_HELD = 4
_NONE = (VALUE, None, {})  # type: ignore[var-annotated]


class Difference:
    def __init__(self, module: str, path: Path, value: object, edit: Callable[..., None], *arguments: object) -> None:
        self.module = module
        self.path = path
        self.value = value
        """What is at the path in this process."""
        self.call = (edit, module, path, *arguments)
        self.was_unset = False
        """Whether the import leaves None or nothing there, as it does where something is made on first use."""
        self.is_put = edit is edits.put
        self.is_only_order = False
        """Whether this is a list that has the same strings as after the import."""

    @property
    def label(self) -> str:
        """Its place. Keys are left out, since one may be a secret."""
        return self.module + "".join(f".{step}" if type(step) is str else "[...]" for step in self.path)


def _hides_state(value: object) -> bool:
    """Whether two of these can differ in what C keeps, although their descriptions are equal."""
    if type(value) is FunctionType or is_class(value) or issubclass(type(value), (dict, threading.local, ContextVar)):
        return False
    return any(map(is_native, type(value).__mro__[:-1])) and not is_plain(type(value))


def _is_a_kept_hash(owner: object, step: Step, value: object) -> bool:
    """Strings hash otherwise in a worker, whose dictionaries would no longer find an object with the parent's hash."""
    if type(step) is not str or not step.lower().endswith("hash"):
        return False
    return (value is None or type(value) is int) and type(owner).__hash__ not in (None, object.__hash__)


def _is_the_kernels(key: Any) -> bool:
    """Whether it is a function that the kernel or its debugger has put in a builtin's place, as for `input`."""
    function = key.__func__ if type(key) is MethodType else key
    package = str(function.__module__).partition(".")[0] if type(function) is FunctionType else ""
    return package in HOST_PACKAGES or package.startswith("_pydev")


class Comparison:
    def __init__(
        self, baseline: Baseline, is_left_alone: Callable[[str, Path], bool], may_be_rebound: Callable[[str, str], bool]
    ) -> None:
        self.differences: list[Difference] = []
        self.singletons: dict[int, tuple[str, Any]] = {}
        """By id, the place of each global instance that a worker's import makes too."""
        self._inner: dict[int, tuple[str, Path]] = {}  # The same, for those inside globals.
        self._package = baseline.subject.package
        self._classify = description.Classifier(self._package).classify
        self._is_left_alone = is_left_alone
        self._may_be_rebound = may_be_rebound
        self._keyed: dict[int, dict[Step, tuple[Any, Any]]] = {}  # By the id of a dictionary.
        self._at: dict[tuple[str, Path], object] = {}  # What is here at each place that an alias may refer to.
        self._homes: dict[int, tuple[str, Path]] = {}
        modules = {name: nodes for name, nodes in baseline.modules.items() if is_module(sys.modules.get(name))}
        values = {name: description.globals_of(name, baseline.subject.request[name]) for name in modules}
        for module, nodes in modules.items():
            for name, node in nodes.items():
                if node[0] in (RECORD, SEQUENCE, BULK, GENERATOR) and name in values[module]:
                    self._settle(module, (name,), values[module][name])
        for module, nodes in modules.items():
            self._compare_children(module, (), sys.modules[module], nodes, values[module])
        self._keep_identities()

    def _settle(self, module: str, path: Path, value: object) -> bool:
        """Note what is at a place, and return whether that is the first at which it was met."""
        self._at[module, path] = value
        return self._homes.setdefault(id(value), (module, path)) == (module, path)

    def _compare_children(
        self, module: str, path: Path, owner: Any, nodes: dict[Step, Node], children: dict[Step, Any]
    ) -> None:
        for step, node in nodes.items():
            place = (*path, step)
            if step not in children:
                if node[0] != IGNORED and not is_cache(step) and not self._is_left_alone(module, place):
                    self.differences.append(Difference(module, place, None, edits.remove))
                continue
            if is_cache_table(step, children[step]):
                continue
            count = len(self.differences)
            if not self._compare(module, place, node, children[step]):
                del self.differences[count:]
                self._put(module, place, owner, children[step], was_unset=node == _NONE)
            elif len(self.differences) > count and self._is_skipped(module, place, children[step]):
                del self.differences[count:]
        if not children.keys() <= nodes.keys():
            for step, child in children.items():
                if step not in nodes and not self._is_made_on_demand(owner, step, child):
                    self._put(module, (*path, step), owner, child, was_unset=True)

    def _is_skipped(self, module: str, path: Path, value: object) -> bool:
        return is_cache_table(path[-1], value) or self._is_left_alone(module, path)

    def _put(self, module: str, path: Path, owner: Any, value: Any, *, was_unset: bool) -> None:
        step = path[-1]
        if self._is_skipped(module, path, value) or self._kind_of(value) in (IGNORED, UNKNOWN):
            return
        if _is_a_kept_hash(owner, step, value):
            return
        if was_unset and type(value) not in ATOMS and type(value).__name__.endswith("Lock"):
            return
        key = step[1] if type(step) is tuple else None
        if type(key) is tuple and step[0] == ITEM:
            if id(owner) not in self._keyed:
                self._keyed[id(owner)] = description.keyed(owner)
            key, _ = self._keyed[id(owner)][step]
        if _is_the_kernels(key):
            return
        difference = Difference(module, path, value, edits.put, key, value)
        difference.was_unset = was_unset
        self.differences.append(difference)

    def _kind_of(self, value: object) -> str:
        try:
            return self._classify(value)[0]
        except Exception:  # Such as a dead proxy.
            return IGNORED

    def _is_made_on_demand(self, owner: Any, step: Step, value: Any) -> bool:
        """Whether something that a fresh import lacks is a submodule, a lazy import or a cached property."""
        if is_module(value):
            name = str((instance_dict(value) or {}).get("__name__"))
            return name.partition(".")[0] == self._package and name.rpartition(".")[2] in (step, step[1:2] and step[1])
        if type(step) is not str:
            return False
        if is_module(owner):
            is_lazy = "__getattr__" in (instance_dict(owner) or {}) or hasattr(type(owner), "__getattr__")
            is_definition = type(value) is FunctionType or is_class(value)
            return is_lazy and is_definition and str(value.__module__).partition(".")[0] == self._package
        descriptors = [vars(cls)[step] for cls in type(owner).__mro__ if step in vars(cls)]
        return any(word in type(each).__name__.lower() for each in descriptors[:1] for word in ("cache", "lazy"))

    def _compare(self, module: str, path: Path, node: Node, value: Any) -> bool:
        """Note the edits inside an object, and return whether they suffice. Otherwise it must be replaced."""
        was_kind, was_identity, nodes = node
        if was_kind == ALIAS:
            return self._at.get(was_identity, node) is value or self._kind_of(value) == UNKNOWN
        try:
            kind, identity = self._classify(value)
        except Exception:  # Such as a dead proxy.
            return True
        if kind == IGNORED or UNKNOWN in (kind, was_kind):
            return True
        if kind == VALUE:
            return was_kind == VALUE and identity == was_identity
        if kind != FROZEN and not self._settle(module, path, value):
            return False
        if BULK in (kind, was_kind):
            return identity == was_identity or self._refill_bulk(module, path, node, value)
        if kind != was_kind or identity != was_identity:
            return False
        if kind == GENERATOR:
            state = description.generator_of(value).__getstate__()
            self.differences.append(Difference(module, path, value, edits.set_generator, state))
        elif kind == RECORD and len(path) == 1 and _hides_state(value) and self._may_be_rebound(module, str(path[0])):
            return False
        elif kind == RECORD:
            self._compare_children(module, path, value, nodes, description.children_of(value, kind))
        else:
            return self._compare_in_order(module, path, kind, nodes, value)
        if type(value) not in (FunctionType, dict) and not is_class(value):
            (self.singletons if len(path) == 1 else self._inner)[id(value)] = (module, path)
        return True

    def _keep_identities(self) -> None:
        """Let a new value go on holding the package's own inner objects, such as the sentinels in its defaults."""
        level = [difference.call[3:] for difference in self.differences]
        seen: dict[int, object] = {}
        for _ in range(_DEEPEST_HELD):
            following: list[Any] = []
            for value in level:
                if id(value) in self._inner:
                    module, path = self._inner[id(value)]
                    if all(type(step) is str or (step[0] == ITEM and type(step[1]) is str) for step in path):
                        self.singletons[id(value)] = (module, path)
                elif id(value) not in seen and type(value) not in ATOMS and not is_class(value):
                    seen[id(value)] = value
                    following += description.children_of(value, self._kind_of(value)).values()
            level = following

    def _refill_bulk(self, module: str, path: Path, node: Node, value: Any) -> bool:
        was_class = node[1][0] if node[0] == BULK else node[1]
        cls = type(value)
        if was_class != description.class_token(cls) or not issubclass(cls, (dict, list, set, deque)):
            return False
        base: Any = next(base for base in (dict, list, set, deque) if issubclass(cls, base))
        items = list(dict.items(value) if base is dict else base.__iter__(value))
        self.differences.append(Difference(module, path, value, edits.refill, 0, items))
        return True

    def _compare_in_order(self, module: str, path: Path, kind: str, nodes: dict[Step, Node], value: Any) -> bool:
        children = description.children_of(value, kind)
        count = len(self.differences)
        edited = 0
        keeps_its_start = len(children) >= len(nodes)
        for step, node in nodes.items():
            before = len(self.differences)
            keeps_its_start = keeps_its_start and self._compare(module, (*path, step), node, children[step])
            edited += len(self.differences) > before
        # Where several items differ, their order may be a set's, which is another in each process.
        if edited > 1 or not keeps_its_start:
            keeps_its_start = False
            del self.differences[count:]
        if keeps_its_start and len(children) == len(nodes):
            return True
        if kind == FROZEN:
            return False
        kept = len(nodes) if keeps_its_start else 0
        items = list(children.values())
        difference = Difference(module, path, value, edits.refill, kept, items[kept:])
        if len(items) == len(nodes) and all(type(item) is str for item in items):
            difference.is_only_order = {node[1] for node in nodes.values() if node[0] == VALUE} == set(items)
        self.differences.append(difference)
        return True
