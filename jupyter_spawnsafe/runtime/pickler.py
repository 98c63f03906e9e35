"""The pickler that messages and snapshots share: it chooses a reducer for each object."""

from __future__ import annotations

import copyreg
import pickle
import sys
from types import FunctionType, ModuleType

from jupyter_spawnsafe.runtime import internals, namespace, unsent
from jupyter_spawnsafe.runtime.reducers import (
    arrays,
    caches,
    classes,
    files,
    functions,
    instances,
    modules,
    standard,
)
from jupyter_spawnsafe.runtime.reducers.calls import Call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jupyter_spawnsafe.runtime.codes import Packed

_REGISTERED = internals.registered_reducers()
_COPYREG: dict[type, Any] = copyreg.dispatch_table
_BY_TYPE: dict[type, Callable[[Any, Any], Any]] = {**standard.BY_TYPE, **files.BY_TYPE, **caches.BY_TYPE}
_BY_NAME: dict[str, Callable[[Any, Any], Any]] = {**standard.BY_NAME, **files.BY_NAME, **arrays.BY_NAME}


class Hole:
    """Something that cannot be sent. It is pickled as a stand-in that raises when it is used."""

    def __init__(self, value: object, cause: BaseException) -> None:
        self.value = value
        self.cause = cause.with_traceback(None)
        self.reason = ""  # Known only once its path has been found.


class Pickler(pickle.Pickler):
    inherits = False
    """Whether this is the memory of a worker that starts, which fork would have copied, and not a message."""

    holes: dict[int, Hole] | None = None
    """Where to note what cannot be sent, by id. Without it, that raises."""

    scopes: dict[int, Call] | None = None

    def reducer_override(self, obj: Any) -> Any:
        if self.holes is None:
            return self.reduce(obj)
        if (hole := self.holes.get(id(obj))) is None:
            try:
                return self.reduce_fully(obj)
            except (RecursionError, MemoryError, TooLargeError):
                raise
            except Exception as error:
                hole = self.holes[id(obj)] = Hole(obj, error)
        return self.stand_in(hole)

    def reduce(self, obj: Any) -> Any:
        """A reduce value, or NotImplemented to leave the object to pickle."""
        kind = type(obj)
        if kind is FunctionType:
            return self.function(obj)
        if issubclass(kind, type):
            return self.cls(obj)
        if (ours := _BY_TYPE.get(kind)) is not None:
            return ours(self, obj)
        if (registered := self.registered(kind)) is not None:
            return registered(obj)
        if (ours := _BY_NAME.get(f"{kind.__module__}.{kind.__name__}")) is not None:
            return ours(self, obj)
        if issubclass(kind, ModuleType):
            return modules.reduce(self, obj)
        if issubclass(kind, standard.BASES):
            return standard.reduce_subclass(self, obj)
        if issubclass(kind, unsent.Unsent):
            if not self.inherits:
                raise TypeError(unsent.reason(obj))
            return unsent.make, (kind.__name__, unsent.reason(obj))
        return instances.reduce(self, obj)

    def reduce_fully(self, obj: Any) -> Any:
        """Like `reduce`, but do here what pickle would do next, so that a failure is this object's alone."""
        reduced = self.reduce(obj)
        if reduced is NotImplemented and type(obj) is not FunctionType and not namespace.is_class(obj):
            if type(obj) is pickle.PickleBuffer:
                return reduced
            kind: Any = type(obj)
            reduced = kind.__reduce_ex__(obj, pickle.HIGHEST_PROTOCOL if self.inherits else 4)
        if type(reduced) is str:
            return self.global_name(obj, reduced)
        return reduced

    def global_name(self, obj: object, name: str) -> Any:
        """For an object that asks to be pickled by name."""
        module = pickle.whichmodule(obj, name)  # type: ignore[attr-defined]
        if namespace.find(module, name) is obj and self.can_name(module, name):
            return name
        return instances.copy(self, obj)

    def registered(self, kind: type) -> Callable[[Any], Any] | None:
        return _REGISTERED.get(kind) or _COPYREG.get(kind)

    def can_name(self, module: object, qualname: str) -> bool:
        """Whether the receiver will find what we find under this name."""
        raise NotImplementedError

    def function(self, function: FunctionType) -> Any:
        raise NotImplementedError

    def cls(self, cls: type) -> Any:
        raise NotImplementedError

    def globals_for(self, packed: Packed, names: frozenset[str]) -> object:
        """Note that a function reads these notebook globals, and return what must be pickled with it."""
        raise NotImplementedError

    def companions(self, cls: type) -> object:
        """What must be pickled with a class that goes by value."""
        return None

    def note_module(self, name: str) -> None:
        """Called for each module that goes by name."""

    def descriptor(self, number: int) -> object:
        """What stands for a file descriptor. Only a worker that starts can be given one."""
        raise NotImplementedError

    def stand_in(self, hole: Hole) -> Any:
        return unsent.make, (type(hole.value).__name__, hole.reason)

    def scope(self, scope: dict[str, Any]) -> object:
        """What stands for the module in which a function looks up its globals."""
        name = scope.get("__name__")
        module = sys.modules.get(name) if type(name) is str else None
        if getattr(module, "__dict__", None) is scope:
            return module
        return self.private_scope(scope)

    def private_scope(self, scope: dict[str, Any]) -> Call:
        if self.scopes is None:
            self.scopes = {}
        if id(scope) not in self.scopes:
            self.scopes[id(scope)] = Call(ModuleType, str(scope.get("__name__")))
        return self.scopes[id(scope)]

    def by_value(self, definition: Any, token: str | None, public: str | None = None) -> Any:
        if type(definition) is FunctionType:
            return functions.reduce(self, definition, token, public)
        return classes.reduce(self, definition, public)


class TooLargeError(Exception):
    """Something that was worth sending only if it was small is not."""
