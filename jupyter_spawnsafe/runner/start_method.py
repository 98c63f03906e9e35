"""Change the platform's default start method.

`set_start_method` would not do: it may be called once, and that call belongs to the user's code.
"""

from __future__ import annotations

import multiprocessing.context
from functools import partial

from jupyter_spawnsafe.objects.patching import ImportWatcher
from jupyter_spawnsafe.objects.private import set_default_start_method

_COPY = "multiprocess.context"  # Of dill's copy of multiprocessing, which `datasets` uses.


def set_default(method: str) -> None:
    set_default_start_method(multiprocessing.context, method)
    ImportWatcher().after(_COPY, partial(set_default_start_method, method=method))
