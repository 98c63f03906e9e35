"""mpire, as of version 2.10. Its pool starts workers for each map, and gives them the functions as they start."""

from jupyter_spawnsafe.libraries.schema import WHOLE, LeadingArgument, Library, LiveApi, TaskMethod, WorkerApi

_HOOKS = "worker_init worker_exit"
_MAP_PARAMETERS = "func iterable_of_args iterable_len max_tasks_active chunk_size n_splits worker_lifespan progress_bar"
_LAZY_MAP = TaskMethod(f"{_MAP_PARAMETERS} {_HOOKS}", "unpacked item", also_runs=_HOOKS, functions_at_start=True)
_APPLY = TaskMethod(f"func args kwargs callback error_callback {_HOOKS}", "args", also_runs=_HOOKS)

_POOL = WorkerApi(
    "mpire's workers",
    "pool",
    "mpire",
    "WorkerPool",
    parameters="n_jobs daemon cpu_ids shared_objects pass_worker_id use_worker_state start_method keep_alive use_dill",
    # Not only the parameter `shared_objects`: `set_shared_objects` can supply them later.
    sends=WHOLE,
    context="start_method",
    thread_context="threading",
    ignores_default_method=True,
    starts_with_tasks=True,
    by_value_if="use_dill",
    task_methods={
        "map": _LAZY_MAP._replace(parameters=f"{_MAP_PARAMETERS} concatenate_numpy_output {_HOOKS}"),
        "map_unordered": _LAZY_MAP,
        "imap": _LAZY_MAP,
        "imap_unordered": _LAZY_MAP,
        "apply": _APPLY,
        "apply_async": _APPLY._replace(deferred=True),
    },
    leading_arguments=(
        LeadingArgument("pass_worker_id", "number"),
        LeadingArgument("shared_objects", "given"),
        LeadingArgument("use_worker_state", "dict"),
    ),
    live=LiveApi(
        "mpire.pool",
        "WorkerPool",
        sends={
            "shared_objects": "pool_params.shared_objects",
            "func": "map_params.func",
            "worker_init": "map_params.worker_init",
            "worker_exit": "map_params.worker_exit",
        },
        uses_threads=lambda pool: pool.pool_params.start_method == "threading",
        by_value=lambda pool: pool.pool_params.use_dill,
        start_method=lambda pool: pool.pool_params.start_method,
        started_in={"mpire.pool._start_worker": "self"},
    ),
)

LIBRARY = Library(distributions={"mpire": "mpire"}, pure="mpire.cpu_count", worker_apis=(_POOL,))
