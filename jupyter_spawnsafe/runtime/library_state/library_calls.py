"""Follow the notebook's calls to the functions of installed packages that they run."""

from __future__ import annotations

import sys

from jupyter_spawnsafe.objects.contents import ATOMS, is_class, is_module
from jupyter_spawnsafe.runtime.library_state import call_settings
from jupyter_spawnsafe.runtime.library_state.calls import CallSite
from jupyter_spawnsafe.runtime.library_state.description import class_token, stored_attributes
from jupyter_spawnsafe.runtime.library_state.reach import (
    function_behind,
    is_native_callable,
    looks_like_a_setting,
    reach_of,
)
from jupyter_spawnsafe.runtime.process import unsent, user_modules
from jupyter_spawnsafe.runtime.process.main_namespace import ABSENT
from jupyter_spawnsafe.runtime.process.user_modules import scope_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.library_state.bytecode import Scan
    from jupyter_spawnsafe.runtime.library_state.reach import Reach
    from jupyter_spawnsafe.runtime.library_state.results import SetOnResult


class LibraryCall:
    def __init__(self, site: CallSite, module: str, name: str, target: Any) -> None:
        """The call is made on the global `name` of `module`, or on an attribute of that."""
        self.site = site
        self.module = module
        self.name = name
        self.package = module.partition(".")[0]
        self.target = target
        self.function = function_behind(target)
        self.is_native = is_native_callable(target)
        own_name = self.function.__name__ if self.function else site.chain[-1]
        names = [own_name, *site.chain[-2:]] if site.is_statement else [own_name, site.chain[-1]]  # `config.update()`
        self.is_setting = (site.is_statement or not is_class(target)) and any(map(looks_like_a_setting, names))
        home = str(self.function.__globals__.get("__name__")) if self.function else module
        self.is_carried = call_settings.is_carried(home, own_name) or call_settings.is_carried(module, name)
        self.is_made_by_the_parent = False

    @property
    def reach(self) -> Reach:
        return reach_of(self.function)

    @property
    def acts_on_its_package(self) -> bool:
        """Whether its result is thrown away although it is given only numbers and strings, which it cannot change."""
        scope = scope_of(sys.modules.get(self.site.module))
        return any(all(type(scope.get(name, ABSENT)) in ATOMS for name in names) for names in self.site.operands)

    @property
    def packages(self) -> set[str]:
        """Those that it may change."""
        return {self.package, *(module.partition(".")[0] for module in self.reach.places)}


def find(scan: Scan) -> list[LibraryCall]:
    """The calls on a package's modules, classes and global objects. Those on the user's own objects are left out."""
    imports = _imports_by_name(scan)
    by_the_parent = set(scan.calls.made_by_the_parent())
    found = []
    for site in scan.calls.all():
        call = _resolve(site, imports.get(site.chain[0], []))
        if call is not None:
            call.is_made_by_the_parent = site in by_the_parent
            found.append(call)
    return found


def set_on_results(scan: Scan) -> list[tuple[LibraryCall, SetOnResult]]:
    """What the code sets on the results of calls into packages, each with that call."""
    by_function = scan.calls.results.by_function
    if not by_function:
        return []
    imports = _imports_by_name(scan)
    by_the_parent = set(scan.calls.run_by_the_parent())
    found = []
    for function, settings in by_function.items():
        for setting in settings.values():
            site = CallSite(setting.module, setting.getter, setting.where, is_statement=False)
            call = _resolve(site, imports.get(setting.getter[0], []))
            if call is not None:
                call.is_made_by_the_parent = function in by_the_parent
                found.append((call, setting))
    return found


def _imports_by_name(scan: Scan) -> dict[str, list[tuple[str, str]]]:
    imports: dict[str, list[tuple[str, str]]] = {}
    for name, module, attribute in sorted(scan.imports):
        imports.setdefault(name, []).append((module, attribute))
    return imports


def _resolve(site: CallSite, imports: list[tuple[str, str]]) -> LibraryCall | None:
    first, *steps = site.chain
    value = scope_of(sys.modules.get(site.module)).get(first, ABSENT)
    place = None
    for module, attribute in imports:
        imported = sys.modules.get(module if attribute else module.partition(".")[0], ABSENT)
        if attribute:
            imported = scope_of(imported).get(attribute, ABSENT)
        if value is ABSENT or value is imported:  # The first may have been imported inside a function.
            value = imported
            place = (module, attribute) if attribute else None
    place = _place_of(value) or place
    for step in steps:
        if value is ABSENT or unsent.is_unsent(value) or not (place or is_module(value)):
            return None
        if is_module(value):
            place = (str(scope_of(value).get("__name__")), step)
        value = _attribute(value, step)
        place = (_place_of(value) if is_class(value) else None) or place
    if value is ABSENT or place is None or unsent.is_unsent(value) or not user_modules.is_installed(place[0]):
        return None
    return LibraryCall(site, *place, value)


def _place_of(value: Any) -> tuple[str, str] | None:
    """Where a definition is a global, or an instance that its class's module keeps."""
    if value is ABSENT or is_module(value) or unsent.is_unsent(value):
        return None
    function = function_behind(value)
    if function is not None:
        module = str(function.__globals__.get("__name__"))
    else:
        module, _ = class_token(value if is_class(value) else type(value))
    if module == "builtins" or not user_modules.is_installed(module):
        return None
    scope = scope_of(sys.modules.get(module))
    return next(((module, name) for name, other in list(scope.items()) if other is value), None)


def _attribute(owner: Any, name: str) -> Any:
    """An attribute as it is stored, in the object or in its class. No property or lazy import runs."""
    classes = (*owner.__mro__, *type(owner).__mro__) if is_class(owner) else type(owner).__mro__
    for holder in (owner, *classes):
        stored = stored_attributes(holder) or {}
        if name in stored:
            return stored[name]
    return ABSENT
