"""fastai. tests/checker/live/test_private_names.py fails if a private name here moves."""

from typing import Any

from jupyter_spawnsafe.libraries.schema import WHOLE, Library, LiveApi, WorkerApi
from jupyter_spawnsafe.libraries.torch import LOADER


def _has_workers(loader: Any) -> bool:
    """A fastai loader's own `num_workers` is always 1 in the parent."""
    return bool(loader.fake_l.num_workers > 0)


def _behind_fake_loader(starter: Any) -> object:
    """fastai hands torch a `_FakeLoader` in place of its own loader."""
    if type(starter).__name__ == "_FakeLoader":
        return getattr(starter, "d", None)
    return None


_LOADER = LOADER._replace(
    title="fastai's loader workers (it starts none on macOS)",
    packages="fastai",
    names="DataLoader TfmdDL dataloaders from_dsets from_dblock ImageDataLoaders.* SegmentationDataLoaders.* "
    "TextDataLoaders.*",
    parameters="",
    sends=WHOLE,
    is_also_method=True,
    starts_by_default=True,
    scripts_only=True,
    context="",
    live=LiveApi("fastai.data.load", "DataLoader", {WHOLE: ""}, has_workers=_has_workers, behind=_behind_fake_loader),
)

_PARALLEL = WorkerApi(
    "fastcore's workers",
    "delegate",
    "fastcore fastai",
    "parallel parallel_gen",
    parameters="f items",
    sends="f items",
    worker_count="n_workers",
    starts_by_default=True,
    unless="threadpool",
    scripts_only=True,
    context="method",
)

LIBRARY = Library(
    distributions={"fastai": "fastai", "fastcore": "fastcore", "fastprogress": "fastprogress"},
    worker_apis=(_LOADER, _PARALLEL),
    wraps_iterable="fastprogress.progress_bar",
    used_once={"DataBlock": "splitter get_items"},
    uses_state_of={"fastai": "PIL torch torchvision numpy pandas fastcore", "fastcore": "numpy"},
    stateless="fastai.** fastcore.** fastprogress.**",
    state_setters="fastai.**.patch* fastcore.**.patch* fastai.no_random",
    seeds="fastai.set_seed",
    faithful_members="fastai.**",
    faithful="fastai.**",
    keeps_attributes="fastai.**",
)
