"""The pickler of a snapshot: it copies what fork would have copied, and names only what a worker can import."""

from __future__ import annotations

import builtins
import io
import os
import sys
from enum import Enum
from functools import partial
from types import FunctionType

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import instance_dict, is_class, loaded_class
from jupyter_spawnsafe.objects.ownership import is_ipython_builtin, is_notebook_function
from jupyter_spawnsafe.runtime.pickling import changes, set_attributes, wholes
from jupyter_spawnsafe.runtime.pickling.base import Call, TooLargeError, identity
from jupyter_spawnsafe.runtime.pickling.pickler import Pickler
from jupyter_spawnsafe.runtime.pickling.reducers import functions, held_files, instances
from jupyter_spawnsafe.runtime.process import cpython_layout, main_namespace, streams, tables
from jupyter_spawnsafe.runtime.process.code_objects import EVERY_NAME
from jupyter_spawnsafe.runtime.process.peers import tokens
from jupyter_spawnsafe.runtime.snapshot import floats, handles, thaw
from jupyter_spawnsafe.runtime.snapshot.format import own_dictionaries
from jupyter_spawnsafe.runtime.snapshot.memory import Memory
from jupyter_spawnsafe.runtime.snapshot.store import Store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jupyter_spawnsafe.runtime.library_state.collect import LibraryState
    from jupyter_spawnsafe.runtime.pickling.base import Unsendable
    from jupyter_spawnsafe.runtime.process.code_objects import PackedCode

NO_LIMIT = float("inf")
_PLAIN_DATA = (dict, list, tuple, set, str, bytes, float)


class SnapshotContext:
    """What the freezers of one snapshot share."""

    def __init__(self, libraries: LibraryState, worker_handles: handles.Handles) -> None:
        self.libraries = libraries
        self.handles = worker_handles
        self.store = Store()
        self.registered = handles.registered_reducers()
        self.registered.pop(partial, None)  # That of `multiprocessing` drops the attributes.
        self.value_types = tuple(tables.value_types)
        self.global_definitions = set(map(id, functions.global_definitions()))
        self.reducers: dict[type, tables.Reducer | None] = {}
        """For each type that was met. None where pickle's own way is right and cannot fail."""
        self.short_ways: dict[type, tables.Reducer] = {}
        """For the libraries' types of which there may be millions: what is left of `reduce` for them."""

        self.unsendables: dict[int, Unsendable] = {}
        self.module_copies: dict[int, Call] = {}
        self.canonical: dict[int, object] = {}
        self.memory = Memory()
        self.interned: dict[int, object] = {id(dictionary): dictionary for dictionary in own_dictionaries()}
        """Objects that come out as one however many pickles hold them. Entries that share one need no common memo."""

        self.attributes: set[str] = set()
        """Every name in the code that was frozen."""
        self.modules: set[str] = set()
        """Those that a worker may have to import."""
        self.hashers: set[str] = set()
        """Functions that call `hash`."""
        self.dropped: set[str] = set()
        """Attributes that a `__getstate__` of the notebook leaves out."""
        self.lost: set[str] = set()
        """Those of them that are plain data, which nothing puts back."""
        self.listed_sets: set[str] = set()
        """Global sets of strings whose order some code depends on."""
        self.has_channel = False
        self.was_asked_for = False
        """Whether the code chose this start method, and so counts on a library's way of sharing."""

        self.library_types: set[type] = set()
        """Those that were met whose instances must not hold a placeholder."""
        self.floats: floats.Identities | None = None
        self.with_floats: dict[int, object] = {}
        """By id, the frozen values that hold a NaN or an infinity."""

    def close(self) -> None:
        self.store.close()
        for unsendable in self.unsendables.values():
            if isinstance(unsendable, wholes.Whole):
                # It leads back here, which would keep the workers' pipes open until the collector runs.
                del unsendable.reduce
        self.unsendables.clear()


class _LimitedOutput(io.BytesIO):
    limit = NO_LIMIT

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self.limit:
            raise TooLargeError
        return super().write(data)


