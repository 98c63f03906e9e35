"""What a reducer may ask of the pickler that calls it, and the small pieces that reduce values are made of."""

from __future__ import annotations

import pickle
import sys
from types import ModuleType

from jupyter_spawnsafe.objects.contents import instance_dict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Protocol

    from jupyter_spawnsafe.runtime.process.code_objects import PackedCode

    class SnapshotPickler(Protocol):
        """What a reducer in `tables.snapshot_reducers` may ask of its pickler."""

        is_needed: bool
        """Whether the process object is known to lead to what is being frozen."""

        shares_arguments: bool
        """Whether this is the process object of code that asked for spawn, and so counts on a library's sharing."""

        def memory(self, address: int, length: int, owner: object, locate: Callable[[], int] | None = None) -> Call:
            """What stands for a private, writable copy of this memory. Stretches that overlap go on overlapping.

            It is read at the end of the snapshot. If the owner can move it until then, `locate` gives its address.
            """

        def handle(self, obj: object, *, lazy: bool = False) -> Any:
            """A reduce value for an object that `multiprocessing` must pickle anew for each worker."""

        def canonical(self, key: int, obj: object) -> Any:
            """The first object that was given with this key, anywhere in the snapshot."""


class Call:
    """An object that is unpickled as the result of a call."""

    def __init__(self, function: Callable[..., Any], *args: object) -> None:
        self.reduced: Any = (function, args)

    def __reduce_ex__(self, protocol: object) -> Any:
        return self.reduced


def identity(value: Any) -> Any:
    """Lets a reduce value say that an object is unpickled as another one."""
    return value


def update_attributes(obj: object, values: dict[str, Any]) -> None:
    """A state setter that runs no code of the object's class."""
    vars(obj).update(values)


class Unsendable:
    """An object that cannot be sent. It is pickled as a placeholder, which raises when it is used."""

    def __init__(self, value: object, cause: BaseException) -> None:
        self.value = value
        self.cause = cause.with_traceback(None)
        self.reason = ""  # Known only once its path has been found.


class TooLargeError(Exception):
    """Something that was worth sending only if it was small has passed the limit."""


class BasePickler(pickle.Pickler):
    """The questions that messages and snapshots answer differently."""

    is_snapshot = False
    """Whether this pickles the memory of a worker that starts, which fork would have copied, and not a message."""

    module_copies: dict[int, Call] | None = None
    """What stands for each module that goes by value, by the id of its globals."""

    def can_name(self, module: object, qualname: str) -> bool:
        """Whether the receiver will find what we find under this name."""
        raise NotImplementedError

    def carry_globals(self, packed: PackedCode, names: frozenset[str]) -> object:
        """Note that a function reads these globals of the notebook, and return what must be pickled with it."""
        raise NotImplementedError

    def note_code(self, scope: dict[str, Any], packed: PackedCode, names: frozenset[str]) -> None:
        """Note that a function goes by value, which reads these names from the globals of any module."""

    def sent_with_class(self, cls: type) -> object:
        """What must be pickled with a class that goes by value."""
        return None

    def note_module(self, name: str) -> None:
        """Note that a module goes by name."""

    def descriptor(self, number: int) -> object:
        """What stands for a file descriptor. Only a snapshot can hold one."""
        raise NotImplementedError

    def module_of(self, scope: dict[str, Any]) -> object:
        """What stands for the module in which a function looks up its globals."""
        name = scope.get("__name__")
        module = sys.modules.get(name) if type(name) is str else None
        if instance_dict(module) is scope:
            return module
        return self.module_copy(scope)

    def module_copy(self, scope: dict[str, Any]) -> Call:
        """What stands for a new, empty module, which is the same one for all that share these globals."""
        if self.module_copies is None:
            self.module_copies = {}
        if id(scope) not in self.module_copies:
            self.module_copies[id(scope)] = Call(ModuleType, str(scope.get("__name__")))
        return self.module_copies[id(scope)]
