"""Find what the notebook has assigned on imported modules, their classes and their objects."""

from __future__ import annotations

import builtins
import sys
from abc import ABCMeta
from collections import Counter, OrderedDict, defaultdict, deque
from types import BuiltinFunctionType, FunctionType, ModuleType

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import ATOMS, instance_dict, is_class, is_module
from jupyter_spawnsafe.objects.ownership import FRONT_END_PACKAGES, is_front_end_object
from jupyter_spawnsafe.runtime.errors import describe, warn
from jupyter_spawnsafe.runtime.library_state.bytecode import LOCAL, OWN_OBJECTS
from jupyter_spawnsafe.runtime.pickling import changes
from jupyter_spawnsafe.runtime.process import main_namespace, tables, unsent
from jupyter_spawnsafe.runtime.process.main_namespace import ABSENT
from jupyter_spawnsafe.runtime.process.user_modules import holds_own_code, is_own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from jupyter_spawnsafe.runtime.library_state.bytecode import Scan
    from jupyter_spawnsafe.runtime.library_state.results import Chain
    from jupyter_spawnsafe.runtime.pickling.changes import Change, Place

REFILLABLE = (dict, list, set, OrderedDict, defaultdict, Counter, deque)
"""The containers that a worker can empty and fill again in place."""

_BY_STRING = {"setattr", "patch", "vars", "__dict__"}  # With these, a string in the code may be an attribute's name.
# These are sent in other ways, or are the worker's own business.
_LEFT_ALONE = ("sys.std", "sys.path", "sys.argv", "sys.modules", "sys.meta_path", "sys.last_", "os.environ")
_PACKAGES_LEFT_ALONE = ("jupyter_spawnsafe", "__main__", *FRONT_END_PACKAGES)
_LARGEST_REGISTRY = 1000
_HOLD_NO_CODE = frozenset(map(id, (*ATOMS, BuiltinFunctionType, ModuleType)))  # By id: a class may be unhashable.


def place_of(value: Any) -> Place | None:
    """The place of a module, or of a class or a function that is not the user's."""
    if is_module(value):
        name = vars(value).get("__name__")
        if type(name) is str and sys.modules.get(name) is value:
            return name, ()
    elif (is_class(value) or type(value) is FunctionType) and not holds_own_code(value):
        module, qualname = value.__module__, value.__qualname__
        if main_namespace.find(module, qualname) is value:
            return module, tuple(qualname.split("."))
    return None


def inside(place: Place, name: str) -> Place:
    """The place of an attribute of what is at this place."""
    module, path = place
    return module, (*path, name)


def members(owner: object) -> dict[str, Any]:
    """A copy of the attributes that can be read without running code, such as a lazy import."""
    return dict(_stored(owner))


def _stored(owner: object) -> Mapping[str, Any]:
    if is_class(owner):
        return vars(owner)
    if unsent.is_unsent(owner):
        return {}
    return instance_dict(owner) or {}


