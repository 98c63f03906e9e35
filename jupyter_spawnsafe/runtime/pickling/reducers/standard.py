"""Objects of the standard library that fork copies and pickle refuses."""

from __future__ import annotations

import itertools
import sys
import threading
import types
import weakref
from collections import OrderedDict
from importlib import import_module

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import instance_dict, is_class, is_module
from jupyter_spawnsafe.runtime.pickling import changes
from jupyter_spawnsafe.runtime.pickling.base import update_attributes
from jupyter_spawnsafe.runtime.pickling.reducers import functions, instances
from jupyter_spawnsafe.runtime.process import code_objects, main_namespace, streams, tables
from jupyter_spawnsafe.runtime.process.state import worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import BasePickler
    from jupyter_spawnsafe.runtime.process.tables import Reducer


def _method(pickler: BasePickler, method: Any) -> Any:
    name = getattr(method.__func__, "__name__", None)
    owner = method.__self__
    cls = owner if is_class(owner) else type(owner)
    if not pickler.is_snapshot and name and hasattr(cls, name):
        return getattr, (owner, name)  # As multiprocessing does.
    if name and streams.standard_name(owner):  # The worker's stream is of another class.
        return getattr, (owner, name)
    return _bind, (method.__func__, owner)


def _bind(function: Any, owner: object) -> Any:
    return types.MethodType(function, owner)


def _builtin(pickler: BasePickler, function: Any) -> Any:
    if function.__self__ is None or is_module(function.__self__):
        module, name = function.__module__, function.__name__
        if module in sys.modules and main_namespace.find(module, name) is not function:
            return changes.original, (module, (name,))  # The notebook has put something else under its name.
    return NotImplemented


def _dict_view(pickler: BasePickler, view: Any) -> Any:
    """Reduce a view to one of the same dictionary, so that it follows changes."""
    from jupyter_spawnsafe.runtime.process.cpython_layout import mapping_behind

    base, method = type(view).__name__.split("_")
    return _view, (mapping_behind(view), base == "odict", method)


def _view(mapping: Any, ordered: bool, method: str) -> Any:
    return getattr(OrderedDict if ordered else dict, method)(mapping)


def _mapping_proxy(pickler: BasePickler, proxy: Any) -> Any:
    from jupyter_spawnsafe.runtime.process.cpython_layout import mapping_behind

    return _proxy_of, (mapping_behind(proxy),)


def _proxy_of(mapping: Any) -> Any:
    return types.MappingProxyType(mapping)


def _lock(pickler: BasePickler, lock: Any) -> Any:
    """Reduce a lock. Fork copies one that is held as held; in a message it is free."""
    is_held = pickler.is_snapshot and lock.locked()
    return _make_lock, (False, int(is_held))


def _reentrant_lock(pickler: BasePickler, lock: Any) -> Any:
    from jupyter_spawnsafe.runtime.process.cpython_layout import times_held

    held = times_held(lock) if pickler.is_snapshot else 0
    return _make_lock, (True, held)


def _make_lock(reentrant: bool, held: int) -> Any:
    lock = threading.RLock() if reentrant else threading.Lock()
    for _ in range(held):
        lock.acquire()
    return lock


def _thread_local(pickler: BasePickler, local: Any) -> Any:
    """Reduce a `threading.local` to the values of this thread, which are those that fork keeps."""
    return _make_local, (type(local),), dict(local.__dict__), None, None, update_attributes


def _make_local(cls: Any) -> Any:
    return threading.local.__new__(cls)


def _context_variable(pickler: BasePickler, variable: Any) -> Any:
    from contextvars import Context

    default = Context().run(_value_of, variable)
    return _make_variable, (variable.name, default, _value_of(variable))


def _value_of(variable: Any) -> tuple[object, ...]:
    try:
        return (variable.get(),)
    except LookupError:
        return ()


def _make_variable(name: str, default: tuple[object, ...], value: tuple[object, ...]) -> Any:
    from contextvars import ContextVar

    variable: Any = ContextVar(name, default=default[0]) if default else ContextVar(name)
    if value:
        variable.set(value[0])
    return variable


def _weak_reference(pickler: BasePickler, reference: Any) -> Any:
    return _refer_weakly, (type(reference), reference())


def _refer_weakly(cls: Any, target: object) -> Any:
    if target is None:
        return weakref.ref(set())  # Dead, like the parent's.
    worker.kept_alive.append(target)
    return cls(target)


def _weak_proxy(pickler: BasePickler, proxy: Any) -> Any:
    from jupyter_spawnsafe.runtime.process.cpython_layout import proxy_target

    return _refer_weakly, (weakref.proxy, proxy_target(proxy))


def _weak_collection(pickler: BasePickler, collection: Any) -> Any:
    content = list(collection.items() if hasattr(collection, "items") else collection)
    return type(collection), (), content, None, None, _fill_weakly


def _fill_weakly(collection: Any, content: list[Any]) -> None:
    worker.kept_alive.append(content)
    collection.update(content)


def _property(pickler: BasePickler, value: Any) -> Any:
    arguments = (type(value), value.fget, value.fset, value.fdel, value.__doc__)
    return _make_property, arguments, instance_dict(value), None, None, update_attributes


def _make_property(cls: Any, *arguments: Any) -> Any:
    made = property.__new__(cls)
    property.__init__(made, *arguments)
    return made


