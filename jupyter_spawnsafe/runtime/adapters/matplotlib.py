"""The rcParams of matplotlib."""

from __future__ import annotations

from jupyter_spawnsafe.runtime.library_state.call_settings import carried_calls
from jupyter_spawnsafe.runtime.process import tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _changed_params(matplotlib: Any) -> dict[str, Any]:
    # Read as plain dictionaries, because asking for "backend" would choose and import one.
    originally = dict(dict.items(matplotlib.rcParamsOrig))
    changed = {key: value for key, value in dict.items(matplotlib.rcParams) if originally.get(key) != value}
    changed.pop("interactive", None)
    backend = changed.get("backend", "")
    if type(backend) is not str or "inline" in backend:  # It is not chosen yet, or it needs a kernel.
        del changed["backend"]
    return changed


def _set_params(matplotlib: Any, values: dict[str, Any]) -> None:
    matplotlib.rcParams.update(values)


tables.settings.append(tables.Setting("matplotlib", "matplotlib's rcParams", _changed_params, _set_params))
# The row above carries what these set, but for the figures, which stay with the parent.
carried_calls.update(
    [
        "matplotlib.pyplot.*",
        "matplotlib.style.*",
        "matplotlib.rcParams",
        "matplotlib.rcParamsOrig",
        "matplotlib.use",
        "matplotlib.rc",
        "matplotlib.rc_context",
    ]
)
