"""Choose what to compare with a fresh import.

A package that the notebook imports is compared whole, and so are those that it builds on. The standard library and the
packages that are slow to import hold thousands of caches. Of those, only what a setting call names is compared.
"""

from __future__ import annotations

import sys
from functools import lru_cache
from types import FunctionType

from jupyter_spawnsafe.objects.contents import ATOMS, is_class, is_module
from jupyter_spawnsafe.objects.ownership import HOST_PACKAGES
from jupyter_spawnsafe.runtime.library_state import call_settings
from jupyter_spawnsafe.runtime.library_state.description import class_token
from jupyter_spawnsafe.runtime.library_state.fresh_import import Subject
from jupyter_spawnsafe.runtime.process import tables, user_modules
from jupyter_spawnsafe.runtime.process.user_modules import scope_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from jupyter_spawnsafe.runtime.library_state.library_calls import LibraryCall

_MOST_MODULES = 400


def is_standard(package: str) -> bool:
    return package in sys.stdlib_module_names


class Packages:
    """The packages that this process has imported."""

    def __init__(self) -> None:
        self.modules: dict[str, list[str]] = {}
        """Those of each package. Both are in the order in which their imports ended."""
        names = [name for name in list(sys.modules) if type(name) is str]
        for name in names:
            self.modules.setdefault(name.partition(".")[0], []).append(name)
        self._order = {name: position for position, name in enumerate(names)}
        self._slow = tables.preloaded | {setting.module for setting in tables.settings}

    def may_be_compared(self, package: str) -> bool:
        if package in HOST_PACKAGES or package in tables.packages or call_settings.is_carried(package, "*"):
            return False
        return any(map(user_modules.is_installed, self.modules.get(package, ())))

    def is_unknown(self, package: str) -> bool:
        """Whether neither our rows for the standard library nor an adapter's speak for it."""
        return not is_standard(package) and package not in self._slow and self.may_be_compared(package)

    def is_small(self, package: str) -> bool:
        """Whether it is compared whole."""
        return len(self.modules.get(package, ())) <= _MOST_MODULES and self.is_unknown(package)

    def dependencies(self, package: str) -> set[str]:
        """The other packages, outside the standard library, that its modules hold parts of."""
        named = {other for name in self.modules[package] for other in packages_named_by(name)}
        return {other for other in named - {package} if not is_standard(other) and self.may_be_compared(other)}

    def subjects(self, imported: Iterable[str], calls: list[LibraryCall]) -> list[Subject]:
        """What to compare, for a notebook that imports these modules and makes these calls."""
        found: dict[str, Subject] = {}
        used = {name.partition(".")[0] for name in imported} | {call.package for call in calls}
        used = set(filter(self.is_small, used))
        for call in calls:
            if call.package in used and (call.is_setting or call.site.is_statement):
                used |= set(filter(self.is_small, call.packages))
        for package in used:
            subject = self._add_whole(found, package)
            subject.dependencies = self.dependencies(package)
            for other in subject.dependencies:
                if self.is_small(other):
                    self._add_whole(found, other)
                else:  # Only to see whether the import of `package` adds to its public classes.
                    classes = [
                        name for name, value in list(scope_of(sys.modules.get(other)).items()) if is_class(value)
                    ]
                    self._add_names(found, other, classes)
        for call in calls:
            if call.package in found:
                found[call.package].calls.add(".".join(call.site.chain))
            for module, names in self.named_by(call).items():
                self._add_names(found, module, names)
        return sorted(found.values(), key=lambda subject: self._order.get(subject.package, 0))

    def named_by(self, call: LibraryCall) -> dict[str, set[str]]:
        """By module, the globals that a call may have set in packages that are not compared whole."""
        if call.is_carried or not self.may_be_compared(call.package):
            return {}
        if self.is_small(call.package):
            if call.is_setting and call.site.is_statement:
                choose = _holders_among
            elif (call.is_setting or call.site.is_statement) and call.reach.sets_attributes:
                choose = _classes_among
            else:
                return {}
            places = {module: choose(module, names) for module, names in call.reach.places.items()}
        elif call.is_native:
            if not (call.is_setting and is_standard(call.package)):
                return {}
            scope = scope_of(sys.modules.get(call.module))
            places = {call.module: {name for name, value in list(scope.items()) if type(value) in (dict, list)}}
        elif call.is_setting or call.reach.writes:
            places = {name: set(names) for name, names in call.reach.places.items() if _is_in(name, call.package)}
            places.setdefault(call.module, set()).add(call.name)
        else:
            return {}
        return {module: names for module, names in places.items() if names and self._is_compared_by_name(module)}

    def _is_compared_by_name(self, module: str) -> bool:
        package = module.partition(".")[0]
        return module in sys.modules and self.may_be_compared(package) and not self.is_small(package)

    def _add_whole(self, found: dict[str, Subject], package: str) -> Subject:
        if package not in found:
            found[package] = Subject(package)
            found[package].is_whole = True
            found[package].request = dict.fromkeys(filter(_is_importable, self.modules[package]))
        return found[package]

    def _add_names(self, found: dict[str, Subject], module: str, names: Iterable[str]) -> None:
        package = module.partition(".")[0]
        request = found.setdefault(package, Subject(package)).request
        request[module] = sorted({*(request.get(module) or ()), *names})


def _is_in(module: str, package: str) -> bool:
    return module.partition(".")[0] == package


def _classes_among(module: str, names: set[str]) -> set[str]:
    if is_standard(module.partition(".")[0]):
        return set()
    scope = scope_of(sys.modules.get(module))
    return {name for name in names if is_class(scope.get(name))}


def _holders_among(module: str, names: set[str]) -> set[str]:
    """The globals that can hold state: classes, containers and instances, each with its class."""
    if is_standard(module.partition(".")[0]):
        return set()
    scope = scope_of(sys.modules.get(module))
    data = {name for name in names if type(scope.get(name)) not in ATOMS and not callable(scope[name])}
    return data | _classes_among(module, names | {type(scope[name]).__name__ for name in data})


def _is_importable(name: str) -> bool:
    """Whether this is a module of its own, and not a program or another name of one."""
    is_a_program = name.endswith(".__main__")
    return (
        scope_of(sys.modules.get(name)).get("__name__") == name and not is_a_program and user_modules.is_installed(name)
    )


def packages_named_by(module: str) -> frozenset[str]:
    """The packages of the modules, classes and functions among a module's globals."""
    return _packages_named_by(module, len(scope_of(sys.modules.get(module))))


@lru_cache(maxsize=8192)
def _packages_named_by(module: str, version: int) -> frozenset[str]:
    found = set()
    for value in list(scope_of(sys.modules.get(module)).values()):
        if is_module(value):
            found.add(str(scope_of(value).get("__name__")))
        elif is_class(value):
            found.add(class_token(value)[0])
        elif type(value) is FunctionType:
            found.add(str(value.__module__))
    return frozenset(name.partition(".")[0] for name in found)
