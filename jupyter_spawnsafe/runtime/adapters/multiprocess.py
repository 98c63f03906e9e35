"""`multiprocess` is a copy of `multiprocessing`, with the same internals, that pickles its messages with dill."""

from __future__ import annotations

from jupyter_spawnsafe.runtime.launch.multiprocessing_hooks import hook_package
from jupyter_spawnsafe.runtime.process import tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jupyter_spawnsafe.runtime.process.hooks import Hooks

tables.packages.append("multiprocess")
tables.packages_that_send_code.add("multiprocess")


def install(hooks: Hooks) -> None:
    hook_package(hooks, "multiprocess")
