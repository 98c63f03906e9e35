"""Rasters that are open for reading, which a worker opens again, and the options of `rasterio.Env`."""

from __future__ import annotations

import os
import warnings
from importlib import import_module

from jupyter_spawnsafe.runtime.library_state.call_settings import carried_calls
from jupyter_spawnsafe.runtime.pickling.base import Call
from jupyter_spawnsafe.runtime.pickling.reducers import held_files, instances
from jupyter_spawnsafe.runtime.process import state, tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_IN_MEMORY = "/vsimem/"
# The keywords of a WarpedVRT, each with the attribute that keeps it.
_WARP = {
    **{name: name for name in ("src_crs", "src_transform", "src_nodata", "resampling", "tolerance")},
    **{name: name for name in ("crs", "transform", "width", "height")},
    "nodata": "dst_nodata",
    "dtype": "working_dtype",
}


def _outline(dataset: Any) -> str:
    """What must be equal in a dataset that was opened again. It is text, since a NaN may stand for no data."""
    return repr((dataset.shape, dataset.dtypes, dataset.nodatavals, tuple(dataset.transform)))


def _reduce_reader(pickler: Any, dataset: Any) -> Any:
    if not dataset.closed:
        arguments = (_source(pickler, dataset), dataset.driver, dataset.options, _outline(dataset), False)
    elif os.path.isfile(dataset.name):  # Its size, its transform and the like can still be read.
        path = Call(held_files.find, dataset.name, os.path.abspath(dataset.name), held_files.identity_of(dataset.name))
        arguments = (path, dataset.driver, dataset.options, _outline(dataset), True)
    else:
        raise instances.LeftBehindError("it is closed, and its file is gone")
    return instances.with_attributes(_open, (type(dataset), *arguments), vars(dataset))


def _source(pickler: Any, dataset: Any) -> object:
    name = dataset.name
    if name.startswith(_IN_MEMORY):
        return Call(_name_in_memory, _content(name), os.path.basename(name))
    if name.startswith("/vsipy") or name.startswith("/vsiriopener"):
        raise TypeError("it reads from a Python file object")
    if name.startswith("/vsi") or ":" in os.path.splitdrive(name)[1]:  # An address, an archive or a subdataset.
        return name
    # Some drivers read the file and close it.
    return held_files.locate(pickler, name, is_held=dataset.driver == "GTiff")


def _content(name: str) -> bytes:
    """The bytes of a file in GDAL's memory."""
    rasterio = import_module("rasterio")
    with rasterio.MemoryFile(filename=os.path.basename(name)) as copy:
        import_module("rasterio.shutil").copyfiles(name, copy.name)
        return bytes(copy.getbuffer())


def _name_in_memory(content: bytes, filename: str) -> Any:
    rasterio = import_module("rasterio")
    file = rasterio.MemoryFile(content, filename=filename)
    state.worker.kept_alive.append(file)
    return file.name


def _open(cls: type, name: str, driver: str, options: dict[str, Any], outline: str, is_closed: bool) -> Any:
    rasterio = import_module("rasterio")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)  # The parent has been told.
        dataset = rasterio.open(name, driver=driver, **options)
    if _outline(dataset) != outline:
        raise OSError(f"{name} has changed since it was opened")
    dataset.__class__ = cls
    if is_closed:
        dataset.close()
    return dataset


def _reduce_writer(pickler: Any, dataset: Any) -> Any:
    if dataset.closed:
        raise instances.LeftBehindError("it was opened for writing, and is closed")
    raise held_files.refuse_writer(f"the file {dataset.name!r}")


def _reduce_warped(pickler: Any, warped: Any) -> Any:
    if warped.closed:
        raise instances.LeftBehindError("it is closed")
    options = {keyword: getattr(warped, name) for keyword, name in _WARP.items()}
    options["add_alpha"] = warped.count > warped.src_dataset.count
    extras = dict(warped.warp_extras)
    options["init_dest_nodata"] = extras.pop("init_dest", None) is not None
    arguments = (type(warped), warped.src_dataset, options | extras, _outline(warped))
    return instances.with_attributes(_warp, arguments, vars(warped))


def _warp(cls: Any, source: Any, options: dict[str, Any], outline: str) -> Any:
    warped = import_module("rasterio.vrt").WarpedVRT(source, **options)
    if _outline(warped) != outline:
        raise ValueError("a WarpedVRT with the same options has another shape")
    warped.__class__ = cls
    return warped


def _reduce_memory_file(pickler: Any, file: Any) -> Any:
    if file.closed:
        raise instances.LeftBehindError("it is closed")
    return _memory_file, (type(file), bytes(file.getbuffer()), os.path.basename(file.name), file.tell())


def _memory_file(cls: Any, content: bytes, filename: str, position: int) -> Any:
    rasterio = import_module("rasterio")
    file = cls(content, filename=filename) if cls is rasterio.MemoryFile else cls(content)
    file.seek(position)
    return file


def _read_options(env: Any) -> Any:
    return env.getenv() if env.hasenv() else None


def _set_options(env: Any, options: dict[str, Any]) -> None:
    env.defenv(**options)


tables.family_reducers["rasterio.io.DatasetReader"] = _reduce_reader
tables.family_reducers["rasterio._io.DatasetWriterBase"] = _reduce_writer
tables.family_reducers["rasterio.vrt.WarpedVRT"] = _reduce_warped
tables.reducers |= dict.fromkeys(("rasterio.io.MemoryFile", "rasterio.io.ZipMemoryFile"), _reduce_memory_file)
tables.settings.append(tables.Setting("rasterio.env", "the options of rasterio.Env", _read_options, _set_options))
tables.repairs["rasterio"] = 'close the file and open it with mode "r", or keep its path and open it in the worker'
carried_calls.update(["rasterio.env.*"])
