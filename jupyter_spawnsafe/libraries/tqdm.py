"""tqdm, and qqdm, which is a progress bar like it."""

from jupyter_spawnsafe.libraries.schema import Library, WorkerApi

_PROCESS_MAP = WorkerApi(
    "the workers of process_map", "map", "tqdm", "process_map", parameters="fn", sends="fn", function="fn"
)

LIBRARY = Library(
    distributions={"tqdm": "tqdm", "qqdm": "qqdm"},
    solvers="tqdm.contrib.**",
    worker_apis=(_PROCESS_MAP,),
    wraps_iterable="tqdm.tqdm qqdm.qqdm",
    stateless="tqdm.** qqdm.**",
    state_setters="tqdm.pandas",
    repeatable="tqdm.pandas",
    only_reads="tqdm.**",
    faithful="tqdm.process_map tqdm.thread_map",
    uses_state_of={
        "tqdm": "",
    },
    stores_objects="tqdm.contrib.**",
)
