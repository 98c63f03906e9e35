"""The table of calls that start workers or pickle, and of what each one sends."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from jupyter_spawnsafe.libraries.knowledge import words

WHOLE = "self"
"""In `sends`: the object itself, with all that it was given."""


@dataclass(frozen=True)
class WorkerApi:
    title: str
    """Ends the sentence "this is sent to ..."."""
    kind: Literal["loader", "process", "pool", "manager", "ranks", "call", "map", "channel", "save"]
    packages: str
    names: str
    """The last part of its name, or the last two. Any path through one of `packages` may lead to it."""
    parameters: str = ""
    """The positional ones, in order."""
    sends: str = ""
    """The parameters that are pickled: when a worker starts, or for a save or a map, at the call."""
    count: str = ""
    """The parameter that means "no workers" when it is 0 or None."""
    starts_by_default: bool = False
    """Whether workers start if `count` is left out."""
    only_if: str = ""
    """A parameter that must be true for processes to be used."""
    unless: str = ""
    """A parameter that must be false for processes to be used."""
    context: str = ""
    """The parameter that can choose a start method."""
    starts_on: str = ""
    """The methods that start the workers."""
    by_value: bool = False
    """Whether it pickles with dill, which takes lambdas."""
    always_spawns: bool = False
    on_demand: bool = False
    """Whether spawn starts workers one by one as tasks arrive, where fork starts them together."""
    scripts_only: bool = False
    """Whether it avoids workers by itself in a notebook on Windows and macOS."""


_MULTIPROCESSING = "multiprocessing torch.multiprocessing"
_LIGHTNING = "lightning pytorch_lightning"

_LOADER = WorkerApi(
    "DataLoader workers",
    "loader",
    "torch torchdata",
    "DataLoader StatefulDataLoader",
    "dataset batch_size shuffle sampler batch_sampler num_workers collate_fn pin_memory drop_last timeout "
    "worker_init_fn multiprocessing_context",
    sends="dataset collate_fn worker_init_fn",
    count="num_workers",
    context="multiprocessing_context",
)
_PROCESS = WorkerApi(
    "a Process", "process", _MULTIPROCESSING, "Process", "group target name args kwargs", WHOLE, starts_on="start"
)
_POOL = WorkerApi(
    "Pool workers", "pool", _MULTIPROCESSING, "Pool", "processes initializer initargs", "initializer initargs"
)
_MANAGER = WorkerApi(
    "a manager's process", "manager", _MULTIPROCESSING, "BaseManager SyncManager", sends=WHOLE, starts_on="start"
)
_STARTED_MANAGER = replace(_MANAGER, names="Manager", starts_on="")
_QUEUE = WorkerApi("a multiprocessing queue", "channel", _MULTIPROCESSING, "Queue SimpleQueue JoinableQueue")
_PIPE = replace(_QUEUE, title="a multiprocessing pipe", names="Pipe")
_SPAWN = WorkerApi(
    "the ranks of torch.multiprocessing",
    "call",
    "torch.multiprocessing",
    "spawn start_processes",
    "fn args nprocs join daemon start_method",
    sends="fn args",
    context="start_method",
    always_spawns=True,
)
_FASTAI = WorkerApi(
    "fastai's loader workers",
    "loader",
    "fastai",
    "DataLoader TfmdDL dataloaders from_dsets from_dblock ImageDataLoaders.* SegmentationDataLoaders.* "
    "TextDataLoaders.*",
    sends=WHOLE,
    count="num_workers",
    starts_by_default=True,
    scripts_only=True,
)

WORKER_APIS = (
    _LOADER,
    _PROCESS,
    _POOL,
    _MANAGER,
    _STARTED_MANAGER,
    _QUEUE,
    _PIPE,
    _SPAWN,
    _FASTAI,
    replace(_LOADER, packages="monai", names="DataLoader", parameters="dataset num_workers"),
    replace(
        _LOADER,
        packages="monai",
        names="ThreadDataLoader",
        parameters="dataset buffer_size buffer_timeout repeats use_thread_workers",
        unless="use_thread_workers",
    ),
    replace(_LOADER, packages="torch_geometric", names="DataLoader DataListLoader", parameters="dataset"),
    replace(
        _LOADER,
        packages="torch_geometric",
        names="NeighborLoader LinkNeighborLoader NodeLoader LinkLoader HGTLoader ClusterLoader",
        parameters="data",
        sends=WHOLE,
    ),
    WorkerApi(
        "the Trainer's DataLoader workers",
        "loader",
        "transformers trl sentence_transformers",
        "Trainer Seq2SeqTrainer SFTTrainer DPOTrainer SentenceTransformerTrainer",
        "model args data_collator train_dataset eval_dataset",
        sends="data_collator train_dataset eval_dataset test_dataset",
        count="args.dataloader_num_workers",
        starts_on="train evaluate predict",
    ),
    WorkerApi(
        "PyDataset workers",
        "loader",
        "keras tensorflow",
        "PyDataset Sequence",
        "workers use_multiprocessing",
        sends=WHOLE,
        count="workers",
        starts_by_default=True,
        only_if="use_multiprocessing",
    ),
    WorkerApi(
        "ProcessPoolExecutor workers",
        "pool",
        "concurrent",
        "ProcessPoolExecutor",
        "max_workers mp_context initializer initargs",
        sends="initializer initargs",
        context="mp_context",
        on_demand=True,
    ),
    WorkerApi("the workers of process_map", "map", "tqdm", "process_map", "fn", sends="fn"),
    WorkerApi(
        "Lightning's ranks",
        "ranks",
        _LIGHTNING,
        "Trainer Fabric",
        sends=WHOLE,
        context="strategy",
        starts_on="fit validate test predict launch",
        always_spawns=True,
    ),
    WorkerApi("torch.save", "save", "torch", "torch.save serialization.save", "obj f pickle_module", "obj"),
    WorkerApi("pickle", "save", "pickle _pickle", "dump dumps", "obj", "obj"),
    WorkerApi("joblib.dump", "save", "joblib", "dump", "value", "value"),
    *(
        replace(api, packages="multiprocess pathos", by_value=True)
        for api in (_PROCESS, _MANAGER, _STARTED_MANAGER, replace(_POOL, names="Pool ProcessPool ProcessingPool"))
    ),
)

# These are told by an argument or a method's name, on objects of any library.
DATASETS_MAP = WorkerApi(
    "the workers of `num_proc`", "map", "", "", "function", "function fn_kwargs", count="num_proc", by_value=True
)
PANDARALLEL = WorkerApi("pandarallel's workers", "map", "", "", "func", "func", by_value=True)
JOBLIB = WorkerApi("joblib's multiprocessing backend", "map", "", "", "tasks", "tasks")
PROXY = replace(_QUEUE, title="a manager's process", names="")
CACHE_MANAGER = replace(_STARTED_MANAGER, sends="")
UNKNOWN_LIBRARY = WorkerApi("a library that is given a worker count", "call", "", "", sends=WHOLE)

WORKER_COUNT_KEYWORDS = ("num_workers", "workers", "n_workers", "num_processes", "processes", "nproc", "n_processes")
NO_STOCK_WORKERS = words(
    "joblib sklearn dask distributed ray gymnasium gym monai keras tensorflow gensim xgboost lightgbm loky cloudpickle "
    "builtins argparse types dataclasses functools collections wandb json transformers accelerate"
)
"""Packages where a worker count means threads, cloudpickle, or a mere setting."""
THREAD_MODULES = ("multiprocessing.dummy", "multiprocess.dummy")
FORK_ONLY_LAUNCHERS = frozenset({"notebook_launcher"})


@dataclass(frozen=True)
class TaskMethod:
    """A method of a pool. Its first parameter is the function; callbacks stay in the parent."""

    parameters: str
    spread: Literal["each", "star", "tuple", "direct"]
    """How the function gets the rest: an item of each iterable, an item unpacked, `args` unpacked, or as given."""
    deferred: bool = False
    """Whether the result comes from `.get()` or `.result()`."""


TASK_METHODS = {
    "map": TaskMethod("func iterable", "each"),
    "imap": TaskMethod("func iterable", "each"),
    "imap_unordered": TaskMethod("func iterable", "each"),
    "map_async": TaskMethod("func iterable chunksize callback", "each", deferred=True),
    "starmap": TaskMethod("func iterable", "star"),
    "starmap_async": TaskMethod("func iterable chunksize callback", "star", deferred=True),
    "apply": TaskMethod("func args kwds", "tuple"),
    "apply_async": TaskMethod("func args kwds callback", "tuple", deferred=True),
    "submit": TaskMethod("fn", "direct", deferred=True),
}
SENDING_METHODS = words("put put_nowait send append extend insert update setdefault set __setitem__")
RECEIVING_METHODS = words("get get_nowait recv pop")
LOADER_HOOKS = (
    "prepare_data",
    "setup",
    *(f"{stage}_dataloader" for stage in ("train", "val", "test", "predict", "get_train", "get_eval", "get_test")),
)
"""Methods that a framework calls, in this order, when one of `FRAMEWORK_METHODS` is given their object."""
FRAMEWORK_METHODS = words("fit validate test predict train evaluate lr_find")

_BY_NAME: dict[str, list[WorkerApi]] = {}
for _api in WORKER_APIS:
    for _name in _api.names.split():
        _BY_NAME.setdefault(_name, []).append(_api)


def find_api(name: str) -> WorkerApi | None:
    """The row for a dotted name such as `torch.utils.data.dataloader.DataLoader`."""
    if name.startswith(THREAD_MODULES):
        return None
    *_, owner, last = f".{name}".split(".")
    for api in (api for key in (last, f"{owner}.{last}", f"{owner}.*") for api in _BY_NAME.get(key, ())):
        if any(name.startswith(f"{package}.") for package in api.packages.split()):
            return api
    return None
