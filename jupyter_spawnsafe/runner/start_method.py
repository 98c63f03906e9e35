"""Changes the platform's default start method, which takes private names of multiprocessing.

`set_start_method` would not do: it may be called once, and that call belongs to the user's code.
"""

from __future__ import annotations

import multiprocessing.context
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_COPY = "multiprocess.context"  # dill's copy of multiprocessing, which `datasets` uses


def set_default(method: str) -> None:
    def adjust(contexts: Any) -> None:
        contexts._default_context._default_context = contexts._default_context.get_context(method)

    class Loader(SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            super().exec_module(module)
            adjust(module)

    class Finder:
        def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name, path) if name == _COPY else None
            if spec is not None and spec.origin:
                spec.loader = Loader(name, spec.origin)
            return spec

    adjust(multiprocessing.context)
    if _COPY in sys.modules:
        adjust(sys.modules[_COPY])
    sys.meta_path.insert(0, Finder())
