"""Lightning's `Trainer`, as a package of its own."""

from __future__ import annotations

from jupyter_spawnsafe.runtime.adapters.lightning import hook_trainer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jupyter_spawnsafe.runtime.process.hooks import Hooks


def install(hooks: Hooks) -> None:
    hook_trainer(hooks, "pytorch_lightning")
