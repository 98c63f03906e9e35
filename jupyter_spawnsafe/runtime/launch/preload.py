"""Decide which spare interpreters there are, and what they import.

With `--preload` one reserve serves all workers. Otherwise each kind of worker gets its own once it is restarted, and
those spares import only what such workers did. So a quick pool never waits for the imports of a DataLoader.
"""

from __future__ import annotations

import atexit
import sys
import threading
import weakref
from contextlib import suppress

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import code_of
from jupyter_spawnsafe.runtime.launch import free_memory, import_logs
from jupyter_spawnsafe.runtime.launch.conditions import Conditions
from jupyter_spawnsafe.runtime.launch.spare import Orders, Spare
from jupyter_spawnsafe.runtime.process import state, tables, user_modules

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

_MOST = 16
_MOST_KINDS = 8
_FIRST = 2
_DELAY = 0.5  # Seconds. Workers that have just started get the cores first.
_PATIENCE = 600  # Seconds that an unasked spare waits. After a longer epoch, a slow start hardly counts.
_MOST_WASTED = 3  # Times in a row that a kind's spares may be outdated before it gets no more.
# What a spare holds. torch, with 1,100 modules, comes to 300 MB.
_BYTES_FOR_PYTHON = 25_000_000
_BYTES_FOR_A_MODULE = 250_000


class Reserve:
    """The spares for one kind of worker."""

    def __init__(self) -> None:
        self.idle: list[Spare] = []
        self.wanted = 0
        self.wasted = 0
        self.is_restarted = False
        self.is_checked = False
        """Whether the idle spares are known to suit the batch that is starting."""
        self.workers: list[weakref.ref[Any]] = []
        """The `Popen` of each that may still run."""
        self.log: Any = None
        self.modules: dict[str, None] = {}
        """What such workers import, in order."""

    def begin_batch(self) -> None:
        living = [worker for worker in self.workers if _may_be_running(worker())]
        self.is_restarted |= len(living) < len(self.workers)
        self.workers = living
        self.is_checked = False

    def read_log(self) -> None:
        if self.log is not None:
            self.modules |= dict.fromkeys(import_logs.read(self.log))

    def drop_unfit(self) -> None:
        """End the spares that have left, or that a worker started now would differ from."""
        outdated = {conditions for conditions in {spare.conditions for spare in self.idle} if not conditions.hold()}
        if self.idle:
            self.wasted = self.wasted + 1 if outdated else 0
        self.drop(lambda spare: spare.conditions in outdated or spare.has_left())

    def drop(self, is_unfit: Callable[[Spare], bool]) -> None:
        for spare in list(filter(is_unfit, self.idle)):
            self.idle.remove(spare)
            spare.end()


def _may_be_running(popen: Any) -> bool:
    return popen is not None and popen.returncode is None


