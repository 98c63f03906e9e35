"""Find what would cross to workers: in a namespace, on a stack, or in an object that was asked about."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from types import FrameType, FunctionType, ModuleType
from typing import Any

from jupyter_spawnsafe.checker.live import internals
from jupyter_spawnsafe.checker.live.crossing import Crossing
from jupyter_spawnsafe.checker.live.launchers import launcher_of, loaded_launchers, sent_by
from jupyter_spawnsafe.checker.live.paths import attribute_step, attributes, key_step

# IPython's own variables. Its output cache keeps objects that the notebook has long replaced.
_IPYTHON_NAME = re.compile(r"_{1,3}|_\d+|_i{1,3}\d*|_[iod]h|__\w+__|In|Out|exit|quit|get_ipython")
_SEARCH_DEPTH = 3
_SEARCH_WIDTH = 64
_SEARCH_BUDGET = 20_000
_NEVER_SEARCHED = (str, bytes, int, float, type, FunctionType, ModuleType)
_SAVES = {"torch.serialization.save": "torch.save", "joblib.numpy_pickle.dump": "joblib.dump"}


def variables(namespace: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in list(namespace.items())
        if isinstance(name, str) and name.isidentifier() and not _IPYTHON_NAME.fullmatch(name)
    }


def names_by_id(namespace: Mapping[str, Any]) -> dict[int, str]:
    return {id(value): name for name, value in reversed(variables(namespace).items())}


def asked_about(value: object, path: str) -> list[Crossing]:
    """What a loader, a pool or a process would send; any other object as a whole."""
    loaded = loaded_launchers()
    if launcher := launcher_of(value, loaded):
        return list(sent_by(value, launcher, path))
    if type(value) in (dict, list, tuple) and 0 < len(value) <= _SEARCH_WIDTH:  # type: ignore[arg-type]
        members = list(_members(value, path))
        if all(launcher_of(member, loaded) for _, member in members):
            return [crossing for path, member in members for crossing in asked_about(member, path)]
    return [Crossing(value, path)]


def in_namespace(namespace: Mapping[str, Any], forking: Container[str | None] = ()) -> dict[str, list[Crossing]]:
    """By path, each launcher with workers that a variable holds, directly or a few steps away.

    It leaves out those whose own start method is in `forking`.
    """
    loaded, found = loaded_launchers(), {}
    waiting = deque((name, value, 0) for name, value in variables(namespace).items())
    seen: set[int] = set()
    while waiting:
        path, value, depth = waiting.popleft()
        if id(value) in seen or issubclass(type(value), _NEVER_SEARCHED):
            continue
        seen.add(id(value))
        if launcher := launcher_of(value, loaded):
            crossings = [crossing for crossing in sent_by(value, launcher, path) if not crossing.idle]
            if crossings and internals.own_start_method(value) not in forking:
                found[path] = crossings
        elif depth < _SEARCH_DEPTH and len(seen) + len(waiting) < _SEARCH_BUDGET and not _is_jupyter(value):
            waiting.extend((member_path, member, depth + 1) for member_path, member in _members(value, path))
    return found


def on_stack(frames: Iterable[FrameType], names: Mapping[int, str]) -> list[Crossing]:
    """What the outermost of these frames that starts workers, or pickles, was sending."""
    for frame in frames:
        if (starter := internals.starter_in(frame)) is not None:
            return launched(starter, names)
        if pickled := internals.pickled_by(frame):
            call, value = pickled
            if save := _SAVES.get(call):
                return [Crossing(value, "", f"{save}(obj)", save, "save")]
            return launched(value, names) or [Crossing(value, "", "", "another process", "message")]
    return []


def launched(value: object, names: Mapping[int, str]) -> list[Crossing]:
    launcher = launcher_of(value, loaded_launchers())
    crossings = sent_by(value, launcher, names.get(id(value), "")) if launcher else ()
    return [replace(crossing, idle=False) for crossing in crossings]


def _members(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if issubclass(type(value), dict):
        for position, (key, member) in enumerate(list(islice(dict.items(value), _SEARCH_WIDTH))):
            yield key_step(path, key, position), member
    elif type(value) in (list, tuple):
        for position, member in enumerate(value[:_SEARCH_WIDTH]):
            yield f"{path}[{position}]", member
    for name, member in attributes(value):
        yield attribute_step(path, name), member


def _is_jupyter(value: object) -> bool:
    """`shell = get_ipython()` would lead into the output cache."""
    return issubclass(type(value), internals.loaded_class("IPython.core.interactiveshell", "InteractiveShell"))
