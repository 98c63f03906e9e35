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


class AdjustingLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        adjust(module)


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in MACHINE["hidden"]:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        if name != "multiprocess.context":  # dill's copy of multiprocessing
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        spec.loader = AdjustingLoader(name, spec.origin)
        return spec


adjust(multiprocessing.context)
sys.meta_path.insert(0, Finder)
