"""The table of live objects that start workers, and of what each one sends."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from jupyter_spawnsafe.checker.live import internals
from jupyter_spawnsafe.checker.live.crossing import Crossing


@dataclass(frozen=True)
class Launcher:
    module: str
    name: str
    receiver: str
    sends: Mapping[str, str]
    """Each parameter that crosses, with the attribute that holds it. An empty attribute is the object itself."""
    has_workers: Callable[[Any], bool] = field(default=lambda _: True)
    uses_threads: Callable[[Any], bool] = field(default=lambda _: False)


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


def _threaded_loader(loader: Any) -> bool:
    """MONAI's `use_thread_workers` passes a context whose processes are threads."""
    return issubclass(getattr(loader.multiprocessing_context, "Process", object), threading.Thread)


LAUNCHERS = (
    Launcher(
        "torch.utils.data",
        "DataLoader",
        "DataLoader workers",
        _same("dataset", "collate_fn", "worker_init_fn"),
        lambda loader: loader.num_workers > 0,
        _threaded_loader,
    ),
    Launcher(
        "fastai.data.load",
        "DataLoader",
        "fastai's loader workers",
        {"self": ""},
        lambda loader: internals.fastai_workers(loader) > 0,
    ),
    Launcher(
        "transformers.trainer",
        "Trainer",
        "the Trainer's DataLoader workers",
        _same("train_dataset", "eval_dataset", "data_collator"),
        lambda trainer: trainer.args.dataloader_num_workers > 0,
    ),
    Launcher(
        "multiprocessing.pool",
        "Pool",
        "Pool workers",
        internals.POOL_PARTS,
        uses_threads=lambda pool: isinstance(pool, internals.loaded_class("multiprocessing.pool", "ThreadPool")),
    ),
    Launcher("concurrent.futures.process", "ProcessPoolExecutor", "ProcessPoolExecutor workers", internals.POOL_PARTS),
    Launcher(
        "multiprocessing.managers",
        "BaseManager",
        "a manager's process",
        internals.MANAGER_PARTS | {"self": "__class__"},
        internals.has_server_process,
    ),
    Launcher("multiprocessing.process", "BaseProcess", "a Process", internals.PROCESS_PARTS | {"self": ""}),
)


def loaded_launchers() -> dict[type, Launcher]:
    kinds = ((internals.loaded_class(row.module, row.name), row) for row in LAUNCHERS)
    return {kind: row for kind, row in kinds if isinstance(kind, type)}


def launcher_of(value: object, loaded: Mapping[type, Launcher]) -> Launcher | None:
    return next((row for kind, row in loaded.items() if issubclass(type(value), kind)), None)


def sent_by(value: Any, launcher: Launcher, path: str) -> Iterator[Crossing]:
    try:
        if launcher.uses_threads(value):
            return
        idle = not launcher.has_workers(value)
    except Exception:  # Its `__init__` did not finish.
        return
    sends, title = launcher.sends, launcher.name.removeprefix("Base")
    if title == "Process" and internals.has_started(value):
        # What it holds now may have been added after the start, precisely to keep it at home.
        sends = {"self": "__class__"}
    for parameter, attribute in sends.items():
        part = getattr(value, attribute, None) if attribute else value
        part_path = f"{path}.{attribute}" if path and attribute else path
        entry = title if parameter == "self" else f"{title}({parameter})"
        if part is not None:
            yield Crossing(part, part_path, entry, launcher.receiver, idle=idle)
