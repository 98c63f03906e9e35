"""NumPy's settings, and its arrays in a snapshot: private memory is mapped copy-on-write, and shared stays shared."""

from __future__ import annotations

import mmap
import os
import sys

from jupyter_spawnsafe.runtime.library_state.call_settings import keywords_setting, value_setting
from jupyter_spawnsafe.runtime.pickling.base import Call, update_attributes
from jupyter_spawnsafe.runtime.process import main_namespace, tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import SnapshotPickler

    Memory = tuple[object, int]
    """What to pickle for a buffer, and the address at which that starts here."""

foreign_memory: list[Callable[[SnapshotPickler, Any], Memory | None]] = []
"""For other adapters. Each takes an array's `base`, and gives its memory if that is an object of its library."""


def _reduce_array(pickler: SnapshotPickler, array: Any) -> Any:
    """Reduce an array to a window on its owner's memory, so that views that overlap go on overlapping."""
    cls = type(array)
    has_own_way = cls.__reduce__ is not sys.modules["numpy"].ndarray.__reduce__
    if array.dtype.hasobject or not array.nbytes or has_own_way:
        return NotImplemented
    memory, start = _memory(pickler, _owner(array))
    layout = (array.shape, array.dtype, memory, _address(array) - start, array.strides)
    arguments = (cls, layout, array.flags.writeable)
    attributes = {name: value for name, value in getattr(array, "__dict__", {}).items() if type(value) is not mmap.mmap}
    if not attributes:
        return _make_array, arguments
    return _make_array, arguments, attributes, None, None, update_attributes


def _make_array(cls: Any, layout: tuple[Any, ...], writeable: bool) -> Any:
    import numpy

    array = numpy.ndarray.__new__(cls, *layout)
    if not writeable:
        array.flags.writeable = False
    return array


def _address(array: Any) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def _owner(array: Any) -> Any:
    """The array that this one is a view of, or else itself."""
    while isinstance(array.base, sys.modules["numpy"].ndarray):
        array = array.base
    return array


def _memory(pickler: SnapshotPickler, owner: Any) -> Memory:
    base = owner.base
    if type(base) is memoryview:
        base = base.obj
    if base is not None:
        borrowed = _borrowed_memory(pickler, owner, base)
        if borrowed is not None:
            return borrowed
    # How far each axis leads from the first element, backwards if its stride is negative.
    reaches = [stride * (length - 1) for stride, length in zip(owner.strides, owner.shape, strict=True)]
    start = _address(owner) + sum(reach for reach in reaches if reach < 0)
    length = sum(map(abs, reaches)) + owner.itemsize
    return pickler.memory(start, length, owner), start


def _borrowed_memory(pickler: SnapshotPickler, owner: Any, base: Any) -> Memory | None:
    """The memory of an array that lies in a file, in shared memory or in another library's object."""
    from jupyter_spawnsafe.runtime.pickling.reducers import buffers

    numpy = sys.modules["numpy"]
    if isinstance(owner, numpy.memmap):
        is_backed_by_file = type(base) is mmap.mmap and owner.mode != "c"
        return _file_memory(owner) if is_backed_by_file else None
    for memory_of in foreign_memory:
        memory = memory_of(pickler, base)
        if memory is not None:
            return memory
    if buffers.is_shared(base):
        return base, _address(numpy.frombuffer(base, "u1"))
    return None


def _file_memory(memmap: Any) -> Memory | None:
    if memmap.filename and os.path.exists(memmap.filename):
        mode = "r" if memmap.mode == "r" else "r+"  # "w+" would empty the file.
        mapping = Call(sys.modules["numpy"].memmap, memmap.filename, "u1", mode, memmap.offset, (memmap.nbytes,))
        return mapping, _address(memmap)
    if memmap.mode != "r":
        raise TypeError("cannot share a memmap whose file has no name")
    return None


def memory_in_a_global(pickler: SnapshotPickler, address: int, length: int) -> Call | None:
    """What stands for this memory as a part of an array among the notebook's globals, if there is such an array."""
    from jupyter_spawnsafe.runtime.pickling.reducers import buffers

    numpy = sys.modules.get("numpy")
    if numpy is None:
        return None
    for array in list(main_namespace.current().values()):
        if type(array) not in (numpy.ndarray, numpy.memmap) or not array.nbytes:
            continue
        owner = _owner(array)
        if owner.flags.forc and 0 <= address - _address(owner) <= owner.nbytes - length:
            memory, start = _memory(pickler, owner)
            return Call(buffers.view_of, memory, address - start, length, "B", (length,), False)
    return None


tables.snapshot_reducers.append(tables.SubclassReducer("numpy", "ndarray", _reduce_array, overrides_registered=False))
tables.value_types.append("numpy.dtype")
tables.settings += [
    value_setting("numpy.random", "get_bit_generator", "set_bit_generator", is_recent=True),
    value_setting("numpy.random", "get_state", "set_state", legacy=False),
    keywords_setting("numpy", "get_printoptions", "set_printoptions"),
    keywords_setting("numpy", "geterr", "seterr"),
]
tables.preloaded.add("numpy")
