"""How much input is accepted, and the stack that walking it takes."""

from __future__ import annotations

import contextvars
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

MAX_FILE_BYTES = 1024 * 2**20
MAX_TEXT_CHARACTERS = 10_000_000
MAX_CELLS = 50_000
MAX_DEPTH = 2_500
"""Levels of a syntax tree. Each `+` or `elif` of a chain is one."""

_FRAMES = 16 * MAX_DEPTH
_STACK_BYTES = 128 * 2**20

P = ParamSpec("P")
R = TypeVar("R")

_lock = threading.Lock()
_this_thread = threading.local()
_running = 0
_usual_limit = 0


def deep_stack(function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` where a recursive walk of any accepted tree fits.

    Raising the recursion limit is not enough, because the C stack would overflow. Only a new thread can have a larger
    one, so the call runs in a thread while the caller waits.
    """

    @functools.wraps(function)
    def on_deep_stack(*args: P.args, **kwargs: P.kwargs) -> R:
        if getattr(_this_thread, "is_deep", False):
            return function(*args, **kwargs)
        results: list[R] = []
        errors: list[BaseException] = []
        finished = threading.Event()

        def work() -> None:
            _this_thread.is_deep = True
            try:
                with _raised_recursion_limit():
                    results.append(function(*args, **kwargs))
            except BaseException as error:
                errors.append(error)
            finally:
                finished.set()

        _run_thread(work, finished)
        if errors:
            raise errors.pop()
        return results.pop()

    return on_deep_stack


@contextmanager
def _raised_recursion_limit() -> Iterator[None]:
    global _running, _usual_limit
    with _lock:
        if not _running:
            _usual_limit = sys.getrecursionlimit()
            sys.setrecursionlimit(max(_usual_limit, _FRAMES))
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            if not _running:
                sys.setrecursionlimit(_usual_limit)


def _run_thread(work: Callable[[], None], finished: threading.Event) -> None:
    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
    try:
        with _lock:
            usual_size = threading.stack_size(_STACK_BYTES)
            try:
                thread.start()
            finally:
                threading.stack_size(usual_size)
        # On Windows, Ctrl-C does not interrupt a wait that has no time limit.
        while not finished.wait(0.2):
            pass
    except BaseException:
        if thread.ident is not None and not finished.is_set():
            _interrupt(thread.ident)
            finished.wait(5)
        raise
    thread.join()


def _interrupt(thread_id: int) -> None:
    """Pass Ctrl-C on, so that the work does not go on unseen in a kernel."""
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), ctypes.py_object(KeyboardInterrupt))
