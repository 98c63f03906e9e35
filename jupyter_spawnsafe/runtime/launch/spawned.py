"""Start a worker by spawn or forkserver, with a parcel in place of its bare process object."""

from __future__ import annotations

import os
import sys
from importlib import import_module

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.channels import pools
from jupyter_spawnsafe.runtime.errors import UnsendableError, describe
from jupyter_spawnsafe.runtime.launch import batches, start_requests
from jupyter_spawnsafe.runtime.launch.entry import make_worker
from jupyter_spawnsafe.runtime.launch.last_start import last_start
from jupyter_spawnsafe.runtime.launch.preload import spares
from jupyter_spawnsafe.runtime.library_state.collect import LibraryState
from jupyter_spawnsafe.runtime.process import state, streams, tables
from jupyter_spawnsafe.runtime.process.collector import without_collector
from jupyter_spawnsafe.runtime.process.peers import peers
from jupyter_spawnsafe.runtime.snapshot.format import Parcel, SnapshotReference
from jupyter_spawnsafe.runtime.snapshot.freezer import Freezer, SiblingFreezer, SnapshotContext
from jupyter_spawnsafe.runtime.snapshot.handles import Descriptor, Handles, PopenProxy, keep_until_end, spawning
from jupyter_spawnsafe.runtime.snapshot.select import Snapshot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def start(process: Any, package: str, method: str, stock: Callable[[Any], Any]) -> Any:
    """Return the `Popen` of the new worker."""
    state.switch.load_adapters()
    batch = batches.current.batch
    if batch is not None:
        return _Launch(process, package, method, batch, is_alone=False).start(stock)
    with batches.together() as batch:
        return _Launch(process, package, method, batch, is_alone=True).start(stock)


class _Launch:
    """Takes the place of a process object in a `Popen`. The snapshot is made when that pickles it."""

    def __init__(self, process: Any, package: str, method: str, batch: batches.Batch, *, is_alone: bool) -> None:
        vars(self).update(private.process_name(process))
        self._process = process
        self._package = package
        self._method = method
        self._batch = batch
        self._is_alone = is_alone
        self._error: BaseException | None = None
        self._keep_alive: list[object] = []
        self._relay: Any = None

    def start(self, stock: Callable[[Any], Any]) -> Any:
        streams.flush()
        streams.note_front_end()
        if not self._batch.popens:
            self._batch.reserve = spares.reserve_for(self._process)
        state.starting.is_worker = True
        try:
            popen = self._start_from_spare() or stock(self)
        finally:
            state.starting.is_worker = False
            self._close_relay()
        if self._error is not None:
            popen.wait()
            raise self._error
        self._batch.popens.append(popen)
        keep_until_end(popen, self._keep_alive)
        snapshot = self._batch.snapshot
        if snapshot is not None and snapshot.takes_tasks:
            peers.add_worker(popen, snapshot.inventory)
        return popen

    def _start_from_spare(self) -> Any:
        if self._batch.reserve is None:
            return None
        try:
            return spares.put_to_work(self._batch.reserve, self._package, self._process.name, self._pack)
        except ConnectionError:  # The spare died a moment ago, so the worker starts afresh.
            self._close_relay()
            self._batch.drop_snapshot()
            return None

    def _close_relay(self) -> None:
        if self._relay is not None:
            self._relay.close()

    def __reduce__(self) -> Any:
        popen = import_module(f"{self._package}.context").get_spawning_popen()
        try:
            return make_worker, (self._pack(popen),)
        except BaseException as error:
            if sys.platform != "win32":
                raise
            self._error = error  # There the worker is already running, so it is told to leave quietly.
            return os._exit, (1,)

    def _pack(self, popen: object) -> bytes:
        """Make and pickle this worker's parcel."""
        proxy = PopenProxy(popen)
        target, args, keywords = private.process_call(self._process)
        is_in_a_pool = target is pools.work
        snapshot: SnapshotReference | Exception
        pool_queues = None
        with without_collector(), spawning(proxy):
            try:
                if is_in_a_pool and keywords.get("failure"):  # It is not given what has killed the others.
                    raise keywords["failure"]
                snapshot, handles = self._reuse_snapshot(proxy) or self._take_snapshot(proxy)
            except Exception as error:
                if not (is_in_a_pool and self._is_alone):
                    raise
                # A Pool is replacing a worker, in a thread. An error there would leave its jobs waiting.
                snapshot = UnsendableError(f"a new worker of this pool could not start ({describe(error)})")
                handles = Handles(proxy)
            if is_in_a_pool:
                pool_queues = _freeze_alone(args[:2], handles)
        self._keep_alive = handles.opened_by_name()
        self._relay, relayed = streams.open_relay()
        install = state.switch.install_in_worker
        parcel = Parcel(snapshot, handles.pickles, pool_queues, self._relay, relayed, install, self._import_log())
        return proxy.dumps(parcel)

    def _import_log(self) -> Any:
        if self._batch.reserve is None or self._batch.popens:
            return None
        log = spares.new_log(self._batch.reserve)
        self._keep_alive.append(log)  # Otherwise its memory could be given to another while the worker writes.
        return log

    def _take_snapshot(self, proxy: PopenProxy) -> tuple[SnapshotReference, Handles]:
        batch, handles = self._batch, Handles(proxy)
        batch.drop_snapshot()
        sends_all = self._package in tables.packages_that_send_code
        was_asked_for = start_requests.was_asked_for(self._process, self._package, self._method)
        snapshot = Snapshot(self._process, handles, sends_all=sends_all, shares_arguments=was_asked_for)
        batch.snapshot = snapshot
        batch.shared_handles = len(handles.pickles) if handles.has_every_descriptor() else None
        last_start.record(self._process.name, snapshot)
        snapshot.warn_of_differences()
        if batch.reserve is not None:
            spares.note_modules(batch.reserve, snapshot.context.modules)
        return _reference(snapshot, None), handles

    def _reuse_snapshot(self, proxy: PopenProxy) -> tuple[SnapshotReference, Handles] | None:
        """Use the batch's snapshot again, if this process adds nothing to it but handles and plain values."""
        snapshot, shared_handles = self._batch.snapshot, self._batch.shared_handles
        if snapshot is None or shared_handles is None:
            return None
        handles = snapshot.context.handles.for_sibling(proxy, shared_handles)
        freezer = SiblingFreezer(SnapshotContext(snapshot.context.libraries, handles), snapshot.call_parts)
        freezer.freeze(self._process)
        if not freezer.wrote_only_plain_data():
            return None
        last_start.add_worker()
        return _reference(snapshot, freezer.output.getvalue()), handles


def _reference(snapshot: Snapshot, process: bytes | None) -> SnapshotReference:
    store = snapshot.context.store
    content = store.unwritten if store.file is None else Descriptor(store.file.fileno())
    return SnapshotReference(content, snapshot.index, process)


def _freeze_alone(value: object, handles: Handles) -> bytes:
    """A pickle that a worker can read without a snapshot."""
    freezer = Freezer(SnapshotContext(LibraryState(), handles))
    freezer.freeze(value)
    return freezer.output.getvalue()
