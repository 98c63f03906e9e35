"""What pickling one object takes: the objects that it is rebuilt from, or the reason why it cannot be."""

from __future__ import annotations

import array
import copy
import inspect
import pickle
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from jupyter_spawnsafe.checker.live import internals
from jupyter_spawnsafe.checker.live.crossing import FaultKind, Moment

PROTOCOL = 4
CLASS_STEP = ".__class__"
_REDUCE_STEPS = [f".__reduce_ex__({PROTOCOL})[{index}]" for index in range(6)]
_PICKLE_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__getnewargs__", "__getnewargs_ex__")

# Their reducers duplicate a descriptor, or move memory, for a receiver that would never come.
_HANDLE_MODULES = ("multiprocessing.connection", "multiprocessing.heap", "torch.multiprocessing")
# They always pickle, but reducing them copies their data or reads a file.
_BULK_DATA = (
    ("PIL.Image", "Image"),
    ("polars", "DataFrame"),
    ("polars", "Series"),
    ("pyarrow", "Array"),
    ("pyarrow", "Buffer"),
    ("pyarrow", "ChunkedArray"),
    ("pyarrow", "RecordBatch"),
    ("pyarrow", "Table"),
    ("pandas.arrays", "ArrowExtensionArray"),
    ("torch", "TypedStorage"),
    ("torch", "UntypedStorage"),
)


class Parts(NamedTuple):
    fields: Sequence[tuple[str, Any]] = ()
    """Each with the code that gives it from the object."""
    items: Sequence[Iterator[Any]] = ()
    fault: FaultKind | None = None
    detail: str = ""
    is_ordinary: bool = False
    """Whether every instance of its class pickles as the class and the instance's own attributes."""
    is_inherited: bool = False
    """Whether only multiprocessing can send it: a queue, a lock, a pipe."""
    made: bool = False
    """Whether its parts were made by a hook of its own."""


class Anatomy:
    """Knows the reducers and the libraries that are loaded when it is made."""

    def __init__(self) -> None:
        self._reducers = internals.stock_reducers()
        self._tensor = internals.loaded_class("torch", "Tensor")
        self._array = internals.loaded_class("numpy", "ndarray")
        self._bulk = (array.array, *(internals.loaded_class(*name) for name in _BULK_DATA))
        self._handles = (
            internals.loaded_class("socket", "socket"),
            internals.loaded_class("multiprocessing.process", "AuthenticationString"),
        )
        self._ordinary: dict[type, bool] = {}

    def parts(self, value: Any, moment: Moment) -> Parts:
        try:
            return self._parts(value, moment)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A hook may even call `sys.exit`.
            if internals.only_while_spawning(error.__traceback__):
                fault: FaultKind | None = None if moment == "start" else "inherit-only"
                # The class of a shared ctypes array is made again from that of its elements.
                element = getattr(type(value), "_type_", None)
                kind = element if isinstance(element, type) else type(value)
                return Parts([(CLASS_STEP, kind)], fault=fault, is_inherited=True)
            return Parts(fault="refused", detail=_refusal(error))

    def _parts(self, value: Any, moment: Moment) -> Parts:
        # Never `isinstance`, which asks the object for its `__class__`.
        kind = type(value)
        reducer = self._reducers.get(kind)
        if kind is FunctionType or (issubclass(kind, type) and not reducer):
            return _by_name(value, moment)
        if issubclass(kind, self._tensor):
            return _tensor(value, moment, is_shared=reducer is not None)
        if issubclass(kind, self._array) and not (value.dtype.names and value.dtype.hasobject):
            return Parts([(CLASS_STEP, kind)], [value.flat] if value.dtype.kind == "O" else [])
        if issubclass(kind, self._bulk):
            return Parts([(CLASS_STEP, kind)])
        if kind in self._handles or getattr(reducer, "__module__", "").startswith(_HANDLE_MODULES):
            return Parts(fault="refused" if moment == "save" else None, is_inherited=True)
        if kind is MethodType:
            return _method(value)
        recipe = reducer(value) if reducer else value.__reduce_ex__(PROTOCOL)
        if isinstance(recipe, str):
            return _by_name(value, moment)
        if not (isinstance(recipe, tuple) and 2 <= len(recipe) <= 6 and callable(recipe[0])):
            return Parts(fault="refused", detail="its `__reduce__` returns no recipe")
        if not isinstance(recipe[1], tuple):
            return Parts(fault="refused", detail="its `__reduce__` returns no tuple of arguments")
        if kind not in self._ordinary:
            self._ordinary[kind] = not reducer and _is_ordinary(kind)
        return _from_recipe(value, recipe, self._ordinary[kind])


