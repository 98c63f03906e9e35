"""In a worker: make the edits that a comparison found. They run no code of the objects that they edit."""

from __future__ import annotations

import sys
from collections import OrderedDict, deque
from contextlib import suppress
from importlib import import_module

from jupyter_spawnsafe.objects.contents import is_class, slots_of
from jupyter_spawnsafe.runtime.library_state.description import CELL, CONTEXT, generator_of, keyed, stored_attributes
from jupyter_spawnsafe.runtime.process import streams
from jupyter_spawnsafe.runtime.process.state import worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.library_state.description import Path, Step


def _base(container: object) -> Any:
    return next(base for base in (OrderedDict, dict, list, deque, set, tuple) if issubclass(type(container), base))


def _key(container: Any, step: Step) -> Any:
    token = step[1]
    is_its_own_token = type(token) is not tuple
    return token if is_its_own_token else keyed(container)[step][0]


def _child(owner: Any, step: Step) -> Any:
    if type(step) is str:
        stored = stored_attributes(owner) or {}
        return stored[step] if step in stored else object.__getattribute__(owner, step)
    if step[0] == CELL:
        return owner.__closure__[step[1]].cell_contents
    if step[0] == CONTEXT:
        return owner.get()
    return _base(owner).__getitem__(owner, _key(owner, step))


def _find(module: str, path: Path) -> Any:
    found = sys.modules[module]
    for step in path:
        found = _child(found, step)
    return found


def put(module: str, path: Path, key: object, value: object) -> None:
    """Set what is at a path. If its last step is an item, `key` is that item's."""
    owner, step = _find(module, path[:-1]), path[-1]
    if type(step) is str:
        stored = stored_attributes(owner)
        if stored is not None and step in stored:
            worker.originals.setdefault((module, path), stored[step])  # type: ignore[arg-type]
        _set_attribute(owner, step, value)
    elif step[0] == CELL:
        owner.__closure__[step[1]].cell_contents = value
    elif step[0] == CONTEXT:
        owner.set(value)
    else:
        with suppress(KeyError):  # The key that is here already may equal no copy of itself.
            key = _key(owner, step)
        _base(owner).__setitem__(owner, key, value)


def _set_attribute(owner: Any, name: str, value: object) -> None:
    if is_class(owner):
        type.__setattr__(owner, name, value)
        return
    slot = dict(slots_of(type(owner))).get(name)
    if slot is not None:
        slot.__set__(owner, value)
    elif name == "__defaults__":
        owner.__defaults__ = value
    else:
        stored_attributes(owner)[name] = value


def remove(module: str, path: Path) -> None:
    owner, step = _find(module, path[:-1]), path[-1]
    with suppress(AttributeError, KeyError):  # It is absent here already.
        if type(step) is not str:
            if step[0] not in (CELL, CONTEXT):
                _base(owner).__delitem__(owner, _key(owner, step))
        elif is_class(owner):
            type.__delattr__(owner, step)
        elif step in (stored_attributes(owner) or {}):
            del stored_attributes(owner)[step]
        elif step in dict(slots_of(type(owner))):
            object.__delattr__(owner, step)


def refill(module: str, path: Path, kept: int, items: list[Any]) -> None:
    """Replace the content of a container, but for the first few items of a sequence."""
    container = _find(module, path)
    base = _base(container)
    if base in (list, deque):
        items = [*list(base.__iter__(container))[:kept], *items]
    base.clear(container)
    if base in (list, deque):
        base.extend(container, items)
    elif base is set:
        set.update(container, items)
    else:
        for key, value in items:
            base.__setitem__(container, key, value)


def set_generator(module: str, path: Path, state: object) -> None:
    generator_of(_find(module, path)).__setstate__(state)


def import_quietly(names: list[str], once_imported: list[str]) -> None:
    """Repeat imports that the parent made, if these packages are here. They have printed what they had to say."""
    if all(package in sys.modules for package in once_imported):
        for name in names:
            with streams.muted():
                import_module(name)
