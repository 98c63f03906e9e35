"""`joblib.dump`, with `saves`."""

from __future__ import annotations

from jupyter_spawnsafe.runtime.process import state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

    from jupyter_spawnsafe.runtime.process.hooks import Hooks


def install(hooks: Hooks) -> None:
    if state.switch.saves:
        hooks.after("joblib.numpy_pickle", _hook_pickler)


def _hook_pickler(hooks: Hooks, numpy_pickle: ModuleType) -> None:
    from jupyter_spawnsafe.runtime.channels import saves

    purpose = "let joblib.dump write lambdas and local classes"
    hooks.set(numpy_pickle, "NumpyPickler.reducer_override", saves.by_value, purpose=purpose)
