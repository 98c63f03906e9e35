"""Turns each Python that has this folder on its path into one of another machine. See `harness.machine`."""

import importlib.machinery
import json
import multiprocessing.context
import os
import sys

MACHINE = json.loads(os.environ["SPAWNSAFE_TEST_MACHINE"])


def unavailable(process):
    raise OSError("this machine does not have that start method")


def adjust(contexts):
    # Not set_start_method(), which the code under test must still be free to call once.
    available = contexts._concrete_contexts
    contexts._default_context._default_context = available[MACHINE["method"]]
    for method in available.keys() & MACHINE["lacks"]:
        available[method].Process._Popen = staticmethod(unavailable)


def share_by_files(sharing):
    """What `torch.multiprocessing` does on a Mac."""
    sharing._sharing_strategy = "file_system"
    sharing._all_sharing_strategies = {"file_system"}


def size_is_unknown(queue):
    raise NotImplementedError


def hide_queue_sizes(queues):
    """A Mac has no `sem_getvalue`."""
    queues.Queue.qsize = size_is_unknown


ADJUSTMENTS = {"multiprocess.context": adjust}  # dill's copy of multiprocessing
if MACHINE["is_mac"]:
    ADJUSTMENTS |= {"torch.multiprocessing": share_by_files, "multiprocessing.queues": hide_queue_sizes}
    for linux_only in ("memfd_create", "O_TMPFILE", "sched_getaffinity", "posix_fallocate", "pidfd_open", "pipe2"):
        vars(os).pop(linux_only, None)
        if linux_only in os.__all__:
            os.__all__.remove(linux_only)


class AdjustingLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        ADJUSTMENTS[self.name](module)


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in MACHINE["hidden"]:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        if name not in ADJUSTMENTS:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        spec.loader = AdjustingLoader(name, spec.origin)
        return spec


adjust(multiprocessing.context)
sys.meta_path.insert(0, Finder)