class Assignments:
    """Follows the names in a scan to the live objects that they lead to."""

    def __init__(self, scan: Scan) -> None:
        self.mentioned: dict[Place, Any] = {("builtins", ()): builtins}
        """What the notebook names in other modules, and so may have changed in place."""
        self.values: dict[Place, Any] = {}
        """What it has assigned."""
        self.other_changes: list[Change] = []
        self._scan = scan
        self._imported: dict[str, list[tuple[Place, Any]]] = {}
        self._ownerless: set[str] = set()  # Attributes that are assigned on something that we cannot name.
        self._follow_imports()
        self._follow_chains()
        self._follow_stores()
        self._follow_strings()
        self._follow_deletions()
        for place, owner in list(self.mentioned.items()):
            self._search(place, owner)

    def _follow_imports(self) -> None:
        for name, module_name, attribute in sorted(self._scan.imports):
            module = sys.modules.get(module_name if attribute else module_name.partition(".")[0])
            if not is_module(module):
                continue
            value = _stored(module).get(attribute, module)
            place = place_of(value)
            if place is None and value is not module:
                place = (module_name, (attribute,))
            if place is not None:
                self._imported.setdefault(name, []).append((place, value))
                self._mention(place, value)
        for value in list(main_namespace.current().values()):
            place = place_of(value)
            if place is not None:
                self._mention(place, value)

    def _mention(self, place: Place, value: object) -> None:
        if _may_be_sent(place):
            self.mentioned[place] = value

    def _bindings(self, name: str) -> list[tuple[Place, Any]]:
        """All that a name has been bound to in other modules, by imports or now."""
        found = list(self._imported.get(name.removeprefix(LOCAL), []))
        value = main_namespace.current().get(name)
        place = place_of(value)
        if place is not None:
            found.append((place, value))
        return found

    def _follow_chains(self) -> None:
        for first, *steps in self._scan.chains:
            if not steps:
                continue
            for place, value in self._bindings(first):
                for step in steps:
                    value = _stored(value).get(step, ABSENT)
                    if value is ABSENT or step.startswith("__"):
                        break
                    place = place_of(value) or inside(place, step)
                    self._mention(place, value)

    def _owners(self, chain: Chain, name: str) -> list[tuple[Place, Any]]:
        """The objects in other modules that a chain may mean, where the code sets or deletes `name` on it."""
        if not chain:
            return []
        first, *steps = chain
        owners = []
        for place, value in self._bindings(first):
            try:
                for step in steps:
                    value = getattr(value, step)
                    place = place_of(value) or inside(place, step)
            except AttributeError:  # So the statement has not run on this binding.
                continue
            except Exception as error:
                if _may_be_sent(place):
                    _warn_of_unreadable(".".join((*chain, name)).removeprefix(LOCAL), error)
                continue
            if not (is_class(value) and holds_own_code(value)):
                owners.append((place, value))
        return owners

    def _follow_stores(self) -> None:
        for chain, name in sorted(self._scan.stores):
            owners = self._owners(chain, name)
            is_own_attribute = chain[:1] in OWN_OBJECTS
            if not owners and not is_own_attribute:
                self._ownerless.add(name)
            for place, owner in owners:
                self._note_assignment(place, owner, name)

    def _follow_strings(self) -> None:
        """Find assignments by `setattr(owner, "name", ...)` and `mock.patch("module.name")`."""
        if self._scan.attributes & _BY_STRING:
            self._ownerless |= self._scan.strings
        if "patch" not in self._scan.attributes:
            return
        for text in sorted(self._scan.strings):
            module_name, _, name = text.rpartition(".")
            module = sys.modules.get(module_name)
            if is_module(module) and name in vars(module):
                self._note_assignment((module_name, ()), module, name)

    def _follow_deletions(self) -> None:
        for chain, name in sorted(self._scan.deletions):
            for place, owner in self._owners(chain, name):
                if name not in _stored(owner) and _may_be_sent(inside(place, name)):
                    self.other_changes.append(changes.deletion(*place, name))

    def _note_assignment(self, place: Place, owner: object, name: str) -> None:
        target = inside(place, name)
        if not _may_be_sent(target):
            return
        try:
            value = _assigned_value(owner, name)
        except Exception as error:
            _warn_of_unreadable(changes.label_of(*target), error)
            return
        if value is not ABSENT and not is_front_end_object(value):
            self.values[target] = value

    def _search(self, place: Place, owner: Any) -> None:
        """Look in something that the notebook mentions for signs of an assignment that the code does not spell out."""
        if type(owner) in ATOMS or type(owner) in REFILLABLE or holds_own_code(owner):
            return
        for name, value in members(owner).items():
            if id(type(value)) in _HOLD_NO_CODE and name not in self._ownerless:  # Most of what a module has.
                continue
            if type(name) is not str or name == "_":
                continue
            if holds_own_code(value) or (name in self._ownerless and _could_be_assigned(name, value)):
                self._note_assignment(place, owner, name)
            elif type(value) in REFILLABLE and not name.startswith("__") and _registers_notebook_code(value):
                self._mention(inside(place, name), value)
        if isinstance(owner, ABCMeta):
            subclasses = filter(holds_own_code, private.virtual_subclasses(owner))
            self.other_changes += [changes.registration(*place, cls) for cls in subclasses]
        elif type(owner) is FunctionType and hasattr(owner, "dispatch") and hasattr(owner, "registry"):
            for cls, function in owner.registry.items():
                if holds_own_code(cls) or holds_own_code(function):
                    self.other_changes.append(changes.registration(*place, cls, function))


def _assigned_value(owner: object, name: str) -> Any:
    """The value of an attribute, or ABSENT if it has not been set. It raises if that cannot be told."""
    if is_class(owner):
        return vars(owner).get(name, ABSENT)
    try:
        return getattr(owner, name)
    except AttributeError:
        descriptor = getattr(type(owner), name, None)
        if isinstance(descriptor, property) and descriptor.fget is None:
            raise
        return ABSENT
    except KeyError:  # From an attribute dictionary whose `__getattr__` is its `__getitem__`.
        return ABSENT


def _warn_of_unreadable(label: str, error: Exception) -> None:
    warn(f"workers will not see what the notebook assigns to {label}, which cannot be read back ({describe(error)})")


def _could_be_assigned(name: str, value: Any) -> bool:
    """Whether a value looks like one that a user sets: a constant, a mock, or a function under another's name."""
    is_mock = str(type(value).__module__) == "unittest.mock"
    is_renamed = type(value) in (FunctionType, BuiltinFunctionType) and value.__name__ != name
    return not name.startswith("__") and (type(value) in (*ATOMS, tuple) or is_mock or is_renamed)


def _registers_notebook_code(container: Any) -> bool:
    if len(container) > _LARGEST_REGISTRY:
        return False
    items = list(container)
    if isinstance(container, dict):
        items += container.values()
    return any(holds_own_code(item) for item in items if id(type(item)) not in _HOLD_NO_CODE)


def _may_be_sent(place: Place) -> bool:
    package = place[0].partition(".")[0]
    if package in _PACKAGES_LEFT_ALONE or package in tables.packages or is_own(place[0]):
        return False
    return not changes.label_of(*place).startswith(_LEFT_ALONE)
