"""In the parent: start a worker with a snapshot in place of its bare process object."""

from __future__ import annotations

import gc
import os
import sys
import threading
from contextlib import contextmanager
from importlib import import_module

from jupyter_spawnsafe.runtime import internals, options, peers, pools, report, streams
from jupyter_spawnsafe.runtime.errors import UnsendableError, describe
from jupyter_spawnsafe.runtime.start import handles, spares, worker
from jupyter_spawnsafe.runtime.start.freezer import Common, Follower, Freezer
from jupyter_spawnsafe.runtime.start.snapshot import Snapshot
from jupyter_spawnsafe.runtime.state import origins
from jupyter_spawnsafe.runtime.state.libraries import Libraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any


class Batch:
    """Workers that a library starts in one go, with no code of the notebook in between."""

    def __init__(self) -> None:
        self.snapshot: Snapshot | None = None
        self.handle_count = 0
        self.popens: list[Any] = []
        self.fork_holdings: peers.Holdings | None = None

    def drop_snapshot(self) -> None:
        if self.snapshot is not None:
            self.snapshot.common.store.close()
            self.snapshot = None


class _Current(threading.local):
    batch: Batch | None = None
    is_launching = False
    is_spare = False


current = _Current()


@contextmanager
def together() -> Iterator[Batch]:
    outer, batch = current.batch, Batch()
    current.batch = batch
    try:
        yield batch
    except BaseException:  # After Ctrl-C too, nobody else will end those that have started.
        for popen in batch.popens:
            popen.terminate()
            popen.wait(5)
        raise
    finally:
        current.batch = outer
        batch.drop_snapshot()
    if options.preload and batch.popens and batch.fork_holdings is None:
        spares.replenish(len(batch.popens))


def start(process: Any, package: str, method: str, stock: Callable[[Any], Any]) -> Any:
    """Return the `Popen` of the new worker."""
    if (batch := current.batch) is None:
        with together() as batch:
            return _start(_Launch(process, package, method, batch, alone=True), stock)
    return _start(_Launch(process, package, method, batch, alone=False), stock)


def _start(launch: _Launch, stock: Callable[[Any], Any]) -> Any:
    streams.flush()
    streams.note()
    current.is_launching = True
    try:
        popen = None
        if options.preload:
            popen = spares.put_to_work(launch, launch.package)
        popen = popen or stock(launch)
    finally:
        current.is_launching = False
        launch.close()
    if launch.error is not None:
        popen.wait()
        raise launch.error
    launch.batch.popens.append(popen)
    popen.spawnsafe_keeps = launch.keep
    if (snapshot := launch.batch.snapshot) is not None and snapshot.is_open:
        peers.add_worker(popen, snapshot.holdings)
    return popen


class _Launch:
    """Takes the place of a process object in a `Popen`. The snapshot is made when this is pickled."""

    def __init__(self, process: Any, package: str, method: str, batch: Batch, *, alone: bool) -> None:
        vars(self).update(internals.process_name(process))
        self.process, self.package, self.method, self.batch, self.alone = process, package, method, batch, alone
        self.error: BaseException | None = None
        self.keep: list[object] = []
        self._relay: Any = None

    def close(self) -> None:
        if self._relay is not None:
            self._relay.close()

    def __reduce__(self) -> Any:
        popen = import_module(f"{self.package}.context").get_spawning_popen()
        try:
            return worker.Worker, (self.pack(popen),)
        except BaseException as error:
            if sys.platform != "win32":
                raise
            self.error = error  # There the worker is already running, so it is told to leave quietly.
            return os._exit, (1,)

    def pack(self, popen: object) -> bytes:
        heir = handles.Heir(popen)
        target, args, _ = internals.process_call(self.process)
        in_pool = target is pools.work
        collecting = gc.isenabled()
        gc.disable()  # It would walk all that we pickle, many times.
        try:
            with handles.spawning(heir):
                try:
                    parcel = self._follow(heir) or self._freeze(heir)
                except Exception as error:
                    if not (in_pool and self.alone):
                        raise
                    # A Pool is replacing a worker, in a thread. An error there would leave its jobs waiting.
                    failure = UnsendableError(f"a new worker of this pool could not start ({describe(error)})")
                    parcel = {"failure": failure, "handles": handles.Handles(heir)}
                inherited = parcel["handles"]
                parcel["queues"] = _pickle_queues(args[:2], inherited) if in_pool else None
        finally:
            if collecting:
                gc.enable()
        self.keep = inherited.named()
        self._relay, names = streams.open_relay()
        parcel["handles"], parcel["relay"] = inherited.pickles, (self._relay, names)
        parcel["options"] = {"saves": options.saves, "exclude": options.exclude}
        return heir.dumps(parcel)

    def _freeze(self, heir: handles.Heir) -> dict[str, Any]:
        batch, inherited = self.batch, handles.Handles(heir)
        batch.drop_snapshot()
        batch.snapshot = snapshot = Snapshot(
            self.process,
            inherited,
            # dill sends any later lambda without its globals, counting on the worker to have them.
            takes_anything=self.package == "multiprocess",
            shares_tensors=self._was_asked_for(),
        )
        batch.handle_count = len(inherited.objects) if heir.requests == inherited.requests else -1
        report.record(self.process.name, snapshot)
        snapshot.warn()
        if options.preload:
            spares.note_packages(set(filter(origins.is_installed, snapshot.common.modules)))
        return _parcel(snapshot, inherited, None)

    def _follow(self, heir: handles.Heir) -> dict[str, Any] | None:
        """Use the batch's snapshot again, if this process adds nothing to it but handles and plain values."""
        snapshot = self.batch.snapshot
        if snapshot is None or self.batch.handle_count < 0:
            return None
        inherited = snapshot.common.handles.again(heir, self.batch.handle_count)
        follower = Follower(Common(snapshot.common.libraries, inherited), snapshot.parts)
        follower.freeze(self.process)
        if follower.needs or follower.tokens or follower.met or follower.mapped:
            return None
        report.add_worker()
        return _parcel(snapshot, inherited, follower.output.getvalue())

    def _was_asked_for(self) -> bool:
        """Whether the code chose this start method. It then counts on torch to share the tensors in the arguments."""
        if internals.default_start_method(self.package) != self.method:
            return True
        codes = [(frame.f_globals.get("__name__"), frame.f_code.co_name) for frame in internals.caller_frames()]
        return ("torch.multiprocessing.spawn", "spawn") in codes


def _parcel(snapshot: Snapshot, inherited: handles.Handles, process: bytes | None) -> dict[str, Any]:
    store = snapshot.common.store
    content = store.unwritten if store.file is None else handles.Descriptor(store.file.fileno())
    return {"failure": None, "handles": inherited, "store": content, "index": snapshot.index, "process": process}


def _pickle_queues(queues: object, inherited: handles.Handles) -> bytes:
    """A pool's queues on their own, so that a worker that cannot start can say so."""
    freezer = Freezer(Common(Libraries(search=False), inherited))
    freezer.freeze(queues)
    return freezer.output.getvalue()
