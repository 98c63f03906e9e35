"""Objects of the standard library that fork copies and pickle refuses."""

from __future__ import annotations

import gc
import itertools
import sys
import threading
import types
import weakref
from collections import OrderedDict
from importlib import import_module

from jupyter_spawnsafe.runtime import codes, internals, namespace, streams
from jupyter_spawnsafe.runtime.reducers import functions, instances
from jupyter_spawnsafe.runtime.state import originals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jupyter_spawnsafe.runtime.pickler import Pickler

_weakly_held: list[object] = []  # What kept these alive in the parent may not have been sent.


def _method(pickler: Pickler, method: Any) -> Any:
    name = getattr(method.__func__, "__name__", None)
    owner = method.__self__
    if not pickler.inherits and name and hasattr(owner if namespace.is_class(owner) else type(owner), name):
        return getattr, (owner, name)  # As multiprocessing does.
    if name and streams.standard_name(owner):  # The worker's is of another class.
        return getattr, (owner, name)
    return _bind, (method.__func__, owner)


def _bind(function: Any, owner: object) -> Any:
    return types.MethodType(function, owner)


def _builtin(pickler: Pickler, function: Any) -> Any:
    if function.__self__ is None or namespace.is_module(function.__self__):
        module, name = function.__module__, function.__name__
        if module in sys.modules and namespace.find(module, name) is not function:
            return originals.get, (module, (name,))  # The notebook has put something else under its name.
    return NotImplemented


def _dict_view(pickler: Pickler, view: Any) -> Any:
    """A view of the same dictionary, so that it follows changes."""
    (mapping,) = gc.get_referents(view)
    base, method = type(view).__name__.split("_")
    return _view, (mapping, base == "odict", method)


def _view(mapping: Any, ordered: bool, method: str) -> Any:
    return getattr(OrderedDict if ordered else dict, method)(mapping)


def _mapping_proxy(pickler: Pickler, proxy: Any) -> Any:
    return _proxy_of, tuple(gc.get_referents(proxy))


def _proxy_of(mapping: Any) -> Any:
    return types.MappingProxyType(mapping)


def _lock(pickler: Pickler, lock: Any) -> Any:
    return _make_lock, (False, int(pickler.inherits and lock.locked()))


def _reentrant_lock(pickler: Pickler, lock: Any) -> Any:
    return _make_lock, (True, internals.owns_lock(lock) if pickler.inherits else 0)


def _make_lock(reentrant: bool, held: int) -> Any:
    lock = threading.RLock() if reentrant else threading.Lock()
    for _ in range(held):
        lock.acquire()
    return lock


def _thread_local(pickler: Pickler, local: Any) -> Any:
    """Fork keeps the values of the thread that forks."""
    return _make_local, (type(local),), dict(local.__dict__), None, None, _update_attributes


def _make_local(cls: Any) -> Any:
    return threading.local.__new__(cls)


def _update_attributes(obj: object, values: dict[str, Any]) -> None:
    obj.__dict__.update(values)


def _context_variable(pickler: Pickler, variable: Any) -> Any:
    from contextvars import Context

    default, value = Context().run(_value_of, variable), _value_of(variable)
    return _make_variable, (variable.name, default, value)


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


def _weak_reference(pickler: Pickler, reference: Any) -> Any:
    return _refer_weakly, (type(reference), reference())


def _refer_weakly(cls: Any, target: object) -> Any:
    if target is None:
        return weakref.ref(set())  # Dead, like the parent's.
    _weakly_held.append(target)
    return cls(target)


def _weak_proxy(pickler: Pickler, proxy: Any) -> Any:
    return _refer_weakly, (weakref.proxy, proxy.__repr__.__self__)


def _weak_collection(pickler: Pickler, collection: Any) -> Any:
    content = list(collection.items() if hasattr(collection, "items") else collection)
    return type(collection), (), content, None, None, _fill_weakly


def _fill_weakly(collection: Any, content: list[Any]) -> None:
    _weakly_held.append(content)
    collection.update(content)


def _property(pickler: Pickler, value: Any) -> Any:
    arguments = (type(value), value.fget, value.fset, value.fdel, value.__doc__)
    return _make_property, arguments, instances.attributes(value), None, None, _update_attributes


def _make_property(cls: Any, *arguments: Any) -> Any:
    made = property.__new__(cls)
    property.__init__(made, *arguments)
    return made


def _method_wrapper(pickler: Pickler, wrapper: Any) -> Any:
    return type(wrapper), (wrapper.__func__,)


def _code(pickler: Pickler, code: types.CodeType) -> Any:
    return _unpack_code, (codes.pack(code).data,)


def _unpack_code(data: bytes) -> types.CodeType:
    return codes.unpack(data)[0]


