"""multiprocess, which is `multiprocessing` with dill, and pathos, which is built on it."""

from jupyter_spawnsafe.libraries.multiprocessing import MANAGER, PROCESS, PROCESS_POOL, STARTED_MANAGER
from jupyter_spawnsafe.libraries.schema import Library

_POOL = PROCESS_POOL._replace(names="Pool ProcessPool ProcessingPool")

LIBRARY = Library(
    distributions={"multiprocess": "multiprocess", "dill": "dill"},
    returns_data="dill.**",
    harmless_state="multiprocess.**",
    thread_apis="multiprocess.dummy**",
    worker_apis=tuple(
        api._replace(packages="multiprocess pathos", by_value=True, live=None, pickled_in={})
        for api in (PROCESS, MANAGER, STARTED_MANAGER, _POOL)
    ),
    like_multiprocessing="multiprocess.**",
    unpicklers="dill",
)
