"""Find what the notebook has assigned on imported modules, their classes and their objects."""

from __future__ import annotations

import builtins
import sys
from abc import ABCMeta
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from functools import partial, partialmethod
from types import BuiltinFunctionType, FunctionType, MethodType

from jupyter_spawnsafe.runtime import internals, namespace, unsent
from jupyter_spawnsafe.runtime.reducers import instances
from jupyter_spawnsafe.runtime.state import originals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.state.originals import Change
    from jupyter_spawnsafe.runtime.state.scan import Scan

    Place = tuple[str, tuple[str, ...]]

ATOMS = (type(None), bool, int, float, complex, str, bytes)
CONTAINERS = (dict, list, set, OrderedDict, defaultdict, Counter, deque)
_BY_STRING = {"setattr", "patch", "vars", "__dict__"}  # With these, a string in the code may be an attribute's name.
# These are sent in other ways, or are the worker's own business.
_LEFT_ALONE = ("sys.std", "sys.path", "sys.argv", "sys.modules", "sys.meta_path", "sys.last_", "os.environ")
_PRIVATE_PACKAGES = ("multiprocessing", "multiprocess", "jupyter_spawnsafe", "__main__", "IPython", "ipykernel")
_LARGEST_REGISTRY = 1000


def is_notebook_s(value: Any) -> bool:
    """Whether this is a definition of the notebook, or wraps or is an instance of one."""
    kind = type(value)
    if kind in ATOMS or unsent.is_unsent(value):
        return False
    if kind is FunctionType:
        return value.__globals__ is namespace.current() or value.__module__ == "__main__"
    if kind in (classmethod, staticmethod, MethodType):
        return is_notebook_s(value.__func__)
    if kind in (partial, partialmethod, property):
        return is_notebook_s(value.fget if kind is property else value.func)
    module = vars(value if namespace.is_class(value) else kind).get("__module__")
    return type(module) is str and module == "__main__"


def place_of(value: Any) -> Place | None:
    """The place of a library's module, class or function."""
    if namespace.is_module(value):
        name = vars(value).get("__name__")
        return (name, ()) if type(name) is str and sys.modules.get(name) is value else None
    if (namespace.is_class(value) or type(value) is FunctionType) and not is_notebook_s(value):
        module, qualname = value.__module__, value.__qualname__
        return (module, tuple(qualname.split("."))) if namespace.find(module, qualname) is value else None
    return None


def members(owner: object) -> dict[str, Any]:
    if namespace.is_class(owner):
        return dict(vars(owner))
    return {} if unsent.is_unsent(owner) else dict(instances.attributes(owner) or {})


