"""Every private name of another library that the reducers use, each with its reason.

`missing()` lets `enable()` refuse a Python that has moved one, before anything is changed.
"""

from __future__ import annotations

import gc
import sys
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

# `multiprocess` is a copy of `multiprocessing` that pickles with dill. Its internals are the same.
PACKAGES = ("multiprocessing", "multiprocess")

START = "_Popen"  # The only place that sees a process together with its start method.
START_POOL = "_repopulate_pool"  # Starts the workers that can share one snapshot.
SEND_TASK = "_quick_put"  # The one place that knows which workers a task is for.
COLLECT_RESULTS = "_handle_results"  # Dies of a result that cannot be unpickled.
DRAIN_TASKS = "_help_stuff_finish"  # Unpickles leftover tasks for nothing.
START_EXECUTOR = "_launch_processes"
LAZY_EXECUTOR = "_safe_to_dynamically_spawn_children"  # False under fork, where all workers start at once.
LOADER_ITERATOR = "_MultiProcessingDataLoaderIter"  # Its `__init__` starts a DataLoader's workers.
TORCH_SAVES = ("_save", "_legacy_save")  # Below `torch.save`, which people import by name.
DILL_MODULE, DILL_FUNCTION = "dill._dill", "_create_function"  # Rebuilds a function, but not its globals.
ABC_STATE = "_abc_impl"
MAIN_SCRIPT = ("init_main_from_name", "init_main_from_path")  # Make a worker import the main script.

