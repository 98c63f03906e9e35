"""The private names of CPython and IPython that we use, each with its reason.

`missing()` lets the reducers refuse a Python that has moved one that they hook, before they change anything. The names
that are only matched by their text have a test. A third-party library's private names are in that library's own file,
and what leans on how CPython lays an object out is in `runtime/process/cpython_layout.py`. A `package` here is
`multiprocessing`, or a copy with the same internals.
"""

from __future__ import annotations

import sys
from importlib import import_module

from jupyter_spawnsafe.objects.contents import instance_dict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import FrameType, ModuleType, TracebackType
    from typing import Any

START_PROCESS = "_Popen"  # The only place that sees a process together with its start method.
START_POOL = "_repopulate_pool"  # Starts the workers that can share one snapshot.
SEND_TASK = "_quick_put"  # The one place that knows which workers a task is for.
COLLECT_RESULTS = "_handle_results"  # Dies of a result that cannot be unpickled.
DRAIN_TASKS = "_help_stuff_finish"  # Unpickles leftover tasks for nothing.
BURY_WORKERS = "_join_exited_workers"  # The one place that sees a pool's worker end.
WAKE_SUPERVISOR = "_get_sentinels"  # Lists what wakes the thread that replaces a pool's workers.
START_EXECUTOR = "_launch_processes"  # Starts the workers that can share one snapshot.
LAZY_EXECUTOR = "_safe_to_dynamically_spawn_children"  # False under fork, where all workers start at once.
ABC_STATE = "_abc_impl"  # An abstract class's registry, which cannot be pickled.
MAIN_SCRIPT = ("init_main_from_name", "init_main_from_path")  # Make a worker import the main script.
DATACLASS_MARKERS = ("_MISSING_TYPE", "_FIELD_BASE", "_HAS_DEFAULT_FACTORY_CLASS", "_KW_ONLY_TYPE")

PROCESS_PARTS = {"target": "_target", "args": "_args", "kwargs": "_kwargs"}
"""Where a Process keeps what it was given, until it has started."""

_REQUIRED = {
    "multiprocessing.context": [f"SpawnProcess.{START_PROCESS}", "get_spawning_popen", "set_spawning_popen"],
    "multiprocessing.process": ["BaseProcess._bootstrap"],
    "multiprocessing.util": ["_args_from_interpreter_flags"],
    "multiprocessing.spawn": ["get_preparation_data"],
    "multiprocessing.reduction": ["dump", "ForkingPickler.dumps", "ForkingPickler._extra_reducers"],
    "multiprocessing.queues": ["Queue._feed", "Queue._on_queue_feeder_error"],
    "multiprocessing.pool": [
        "worker",
        "ExceptionWithTraceback",
        *(f"Pool.{name}" for name in (START_POOL, COLLECT_RESULTS, DRAIN_TASKS, BURY_WORKERS, WAKE_SUPERVISOR)),
    ],
    "_abc": ["_abc_init", "_get_dump"],
}
_REQUIRED_ATTRIBUTES = {  # Those of instances, looked for in the code that sets them.
    ("multiprocessing.process", "BaseProcess"): [*PROCESS_PARTS.values(), "_name"],
    ("multiprocessing.queues", "SimpleQueue"): ["_reader", "_writer", "_rlock", "_wlock"],
    ("multiprocessing.queues", "Queue"): ["_sem"],
    ("multiprocessing.pool", "Pool"): [SEND_TASK, "_pool", "_state", "_cache", "_taskqueue", "_inqueue", "_outqueue"],
}
if sys.version_info >= (3, 10, 5):  # Before that, an executor has no way to start its workers together.
    _REQUIRED["concurrent.futures.process"] = [f"ProcessPoolExecutor.{START_EXECUTOR}"]
    _REQUIRED_ATTRIBUTES["concurrent.futures.process", "ProcessPoolExecutor"] = [LAZY_EXECUTOR]


def missing() -> list[str]:
    """The names that the reducers need and this Python lacks."""
    gone = []
    for module, names in _REQUIRED.items():
        for name in names:
            owner: object = import_module(module)
            for step in name.split("."):
                owner = getattr(owner, step, None)
            if owner is None:
                gone.append(f"{module}.{name}")
    for (module, cls), names in _REQUIRED_ATTRIBUTES.items():
        initializer = getattr(import_module(module), cls).__init__
        while hasattr(initializer, "__wrapped__"):
            initializer = initializer.__wrapped__
        gone += [f"{module}.{cls}.{name}" for name in names if name not in initializer.__code__.co_names]
    return gone


# Start methods and processes


def default_start_method(package: str = "multiprocessing") -> str:
    """The platform's start method, whatever `set_start_method` has chosen since."""
    method: str = import_module(f"{package}.context")._default_context._default_context.get_start_method()
    return method


def set_default_start_method(contexts: ModuleType, method: str) -> None:
    """Change the platform's start method in a package's `context` module. `set_start_method` can still be called."""
    contexts._default_context._default_context = contexts._default_context.get_context(method)


