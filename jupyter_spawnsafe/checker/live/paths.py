"""The way to an object, as an expression that can be pasted into a cell."""

from __future__ import annotations

import contextlib
import functools
import keyword
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from types import BuiltinMethodType, MemberDescriptorType
from typing import Any

from jupyter_spawnsafe.checker.live import internals
from jupyter_spawnsafe.checker.live.crossing import Crossing, Link

# A longer key may be a secret, so it is given by its position.
_SHOWN_KEY = re.compile(r"[\w .:/+-]{0,24}")
_LONGEST_PATH = 40
_HIDDEN_LINKS = 4
"""How many links pickling puts between an object and its attribute: the state, a tuple in it, and so on."""
_BUILTIN_FIELDS = {
    BuiltinMethodType: ("__self__",),
    BaseException: ("args",),
    defaultdict: ("default_factory",),
    functools.partial: ("func", "args", "keywords"),
}


def attributes(value: object) -> Iterator[tuple[str, object]]:
    """What an object stores, read without running any code of its own."""
    kind = type(value)
    with contextlib.suppress(Exception):
        yield from list(object.__getattribute__(value, "__dict__").items())
    for base in kind.__mro__:
        slots = [name for name, member in vars(base).items() if type(member) is MemberDescriptorType]
        for name in _BUILTIN_FIELDS.get(base, slots if "__slots__" in vars(base) else ()):
            with contextlib.suppress(AttributeError):
                yield name, vars(base)[name].__get__(value)
    if issubclass(kind, tuple):
        yield from zip(getattr(kind, "_fields", ()), tuple.__iter__(value), strict=False)  # type: ignore[arg-type]


def attribute_step(path: str, name: object) -> str:
    is_plain = type(name) is str and name.isidentifier() and not keyword.iskeyword(name)
    return f"{path}.{name}" if is_plain else f"getattr({path}, {name!r})"


def key_step(path: str, key: object, position: int) -> str:
    is_shown = type(key) in (int, bool, type(None)) or (type(key) is str and _SHOWN_KEY.fullmatch(key))
    return f"{path}[{key!r}]" if is_shown else f"list({path}.values())[{position}]"


def path_to(crossing: Crossing, link: Link, names: Mapping[int, str]) -> str:
    """`names` gives, by id, the variables to start from if the crossing has no path, or only a private one."""
    chain, path, index = link.chain(), crossing.path, 0
    if not path or (crossing.entry and path.rpartition(".")[2].startswith("_")):
        index = next((index for index, link in enumerate(chain) if id(link.value) in names), 0)
        path = names.get(id(chain[index].value), path or f"<{type(crossing.value).__name__}>")
    for _ in range(_LONGEST_PATH):
        if index == len(chain) - 1:
            return path
        path, index = _advance(path, chain, index)
    return path if index == len(chain) - 1 else f"{path} ... (and {len(chain) - index - 1} more links)"


def _advance(path: str, chain: list[Link], index: int) -> tuple[str, int]:
    holder = chain[index].value
    ahead = {id(link.value): index + 1 + skip for skip, link in enumerate(chain[index + 1 :][:_HIDDEN_LINKS])}
    stored = [(name, value) for name, value in attributes(holder) if id(value) in ahead]
    if stored and not issubclass(type(holder), type):
        name, value = max(stored, key=lambda pair: ahead[id(pair[1])])
        reached = ahead[id(value)]
        is_module = issubclass(type(holder), internals.loaded_class("torch.nn", "Module"))
        if is_module and name == internals.SUBMODULES and reached + 1 < len(chain):
            return _submodule_step(path, holder, chain[reached + 1].value), reached + 1
        return attribute_step(path, name), reached
    following = chain[index + 1]
    return path + following.step if following.step else _item_step(path, holder, following.value), index + 1


def _submodule_step(path: str, parent: Any, child: object) -> str:
    position, name = next(
        (position, name)
        for position, (name, module) in enumerate(vars(parent)[internals.SUBMODULES].items())
        if module is child
    )
    lists = tuple(internals.loaded_class("torch.nn", kind) for kind in ("Sequential", "ModuleList"))
    return f"{path}[{position}]" if name.isdigit() and isinstance(parent, lists) else attribute_step(path, name)


def _item_step(path: str, holder: Any, item: object) -> str:
    kind = type(holder)
    if issubclass(kind, dict):
        for position, (key, value) in enumerate(dict.items(holder)):
            if value is item:
                return key_step(path, key, position)
            if key is item:
                return f"list({path})[{position}]"
        return f"{path}[...]"
    if issubclass(kind, internals.loaded_class("numpy", "ndarray")):
        path, members = f"{path}.flat", holder.flat
    elif base := next((base for base in (list, tuple, deque) if issubclass(kind, base)), None):
        members = base.__iter__(holder)
    else:
        path, members = f"list({path})", iter(holder)
    return f"{path}[{next((position for position, member in enumerate(members) if member is item), '...')}]"