class Assignments:
    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self._imported: dict[str, list[tuple[Place, Any]]] = {}
        self.mentioned: dict[Place, Any] = {("builtins", ()): builtins}
        self.values: dict[Place, Any] = {}
        self.others: list[Change] = []
        self._loose: set[str] = set()  # Attributes that are assigned on something that we cannot name.
        self._follow_imports()
        self._follow_chains()
        self._follow_stores()
        for place, owner in list(self.mentioned.items()):
            self._search(place, owner)

    def _follow_imports(self) -> None:
        for name, module_name, attribute in sorted(self._scan.imports):
            module = sys.modules.get(module_name if attribute else module_name.partition(".")[0])
            if namespace.is_module(module):
                value = vars(module).get(attribute, module)
                place = place_of(value) or (None if value is module else (module_name, (attribute,)))
                if place is not None:
                    self._imported.setdefault(name, []).append((place, value))
                    self._mention(place, value)
        for value in list(namespace.current().values()):
            if place := place_of(value):
                self._mention(place, value)

    def _mention(self, place: Place, value: object) -> None:
        if _is_ours_to_send(place):
            self.mentioned[place] = value

    def _starts(self, name: str) -> list[tuple[Place, Any]]:
        """All that a name has been bound to, by imports or now."""
        value = namespace.current().get(name)
        return [
            *self._imported.get(name.removeprefix("."), []),
            *([(place, value)] if (place := place_of(value)) else []),
        ]

    def _follow_chains(self) -> None:
        for first, *steps in self._scan.chains:
            for place, value in self._starts(first) if steps else ():
                for step in steps:
                    value = _member(value, step)
                    if value is namespace.ABSENT or step.startswith("__"):
                        break
                    place = place_of(value) or (place[0], (*place[1], step))
                    self._mention(place, value)

    def _owners(self, chain: tuple[str, ...]) -> list[tuple[Place, Any]]:
        owners = []
        for place, value in self._starts(chain[0]) if chain else ():
            with suppress(Exception):
                for step in chain[1:]:
                    value = getattr(value, step)
                    place = place_of(value) or (place[0], (*place[1], step))
                if not (namespace.is_class(value) and is_notebook_s(value)):
                    owners.append((place, value))
        return owners

    def _follow_stores(self) -> None:
        scan = self._scan
        for chain, name in sorted(scan.stores):
            owners = self._owners(chain)
            if not owners and chain[:1] not in ((".self",), (".cls",)):
                self._loose.add(name)
            for place, owner in owners:
                self._assigned(place, owner, name)
        if scan.attributes & _BY_STRING:
            self._loose |= scan.strings
        for text in sorted(scan.strings) if "patch" in scan.attributes else ():
            module, _, name = text.rpartition(".")
            if namespace.is_module(sys.modules.get(module)) and name in vars(sys.modules[module]):
                self._assigned((module, ()), sys.modules[module], name)
        for chain, name in sorted(scan.deletions):
            for place, owner in self._owners(chain):
                if name not in members(owner) and _is_ours_to_send((place[0], (*place[1], name))):
                    self.others.append(originals.deletion(*place, name))

    def _assigned(self, place: Place, owner: object, name: str) -> None:
        target = (place[0], (*place[1], name))
        if _is_ours_to_send(target):
            with suppress(Exception):
                value = vars(owner)[name] if namespace.is_class(owner) else getattr(owner, name)
                if not _is_the_front_end_s(value):
                    self.values[target] = value

    def _search(self, place: Place, owner: Any) -> None:
        """Look in something that the notebook mentions for signs of an assignment that the code does not spell out."""
        if type(owner) in ATOMS or type(owner) in CONTAINERS or is_notebook_s(owner):
            return
        for name, value in members(owner).items():
            if type(name) is not str or name == "_":
                continue
            if is_notebook_s(value) or (name in self._loose and _could_be_assigned(name, value)):
                self._assigned(place, owner, name)
            elif type(value) in CONTAINERS and not name.startswith("__") and _holds_notebook_code(value):
                self._mention((place[0], (*place[1], name)), value)
        if isinstance(owner, ABCMeta):
            subclasses = filter(is_notebook_s, internals.virtual_subclasses(owner))
            self.others += [originals.registration(*place, cls) for cls in subclasses]
        elif type(owner) is FunctionType and hasattr(owner, "dispatch") and hasattr(owner, "registry"):
            pairs = [pair for pair in owner.registry.items() if any(map(is_notebook_s, pair))]
            self.others += [originals.registration(*place, *pair) for pair in pairs]


def _member(owner: object, name: str) -> Any:
    """An attribute that can be read without running code, such as a lazy import."""
    if namespace.is_class(owner):
        return vars(owner).get(name, namespace.ABSENT)
    found = None if unsent.is_unsent(owner) else instances.attributes(owner)
    return (found or {}).get(name, namespace.ABSENT)


def _could_be_assigned(name: str, value: Any) -> bool:
    mock = str(type(value).__module__) == "unittest.mock"
    renamed = type(value) in (FunctionType, BuiltinFunctionType) and value.__name__ != name
    return not name.startswith("__") and (type(value) in (*ATOMS, tuple) or mock or renamed)


def _holds_notebook_code(container: Any) -> bool:
    if len(container) > _LARGEST_REGISTRY:
        return False
    return any(map(is_notebook_s, [*container, *(container.values() if isinstance(container, dict) else ())]))


def _is_ours_to_send(place: Place) -> bool:
    module, path = place
    return module.partition(".")[0] not in _PRIVATE_PACKAGES and not ".".join((module, *path)).startswith(_LEFT_ALONE)


def _is_the_front_end_s(value: object) -> bool:
    owner = value.__self__ if type(value) is MethodType else value
    return str(type(owner).__module__).partition(".")[0] in ("IPython", "ipykernel")
