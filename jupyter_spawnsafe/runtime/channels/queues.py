"""Make a queue pickle in `put`, where an error reaches the caller. The stock feeder thread would only print it."""

from __future__ import annotations

import weakref
from contextlib import suppress

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.channels import messages
from jupyter_spawnsafe.runtime.process import state, streams
from jupyter_spawnsafe.runtime.process.peers import peers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_made: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()  # When, by `peers.now`.


def initialize(stock: Any, queue: Any, *args: Any, **kwargs: Any) -> None:
    stock(queue, *args, **kwargs)
    _made[queue] = peers.now()


def put(
    package: str, module: Any, stock: Any, queue: Any, obj: object, block: bool = True, timeout: float | None = None
) -> Any:
    if private.is_closed(queue) or not private.has_stock_feeder(queue, module.Queue):
        return stock(queue, obj, block, timeout)
    if private.reports_failures(queue, module.Queue):  # An executor's.
        with suppress(Exception):  # Its feeder meets the error again, and fails the right future with it.
            obj = _pickled(package, queue, obj)
        return stock(queue, obj, block, timeout)
    if queue.full():  # Pickling may share memory, so it waits until there is room.
        if not private.free_places(queue).acquire(block, timeout):
            raise module.Full
        private.free_places(queue).release()
    peers.forget_the_dead()
    return stock(queue, _pickled(package, queue, obj), block, timeout)


def _pickled(package: str, queue: Any, obj: object) -> messages.Pickled:
    if package == "multiprocessing":
        return messages.Pickled(messages.dumps(obj, None, _made.get(queue, 0)), package)
    streams.confirm()
    return messages.Pickled(messages.stock_pickler(package).dumps(obj), package)


def address_tasks(pool: Any) -> None:
    """Let a pool's tasks be pickled for its own workers."""
    stock = getattr(pool, private.SEND_TASK)
    if getattr(stock, "__module__", None) != "multiprocessing.connection":
        return
    send = stock.__self__.send_bytes
    since = peers.now()

    def send_task(task: object) -> None:
        if state.switch.enabled:
            send(messages.dumps(task, None, since))
        else:
            stock(task)

    setattr(pool, private.SEND_TASK, send_task)
