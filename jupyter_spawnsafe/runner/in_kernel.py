"""What `verify` runs in its kernel before the notebook's first cell."""

from __future__ import annotations

import os
import sys
from typing import Any

from jupyter_spawnsafe.runner import start_method
from jupyter_spawnsafe.runner.barrier import raise_barrier


def prepare(name: str, reducers: dict[str, Any] | None) -> None:
    start_method.set_default("fork")
    sys.argv[:] = [name]
    # As a script does, it finds the modules beside it from any folder.
    sys.path.append(os.getcwd())
    raise_barrier()
    # The kernel's own stream forwards what workers and C code print some time later, perhaps under the next cell.
    # The descriptor keeps everything in order, as it does for the script.
    sys.stdout = open(1, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
    if reducers is not None:
        from jupyter_spawnsafe.runtime.switch import enable

        enable(**reducers)
