"""A batch is the workers that a library starts in one go, with no code of the notebook in between."""

from __future__ import annotations

import threading
from contextlib import contextmanager

from jupyter_spawnsafe.runtime.process import state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from jupyter_spawnsafe.runtime.launch.preload import Reserve
    from jupyter_spawnsafe.runtime.process.peers import Inventory
    from jupyter_spawnsafe.runtime.snapshot.select import Snapshot

_PATIENCE = 5  # Seconds to wait for a worker that was told to end.


class Batch:
    def __init__(self) -> None:
        self.popens: list[Any] = []
        self.snapshot: Snapshot | None = None
        self.shared_handles: int | None = None
        """How many handles the snapshot refers to. None if no other worker can use it."""
        self.fork_inventory: Inventory | None = None
        """What the workers have, if they are forked."""
        self.reserve: Reserve | None = None
        """The spares that they may start from."""

    def drop_snapshot(self) -> None:
        if self.snapshot is not None:
            self.snapshot.context.close()
            self.snapshot = None


class _Current(threading.local):
    batch: Batch | None = None
    forking: Inventory | None = None
    """While this thread forks a worker, what that worker will have."""


current = _Current()


@contextmanager
def together() -> Iterator[Batch]:
    """Make one batch of the workers that this thread starts in the block."""
    outer = current.batch
    batch = current.batch = Batch()
    try:
        yield batch
    except BaseException:  # After Ctrl-C too, nobody else will end those that have started.
        for popen in batch.popens:
            popen.terminate()
            popen.wait(_PATIENCE)
        raise
    finally:
        current.batch = outer
        batch.drop_snapshot()
    if batch.reserve is not None and batch.popens:
        from jupyter_spawnsafe.runtime.launch.preload import spares

        spares.end_batch(batch.reserve, batch.popens)


def _leave_batch() -> None:
    current.batch = None


state.after_fork(_leave_batch)
