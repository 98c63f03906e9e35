"""The options of pandas, and the attributes that were set on a frame, a series or an index."""

from __future__ import annotations

from jupyter_spawnsafe.objects.ownership import package_of
from jupyter_spawnsafe.runtime.library_state.call_settings import carried_calls
from jupyter_spawnsafe.runtime.pickling.base import update_attributes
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


def _reduce_with_attributes(pickler: Any, obj: Any) -> Any:
    """Add the attributes that pandas leaves out of a pickle. A message loses them under fork too."""
    if not pickler.is_snapshot:
        return NotImplemented
    attributes = {name: value for name, value in vars(obj).items() if not _is_of_pandas(obj, name, value)}
    if not attributes:
        return NotImplemented
    make, arguments, *rest = obj.__reduce_ex__(5)
    state = rest[0] if rest else None  # An index has none.
    return make, arguments, (state, attributes), None, None, _fill


def _is_of_pandas(obj: Any, name: str, value: object) -> bool:
    """Whether pandas itself keeps this attribute, as a part of the data or as a cached accessor."""
    if hasattr(type(obj), name) and package_of(type(value)) == "pandas":
        return True
    # Private: what a frame and a series keep for themselves. An index has no such list.
    internal = getattr(type(obj), "_internal_names_set", None)
    return name.startswith("_") if internal is None else name in internal or name in ("_attrs", "_name")


def _fill(obj: Any, parts: tuple[object, dict[str, Any]]) -> None:
    state, attributes = parts
    if state is not None:
        obj.__setstate__(state)
    update_attributes(obj, attributes)


# pandas 3 gives its classes the module "pandas".
_CLASSES = ("pandas.core.generic.NDFrame", "pandas.core.indexes.base.Index", "pandas.Index")
tables.family_reducers |= dict.fromkeys(_CLASSES, _reduce_with_attributes)
tables.settings.append(tables.Setting("pandas", "pandas' options", _changed_options, _set_options))
tables.preloaded.add("pandas")
# The row above carries what these set.
carried_calls.update(["pandas.set_option", "pandas.reset_option", "pandas.option_context"])
