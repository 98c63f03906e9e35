"""`multiprocessing` and `concurrent.futures`.

tests/checker/live/test_private_names.py fails if a private name here moves.
"""

import sys
from collections.abc import Callable
from typing import Any

from jupyter_spawnsafe.libraries.schema import POOL, WHOLE, Library, LiveApi, TaskMethod, WorkerApi
from jupyter_spawnsafe.objects.private import has_started


def _has_server_process(manager: Any) -> bool:
    """A manager that only connects, or serves in this process, sends nothing."""
    return "_process" in vars(manager)


def _is_thread_pool(pool: Any) -> bool:
    return isinstance(pool, sys.modules["multiprocessing.pool"].ThreadPool)


def start_method_in(attribute: str) -> Callable[[Any], str | None]:
    """Make a reader of the start method of objects that keep their context in `attribute`."""

    def start_method(launcher: Any) -> str | None:
        context = vars(launcher).get(attribute)
        if context is None:
            return None
        return str(context.get_start_method())

    return start_method


# torch.multiprocessing exports the same objects.
_PACKAGES = "multiprocessing torch.multiprocessing"
_INITIALIZER_PARTS = {"initializer": "_initializer", "initargs": "_initargs"}

PROCESS = WorkerApi(
    "a Process",
    "process",
    _PACKAGES,
    "Process",
    parameters="group target name args kwargs",
    sends=WHOLE,
    starts_on="start",
    live=LiveApi(
        "multiprocessing.process",
        "BaseProcess",
        sends={"target": "_target", "args": "_args", "kwargs": "_kwargs", WHOLE: ""},
        set_later="target args kwargs",
        has_started=has_started,
        start_method=lambda process: getattr(type(process), "_start_method", None),
    ),
    pickled_in={"multiprocessing.process.start": "self"},
)
PROCESS_POOL = WorkerApi(
    "Pool workers",
    "pool",
    _PACKAGES,
    "Pool",
    parameters="processes initializer initargs",
    sends="initializer initargs",
    initializer="initializer",
    initializer_arguments="initargs",
    task_methods={
        "map": TaskMethod("func iterable", "item"),
        "imap": TaskMethod("func iterable", "item"),
        "imap_unordered": TaskMethod("func iterable", "item"),
        "map_async": TaskMethod("func iterable chunksize callback", "item", deferred=True),
        "starmap": TaskMethod("func iterable", "starred item"),
        "starmap_async": TaskMethod("func iterable chunksize callback", "starred item", deferred=True),
        "apply": TaskMethod("func args kwds", "args"),
        "apply_async": TaskMethod("func args kwds callback", "args", deferred=True),
    },
    live=LiveApi(
        "multiprocessing.pool",
        "Pool",
        sends=_INITIALIZER_PARTS,
        uses_threads=_is_thread_pool,
        start_method=start_method_in("_ctx"),
        started_in={"multiprocessing.pool.__init__": "self"},
        watched_methods="apply_async map map_async starmap starmap_async imap imap_unordered",
    ),
)
MANAGER = WorkerApi(
    "a manager's process",
    "manager",
    _PACKAGES,
    "BaseManager SyncManager",
    sends=WHOLE,
    starts_on="start",
    live=LiveApi(
        "multiprocessing.managers",
        "BaseManager",
        sends={"register": "_registry", WHOLE: "__class__"},
        has_workers=_has_server_process,
        start_method=start_method_in("_ctx"),
        started_in={"multiprocessing.managers.start": "self"},
    ),
)
STARTED_MANAGER = MANAGER._replace(names="Manager", starts_on="", live=None)
_QUEUE = WorkerApi(
    "a multiprocessing queue",
    "channel",
    _PACKAGES,
    "Queue SimpleQueue JoinableQueue",
    pickled_in={"multiprocessing.queues.put": "obj"},
)
_PIPE = WorkerApi(
    "a multiprocessing pipe",
    "channel",
    _PACKAGES,
    "Pipe",
    has_two_ends=True,
    pickled_in={"multiprocessing.connection.send": "obj"},
)
_EXECUTOR = WorkerApi(
    "ProcessPoolExecutor workers",
    "pool",
    "concurrent",
    "ProcessPoolExecutor",
    parameters="max_workers mp_context initializer initargs",
    sends="initializer initargs",
    context="mp_context",
    starts_with_tasks=True,
    grows_to="max_workers",
    initializer="initializer",
    initializer_arguments="initargs",
    task_methods={"map": TaskMethod("fn", "zipped"), "submit": TaskMethod("fn", "direct", deferred=True)},
    live=LiveApi(
        "concurrent.futures.process",
        "ProcessPoolExecutor",
        sends=_INITIALIZER_PARTS,
        start_method=start_method_in("_mp_context"),
        started_in={"concurrent.futures.process._spawn_process": "self"},
        watched_methods="submit",
    ),
)

LIBRARY = Library(
    pure="multiprocessing.cpu_count",
    never_fails="multiprocessing.**",
    harmless_state="multiprocessing.set_start_method multiprocessing.set_forkserver_preload "
    "multiprocessing.**Manager.register",
    thread_apis="multiprocessing.dummy**",
    worker_apis=(PROCESS_POOL, _EXECUTOR, MANAGER, STARTED_MANAGER, PROCESS, _QUEUE, _PIPE),
    like_multiprocessing="multiprocessing.**",
    refused={POOL: "multiprocessing.ThreadPool multiprocessing.Pool"},
    inherited_only="multiprocessing.Queue multiprocessing.SimpleQueue multiprocessing.JoinableQueue "
    "multiprocessing.Lock multiprocessing.RLock multiprocessing.Semaphore multiprocessing.Event "
    "multiprocessing.Condition multiprocessing.Barrier multiprocessing.Value multiprocessing.Array",
    stateless="multiprocessing.Lock multiprocessing.RLock multiprocessing.Semaphore "
    "multiprocessing.BoundedSemaphore multiprocessing.Event multiprocessing.Condition "
    "multiprocessing.Barrier multiprocessing.Value multiprocessing.Array multiprocessing.RawValue "
    "multiprocessing.RawArray multiprocessing.get_context multiprocessing.get_start_method "
    "multiprocessing.get_all_start_methods multiprocessing.current_process "
    "multiprocessing.parent_process multiprocessing.active_children "
    "multiprocessing.freeze_support multiprocessing.cpu_count multiprocessing.wait "
    "multiprocessing.SharedMemory multiprocessing.ShareableList multiprocessing.ThreadPool "
    "multiprocessing.dummy.** multiprocessing.result multiprocessing.proxy",
    faithful="multiprocessing.Lock multiprocessing.RLock multiprocessing.Semaphore "
    "multiprocessing.BoundedSemaphore multiprocessing.Event multiprocessing.Condition "
    "multiprocessing.Barrier multiprocessing.Value multiprocessing.Array multiprocessing.RawValue "
    "multiprocessing.RawArray multiprocessing.Queue multiprocessing.SimpleQueue "
    "multiprocessing.JoinableQueue multiprocessing.Pipe multiprocessing.SharedMemory "
    "multiprocessing.ShareableList multiprocessing.cpu_count multiprocessing.result "
    "multiprocessing.proxy multiprocessing.Process multiprocessing.get_start_method",
    keeps_attributes="multiprocessing.Process",
    unfaithful="multiprocessing.buf multiprocessing.get_obj",
    state_handles="multiprocessing.current_process",
    plain_results="multiprocessing.name multiprocessing.value multiprocessing.size multiprocessing.pid",
)
