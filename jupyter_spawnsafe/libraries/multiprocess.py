"""multiprocess, which is `multiprocessing` with dill, and pathos and p_tqdm, which are built on it."""

from jupyter_spawnsafe.libraries.multiprocessing import MANAGER, PROCESS, PROCESS_POOL, STARTED_MANAGER
from jupyter_spawnsafe.libraries.schema import Library, TaskMethod, WorkerApi

_POOL = PROCESS_POOL._replace(names="Pool _ProcessPool")
_MAP = TaskMethod("f", "zipped")
_PIPE = TaskMethod("f", "direct")
# pathos keeps its workers after `with` ends, and gives them to the next pool of the same size.
_PATHOS_POOL = WorkerApi(
    "pathos' workers",
    "pool",
    "pathos",
    "ProcessPool ProcessingPool",
    parameters="nodes",
    sends="initializer initargs",
    by_value=True,
    started_by="multiprocess",
    reuses_workers=True,
    initializer="initializer",
    initializer_arguments="initargs",
    task_methods={
        **dict.fromkeys(("map", "imap", "uimap"), _MAP),
        "amap": _MAP._replace(deferred=True),
        "pipe": _PIPE,
        "apipe": _PIPE._replace(deferred=True),
    },
)
_P_TQDM = WorkerApi(
    "p_tqdm's workers",
    "map",
    "p_tqdm",
    "p_map p_imap p_umap p_uimap",
    parameters="function",
    sends="function",
    by_value=True,
    function="function",
)

LIBRARY = Library(
    distributions={"multiprocess": "multiprocess", "dill": "dill", "pathos": "pathos", "p_tqdm": "p-tqdm"},
    returns_data="dill.**",
    harmless_state="multiprocess.set_start_method",
    thread_apis="multiprocess.dummy**",
    worker_apis=(
        _PATHOS_POOL,
        _P_TQDM,
        *(
            api._replace(
                packages="multiprocess pathos", by_value=True, started_by="multiprocess", live=None, pickled_in={}
            )
            for api in (PROCESS, MANAGER, STARTED_MANAGER, _POOL)
        ),
    ),
    like_multiprocessing="multiprocess.**",
    unpicklers="dill",
    stateless="multiprocess.get_context multiprocess.cpu_count multiprocess.current_process "
    "multiprocess.freeze_support pathos.cpu_count pathos.ThreadPool pathos.SerialPool dill.dump "
    "dill.dumps dill.load dill.loads",
)