_REQUIRED = {
    "multiprocessing.context": [f"SpawnProcess.{START}", "get_spawning_popen", "set_spawning_popen"],
    "multiprocessing.process": ["BaseProcess._bootstrap"],
    "multiprocessing.spawn": ["get_preparation_data"],
    "multiprocessing.reduction": ["dump", "ForkingPickler.dumps", "ForkingPickler._extra_reducers"],
    "multiprocessing.queues": ["Queue._feed", "Queue._on_queue_feeder_error"],
    "multiprocessing.pool": [
        "worker",
        "ExceptionWithTraceback",
        *(f"Pool.{name}" for name in (START_POOL, COLLECT_RESULTS, DRAIN_TASKS)),
    ],
    "_abc": ["_abc_init", "_get_dump"],
}
_REQUIRED_ATTRIBUTES = {  # Those of instances, looked for in the code that sets them.
    ("multiprocessing.process", "BaseProcess"): ["_target", "_args", "_kwargs", "_name"],
    ("multiprocessing.queues", "SimpleQueue"): ["_reader", "_rlock"],
    ("multiprocessing.queues", "Queue"): ["_sem"],
    ("multiprocessing.pool", "Pool"): [SEND_TASK],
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


def registered_reducers(package: str = "multiprocessing") -> dict[type, Callable[[Any], Any]]:
    """The live table in which torch and others register how their objects cross."""
    table: dict[type, Callable[[Any], Any]] = import_module(f"{package}.reduction").ForkingPickler._extra_reducers
    return table


def process_name(process: Any) -> dict[str, str]:
    """All that a `Popen` reads from a process before it pickles it."""
    return {"_name": process._name}


def process_call(process: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    attributes = vars(process)
    return attributes.get("_target"), attributes.get("_args", ()), attributes.get("_kwargs", {})


class Bootstrapped:
    """What a new interpreter expects in place of a process: something to call `_bootstrap` on."""

    def run(self, parent_sentinel: int | None) -> int:
        raise NotImplementedError

    def _bootstrap(self, parent_sentinel: int | None = None) -> int:
        return self.run(parent_sentinel)


def bootstrap(process: Any, parent_sentinel: int | None) -> int:
    status: int = process._bootstrap(parent_sentinel)
    return status


def mark_inheriting(process: Any, inheriting: bool) -> None:
    """While this is set, a manager's proxy that is unpickled leaves its reference count to `_bootstrap`."""
    if inheriting:
        process._inheriting = True
    else:
        del process._inheriting


def run_exit_functions() -> None:
    import atexit

    atexit._run_exitfuncs()


def caller_frames() -> list[Any]:
    frame: Any = sys._getframe(1)
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def read_end(queue: Any) -> Any:
    return queue._reader


def read_lock(queue: Any) -> Any:
    return queue._rlock


def free_places(queue: Any) -> Any:
    """The semaphore that a full `Queue` waits on."""
    return queue._sem


def has_stock_feeder(queue: Any, stock: Any) -> bool:
    """loky's has its own, with another pickler."""
    return type(queue)._feed is stock._feed


def reports_failures(queue: Any, stock: Any) -> bool:
    return type(queue)._on_queue_feeder_error is not stock._on_queue_feeder_error


def serves_its_parent(target: object) -> bool:
    """Whether this is the loop of an executor's worker or of a manager, which waits for ever if the parent dies."""
    return getattr(target, "__name__", None) in ("_process_worker", "_run_server")


def is_loader_worker(target: object) -> bool:
    return getattr(target, "__module__", None) == "torch.utils.data._utils.worker"


def shared_memory_map(block: Any) -> Any:
    return block._mmap


def start_abstract_class(cls: type) -> None:
    """The part of `ABCMeta.__new__` that gives a class its registry."""
    import_module("_abc")._abc_init(cls)


def virtual_subclasses(cls: type) -> list[type]:
    return [found for reference in import_module("_abc")._get_dump(cls)[0] if (found := reference()) is not None]


def enum_member(cls: Any, name: str | None, value: object) -> object:
    """The member of a finished enum, without the cost of comparing values where the name will do."""
    return cls._member_map_[name] if name in cls._member_map_ else cls(value)


def enum_identity(member: Any) -> tuple[str | None, object]:
    return member._name_, member._value_


def owns_lock(lock: Any) -> int:
    """How many times this thread holds a reentrant lock."""
    return int(repr(lock).split("count=")[1].split()[0]) if lock._is_owned() else 0


def cache_entries(cached: Any) -> tuple[Any, object, list[tuple[Any, Any]]]:
    """An `lru_cache`'s function, the mark before keywords in its keys, and its entries, oldest first.

    It has no interface for these, but it shows them to the garbage collector.
    """
    parts = gc.get_referents(cached)
    position = max(index for index, part in enumerate(parts) if type(part) is object)
    table, function, mark = parts[position - 2 : position + 1]
    if cached.cache_info().maxsize is None:
        return function, mark, list(table.items())
    return function, mark, list(zip(parts[1 : position - 2 : 3], parts[2 : position - 2 : 3], strict=True))


def newline_setting(text_file: Any) -> str | None:
    """The `newline` that a text file was opened with. It is the second string that it shows to the collector."""
    strings = [part for part in gc.get_referents(text_file) if type(part) is str]
    return strings[1] if strings[1] in ("", "\n", "\r", "\r\n") else None


def compressed_source(archive: Any) -> Any:
    """The file under a `GzipFile`, `BZ2File` or `LZMAFile`."""
    return archive.fileobj if hasattr(archive, "fileobj") else archive._fp


def zip_member_source(member: Any) -> Any:
    """The archive file under a member that `ZipFile.open` returned."""
    return member._fileobj._file


def storage_identity(storage: Any) -> int:
    """The same for all Python objects that wrap one storage."""
    identity: int = storage._cdata
    return identity


def untyped_storage(storage: Any) -> Any:
    """`untyped()`, without its deprecation warning."""
    return storage._untyped_storage


def torch_print_options(torch: ModuleType) -> dict[str, Any]:
    return dict(vars(torch._tensor_str.PRINT_OPTS))


def changed_pandas_options(pandas: ModuleType) -> dict[str, Any]:
    """There is no public list of the options, and `get_option` warns of deprecated ones."""
    config = pandas._config.config
    values = {key: pandas.get_option(key) for key in config._registered_options.keys() - config._deprecated_options}
    return {key: value for key, value in values.items() if value != config._registered_options[key].defval}


def logging_level_names(logging: ModuleType) -> dict[int, str]:
    return dict(logging._levelToName)


def submodules_of(attributes: dict[str, Any]) -> dict[str, object]:
    """The children of a torch module, which its user reaches as attributes."""
    children = attributes.get("_modules")
    return children if isinstance(children, dict) else {}


def cell_history(namespace: dict[str, Any]) -> list[str]:
    """IPython's cells as Python, under the name that users do not rebind as they do `In`."""
    history = namespace.get("_ih")
    return history if type(history) is list else []


def is_being_imported(module: object) -> bool:
    return bool(getattr(vars(module).get("__spec__"), "_initializing", False))


def is_shared_ctype(value: object) -> bool:
    """Whether a ctypes object was made by `RawArray` or `RawValue`."""
    return hasattr(value, "_wrapper")


def ctypes_array_shape(cls: type) -> tuple[type, int] | None:
    """The element and length of an array type that multiplication made."""
    made = vars(cls)
    return (made["_type_"], made["_length_"]) if "_length_" in made and "_Array_" in cls.__name__ else None


def typed_storage(torch: ModuleType, storage: Any, dtype: Any) -> Any:
    """Without its deprecation warning."""
    return torch.storage.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


def is_torch_memory(value: object) -> bool:
    """Whether reducing it would share memory, which a search for paths must not do."""
    return type(value).__module__.startswith("torch") and type(value) in registered_reducers()


def chunk_of_calls(function: Any, args: tuple[Any, ...]) -> tuple[Any, list[Any]] | None:
    """The user's function and its arguments in a task that `map` made."""
    name = getattr(getattr(function, "func", function), "__name__", None)
    if name == "mapstar":
        return args[0][0], [(item,) for item in args[0][1]]
    if name == "starmapstar":
        return args[0][0], list(args[0][1])
    return (function.args[0], list(args[0])) if name == "_process_chunk" else None


def is_history_name(name: str) -> bool:
    """Whether IPython keeps inputs, outputs or itself in the global of this name."""
    stem = name.rstrip("0123456789")
    return stem in ("_", "__", "___", "_i", "_ii", "_iii") or name in ("In", "Out", "_ih", "_oh", "_dh", "__builtin__")


def default_start_method(package: str) -> str:
    """The platform's, whatever `set_start_method` has chosen since."""
    method: str = import_module(f"{package}.context")._default_context._default_context.get_start_method()
    return method


def is_closed(queue: Any) -> bool:
    return bool(queue._closed)


def unused_executor_arguments(executor: Any) -> tuple[Any, ...] | None:
    """What made a `ThreadPoolExecutor`, unless it has threads. Python 3.14 keeps an initializer out of sight."""
    state = vars(executor)
    if state["_threads"] or state["_shutdown"] or "_initializer" not in state:
        return None
    return state["_max_workers"], state["_thread_name_prefix"], state["_initializer"], state["_initargs"]


def write_under_tee(function: Any) -> Any:
    """While a cell runs, IPython 9 replaces the `write` of standard output by a closure that holds the shell."""
    if function.__qualname__ != "InteractiveShell._tee.<locals>.write":
        return None
    cells = dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))
    return cells["original_write"].cell_contents if "original_write" in cells else None
