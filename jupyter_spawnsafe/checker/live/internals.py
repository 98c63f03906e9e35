"""Reads what only a library's insides show: the frames that start workers or pickle, and the stock reducers.

Each library's private names stand in its file under `libraries`.
tests/checker/live/test_private_names.py fails if one moves.
"""

from __future__ import annotations

import copyreg
from collections.abc import Callable
from types import FrameType
from typing import Any

from jupyter_spawnsafe.checker.live.launchers import LAUNCHERS, launcher_of, loaded_launchers
from jupyter_spawnsafe.libraries import WORKER_APIS
from jupyter_spawnsafe.objects.private import registered_reducers

_STARTING = {call: variable for launcher in LAUNCHERS for call, variable in launcher.live.started_in.items()}
_PICKLER_CALLS = {"multiprocessing.reduction.dump": "obj", "multiprocessing.reduction.dumps": "obj"}
_PICKLING = _PICKLER_CALLS | {call: variable for api in WORKER_APIS for call, variable in api.pickled_in.items()}
"""In these three: a function as `module.name`, with the local variable that holds its subject."""


def stock_reducers() -> dict[type, Callable[[Any], Any]]:
    """The dispatch table of multiprocessing's pickler, without our own reducers."""
    table = {**copyreg.dispatch_table, **registered_reducers()}
    return {
        kind: reducer
        for kind, reducer in table.items()
        if not getattr(reducer, "__module__", "").startswith("jupyter_spawnsafe")
    }


def own_start_method(value: object) -> str | None:
    """The start method of a loader, pool, manager or process that has one. A pool always has one."""
    launcher = launcher_of(value, loaded_launchers())
    if launcher is None:
        return None
    return launcher.live.start_method(value)


def pickled_by(frame: FrameType) -> tuple[str, object] | None:
    """If this frame of a library pickles something: the call's name, and what it pickles."""
    call = _call(frame)
    if call in _PICKLING and _PICKLING[call] in frame.f_locals:
        return call, frame.f_locals[_PICKLING[call]]
    return None


def is_pickling(frame: FrameType) -> bool:
    return _call(frame) in _PICKLER_CALLS


def starter_in(frame: FrameType) -> object:
    """The loader, pool or manager whose workers this frame starts, or None."""
    variable = _STARTING.get(_call(frame))
    if variable is None:
        return None
    starter = frame.f_locals.get(variable)
    for launcher in LAUNCHERS:
        real = launcher.live.behind(starter)
        if real is not None:
            return real
    return starter


def _call(frame: FrameType) -> str:
    return f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"
