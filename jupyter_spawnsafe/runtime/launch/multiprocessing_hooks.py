"""The hooks into `multiprocessing` and `concurrent.futures`. docs/runtime.md lists them.

Every worker sets these, and few start a worker of their own. So the code that does is imported inside the hooks.
"""

from __future__ import annotations

import sys
from functools import partial

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.channels import logbooks, messages, pools, queues
from jupyter_spawnsafe.runtime.launch import start_requests
from jupyter_spawnsafe.runtime.process import main_namespace, state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from jupyter_spawnsafe.runtime.process.hooks import Hooks

_MARK = "_spawnsafe"  # Our attribute on a process that starts while the reducers are on.
_PROCESS_CLASSES = {"spawn": "SpawnProcess", "forkserver": "ForkServerProcess", "fork": "ForkProcess"}


def hook_standard_library(hooks: Hooks) -> None:
    hook_package(hooks, "multiprocessing")
    hooks.after("multiprocessing.reduction", _hook_messages)
    hooks.after("concurrent.futures.process", _hook_executor)
    if state.switch.saves:
        hooks.after("pickle", _hook_dump)


def hook_package(hooks: Hooks, package: str) -> None:
    """Hook the processes, pools and queues of `multiprocessing`, or of a copy of it."""
    hooks.after(f"{package}.context", partial(_hook_processes, package))
    start_requests.install(hooks, package)
    hooks.after(f"{package}.spawn", _hook_preparation)
    hooks.after(f"{package}.pool", partial(_hook_pool, package))
    hooks.after(f"{package}.queues", partial(_hook_queues, package))


def start_together(stock: Any, *args: Any, **kwargs: Any) -> Any:
    """The hook for a function that starts several workers, which can then share one snapshot."""
    from jupyter_spawnsafe.runtime.launch import batches

    with batches.together():
        return stock(*args, **kwargs)


def lacks_the_notebook(process: Any) -> bool:
    """Whether a kernel spawned this worker while the reducers were off. A script's would have imported the script."""
    main = main_namespace.current()
    if _MARK in vars(process) or main.get("__file__") or main.get("__spec__"):
        return False
    return private.has_started(process) and not private.is_forked(process)


def _start_process(package: str, method: str, stock: Any, process: Any) -> Any:
    setattr(process, _MARK, True)
    if pools.is_worker(process):
        logbooks.issue(process)
    if method == "fork":
        from jupyter_spawnsafe.runtime.launch import forked

        return forked.start(process, stock)
    from jupyter_spawnsafe.runtime.launch import spawned

    return spawned.start(process, package, method, stock)


def _hook_processes(package: str, hooks: Hooks, context: ModuleType) -> None:
    for method, name in _PROCESS_CLASSES.items():
        if hasattr(context, name):  # Windows has only spawn.
            start = partial(_start_process, package, method)
            hooks.wrap(context, f"{name}.{private.START_PROCESS}", start, purpose="send the notebook to its workers")


def _prepare_without_main_script(stock: Any, *args: Any) -> Any:
    if state.starting.is_spare:  # It is prepared later. Stock would fix the start method, which the user may yet set.
        return {"sys_path": list(sys.path), "sys_argv": sys.argv}
    data = stock(*args)
    if state.starting.is_worker:
        data = {key: value for key, value in data.items() if key not in private.MAIN_SCRIPT}
        data["sys_path"] = list(sys.path)  # Stock pins "" to the first folder, whatever `%cd` has done since.
    return data


def _hook_preparation(hooks: Hooks, spawn: ModuleType) -> None:
    purpose = "keep its workers from running the main script again"
    hooks.wrap(spawn, "get_preparation_data", _prepare_without_main_script, purpose=purpose)


def _start_pool(package: str, stock: Any, pool: Any) -> Any:
    if package == "multiprocessing":
        queues.address_tasks(pool)
    return start_together(stock, pool)


def _hook_pool(package: str, hooks: Hooks, module: Any) -> None:
    start = partial(_start_pool, package)
    hooks.wrap(module, f"Pool.{private.START_POOL}", start, purpose="give a pool's workers one snapshot")
    purpose = "keep a pool from hanging"
    if module.worker is not pools.work:
        pools.stock_workers[package] = module.worker
    hooks.set(module, "worker", pools.work, purpose=purpose)
    hooks.wrap(module, f"Pool.{private.COLLECT_RESULTS}", pools.collect_results, purpose=purpose)
    hooks.wrap(module, f"Pool.{private.DRAIN_TASKS}", pools.drain_tasks, purpose=purpose)
    hooks.wrap(module, f"Pool.{private.BURY_WORKERS}", logbooks.bury, purpose=purpose)
    hooks.wrap(module, f"Pool.{private.WAKE_SUPERVISOR}", pools.wake_only_for_changes, purpose="keep tiny tasks cheap")


def _hook_queues(package: str, hooks: Hooks, module: Any) -> None:
    purpose = "report what a queue cannot send"
    hooks.wrap(module, "Queue.__init__", queues.initialize, purpose=purpose)
    for path in ("Queue.put", "JoinableQueue.put"):
        hooks.wrap(module, path, partial(queues.put, package, module), purpose=purpose)


def _hook_messages(hooks: Hooks, reduction: Any) -> None:
    base = reduction.ForkingPickler
    stock = vars(base)["dumps"]

    def dumps(cls: type, obj: object, protocol: int | None = None) -> Any:
        if cls is base and state.switch.enabled:  # A subclass has its own way of pickling.
            return messages.dumps(obj, protocol)
        return stock.__get__(None, cls)(obj, protocol)

    hooks.set(reduction, "ForkingPickler.dumps", classmethod(dumps), purpose="send tasks")


def _make_eager_executor(stock: Any, executor: Any, *args: Any, **kwargs: Any) -> None:
    """Make an executor start all its workers at once, as under fork, so that all see the same globals."""
    stock(executor, *args, **kwargs)
    if kwargs.get("max_tasks_per_child") is None:
        setattr(executor, private.LAZY_EXECUTOR, False)


def _hook_executor(hooks: Hooks, module: Any) -> None:
    if hasattr(module.ProcessPoolExecutor, private.START_EXECUTOR):  # Since Python 3.10.5.
        purpose = "give an executor's workers one snapshot"
        hooks.wrap(module, "ProcessPoolExecutor.__init__", _make_eager_executor, purpose=purpose)
        hooks.wrap(module, f"ProcessPoolExecutor.{private.START_EXECUTOR}", start_together, purpose=purpose)


def _hook_dump(hooks: Hooks, pickle: ModuleType) -> None:
    from jupyter_spawnsafe.runtime.channels import saves

    hooks.set(pickle, "dump", saves.dump, purpose="save by value")
