"""Take one object apart as pickle would: into the objects that it is rebuilt from, or the reason why it cannot be."""

from __future__ import annotations

import array
import copy
import inspect
import pickle
import sys
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from jupyter_spawnsafe.checker.live import internals
from jupyter_spawnsafe.checker.live.blame import raised_by_user_code
from jupyter_spawnsafe.checker.live.payload import ObstacleKind
from jupyter_spawnsafe.libraries import LIKE_MULTIPROCESSING, library_of, loaded_classes
from jupyter_spawnsafe.objects.contents import CONTAINERS, is_class, loaded_class
from jupyter_spawnsafe.objects.private import only_while_spawning

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.facts import Transfer

PROTOCOL = 4
CLASS_STEP = ".__class__"
# What `__reduce__` returns: a callable, its arguments, a state, list items, dict items, and a setter for the state.
_REDUCE_STEPS = [f".__reduce_ex__({PROTOCOL})[{index}]" for index in range(6)]
_LIST_ITEMS, _DICT_ITEMS = 3, 4
_STATE_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__")
_PICKLE_HOOKS = (*_STATE_HOOKS, "__getnewargs__", "__getnewargs_ex__")
_CONTAINERS = frozenset(CONTAINERS)

_HANDLE_MODULES = ("multiprocessing.connection", "multiprocessing.heap")


class Parts(NamedTuple):
    """What pickle would go on to, from one object."""

    fields: Sequence[tuple[str, Any]] = ()
    """Each with the code that gives it from the object."""
    items: Sequence[Iterator[Any]] = ()
    obstacle: ObstacleKind | None = None
    detail: str = ""
    is_ordinary: bool = False
    """Whether every instance of its class pickles as the class and the instance's own attributes."""
    is_inherited: bool = False
    """Whether only multiprocessing can send it: a queue, a lock, a pipe."""
    is_from_hook: bool = False
    """Whether a hook of its own made the parts, so that they may be new objects."""


class PartFinder:
    """Takes objects apart, by the reducers and the libraries that are loaded when it is made."""

    def __init__(self) -> None:
        self._reducers = internals.stock_reducers()
        self._tensors = loaded_classes("tensor")
        self._arrays = loaded_classes("array")
        # These always pickle, but reducing them would copy their data or read a file.
        self._bulk = (array.array, *loaded_classes("bulk"))
        self._handles = (
            loaded_class("socket", "socket"),
            loaded_class("multiprocessing.process", "AuthenticationString"),
        )
        self._ordinary: dict[type, bool] = {}

    def parts(self, value: Any, transfer: Transfer) -> Parts:
        """The parts of an object. An error in our own code is raised, not taken for pickle's refusal."""
        if type(value) is dict:
            return Parts(items=(iter(value), iter(value.values())))
        if type(value) in _CONTAINERS:
            return Parts(items=(iter(value),))
        try:
            return self._of_object(value, transfer)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) or not raised_by_user_code(error):
                raise
            return _refusal(value, transfer, error)

    def _of_object(self, value: Any, transfer: Transfer) -> Parts:
        # Never `isinstance`, which asks the object for its `__class__`.
        kind = type(value)
        reducer = self._reducers.get(kind)
        if kind is FunctionType or (is_class(value) and not reducer):
            return _by_name(value, transfer)
        if issubclass(kind, self._tensors):
            return _tensor(value, transfer, has_reducer=reducer is not None)
        if issubclass(kind, self._arrays) and not _has_object_fields(value):
            items = [value.flat] if value.dtype.kind == "O" else []
            return Parts([(CLASS_STEP, kind)], items)
        if issubclass(kind, self._bulk):
            return Parts([(CLASS_STEP, kind)])
        if kind in self._handles or _passes_a_handle(reducer):
            return Parts(obstacle="refused" if transfer == "save" else None, is_inherited=True)

        try:
            reduced = reducer(value) if reducer else value.__reduce_ex__(PROTOCOL)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A hook may even call `sys.exit`.
            return _refusal(value, transfer, error)
        if kind is MethodType:
            return _method(value)
        if isinstance(reduced, str):
            return _by_name(value, transfer)
        if not (isinstance(reduced, tuple) and 2 <= len(reduced) <= len(_REDUCE_STEPS) and callable(reduced[0])):
            return Parts(obstacle="refused", detail="its `__reduce__` returns no recipe")
        if not isinstance(reduced[1], tuple):
            return Parts(obstacle="refused", detail="its `__reduce__` returns no tuple of arguments")
        if kind not in self._ordinary:
            self._ordinary[kind] = not reducer and _is_ordinary(kind)
        return _from_reduced(value, reduced, self._ordinary[kind])


def _passes_a_handle(reducer: object) -> bool:
    """Whether a reducer would duplicate a descriptor, or move memory, for a receiver that never comes."""
    module = str(getattr(reducer, "__module__", ""))
    if module.partition(".")[0] == "multiprocessing":
        return module in _HANDLE_MODULES
    return module in LIKE_MULTIPROCESSING


