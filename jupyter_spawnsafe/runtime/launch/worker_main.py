"""What a spawned worker does before and after its process runs."""

from __future__ import annotations

import gc
import io
import os
import pickle
import time
from contextlib import suppress

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.patching import end_with_parent
from jupyter_spawnsafe.runtime.channels import pools
from jupyter_spawnsafe.runtime.errors import UnloadableError, describe
from jupyter_spawnsafe.runtime.process import state, streams
from jupyter_spawnsafe.runtime.process.peers import Inventory, peers
from jupyter_spawnsafe.runtime.snapshot import thaw
from jupyter_spawnsafe.runtime.snapshot.format import PROCESS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.snapshot.format import Index, Parcel, SnapshotReference

_DESCRIPTORS = "/dev/fd"
_STANDARD_ERROR = 2
_BUFFERED_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


class Worker(private.Bootstrapped):
    """Is unpickled in place of the process object, and rebuilds that from a parcel."""

    def __init__(self, pickled_parcel: bytes) -> None:
        state.worker.is_spawned = True
        _keep_descriptors_from_programs()
        self._unpack(pickle.loads(pickled_parcel))

    def _unpack(self, parcel: Parcel) -> None:
        self._pool_queues = parcel.pool_queues
        self._process: Any = None
        self._failure: Exception | None = None
        thaw.attach_handles(parcel.handles)
        streams.attach(parcel.relay, parcel.relayed)
        parcel.install()
        if parcel.import_log is not None:
            from jupyter_spawnsafe.runtime.launch import import_logs

            import_logs.Writer(parcel.import_log)
        if isinstance(parcel.snapshot, Exception):
            self._failure = parcel.snapshot
            return
        try:
            self._process = _thaw_process(parcel.snapshot)
        except (Exception, SystemExit) as error:  # A module may exit as it is imported.
            cause = error.__cause__ or error
            self._failure = UnloadableError(f"a worker's arguments could not be rebuilt ({describe(cause)})")
            if parcel.pool_queues is None:
                raise self._failure from cause

    def run(self, parent_sentinel: int | None) -> int:
        if parent_sentinel is not None and not self._may_outlive_parent():
            end_with_parent(parent_sentinel)
        if self._failure is not None and self._pool_queues is not None:
            tasks, results = thaw.GroupReader(self._pool_queues).load()
            pools.refuse_tasks(tasks, results, self._failure)
            status = 1
        else:
            status = private.bootstrap(self._process, parent_sentinel)
        _exit(status)
        return status

    def _may_outlive_parent(self) -> bool:
        if self._process is None or self._process.daemon:
            return False
        target, _, _ = private.process_call(self._process)
        return not private.serves_its_parent(target)


def _keep_descriptors_from_programs() -> None:
    """Under fork they close as a program starts. One that held this worker's sentinel would hide the worker's end."""
    if os.name != "posix" or not os.path.isdir(_DESCRIPTORS):
        return
    for number in map(int, os.listdir(_DESCRIPTORS)):
        if number > _STANDARD_ERROR:
            with suppress(OSError):  # It was that of the listing.
                os.set_inheritable(number, False)


def _thaw_process(snapshot: SnapshotReference) -> Any:
    """Make this interpreter like the parent, and return the process object."""
    thaw.attach_store(snapshot.store)
    index: Index = pickle.loads(thaw.read_store(*snapshot.index))
    _set_environment(index.environment)
    state.worker.scan = index.scan
    frozen = state.worker.frozen_globals = thaw.Thaw(index)
    peers.set_parent(Inventory(frozen.names, frozen.tokens))
    frozen.replay_changes()
    process, call_parts = frozen.take(PROCESS)
    if snapshot.process is None:
        return process
    return thaw.GroupReader(snapshot.process, call_parts).load()


def _set_environment(wanted: dict[str, str]) -> None:
    """Make the environment the parent's. A fork server has that of an earlier moment."""
    zone = os.environ.get("TZ")
    for name in os.environ.keys() - wanted.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in wanted.items() if os.environ.get(name) != value})
    if zone != wanted.get("TZ") and hasattr(time, "tzset"):
        time.tzset()


def _exit(status: int) -> None:
    """Leave as a forked worker does, without `__del__` of the copies, which may delete the parent's files."""
    private.run_exit_functions()
    files = [obj for obj in gc.get_objects() if type(obj) in _BUFFERED_FILES]
    for file in files:
        with suppress(Exception):  # It may be closed or detached.
            file.flush()
    streams.flush()
    streams.confirm()
    os._exit(status)