def _count(pickler: Pickler, counter: Any) -> Any:
    """Python 3.14 no longer pickles these."""
    from ast import literal_eval

    return itertools.count, literal_eval(repr(counter).removeprefix("count").replace(")", ",)"))


def _match(pickler: Pickler, match: Any) -> Any:
    return _match_again, (match.re, match.string, match.span())


def _match_again(pattern: Any, text: Any, span: tuple[int, int]) -> Any:
    found = pattern.match(text, span[0])
    return found if found and found.span() == span else pattern.fullmatch(text, *span)


def _type_parameter(pickler: Pickler, parameter: Any) -> Any:
    module, name = parameter.__module__, parameter.__name__
    if namespace.find(module, name) is parameter and pickler.can_name(module, name):
        return NotImplemented
    if sys.version_info < (3, 12):
        return instances.copy(pickler, parameter)
    if type(parameter).__name__ == "TypeAliasType":
        return _construct, (type(parameter), (name, parameter.__value__), {"type_params": parameter.__type_params__})
    keywords = ("bound", "covariant", "contravariant", "infer_variance")
    options = {key: value for key in keywords if (value := getattr(parameter, f"__{key}__", None))}
    return _construct, (type(parameter), (name, *getattr(parameter, "__constraints__", ())), options)


def _construct(cls: Any, args: tuple[object, ...], options: dict[str, object]) -> Any:
    return cls(*args, **options)


def _dataclass_marker(pickler: Pickler, marker: object) -> Any:
    """`dataclasses` compares these by identity."""
    module = import_module("dataclasses")
    return getattr, (module, next(name for name, value in vars(module).items() if value is marker))


def _thread_executor(pickler: Pickler, executor: Any) -> Any:
    """Under fork one that has not started a thread yet works in the child."""
    arguments = internals.unused_executor_arguments(executor) if pickler.inherits else None
    return _refuse(pickler, executor) if arguments is None else (type(executor), arguments)


def _refuse(pickler: Pickler, obj: object) -> Any:
    raise TypeError(f"cannot pickle {type(obj).__name__!r} object")


def reduce_subclass(pickler: Pickler, obj: Any) -> Any:
    kind: Any = type(obj)
    if kind.__reduce__ is not object.__reduce__:
        return NotImplemented
    if issubclass(kind, threading.Thread):  # Whoever waited for a copy would wait for ever.
        return _refuse(pickler, obj)
    return (_property if issubclass(kind, property) else _thread_local)(pickler, obj)


BASES = (property, threading.local, threading.Thread)

_VIEWS = [type(view()) for mapping in ({0: 0}, OrderedDict()) for view in (mapping.keys, mapping.values, mapping.items)]

BY_TYPE: dict[type, Callable[[Any, Any], Any]] = {
    types.MethodType: _method,
    types.BuiltinFunctionType: _builtin,
    types.CellType: functions.reduce_cell,
    types.CodeType: _code,
    types.MappingProxyType: _mapping_proxy,
    types.GetSetDescriptorType: lambda _, slot: (getattr, (slot.__objclass__, slot.__name__)),
    **dict.fromkeys(_VIEWS, _dict_view),
    type(threading.Lock()): _lock,
    type(threading.RLock()): _reentrant_lock,
    weakref.ref: _weak_reference,
    **dict.fromkeys(weakref.ProxyTypes, _weak_proxy),
    weakref.WeakMethod: _weak_reference,
    **dict.fromkeys((weakref.WeakSet, weakref.WeakKeyDictionary, weakref.WeakValueDictionary), _weak_collection),
    classmethod: _method_wrapper,
    staticmethod: _method_wrapper,
    itertools.count: _count,
}

BY_NAME: dict[str, Callable[[Any, Any], Any]] = {  # Of modules that a worker should not import for nothing.
    "_contextvars.ContextVar": _context_variable,
    "_struct.Struct": lambda _, layout: (type(layout), (layout.format,)),
    "re.Match": _match,
    "random.SystemRandom": lambda _, source: (type(source), ()),
    **{f"typing.{name}": _type_parameter for name in ("TypeVar", "ParamSpec", "TypeVarTuple", "TypeAliasType")},
    **{
        f"dataclasses.{name}": _dataclass_marker
        for name in ("_MISSING_TYPE", "_FIELD_BASE", "_HAS_DEFAULT_FACTORY_CLASS", "_KW_ONLY_TYPE")
    },
    "concurrent.futures.thread.ThreadPoolExecutor": _thread_executor,
    "concurrent.futures.process.ProcessPoolExecutor": _refuse,
    "ipykernel.zmqshell.ZMQInteractiveShell": _refuse,
    "IPython.terminal.interactiveshell.TerminalInteractiveShell": _refuse,
}
