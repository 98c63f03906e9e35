"""Tell whether code asked for spawn, or only got it because this platform has no other default.

Code that asked is spawned on Linux too, and counts on what libraries do then, such as sharing the tensors among a
worker's arguments. Code that did not is forked there, and its workers must get copies.
"""

from __future__ import annotations

import sys
import threading
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.process import main_namespace, tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

    from jupyter_spawnsafe.runtime.process.hooks import Hooks

_SET = "set_start_method"
_GET = "get_context"
_EXECUTORS = "concurrent.futures.process"
_HAS_DEFAULT_CONTEXT = "_spawnsafe_has_default_context"
_PURPOSE = "tell which workers were asked to spawn"

_requests: set[tuple[str, str]] = set()
"""Each of the two functions that has been called, with the start method that it was given."""

_OWN_NAMES = {"SpawnContext": b"spawn".decode(), "ForkServerContext": b"forkserver".decode()}
"""What `get_start_method()` returns. They equal a program's literals, but are other objects, so that a method which
was read and passed on is told from one which was chosen."""


class _Thread(threading.local):
    is_converting = False


class _Process:
    is_converted = False
    """Whether we changed this worker from fork, so that spawn, its default, is nobody's request."""


_thread = _Thread()


@contextmanager
def converted() -> Iterator[None]:
    """Mark the workers that this thread starts in the block as ones that we, not the user, changed from fork."""
    before = _thread.is_converting
    _thread.is_converting = True
    try:
        yield
    finally:
        _thread.is_converting = before


def was_asked_for(process: object, package: str, method: str) -> bool:
    """Whether the code that is starting this process chose the start method."""
    if _thread.is_converting:
        return False
    is_default = private.default_start_method(package) == method or (_Process.is_converted and method == "spawn")
    if not is_default or (_SET, method) in _requests:
        return True
    frames = private.caller_frames()
    if any((frame.f_globals.get("__name__"), frame.f_code.co_name) in tables.spawning_functions for frame in frames):
        return True
    is_of_default_class = isinstance(process, sys.modules[f"{package}.context"].Process)
    if is_of_default_class or any(_uses_default_context(frame, package) for frame in frames):
        return False
    return (_GET, method) in _requests


def _uses_default_context(frame: FrameType, package: str) -> bool:
    """Whether this is a call of a pool, a manager or an executor that was given no context."""
    module = frame.f_globals.get("__name__")
    if module == f"{package}.context":
        return type(frame.f_locals.get("self")).__name__ == "DefaultContext"
    if module == f"{package}.pool" and frame.f_code.co_name == "__init__":
        return frame.f_locals.get("context") is None
    return module == _EXECUTORS and getattr(frame.f_locals.get("self"), _HAS_DEFAULT_CONTEXT, False)


def install(hooks: Hooks, package: str) -> None:
    hooks.after(f"{package}.context", partial(_hook_contexts, package))
    if package == "multiprocessing":
        hooks.after(_EXECUTORS, _hook_executor)


def _hook_contexts(package: str, hooks: Hooks, contexts: Any) -> None:
    # The package's functions are methods that were bound at its import. Both of ours go through this one.
    hooks.wrap(contexts, f"BaseContext.{_GET}", partial(_note_request, package), purpose=_PURPOSE)
    for context, name in _OWN_NAMES.items():
        if hasattr(contexts, context):  # Windows has no forkserver.
            hooks.set(contexts, f"{context}._name", name, purpose=_PURPOSE)
    is_fixed = import_module(package).get_start_method(allow_none=True) is not None
    _requests.update(request for request in _earlier_requests() if is_fixed or request[0] == _GET)


def _note_request(package: str, stock: Any, context: object, method: str | None = None) -> Any:
    found = stock(context, method)
    was_read = any(method is name for name in _OWN_NAMES.values())
    if method is not None and not was_read:
        callers = {(frame.f_globals.get("__name__"), frame.f_code.co_name) for frame in private.caller_frames()}
        is_repeated = (f"{package}.spawn", "prepare") in callers  # A worker takes over its parent's method.
        if not (is_repeated or _thread.is_converting):
            _requests.add((_SET if (f"{package}.context", _SET) in callers else _GET, method))
    return found


def _earlier_requests() -> Iterator[tuple[str, str]]:
    """The requests in cells that ran before the reducers were on, which left no other trace."""
    for cell in private.cell_history(main_namespace.current()):
        if _SET not in cell and _GET not in cell:
            continue
        import ast

        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(cell)):
                if not isinstance(node, ast.Call):
                    continue
                function = ast.unparse(node.func).rpartition(".")[2]
                for argument in [*node.args, *(keyword.value for keyword in node.keywords)]:
                    if function in (_SET, _GET) and isinstance(argument, ast.Constant):
                        yield function, str(argument.value)


def _hook_executor(hooks: Hooks, module: Any) -> None:
    hooks.wrap(module, "ProcessPoolExecutor.__init__", _note_context, purpose=_PURPOSE)


def _note_context(stock: Any, executor: object, *args: Any, **kwargs: Any) -> None:
    stock(executor, *args, **kwargs)
    context = args[1] if len(args) > 1 else kwargs.get("mp_context")
    always_spawns = kwargs.get("max_tasks_per_child") is not None
    setattr(executor, _HAS_DEFAULT_CONTEXT, context is None and not always_spawns)


def _read_for_worker(_: object) -> tuple[set[tuple[str, str]], bool] | None:
    is_converted = _thread.is_converting or _Process.is_converted
    return (set(_requests), is_converted) if _requests or is_converted else None


def _inherit(_: object, parents: tuple[set[tuple[str, str]], bool]) -> None:
    requests, _Process.is_converted = parents
    _requests.update(requests)


tables.settings.append(tables.Setting("sys", "the requests for a start method", _read_for_worker, _inherit))
