"""Turn the reducers on and off. Every hook into another library is set here."""

from __future__ import annotations

import sys
from functools import partial, wraps
from importlib import import_module

from jupyter_spawnsafe.runtime import (
    codes,
    hooks,
    internals,
    messages,
    namespace,
    options,
    pools,
    queues,
    report,
    streams,
)
from jupyter_spawnsafe.runtime.errors import UnsupportedPythonError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import ModuleType
    from typing import Any

_PROCESSES = {"spawn": "SpawnProcess", "forkserver": "ForkServerProcess", "fork": "ForkProcess"}

_patches = hooks.Patches()
_watcher = hooks.ImportWatcher()


def enable(*, saves: bool = False, preload: bool = False, exclude: Iterable[str] = ()) -> None:
    """Make spawned workers see what forked ones would. A second call replaces the options of the first.

    `saves` lets `torch.save`, `pickle.dump` and `joblib.dump` write lambdas and local classes, in files that are
    tied to this version of Python. `preload` keeps spare interpreters ready. `exclude` names globals never to send.
    """
    names = frozenset([exclude] if isinstance(exclude, str) else exclude)
    if wrong := sorted(repr(name) for name in names if not (isinstance(name, str) and name.isidentifier())):
        raise ValueError(f"exclude takes the names of globals, not {', '.join(wrong)}")
    _unhook()
    if gone := internals.missing():
        disable()
        raise UnsupportedPythonError(
            f"Python {sys.version.split()[0]} lacks {', '.join(gone)}, which the reducers need. Nothing was changed."
        )
    streams.note()
    install(saves=saves, exclude=names, in_worker=namespace.thaw is not None)
    options.preload = preload
    _update_spares()


def disable() -> None:
    """Put back everything that `enable` replaced. Workers that are running go on as they started."""
    _unhook()
    options.preload = False
    _update_spares()


def is_enabled() -> bool:
    return options.enabled


def status() -> str:
    if not options.enabled:
        return "The reducers are off."
    chosen = [*(["--saves"] if options.saves else []), *(["--preload"] if options.preload else [])]
    chosen += ["--exclude", *sorted(options.exclude)] if options.exclude else []
    method = import_module("multiprocessing").get_start_method(allow_none=True)
    lines = [
        f"The reducers are on{' with ' + ' '.join(chosen) if chosen else ''}.",
        f"Start method: {method or internals.default_start_method('multiprocessing')}",
    ]
    if options.preload:
        lines.append(f"Spare interpreters: {_start_module('spares').count()}")
    return "\n".join(lines + report.lines())


def _unhook() -> None:
    options.enabled, options.saves, options.exclude = False, False, frozenset()
    _watcher.clear()
    _patches.undo()


def _update_spares() -> None:
    if options.preload:
        _start_module("spares").replenish()
    elif f"{__package__}.start.spares" in sys.modules:
        _start_module("spares").dismiss()


def _start_module(name: str) -> Any:
    """Most workers start no worker of their own, and need not import how."""
    return import_module(f"{__package__}.start.{name}")


def install(*, saves: bool, exclude: frozenset[str], in_worker: bool) -> None:
    """Set the hooks, each when its module is imported. A worker calls this as it starts."""
    options.enabled, options.saves, options.exclude = True, saves, exclude
    for package in internals.PACKAGES:
        _watcher.after(f"{package}.context", partial(_hook_processes, package))
        _watcher.after(f"{package}.spawn", _hook_preparation)
        _watcher.after(f"{package}.pool", partial(_hook_pool, package))
        _watcher.after(f"{package}.queues", partial(_hook_queue, package))
    _watcher.after("multiprocessing.reduction", _hook_messages)
    _watcher.after("concurrent.futures.process", _hook_executor)
    _watcher.after("torch.utils.data.dataloader", _hook_loader)
    _watcher.after("torch.serialization", _hook_torch_save)
    if in_worker:
        _watcher.after(internals.DILL_MODULE, _hook_dill)
    if saves:
        _watcher.after("pickle", lambda module: _patches.set(module, "dump", _saves().dump))
        _watcher.after("joblib.numpy_pickle", _hook_joblib)


def _saves() -> Any:
    return import_module(f"{__package__}.saves")


