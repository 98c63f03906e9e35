"""multiprocess, which is `multiprocessing` with dill, and pathos, which is built on it."""

from dataclasses import replace

from jupyter_spawnsafe.libraries.multiprocessing import MANAGER, PROCESS, PROCESS_POOL, STARTED_MANAGER
from jupyter_spawnsafe.libraries.schema import Library

_POOL = replace(PROCESS_POOL, names="Pool ProcessPool ProcessingPool")

LIBRARY = Library(
    distributions={"multiprocess": "multiprocess", "dill": "dill"},
    returns_data="dill.**",
    harmless_state="multiprocess.**",
    thread_apis="multiprocess.dummy**",
    worker_apis=tuple(
        replace(api, packages="multiprocess pathos", by_value=True, live=None, pickled_in={})
        for api in (PROCESS, MANAGER, STARTED_MANAGER, _POOL)
    ),
    like_multiprocessing="multiprocess.**",
    unpicklers="dill",
)
