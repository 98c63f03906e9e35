"""Lets a global that holds a module be sent. The definitions below are copied into scripts."""

import importlib
import multiprocessing.reduction
import types


def send_modules_by_name() -> None:
    """Let a worker import the module that a global holds, since pickle refuses to copy one."""
    multiprocessing.reduction.register(types.ModuleType, lambda module: (importlib.import_module, (module.__name__,)))