def _wrap(owner: object, name: str, hook: Callable[..., Any]) -> None:
    """Replace a function or a static method by `hook`, which is given the stock one first."""
    if (stock := getattr(owner, name, None)) is None:  # Python's were checked. A library goes without.
        return

    @wraps(stock)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return hook(stock, *args, **kwargs) if options.enabled else stock(*args, **kwargs)

    _patches.set(owner, name, staticmethod(hooked) if type(vars(owner).get(name)) is staticmethod else hooked)


def _hook_processes(package: str, context: ModuleType) -> None:
    def start(method: str, stock: Any, process: Any) -> Any:
        if method == "fork":
            return _start_module("forks").start(process, stock)
        return _start_module("launch").start(process, package, method, stock)

    for method, name in _PROCESSES.items():
        if hasattr(context, name):
            _wrap(getattr(context, name), internals.START, partial(start, method))


def _hook_preparation(spawn: ModuleType) -> None:
    def without_main_script(stock: Any, *args: Any) -> Any:
        current = _start_module("launch").current
        if current.is_spare:  # It is prepared later. Stock would fix the start method, which the user may yet set.
            return {"sys_path": list(sys.path)}
        data = stock(*args)
        if current.is_launching:
            data = {key: value for key, value in data.items() if key not in internals.MAIN_SCRIPT}
            data["sys_path"] = list(sys.path)  # Stock pins "" to the first folder, whatever `%cd` has done since.
        return data

    _wrap(spawn, "get_preparation_data", without_main_script)


def _start_together(stock: Any, *args: Any, **kwargs: Any) -> Any:
    with _start_module("launch").together():
        return stock(*args, **kwargs)


def _hook_pool(package: str, pool: Any) -> None:
    def start(stock: Any, self: Any) -> Any:
        if package == "multiprocessing":
            queues.address_tasks(self)
        return _start_together(stock, self)

    if pool.worker is not pools.work:
        pools.stock_workers[package] = pool.worker
    _patches.set(pool, "worker", pools.work)
    _wrap(pool.Pool, internals.START_POOL, start)
    _wrap(pool.Pool, internals.COLLECT_RESULTS, pools.collect_results)
    _wrap(pool.Pool, internals.DRAIN_TASKS, lambda stock, *args: pools.drain_tasks(*args))


def _hook_messages(reduction: Any) -> None:
    base = reduction.ForkingPickler
    stock = vars(base)["dumps"]

    def dumps(cls: type, obj: object, protocol: int | None = None) -> Any:
        if cls is base and options.enabled:
            return messages.dumps(obj, protocol)
        return stock.__get__(None, cls)(obj, protocol)

    _patches.set(base, "dumps", classmethod(dumps))


def _hook_queue(package: str, module: Any) -> None:
    _wrap(module.Queue, "__init__", queues.initialize)
    for cls in (module.Queue, module.JoinableQueue):
        _wrap(cls, "put", partial(queues.put, package, module))


def _hook_executor(process: Any) -> None:
    def initialize(stock: Any, executor: Any, *args: Any, **kwargs: Any) -> None:
        stock(executor, *args, **kwargs)
        if kwargs.get("max_tasks_per_child") is None:
            setattr(executor, internals.LAZY_EXECUTOR, False)

    _wrap(process.ProcessPoolExecutor, "__init__", initialize)
    _wrap(process.ProcessPoolExecutor, internals.START_EXECUTOR, _start_together)


def _hook_loader(dataloader: ModuleType) -> None:
    if hasattr(dataloader, internals.LOADER_ITERATOR):
        _wrap(getattr(dataloader, internals.LOADER_ITERATOR), "__init__", _start_together)


def _hook_torch_save(serialization: ModuleType) -> None:
    for name in internals.TORCH_SAVES:
        _wrap(serialization, name, lambda *args, **kwargs: _saves().torch_save(*args, **kwargs))


def _hook_joblib(module: Any) -> None:
    _patches.set(module.NumpyPickler, "reducer_override", _saves().by_value)


def _hook_dill(dill: ModuleType) -> None:
    def with_globals(stock: Any, code: Any, scope: Any, *rest: Any) -> Any:
        if scope is namespace.current():
            namespace.provide(codes.pack(code).names)
        return stock(code, scope, *rest)

    _wrap(dill, internals.DILL_FUNCTION, with_globals)
