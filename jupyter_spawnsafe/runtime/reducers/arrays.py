"""Arrays and buffers at a worker's start. Private memory is mapped copy-on-write; shared memory stays shared."""

from __future__ import annotations

import gc
import mmap
import os
import sys

from jupyter_spawnsafe.runtime import internals, namespace
from jupyter_spawnsafe.runtime.reducers.calls import Call

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jupyter_spawnsafe.runtime.pickler import Pickler
    from jupyter_spawnsafe.runtime.start.freezer import Freezer

_holders: list[object] = []  # A SharedMemory that is collected unmaps its block, under the arrays that use it.


def reduce(freezer: Freezer, array: Any) -> Any:
    """Every array is a window on its owner's memory, so views that overlap go on overlapping."""
    numpy = sys.modules["numpy"]
    cls = type(array)
    if array.dtype.hasobject or not array.nbytes or cls.__reduce__ is not numpy.ndarray.__reduce__:
        return NotImplemented
    memory, start = _memory(freezer, _owner(array))
    layout = (array.shape, array.dtype, memory, _address(array) - start, array.strides)
    attributes = {name: value for name, value in getattr(array, "__dict__", {}).items() if type(value) is not mmap.mmap}
    arguments = (cls, layout, array.flags.writeable)
    return (_make, arguments, attributes, None, None, _update) if attributes else (_make, arguments)


def _address(array: Any) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def _memory(freezer: Freezer, owner: Any) -> tuple[object, int]:
    """What to pickle for the memory under an array, and the address at which that starts."""
    numpy, base = sys.modules["numpy"], owner.base
    if type(base) is memoryview:
        base = base.obj
    if isinstance(owner, numpy.memmap) and type(base) is mmap.mmap and owner.mode != "c":
        if owner.filename and os.path.exists(owner.filename):
            mode = "r" if owner.mode == "r" else "r+"
            mapping = Call(numpy.memmap, owner.filename, "u1", mode, owner.offset, (owner.nbytes,))
            return mapping, _address(owner)
        if owner.mode != "r":
            raise TypeError("cannot share a memmap whose file has no name")
    elif type(base).__module__.startswith("torch") and hasattr(base, "untyped_storage"):
        storage = base.untyped_storage()  # `tensor.numpy()` made it.
        if storage.is_shared():
            return Call(_bytes_of_storage, storage), storage.data_ptr()
        return freezer.memory(storage.data_ptr(), storage.nbytes(), storage), storage.data_ptr()
    elif _is_shared(base) and not isinstance(owner, numpy.memmap):
        return base, _address(numpy.frombuffer(base, "u1"))
    steps = [stride * (length - 1) for stride, length in zip(owner.strides, owner.shape, strict=True)]
    start = _address(owner) + sum(step for step in steps if step < 0)
    return freezer.memory(start, sum(map(abs, steps)) + owner.itemsize, owner), start


def under_tensor(freezer: Freezer, address: int, length: int) -> object:
    """The memory of the global array that `torch.from_numpy` was given, if there is one. A tensor does not say."""
    numpy = sys.modules.get("numpy")
    for array in list(namespace.current().values()) if numpy else ():
        if numpy and type(array) in (numpy.ndarray, numpy.memmap) and array.nbytes:
            owner = _owner(array)
            if owner.flags.forc and 0 <= address - _address(owner) <= owner.nbytes - length:
                memory, start = _memory(freezer, owner)
                return Call(_slice, memory, address - start, length, "B", (length,), False)
    return None


def _owner(array: Any) -> Any:
    while isinstance(array.base, sys.modules["numpy"].ndarray):
        array = array.base
    return array


def _is_shared(base: object) -> bool:
    from jupyter_spawnsafe.runtime.start import store

    if type(base) is mmap.mmap:
        return not store.is_mapping(base) and not memoryview(base).readonly
    return any(cls.__module__ == "_ctypes" for cls in type(base).__mro__) and internals.is_shared_ctype(base)


def _bytes_of_storage(storage: Any) -> Any:
    torch = sys.modules["torch"]
    return torch.empty(0, dtype=torch.uint8).set_(storage).numpy()


def _make(cls: Any, layout: tuple[Any, ...], writeable: bool) -> Any:
    import numpy

    array = numpy.ndarray.__new__(cls, *layout)
    if not writeable:
        array.flags.writeable = False
    return array


def _update(array: object, attributes: dict[str, Any]) -> None:
    vars(array).update(attributes)


def _mapping(pickler: Pickler, mapping: mmap.mmap) -> Any:
    if not pickler.inherits:
        return NotImplemented
    if memoryview(mapping).readonly:
        return _copy_mapping, (mapping[:], mapping.tell())
    # A mapping does not know what it maps, so find the object that does.
    holders = gc.get_referrers(mapping)
    for holder in holders + gc.get_referrers(*(holder for holder in holders if type(holder) is dict)):
        names = [cls.__name__ for cls in type(holder).__mro__ if cls.__module__.startswith("multiprocess")]
        if "Arena" in names:
            return _mapping_of, (holder, True)
        if "SharedMemory" in names:
            return _mapping_of, (holder, False)
    raise TypeError("cannot share a writable mmap: use multiprocessing.shared_memory or numpy.memmap")


def _mapping_of(holder: Any, is_arena: bool) -> Any:
    _holders.append(holder)
    return holder.buffer if is_arena else internals.shared_memory_map(holder)


def _copy_mapping(content: bytes, position: int) -> mmap.mmap:
    mapping = mmap.mmap(-1, len(content))
    mapping.write(content)
    mapping.seek(position)
    return mapping


def _memory_view(pickler: Pickler, view: memoryview) -> Any:
    from jupyter_spawnsafe.runtime.start import store

    if not view.c_contiguous:
        raise TypeError("cannot copy a memoryview with gaps")
    layout = (view.nbytes, view.format, view.shape, view.readonly)
    if not pickler.inherits or view.readonly or not view.nbytes or store.is_mapping(view.obj):
        return _slice, (bytearray(view), 0, *layout)
    import ctypes

    start, whole = (ctypes.addressof(ctypes.c_char.from_buffer(each)) for each in (view, memoryview(view.obj)))
    return _slice, (view.obj, start - whole, *layout)


def _slice(owner: Any, start: int, length: int, form: Any, shape: Any, readonly: bool) -> Any:
    view = memoryview(owner).cast("B")[start : start + length]
    view = view.cast(form, shape) if length else view
    return view.toreadonly() if readonly else view


BY_NAME: dict[str, Callable[[Any, Any], Any]] = {"mmap.mmap": _mapping, "builtins.memoryview": _memory_view}
