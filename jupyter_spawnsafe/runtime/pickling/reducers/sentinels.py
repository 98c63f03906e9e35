"""Sentinels (Python 3.15). One that the receiver cannot find by name is made there once, and known by a token."""

from __future__ import annotations

import os

from jupyter_spawnsafe.runtime.process import main_namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import BasePickler

# A sentinel has no weak references, so these keep it alive. A program has few.
_by_token: dict[str, object] = {}
_tokens: dict[object, str] = {}


def reduce(pickler: BasePickler, sentinel: Any) -> Any:
    module, name = sentinel.__module__, sentinel.__name__
    if main_namespace.find(module, name) is sentinel and pickler.can_name(module, name):
        return name
    token = _tokens.setdefault(sentinel, os.urandom(8).hex())
    _by_token[token] = sentinel
    return make, (token, module, name, repr(sentinel))


def make(token: str, module: str | None, name: str, shown: str) -> object:
    # It takes its module from the globals of the code that makes it.
    made = eval("sentinel(name, repr=shown)", {"__name__": module, "name": name, "shown": shown})
    sentinel = _by_token.setdefault(token, made)
    _tokens[sentinel] = token
    return sentinel
