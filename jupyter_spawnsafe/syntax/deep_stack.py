"""Run recursive walks of deep syntax trees without overflowing the stack.

Generated code has chains of thousands of `+` or `elif`, and each link is a level of the tree. To walk that, two limits
have to give way: Python's on recursion, and the size of the C stack, past which the process dies without a message.
Both belong to the whole process, which may be a kernel or the Jupyter server, so each is put back afterwards.
"""

from __future__ import annotations

import contextvars
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

MAX_DEPTH = 2_500
"""The levels that a syntax tree may have."""

# The analysis takes several frames for each level of a tree.
_FRAMES = 16 * MAX_DEPTH
# About 3 kB a frame. It is address space: only the pages that are touched take memory.
_STACK_BYTES = 128 * 2**20

P = ParamSpec("P")
R = TypeVar("R")

_lock = threading.Lock()
_this_thread = threading.local()
_running = 0  # Calls in progress, from all threads. The last one to end puts the recursion limit back.
_usual_limit = 0


def deep_stack(function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` where a recursive walk of any accepted tree fits.

    Only a new thread can have a larger C stack, so the call runs in one while the caller waits. A call from such a
    thread stays in it.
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
            # Popped, since its traceback holds the list, and the cycle would keep every frame alive.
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
    """Run `work` on a large stack, and wait until it sets `finished`."""
    # The caller's context goes along, because a kernel routes output and warnings by it.
    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
    try:
        with _lock:
            # There is no size for one thread, only one for all that start from now on.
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
    """Raise KeyboardInterrupt in a thread, so that the work does not go on unseen after Ctrl-C.

    Signals reach only the main thread, and `threading` cannot stop another. This function of the C API can.
    """
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), ctypes.py_object(KeyboardInterrupt))
