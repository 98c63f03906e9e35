"""The pickler of a snapshot: it copies what fork would have copied, and names only what a worker can import."""

from __future__ import annotations

import builtins
import ctypes
import io
import sys
from enum import Enum
from functools import partial
from types import FunctionType

from jupyter_spawnsafe.runtime import codes, internals, namespace, peers, streams
from jupyter_spawnsafe.runtime.pickler import Pickler, TooLargeError
from jupyter_spawnsafe.runtime.reducers import arrays, functions, instances, tensors
from jupyter_spawnsafe.runtime.reducers.calls import Call, first
from jupyter_spawnsafe.runtime.start import handles, store, thaw
from jupyter_spawnsafe.runtime.state import originals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jupyter_spawnsafe.runtime.pickler import Hole
    from jupyter_spawnsafe.runtime.state.libraries import Libraries

_VALUE_TYPES = ("numpy.dtypes", "numpy.dtype", "re.Pattern", "logging.Logger", "logging.RootLogger")


class Common:
    """What the freezers of one snapshot have in common."""

    def __init__(self, libraries: Libraries, inherited: handles.Handles) -> None:
        self.libraries = libraries
        self.handles = inherited
        self.store = store.Store()
        self.reducers = handles.reducers()
        self.reducers.pop(partial, None)  # multiprocessing's drops the attributes.
        self.bound = set(map(id, functions.bound_definitions()))
        self.holes: dict[int, Hole] = {}
        self.scopes: dict[int, Call] = {}
        self.canonical: dict[int, object] = {}
        self.stored: dict[tuple[int, int], tuple[int, object]] = {}
        self.routes: dict[type, Callable[[Any, Any], Any] | None] = {}
        # Objects that come out as one object however many pickles hold them, so that they are no aliases.
        self.unique: dict[int, object] = {id(fixture): fixture for fixture in thaw.fixtures()}
        self.attributes: set[str] = set()
        self.modules: set[str] = set()
        self.hashers: set[str] = set()  # Functions that call `hash`.
        self.dropped: set[str] = set()  # Attributes that a `__getstate__` of the notebook leaves out.
        self.has_channel = False


class _Output(io.BytesIO):
    limit = float("inf")

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self.limit:
            raise TooLargeError
        return super().write(data)


