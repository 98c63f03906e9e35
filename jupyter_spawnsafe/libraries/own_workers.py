"""Libraries whose workers are threads, or were never forked and get their tasks through cloudpickle."""

from jupyter_spawnsafe.libraries.schema import Library, WorkerApi

_PACKAGES = ("dask", "distributed", "ray", "xgboost", "lightgbm", "catboost", "optuna")
_FAMILIES = " ".join(f"{package}.**" for package in _PACKAGES)

_CLUSTER = WorkerApi(
    "Dask's local cluster",
    "delegate",
    "dask.distributed distributed",
    "Client LocalCluster",
    parameters="address",
    worker_count="processes",
    starts_by_default=True,
    unless="address",
    always_spawns=True,
    needs_only_guard=True,
    by_value=True,
)
_SCHEDULER = WorkerApi(
    "Dask's process scheduler",
    "delegate",
    "dask",
    "compute persist",
    methods="compute persist",
    only_with=("scheduler", "processes"),
    always_spawns=True,
    needs_only_guard=True,
    by_value=True,
)
_BAG = _SCHEDULER._replace(packages="dask.bag", names="from_sequence read_text read_avro", methods="", only_with=None)

LIBRARY = Library(
    distributions={package: package for package in _PACKAGES},
    no_stock_workers=_FAMILIES,
    contained=_FAMILIES,
    worker_apis=(_CLUSTER, _SCHEDULER, _BAG),
)
