"""Describe what a package's modules hold, in plain values that mean the same in another process.

A description is a tree of nodes. A node is `(kind, identity, children)`, where `children` maps a step to a node:

    a string          an attribute
    (ITEM, token)     an item of a dictionary, by the token of its key, or of a sequence, by its index
    (CELL, index)     a variable of a closure
    (CONTEXT, 0)      the value of a `ContextVar`

No code of the described objects runs, except the `repr` of values that keep their state out of sight.
"""

from __future__ import annotations

import copyreg
import marshal
import sys
import threading
import zlib
from collections import deque
from contextlib import suppress
from contextvars import ContextVar
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import ATOMS, instance_dict, is_lazy_import, is_module, is_native, slots_of
from jupyter_spawnsafe.objects.ownership import HOST_PACKAGES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    Step = str | tuple[str, Any]
    Path = tuple[Step, ...]
    Node = tuple[str, Any, dict[Step, Any]]
    Request = dict[str, list[str] | None]
    """For each module of one package, the globals to describe, or None for all."""

ITEM, CELL, CONTEXT = "item", "cell", "context"

# The kinds of nodes.
VALUE = "value"  # Its identity says all. If that differs, it is replaced.
RECORD = "record"  # An instance, a class, a function or a dictionary, whose children can be set one by one.
SEQUENCE = "sequence"  # A list or a deque.
FROZEN = "frozen"  # Has children that cannot be set, as a tuple has.
BULK = "bulk"  # A set or a long container, whose identity is a digest of its content.
GENERATOR = "generator"  # Of random numbers.
ALIAS = "alias"  # Its identity is the module and the path at which the same object is described.
IGNORED = "ignored"  # Belongs to this process, or to someone else.
UNKNOWN = "unknown"  # Cannot be read, or is an import that has yet to happen. Nothing differs from it.

_DEEPEST = 10
_LONGEST_DESCRIBED = 5000
_LONGEST_QUICK = 200  # A container of plain values that is longer is compared by a digest, which C computes.
_LONGEST_TEXT = 200
_LOWEST_ADDRESS = 1 << 32
_OF_THE_PROCESS = {
    *HOST_PACKAGES,
    *("asyncio", "concurrent", "threading", "weakref", "_weakrefset", "importlib", "_frozen_importlib"),
    *("_frozen_importlib_external", "zmq", "jupyter_spawnsafe"),
}
_OPAQUE = {
    "logging",
    "typing",
    "typing_extensions",
    "multiprocessing",
    "queue",
    "os",
    "socket",
    "ssl",
    "_io",
    "_thread",
}
_VIEWS: tuple[type, ...] = (MappingProxyType, type({}.keys()), type({}.values()), type({}.items()))
_KNOWN_BY_REPR = {"pathlib", "fractions", "uuid", "ipaddress"}
_FROZEN_FIELDS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
    property: ("fget", "fset"),
    partial: ("func", "args", "keywords"),
}
_name_of_class = vars(type)["__qualname__"].__get__  # These two do not ask the metaclass.
_module_of_class = vars(type)["__module__"].__get__


def class_token(cls: type) -> tuple[str, str]:
    try:
        module = _module_of_class(cls)
    except AttributeError:
        module = ""
    return module if type(module) is str else "", _name_of_class(cls)


def _function_token(function: FunctionType) -> tuple[str, str, int]:
    return str(function.__globals__.get("__name__")), function.__qualname__, function.__code__.co_firstlineno


def _is_address(value: object) -> bool:
    """Whether this may be an `id` or a pointer, which means nothing in another process."""
    return type(value) is int and value >= _LOWEST_ADDRESS and value % 8 == 0 and value.bit_count() > 4


def is_cache(step: Step) -> bool:
    """Whether a name says that what it holds can be computed again."""
    return type(step) is str and step.lower().rstrip("_s0123456789").endswith(("cache", "memo", "cached"))


def is_cache_table(step: Step, value: object) -> bool:
    return issubclass(type(value), (dict, list, set, deque)) and is_cache(step)