class _Spares:
    """This process's idle spares."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._reserves: dict[str, Reserve] = {}  # By kind, the most recently used last.
        self._timers: dict[Reserve, threading.Timer] = {}
        self._lacks_memory = False

    def count(self) -> int:
        with self._lock:
            for reserve in self._reserves.values():
                reserve.drop(lambda spare: spare.has_left())
            return sum(len(reserve.idle) for reserve in self._reserves.values())

    def status(self) -> str:
        count = self.count()
        text = f"Spare interpreters: {count}"
        if state.switch.preload:
            return text
        if count:
            return f"{text} (since workers keep being restarted; --no-preload stops them)"
        if self._lacks_memory:
            return f"{text} (too little memory is known to be free)"
        return f"{text} (they start once workers are restarted)"

    def reserve_for(self, process: Any) -> Reserve | None:
        """The reserve for the batch that this process is the first of."""
        if state.switch.preload is False:
            return None
        with self._lock:
            reserve = self._reserve("" if state.switch.preload else _kind_of(process))
            reserve.begin_batch()
            return reserve

    def _reserve(self, kind: str) -> Reserve:
        reserve = self._reserves.pop(kind) if kind in self._reserves else Reserve()
        self._reserves[kind] = reserve  # The latest goes last.
        if len(self._reserves) > _MOST_KINDS:
            self._close(next(iter(self._reserves)))
        return reserve

    def new_log(self, reserve: Reserve) -> Any:
        """The log in which the first worker of a batch lists its imports."""
        with self._lock:
            reserve.read_log()
            reserve.log = import_logs.make()
            return reserve.log

    def note_modules(self, reserve: Reserve, modules: Iterable[str]) -> None:
        """With `--preload`, have the next spares import these modules too, which a snapshot refers to."""
        if state.switch.preload:
            with self._lock:
                reserve.modules |= dict.fromkeys(sorted(modules))

    def start(self) -> None:
        """For `--preload`: soon have the first ones ready."""
        with self._lock:
            reserve = self._reserve("")
            reserve.wanted = _FIRST
            self._top_up_soon(reserve)

    def end_batch(self, reserve: Reserve, popens: list[Any]) -> None:
        """Soon have spares ready for as many workers of this kind as now run, if they are likely to start again."""
        with self._lock:
            reserve.workers += map(weakref.ref, popens)
            if state.switch.preload:
                reserve.wanted = max(reserve.wanted, len(popens))
            elif reserve.is_restarted and reserve.wasted < _MOST_WASTED:
                reserve.wanted = max(reserve.wanted, len(reserve.workers))
            else:
                return
            self._top_up_soon(reserve)

    def _top_up_soon(self, reserve: Reserve) -> None:
        if reserve in self._timers:
            self._timers[reserve].cancel()
        timer = self._timers[reserve] = threading.Timer(_DELAY, self._top_up, (reserve,))
        timer.daemon = True
        timer.start()

    def _top_up(self, reserve: Reserve) -> None:
        state.starting.is_spare = True  # For this thread, which does nothing else.
        with self._lock, suppress(OSError):  # Workers then start as usual.
            if reserve not in self._reserves.values():
                return
            reserve.drop_unfit()
            patience = None if state.switch.preload else _PATIENCE
            own_modules = set(user_modules.own_modules())
            orders = Orders(_modules_for(reserve), own_modules, patience)
            for conditions in {spare.conditions for spare in reserve.idle}:
                conditions.note_imports()
            for spare in reserve.idle:
                spare.give(orders)
            conditions = Conditions()
            for _ in range(self._affordable(reserve, len(orders.modules))):
                reserve.idle.append(Spare(conditions))
                reserve.idle[-1].give(orders)

    def _affordable(self, reserve: Reserve, modules: int) -> int:
        """How many more spares to start. Unasked, they take at most half of the memory that is free."""
        lacking = min(reserve.wanted - len(reserve.idle), _MOST - self.count())
        if state.switch.preload or lacking <= 0:
            return lacking
        # One worker that starts afresh keeps the whole batch waiting, so it is all or none.
        needed = lacking * (_BYTES_FOR_PYTHON + modules * _BYTES_FOR_A_MODULE)
        self._lacks_memory = needed > free_memory.for_spares() / 2
        return 0 if self._lacks_memory else lacking

    def put_to_work(self, reserve: Reserve, package: str, name: str, pack: Callable[[object], bytes]) -> Any:
        """The `Popen` of a spare that has become this worker, or None if there is none. `pack` makes its parcel."""
        spare = self._claim(reserve)
        if spare is None:
            return None
        try:
            spare.put_to_work(package, name, pack)
        except BaseException:
            spare.end()
            raise
        return spare.popen

    def _claim(self, reserve: Reserve) -> Spare | None:
        with self._lock:
            if not reserve.is_checked:
                reserve.drop_unfit()
                reserve.is_checked = True
            while reserve.idle:
                spare = reserve.idle.pop(0)
                if spare.claim():
                    return spare
                spare.end()
        return None

    def dismiss(self) -> None:
        with self._lock:
            for kind in list(self._reserves):
                self._close(kind)
            self._lacks_memory = False

    def _close(self, kind: str) -> None:
        reserve = self._reserves.pop(kind)
        if reserve in self._timers:
            self._timers.pop(reserve).cancel()
        reserve.drop(lambda spare: True)

    def forget(self) -> None:
        """In a forked child, which must neither use the parent's spares nor keep them alive."""
        self._lock = threading.RLock()
        self._timers.clear()
        while self._reserves:
            _, reserve = self._reserves.popitem()
            while reserve.idle:
                reserve.idle.pop().let_go()


def _kind_of(process: Any) -> str:
    """Workers that run the same function are of one kind."""
    target, _, _ = private.process_call(process)
    code = code_of(target)
    return f"{type(process).__qualname__} {code.co_name if code else type(target).__qualname__}"


def _modules_for(reserve: Reserve) -> list[str]:
    reserve.read_log()
    # In the order of `sys.modules`, where a package follows those that it imports.
    slow = [name for name in list(sys.modules) if name in tables.preloaded] if state.switch.preload else []
    # Only what this process has too, so that `Conditions` sees when it is replaced.
    return list(filter(user_modules.is_installed, dict.fromkeys([*slow, *reserve.modules])))


spares = _Spares()
atexit.register(spares.dismiss)
state.after_fork(spares.forget)
