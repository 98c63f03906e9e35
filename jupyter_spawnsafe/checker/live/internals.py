"""Every private name of another library that the live checks use. tests/live/test_internals.py fails if one moves."""

from __future__ import annotations

import copyreg
import sys
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import ForkingPickler
from types import FrameType, TracebackType
from typing import Any

PROCESS_PARTS = {"target": "_target", "args": "_args", "kwargs": "_kwargs"}
"""Where a Process keeps what it was given, until it has started."""
POOL_PARTS = {"initializer": "_initializer", "initargs": "_initargs"}
"""The same for a Pool and for an executor."""
MANAGER_PARTS = {"register": "_registry"}
SUBMODULES = "_modules"
"""The dict behind a torch module's attributes and indices."""


def stock_reducers() -> dict[type, Callable[[Any], Any]]:
    """The dispatch table of multiprocessing's pickler, without our own reducers. Only an instance shows it publicly."""
    table = {**copyreg.dispatch_table, **ForkingPickler._extra_reducers}  # type: ignore[attr-defined]
    return {
        kind: reducer
        for kind, reducer in table.items()
        if not getattr(reducer, "__module__", "").startswith("jupyter_spawnsafe")
    }


def only_while_spawning(traceback: TracebackType | None) -> bool:
    """Whether an error only says that a queue, a lock or the like cannot be pickled unless a process is starting."""
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    return traceback is not None and traceback.tb_frame.f_code.co_name == "assert_spawning"


def has_started(process: BaseProcess) -> bool:
    """`pid` would raise once the process is closed."""
    return vars(process).get("_popen") is not None or bool(vars(process).get("_closed"))


def has_server_process(manager: object) -> bool:
    """A manager that only connects, or serves in this process, sends nothing."""
    return "_process" in vars(manager)


def own_start_method(launcher: object) -> str | None:
    """That of a loader, pool, manager or process, if it has one. A pool always has: the default when it was made."""
    stored = vars(launcher)
    for name in ("_DataLoader__multiprocessing_context", "_ctx", "_mp_context"):
        if context := stored.get(name):
            return str(context.get_start_method())
    return getattr(type(launcher), "_start_method", None)


def pickled_by(frame: FrameType) -> tuple[str, object] | None:
    """If this frame of a library pickles something: the call's name, and what it pickles."""
    call = _call(frame)
    variable = {
        "multiprocessing.reduction.dump": "obj",
        "multiprocessing.reduction.dumps": "obj",
        "multiprocessing.process.start": "self",
        "multiprocessing.queues.put": "obj",
        "multiprocessing.connection.send": "obj",
        "torch.serialization.save": "obj",
        "joblib.numpy_pickle.dump": "value",
    }.get(call)
    return (call, frame.f_locals[variable]) if variable and variable in frame.f_locals else None


def is_pickling(frame: FrameType) -> bool:
    return _call(frame) in ("multiprocessing.reduction.dump", "multiprocessing.reduction.dumps")


def starter_in(frame: FrameType) -> object:
    """The loader, pool or manager whose workers this frame starts, or None."""
    variable = {
        "torch.utils.data.dataloader.__init__": "loader",
        "multiprocessing.pool.__init__": "self",
        "concurrent.futures.process._spawn_process": "self",
        "multiprocessing.managers.start": "self",
    }.get(_call(frame))
    starter = frame.f_locals.get(variable) if variable else None
    # fastai hands torch a stand-in for its own loader.
    return getattr(starter, "d", None) if type(starter).__name__ == "_FakeLoader" else starter


def _call(frame: FrameType) -> str:
    return f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"


def fastai_workers(loader: Any) -> int:
    """A fastai loader's own `num_workers` is always 1 in the parent."""
    return int(loader.fake_l.num_workers)


def stored_errors(history_manager: object) -> dict[int, dict[str, Any]]:
    """The errors of past cells, by execution count. IPython keeps them from version 9."""
    return dict(getattr(history_manager, "exceptions", {}))


def loaded_class(module: str, name: str) -> type | tuple[()]:
    """A library's class if the user's code has imported it, or else a value that nothing is a subclass of."""
    found = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    return found if isinstance(found, type) else ()
