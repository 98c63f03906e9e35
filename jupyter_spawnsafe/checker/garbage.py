"""The garbage collector, in a process that does nothing but analyse."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def collect_seldom() -> None:
    """Nearly all that an analysis makes lives to its end, and looking for garbage took 30% of a long export."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Python would look once more as it exits.