class Freezer(Pickler):
    inherits = True
    needed = False
    """Whether the process object is known to lead to what is being frozen."""

    shares_tensors = False

    def __init__(self, common: Common, *, deep: bool = False, limit: float = float("inf")) -> None:
        self.output = _Output()
        self.output.limit = limit
        super().__init__(self.output, 5)
        self.memo = {id(fixture): (index, fixture) for index, fixture in enumerate(thaw.fixtures())}
        self.common, self.holes, self.scopes = common, common.holes, common.scopes
        self.needs: set[str] = set()
        self.tokens: dict[str, object] = {}
        self.met: dict[int, Hole] = {}
        self.mapped = 0
        self._postponed: list[Call] | None = [] if deep else None

    def freeze(self, value: object) -> int:
        """Append a value, and return how many pickles that took."""
        self.dump(value)
        count = 1
        while self._postponed:
            states, self._postponed = self._postponed, []
            self.dump(states)
            count += 1
        return count

    def reducer_override(self, obj: Any) -> Any:
        common, kind = self.common, type(obj)
        if kind not in common.routes:
            common.routes[kind] = self._route(kind)
        if common.routes[kind] is None and id(obj) not in common.libraries.anchors and self._postponed is None:
            return NotImplemented
        return super().reducer_override(obj)

    def _route(self, kind: type) -> Callable[[Any, Any], Any] | None:
        """The reducer for a type, or None where pickle's own is right and cannot fail."""
        common = self.common
        common.libraries.find_singletons(kind)
        common.has_channel |= handles.is_channel(kind)
        numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
        if numpy and issubclass(kind, numpy.ndarray) and kind not in common.reducers:
            return arrays.reduce
        if torch and (special := _torch_route(torch, kind)):
            return special
        if handles.kind_of(kind):
            return Freezer._handle
        simple = instances.is_ordinary(kind)
        return None if simple and kind.__module__ == "__main__" and kind not in common.reducers else Pickler.reduce

    def reduce(self, obj: Any) -> Any:
        common, kind = self.common, type(obj)
        if (anchor := common.libraries.anchors.get(id(obj))) is not None:
            return self._unique(obj, (originals.get, anchor))
        if kind is not FunctionType and (name := streams.standard_name(obj)):
            return self._unique(obj, (streams.standard, (name,)))
        if self._postponed is not None and self._can_be_filled_later(kind):
            # A long chain of instances overflows the stack, unless each is filled after all are made.
            make, arguments, state, *_ = instances.copy(self, obj)
            self._postponed.append(Call(instances.fill, obj, state))
            return make, arguments
        if kind not in common.routes:
            common.routes[kind] = self._route(kind)
        is_value = f"{kind.__module__}.{kind.__name__}".startswith(_VALUE_TYPES)
        if is_value or (issubclass(kind, Enum) and self.can_name(kind.__module__, "")):
            self._unique(obj, None)
        return (common.routes[kind] or Pickler.reduce)(self, obj)

    def reduce_fully(self, obj: Any) -> Any:
        reduced, kind = super().reduce_fully(obj), type(obj)
        if kind.__module__ == "__main__" and type(reduced) is tuple and type(state := (*reduced, None)[2]) is dict:
            own = instances.attributes(obj) or {}
            left_out = (name for name, value in own.items() if value is not None and state.get(name) is None)
            self.common.dropped.update(f"{kind.__name__}.{name}" for name in left_out)
        return reduced

    def _can_be_filled_later(self, kind: Any) -> bool:
        is_user_s = kind.__module__ == "__main__" or self.common.libraries.is_local(kind.__module__)
        return is_user_s and instances.is_plain(kind) and kind.__hash__ in (None, object.__hash__)

    def _unique(self, obj: object, reduced: Any) -> Any:
        self.common.unique[id(obj)] = obj
        return reduced

    def registered(self, kind: type) -> Callable[[Any], Any] | None:
        found = self.common.reducers.get(kind)
        if found is not None and found.__module__.endswith("sharedctypes"):  # It is for the shared ones only.
            return lambda obj: found(obj) if internals.is_shared_ctype(obj) else NotImplemented
        return found

    def global_name(self, obj: object, name: str) -> Any:
        reduced = super().global_name(obj, name)
        return self._unique(obj, reduced) if reduced is name else reduced

    def can_name(self, module: object, qualname: str) -> bool:
        libraries = self.common.libraries
        importable = module != "__main__" and module in sys.modules and module not in libraries.detached
        return importable and (module, qualname) not in libraries.assigned

    def function(self, function: FunctionType) -> Any:
        module, qualname = function.__module__, function.__qualname__
        if function.__globals__ is not namespace.current() and module != "__main__":
            if (write := internals.write_under_tee(function)) is not None:
                return first, (write,)
            if namespace.is_ipython_s(qualname, function):
                return self._unique(function, (getattr, (builtins, qualname)))
            if namespace.find(module, qualname) is function and self.can_name(module, qualname):
                return self._by_name(function, module)
            if self.can_name(module, "") and (alias := self.common.libraries.alias(module, function)):
                return self._unique(function, (originals.get, alias))
        token = None
        if id(function) in self.common.bound:
            self.tokens[token := peers.token(function)] = function
        return self.by_value(function, token)

    def cls(self, cls: type) -> Any:
        module, qualname = cls.__module__, cls.__qualname__
        if self.can_name(module, ""):
            if namespace.find(module, qualname) is cls:
                return self._by_name(cls, module)
            if (module, qualname) in self.common.libraries.assigned and not _is_reloaded(cls):
                return self._unique(cls, (originals.get, (module, tuple(qualname.split(".")))))
            if alias := self.common.libraries.alias(module, cls):
                return self._unique(cls, (originals.get, alias))
        reduced = self.by_value(cls, None)
        if len(reduced) == 2:  # It has a name after all, or a recipe.
            return self._unique(cls, reduced)
        self.tokens[peers.token(cls)] = cls
        self.needs |= functions.quoted_names(vars(cls).get("__annotations__"))
        return reduced

    def _by_name(self, definition: object, module: str) -> Any:
        self.common.modules.add(module)
        return self._unique(definition, NotImplemented)

    def globals_for(self, packed: codes.Packed, names: frozenset[str]) -> object:
        self.needs |= names
        self.common.attributes |= packed.attributes
        if "hash" in names and packed.code.co_name != "__hash__" and "hash" not in namespace.current():
            self.common.hashers.add(packed.code.co_name)
        return None

    def companions(self, cls: type) -> object:
        return type.__subclasses__(cls) if "__subclasses__" in self.common.libraries.attributes else None

    def note_module(self, name: str) -> None:
        self.common.modules.add(name)
        self._unique(sys.modules[name], None)
        if name == "__main__":
            self.needs.add(codes.EVERY_NAME)

    def stand_in(self, hole: Hole) -> Any:
        self.met[id(hole.value)] = hole
        return self._unique(hole.value, (thaw.stand_in, (type(hole.value).__name__, id(hole.value))))

    def _handle(self, obj: Any) -> Any:
        if handles.kind_of(type(obj)) in ("Connection", "PipeConnection") and obj.closed:
            return instances.copy(self, obj)
        return self.handle(obj)

    def handle(self, obj: object, *, lazy: bool = False) -> Any:
        return self._unique(obj, self.common.handles.reduce(obj, lazy))

    def descriptor(self, number: int) -> object:
        descriptor = self.canonical(~number, handles.Descriptor(number))
        function, arguments = self.handle(descriptor)
        return Call(function, *arguments)

    def canonical(self, key: int, obj: object) -> Any:
        return self.common.canonical.setdefault(key, obj)

    def memory(self, address: int, length: int, owner: object) -> Call:
        """What stands for a private, writable copy of this memory. The same memory is stored once."""
        self.mapped += length
        if self.mapped > self.output.limit:
            raise TooLargeError
        stored = self.common.stored
        if (address, length) not in stored:
            small = length < 1 << 16
            data = ctypes.string_at(address, length) if small else _bytes_at(address, length)
            stored[address, length] = (self.common.store.add(data), owner)
        return Call(store.read, stored[address, length][0], length)


def _bytes_at(address: int, length: int) -> memoryview:
    return memoryview((ctypes.c_ubyte * length).from_address(address)).cast("B")


def _is_reloaded(cls: type) -> bool:
    other = namespace.find(cls.__module__, cls.__qualname__)
    return namespace.is_class(other) and (other.__module__, other.__qualname__) == (cls.__module__, cls.__qualname__)


def _torch_route(torch: Any, kind: type) -> Callable[[Any, Any], Any] | None:
    if issubclass(kind, torch.Tensor):
        return tensors.reduce_tensor
    if issubclass(kind, torch.UntypedStorage):
        return tensors.reduce_storage
    return tensors.reduce_typed_storage if issubclass(kind, torch.TypedStorage) else None


class Follower(Freezer):
    """Pickles another worker's process object, in which the parts that the snapshot holds go by number."""

    def __init__(self, common: Common, parts: list[object]) -> None:
        self._numbers = {id(part): -1 - number for number, part in enumerate(parts)}
        super().__init__(common)

    def persistent_id(self, obj: object) -> int | None:
        return self._numbers.get(id(obj))