def token_of(key: Any) -> Any:
    """What stands for a dictionary's key or a set's member."""
    kind = type(key)
    if kind is str or kind is int or key is None:
        return key
    if kind is tuple:
        return ("tuple", *map(token_of, key))
    if kind is FunctionType:
        return _function_token(key)
    if issubclass(kind, type):
        return class_token(key)
    if issubclass(kind, Enum):
        return (*class_token(kind), str(private.enum_identity(key)[0]))
    is_a_value = is_native(kind) and class_token(kind)[0] not in _OF_THE_PROCESS and not callable(key)
    return (*class_token(kind), _text_of(key) if is_a_value else "")


def _text_of(value: object) -> str:
    """The `repr` of a value, unless that shows an address."""
    try:
        text = repr(value)
    except Exception:
        return ""
    if " 0x" in text:
        return ""
    return text if len(text) < _LONGEST_TEXT else str(zlib.crc32(text.encode("utf-8", "replace")))


def keyed(mapping: Any) -> dict[Step, tuple[Any, Any]]:
    """The key and the value of each item of a dictionary, by its step. Keys that look alike are told by their order."""
    found: dict[Step, tuple[Any, Any]] = {}
    repeats: dict[Any, int] = {}
    for key, value in list(dict.items(mapping)):
        token = token_of(key)
        if (ITEM, token) in found:
            repeats[token] = repeats.get(token, 0) + 1
            token = (token, repeats[token])
        found[ITEM, token] = (key, value)
    return found


def stored_attributes(value: Any) -> Any:
    """The mapping in which an object, a class or a module keeps its attributes, or None."""
    if issubclass(type(value), type):
        return vars(type)["__dict__"].__get__(value)
    if issubclass(type(value), threading.local):
        return threading.local.__getattribute__(value, "__dict__")
    return instance_dict(value)


def _is_described(name: object, value: object) -> bool:
    """Python and pickle add special attributes as they go. A special method may be a patch."""
    if type(name) is not str:
        return False
    return not (name.startswith("__") and name.endswith("__")) or type(value) is FunctionType


def children_of(value: Any, kind: str) -> dict[Step, Any]:
    """What an object of this kind of node holds, by step."""
    cls = type(value)
    if kind == SEQUENCE or (kind == FROZEN and issubclass(cls, tuple)):
        base: Any = next(base for base in (list, deque, tuple) if issubclass(cls, base))
        return {(ITEM, index): item for index, item in enumerate(list(base.__iter__(value)))}
    if kind == FROZEN:
        return {name: getattr(value, name) for name in _FROZEN_FIELDS[cls]}
    if kind != RECORD:
        return {}
    stored = stored_attributes(value) if cls is not dict else None
    found: dict[Step, Any] = {}
    if stored and stored is not value:
        found = {name: item for name, item in list(stored.items()) if _is_described(name, item)}
    if cls is FunctionType:
        return found | _parts_of_function(value)
    if cls is ContextVar:
        with suppress(LookupError):
            found[CONTEXT, 0] = value.get()
    elif issubclass(cls, dict):
        found |= {step: item for step, (_, item) in keyed(value).items()}
    if not issubclass(cls, type):
        for name, slot in slots_of(cls):
            with suppress(AttributeError):
                found[name] = slot.__get__(value)
    return found


def _parts_of_function(function: FunctionType) -> dict[Step, Any]:
    found: dict[Step, Any] = {}
    for index, cell in enumerate(function.__closure__ or ()):
        if function.__code__.co_freevars[index] == "cache_token":  # `singledispatch` counts this process's ABCs there.
            continue
        with suppress(ValueError):  # It is empty.
            found[CELL, index] = cell.cell_contents
    if any(type(default) in (dict, list, set) for default in function.__defaults__ or ()):
        found["__defaults__"] = function.__defaults__
    return found


