"""Files that hold a lambda or a local class: say whose it is, or with `saves` write it by value.

This uses cloudpickle's format, so that loading such a file does not need this package.
"""

from __future__ import annotations

import copyreg
import io
import pickle
import sys
from importlib import import_module
from types import FunctionType, SimpleNamespace

from jupyter_spawnsafe.objects.contents import is_class
from jupyter_spawnsafe.objects.ownership import defining_module
from jupyter_spawnsafe.runtime.errors import SavedByValueWarning, warn
from jupyter_spawnsafe.runtime.pickling import explain
from jupyter_spawnsafe.runtime.process import main_namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_NAMED = 5
_HELPER = "_cloudpickler"  # Our attribute on a pickler that has begun to write by value.


def _is_definition(obj: object) -> bool:
    return type(obj) is FunctionType or is_class(obj)


def _is_builtin_class(obj: Any) -> bool:
    return is_class(obj) and obj.__module__ == "builtins"


def _has_no_name(obj: Any) -> bool:
    """Whether this is a function or a class that stock pickle refuses."""
    if not _is_definition(obj) or _is_builtin_class(obj) or type(obj) in copyreg.dispatch_table:
        return False
    return main_namespace.find(obj.__module__, obj.__qualname__) is not obj


def by_value(pickler: Any, obj: Any) -> Any:
    """A `reducer_override`. It changes no byte until it meets something that stock pickle refuses."""
    helper = vars(pickler).get(_HELPER)
    if helper is None:
        if not _has_no_name(obj):
            return NotImplemented
        helper = vars(pickler)[_HELPER] = import_module("cloudpickle").Pickler(io.BytesIO())
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        text = f"this file holds {_describe(obj)} by value, so only Python {version} with cloudpickle can load it"
        warn(text, SavedByValueWarning)
    if _has_no_name(obj) or _is_builtin_class(obj):
        return helper.reducer_override(obj)
    if _is_definition(obj) or isinstance(obj, io.IOBase):  # cloudpickle would save a file as its content.
        return NotImplemented
    reducer = helper.dispatch_table.get(type(obj))
    return reducer(obj) if reducer else NotImplemented


class ByValuePickler(pickle.Pickler):
    reducer_override = by_value


def dump(obj: object, file: Any, protocol: int | None = None, **keywords: Any) -> None:
    """Take the place of `pickle.dump`."""
    ByValuePickler(file, protocol, **keywords).dump(obj)


class _NamelessFinder(pickle.Pickler):
    """Pickles to nowhere, and notes the definitions that have no name."""

    def __init__(self) -> None:
        super().__init__(SimpleNamespace(write=len), 2)
        self.found: dict[int, Any] = {}

    def reducer_override(self, obj: Any) -> Any:
        if _has_no_name(obj):
            self.found[id(obj)] = obj
        elif not explain.would_share_memory(obj):
            return NotImplemented
        return int, ()  # Anything that pickles, so that the search goes on.


def _stock_reduce(obj: Any) -> Any:
    return None if _is_definition(obj) else obj.__reduce_ex__(2)


def culprits(obj: object) -> list[str]:
    """The path and the owner of the first few definitions in an object that stock pickle refuses."""
    finder = _NamelessFinder()
    try:
        finder.dump(obj)
    except Exception:  # Such as at an instance of a local class, in whose place stands something that is no class.
        if not finder.found:
            return []
    start = (explain.name_of(obj, "obj"), obj)
    paths = explain.find_paths([start], finder.found, _stock_reduce, enters_definitions=True)
    return [f"{path}, {_describe(finder.found[identity])}" for identity, path in list(paths.items())[:_MOST_NAMED]]


def _describe(definition: Any) -> str:
    if definition.__name__ == "<lambda>":
        what = "a lambda"
    elif is_class(definition):
        what = f"the class {definition.__qualname__}"
    else:
        what = f"the function {definition.__qualname__}"
    module = defining_module(definition)
    if module == "__main__":
        return f"{what} of the notebook"
    package = module.partition(".")[0]
    if module == package:
        return f"{what} that belongs to the package {package}"
    return f"{what} that belongs to the package {package} (in {module})"
