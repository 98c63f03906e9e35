"""Differences between fork and spawn that are not about pickling: library state, shared tensors and devices."""

from __future__ import annotations

import ast
from bisect import bisect_right

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.facts import Facts, Launch, Remark
from jupyter_spawnsafe.analysis.facts.queries import inherits_generators, is_in_force
from jupyter_spawnsafe.analysis.models.library_methods import is_model
from jupyter_spawnsafe.analysis.values.abstract import Event, Instance, Obj, Site, instances, wholes
from jupyter_spawnsafe.analysis.workers.activity import Activity
from jupyter_spawnsafe.libraries import any_library
from jupyter_spawnsafe.libraries.dotted import last_of, package_of

_SEEDS = "<seeds>"
"""Among the packages whose state workers use: the generators of NumPy and torch."""


def find_hazards(facts: Facts, activity: Activity) -> None:
    launches = [launch for launch in facts.launches if launch.differs_from_fork]
    _find_lost_state(facts, launches)
    # The others never forked, or do not pickle with the reducers that share memory.
    sharing = [launch for launch in launches if not launch.api.always_spawns and not launch.api.by_value]
    _find_tensor_writes(facts, activity, sharing)
    _find_split_views(facts, activity)
    _find_training(facts, activity, sharing)
    for launch in sharing:
        for obj in launch.inherited:
            _check_memory(facts, obj)


def _check_memory(facts: Facts, obj: Instance) -> None:
    """Report an inherited object that is in shared memory or on an accelerator."""
    view = next(filter(_is_shared_view, instances(wholes((obj,)))), None)
    if view and view.site:
        message = "this array views shared memory or a file, and a spawned worker would get a copy of it"
        facts.remark(Remark("shared-tensor", view.site, message))
    if obj.device and obj.site:
        message = f"workers read this, and it may be on the {obj.device.upper()} device"
        facts.remark(Remark("device", obj.site, message))


def _is_shared_view(obj: Instance) -> bool:
    makers = libraries.MAPS_FILES, libraries.MAPS_FILES_ON_REQUEST, libraries.VIEWS_BUFFERS
    return obj.shared and any(obj.origin in names for names in makers)


def _find_lost_state(facts: Facts, launches: list[Launch]) -> None:
    """Find the changes that workers lack. They are given the environment and `sys.path`, but no library's state."""
    users: dict[str, list[Launch]] = {}
    for launch in sorted(launches, key=_last_start):
        for package in _state_used_by(launch):
            users.setdefault(package, []).append(launch)
    for change in facts.state_changes:
        if change.kind in ("environment", "path") or change.name in libraries.HARMLESS_STATE or change.on_import:
            continue
        package = _SEEDS if change.kind == "seed" else package_of(change.name)
        affected = users.get(package, [])
        first_later = bisect_right(affected, change.event.time, key=_last_start)
        if first_later < len(affected) and is_in_force(facts, change.event, affected[first_later]):
            facts.lost_state.setdefault(change, affected[first_later])


def _last_start(launch: Launch) -> int:
    return launch.starts[-1].time


def _state_used_by(launch: Launch) -> set[str]:
    used = launch.packages | libraries.STATE_OF_ALL_CODE
    for package in launch.packages:
        used.update(libraries.USES_STATE_OF.get(package, ()))
    if inherits_generators(launch):
        used.add(_SEEDS)
    return used


def _is_seen_by(launch: Launch, event: Event, worker: Launch | None) -> bool:
    """Whether a write is by one of the launch's workers, or by the parent while they are at work."""
    if worker:
        return worker is launch
    return launch.starts[0].time < event.time < launch.busy_until


