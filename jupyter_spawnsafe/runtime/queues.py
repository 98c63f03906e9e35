"""A queue pickles in `put`, where an error reaches the caller. The stock feeder thread would only print it."""

from __future__ import annotations

import weakref
from contextlib import suppress
from importlib import import_module

from jupyter_spawnsafe.runtime import internals, messages, options, peers, streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_made: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def initialize(stock: Any, queue: Any, *args: Any, **kwargs: Any) -> None:
    stock(queue, *args, **kwargs)
    _made[queue] = peers.now()


def put(
    package: str, module: Any, stock: Any, queue: Any, obj: object, block: bool = True, timeout: float | None = None
) -> Any:
    if internals.is_closed(queue) or not internals.has_stock_feeder(queue, module.Queue):
        return stock(queue, obj, block, timeout)
    if internals.reports_failures(queue, module.Queue):  # An executor's, whose feeder fails the right future.
        with suppress(Exception):
            obj = _pickled(package, queue, obj)
        return stock(queue, obj, block, timeout)
    if queue.full():  # Pickling may share memory, so it waits until there is room.
        if not internals.free_places(queue).acquire(block, timeout):
            raise module.Full
        internals.free_places(queue).release()
    peers.forget_the_dead()
    return stock(queue, _pickled(package, queue, obj), block, timeout)


def _pickled(package: str, queue: Any, obj: object) -> messages.Pickled:
    if package == "multiprocessing":
        return messages.Pickled(messages.dumps(obj, None, _made.get(queue, 0)), package)
    streams.confirm()
    return messages.Pickled(import_module(f"{package}.reduction").ForkingPickler.dumps(obj), package)


def address_tasks(pool: Any) -> None:
    """Let a pool's tasks be pickled for its own workers."""
    stock = getattr(pool, internals.SEND_TASK)
    if getattr(stock, "__module__", None) != "multiprocessing.connection":
        return
    send, since = stock.__self__.send_bytes, peers.now()

    def send_task(task: object) -> None:
        send(messages.dumps(task, None, since)) if options.enabled else stock(task)

    setattr(pool, internals.SEND_TASK, send_task)
