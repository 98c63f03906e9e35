"""What a spawned worker does before and after its process runs."""

from __future__ import annotations

import _thread
import gc
import io
import os
import pickle
import sys
import time
from contextlib import suppress
from importlib import import_module

from jupyter_spawnsafe.runtime import internals, namespace, peers, pools, streams, switch
from jupyter_spawnsafe.runtime.errors import UnloadableError, describe
from jupyter_spawnsafe.runtime.start import handles, store, thaw
from jupyter_spawnsafe.runtime.state import origins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


class Worker(internals.Bootstrapped):
    """Is unpickled in place of the process object."""

    def __init__(self, data: bytes) -> None:
        self._parcel: dict[str, Any] = pickle.loads(data)
        self._process: Any = None
        self._failure: Exception | None = self._parcel["failure"]
        handles.attach(self._parcel["handles"])
        streams.attach(*self._parcel["relay"])
        switch.install(**self._parcel["options"], in_worker=True)
        if self._failure is None:
            try:
                self._process = self._thaw()
            except Exception as error:
                cause = error.__cause__ or error
                self._failure = UnloadableError(f"a worker's arguments could not be rebuilt ({describe(cause)})")
                if self._parcel["queues"] is None:
                    raise self._failure from cause

    def _thaw(self) -> Any:
        parcel = self._parcel
        store.attach(parcel.pop("store"))
        index = pickle.loads(store.read(*parcel["index"]))
        set_environment(index["environment"])
        origins.inherit(index["locations"], index["scan"])
        namespace.thaw = frozen = thaw.Thaw(index)
        peers.set_parent(peers.Holdings(frozen.names, frozen.tokens))
        frozen.replay_changes()
        process, parts = frozen.take(thaw.PROCESS)
        return process if parcel["process"] is None else thaw.Stream(parcel["process"], parts).load()

    def run(self, parent_sentinel: int | None) -> int:
        process = self._process
        if parent_sentinel is not None and (
            process is None or process.daemon or internals.serves_its_parent(internals.process_call(process)[0])
        ):
            end_with(parent_sentinel)
        if self._failure is not None:
            tasks, results = thaw.Stream(self._parcel["queues"]).load()
            pools.refuse_tasks(tasks, results, self._failure)
            status = 1
        else:
            status = internals.bootstrap(process, parent_sentinel)
        _exit(status)
        return status


def set_environment(wanted: dict[str, str]) -> None:
    """A fork server or a spare interpreter has the environment of an earlier moment."""
    zone = os.environ.get("TZ")
    for name in os.environ.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in wanted.items() if os.environ.get(name) != value})
    if zone != wanted.get("TZ") and hasattr(time, "tzset"):
        time.tzset()


def end_with(parent_sentinel: int) -> None:
    """End this process when its parent ends. The thread is one that `threading` does not list."""

    def watch() -> None:
        with suppress(OSError):
            if sys.platform == "win32":
                import_module("multiprocessing.connection").wait([parent_sentinel])
            else:
                os.read(parent_sentinel, 1)
            os._exit(1)

    _thread.start_new_thread(watch, ())


def _exit(status: int) -> None:
    """Leave as a forked worker does, without `__del__` of the copies, which may delete the parent's files."""
    internals.run_exit_functions()
    for file in [obj for obj in gc.get_objects() if type(obj) in _FILES]:
        with suppress(Exception):
            file.flush()
    streams.flush()
    streams.confirm()
    os._exit(status)