def interpreter_flags() -> list[str]:
    """The options with which `multiprocessing` starts an interpreter like this one."""
    flags: list[str] = import_module("multiprocessing.util")._args_from_interpreter_flags()
    return flags


def process_name(process: Any) -> dict[str, str]:
    """All that a `Popen` reads from a process before it pickles it."""
    return {"_name": process._name}


def process_call(process: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The target, the arguments and the keywords of a process that has yet to start."""
    attributes = vars(process)
    return attributes.get("_target"), attributes.get("_args", ()), attributes.get("_kwargs", {})


def has_started(process: object) -> bool:
    """Whether `start` was called on a process. Its `pid` would raise once it is closed."""
    return vars(process).get("_popen") is not None or bool(vars(process).get("_closed"))


def is_forked(process: Any) -> bool:
    return type(process._popen).__module__.endswith(".popen_fork")


class Bootstrapped:
    """What a new interpreter expects in place of a process: something to call `_bootstrap` on."""

    def run(self, parent_sentinel: int | None) -> int:
        raise NotImplementedError

    def _bootstrap(self, parent_sentinel: int | None = None) -> int:
        return self.run(parent_sentinel)


def bootstrap(process: Any, parent_sentinel: int | None) -> int:
    """Run a process object in this interpreter, and return its exit status."""
    status: int = process._bootstrap(parent_sentinel)
    return status


def mark_inheriting(process: Any, inheriting: bool) -> None:
    """Set or clear the flag by which a manager's proxy, as it is unpickled, leaves its count to `_bootstrap`."""
    if inheriting:
        process._inheriting = True
    else:
        del process._inheriting


def serves_its_parent(target: object) -> bool:
    """Whether this is the loop of an executor's worker or of a manager, which waits for ever if the parent dies."""
    return getattr(target, "__name__", None) in ("_process_worker", "_run_server")


def run_exit_functions() -> None:
    import atexit

    atexit._run_exitfuncs()


# Pickling, queues and pools


def registered_reducers(package: str = "multiprocessing") -> dict[type, Callable[[Any], Any]]:
    """The live table in which libraries register how their objects cross between processes."""
    table: dict[type, Callable[[Any], Any]] = import_module(f"{package}.reduction").ForkingPickler._extra_reducers
    return table


def only_while_spawning(traceback: TracebackType | None) -> bool:
    """Whether an error only says that a queue, a lock or the like cannot be pickled unless a process is starting."""
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    return traceback is not None and traceback.tb_frame.f_code.co_name == "assert_spawning"


def read_end(queue: Any) -> Any:
    return queue._reader


def read_lock(queue: Any) -> Any:
    return queue._rlock


def write_end(queue: Any) -> Any:
    return queue._writer


def write_lock(queue: Any) -> Any:
    return queue._wlock


def workers_of_open_pool(pool: Any) -> list[Any]:
    """The live list of a pool's workers. It is empty for a pool that takes no more tasks."""
    workers: list[Any] = pool._pool if vars(pool).get("_state") == "RUN" else []
    return workers


def workers_of_closed_pool(pool: Any) -> list[Any]:
    """Those of a pool that takes no more tasks, if it still waits for some."""
    return list(pool._pool) if vars(pool).get("_state") == "CLOSE" and pool._cache else []


def shared_heap() -> list[Any]:
    """The mappings in which `multiprocessing` keeps its shared values and arrays."""
    heap = sys.modules.get("multiprocessing.heap")
    return [arena.buffer for arena in heap.BufferWrapper._heap._arenas] if heap else []


def set_mapping(memmap: Any, mapping: object) -> None:
    memmap._mmap = mapping


def workers_of_executor(executor: Any) -> list[Any]:
    return list((vars(executor).get("_processes") or {}).values())


def jobs_and_queues(pool: Any) -> tuple[dict[int, Any], list[Any]]:
    """The live table of a pool's unfinished jobs, and its queues of tasks and of results."""
    return pool._cache, [pool._inqueue, pool._outqueue]


def queue_tasks(pool: Any, tasks: Iterable[object]) -> None:
    """Have a pool's thread send these to its workers. None tells a worker to end."""
    pool._taskqueue.put((tasks, None))


def is_told_to_stop(thread: Any) -> bool:
    """Whether the pool that this thread serves is being terminated."""
    return bool(thread._state != "RUN")


def fail_job(job: Any, error: Exception) -> None:
    """Give an error to each task of a job that has no result, once all its tasks have been sent."""
    missing: Iterable[int] = range(getattr(job, "_number_left", 1))
    if hasattr(job, "_unsorted"):  # That of `imap`.
        missing = [index for index in range(job._index, job._length or 0) if index not in job._unsorted]
    for index in missing:
        job._set(index, (False, error))


def free_places(queue: Any) -> Any:
    """The semaphore that a full `Queue` waits on."""
    return queue._sem


def is_closed(queue: Any) -> bool:
    return bool(queue._closed)


def has_stock_feeder(queue: Any, stock: Any) -> bool:
    """Whether a queue's thread is that of the class `stock`. A subclass may have its own, with another pickler."""
    return type(queue)._feed is stock._feed


def reports_failures(queue: Any, stock: Any) -> bool:
    """Whether a queue does more than the class `stock` about an item that cannot be pickled, which only prints."""
    return type(queue)._on_queue_feeder_error is not stock._on_queue_feeder_error


def chunk_of_calls(function: Any, args: tuple[Any, ...]) -> tuple[Any, list[Any]] | None:
    """The user's function and the arguments of each call, if this is a task that `map` made."""
    name = getattr(getattr(function, "func", function), "__name__", None)
    if name == "mapstar":
        return args[0][0], [(item,) for item in args[0][1]]
    if name == "starmapstar":
        return args[0][0], list(args[0][1])
    if name == "_process_chunk":
        return function.args[0], list(args[0])
    return None


def unused_executor_arguments(executor: Any) -> tuple[Any, ...] | None:
    """What made a `ThreadPoolExecutor`, unless it has threads."""
    state = vars(executor)
    if state["_threads"] or state["_shutdown"]:
        return None
    if "_initializer" in state:
        initializer, arguments = state["_initializer"], state["_initargs"]
    else:  # Since Python 3.14.
        context = state["_create_worker_context"]()
        initializer, arguments = context.initializer, context.initargs
    return state["_max_workers"], state["_thread_name_prefix"], initializer, arguments


def shared_memory_map(block: Any) -> Any:
    """The `mmap` of a `SharedMemory`."""
    return block._mmap


def is_shared_ctype(value: object) -> bool:
    """Whether a ctypes object was made by `RawArray` or `RawValue`."""
    return hasattr(value, "_wrapper")


# Classes and other objects of the standard library


def start_abstract_class(cls: type) -> None:
    """Give a class its registry, as `ABCMeta.__new__` does."""
    import_module("_abc")._abc_init(cls)


def virtual_subclasses(cls: type) -> list[type]:
    """The classes that were registered with an abstract class."""
    registered = [reference() for reference in import_module("_abc")._get_dump(cls)[0]]
    return [subclass for subclass in registered if subclass is not None]


def enum_member(cls: Any, name: str | None, value: object) -> object:
    """The member of a finished enum, found by name where it has one, which spares comparing values."""
    return cls._member_map_[name] if name in cls._member_map_ else cls(value)


def enum_identity(member: Any) -> tuple[str | None, object]:
    """A member's name and value. The enum may give `name` and `value` another meaning."""
    return member._name_, member._value_


def ctypes_array_shape(cls: type) -> tuple[type, int] | None:
    """The element and the length of an array type that multiplication made."""
    made = vars(cls)
    if "_length_" in made and "_Array_" in cls.__name__:
        return made["_type_"], made["_length_"]
    return None


def is_held_by_this_thread(reentrant_lock: Any) -> bool:
    return bool(reentrant_lock._is_owned())


def compressed_source(archive: Any) -> Any:
    """The file under a `GzipFile`, `BZ2File` or `LZMAFile`."""
    return archive.fileobj if hasattr(archive, "fileobj") else archive._fp


def zip_member_source(member: Any) -> Any:
    """The archive file under a member that `ZipFile.open` returned."""
    return member._fileobj._file


def logging_level_names(logging: ModuleType) -> dict[int, str]:
    """The name of each level. The public list came with Python 3.11, and holds aliases too."""
    return dict(logging._levelToName)


def is_being_imported(module: object) -> bool:
    spec = (instance_dict(module) or {}).get("__spec__")
    return bool(getattr(spec, "_initializing", False))


def is_lazy_module(module: object) -> bool:
    """Whether `importlib.util.LazyLoader` has yet to run this module."""
    return type(module).__name__ == "_LazyModule"


def caller_frames() -> list[FrameType]:
    """The frames that led to the caller, innermost first, without the cost of importing `inspect`.

    Its own is left out. Holding that would make a cycle, which keeps all their variables until the collector runs.
    """
    frame: FrameType | None = sys._getframe(1).f_back
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


# IPython


def cell_history(namespace: dict[str, Any]) -> list[str]:
    """IPython's cells as Python, under the name that users do not rebind as they do `In`."""
    history = namespace.get("_ih")
    return history if type(history) is list else []


def stored_errors(history_manager: object) -> dict[int, dict[str, Any]]:
    """The errors of past cells, by execution count. IPython keeps them from version 9."""
    return dict(getattr(history_manager, "exceptions", {}))


def write_under_tee(function: Any) -> Any:
    """The real `write` of standard output, if this is the closure that IPython 9 puts over it while a cell runs."""
    if function.__qualname__ != "InteractiveShell._tee.<locals>.write":
        return None
    cells = dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))
    return cells["original_write"].cell_contents if "original_write" in cells else None
