"""The first of our code that a spawned worker runs."""

from __future__ import annotations

from jupyter_spawnsafe.runtime.process.collector import without_collector

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jupyter_spawnsafe.runtime.launch.worker_main import Worker


def make_worker(pickled_parcel: bytes) -> Worker:
    with without_collector():  # Nearly all that a start makes is there to stay, our own modules too.
        from jupyter_spawnsafe.runtime.launch.worker_main import Worker

        return Worker(pickled_parcel)
