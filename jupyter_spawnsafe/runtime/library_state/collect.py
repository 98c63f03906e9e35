"""Gather the state of other modules for one snapshot, and know which objects belong to a module."""

from __future__ import annotations

import dis
import sys
from enum import Enum
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType

from jupyter_spawnsafe.objects.contents import ATOMS, attributes, is_class, is_module
from jupyter_spawnsafe.objects.ownership import holds_notebook_code
from jupyter_spawnsafe.runtime.library_state import bytecode, call_settings, logs
from jupyter_spawnsafe.runtime.library_state.assignments import REFILLABLE, Assignments, inside, members
from jupyter_spawnsafe.runtime.pickling import changes
from jupyter_spawnsafe.runtime.pickling.reducers import instances
from jupyter_spawnsafe.runtime.process import code_objects, cpython_layout, main_namespace, user_modules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.changes import Change, Place


class LibraryState:
    """How the modules of this process differ from those that a worker would import. It starts out empty."""

    def __init__(self) -> None:
        self.changes: list[Change] = []
        self.singletons: dict[int, Place] = {}
        """By id, objects that a worker's own import makes too, such as `random`'s generator. They go by place."""
        self.assigned: set[tuple[str, str]] = set()
        """The module and the qualified name of each place that no longer has what importing gives."""
        self.unimportable: set[str] = set()
        """Modules that a worker cannot import as they are here. They go by value."""
        self.locations: dict[str, str] = {}
        """The file of each of the user's own modules."""
        self.attributes: set[str] = set()
        """Every name in the notebook's code."""
        self.pickled_scan = b""
        self._covered: set[Place] = set()

    def collect(self) -> None:
        local = user_modules.local_modules()
        self.locations = {name: str(module.__file__) for name, module in local.items()}
        scan, self.pickled_scan = bytecode.reader.scan_notebook(self.locations)
        self.attributes = scan.attributes
        self.unimportable = {name for name in local if "." not in name and user_modules.is_stale(local[name])}
        self.unimportable |= {name for name in scan.modules | scan.strings if _is_handmade(name)}
        self.changes += [changes.installation(name, sys.modules[name]) for name in sorted(self.unimportable)]
        self.changes += call_settings.read_all()
        self.changes += logs.read_all()
        assignments = Assignments(scan)
        for (module, path), value in assignments.values.items():
            self.assigned.add((module, ".".join(path)))
            self._covered.add((module, path))
            self._assign((module, path[:-1]), {path[-1]: value}, is_certain=True)
        for name in sorted(local.keys() - self.unimportable):
            self._add_module(name, local[name])
        for place, value in assignments.mentioned.items():
            self._add_mentioned(place, value)
        self.changes += assignments.other_changes
        self.changes = [change for change in self.changes if change.module not in self.unimportable]

    def is_local(self, module: str) -> bool:
        return module in self.locations

    def _assign(self, owner: Place, values: dict[str, object], *, is_certain: bool = False) -> None:
        if values:
            self.changes.append(changes.assignment(*owner, values, is_certain=is_certain))

    def _add_module(self, name: str, module: ModuleType) -> None:
        """Add all the data of one of the user's own modules, since any call may have changed it."""
        self._add_members((name, ()), module, _rebound(module))
        for key, value in members(module).items():
            if is_class(value) and value.__module__ == name and not issubclass(value, Enum):
                self._add_members((name, (key,)), value, frozenset())

    def _add_members(self, owner_place: Place, owner: object, rebound: frozenset[str]) -> None:
        atoms = {}
        for key, value in members(owner).items():
            place = inside(owner_place, key)
            if type(key) is not str or key.startswith("__") or place in self._covered:
                continue
            if type(value) in ATOMS:
                atoms[key] = value
            elif type(value) in REFILLABLE:
                self.changes.append(changes.content(*place, value))
            elif key in rebound or holds_notebook_code(value):
                self._assign(owner_place, {key: value}, is_certain=holds_notebook_code(value))
            elif is_class(owner) or not _is_data(value):
                continue
            elif _is_record(value):
                self.singletons.setdefault(id(value), place)
                self._assign(place, members(value))
            else:
                self._assign(owner_place, {key: value})
            self._covered.add(place)
        self._assign(owner_place, atoms)

    def _add_mentioned(self, place: Place, value: Any) -> None:
        """Add something in an installed package that the notebook names, and so may have changed in place."""
        module, path = place
        if place in self._covered or not path or module in self.unimportable:
            return
        if type(value) in REFILLABLE:
            self.changes.append(changes.content(*place, value))
            return
        name, *deeper = path
        if deeper:
            return
        if type(value) in ATOMS:
            if not name.startswith("_"):
                self._assign((module, ()), {name: value})
            return
        is_record = not holds_notebook_code(value) and _is_data(value) and _is_record(value)
        if is_record and name not in _rebound(sys.modules[module]):
            self.singletons.setdefault(id(value), place)
            self._assign(place, {key: item for key, item in members(value).items() if type(item) in ATOMS})

    def find_singletons(self, kind: type) -> None:
        """Note the instances of a class that its own package keeps as globals. A bare `object` may be anywhere."""
        home = kind.__module__
        if kind is object:
            homes = [name for name in list(sys.modules) if user_modules.is_installed(name)]
        elif type(home) is str and home != "builtins" and user_modules.is_installed(home) and _is_data_type(kind):
            homes = [home]
        else:
            return
        for name in homes:
            module = sys.modules[name]
            for key, value in members(module).items():
                if type(value) is not kind or key == "_" or (name, key) in self.assigned:
                    continue
                if kind is object or key not in _rebound(module):
                    self.singletons.setdefault(id(value), (name, (key,)))
        if kind is not object:
            self._find_constants(kind)

    def _find_constants(self, kind: type) -> None:
        """Note the instances that the class itself keeps, or another module of its package that the notebook reaches.

        Any code of the package may assign those, so only what is marked as a constant counts: by a name in capitals,
        by having no state, or by a class that has no name under which a copy could be made.
        """
        home, path = kind.__module__, tuple(kind.__qualname__.split("."))
        is_named = main_namespace.find(home, kind.__qualname__) is kind
        package = home.partition(".")[0]
        imported = [value for value in list(main_namespace.current().values()) if is_module(value)]
        names = {*_packages_of(home), *(members(module).get("__name__", "") for module in imported)}
        names |= {f"{package}.{attribute}" for attribute in self.attributes} & sys.modules.keys()
        owners: list[tuple[Place, object]] = [((home, path), kind)] if is_named else []
        owners += [((name, ()), sys.modules.get(name)) for name in sorted(names) if name.partition(".")[0] == package]
        for (module, steps), owner in owners:
            for key, value in members(owner).items():
                if type(value) is not kind or (module, ".".join((*steps, key))) in self.assigned:
                    continue
                if key.isupper() or not is_named or (instances.is_ordinary(kind) and not any(attributes(value))):
                    self.singletons.setdefault(id(value), (module, (*steps, key)))

    def alias(self, module: str, definition: object) -> Place | None:
        """Where an installed module, or a package above it, keeps a definition under another name than its own."""
        if not user_modules.is_installed(module):
            return None
        for name in (module, *_packages_of(module)):
            for key, value in members(sys.modules.get(name)).items():
                if value is definition and (name, key) not in self.assigned:
                    is_stable = key not in _rebound(sys.modules[name])
                    return (name, (key,)) if is_stable else None
        return None


