"""What cloudpickle copies as fork would. It is the default for every type in its table that has no reducer of ours.

Importing it takes longer than all else that a worker does to start, so a worker does that only if it must.
"""

from __future__ import annotations

import copyreg
from functools import cache
from importlib import import_module
from types import GetSetDescriptorType

from jupyter_spawnsafe.runtime.process import state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WORTH_THE_IMPORT = (classmethod, staticmethod, property, GetSetDescriptorType)


@cache
def table() -> dict[type, Any]:
    """The reducers of `cloudpickle.Pickler`, without those of `copyreg`, which may change and are asked first."""
    reducers = import_module("cloudpickle").Pickler.dispatch_table
    return {kind: reducer for kind, reducer in reducers.items() if kind not in copyreg.dispatch_table}


def reducer_for(kind: type) -> Any:
    """cloudpickle's reducer for a type, or None."""
    if issubclass(kind, _WORTH_THE_IMPORT) or not state.worker.is_spawned:
        return table().get(kind)
    return None
