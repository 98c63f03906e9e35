"""MONAI."""

from jupyter_spawnsafe.libraries.schema import Library, WorkerApi
from jupyter_spawnsafe.libraries.torch import LOADER

_LOADER = LOADER._replace(packages="monai", names="DataLoader", parameters="dataset num_workers")
_THREAD_LOADER = _LOADER._replace(
    names="ThreadDataLoader",
    parameters="dataset buffer_size buffer_timeout repeats use_thread_workers",
    unless="use_thread_workers",
)
_CACHE_MANAGER = WorkerApi(
    "a manager's process", "manager", "monai", "CacheDataset", side_effect_of=("runtime_cache", "processes")
)

LIBRARY = Library(
    distributions={"monai": "monai"},
    no_stock_workers="monai.**Dataset monai.**Handler monai.**Buffer",
    worker_apis=(_LOADER, _THREAD_LOADER, _CACHE_MANAGER),
    uses_state_of={"monai": "torch numpy PIL"},
    draws_unseen="monai",
    stateless="monai.**",
    only_reads="monai.**",
    faithful="monai.transforms.** monai.Dataset monai.CacheDataset monai.ArrayDataset monai.ImageDataset "
    "monai.PersistentDataset monai.DecathlonDataset monai.MedNISTDataset",
    keeps_attributes="monai.**",
)
