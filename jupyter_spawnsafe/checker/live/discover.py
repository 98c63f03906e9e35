"""Find what would be sent to workers: in a namespace, on a stack, or in an object that was asked about."""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from types import FrameType, FunctionType, ModuleType
from typing import Any

from jupyter_spawnsafe.checker.live import internals
from jupyter_spawnsafe.checker.live.launchers import launcher_of, loaded_launchers, sent_by
from jupyter_spawnsafe.checker.live.payload import Payload
from jupyter_spawnsafe.libraries import WORKER_APIS
from jupyter_spawnsafe.objects.contents import attributes
from jupyter_spawnsafe.objects.ownership import is_ipython_name, is_shell
from jupyter_spawnsafe.objects.route import attribute_step, key_step

_SEARCH_DEPTH = 3
_SEARCH_WIDTH = 64
_SEARCH_BUDGET = 20_000
_NEVER_SEARCHED = (str, bytes, int, float, type, FunctionType, ModuleType)
_SAVES = {call: api.title for api in WORKER_APIS if api.kind == "save" for call in api.pickled_in}
"""By the function that pickles for it, what messages call each save."""


def names_by_id(namespace: Mapping[str, Any]) -> dict[int, str]:
    """For the id of each value, the first variable that holds it."""
    return {id(value): name for name, value in reversed(_variables(namespace).items())}


def asked_about(value: Any, path: str) -> list[Payload]:
    """What a loader, a pool or a process would send, or a small collection of them; any other object as a whole."""
    loaded = loaded_launchers()
    launcher = launcher_of(value, loaded)
    if launcher:
        return list(sent_by(value, launcher, path))
    if type(value) in (dict, list, tuple) and 0 < len(value) <= _SEARCH_WIDTH:
        members = list(_members(value, path))
        if all(launcher_of(member, loaded) for _, member in members):
            return [payload for member_path, member in members for payload in asked_about(member, member_path)]
    return [Payload(value, path)]


def in_namespace(namespace: Mapping[str, Any], forking: Container[str | None] = ()) -> dict[str, list[Payload]]:
    """By path, what each launcher with workers would send, if a variable holds it directly or a few steps away.

    It leaves out those whose own start method is in `forking`.
    """
    loaded = loaded_launchers()
    found = {}
    waiting = deque((name, value, 0) for name, value in _variables(namespace).items())
    seen: set[int] = set()
    while waiting:
        path, value, depth = waiting.popleft()
        # `shell = get_ipython()` would lead into the output cache.
        if id(value) in seen or issubclass(type(value), _NEVER_SEARCHED) or is_shell(value):
            continue
        seen.add(id(value))
        launcher = launcher_of(value, loaded)
        if launcher:
            payloads = [payload for payload in sent_by(value, launcher, path) if not payload.idle]
            if payloads and internals.own_start_method(value) not in forking:
                found[path] = payloads
        elif depth < _SEARCH_DEPTH and len(seen) + len(waiting) < _SEARCH_BUDGET:
            for member_path, member in _members(value, path):
                waiting.append((member_path, member, depth + 1))
    return found


def on_stack(frames: Iterable[FrameType], names: Mapping[int, str]) -> list[Payload]:
    """What the outermost of these frames that starts workers, or pickles, was sending."""
    for frame in frames:
        starter = internals.starter_in(frame)
        if starter is not None:
            return launched(starter, names)
        pickled = internals.pickled_by(frame)
        if pickled:
            call, value = pickled
            save = _SAVES.get(call)
            if save:
                return [Payload(value, "", f"{save}(obj)", save, "save")]
            return launched(value, names) or [Payload(value, "", "", "another process", "message")]
    return []


def launched(value: object, names: Mapping[int, str]) -> list[Payload]:
    """What an object sends whose workers are starting now. Nothing, if it is no launcher."""
    launcher = launcher_of(value, loaded_launchers())
    if launcher is None:
        return []
    path = names.get(id(value), "")
    return [replace(payload, idle=False) for payload in sent_by(value, launcher, path)]


def _variables(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The user's own variables. IPython's output cache keeps objects that the notebook has long replaced."""
    return {
        name: value
        for name, value in list(namespace.items())
        if isinstance(name, str) and name.isidentifier() and not is_ipython_name(name)
    }


def _members(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """An object's first items and its attributes, each with its path."""
    if issubclass(type(value), dict):
        first_items = list(islice(dict.items(value), _SEARCH_WIDTH))
        for position, (key, member) in enumerate(first_items):
            yield key_step(path, key, position), member
    elif type(value) in (list, tuple):
        for position, member in enumerate(value[:_SEARCH_WIDTH]):
            yield f"{path}[{position}]", member
    for name, member in attributes(value):
        yield attribute_step(path, name), member