class Freezer(Pickler):
    """Writes pickles with one memo. It is the `SnapshotPickler` that adapters see."""

    is_snapshot = True
    is_needed = False
    shares_arguments = False

    def __init__(self, context: SnapshotContext, *, is_deep: bool = False, limit: float = NO_LIMIT) -> None:
        """With `is_deep`, instances are filled only after all are made, so that a long chain needs no deep stack."""
        self.output = _LimitedOutput()
        self.output.limit = limit
        super().__init__(self.output, 5)
        self.context = context
        self.unsendables = context.unsendables
        self.module_copies = context.module_copies
        self._postponed: list[Call] | None = [] if is_deep else None
        self._sees_floats = False
        self._start()

    def _start(self) -> None:
        """Forget all that has been written."""
        self.output.seek(0)
        self.output.truncate()
        cpython_layout.seed_memo(self, own_dictionaries())
        self.needs: set[str] = set()
        """The globals that the frozen code names."""
        self.modules: set[str] = set()
        """Those that loading its pickles imports."""
        self.tokens: dict[str, object] = {}
        """The definitions that went by value."""
        self.replaced: dict[int, Unsendable] = {}
        """The objects that this freezer wrote a placeholder for."""
        self.mapped = 0
        """How many bytes of array memory its pickles refer to."""
        self._library_objects: list[tuple[object, Any]] = []

    def freeze(self, value: object) -> int:
        """Append a value, and return how many pickles that took.

        A first value is pickled again while that shows a better way. Later ones have each been frozen alone before.
        """
        self.context.was_asked_for |= self.shares_arguments
        is_first = not self.output.tell()
        if id(value) in self.context.with_floats:
            self._show_floats()
        while True:
            known_floats = len(self.context.floats or ())
            count = self._dump_with_fillings(value)
            if not is_first or not (self._find_wholes() or self._find_floats(value, known_floats)):
                return count
            self._start()

    def _find_wholes(self) -> bool:
        """Note each library's object that holds a placeholder as unsendable itself. Return whether there was one."""
        if not self.replaced:
            return False
        found = wholes.find(self._library_objects, self.replaced, self.reduce_fully)
        self.context.unsendables.update(found)
        return bool(found)

    def _find_floats(self, value: object, known: int) -> bool:
        """Return whether a float was written as a copy although its identity may matter."""
        if self._sees_floats:
            return len(self.context.floats or ()) > known
        if not floats.are_in(self.output.getbuffer()):
            return False
        self.context.with_floats[id(value)] = value
        self._show_floats()
        return True

    def _show_floats(self) -> None:
        if self.context.floats is None:
            self.context.floats = floats.Identities()
        if not self._sees_floats:
            self._sees_floats = True
            self._set_persistent_id(self.context.floats.persistent_ids())

    def _set_persistent_id(self, persistent_id: Callable[[Any], object]) -> None:
        self.persistent_id = persistent_id  # type: ignore[method-assign]

    def _dump_with_fillings(self, value: object) -> int:
        if self.context.floats is not None:
            self.context.floats.forget_nameless()
        self.dump(value)
        count = 1
        while self._postponed:
            fillings, self._postponed = self._postponed, []
            self.dump(fillings)
            count += 1
        return count

    def reducer_override(self, obj: Any) -> Any:
        context, kind = self.context, type(obj)
        if kind not in context.reducers:
            self._meet(kind)
        if id(obj) in context.libraries.singletons:
            return super().reducer_override(obj)
        if context.reducers[kind] is None and self._postponed is None:
            return NotImplemented  # The quick way, for millions of plain instances.
        if kind is Call:
            return obj.reduced
        if kind in context.short_ways and id(obj) not in context.unsendables:
            try:
                reduced = context.short_ways[kind](self, obj)
            except (RecursionError, MemoryError, TooLargeError):
                raise
            except Exception:  # The long way notes why.
                reduced = None
            if type(reduced) is tuple:
                return self._note_library_object(obj, reduced)
        return super().reducer_override(obj)

    def _meet(self, kind: type) -> None:
        self.context.libraries.find_singletons(kind)
        self.context.has_channel |= handles.is_channel(kind)
        self.context.reducers[kind] = self._reducer_for(kind)
        if not (self._is_the_users(kind) or wholes.can_hold_placeholder(kind)):
            self.context.library_types.add(kind)
            self._find_short_way(kind)

    def _find_short_way(self, kind: Any) -> None:
        context, reducer = self.context, self.context.reducers[kind]
        is_value = f"{kind.__module__}.{kind.__name__}".startswith(context.value_types)
        if is_value or issubclass(kind, Enum) or streams.may_be_standard(kind):
            return
        if reducer is Pickler.reduce and self.has_no_reducer(kind):
            context.short_ways[kind] = _ask_the_object
        elif any(reducer is row.reduce for row in tables.snapshot_reducers):
            context.short_ways[kind] = reducer  # type: ignore[assignment]

    def _reducer_for(self, kind: type) -> tables.Reducer | None:
        is_registered = kind in self.context.registered
        for row in tables.snapshot_reducers:
            applies = row.overrides_registered or not is_registered
            if applies and issubclass(kind, loaded_class(row.module, row.name)):
                return row.reduce
        if handles.kind_of(kind):
            return Freezer._reduce_handle
        if kind.__module__ == "__main__" and instances.is_ordinary(kind) and not is_registered:
            return None
        return Pickler.reduce

    def reduce(self, obj: Any) -> Any:
        context, kind = self.context, type(obj)
        place = context.libraries.singletons.get(id(obj))
        if place is not None:
            return self._interned(obj, (changes.original, place))
        stream_name = None if kind is FunctionType else streams.standard_name(obj)
        if stream_name:
            return self._interned(obj, (streams.standard, (stream_name,)))
        if self._postponed is not None and self._can_be_filled_later(kind):
            make, arguments, state, *_ = instances.copy(obj)
            self._postponed.append(Call(instances.fill, obj, state))
            return make, arguments
        if kind not in context.reducers:
            self._meet(kind)
        is_value = f"{kind.__module__}.{kind.__name__}".startswith(context.value_types)
        if is_value or (issubclass(kind, Enum) and self.can_name(kind.__module__, "")):
            context.interned[id(obj)] = obj
        reducer = context.reducers[kind] or Pickler.reduce
        return reducer(self, obj)

    def reduce_fully(self, obj: Any) -> Any:
        reduced = super().reduce_fully(obj)
        if type(reduced) is tuple and type(obj) in self.context.library_types:
            return self._note_library_object(obj, reduced)
        has_state = type(reduced) is tuple and len(reduced) > 2 and type(reduced[2]) is dict
        if has_state and self._is_the_users(type(obj)):
            self._note_dropped(obj, reduced[2])
        return reduced

    def _note_library_object(self, obj: object, reduced: tuple[Any, ...]) -> Any:
        if self.context.libraries.set_on_objects and not self._is_taken_care_of(obj):
            reduced = set_attributes.add(obj, reduced, self.context.libraries.set_on_objects)
        self._library_objects.append((obj, reduced))
        return reduced

    def _is_taken_care_of(self, obj: object) -> bool:
        """Whether a reducer has said all about it, or the worker has its own. It may be in shared memory."""
        if type(obj) in self.context.registered:
            return True
        return id(obj) in self.context.interned or self.context.reducers.get(type(obj)) is not Pickler.reduce

    def _note_dropped(self, obj: object, state: dict[str, Any]) -> None:
        for name, value in (instance_dict(obj) or {}).items():
            if value is not None and state.get(name) is None:
                self.context.dropped.add(f"{type(obj).__name__}.{name}")
                if type(value) in _PLAIN_DATA and value and not hasattr(type(obj), "__setstate__"):
                    self.context.lost.add(f"{type(obj).__name__}.{name}")

    def _is_the_users(self, kind: type) -> bool:
        return kind.__module__ == "__main__" or self.context.libraries.is_local(kind.__module__)

    def _can_be_filled_later(self, kind: Any) -> bool:
        return self._is_the_users(kind) and instances.is_plain(kind) and kind.__hash__ in (None, object.__hash__)

    def _interned(self, obj: object, reduced: Any) -> Any:
        """Return a reduce value, noting that it gives the same object each time that it is unpickled."""
        self.context.interned[id(obj)] = obj
        return reduced

    def registered_reducer(self, kind: type) -> Callable[[Any], Any] | None:
        reducer = self.context.registered.get(kind)
        if reducer is not None and reducer.__module__.endswith("sharedctypes"):
            # It is registered for a whole ctypes class, but works only for the shared instances.
            return lambda obj: reducer(obj) if private.is_shared_ctype(obj) else NotImplemented
        return reducer

    def reduce_global(self, obj: object, name: str) -> Any:
        reduced = super().reduce_global(obj, name)
        return self._interned(obj, reduced) if reduced is name else reduced

    def can_name(self, module: object, qualname: str) -> bool:
        libraries = self.context.libraries
        is_importable = module != "__main__" and module in sys.modules and module not in libraries.unimportable
        return is_importable and (module, qualname) not in libraries.assigned

    def reduce_function(self, function: FunctionType) -> Any:
        module, qualname = function.__module__, function.__qualname__
        if not is_notebook_function(function):
            write = private.write_under_tee(function)
            if write is not None:
                return identity, (write,)
            if is_ipython_builtin(qualname, function):
                return self._interned(function, (getattr, (builtins, qualname)))
            if main_namespace.find(module, qualname) is function and self.can_name(module, qualname):
                return self._by_name(function, module)
            alias = self.can_name(module, "") and self.context.libraries.alias(module, function)
            if alias:
                return self._interned(function, (changes.original, alias))
        token = None
        if id(function) in self.context.global_definitions:
            token = tokens.issue(function)
            self.tokens[token] = function
        return self.by_value(function, token)

    def reduce_class(self, cls: type) -> Any:
        module, qualname = cls.__module__, cls.__qualname__
        if type(cls).__module__ == "_ctypes":
            from jupyter_spawnsafe.runtime.pickling.reducers import c_libraries

            made_on_demand = c_libraries.reduce_type(cls)
            if made_on_demand is not None:
                return made_on_demand
        if self.can_name(module, ""):
            is_made_later = (module, qualname) in self.context.libraries.made_later
            if main_namespace.find(module, qualname) is cls and not is_made_later:
                return self._by_name(cls, module)
            if (module, qualname) in self.context.libraries.assigned and not (is_made_later or _is_reloaded(cls)):
                return self._interned(cls, (changes.original, (module, tuple(qualname.split(".")))))
            alias = self.context.libraries.alias(module, cls)
            if alias:
                return self._interned(cls, (changes.original, alias))
        reduced = self.by_value(cls, None)
        if len(reduced) == 2:  # It has no state: it is a class of C, or an array type of ctypes.
            return self._interned(cls, reduced)
        self.tokens[tokens.issue(cls)] = cls
        self.needs |= functions.quoted_names(vars(cls).get("__annotations__"))
        return reduced

    def _by_name(self, definition: object, module: str) -> Any:
        self.context.modules.add(module)
        self.modules.add(module)
        return self._interned(definition, NotImplemented)

    def carry_globals(self, packed: PackedCode, names: frozenset[str]) -> object:
        self.needs |= names
        self.context.attributes |= packed.attributes
        if "hash" in names and packed.code.co_name != "__hash__" and "hash" not in main_namespace.current():
            self.context.hashers.add(packed.code.co_name)
        return None  # Each global is an entry of its own.

    def sent_with_class(self, cls: type) -> object:
        if "__subclasses__" in self.context.libraries.attributes:
            return type.__subclasses__(cls)
        return None

    def note_module(self, name: str) -> None:
        self.context.modules.add(name)
        self.modules.add(name)
        self.context.interned[id(sys.modules[name])] = sys.modules[name]
        if name == "__main__":
            self.needs.add(EVERY_NAME)

    def placeholder(self, unsendable: Unsendable) -> Any:
        value = unsendable.value
        self.replaced[id(value)] = unsendable
        return self._interned(value, (thaw.placeholder, (type(value).__name__, id(value))))

    def _reduce_handle(self, obj: Any) -> Any:
        if handles.kind_of(type(obj)) in handles.PIPES and obj.closed:
            return instances.copy(obj)
        return self.handle(obj)

    def handle(self, obj: object, *, lazy: bool = False) -> Any:
        return self._interned(obj, self.context.handles.reduce(obj, lazy))

    def descriptor(self, number: int) -> object:
        key = -1 - number  # Negative, so that it is no address.
        function, arguments = self.handle(self.canonical(key, handles.Descriptor(number)))
        return Call(function, *arguments)

    def has_room(self) -> bool:
        return self.context.handles.has_room()

    def keep(self, owner: object) -> None:
        """Keep an object alive for as long as the worker, which may open its memory by name at any time."""
        self.context.handles.kept[id(owner)] = owner

    def open_file(self, number: int, owner: object, *, is_writable: bool) -> Call:
        """What stands for a new descriptor, which the receiver must close, of a file that `owner` keeps open."""
        if self.has_room():
            return Call(os.dup, self.descriptor(number))
        self.keep(owner)
        path = os.path.realpath("/proc/self/fd") + f"/{number}"  # This leads to a file that has no name too.
        if not os.path.exists(path):
            path = held_files.HeldFile(number).path
        return Call(held_files.open_again, path, held_files.identity_of(number), is_writable)

    def canonical(self, key: int, obj: object) -> Any:
        return self.context.canonical.setdefault(key, obj)

    def memory(self, address: int, length: int, owner: object, locate: Callable[[], int] | None = None) -> Call:
        self.mapped += length
        if self.mapped > self.output.limit:
            raise TooLargeError
        self.context.memory.add(address, length, owner, locate)
        return Call(thaw.memory_at, address, length)


def _ask_the_object(_: object, obj: Any) -> Any:
    kind: Any = type(obj)
    return kind.__reduce_ex__(obj, 5)


def _is_reloaded(cls: type) -> bool:
    """Whether a newer class of the same name has taken this one's place."""
    other = main_namespace.find(cls.__module__, cls.__qualname__)
    return is_class(other) and (other.__module__, other.__qualname__) == (cls.__module__, cls.__qualname__)


class SiblingFreezer(Freezer):
    """Pickles the process object of a batch's later worker. What it shares with the first one's goes by number."""

    def __init__(self, context: SnapshotContext, call_parts: list[object]) -> None:
        self._numbers = {id(part): -1 - number for number, part in enumerate(call_parts)}
        super().__init__(context)
        self._set_persistent_id(lambda obj: None)

    def _set_persistent_id(self, persistent_id: Callable[[Any], object]) -> None:
        numbers = self._numbers
        super()._set_persistent_id(lambda obj: numbers.get(id(obj)) or persistent_id(obj))

    def wrote_only_plain_data(self) -> bool:
        """Whether its pickle needs nothing that the first worker's snapshot may lack."""
        return not (self.needs or self.tokens or self.replaced or self.mapped)
