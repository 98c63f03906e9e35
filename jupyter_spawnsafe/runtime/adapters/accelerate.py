"""accelerate: `notebook_launcher` spawns its ranks where it should not fork them."""

from __future__ import annotations

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.adapters.lightning import should_spawn
from jupyter_spawnsafe.runtime.errors import warn
from jupyter_spawnsafe.runtime.launch import ranks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    from jupyter_spawnsafe.runtime.process.hooks import Hooks

# People import its launchers by name, perhaps before the reducers are on. So the hooks are on torch's functions that
# those call, and act only on calls from this module.
_LAUNCHERS = "accelerate.launchers"
_PURPOSE = "start the ranks of accelerate's notebook_launcher by spawn"


def install(hooks: Hooks) -> None:
    hooks.after("accelerate", _check_launchers)
    hooks.after("torch.distributed.launcher.api", _hook_agent)
    hooks.after("torch.multiprocessing", _hook_start)


def _check_launchers(hooks: Hooks, accelerate: ModuleType) -> None:
    launcher = getattr(accelerate, "notebook_launcher", None)
    if launcher is not None and launcher.__module__ != _LAUNCHERS:
        warn(f"this release of accelerate has no {_LAUNCHERS}.notebook_launcher, so the reducers cannot {_PURPOSE}")


def _hook_agent(hooks: Hooks, api: ModuleType) -> None:
    hooks.wrap(api, "launch_agent", _launch_agent, purpose=_PURPOSE)


def _hook_start(hooks: Hooks, multiprocessing: ModuleType) -> None:
    hooks.wrap(multiprocessing, "start_processes", _start_processes, purpose=_PURPOSE)


def _launch_agent(stock: Callable[..., Any], config: Any, *args: Any, **kwargs: Any) -> Any:
    if not _should_convert(config.start_method):
        return stock(config, *args, **kwargs)
    config.start_method = "spawn"
    with ranks.in_place_of_fork():
        return stock(config, *args, **kwargs)


def _start_processes(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`debug_launcher`, the trial launch of debug mode and older releases start their ranks here."""
    if not _should_convert(kwargs.get("start_method")):
        return stock(*args, **kwargs)
    with ranks.in_place_of_fork():
        return stock(*args, **{**kwargs, "start_method": "spawn"})


def _should_convert(method: str | None) -> bool:
    if method != "fork":
        return False
    callers = {frame.f_globals.get("__name__") for frame in private.caller_frames()}
    return _LAUNCHERS in callers and should_spawn()
