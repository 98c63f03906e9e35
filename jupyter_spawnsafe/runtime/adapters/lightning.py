"""Lightning and Fabric: ranks are spawned where a notebook should not fork them.

The same code is installed under three names: `lightning`, `pytorch_lightning` and `lightning_fabric`.
"""

from __future__ import annotations

import os
import sys
import warnings
from functools import partial

from jupyter_spawnsafe.runtime.errors import warn
from jupyter_spawnsafe.runtime.launch import ranks
from jupyter_spawnsafe.runtime.library_state.call_settings import carried_calls
from jupyter_spawnsafe.runtime.process import tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jupyter_spawnsafe.runtime.process.hooks import Hooks

# All these names are private. tests/libraries/test_ranks.py fails if one moves.
_LAUNCHER_MODULE = "strategies.launchers.multiprocessing"
_LAUNCHER = "_MultiProcessingLauncher"
_METHOD = "_start_method"  # Of a launcher, and of a DDP strategy, where it may also be "popen".
_CHOICE = "_strategy_flag"  # Of a connector: the strategy's name, or the user's object.
_IS_NOTEBOOK = "_IS_INTERACTIVE"  # In the connector's module.
_FORK_NAMES = ("ddp_fork", "ddp_notebook")

_PURPOSE = "start Lightning's ranks by spawn"


def install(hooks: Hooks) -> None:
    hook_trainer(hooks, "lightning.pytorch")
    hook_fabric(hooks, "lightning.fabric")


def hook_trainer(hooks: Hooks, package: str) -> None:
    _add_rows(package)
    hooks.after(package, partial(_hook_package, "trainer.connectors.accelerator_connector", "_AcceleratorConnector"))


def hook_fabric(hooks: Hooks, package: str) -> None:
    _add_rows(package)
    hooks.after(package, partial(_hook_package, "connector", "_Connector"))


def _add_rows(package: str) -> None:
    """Not at import, because accelerate's adapter imports this one."""
    name = package.partition(".")[0]
    tables.preloaded.add(name)
    carried_calls.add(f"{name}.seed_everything")  # It sets only the environment and other packages' generators.


def should_spawn() -> bool:
    """Whether a launcher that would fork has to spawn instead."""
    return not ranks.forks_by_default() or _has_touched_cuda()


def _has_touched_cuda() -> bool:
    torch = sys.modules["torch"]
    if torch.cuda.is_initialized():
        return True
    # Even `is_available()` spoils CUDA for forked children, and only such a child can tell.
    is_spoilt = getattr(torch.cuda, "_is_in_bad_fork", None)
    if is_spoilt is None or not torch.backends.cuda.is_built() or sys.platform == "win32":
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # About threads, which this child does not meet.
        child = os.fork()
    if child == 0:
        os._exit(int(is_spoilt()))
    _, status = os.waitpid(child, 0)
    return status != 0 and bool(torch.cuda.is_available())


def _hook_package(connector_module: str, connector: str, hooks: Hooks, package: Any) -> None:
    launchers = _submodule(package, _LAUNCHER_MODULE)
    connectors = _submodule(package, connector_module)
    if launchers is not None:
        tables.spawning_functions.add((launchers.__name__, "launch"))
        _hook_launcher(hooks, launchers)
    if connectors is not None:
        hooks.wrap(connectors, f"{connector}._check_strategy_and_fallback", _check_strategy, purpose=_PURPOSE)
        if ranks.runs_a_notebook() and _has(connectors, _IS_NOTEBOOK):
            hooks.set(connectors, _IS_NOTEBOOK, True, purpose=_PURPOSE)


def _hook_launcher(hooks: Hooks, launchers: Any) -> None:
    if not _has(launchers, _LAUNCHER):
        return
    hooks.wrap(launchers, f"{_LAUNCHER}.__init__", _make_launcher, purpose=_PURPOSE)
    hooks.wrap(launchers, f"{_LAUNCHER}.launch", _launch, purpose=_PURPOSE)
    if _has(getattr(launchers, _LAUNCHER), "is_interactive_compatible"):
        hooks.set(launchers, f"{_LAUNCHER}.is_interactive_compatible", True, purpose=_PURPOSE)


def _check_strategy(stock: Callable[..., None], connector: Any) -> None:
    choice = getattr(connector, _CHOICE) if _has(connector, _CHOICE) else None
    if isinstance(choice, str) and choice.startswith(_FORK_NAMES) and not ranks.has_fork():
        return  # It would refuse this name, and has no other check that concerns it.
    # `DDPStrategy(...)` runs the whole program again in each rank, unless it is told otherwise.
    is_ddp = type(choice).__name__ == "DDPStrategy"
    if is_ddp and getattr(choice, _METHOD, None) == "popen" and ranks.runs_a_notebook():
        setattr(choice, _METHOD, "fork")
    stock(connector)


def _make_launcher(stock: Callable[..., None], launcher: Any, strategy: Any, start_method: str = "spawn") -> None:
    """Accept fork where there is none. The choice is made at the launch, since CUDA may be touched until then."""
    if start_method != "fork" or ranks.has_fork():
        stock(launcher, strategy, start_method)
        return
    stock(launcher, strategy, "spawn")
    setattr(launcher, _METHOD, "fork")


def _launch(stock: Callable[..., Any], launcher: Any, *args: Any, **kwargs: Any) -> Any:
    if not _has(launcher, _METHOD):
        return stock(launcher, *args, **kwargs)
    if getattr(launcher, _METHOD) != "fork":
        with ranks.supervised():
            return stock(launcher, *args, **kwargs)
    if not should_spawn():
        return stock(launcher, *args, **kwargs)
    setattr(launcher, _METHOD, "spawn")
    try:
        with ranks.in_place_of_fork():
            return stock(launcher, *args, **kwargs)
    finally:
        setattr(launcher, _METHOD, "fork")


def _submodule(package: Any, name: str) -> Any:
    module = sys.modules.get(f"{package.__name__}.{name}")
    if module is None:
        _say_moved(f"{package.__name__}.{name}")
    return module


def _has(owner: object, name: str) -> bool:
    if not hasattr(owner, name):
        _say_moved(f"{getattr(owner, '__name__', type(owner).__name__)}.{name}")
    return hasattr(owner, name)


def _say_moved(name: str) -> None:
    warn(f"this release of Lightning has no {name}, so the reducers cannot {_PURPOSE}")
