"""The ranks of a training run, which a notebook's launchers start by fork only because its code could not be sent."""

from __future__ import annotations

import multiprocessing
import os
import sys
from contextlib import contextmanager

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.launch import batches, start_requests
from jupyter_spawnsafe.runtime.process import main_namespace, state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

is_exported_notebook = False
"""Set by `enable(notebook=True)`."""


def runs_a_notebook() -> bool:
    """Whether the main program must run only once, so that a launcher cannot start it again for each rank."""
    is_a_rank_already = state.worker.is_spawned or "LOCAL_RANK" in os.environ
    if is_a_rank_already:
        return False
    return is_exported_notebook or "__file__" not in main_namespace.current()


def has_fork() -> bool:
    return "fork" in multiprocessing.get_all_start_methods()


def forks_by_default() -> bool:
    method = multiprocessing.get_start_method(allow_none=True) or private.default_start_method()
    return has_fork() and method == "fork"


@contextmanager
def in_place_of_fork() -> Iterator[None]:
    """Give the ranks that this block spawns what forked ones would have: copies of the parent's tensors."""
    if sys.platform == "win32":
        os.environ.setdefault("USE_LIBUV", "0")  # The ranks' store asks for libuv, which Windows' builds lack.
    with start_requests.converted(), supervised():
        yield


@contextmanager
def supervised() -> Iterator[None]:
    """Give the ranks that this block starts one snapshot, and leave none running after an error or Ctrl-C."""
    with batches.together() as batch:
        try:
            yield
        except BaseException:
            for popen in batch.popens:
                popen.kill()  # A rank may catch SIGTERM, and then wait for the others for ever.
            raise
