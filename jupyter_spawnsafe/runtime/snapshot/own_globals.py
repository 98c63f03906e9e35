"""The globals of the user's own modules, as entries of a snapshot.

A repository has thousands of definitions that name each other. So each is frozen once, in the entry of the global that
holds it, and other entries refer to that one.
"""

from __future__ import annotations

import sys
from types import FunctionType, ModuleType

from jupyter_spawnsafe.objects.contents import instance_dict, is_class, is_module
from jupyter_spawnsafe.runtime.pickling.reducers import functions, instances
from jupyter_spawnsafe.runtime.process import main_namespace, state
from jupyter_spawnsafe.runtime.process.code_objects import EVERY_NAME
from jupyter_spawnsafe.runtime.process.main_namespace import key_of
from jupyter_spawnsafe.runtime.process.user_modules import scope_of
from jupyter_spawnsafe.runtime.snapshot import thaw
from jupyter_spawnsafe.runtime.snapshot.format import ModuleEntry
from jupyter_spawnsafe.runtime.snapshot.freezer import NO_LIMIT, Freezer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable
    from typing import Any

    from jupyter_spawnsafe.runtime.process import tables
    from jupyter_spawnsafe.runtime.process.code_objects import PackedCode
    from jupyter_spawnsafe.runtime.snapshot.freezer import SnapshotContext

_IN_THE_SHELL = ("__name__", "__doc__", "__file__", "__package__", "__cached__")
_NOT_ENTRIES = {*_IN_THE_SHELL, "__path__", "__builtins__", "__spec__", "__loader__", "__warningregistry__"}
_OWN_WAYS_TO_PICKLE = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__")
_READ_BY_STRING = frozenset({"getattr", "vars", "dir"})


class OwnGlobals:
    def __init__(self, modules: dict[str, ModuleType]) -> None:
        self.shells: list[ModuleEntry] = []
        self.values: dict[str, Any] = {}
        """By key."""
        self.names_of_scopes: dict[int, str] = {}
        """The name of each module, by the id of its globals."""
        self.homes: dict[int, str] = {}
        """By id, the key of the entry in which a definition is frozen."""
        self._keys_by_name: dict[str, list[str]] = {}
        self._keys_by_module: dict[str, list[str]] = {}
        names_by_module: dict[int, list[str]] = {}
        for name, module in modules.items():
            names_by_module.setdefault(id(module), []).append(name)
        for names in names_by_module.values():
            self._add(modules[names[0]], names)
        self._add_namespace_packages(modules)
        for key, value in self.values.items():
            if self.is_definition(value) and not self.is_excluded(key):
                self.homes.setdefault(id(value), key)

    def _add(self, module: ModuleType, names: list[str]) -> None:
        scope = scope_of(module)
        name = scope["__name__"] if scope.get("__name__") in names else names[0]
        attributes: dict[str, object] = {key: scope[key] for key in _IN_THE_SHELL if type(scope.get(key)) is str}
        if "__path__" in scope:
            attributes["__path__"] = list(scope["__path__"])
        aliases = [other for other in names if other != name]
        self.shells.append(ModuleEntry(name, aliases, attributes, scope.get("__spec__") is not None))
        self.names_of_scopes[id(scope)] = name
        values = {key: value for key, value in list(scope.items()) if type(key) is str and key not in _NOT_ENTRIES}
        if type(module) is not ModuleType and type(module).__name__ != "module":  # The second is a shell.
            values["__class__"] = type(module)
        self._keys_by_module[name] = [key_of(name, each) for each in values]
        for each, value in values.items():
            self.values[key_of(name, each)] = value
            self._keys_by_name.setdefault(each, []).append(key_of(name, each))

    def _add_namespace_packages(self, modules: dict[str, ModuleType]) -> None:
        """Add the folders without an `__init__.py` that lead to these modules. They may be off `sys.path` by now."""
        for name in modules:
            while "." in name:
                name = name.rpartition(".")[0]
                package = sys.modules.get(name)
                if package is not None and is_module(package) and id(scope_of(package)) not in self.names_of_scopes:
                    self._add(package, [name])

    def is_definition(self, value: Any) -> bool:
        """Whether one of these modules defines this function or class."""
        if type(value) is FunctionType:
            return id(value.__globals__) in self.names_of_scopes
        return is_class(value) and self._is_own_name(vars(value).get("__module__"))

    def is_decorated(self, value: Any) -> bool:
        """Whether this is what a decorator made of one of their definitions, which took its name."""
        if type(value) is FunctionType:
            return self._is_own_name(value.__module__)
        return not is_module(value) and self._is_own_name((instance_dict(value) or {}).get("__module__"))

    def _is_own_name(self, name: object) -> bool:
        return type(name) is str and name in self._keys_by_module

    def is_excluded(self, key: str) -> bool:
        """Whether `--exclude` names a global: in full, or bare if the notebook has no other value of that name."""
        excluded = state.switch.exclude
        module, name = main_namespace.split_key(key)
        if f"{module}.{name}" in excluded:
            return True
        value = self.values[key]
        return name in excluded and main_namespace.current().get(name, value) is value

    def keys_of(self, module: str) -> list[str]:
        return self._keys_by_module.get(module, [])

    def keys_named(self, names: Iterable[str]) -> set[str]:
        """The globals that code with these attribute names may read from a module."""
        return {key for name in self._keys_by_name.keys() & names for key in self._keys_by_name[name]}


