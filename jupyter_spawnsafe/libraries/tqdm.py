"""tqdm."""

from jupyter_spawnsafe.libraries.schema import Library, WorkerApi

_PROCESS_MAP = WorkerApi(
    "the workers of process_map", "map", "tqdm", "process_map", parameters="fn", sends="fn", function="fn"
)

LIBRARY = Library(
    distributions={"tqdm": "tqdm"},
    solvers="tqdm.contrib.**",
    worker_apis=(_PROCESS_MAP,),
    wraps_iterable="tqdm.tqdm",
)
