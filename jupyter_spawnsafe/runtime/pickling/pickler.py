"""The pickler that messages and snapshots share: it chooses a reducer for each object."""

from __future__ import annotations

import copyreg
import io
import pickle
import sys
from functools import lru_cache
from types import FunctionType, ModuleType

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import is_class
from jupyter_spawnsafe.runtime.pickling.base import BasePickler, TooLargeError, Unsendable
from jupyter_spawnsafe.runtime.pickling.reducers import classes, cloud, functions, instances, modules, standard
from jupyter_spawnsafe.runtime.process import main_namespace, tables, unsent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


# Few workers send a file, a buffer or a cache, so these three import their reducers on first use.
def _reduce_file(pickler: BasePickler, file: object) -> Any:
    from jupyter_spawnsafe.runtime.pickling.reducers import open_files

    return open_files.reduce(pickler, file)


def _reduce_buffer(pickler: BasePickler, buffer: Any) -> Any:
    from jupyter_spawnsafe.runtime.pickling.reducers import buffers

    return buffers.reduce(pickler, buffer)


def _reduce_cache(pickler: BasePickler, cached: object) -> Any:
    from jupyter_spawnsafe.runtime.pickling.reducers import caches

    return caches.reduce(pickler, cached)


_FILES = (io.FileIO, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper)
_ARCHIVE_FILES = ("gzip.GzipFile", "bz2.BZ2File", "lzma.LZMAFile", "zipfile.ZipExtFile", "tarfile.ExFileObject")

# In the order in which they are asked.
_BY_TYPE: dict[type, tables.Reducer] = {
    **standard.BY_TYPE,
    **dict.fromkeys(_FILES, _reduce_file),
    type(lru_cache(len)): _reduce_cache,
}
_REGISTERED = private.registered_reducers()
_COPYREG: dict[type, Any] = copyreg.dispatch_table
_BY_NAME: dict[str, tables.Reducer] = {
    **standard.BY_NAME,
    **dict.fromkeys(_ARCHIVE_FILES, _reduce_file),
    **dict.fromkeys(("mmap.mmap", "builtins.memoryview"), _reduce_buffer),
}
if sys.version_info >= (3, 15):
    from jupyter_spawnsafe.runtime.pickling.reducers import lazy_imports, sentinels

    _BY_NAME |= {"builtins.lazy_import": lazy_imports.reduce, "builtins.sentinel": sentinels.reduce}


class Pickler(BasePickler):
    unsendables: dict[int, Unsendable] | None = None
    """Where to note, by id, what cannot be sent. While this is None, such an object raises."""

    def reducer_override(self, obj: Any) -> Any:
        if self.unsendables is None:
            return self.reduce(obj)
        unsendable = self.unsendables.get(id(obj))
        if unsendable is None:
            try:
                return self.reduce_fully(obj)
            except (RecursionError, MemoryError, TooLargeError):
                raise
            except Exception as error:
                unsendable = self.unsendables[id(obj)] = Unsendable(obj, error)
        return self.placeholder(unsendable)

    def reduce(self, obj: Any) -> Any:
        """A reduce value, or NotImplemented to leave the object to pickle."""
        kind = type(obj)
        if kind is FunctionType:
            return self.reduce_function(obj)
        if issubclass(kind, type):
            return self.reduce_class(obj)
        if kind in _BY_TYPE:
            return _BY_TYPE[kind](self, obj)
        registered = self.registered_reducer(kind)
        if registered is not None:
            return registered(obj)
        name = f"{kind.__module__}.{kind.__name__}"
        named = _BY_NAME.get(name) or tables.reducers.get(name)
        if named is not None:
            return named(self, obj)
        if issubclass(kind, ModuleType):
            return modules.reduce(self, obj)
        delegated = cloud.reducer_for(kind)
        if delegated is not None:
            return delegated(obj)
        if issubclass(kind, standard.BASES):
            return standard.reduce_subclass(self, obj)
        if issubclass(kind, unsent.Unsent):
            if not self.is_snapshot:
                raise TypeError(unsent.reason(obj))
            return unsent.make, (kind.__name__, unsent.reason(obj))
        return instances.reduce(self, obj)

    def has_no_reducer(self, kind: type) -> bool:
        """Whether `reduce`, in a snapshot, leaves every instance of a type to pickle."""
        if kind in _BY_TYPE or kind in (FunctionType, pickle.PickleBuffer) or self.registered_reducer(kind):
            return False
        name = f"{kind.__module__}.{kind.__name__}"
        if name in _BY_NAME or name in tables.reducers or cloud.reducer_for(kind):
            return False
        is_special = issubclass(kind, (type, ModuleType, unsent.Unsent, *standard.BASES))
        return not is_special and instances.is_left_to_pickle(kind)

    def reduce_fully(self, obj: Any) -> Any:
        """Like `reduce`, but do here what pickle would do next, so that a failure is this object's alone."""
        reduced = self.reduce(obj)
        kind: Any = type(obj)
        is_left_to_pickle = kind is FunctionType or kind is pickle.PickleBuffer or is_class(obj)
        if reduced is NotImplemented and not is_left_to_pickle:
            reduced = kind.__reduce_ex__(obj, pickle.HIGHEST_PROTOCOL if self.is_snapshot else 4)
        if type(reduced) is str:
            return self.reduce_global(obj, reduced)
        return reduced

    def reduce_global(self, obj: object, name: str) -> Any:
        """Reduce an object that asks to be pickled by name: by value, if the receiver would not find it."""
        module = pickle.whichmodule(obj, name)  # type: ignore[attr-defined]
        if main_namespace.find(module, name) is obj and self.can_name(module, name):
            return name
        return instances.copy(obj)

    def registered_reducer(self, kind: type) -> Callable[[Any], Any] | None:
        return _REGISTERED.get(kind) or _COPYREG.get(kind)

    def reduce_function(self, function: FunctionType) -> Any:
        raise NotImplementedError

    def reduce_class(self, cls: type) -> Any:
        raise NotImplementedError

    def placeholder(self, unsendable: Unsendable) -> Any:
        """The reduce value that takes the place of what cannot be sent."""
        return unsent.make, (type(unsendable.value).__name__, unsendable.reason)

    def by_value(self, definition: Any, token: str | None, global_name: str | None = None) -> Any:
        """Reduce a function or a class. A receiver that has its own under `global_name` uses that instead."""
        if type(definition) is FunctionType:
            return functions.reduce(self, definition, token, global_name)
        return classes.reduce(self, definition, global_name)
