"""On a Python newer than we know, try the reducers in another process before a notebook relies on them."""

from __future__ import annotations

import multiprocessing
import os
import sys

NEWEST_KNOWN = (3, 15)
_SECONDS = 120

# It stands for a notebook: with `-c`, a worker cannot import `__main__`. Its last line of output is the verdict.
_TRIAL = """
import sys

sys.path[:] = sys.argv[1:]
step = "switching on"
try:
    import dataclasses, enum, functools, logging, multiprocessing, threading, warnings
    from jupyter_spawnsafe.runtime import errors, self_test, switch

    warnings.simplefilter("error", errors.SpawnSafeWarning)
    self_test.NEWEST_KNOWN = sys.version_info[:2]
    switch.enable(preload=False)
    context = multiprocessing.get_context("spawn")

    class Colour(enum.Enum):
        RED = 1

    class Base:
        __slots__ = ("size",)

        def area(self):
            return self.size**2

    @dataclasses.dataclass
    class Square(Base):
        colour: Colour

        @property
        def double(self):
            return 2 * super().area()

    @functools.lru_cache
    def cached(number):
        return number + len(rows)

    def counter(count):
        def add():
            nonlocal count
            count += 1

        return add, lambda: count

    def local_object():
        class Local:
            def __call__(self):
                return alias is rows

        return Local()

    def call(function, *arguments):
        return function(*arguments)

    rows = alias = [1, 2]
    square = Square(Colour.RED)
    square.size = 3
    add, read = counter(4)
    lock = threading.Lock()
    logging.getLogger("trial").setLevel(7)
    expectations = {
        "a global": (lambda: rows, [1, 2]),
        "a class": (lambda: (square.double, square, square.colour is Colour.RED), (18, square, True)),
        "a closure": (lambda: add() or read(), 5),
        "a cached function": (lambda: cached(1), 3),
        "a local class": (local_object(), True),
        "a lock": (lambda: lock.acquire(blocking=False), True),
        "a library's state": (lambda: logging.getLogger("trial").level, 7),
    }
    step = "starting a worker"
    with context.Pool(1) as pool:
        for what, (task, expected) in expectations.items():
            step = f"sending {what}"
            got = pool.apply_async(call, [task]).get(60)
            if got != expected:
                raise ValueError(f"the worker has {got!r} in place of {expected!r}")
except Exception as error:
    print(f"{step} fails with {type(error).__name__}:", *str(error).split())
else:
    print("passed")
"""
_has_passed = False


def failure() -> str:
    """Why the reducers cannot work on this Python, or nothing if it is known to us or passes the trial."""
    global _has_passed
    is_worker = multiprocessing.parent_process() is not None
    if sys.version_info[:2] <= NEWEST_KNOWN or is_worker or _has_passed:
        return ""
    verdict = _run_trial()
    _has_passed = verdict == "passed"
    return "" if _has_passed else verdict


def _run_trial() -> str:
    import subprocess
    import tempfile

    command = [sys.executable, "-c", _TRIAL, *map(os.path.abspath, sys.path)]
    # A file, because a worker that hangs would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            status = subprocess.call(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.DEVNULL, timeout=_SECONDS
            )
        except subprocess.TimeoutExpired:
            return f"it does not end in {_SECONDS} seconds"
        except OSError as error:
            return f"it cannot start: {error}"
        output.seek(0)
        lines = output.read().decode("utf-8", "replace").splitlines()
    if status or not lines:
        return f"it ends with exit status {status}"
    return lines[-1]
