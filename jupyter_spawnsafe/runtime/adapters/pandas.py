"""The options of pandas."""

from __future__ import annotations

from jupyter_spawnsafe.runtime.process import tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _changed_options(pandas: Any) -> dict[str, Any]:
    # Private: there is no public list of the options or their defaults, and `get_option` warns of deprecated ones.
    config = pandas._config.config
    changed = {}
    for key in config._registered_options.keys() - config._deprecated_options:
        value = pandas.get_option(key)
        if value != config._registered_options[key].defval:
            changed[key] = value
    return changed


def _set_options(pandas: Any, values: dict[str, Any]) -> None:
    for key, value in values.items():
        pandas.set_option(key, value)


tables.settings.append(tables.Setting("pandas", "pandas' options", _changed_options, _set_options))
tables.preloaded.add("pandas")
