"""HDF5 files that are open for reading, which a worker opens again, with their groups, datasets and attributes."""

from __future__ import annotations

import gc
import io
import os
import sys
from importlib import import_module

from jupyter_spawnsafe.runtime.pickling.base import Call
from jupyter_spawnsafe.runtime.pickling.reducers import held_files, instances
from jupyter_spawnsafe.runtime.process import tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_DRIVERS_OF_ONE_FILE = ("sec2", "windows", "stdio", "core")
# Private: the attributes that `__init__` makes. They hold identifiers of this process, and caches.
_MADE_BY_OPENING = ("_id", "_dcpl", "_dxpl", "_filters", "_readonly", "_cache_props", "_local")


def _reduce_object(pickler: Any, obj: Any) -> Any:
    h5py = sys.modules["h5py"]
    is_file = isinstance(obj, h5py.File)
    attributes = {name: value for name, value in vars(obj).items() if name not in _MADE_BY_OPENING}
    if not obj.id.valid:
        if is_file:
            return instances.with_attributes(_closed_file, (type(obj),), attributes)
        raise instances.LeftBehindError("its file is closed")
    file = obj if is_file else obj.file
    _, opened = held_files.once(pickler, ("h5py", file.id.id), lambda: (file, _opening(pickler, file)))
    if is_file:
        return instances.with_attributes(_wrap_file, (type(obj), opened), attributes)
    if obj.name is None or file.get(obj.name) != obj:
        raise TypeError("it has no name in its file")
    return instances.with_attributes(_find, (type(obj), opened, obj.name), attributes)


def _opening(pickler: Any, file: Any) -> Call:
    if file.mode != "r":
        raise held_files.refuse_writer(f"the file {file.filename!r}")
    access = file.id.get_access_plist()
    _, slots, size, preemption = access.get_cache()
    options = {"rdcc_nslots": slots, "rdcc_nbytes": size, "rdcc_w0": preemption, "swmr": file.swmr_mode}
    if hasattr(access, "get_file_locking"):  # Since h5py 3.5. Two ways of locking one file exclude each other.
        is_locking, is_lenient = access.get_file_locking()
        options["locking"] = "best-effort" if is_locking and is_lenient else bool(is_locking)
    if file.driver == "fileobj":
        return Call(_open, _source_of(file), options)
    if file.driver not in _DRIVERS_OF_ONE_FILE:
        raise TypeError(f"the options of the driver {file.driver!r} cannot be read")
    if file.driver in ("stdio", "core"):
        options["driver"] = file.driver
    descriptor = file.id.get_vfd_handle() if file.driver == "sec2" and os.name == "posix" else None
    return Call(_open, held_files.locate(pickler, file.filename, descriptor=descriptor), options)


def _source_of(file: Any) -> object:
    """The Python file that an HDF5 file reads from. All that h5py tells of it is its `repr`, as the name."""
    files = [each for each in gc.get_objects() if io.IOBase in type(each).__mro__ or type(each).__module__ == "_io"]
    found = [each for each in files if type(each).__name__ in file.filename and _name_of(each) == file.filename]
    if len(found) != 1:
        raise TypeError(f"the file object that it reads from, {file.filename}, cannot be told from others")
    return found[0]


def _name_of(source: object) -> str:
    return repr(source).encode("ascii", "replace").decode()


def _open(source: object, options: dict[str, Any]) -> Any:
    h5py = import_module("h5py")
    return h5py.File(source, "r", **options)


def _wrap_file(cls: type, opened: Any) -> Any:
    file: Any = object.__new__(cls)
    type(opened).__init__(file, opened.id)
    return file


def _find(cls: type, file: Any, name: str) -> Any:
    found = file[name]
    found.__class__ = cls
    return found


def _closed_file(cls: type) -> Any:
    h5py = import_module("h5py")
    with h5py.File(io.BytesIO(), "w") as file:
        return _wrap_file(cls, file)


def _reduce_attributes(pickler: Any, attributes: Any) -> Any:
    h5py = sys.modules["h5py"]
    identifier = attributes._id  # Private: nothing else leads to their owner.
    if not identifier.valid:
        raise instances.LeftBehindError("its file is closed")
    owner = h5py.File(identifier)[h5py.h5i.get_name(identifier)]
    return getattr, (owner, "attrs")


tables.family_reducers["h5py._hl.base.HLObject"] = _reduce_object
tables.reducers["h5py._hl.attrs.AttributeManager"] = _reduce_attributes
tables.repairs["h5py"] = 'close the file and open it with mode "r", or keep its path and open it in the worker'
