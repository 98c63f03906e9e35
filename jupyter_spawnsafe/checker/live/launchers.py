"""Reads live loaders, pools and processes by the live halves of the libraries' worker APIs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from jupyter_spawnsafe.checker.live.payload import Payload
from jupyter_spawnsafe.libraries import WORKER_APIS
from jupyter_spawnsafe.libraries.schema import WHOLE, LiveApi
from jupyter_spawnsafe.objects.contents import loaded_class


class Launcher(NamedTuple):
    """A worker API that has a live half."""

    receiver: str
    """Ends the sentence "this is sent to ..."."""
    live: LiveApi

    @property
    def name(self) -> str:
        """What a route calls it."""
        return self.live.name.removeprefix("Base")


_ABSENT = object()
LAUNCHERS = tuple(Launcher(api.title, api.live) for api in WORKER_APIS if api.live)


def loaded_launchers() -> dict[type, Launcher]:
    """By their classes, the launchers of the libraries that the user's code has imported."""
    loaded = {}
    for launcher in LAUNCHERS:
        cls = loaded_class(launcher.live.module, launcher.live.name)
        if isinstance(cls, type):
            loaded[cls] = launcher
    return loaded


def launcher_of(value: object, loaded: Mapping[type, Launcher]) -> Launcher | None:
    return next((launcher for cls, launcher in loaded.items() if issubclass(type(value), cls)), None)


def sent_by(value: Any, launcher: Launcher, path: str) -> Iterator[Payload]:
    """What stock pickle is given when this object starts workers. `path` is an expression for the object."""
    live = launcher.live
    try:
        if live.uses_threads(value) or live.by_value(value):
            return
        idle = not live.has_workers(value)
    except Exception:  # Its `__init__` did not finish, or its library has changed.
        yield Payload(value, path, launcher.name, launcher.receiver, unread="at its settings, which it could not read")
        return
    sends = live.sends
    if live.has_started(value):
        # What it holds now may have been added after the start, precisely to keep it at home.
        sends = {WHOLE: "__class__"}
    for parameter, attribute in sends.items():
        part = _follow(value, attribute)
        if part is _ABSENT and parameter not in live.set_later.split():
            unread = f"at `{attribute}`, which this version of its library lacks"
            yield Payload(value, path, launcher.name, launcher.receiver, idle=idle, unread=unread)
        if part is None or part is _ABSENT:
            continue
        part_path = f"{path}.{attribute}" if path and attribute else path
        entry = launcher.name if parameter == WHOLE else f"{launcher.name}({parameter})"
        yield Payload(part, part_path, entry, launcher.receiver, idle=idle)


def _follow(value: object, dotted_attribute: str) -> object:
    for name in filter(None, dotted_attribute.split(".")):
        if value is None or value is _ABSENT:
            break
        value = getattr(value, name, _ABSENT)
    return value
