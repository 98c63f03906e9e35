"""A Pool answers with an error where the stock one would wait for ever."""

from __future__ import annotations

import time
from functools import partial
from importlib import import_module

from jupyter_spawnsafe.runtime import internals, streams
from jupyter_spawnsafe.runtime.errors import UnloadableError, UnsendableError, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_ATTEMPTS = 3  # A stock Pool tries an initializer for ever, so one that fails only at first works under fork.

stock_workers: dict[str, Callable[..., None]] = {}
"""Each package's own `pool.worker`, which `work` replaces."""


def _package_of(obj: object) -> str:
    names = (str(cls.__module__).partition(".")[0] for cls in type(obj).__mro__)
    return next((name for name in names if name in internals.PACKAGES), "")


def _loads(package: str) -> Callable[[Any], Any]:
    loads: Callable[[Any], Any] = import_module(f"{package}.reduction").ForkingPickler.loads
    return loads


def work(inqueue: Any, outqueue: Any, initializer: Any = None, initargs: Any = (), *rest: Any, **options: Any) -> None:
    """The stock loop, on queues that never lose a task."""
    package = _package_of(inqueue)
    if not package:  # A thread pool.
        return next(iter(stock_workers.values()))(inqueue, outqueue, initializer, initargs, *rest, **options)
    failure = _initialize(initializer, initargs) if initializer is not None else None
    return _serve(package, inqueue, outqueue, failure, *rest, **options)


def refuse_tasks(inqueue: Any, outqueue: Any, failure: BaseException) -> None:
    _serve(_package_of(inqueue), inqueue, outqueue, failure, None, True)


def _initialize(initializer: Callable[..., object], initargs: Any) -> BaseException | None:
    failure: BaseException | None = None
    for _ in range(_ATTEMPTS):
        try:
            initializer(*initargs)
            return None
        except Exception as error:
            failure = failure or error
        except SystemExit as error:
            failure = failure or RuntimeError(f"the pool's initializer exited with {error.code!r}")
    return failure


def _serve(
    package: str, inqueue: Any, outqueue: Any, failure: BaseException | None, *rest: Any, **options: Any
) -> None:
    import_module(f"{package}.pool")
    lock, receive, loads, put = internals.read_lock(inqueue), _receiver(inqueue), _loads(package), outqueue.put
    traceback = None if failure is None else failure.__traceback__

    def get() -> Any:
        lock.acquire()  # Faster than `with`, which is written in Python for these locks.
        try:
            data = receive()
        finally:
            lock.release()
        if failure is not None and (task := _task_number(data)):
            return (*task, _raise, (failure.with_traceback(traceback),), {})
        try:
            return loads(data)
        except Exception as error:
            return (*_task_number(data), _raise, (_unloadable("a task", "worker", error),), {})

    def put_or_explain(result: Any) -> None:
        if package != "multiprocessing":  # Whose `dumps` does this.
            streams.confirm()
        try:
            put(result)
        except Exception as error:
            try:
                repr(result)  # The stock loop reports the error with this, and dies if that fails.
            except Exception:
                return put((*result[:2], (False, UnsendableError(str(error)))))  # type: ignore[no-any-return]
            raise

    inqueue.get, outqueue.put = get, put_or_explain
    stock_workers[package](inqueue, outqueue, None, (), *rest, **options)


def _raise(error: BaseException) -> None:
    raise error


def _receiver(queue: Any) -> Callable[[], bytes]:
    receive: Callable[[], bytes] = internals.read_end(queue).recv_bytes
    return receive


def _task_number(data: bytes) -> tuple[int, ...]:
    """The job and the index of a task or result: the first two things in its pickle. Empty for the last message."""
    import pickletools

    numbers = []
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name.startswith(("BININT", "LONG1", "INT")):
            numbers.append(int(argument))  # type: ignore[arg-type]
        if len(numbers) == 2:
            break
    return tuple(numbers)


def _unloadable(what: str, where: str, error: Exception) -> UnloadableError:
    text = f"{what} could not be rebuilt in the {where} ({describe(error)})"
    if "__init__()" in str(error):
        text += ". Pickle calls an exception's class with its args: pass them all to super().__init__"
    unloadable = UnloadableError(text)
    unloadable.__cause__ = error
    return unloadable


def collect_results(stock: Callable[..., None], outqueue: Any, get: Any, *rest: Any) -> None:
    if package := _package_of(outqueue):
        get = partial(_get_result, _receiver(outqueue), _loads(package))
    stock(outqueue, get, *rest)


def _get_result(receive: Callable[[], bytes], loads: Callable[[bytes], Any]) -> Any:
    data = receive()
    try:
        return loads(data)
    except Exception as error:
        return (*_task_number(data), (False, _unloadable("a result", "parent", error)))


def drain_tasks(inqueue: Any, task_handler: Any, *rest: Any) -> None:
    """Make room for a thread that is blocked in sending a task, without unpickling what is thrown away."""
    internals.read_lock(inqueue).acquire()
    while task_handler.is_alive() and internals.read_end(inqueue).poll():
        _receiver(inqueue)()
        time.sleep(0)
