"""Libraries that `ctypes` has loaded, their functions with the prototypes set on them, and callbacks."""

from __future__ import annotations

import ctypes
import gc
import os

from jupyter_spawnsafe.runtime.errors import warn
from jupyter_spawnsafe.runtime.pickling.base import Call
from jupyter_spawnsafe.runtime.pickling.reducers import held_files, instances

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import BasePickler

# ctypes documents the names with one underscore that are used here, except `_FuncPtr`, `_flags_` and these.
_USE_ERRNO = 8
_USE_LAST_ERROR = 16
_MADE_BY_LOADING = ("_FuncPtr", "_handle", "_name")
_STATELESS = ("libm.so", "libm.dylib")


def reduce(pickler: BasePickler, obj: Any) -> Any:
    if isinstance(obj, ctypes.CDLL):
        return _reduce_library(pickler, obj)
    return _reduce_function(obj)


def _reduce_library(pickler: BasePickler, library: Any) -> Any:
    if library is getattr(ctypes, "pythonapi", None):
        return getattr, (ctypes, "pythonapi")
    name = library._name and os.fspath(library._name)
    if not os.path.basename(name or "").startswith(_STATELESS):
        warn(
            f"workers load the C library {name or 'of this program'} afresh, so they lack any state that calls have "
            "set inside it. If it has such state, repeat those calls in an initializer or a worker_init_fn."
        )
    stock = next(cls for cls in type(library).__mro__ if cls.__module__ == "ctypes")
    arguments = (type(library), stock, _path(pickler, name), name, library._FuncPtr._flags_)
    attributes = {key: value for key, value in vars(library).items() if key not in _MADE_BY_LOADING}
    return instances.with_attributes(_load, arguments, attributes)


def _path(pickler: BasePickler, name: str | None) -> str | None:
    """Where the library is that was loaded by this name. A bare name is looked up again."""
    if not name or not os.path.dirname(name):
        return name
    mapped = {path for _, _, path in held_files.once(pickler, held_files.mappings, held_files.mappings)}
    here = os.path.realpath(name)
    ending = os.sep + os.path.normpath(name).lstrip(os.sep)
    found = [path for path in mapped if path.removesuffix(" (deleted)") == here]
    found = found or [path for path in mapped if path.removesuffix(" (deleted)").endswith(ending)]
    if len(found) > 1 or not all(map(os.path.exists, found)):
        raise TypeError(f"the library {name!r} has been deleted or built again since it was loaded")
    return found[0] if found else name


def _load(cls: Any, stock: Any, path: str | None, name: str | None, flags: int) -> Any:
    library = object.__new__(cls)
    stock.__init__(library, path, use_errno=bool(flags & _USE_ERRNO), use_last_error=bool(flags & _USE_LAST_ERROR))
    library._name = name
    return library


def _reduce_function(function: Any) -> Any:
    kept = list((function._objects or {}).values())
    libraries = [each for each in kept if isinstance(each, ctypes.CDLL)]
    thunks = [each for each in kept if type(each).__name__ == "CThunkObject"]
    name = vars(function).get("__name__")
    if libraries and name is not None:
        make: Any = _look_up
        arguments: tuple[object, ...] = (libraries[0], name)
    elif thunks:
        # The collector is shown the argument types, the Python function and the result type, and since
        # Python 3.12 the thunk's own class.
        parts = [part for part in gc.get_referents(thunks[0]) if part is not type(thunks[0])]
        make = _call_back
        arguments = (_portable(type(function)), parts[1])
    else:
        raise TypeError("cannot pickle a ctypes function that was made from an address or a prototype")
    argument_types = function.argtypes and type(function.argtypes)(map(_portable, function.argtypes))
    prototype = {"argtypes": argument_types, "restype": _portable(function.restype)}
    if function.errcheck is not None:
        prototype["errcheck"] = function.errcheck
    return make, arguments, {**vars(function), **prototype}, None, None, _set_all


def reduce_type(kind: Any) -> Any:
    """Reduce a type that ctypes makes on demand, which must come from the receiver's own cache. Else return None."""
    fields = vars(kind)
    if kind.__base__ is ctypes._Pointer and "_type_" in fields and ctypes.POINTER(fields["_type_"]) is kind:
        return ctypes.POINTER, (_portable(fields["_type_"]),)
    if kind.__name__ in ("CFunctionType", "WinFunctionType") and "_argtypes_" in fields:
        return _prototype, (fields["_flags_"], *map(_portable, (fields["_restype_"], *fields["_argtypes_"])))
    return None


def _portable(kind: Any) -> object:
    reduced = reduce_type(kind) if isinstance(kind, type) else None
    return kind if reduced is None else Call(reduced[0], *reduced[1])


def _prototype(flags: int, result: Any, *arguments: Any) -> Any:
    is_stdcall = not flags & 1
    make = vars(ctypes)["WINFUNCTYPE" if is_stdcall else "CFUNCTYPE"]
    return make(result, *arguments, use_errno=bool(flags & _USE_ERRNO), use_last_error=bool(flags & _USE_LAST_ERROR))


def _look_up(library: Any, name: str) -> Any:
    return library._FuncPtr((name, library))


def _call_back(prototype: Any, function: object) -> Any:
    return prototype(function)


def _set_all(function: object, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(function, name, value)
