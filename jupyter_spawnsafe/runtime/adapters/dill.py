"""dill rebuilds a function of the notebook without its globals, so a spawned worker must thaw those then."""

from __future__ import annotations

from jupyter_spawnsafe.runtime.process import code_objects, main_namespace, state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

    from jupyter_spawnsafe.runtime.process.hooks import Hooks

# Private, but named in every pickle that dill has written, so it is unlikely to move.
_MODULE = "dill._dill"
_CREATE_FUNCTION = "_create_function"


def install(hooks: Hooks) -> None:
    if state.worker.is_spawned:
        hooks.after(_MODULE, _hook_functions)


def _hook_functions(hooks: Hooks, module: ModuleType) -> None:
    hooks.wrap(module, _CREATE_FUNCTION, _create_with_globals, purpose="give the functions that it sends their globals")


def _create_with_globals(stock: Any, code: Any, scope: Any, *rest: Any) -> Any:
    if scope is main_namespace.current():
        main_namespace.provide(code_objects.pack(code).names)
    return stock(code, scope, *rest)
