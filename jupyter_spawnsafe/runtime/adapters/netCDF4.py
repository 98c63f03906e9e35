"""netCDF files that are open for reading, which a worker opens again, with their groups, variables and dimensions."""

from __future__ import annotations

import operator
import sys
from importlib import import_module

from jupyter_spawnsafe.objects.contents import instance_dict
from jupyter_spawnsafe.runtime.pickling.base import Call
from jupyter_spawnsafe.runtime.pickling.reducers import held_files, instances
from jupyter_spawnsafe.runtime.process import tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_SETTERS = {
    "mask": "set_auto_mask",
    "scale": "set_auto_scale",
    "always_mask": "set_always_mask",
    "chartostring": "set_auto_chartostring",
}


def _reduce_dataset(pickler: Any, dataset: Any) -> Any:
    library = sys.modules["netCDF4"]
    if isinstance(dataset, library.MFDataset):  # It is a plain object around several datasets.
        return instances.with_attributes(_make_empty, (type(dataset),), instance_dict(dataset))
    if dataset.parent is not None:
        return _member(dataset.parent, "groups", dataset.name)
    if not dataset.isopen():
        return _closed, ()
    if type(dataset) is not library.Dataset:
        raise TypeError("the state of a subclass of Dataset cannot be read")
    name = dataset.filepath()
    if _can_write(dataset):
        raise held_files.refuse_writer(f"the file {name!r}")
    source = name if "://" in name else held_files.locate(pickler, name)
    options = {"keepweakref": bool(dataset.keepweakref)}
    if hasattr(type(dataset), "auto_complex"):  # Since netCDF4 1.7.
        options["auto_complex"] = bool(dataset.auto_complex)
    conversions = {path: _conversions(variable) for path, variable in _variables(dataset)}
    return _open, (source, options, conversions)


def _can_write(dataset: Any) -> bool:
    """A dataset does not tell its mode. It does say why it cannot rename an attribute that it does not have."""
    try:
        dataset.renameAttribute("spawnsafe_absent", "spawnsafe_absent_too")
    except (AttributeError, RuntimeError, OSError) as error:
        return "read only" not in str(error)
    return True


def _conversions(variable: Any) -> dict[str, bool]:
    return {key: getattr(variable, key) for key in _SETTERS}


def _convert(variable: Any, conversions: dict[str, bool]) -> None:
    for key, value in conversions.items():
        getattr(variable, _SETTERS[key])(value)


def _variables(group: Any) -> Iterator[tuple[tuple[str, str], Any]]:
    for name, variable in group.variables.items():
        if isinstance(variable, sys.modules["netCDF4"].Variable):  # An MFDataset puts others among them.
            yield (group.path, name), variable
    for child in group.groups.values():
        yield from _variables(child)


def _open(source: str, options: dict[str, Any], conversions: dict[tuple[str, str], dict[str, bool]]) -> Any:
    netCDF4 = import_module("netCDF4")
    dataset = netCDF4.Dataset(source, "r", **options)
    for path, variable in _variables(dataset):
        _convert(variable, conversions.get(path, {}))
    return dataset


def _closed() -> Any:
    netCDF4 = import_module("netCDF4")
    with netCDF4.Dataset("closed", "w", diskless=True) as dataset:
        return dataset


def _make_empty(cls: Any) -> Any:
    return cls.__new__(cls)


def _member(group: Any, table: str, name: str) -> Any:
    return operator.getitem, (Call(getattr, group, table), name)


def _reduce_part(pickler: Any, part: Any) -> Any:
    """Reduce a variable or a dimension to its place in its group."""
    group = root = part.group()
    while root.parent is not None:
        root = root.parent
    if not root.isopen():
        raise instances.LeftBehindError("its file is closed")
    if isinstance(part, sys.modules["netCDF4"].Dimension):
        return _member(group, "dimensions", part.name)
    return (*_member(group, "variables", part.name), _conversions(part), None, None, _convert)


for _module in ("netCDF4", "netCDF4._netCDF4"):
    tables.family_reducers[f"{_module}.Dataset"] = _reduce_dataset
    tables.reducers |= dict.fromkeys((f"{_module}.Variable", f"{_module}.Dimension"), _reduce_part)
tables.repairs["netCDF4"] = 'close the file and open it with mode "r", or keep its path and open it in the worker'
