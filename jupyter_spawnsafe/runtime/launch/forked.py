"""Start a worker by fork. It has everything already; we only note that, so that messages do not carry it again."""

from __future__ import annotations

from types import FunctionType

from jupyter_spawnsafe.objects.contents import is_class
from jupyter_spawnsafe.objects.ownership import is_notebook_class
from jupyter_spawnsafe.runtime.launch import batches
from jupyter_spawnsafe.runtime.launch.last_start import last_start
from jupyter_spawnsafe.runtime.pickling.reducers.functions import global_definitions
from jupyter_spawnsafe.runtime.process import code_objects, main_namespace, state
from jupyter_spawnsafe.runtime.process.peers import Inventory, peers, tokens

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def start(process: Any, stock: Callable[[Any], Any]) -> Any:
    """Return the `Popen` of the new worker."""
    batch = batches.current.batch or batches.Batch()
    if batch.fork_inventory is None:
        batch.fork_inventory = _take_inventory()
        last_start.record_fork(process.name)
    else:
        last_start.add_worker()
    batches.current.forking = batch.fork_inventory
    try:
        popen = stock(process)
    finally:
        batches.current.forking = None
    batch.popens.append(popen)
    peers.add_worker(popen, batch.fork_inventory)
    return popen


def _take_inventory() -> Inventory:
    scope = dict(main_namespace.current())
    classes = _classes_without_a_safe_name()
    definitions = {tokens.issue(each): each for each in (*global_definitions(), *classes)}
    names = list(scope)
    if state.worker.frozen_globals is not None:
        names += state.worker.frozen_globals.names
    inventory = Inventory(names, definitions, keep_alive=definitions)
    # As under spawn, a lambda brings the current value of a global that no definition reads, such as a loop's.
    read = _names_in_definitions(scope, classes)
    for name, value in scope.items():
        if name in read or type(value) is FunctionType or is_class(value):
            continue
        inventory.replaceable[name] = value
        fingerprint = main_namespace.fingerprint_of(value)
        if fingerprint:
            inventory.fingerprints[name] = fingerprint
    return inventory


def _names_in_definitions(scope: dict[str, Any], classes: list[type]) -> set[str]:
    """Every name in the notebook's functions and in the methods of these classes."""
    candidates = list(scope.values())
    for cls in classes:
        for member in vars(cls).values():
            candidates.append(member.__func__ if type(member) in (classmethod, staticmethod) else member)
    names: set[str] = set()
    for function in candidates:
        if type(function) is FunctionType and function.__globals__ is main_namespace.current():
            for code in code_objects.nested(function.__code__):
                names.update(code.co_names)
    return names


def _classes_without_a_safe_name() -> list[type]:
    """The notebook's classes and local ones. A message can name those only by a token that predates the fork."""
    seen: dict[int, type] = {}
    stack: list[type] = [object]
    while stack:
        subclasses: list[type] = type.__subclasses__(stack.pop())
        for cls in subclasses:
            if id(cls) not in seen:
                seen[id(cls)] = cls
                stack.append(cls)
    qualname_of = vars(type)["__qualname__"].__get__  # It does not ask the metaclass.
    return [cls for cls in seen.values() if is_notebook_class(cls) or "<locals>" in qualname_of(cls)]


def _become_a_worker() -> None:
    inventory = batches.current.forking
    if state.switch.enabled and inventory is not None:
        peers.set_parent(Inventory(inventory.names, inventory.tokens, inventory.keep_alive))
        state.worker.borrowed.update(inventory.replaceable)
        state.worker.fingerprints.update(inventory.fingerprints)


state.after_fork(_become_a_worker)
