"""Gather the state of other modules for one snapshot, and know which objects belong to a module."""

from __future__ import annotations

import sys
from enum import Enum
from types import BuiltinFunctionType, FunctionType

from jupyter_spawnsafe.objects.contents import ATOMS, attributes, is_module
from jupyter_spawnsafe.runtime.library_state import bytecode, call_settings, logs
from jupyter_spawnsafe.runtime.library_state.assignments import REFILLABLE, Assignments, members
from jupyter_spawnsafe.runtime.library_state.package_state import PackageState
from jupyter_spawnsafe.runtime.library_state.reach import assigners
from jupyter_spawnsafe.runtime.pickling import changes
from jupyter_spawnsafe.runtime.pickling.reducers import instances
from jupyter_spawnsafe.runtime.process import main_namespace, user_modules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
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
        self.made_later: set[tuple[str, str]] = set()
        """Those of them that hold a definition which a call has made, where importing leaves nothing."""
        self.set_on_objects: frozenset[str] = frozenset()
        """The attributes that the user's code assigns, other than on `self`."""
        self.own_modules: dict[str, ModuleType] = {}
        """The user's, which a worker gets rebuilt."""
        self.unimportable: set[str] = set()
        """Their names. What they define goes by value."""
        self.attributes: set[str] = set()
        """Every name in the code of the notebook and of those modules."""
        self.read_in_functions: set[str] = set()
        self.left_to_import: list[str] = []
        self.changed_packages: set[str] = set()
        """Those in which the comparison has found a difference."""
        self.pickled_scan = b""
        self._covered: set[Place] = set()
        self._put_later: set[int] = set()  # The ids of the objects that calls have put into packages.
        self._searched: set[int] = set()  # The ids of the classes whose singletons have been noted.
        self._reached: dict[str, set[str]] = {}  # The answers of `_modules_reached`.

    def collect(self) -> None:
        own = self.own_modules = user_modules.own_modules()
        files = {name: file for name, module in own.items() if (file := user_modules.file_of(module))}
        scan, self.pickled_scan = bytecode.reader.scan_notebook(files)
        self.attributes = scan.attributes
        self.read_in_functions = scan.read_in_functions
        self.set_on_objects = frozenset(name for chain, name in scan.stores if chain not in bytecode.OWN_OBJECTS)
        own |= {
            name: sys.modules[name] for name in sorted(scan.modules | scan.strings) if user_modules.is_handmade(name)
        }
        self.unimportable = set(own)
        assignments = Assignments(scan)
        packages = PackageState(scan, list(own), assignments.values)
        self.changes += packages.changes
        self.left_to_import += packages.left_to_import
        self.changed_packages = packages.changed
        self.singletons |= packages.singletons
        self.made_later = packages.made_later
        self._put_later = packages.put_later
        self.assigned |= packages.replaced | packages.made_later
        self.changes += call_settings.read_all()
        self.changes += logs.read_all()
        for (module, path), value in assignments.values.items():
            self.assigned.add((module, ".".join(path)))
            self._covered.add((module, path))
            self._assign((module, path[:-1]), {path[-1]: value}, is_certain=True)
        for place, value in assignments.mentioned.items():
            self._add_mentioned(place, value)
        self.changes += assignments.other_changes
        self.changes = [change for change in self.changes if change.module not in own]

    def is_local(self, module: str) -> bool:
        return module in self.own_modules

    def _assign(self, owner: Place, values: dict[str, object], *, is_certain: bool = False) -> None:
        if values:
            self.changes.append(changes.assignment(*owner, values, is_certain=is_certain))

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
        is_record = not user_modules.holds_own_code(value) and _is_data(value) and _is_record(value)
        if is_record and name not in _rebound(sys.modules[module]):
            self.singletons.setdefault(id(value), place)
            self._assign(place, {key: item for key, item in members(value).items() if type(item) in ATOMS})

    def find_singletons(self, kind: type) -> None:
        """Note the instances of a class that its own package keeps as globals. A bare `object` may be anywhere."""
        if id(kind) in self._searched:
            return
        self._searched.add(id(kind))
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
                if kind is object or (key not in _rebound(module) and id(value) not in self._put_later):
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
        names = {*_packages_of(home), *self._modules_reached(home.partition(".")[0])}
        owners: list[tuple[Place, Any]] = [((home, path), kind)] if is_named else []
        owners += [((name, ()), sys.modules.get(name)) for name in sorted(names)]
        for (module, steps), owner in owners:
            for key, value in members(owner).items():
                if type(value) is not kind or (module, ".".join((*steps, key))) in self.assigned:
                    continue
                if id(value) in self._put_later or (not steps and key in _rebound(owner)):
                    continue
                if key.isupper() or not is_named or (instances.is_ordinary(kind) and not any(attributes(value))):
                    self.singletons.setdefault(id(value), (module, (*steps, key)))

    def _modules_reached(self, package: str) -> set[str]:
        """The modules of a package that the notebook holds, or may reach as its attributes."""
        if package not in self._reached:
            held = [value for value in list(main_namespace.current().values()) if is_module(value)]
            names = {str(user_modules.scope_of(module).get("__name__")) for module in held}
            names |= {f"{package}.{attribute}" for attribute in self.attributes} & sys.modules.keys()
            self._reached[package] = {name for name in names if name.partition(".")[0] == package}
        return self._reached[package]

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


def _rebound(module: ModuleType) -> Collection[str]:
    """The globals that a module's functions assign."""
    return assigners(str(user_modules.scope_of(module).get("__name__")))
