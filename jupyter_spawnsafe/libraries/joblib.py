"""joblib. Its default backend, loky, pickles by value."""

from jupyter_spawnsafe.libraries.schema import DelayedCalls, Library, WorkerApi

_DUMP = WorkerApi(
    "joblib.dump",
    "save",
    "joblib",
    "dump",
    parameters="value",
    sends="value",
    pickled_in={"joblib.numpy_pickle.dump": "value"},
)
_STOCK_BACKEND = WorkerApi(
    "joblib's multiprocessing backend", "map", parameters="tasks", sends="tasks", function="tasks"
)
_PARALLEL = DelayedCalls(
    runner="joblib.Parallel",
    wrapper="joblib.delayed",
    configurers="joblib.parallel_backend joblib.parallel_config",
    backend="backend",
    worker_count="n_jobs",
    apis={"multiprocessing": _STOCK_BACKEND},
)

LIBRARY = Library(
    distributions={"joblib": "joblib", "loky": "loky", "cloudpickle": "cloudpickle"},
    returns_data="joblib.** cloudpickle.**",
    no_stock_workers="joblib.** loky.** cloudpickle.**",
    keeps_arguments="joblib.Parallel joblib.delayed",
    stores_objects="joblib.**",
    worker_apis=(_DUMP,),
    delayed_calls=(_PARALLEL,),
    unpicklers="joblib cloudpickle",
    stateless="joblib.** loky.** cloudpickle.**",
    harmless_state="joblib.parallel_backend joblib.parallel_config",
    faithful="joblib.load joblib.Parallel joblib.cpu_count",
)