def _from_recipe(value: Any, recipe: tuple[Any, ...], is_ordinary: bool) -> Parts:
    kind = type(value)
    fields = [(CLASS_STEP, kind)] if recipe[0] is kind or (recipe[1] and recipe[1][0] is kind) else []
    fields += [(_REDUCE_STEPS[index], part) for index, part in enumerate(recipe) if index not in (3, 4)]
    items: list[Iterator[Any]] = []
    for stream in recipe[3:5]:
        if stream is None:
            continue
        if _has_python_hook(kind):
            # The hook may hand out an iterator that the object goes on using, so only a copy is read.
            try:
                fields.append((_REDUCE_STEPS[3], list(_copy_of_builtin(stream))))
            except TypeError:
                return Parts(fields, items, "unread", "at an iterator, which reading would use up")
        elif issubclass(kind, dict):
            items += [iter(dict.keys(value)), iter(dict.values(value))]
        else:
            items.append(list.__iter__(value) if issubclass(kind, list) else iter(stream))
    return Parts(fields, items, is_ordinary=is_ordinary, made=not is_ordinary)


def _has_python_hook(kind: type) -> bool:
    hooks = (kind.__reduce__, kind.__reduce_ex__)
    return not issubclass(kind, list | dict | deque) or any(type(hook) is FunctionType for hook in hooks)


def _copy_of_builtin(stream: Iterator[Any]) -> Iterator[Any]:
    if not type(stream).__name__.endswith("iterator") or type(stream).__module__ not in ("builtins", "collections"):
        raise TypeError
    return copy.copy(stream)


def _is_ordinary(kind: type) -> bool:
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    hooks = _PICKLE_HOOKS[:3] if is_named_tuple else _PICKLE_HOOKS
    return all(getattr(kind, hook, None) is getattr(object, hook, None) for hook in hooks)


def _by_name(value: Any, moment: Moment) -> Parts:
    try:
        pickle.dumps(value, PROTOCOL)
    except Exception:
        return Parts(fault="unnamed")
    in_main = moment != "save" and getattr(value, "__module__", None) == "__main__" and not _main_has_a_file()
    return Parts(fault="in-main" if in_main else None)


def _main_has_a_file() -> bool:
    names = vars(sys.modules["__main__"])
    # A notebook may set `__file__`, and `%run` does.
    return "get_ipython" not in names and bool(names.get("__spec__") or names.get("__file__"))


def _method(method: MethodType) -> Parts:
    """It is rebuilt by `getattr(owner, name)`, which fails for `__private` methods and for renamed wrappers."""
    owner, name = method.__self__, method.__func__.__name__
    missing = object()
    is_lost = all(inspect.getattr_static(owner, key, missing) is missing for key in (name, "__getattr__"))
    return Parts([(".__self__", owner)], fault="renamed-method" if is_lost else None)


def _tensor(tensor: Any, moment: Moment, *, is_shared: bool) -> Parts:
    """torch's reducer sends a plain tensor's data alone. A subclass, or a save, takes its attributes too."""
    kind, is_sent = type(tensor), moment != "save"
    fields = [] if is_shared and is_sent else [(CLASS_STEP, kind), (".__dict__", vars(tensor))]
    if is_shared and is_sent and tensor.requires_grad and not tensor.is_leaf:
        return Parts(fault="graph")
    if is_sent and not tensor.is_cpu and not tensor.is_meta:
        return Parts(fields, fault="device", detail=tensor.device.type)
    return Parts(fields)


def _refusal(error: BaseException) -> str:
    """Which hook raised what. Never the error's message, which may hold a value."""
    traceback = error.__traceback__
    while traceback:
        if (name := traceback.tb_frame.f_code.co_name) in (*_PICKLE_HOOKS, "__getattr__", "__getattribute__"):
            return f"its `{name}` raises {type(error).__name__}"
        traceback = traceback.tb_next
    return ""