def _find_tensor_writes(facts: Facts, activity: Activity, launches: list[Launch]) -> None:
    inherited_by: dict[Instance, list[Launch]] = {}
    for launch in launches:
        for obj in launch.inherited:
            inherited_by.setdefault(obj, []).append(launch)
    for event, worker, values in activity.in_place_writes:
        written = instances(wholes(values))
        if any(obj.shared or obj.attribute in any_library.ARRAY_METADATA for obj in written):
            continue
        for obj in written:
            is_seen = any(_is_seen_by(launch, event, worker) for launch in inherited_by.get(obj, ()))
            if is_seen and libraries.is_shared_when_sent(obj.origin):
                _report_sharing(facts, event.site, "this writes in place to a tensor that workers inherit")


def _find_split_views(facts: Facts, activity: Activity) -> None:
    """Find workers' writes to an array or a slice of it, which are pickled as two separate arrays."""
    linked: dict[Launch, set[Obj]] = {}
    for event, worker, values in activity.in_place_writes:
        if not worker or not worker.spawns:
            continue
        if worker not in linked:
            linked[worker] = _linked_arrays(worker)
        written = [each for obj in instances(values) for each in _viewed_by(obj)]
        if not linked[worker].isdisjoint(written):
            message = "this writes to an array that shares memory with another, but a spawned worker's copies do not"
            facts.remark(Remark("shared-tensor", event.site, message))
        elif any(_may_reach_a_slice(obj, worker) for obj in written):
            message = "this may write to a view, where a forked worker has a copy: pickling makes a slice contiguous"
            facts.remark(Remark("shared-tensor", event.site, message))


def _may_reach_a_slice(obj: Instance, launch: Launch) -> bool:
    """Whether a worker made it from an inherited slice, by a call that gives a view only of a contiguous array."""
    is_reshaped = isinstance(obj.site and obj.site.node, ast.Call) and obj not in launch.inherited
    sources = instances((*obj.part_of, *obj.may_view)) if is_reshaped else []
    arrays = [source for source in sources if source in launch.inherited and source.origin in libraries.SPLITS_VIEWS]
    return any(array.part_of or array.may_view for array in arrays)


def _linked_arrays(launch: Launch) -> set[Obj]:
    """The inherited arrays that view another inherited array, and those others."""
    arrays = {obj for obj in launch.inherited if obj.origin in libraries.SPLITS_VIEWS}
    arrays -= {obj for obj in arrays if obj.attribute in any_library.ARRAY_METADATA}
    linked: set[Obj] = set()
    for array in arrays:
        chain = [whole for whole in _viewed_by(array) if whole in arrays]
        if len(chain) > 1:
            linked.update(chain)
    return linked


def _viewed_by(array: Instance) -> list[Instance]:
    """An array, and all whose memory it may share."""
    found, seen = [array], {array}
    for obj in found:
        viewed = [other for other in instances((*obj.part_of, *obj.may_view)) if other not in seen]
        seen.update(viewed)
        found += viewed
    return found


def _find_training(facts: Facts, activity: Activity, launches: list[Launch]) -> None:
    may_be_in_eval_mode = "eval" in facts.mentioned
    for launch in launches:
        models = [obj for obj in launch.inherited if is_model(obj)]
        for layer in models:
            keeps_statistics = last_of(layer.origin).startswith(any_library.LAYERS_WITH_STATISTICS)
            if keeps_statistics and layer.site and not may_be_in_eval_mode:
                what = "workers inherit this layer, which updates its statistics when it is called"
                _report_sharing(facts, layer.site, what)
        if any(_has_weights(model) and not model.shared for model in models):
            for event, worker in activity.training:
                if _is_seen_by(launch, event, worker):
                    _report_sharing(facts, event.site, "this may train a model that workers inherit")
                    break


def _has_weights(model: Instance) -> bool:
    if last_of(model.origin) not in any_library.WEIGHTLESS_MODULES:
        return True
    return any(last_of(obj.origin) == any_library.WEIGHT for obj in instances(model.targets("attribute")))


def _report_sharing(facts: Facts, site: Site, what: str) -> None:
    sharer = " or ".join(libraries.SHARES_WHEN_SENT)
    message = f"{what}: under fork each process has its own copy, and under spawn {sharer} shares it"
    facts.remark(Remark("shared-tensor", site, message))