def _packages_of(module: str) -> list[str]:
    """The packages that hold a module, innermost first."""
    steps = module.split(".")
    return [".".join(steps[:count]) for count in range(len(steps) - 1, 0, -1)]


def _is_handmade(name: str) -> bool:
    """Whether someone made this module with `ModuleType` and put it in `sys.modules`."""
    module = sys.modules.get(name)
    if not is_module(module) or "." in name or name.startswith("_"):
        return False
    return all(members(module).get(key) is None for key in ("__spec__", "__file__"))


def _is_data_type(kind: type) -> bool:
    return not issubclass(kind, (type, Enum)) and kind.__module__ not in ("logging", "typing", "functools")


def _is_data(value: object) -> bool:
    """Whether this is neither a definition nor a module, nor something that a decorator made of a definition."""
    kind = type(value)
    if kind is FunctionType or kind is BuiltinFunctionType or is_module(value):
        return False
    return _is_data_type(kind) and kind.__module__ != "__future__" and "__wrapped__" not in members(value)


def _is_record(value: object) -> bool:
    """Whether an object's attributes are all that there is to it."""
    kind = type(value)
    return kind.__name__ == "SimpleNamespace" or (instances.is_ordinary(kind) and not hasattr(kind, "__slots__"))


def _rebound(module: ModuleType) -> frozenset[str]:
    """The globals that a module's functions assign."""
    return _stored_globals(module, id(vars(module).get("__spec__")))  # A reload gives it a new spec.


@lru_cache(maxsize=4096)
def _stored_globals(module: ModuleType, version: int) -> frozenset[str]:
    functions = user_modules.functions_of(module)
    codes = [code for function in functions for code in code_objects.nested(function.__code__)]
    if cpython_layout.stores_a_global.works():
        codes = list(filter(cpython_layout.stores_a_global, codes))
    steps = (step for code in codes for step in dis.get_instructions(code))
    return frozenset(step.argval for step in steps if step.opname == "STORE_GLOBAL")
