"""Differences between fork and spawn that are not about pickling: library state, shared tensors and devices."""

from __future__ import annotations

from bisect import bisect_right
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.facts import Facts, Launch, Remark
from jupyter_spawnsafe.analysis.models.library_methods import is_model
from jupyter_spawnsafe.analysis.values.abstract import Event, Instance, Obj, Site, instances, wholes
from jupyter_spawnsafe.libraries import knowledge as known
from jupyter_spawnsafe.libraries.knowledge import last_of, package_of, short

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.workers.tasks import Tasks


_SEEDS = "<seeds>"


def find_hazards(facts: Facts, tasks: Tasks) -> None:
    launches = [launch for launch in facts.launches if launch.spawns and launch.starts]
    _find_lost_state(facts, launches)
    sharing = [launch for launch in launches if not launch.api.always_spawns and not launch.api.by_value]
    _find_tensor_writes(facts, tasks, sharing)
    _find_split_views(facts, tasks)
    _find_training(facts, tasks, sharing)
    for launch in sharing:
        for obj in launch.inherited:
            views = [
                whole
                for whole in instances(wholes((obj,)))
                if whole.shared and short(whole.origin) in known.SHARED_VIEWS
            ]
            if views and views[0].site:
                message = "this array views shared memory or a file, and a spawned worker would get a copy of it"
                facts.remark(Remark("shared-tensor", views[0].site, message))
            if obj.device and obj.site:
                message = f"workers read this, and it may be on the {obj.device.upper()} device"
                facts.remark(Remark("device", obj.site, message))


def _find_lost_state(facts: Facts, launches: list[Launch]) -> None:
    """A spawned worker is given the environment and `sys.path`, but no other state of a library."""
    users: dict[str, list[Launch]] = {}
    for launch in sorted(launches, key=lambda launch: launch.starts[-1].time):
        for package in _state_used_by(launch):
            users.setdefault(package, []).append(launch)
    for change in facts.state_changes:
        if change.kind not in ("environment", "path") and not change.name.startswith(known.HARMLESS_STATE):
            affected = users.get(_SEEDS if change.kind == "seed" else package_of(change.name), [])
            index = bisect_right(affected, change.event.time, key=lambda launch: launch.starts[-1].time)
            if index < len(affected):
                facts.lost_state.setdefault(change, affected[index])


def _state_used_by(launch: Launch) -> set[str]:
    used = {*launch.packages, *known.STATE_OF_ALL_CODE}
    used.update(name for package in launch.packages for name in known.USES_PACKAGES.get(package, "").split())
    reseeds = launch.api.kind == "loader" or launch.api.always_spawns
    if not reseeds and (launch.packages & known.DRAW_UNSEEN or any(map(known.RANDOM_NAMES.search, launch.words))):
        used.add(_SEEDS)
    return used


def _is_tensor(obj: Instance) -> bool:
    """Whether it may be, or hold, a tensor that pickling for a worker would move to shared memory."""
    holds_none = ".utils.data." in obj.origin and last_of(obj.origin) != "TensorDataset"
    return package_of(obj.origin) == "torch" and not holds_none


def _while_at_work(event: Event, launch: Launch) -> bool:
    return launch.starts[0].time < event.time < launch.busy_until


def _find_tensor_writes(facts: Facts, tasks: Tasks, launches: list[Launch]) -> None:
    heirs: dict[Instance, list[Launch]] = {}
    for launch in launches:
        for obj in launch.inherited:
            heirs.setdefault(obj, []).append(launch)
    for event, worker, values in tasks.in_place_writes:
        chain = instances(wholes(values))
        if any(obj.shared or obj.attribute in ("shape", "ndim") for obj in chain):
            continue
        for launch in (launch for obj in chain if _is_tensor(obj) for launch in heirs.get(obj, ())):
            if worker is launch or (worker is None and _while_at_work(event, launch)):
                _shared(facts, event.site, "this writes in place to a tensor that workers inherit")


def _find_split_views(facts: Facts, tasks: Tasks) -> None:
    """An array and a slice of it are pickled as two separate arrays."""
    linked: dict[Launch, set[Obj]] = {}
    for event, worker, values in tasks.in_place_writes:
        if worker and worker.spawns:
            if worker not in linked:
                arrays = {obj for obj in worker.inherited if package_of(obj.origin) == "numpy" and not obj.attribute}
                chains = [[whole for whole in wholes((obj,)) if whole in arrays] for obj in arrays]
                linked[worker] = {obj for chain in chains if len(chain) > 1 for obj in chain}
            if not linked[worker].isdisjoint(wholes(values)):
                message = (
                    "this writes to an array that shares memory with another, but a spawned worker's copies do not"
                )
                facts.remark(Remark("shared-tensor", event.site, message))


def _find_training(facts: Facts, tasks: Tasks, launches: list[Launch]) -> None:
    for launch in launches:
        for layer in launch.inherited if "eval" not in facts.mentioned else ():
            if last_of(layer.origin).startswith("BatchNorm") and is_model(layer) and layer.site:
                _shared(facts, layer.site, "workers inherit this layer, which updates its statistics when it is called")
        if any(is_model(obj) and _has_weights(obj) and not obj.shared for obj in launch.inherited):
            for event, worker in tasks.training:
                if worker is launch or (worker is None and _while_at_work(event, launch)):
                    _shared(facts, event.site, "this may train a model that workers inherit")
                    break


def _has_weights(model: Instance) -> bool:
    return last_of(model.origin) not in known.WEIGHTLESS_MODULES or any(
        last_of(obj.origin) == "Parameter" for obj in instances(model.attrs.everything())
    )


def _shared(facts: Facts, site: Site, what: str) -> None:
    message = f"{what}: under fork each process has its own copy, and under spawn torch shares it"
    facts.remark(Remark("shared-tensor", site, message))