def _code(pickler: BasePickler, code: types.CodeType) -> Any:
    return _unpack_code, (code_objects.pack(code).data,)


def _unpack_code(data: bytes) -> types.CodeType:
    return code_objects.unpack(data)[0]


def _count(pickler: BasePickler, counter: Any) -> Any:
    from jupyter_spawnsafe.runtime.process.cpython_layout import count_arguments

    return itertools.count, count_arguments(counter)


def _match(pickler: BasePickler, match: Any) -> Any:
    return _match_again, (match.re, match.string, match.span())


def _match_again(pattern: Any, text: Any, span: tuple[int, int]) -> Any:
    found = pattern.match(text, span[0])
    if found and found.span() == span:
        return found
    return pattern.fullmatch(text, *span)


def _type_parameter(pickler: BasePickler, parameter: Any) -> Any:
    module, name = parameter.__module__, parameter.__name__
    if main_namespace.find(module, name) is parameter and pickler.can_name(module, name):
        return NotImplemented
    if sys.version_info < (3, 12):
        return instances.copy(parameter)
    if type(parameter).__name__ == "TypeAliasType":
        return _construct, (type(parameter), (name, parameter.__value__), {"type_params": parameter.__type_params__})
    options = {}
    for keyword in ("bound", "covariant", "contravariant", "infer_variance"):
        value = getattr(parameter, f"__{keyword}__", None)
        if value:
            options[keyword] = value
    constraints = getattr(parameter, "__constraints__", ())
    return _construct, (type(parameter), (name, *constraints), options)


def _construct(cls: Any, args: tuple[object, ...], options: dict[str, object]) -> Any:
    return cls(*args, **options)


def _dataclass_marker(pickler: BasePickler, marker: object) -> Any:
    """Reduce a marker of `dataclasses` by name, because that module compares them by identity."""
    module = import_module("dataclasses")
    return getattr, (module, next(name for name, value in vars(module).items() if value is marker))


def _thread_executor(pickler: BasePickler, executor: Any) -> Any:
    """Reduce a `ThreadPoolExecutor` that has no thread yet. Only such a one works in a forked child."""
    arguments = private.unused_executor_arguments(executor) if pickler.is_snapshot else None
    if arguments is None:
        return refuse(pickler, executor)
    return type(executor), arguments


# Few workers send these, so their reducers are imported on first use.
def _database(pickler: BasePickler, obj: object) -> Any:
    from jupyter_spawnsafe.runtime.pickling.reducers import databases

    return databases.reduce(pickler, obj)


def _foreign_code(pickler: BasePickler, obj: object) -> Any:
    from jupyter_spawnsafe.runtime.pickling.reducers import c_libraries

    return c_libraries.reduce(pickler, obj)


def refuse(pickler: BasePickler, obj: object) -> Any:
    """The reducer of an object whose copy would look right, and not work."""
    raise TypeError(f"cannot pickle {type(obj).__name__!r} object")


def reduce_subclass(pickler: BasePickler, obj: Any) -> Any:
    """Reduce an instance of one of BASES, unless its class says how."""
    kind: Any = type(obj)
    if kind.__reduce__ is not object.__reduce__:
        return NotImplemented
    if issubclass(kind, threading.Thread):  # Whoever waited for a copy would wait for ever.
        return refuse(pickler, obj)
    if issubclass(kind, property):
        return _property(pickler, obj)
    return _thread_local(pickler, obj)


BASES = (property, threading.local, threading.Thread)

_VIEWS = [type(view()) for mapping in ({0: 0}, OrderedDict()) for view in (mapping.keys, mapping.values, mapping.items)]

BY_TYPE: dict[type, Reducer] = {
    types.MethodType: _method,
    types.BuiltinFunctionType: _builtin,
    types.CellType: functions.reduce_cell,
    types.CodeType: _code,
    types.MappingProxyType: _mapping_proxy,
    **dict.fromkeys(_VIEWS, _dict_view),
    type(threading.Lock()): _lock,
    type(threading.RLock()): _reentrant_lock,
    weakref.ref: _weak_reference,
    **dict.fromkeys(weakref.ProxyTypes, _weak_proxy),
    weakref.WeakMethod: _weak_reference,
    **dict.fromkeys((weakref.WeakSet, weakref.WeakKeyDictionary, weakref.WeakValueDictionary), _weak_collection),
    itertools.count: _count,
    streams.Relay: streams.reduce_by_name,
}

BY_NAME: dict[str, Reducer] = {  # Of modules that a worker should not import for nothing.
    "_contextvars.ContextVar": _context_variable,
    "_struct.Struct": lambda _, layout: (type(layout), (layout.format,)),
    "re.Match": _match,
    "random.SystemRandom": lambda _, source: (type(source), ()),
    **{f"typing.{name}": _type_parameter for name in ("TypeVar", "ParamSpec", "TypeVarTuple", "TypeAliasType")},
    **{f"dataclasses.{name}": _dataclass_marker for name in private.DATACLASS_MARKERS},
    "concurrent.futures.thread.ThreadPoolExecutor": _thread_executor,
    "concurrent.futures.process.ProcessPoolExecutor": refuse,
}

tables.family_reducers |= {
    **dict.fromkeys(("sqlite3.Connection", "sqlite3.Cursor", "sqlite3.Row"), _database),
    **dict.fromkeys(("ctypes.CDLL", "_ctypes.CFuncPtr", "_ctypes.PyCFuncPtr"), _foreign_code),
}
