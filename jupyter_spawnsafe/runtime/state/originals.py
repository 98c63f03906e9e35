"""Changes to libraries, and how a worker repeats them. A place is a module's name and a path of attributes."""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Path = tuple[str, ...]

_replaced: dict[tuple[str, Path], object] = {}


class Change:
    """A call that a worker makes once it has imported `module`."""

    def __init__(self, module: str, label: str, *call: Any, value: object = None, certain: bool = True) -> None:
        self.module, self.label, self.call, self.value = module, label, call, value
        self.certain = certain  # Whether the notebook is known to have made it.
        self.aliased: list[bool] = []  # Filled in later: whether something else in the snapshot holds the value.


def get(module: str, path: Path) -> Any:
    """What importing the module put in this place, whatever has been put there since."""
    if (module, path) in _replaced:
        return _replaced[module, path]
    return _current(module, path)


def _current(module: str, path: Path) -> Any:
    found: Any = import_module(module)
    for step in path:
        found = getattr(found, step)
    return found


def _label(module: str, path: Path) -> str:
    return ".".join((module, *path))


def assignment(module: str, path: Path, values: dict[str, object], *, certain: bool) -> Change:
    (name, value), *others = values.items()
    label = _label(module, path if others else (*path, name))
    return Change(module, label, _assign, module, path, values, value=values if others else value, certain=certain)


def _assign(module: str, path: Path, values: dict[str, object]) -> None:
    owner = _current(module, path)
    for name, value in values.items():
        before = getattr(owner, "__dict__", {}).get(name, _replaced)
        if before is not _replaced:
            _replaced.setdefault((module, (*path, name)), before)
        if before is not value and not (type(before) is type(value) in (str, int, float, bytes) and before == value):
            try:
                setattr(owner, name, value)
            except AttributeError:  # A frozen dataclass.
                object.__setattr__(owner, name, value)


def deletion(module: str, path: Path, name: str) -> Change:
    return Change(module, _label(module, (*path, name)), _delete, module, path, name)


def _delete(module: str, path: Path, name: str) -> None:
    with suppress(AttributeError):
        delattr(_current(module, path), name)


def content(module: str, path: Path, container: object) -> Change:
    change = Change(module, _label(module, path), value=container, certain=False)
    change.call = (_refill, module, path, container, change.aliased)
    return change


def _refill(module: str, path: Path, sent: Any, aliased: list[bool]) -> None:
    """Fill the library's own container, which its defaults, closures and C code may hold."""
    own: Any = getattr(_current(module, path[:-1]), path[-1], None)
    if type(own) is type(sent):
        own.clear()
        (own.extend if hasattr(own, "extend") else own.update)(sent)
    if type(own) is not type(sent) or any(aliased):
        _assign(module, path[:-1], {path[-1]: sent})


def registration(module: str, path: Path, *arguments: object) -> Change:
    return Change(module, f"what {_label(module, path)} has registered", _register, module, path, arguments)


def _register(module: str, path: Path, arguments: tuple[object, ...]) -> None:
    _current(module, path).register(*arguments)


def imports(package: str, names: list[str]) -> Change:
    return Change(package, f"the submodules of {package}", _import_all, names)


def _import_all(names: list[str]) -> None:
    for name in names:
        import_module(name)


def installation(name: str, module: object) -> Change:
    return Change("sys", f"the module {name}", _install, name, module, value=module)


def _install(name: str, module: Any) -> None:
    sys.modules[name] = module


def setting(module: str, label: str, apply: Callable[[Any, Any], object], value: object) -> Change:
    return Change(module, label, _apply, apply, module, value, value=value)


def _apply(apply: Callable[[Any, Any], object], module: str, value: object) -> None:
    apply(sys.modules[module], value)