def _from_reduced(value: Any, reduced: tuple[Any, ...], is_ordinary: bool) -> Parts:
    """The parts in what `__reduce__` returned."""
    kind = type(value)
    rebuild, arguments = reduced[:2]
    fields: list[tuple[str, Any]] = []
    if rebuild is kind or (arguments and arguments[0] is kind):
        fields.append((CLASS_STEP, kind))  # First, so that the class is reached by this shorter step.
    streams = []
    for index, part in enumerate(reduced):
        if index not in (_LIST_ITEMS, _DICT_ITEMS):
            fields.append((_REDUCE_STEPS[index], part))
        elif part is not None:
            streams.append(part)

    items: list[Iterator[Any]] = []
    for stream in streams:
        if _has_own_reduce(kind):
            # The hook may hand out an iterator that the object goes on using, so only a copy is read.
            copied = _items_of_copy(stream)
            if copied is None:
                return Parts(fields, items, "unread", "at an iterator, which reading would use up")
            fields.append((_REDUCE_STEPS[_LIST_ITEMS], copied))
        elif issubclass(kind, dict):
            items += [iter(dict.keys(value)), iter(dict.values(value))]
        elif issubclass(kind, list):
            items.append(list.__iter__(value))
        else:
            items.append(iter(stream))
    return Parts(fields, items, is_ordinary=is_ordinary, is_from_hook=not is_ordinary)


def _has_own_reduce(kind: type) -> bool:
    """Whether anything but the C code of `list`, `dict` or `deque` gives the items of this class."""
    hooks = (kind.__reduce__, kind.__reduce_ex__)
    return not issubclass(kind, list | dict | deque) or any(type(hook) is FunctionType for hook in hooks)


def _items_of_copy(stream: Iterator[Any]) -> list[Any] | None:
    """What a built-in iterator has left, without using it up. None for any other iterator."""
    kind = type(stream)
    if not kind.__name__.endswith("iterator") or kind.__module__ not in ("builtins", "collections"):
        return None
    try:
        return list(copy.copy(stream))
    except TypeError:
        return None


def _is_ordinary(kind: type) -> bool:
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_fields")
    # A named tuple's `__getnewargs__` only returns its fields.
    hooks = _STATE_HOOKS if is_named_tuple else _PICKLE_HOOKS
    return all(getattr(kind, hook, None) is getattr(object, hook, None) for hook in hooks)


def _has_object_fields(records: Any) -> bool:
    """Whether an array is one of records that hold Python objects, which `flat` would not show."""
    return bool(records.dtype.names and records.dtype.hasobject)


def _by_name(value: Any, transfer: Transfer) -> Parts:
    """Try an object that is pickled as its name. That is cheap, and runs none of its code."""
    try:
        pickle.dumps(value, PROTOCOL)
    except Exception:
        return Parts(obstacle="unnamed")
    if transfer != "save" and getattr(value, "__module__", None) == "__main__" and not _main_has_a_file():
        return Parts(obstacle="in-main")
    return Parts()


def _main_has_a_file() -> bool:
    names = vars(sys.modules["__main__"])
    # A notebook may set `__file__`, and `%run` does.
    return "get_ipython" not in names and bool(names.get("__spec__") or names.get("__file__"))


def _method(method: MethodType) -> Parts:
    """A bound method is rebuilt by `getattr(owner, name)`, which fails for `__private` and renamed ones."""
    owner = method.__self__
    fields = [(".__self__", owner)]
    missing = object()
    for name in (method.__func__.__name__, "__getattr__"):
        if inspect.getattr_static(owner, name, missing) is not missing:
            return Parts(fields)
    return Parts(fields, obstacle="renamed-method")


def _tensor(tensor: Any, transfer: Transfer, *, has_reducer: bool) -> Parts:
    """multiprocessing's reducer sends a plain tensor's data alone. A subclass, or a save, takes its attributes too."""
    is_sent = transfer != "save"
    library = library_of(type(tensor), "tensor")
    assert library and library.read_tensor
    is_in_graph, accelerator = library.read_tensor(tensor)
    fields: list[tuple[str, Any]] = []
    if not (has_reducer and is_sent):
        fields = [(CLASS_STEP, type(tensor)), (".__dict__", vars(tensor))]
    elif is_in_graph:
        return Parts(obstacle="graph")
    if is_sent and accelerator:
        return Parts(fields, obstacle="device", detail=accelerator)
    return Parts(fields)


def _refusal(value: Any, transfer: Transfer, error: BaseException) -> Parts:
    """What it means that reducing an object raised."""
    if not only_while_spawning(error.__traceback__):
        return Parts(obstacle="refused", detail=_hook_that_raised(error))
    # The class of a shared ctypes array is made again from that of its elements.
    element = getattr(type(value), "_type_", None)
    kind = element if isinstance(element, type) else type(value)
    obstacle: ObstacleKind | None = None if transfer == "start" else "inherit-only"
    return Parts([(CLASS_STEP, kind)], obstacle=obstacle, is_inherited=True)


def _hook_that_raised(error: BaseException) -> str:
    """Say which hook raised what. It never quotes the error's message, which may hold a value."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        name = frame.f_code.co_name
        if name in (*_PICKLE_HOOKS, "__getattr__", "__getattribute__"):
            return f"its `{name}` raises {type(error).__name__}"
    return ""