def _has_no_stable_order(value: Any) -> bool:
    if type(value) not in (set, frozenset) or len(value) < 2:
        return False
    # Only numbers hash alike in every process, and even their order rests on what the set has held.
    items = list(value)
    return any(type(item) not in (int, float, bool) for item in items) or list(type(value)(items)) != items


def _is_a_plain_named_tuple(kind: type) -> bool:
    if not (issubclass(kind, tuple) and hasattr(kind, "_fields")):
        return False
    return not any(name in vars(cls) for cls in kind.__mro__[:-2] for name in _OWN_WAYS_TO_PICKLE)


class EntryFreezer(Freezer):
    """A freezer that knows the user's own modules, and notes what the code that it freezes may read."""

    def __init__(
        self,
        context: SnapshotContext,
        own: OwnGlobals,
        keys: Collection[str],
        *,
        is_deep: bool = False,
        limit: float = NO_LIMIT,
    ) -> None:
        """`keys` are those of the entries that it freezes."""
        super().__init__(context, is_deep=is_deep, limit=limit)
        self._own = own
        self._keys = keys
        self.references: set[str] = set()
        """The entries whose definitions its pickles refer to."""
        self.reachable: set[str] = set()
        """The globals that its code may read as attributes of a module. They are thawed only if it does."""

    def _reducer_for(self, kind: type) -> tables.Reducer | None:
        reducer = super()._reducer_for(kind)
        if not self._own.is_definition(kind) or kind in self.context.registered:
            return reducer
        if _is_a_plain_named_tuple(kind):  # Pickle would call a `__new__` that a class in a cycle does not have yet.
            return lambda _, value: instances.copy(value)
        return None if instances.is_ordinary(kind) else reducer

    def reduce_function(self, function: FunctionType) -> Any:
        return self._reference(function) or super().reduce_function(function)

    def reduce_class(self, cls: type) -> Any:
        reduced = self._reference(cls)
        if reduced is None and self._own.is_definition(cls):
            quoted = functions.quoted_names(vars(cls).get("__annotations__"))
            self.reachable |= {key_of(cls.__module__, name) for name in quoted}
        return reduced or super().reduce_class(cls)

    def _reference(self, definition: object) -> Any:
        key = self._own.homes.get(id(definition))
        if key is None or key in self._keys:
            return None
        self.references.add(key)
        self.needs.add(key)
        self.context.interned[id(definition)] = definition
        return thaw.definition, (key,)

    def note_code(self, scope: dict[str, Any], packed: PackedCode, names: frozenset[str]) -> None:
        own = self._own
        if scope is main_namespace.current() or self.is_needed:
            self.context.listed_sets.update(name for name in packed.listed if _has_no_stable_order(scope.get(name)))
        if not own.shells:
            return
        self.reachable |= own.keys_named(packed.words)
        module = own.names_of_scopes.get(id(scope))
        if module is not None:
            self.needs |= {key_of(module, name) for name in names if name in scope or name == EVERY_NAME}
            self.context.attributes |= packed.attributes
            is_hasher = "hash" in names and packed.code.co_name != "__hash__" and "hash" not in scope
            if is_hasher and self.is_needed:
                self.context.hashers.add(f"{module}.{packed.code.co_name}")
        if names & _READ_BY_STRING or "__dict__" in packed.attributes:
            for name in names:
                named = own.names_of_scopes.get(id(scope_of(scope.get(name))))
                self.reachable.update(own.keys_of(named or ""))