class Classifier:
    """Tells the kind and the identity of the objects that one package holds."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._streams = {id(getattr(sys, name, None)) for name in ("stdin", "stdout", "stderr")}
        self._streams |= {id(getattr(sys, f"__{name}__")) for name in ("stdin", "stdout", "stderr")}
        self._shared = {id(value) for value in list(vars(sys).values()) if type(value) in (dict, list)}
        if package != "copyreg":  # Every import adds to its table, which some packages hold too.
            self._shared.add(id(copyreg.dispatch_table))
        self._globals_of: dict[str, set[int]] = {}

    def classify(self, value: Any) -> tuple[str, Any]:
        cls = type(value)
        if cls is FunctionType:
            token = _function_token(value)
            if token[0].startswith("jupyter_spawnsafe."):  # A hook, which a worker sets for itself.
                return IGNORED, None
            is_ours = self._is_ours(token[0]) or self._is_ours(value.__module__)
            is_made_for_us = "<locals>" in token[1] and token[0] in sys.stdlib_module_names  # As by `singledispatch`.
            return (RECORD if is_ours or is_made_for_us else VALUE), token
        if cls is str or cls is bytes:
            if len(value) < _LONGEST_TEXT:
                return VALUE, value
            return VALUE, (len(value), zlib.crc32(marshal.dumps(value, 2)))
        if value is None or cls is int:
            return (IGNORED, None) if _is_address(value) else (VALUE, value)
        if cls is bool or cls is float:
            return VALUE, (repr(value),)  # Unlike the values, these tell True from 1, and NaN equals itself.
        if issubclass(cls, type):
            named = class_token(value)
            return (RECORD if self._is_ours(named[0]) else VALUE), named
        if cls in _FROZEN_FIELDS:
            return FROZEN, cls.__name__
        if is_lazy_import(value):
            return UNKNOWN, None
        if cls is BuiltinFunctionType:
            return VALUE, value.__qualname__
        if is_module(value):
            return VALUE, ("module", str((instance_dict(value) or {}).get("__name__")))
        return self._classify_instance(value)

    def _is_ours(self, module: object) -> bool:
        return type(module) is str and module.partition(".")[0] == self._package

    def _classify_instance(self, value: Any) -> tuple[str, Any]:
        cls = type(value)
        token = class_token(cls)
        package = token[0].partition(".")[0]
        if id(value) in self._streams:
            return VALUE, "a standard stream"
        if package in _OF_THE_PROCESS or id(value) in self._shared or issubclass(cls, threading.Thread):
            return IGNORED, None
        if issubclass(cls, Enum):
            return VALUE, token_of(value)
        if package != self._package and id(value) in self._globals_in(token[0]):
            return VALUE, token  # Another package's own object, which is compared with that package if at all.
        if issubclass(cls, (dict, list, deque, tuple, set, frozenset)):
            return _classify_container(value, token)
        if cls in _VIEWS or (package in _OPAQUE and not issubclass(cls, threading.local)):
            return VALUE, token
        if any("random" in class_token(each)[0].split(".") for each in cls.__mro__) and generator_of(value) is not None:
            return GENERATOR, token
        is_out_of_sight = is_native(cls) and cls is not ContextVar and stored_attributes(value) is None
        if package in _KNOWN_BY_REPR or issubclass(cls, (str, int, float, bytes)):
            return VALUE, (*token, _text_of(value))
        return RECORD, (*token, _text_of(value) if is_out_of_sight else "")

    def _globals_in(self, module: str) -> set[int]:
        if module not in self._globals_of:
            scopes = [instance_dict(sys.modules.get(name)) or {} for name in (module, module.partition(".")[0])]
            values = [value for scope in scopes for value in list(scope.values())]
            self._globals_of[module] = set() if module == "builtins" else set(map(id, values))
        return self._globals_of[module]


def generator_of(value: Any) -> Any:
    """The object whose `__getstate__` and `__setstate__` read and set the state of a generator of random numbers."""
    if not any(hasattr(type(value), name) for name in ("getrandbits", "standard_normal")):
        return None
    generator = value.bit_generator if hasattr(type(value), "bit_generator") else value
    try:
        return generator if generator.__getstate__() is not None and hasattr(generator, "__setstate__") else None
    except Exception:  # It draws from the system, and has no state.
        return None


def _classify_container(value: Any, token: tuple[str, str]) -> tuple[str, Any]:
    cls = type(value)
    base: Any = next(base for base in (dict, list, deque, tuple, set, frozenset) if issubclass(cls, base))
    length = base.__len__(value)
    if base is dict:
        is_a_scope = dict.__contains__(value, "__name__") and dict.__contains__(value, "__spec__")
        if is_a_scope or _is_address(next(dict.__iter__(value), None)):
            return IGNORED, None
    if base in (set, frozenset):
        members = list(base.__iter__(value))
        if any(map(_is_address, members[:1])):
            return IGNORED, None
        return BULK, (token, length, _unordered_digest(map(token_of, members)))
    if length > _LONGEST_QUICK:
        with suppress(ValueError):  # It holds more than plain values.
            return BULK, (token, length, zlib.crc32(marshal.dumps(value, 2)))
        if length > _LONGEST_DESCRIBED:
            rows = list(dict.items(value) if base is dict else zip(base.__iter__(value)))
            return BULK, (token, length, _unordered_digest(tuple(map(_outline, row)) for row in rows))
    return {dict: RECORD, tuple: FROZEN}.get(base, SEQUENCE), token


def _unordered_digest(tokens: Iterable[object]) -> int:
    """What was made from a set has another order in each process."""
    return sum(zlib.crc32(ascii(token).encode()) for token in tokens)


def _outline(item: object) -> Any:
    """What stands for an item of a very long container, without a look inside it."""
    cls = type(item)
    is_told_apart = cls in ATOMS or cls is FunctionType or issubclass(cls, (type, Enum))
    return token_of(item) if is_told_apart and not _is_address(item) else class_token(cls)


def globals_of(module: str, names: list[str] | None) -> dict[Step, Any]:
    scope = instance_dict(sys.modules.get(module)) or {}
    chosen = list(scope.items()) if names is None else [(name, scope[name]) for name in names if name in scope]
    return {name: value for name, value in chosen if _is_described(name, value)}


class Describer:
    """Describes each object once. An object that is a global is described there, wherever else it is held."""

    def __init__(self, package: str, request: Request) -> None:
        self._classify = Classifier(package).classify
        self._globals = {module: globals_of(module, names) for module, names in request.items()}
        self._homes: dict[int, tuple[str, Path]] = {}
        self._kept: list[object] = []  # So that no id is used again.
        for module, values in self._globals.items():
            for name, value in values.items():
                if not is_cache_table(name, value):
                    self._homes.setdefault(id(value), (module, (name,)))

    def describe(self) -> dict[str, dict[Step, Node]]:
        return {module: self._nodes(module, (), values) for module, values in self._globals.items()}

    def _nodes(self, module: str, path: Path, values: dict[Step, Any]) -> dict[Step, Node]:
        return {step: self._node(module, (*path, step), value) for step, value in values.items()}

    def _node(self, module: str, path: Path, value: Any) -> Node:
        """Nothing is at home where it would not be compared, since another way may lead to it."""
        if is_cache_table(path[-1], value):
            return VALUE, "a cache", {}
        try:
            kind, identity = self._classify(value)
            has_a_home = kind in (RECORD, SEQUENCE, BULK, GENERATOR)
            home = self._homes.get(id(value), (module, path))
            if has_a_home and home != (module, path):
                return ALIAS, home, {}
            children = children_of(value, kind)
        except Exception:  # Such as a dead proxy.
            return UNKNOWN, None, {}
        if children and len(path) >= _DEEPEST:
            return UNKNOWN, None, {}
        if has_a_home:
            self._kept.append(value)
            self._homes[id(value)] = home
        return kind, identity, self._nodes(module, path, children)
