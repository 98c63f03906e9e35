"""Gather the state of libraries for one snapshot, and know which objects belong to a library."""

from __future__ import annotations

import dis
import sys
from enum import Enum
from functools import lru_cache
from types import FunctionType

from jupyter_spawnsafe.runtime import codes, namespace
from jupyter_spawnsafe.runtime.reducers import instances
from jupyter_spawnsafe.runtime.state import logs, originals, origins, scan, settings
from jupyter_spawnsafe.runtime.state.assignments import ATOMS, CONTAINERS, Assignments, is_notebook_s, members

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from jupyter_spawnsafe.runtime.state.assignments import Place
    from jupyter_spawnsafe.runtime.state.originals import Change


class Libraries:
    def __init__(self, *, search: bool = True) -> None:
        self.changes: list[Change] = []
        self.anchors: dict[int, Place] = {}
        """Objects that a worker's own import makes too, such as `random`'s generator. A copy would be another."""
        self.assigned: set[tuple[str, str]] = set()
        """Names under which the library no longer has what importing it gives."""
        self.detached: set[str] = set()
        """Modules that a worker cannot import as they are here."""
        self.locations: dict[str, str] = {}
        self.attributes: set[str] = set()
        self.packed_scan = b""
        self._places: set[Place] = set()
        if search:
            self._search()

    def _search(self) -> None:
        local = origins.local_modules()
        self.locations = {name: str(module.__file__) for name, module in local.items()}
        found, self.packed_scan = scan.notebook(self.locations)
        self.attributes = found.attributes
        self.detached = {name for name, module in local.items() if "." not in name and origins.is_stale(module)}
        self.detached |= {name for name in found.modules | found.strings if _is_handmade(name)}
        self.changes += [originals.installation(name, sys.modules[name]) for name in sorted(self.detached)]
        self.changes += settings.changes()
        self.changes += logs.changes()
        assignments = Assignments(found)
        for (module, path), value in assignments.values.items():
            self.assigned.add((module, ".".join(path)))
            self._places.add((module, path))
            self.changes.append(originals.assignment(module, path[:-1], {path[-1]: value}, certain=True))
        for name in sorted(local.keys() - self.detached):
            self._add_module(name, local[name])
        for place, value in assignments.mentioned.items():
            self._add_mentioned(place, value)
        self.changes = [change for change in self.changes + assignments.others if change.module not in self.detached]

    def is_local(self, module: str) -> bool:
        return module in self.locations

    def _add_module(self, name: str, module: ModuleType) -> None:
        """All the data of one of the user's own modules, since any call may have changed it."""
        rebound = _rebound(module)
        self._add_members((name, ()), module, rebound)
        for key, value in members(module).items():
            if namespace.is_class(value) and value.__module__ == name and not issubclass(value, Enum):
                self._add_members((name, (key,)), value, frozenset())

    def _add_members(self, owner_place: Place, owner: object, rebound: frozenset[str]) -> None:
        module, path = owner_place
        atoms = {}
        for key, value in members(owner).items():
            place, kind = (module, (*path, key)), type(value)
            if type(key) is not str or key.startswith("__") or place in self._places:
                continue
            if kind in ATOMS:
                atoms[key] = value
            elif kind in CONTAINERS:
                self.changes.append(originals.content(*place, value))
            elif key in rebound or is_notebook_s(value):
                self.changes.append(originals.assignment(module, path, {key: value}, certain=is_notebook_s(value)))
            elif path or not _is_data(value):
                continue
            elif _is_record(value):
                self.anchors.setdefault(id(value), place)
                if attributes := members(value):
                    self.changes.append(originals.assignment(*place, attributes, certain=False))
            else:
                self.changes.append(originals.assignment(module, path, {key: value}, certain=False))
            self._places.add(place)
        if atoms:
            self.changes.append(originals.assignment(module, path, atoms, certain=False))

    def _add_mentioned(self, place: Place, value: Any) -> None:
        """Something in an installed package that the notebook names, and so may have changed in place."""
        if place in self._places or not place[1] or place[0] in self.detached:
            return
        if type(value) in CONTAINERS:
            self.changes.append(originals.content(*place, value))
            return
        module, (name, *deeper) = place
        if type(value) in ATOMS and not deeper and not name.startswith("_"):
            self.changes.append(originals.assignment(module, (), {name: value}, certain=False))
        if deeper or type(value) in ATOMS or is_notebook_s(value) or not (_is_data(value) and _is_record(value)):
            return
        if name not in _rebound(sys.modules[module]):
            self.anchors.setdefault(id(value), place)
            if atoms := {key: item for key, item in members(value).items() if type(item) in ATOMS}:
                self.changes.append(originals.assignment(*place, atoms, certain=False))

    def find_singletons(self, kind: type) -> None:
        """Anchor the instances of a class that its own package keeps as globals."""
        home = kind.__module__
        if kind is object:
            homes = [name for name in list(sys.modules) if origins.is_installed(name)]
        elif type(home) is str and home != "builtins" and origins.is_installed(home) and _is_data_type(kind):
            homes = [home]
        else:
            return
        for name in homes:
            module = sys.modules[name]
            for key in [key for key, value in members(module).items() if type(value) is kind and key != "_"]:
                if (name, key) not in self.assigned and (kind is object or key not in _rebound(module)):
                    self.anchors.setdefault(id(vars(module)[key]), (name, (key,)))

    def alias(self, module: str, definition: object) -> Place | None:
        """Where an installed module keeps a definition under another name than its own."""
        if not origins.is_installed(module):
            return None
        for key, value in list(vars(sys.modules[module]).items()):
            if value is definition and (module, key) not in self.assigned:
                return None if key in _rebound(sys.modules[module]) else (module, (key,))
        return None


def _is_handmade(name: str) -> bool:
    """Whether someone made this module with `ModuleType` and put it in `sys.modules`."""
    module = sys.modules.get(name)
    if not namespace.is_module(module) or "." in name or name.startswith("_"):
        return False
    return all(members(module).get(key) is None for key in ("__spec__", "__file__"))


def _is_data_type(kind: type) -> bool:
    return not issubclass(kind, (type, Enum)) and kind.__module__ not in ("logging", "typing", "functools")


def _is_data(value: object) -> bool:
    """Neither a definition nor a module, and not something that a decorator made of a definition."""
    kind = type(value)
    if kind is FunctionType or namespace.is_module(value) or kind.__name__ == "builtin_function_or_method":
        return False
    return _is_data_type(kind) and kind.__module__ != "__future__" and "__wrapped__" not in members(value)


def _is_record(value: object) -> bool:
    """Whether its attributes are all that there is to it."""
    kind = type(value)
    return kind.__name__ == "SimpleNamespace" or (instances.is_ordinary(kind) and not hasattr(kind, "__slots__"))


def _rebound(module: ModuleType) -> frozenset[str]:
    """The globals that a module's functions assign."""
    return _stored_globals(module, id(vars(module).get("__spec__")))  # A reload gives it a new spec.


@lru_cache(maxsize=4096)
def _stored_globals(module: ModuleType, version: int) -> frozenset[str]:
    found = [code for function in origins.functions_of(module) for code in codes.nested(function.__code__)]
    storing = [code for code in found if dis.opmap["STORE_GLOBAL"] in code.co_code[::2]]
    return frozenset(
        step.argval for code in storing for step in dis.get_instructions(code) if step.opname == "STORE_GLOBAL"
    )
