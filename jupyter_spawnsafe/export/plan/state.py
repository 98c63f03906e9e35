"""The state of libraries and of the process: a spawned worker has none of it, unless the script gives it that."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.analysis.facts import Facts, Launch, StateChange
from jupyter_spawnsafe.analysis.facts.queries import inherits_generators, is_in_force, is_reseeded
from jupyter_spawnsafe.libraries.any_library import USES_GRADIENTS
from jupyter_spawnsafe.libraries.dotted import package_of


def changes_that_matter(facts: Facts) -> Iterator[tuple[StateChange, Launch]]:
    """Each call or assignment whose effect workers may lack. Only those known not to matter are left out."""
    launches = {launch: packages_used(launch) for launch in facts.launches if launch.differs_from_fork}
    affected: dict[tuple[str, str], list[Launch]] = {}  # A long notebook makes the same few changes again and again.
    for change in (*facts.state_changes, *facts.possible_state_changes.values()):
        is_inherited = change.kind in ("environment", "path")
        if is_inherited or change.name in libraries.HARMLESS_STATE:
            continue
        key = (change.kind, change.name)
        if key not in affected:
            affected[key] = [launch for launch, packages in launches.items() if _matters(change, launch, packages)]
        for launch in affected[key]:
            # What a worker does stays there, unless it starts workers of its own.
            if change.event.in_worker and not any(start.in_worker for start in launch.starts):
                continue
            if is_in_force(facts, change.event, launch):
                yield change, launch
                break


def generators_used(facts: Facts, launch: Launch) -> list[str]:
    """The packages whose random generator a launch's workers may use, of those that the program has loaded."""
    loaded = _with_dependencies({package_of(each.module) for each in facts.library_imports})
    used = packages_used(launch)
    return [package for package in libraries.GENERATORS if package in loaded and (used is None or package in used)]


def is_preempted(facts: Facts, change: StateChange) -> bool:
    """Whether an earlier call may have made this one do nothing in the parent."""
    earlier = [facts.first_calls.get(name) for name in libraries.PREEMPTED_BY.get(change.name, ())]
    return any(time is not None and time < change.event.time for time in earlier)


def reason_for(change: StateChange) -> str:
    if change.kind == "gradients":
        return f"a forked worker inherits the mode that `{change.name}` sets, and a spawned one does not"
    if change.kind != "unknown":
        return f"workers would lose this change to `{change.name}`"
    return f"`{change.name}` is not known to leave alone the state that workers use"


def _matters(change: StateChange, launch: Launch, packages: set[str] | None) -> bool:
    if change.kind == "seed":
        return inherits_generators(launch) or (packages is None and not is_reseeded(launch))
    if change.kind == "gradients":
        # What a model gave has its origin too, but was derived, and so has a verdict of its own on its copies.
        results = {obj.origin for obj in launch.inherited if obj.faithful is not None}
        results -= {obj.origin for obj in launch.inherited if obj.faithful is None}
        has_model = any(origin in libraries.RECORDS_GRADIENTS for origin in launch.origins - results)
        return has_model or not USES_GRADIENTS.isdisjoint(launch.names_used)
    package = package_of(change.name)
    if package in libraries.STATE_OF_ALL_CODE or not libraries.is_contained(change.name):
        return True
    return packages is None or package in packages


def packages_used(launch: Launch) -> set[str] | None:
    """The packages whose state matters to a launch's workers. None if they use one that may depend on any."""
    named = {package for package in launch.packages if package.isidentifier()}
    through = libraries.USES_STATE_THROUGH.items()
    packages = _with_dependencies(
        named | {package for package, names in through if launch.names_used.intersection(names)}
    )
    if all(package in libraries.USES_STATE_OF or package in sys.stdlib_module_names for package in packages):
        return packages
    return None


def _with_dependencies(packages: set[str]) -> set[str]:
    found = list(packages)
    for package in found:
        found += [used for used in libraries.USES_STATE_OF.get(package, ()) if used not in found]
    return set(found)
