"""The tables that adapters fill as they are imported, and that the layers below them read.

They are all here, at the bottom, so that loading an adapter in a worker imports none of the parent's machinery.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Reducer = Callable[[Any, Any], Any]
    """Takes the pickler and an object. Returns a reduce value, or NotImplemented to leave the object to pickle."""


class Setting:
    """State of a module that is set by a call. The parent reads it, and a worker sets it after importing the module."""

    def __init__(
        self,
        module: str,
        label: str,
        read: Callable[[Any], object],
        apply: Callable[[Any, Any], object],
    ) -> None:
        self.module = module
        self.label = label
        """What a warning calls it."""
        self.read = read
        """Takes the module and returns the value. A false one means that there is nothing to send."""
        self.apply = apply
        """Takes the module and the value. It is pickled, so it must be a top-level function."""


class SubclassReducer:
    """How a snapshot copies the instances of a library's class and of its subclasses."""

    def __init__(self, module: str, name: str, reduce: Reducer, *, overrides_registered: bool) -> None:
        self.module = module
        self.name = name
        self.reduce = reduce
        self.overrides_registered = overrides_registered
        """Whether it comes before a reducer that was registered with `copyreg` or `multiprocessing`."""


settings: list[Setting] = []

reducers: dict[str, Reducer] = {}
"""For snapshots and messages, by the exact class, as "module.name". A reducer in `copyreg` comes first."""

family_reducers: dict[str, Reducer] = {}
"""Like `reducers`, for a class and its subclasses, except a subclass from elsewhere that says how it is pickled."""

snapshot_reducers: list[SubclassReducer] = []

value_types: list[str] = ["re.Pattern", "logging.Logger", "logging.RootLogger"]
"""How the full names start of types whose instances are equal or the same, however often they are unpickled."""

modules_of_constants: list[str] = ["math"]
"""Modules whose NaNs and infinities keep their identity even if the notebook does not import them itself."""

memory_sharers: list[Callable[[object], bool]] = []
"""Each tells whether reducing an object would move it to shared memory, which a search for a path must not do."""

child_tables: list[str] = []
"""Names of attributes that hold a dictionary whose values the user reaches as attributes, or by index."""

repairs: dict[str, str] = {}
"""What to advise for an object that cannot be sent, by a word in the full name of its type."""

packages: list[str] = ["multiprocessing"]
"""`multiprocessing`, and the copies of it that are imported."""

packages_that_send_code: set[str] = set()
"""Those of `packages` that send a lambda without its globals, counting on the worker to have them all."""

workers_without_tasks: set[str] = set()
"""Modules whose worker functions have queues, but are never sent code or the notebook's objects through them."""

spawning_functions: set[tuple[str, str]] = set()
"""The module and name of each function whose caller thereby asks for spawn, and counts on shared arguments."""

preloaded: set[str] = set()
"""Modules that are slow to import, which a spare interpreter imports ahead if the parent has them."""
