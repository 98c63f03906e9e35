"""Changes to other modules, and how a worker repeats them. A place is a module's name and a path of attributes."""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import import_module

from jupyter_spawnsafe.runtime.process.state import worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Path = tuple[str, ...]
    Place = tuple[str, Path]

_ABSENT = object()


class Change:
    """A call that a worker makes once it has imported `module`."""

    def __init__(self, module: str, label: str, *call: Any, value: object = None, is_certain: bool = True) -> None:
        self.module = module
        self.label = label
        """What a warning calls it."""
        self.call = call
        """The function, and then its arguments."""
        self.value = value
        """What the label stands for, from which the path to an unsendable part starts."""
        self.is_certain = is_certain
        """Whether the notebook is known to have made it. Otherwise the module's own import may have."""
        self.made_by = ""
        """The notebook's calls that may have made it, which a warning names if it cannot be sent."""
        self.goes_with: list[Change] = []
        """It is sent only if all of these are."""
        self.is_aliased: list[bool] = []
        """Whether something else in the snapshot holds the value. A list, because that is known after `call` is."""


def original(module: str, path: Path) -> Any:
    """What importing the module put in this place, whatever has been put there since."""
    if (module, path) in worker.originals:
        return worker.originals[module, path]
    return _current(module, path)


def _current(module: str, path: Path) -> Any:
    found: Any = import_module(module)
    for step in path:
        found = getattr(found, step) if type(step) is str else found[step[-1]]  # A comparison's step may be a key.
    return found


def label_of(module: str, path: Path) -> str:
    return ".".join((module, *path))


def assignment(module: str, path: Path, values: dict[str, object], *, is_certain: bool) -> Change:
    """Set attributes of the object at a place."""
    label = label_of(module, path)
    value: object = values
    if len(values) == 1:
        ((name, value),) = values.items()
        label = f"{label}.{name}"
    return Change(module, label, _assign, module, path, values, value=value, is_certain=is_certain)


def _assign(module: str, path: Path, values: dict[str, object]) -> None:
    owner = _current(module, path)
    for name, value in values.items():
        before = getattr(owner, "__dict__", {}).get(name, _ABSENT)
        if before is not _ABSENT:
            worker.originals.setdefault((module, (*path, name)), before)
        if _is_same(before, value):
            continue
        try:
            setattr(owner, name, value)
        except AttributeError:  # A frozen dataclass.
            object.__setattr__(owner, name, value)


def _is_same(before: object, value: object) -> bool:
    if type(before) is type(value) and type(value) in (str, int, float, bytes):
        return before == value
    return before is value


def deletion(module: str, path: Path, name: str) -> Change:
    """Delete an attribute of the object at a place."""
    return Change(module, label_of(module, (*path, name)), _delete, module, path, name)


def _delete(module: str, path: Path, name: str) -> None:
    with suppress(AttributeError):  # It is absent here already.
        delattr(_current(module, path), name)


def content(module: str, path: Path, container: object) -> Change:
    """Give the container at a place the content that it has here."""
    change = Change(module, label_of(module, path), value=container, is_certain=False)
    change.call = (_refill, module, path, container, change.is_aliased)
    return change


def _refill(module: str, path: Path, sent: Any, is_aliased: list[bool]) -> None:
    """Fill the module's own container, which its defaults, closures and C code may hold."""
    own: Any = getattr(_current(module, path[:-1]), path[-1], None)
    if own is sent:  # Another change has put it there.
        return
    if type(own) is type(sent):
        own.clear()
        if hasattr(own, "extend"):
            own.extend(sent)
        else:
            own.update(sent)
    if type(own) is not type(sent) or any(is_aliased):
        _assign(module, path[:-1], {path[-1]: sent})


def registration(module: str, path: Path, *arguments: object) -> Change:
    """Call `register` of the abstract class or the `singledispatch` function at a place."""
    return Change(module, f"what {label_of(module, path)} has registered", _register, module, path, arguments)


def _register(module: str, path: Path, arguments: tuple[object, ...]) -> None:
    _current(module, path).register(*arguments)


def imports(package: str, names: list[str]) -> Change:
    """Import submodules of a package."""
    return Change(package, f"the submodules of {package}", _import_all, names)


def _import_all(names: list[str]) -> None:
    for name in names:
        import_module(name)


def assignment_on_result(module: str, getter: str, name: str, value: object) -> Change:
    """Set an attribute of what a module's function returns."""
    return Change(module, f"{module}.{getter}().{name}", _assign_on_result, module, getter, name, value, value=value)


def _assign_on_result(module: str, getter: str, name: str, value: object) -> None:
    setattr(_current(module, (getter,))(), name, value)


def setting(module: str, label: str, apply: Callable[[Any, Any], object], value: object) -> Change:
    """Call `apply` with the module and the value."""
    return Change(module, label, _apply, apply, module, value, value=value)


def _apply(apply: Callable[[Any, Any], object], module: str, value: object) -> None:
    apply(sys.modules[module], value)
