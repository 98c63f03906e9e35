"""NumPy's settings, and its arrays in a snapshot: private memory is mapped copy-on-write, and shared stays shared."""

from __future__ import annotations

import mmap
import os
import sys

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.contents import instance_dict, loaded_class
from jupyter_spawnsafe.runtime.library_state.call_settings import carried_calls, keywords_setting, value_setting
from jupyter_spawnsafe.runtime.pickling.base import Call, update_attributes
from jupyter_spawnsafe.runtime.process import main_namespace, tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jupyter_spawnsafe.runtime.snapshot.freezer import Freezer

    Memory = tuple[object, int]
    """What to pickle for a buffer, and the address at which that starts here."""

foreign_memory: list[Callable[[Freezer, Any], Memory | None]] = []
"""For other adapters. Each takes an array's `base`, and gives its memory if that is an object of its library."""


def _reduce_array(pickler: Freezer, array: Any) -> Any:
    """Reduce an array to a window on memory, so that views that overlap go on overlapping."""
    cls = type(array)
    masked = loaded_class("numpy.ma", "MaskedArray")  # Its own way drops attributes, and all else is among them.
    ways = [each.__reduce__ for each in (sys.modules["numpy"].ndarray, masked) if each]
    if cls.__reduce__ not in ways:
        return NotImplemented
    attributes = {name: value for name, value in getattr(array, "__dict__", {}).items() if type(value) is not mmap.mmap}
    if array.dtype.hasobject or not array.nbytes:
        make, arguments, state = array.__reduce__()
        return make, arguments, (state, attributes, array.flags.writeable), None, None, _fill_array
    memory, start = _memory(pickler, array)
    layout = (array.shape, array.dtype, memory, _address(array) - start, array.strides)
    arguments = (cls, layout, array.flags.writeable)
    if not attributes:
        return _make_array, arguments
    return _make_array, arguments, attributes, None, None, update_attributes


def _make_array(cls: Any, layout: tuple[Any, ...], writeable: bool) -> Any:
    import numpy

    array = numpy.ndarray.__new__(cls, *layout)
    if isinstance(array, numpy.memmap):  # Without this, its slices would be plain arrays.
        private.set_mapping(array, next((part for part in layout if type(part) is mmap.mmap), None))
    if not writeable:
        array.flags.writeable = False
    return array


def _fill_array(array: Any, parts: tuple[object, dict[str, Any], bool]) -> None:
    state, attributes, writeable = parts
    array.__setstate__(state)
    if attributes:
        update_attributes(array, attributes)
    if not writeable:
        array.flags.writeable = False


def _address(array: Any) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def _owner(array: Any) -> Any:
    """The array that this one is a view of, or else itself."""
    ndarray = sys.modules["numpy"].ndarray
    while True:
        base = array.base
        if type(base) is memoryview:
            base = base.obj
        elif not isinstance(base, ndarray):  # `as_strided` puts an object of its own between the two.
            base = (instance_dict(base) or {}).get("base")
        if not isinstance(base, ndarray):
            return array
        array = base


def _memory(pickler: Freezer, array: Any) -> Memory:
    """The memory from an array's first byte to its last, or all of that which it has borrowed."""
    borrowed = _borrowed_memory(pickler, _owner(array))
    if borrowed is not None:
        return borrowed
    start, length = _address(array), array.nbytes
    if not array.flags.forc:
        # How far each axis leads from the first element, backwards if its stride is negative.
        reaches = [stride * (count - 1) for stride, count in zip(array.strides, array.shape, strict=True)]
        start += sum(reach for reach in reaches if reach < 0)
        length = sum(map(abs, reaches)) + array.itemsize
    return pickler.memory(start, length, array), start


def _borrowed_memory(pickler: Freezer, owner: Any) -> Memory | None:
    """The memory of an array that lies in a file, in shared memory or in another library's object."""
    base = owner.base
    if type(base) is memoryview:
        base = base.obj
    if base is None:
        return None
    from jupyter_spawnsafe.runtime.pickling.reducers import buffers

    numpy = sys.modules["numpy"]
    if isinstance(owner, numpy.memmap):
        is_backed_by_file = type(base) is mmap.mmap and owner.mode != "c"
        return _file_memory(pickler, owner) if is_backed_by_file else None
    for memory_of in foreign_memory:
        memory = memory_of(pickler, base)
        if memory is not None:
            return memory
    if buffers.is_shared(base):
        return base, _address(numpy.frombuffer(base, "u1"))
    return None


def _file_memory(pickler: Freezer, memmap: Any) -> Memory | None:
    """The memory of a memmap, mapped again from the same file. Without that, one that is only read is copied."""
    from jupyter_spawnsafe.runtime.pickling.reducers import held_files

    mapping, is_writable = memmap.base, memmap.mode != "r"
    file = held_files.once(pickler, id(mapping), lambda: _file_behind(pickler, memmap, is_writable))
    if file is None and is_writable:
        raise TypeError("cannot share a memmap whose file cannot be found")
    if file is None:
        return None
    offset = memmap.offset - memmap.offset % mmap.ALLOCATIONGRANULARITY
    mapped = pickler.canonical(id(mapping), Call(_map_file, file, offset, len(mapping), is_writable))
    return mapped, _address(sys.modules["numpy"].frombuffer(mapping, "u1"))


def _file_behind(pickler: Freezer, memmap: Any, is_writable: bool) -> Call | None:
    """What stands for a descriptor of a memmap's file, which may have lost its name. An `mmap` keeps it open."""
    from jupyter_spawnsafe.runtime.pickling.reducers import held_files

    name = memmap.filename and os.fspath(memmap.filename)
    if not held_files.can_list():
        identity = held_files.identity_of(name) if name else None
        return Call(held_files.open_again, name, identity, is_writable) if identity else None
    files = held_files.mapped_at(pickler, _address(memmap), name)
    number = next((file.number for file in files if file.allows(writing=is_writable)), None)
    return None if number is None else pickler.open_file(number, memmap, is_writable=is_writable)


def _map_file(descriptor: int, offset: int, length: int, is_writable: bool) -> mmap.mmap:
    access = mmap.ACCESS_WRITE if is_writable else mmap.ACCESS_READ
    try:
        return mmap.mmap(descriptor, length, access=access, offset=offset)
    finally:
        os.close(descriptor)


def borrowed_memory_at(pickler: Freezer, address: int, length: int) -> Call | None:
    """What stands for this memory if it is `multiprocessing`'s shared heap, or a global array has borrowed it."""
    from jupyter_spawnsafe.runtime.pickling.reducers import buffers

    numpy = sys.modules.get("numpy")
    if numpy is None:
        return None
    heap = [numpy.frombuffer(mapping, "u1") for mapping in private.shared_heap()]
    for array in [*heap, *main_namespace.current().values()]:
        if type(array) not in (numpy.ndarray, numpy.memmap) or not array.nbytes:
            continue
        owner = _owner(array)
        if owner.flags.forc and 0 <= address - _address(owner) <= owner.nbytes - length:
            borrowed = _borrowed_memory(pickler, owner)
            if borrowed is None:
                return None
            memory, start = borrowed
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
tables.modules_of_constants.append("numpy")
tables.preloaded.add("numpy")
# The rows above carry what these set.
carried_calls.update(["numpy.random.*", "numpy.printoptions", "numpy.errstate"])
