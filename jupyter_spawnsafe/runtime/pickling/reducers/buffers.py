"""`mmap` and `memoryview`. In a snapshot, memory that is shared stays shared, and a view stays a view of its owner."""

from __future__ import annotations

import mmap

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.objects.ownership import package_of
from jupyter_spawnsafe.runtime.process import cpython_layout, tables
from jupyter_spawnsafe.runtime.process.state import worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import BasePickler


def reduce(pickler: BasePickler, buffer: mmap.mmap | memoryview) -> Any:
    if isinstance(buffer, memoryview):
        return _reduce_view(pickler, buffer)
    return _reduce_mapping(pickler, buffer)


def is_shared(buffer: object) -> bool:
    """Whether a forked worker's writes to this buffer would reach the parent."""
    if type(buffer) is mmap.mmap:
        return not _is_the_store(buffer) and not memoryview(buffer).readonly
    is_ctype = any(cls.__module__ == "_ctypes" for cls in type(buffer).__mro__)
    return is_ctype and private.is_shared_ctype(buffer)


def _is_the_store(buffer: object) -> bool:
    """Whether this is the worker's private mapping of its snapshot."""
    return buffer is worker.store.obj


def _reduce_mapping(pickler: BasePickler, mapping: mmap.mmap) -> Any:
    if not pickler.is_snapshot:
        return NotImplemented
    if memoryview(mapping).readonly:
        return _copy_mapping, (mapping[:], mapping.tell())
    for holder in cpython_layout.holders_of(mapping):
        names = [cls.__name__ for cls in type(holder).__mro__ if package_of(cls) in tables.packages]
        if "Arena" in names:
            return _mapping_of_arena, (holder,)
        if "SharedMemory" in names:
            return _mapping_of_block, (holder,)
    raise TypeError("cannot share a writable mmap: use multiprocessing.shared_memory or numpy.memmap")


def _mapping_of_arena(arena: Any) -> Any:
    worker.kept_alive.append(arena)
    return arena.buffer


def _mapping_of_block(block: Any) -> Any:
    worker.kept_alive.append(block)  # Once it is collected it unmaps its memory, under the arrays that use it.
    return private.shared_memory_map(block)


def _copy_mapping(content: bytes, position: int) -> mmap.mmap:
    mapping = mmap.mmap(-1, len(content))
    mapping.write(content)
    mapping.seek(position)
    return mapping


def _reduce_view(pickler: BasePickler, view: memoryview) -> Any:
    if not view.c_contiguous:
        raise TypeError("cannot copy a memoryview with gaps")
    layout = (view.nbytes, view.format, view.shape, view.readonly)
    if not pickler.is_snapshot or view.readonly or not view.nbytes or _is_the_store(view.obj):
        return view_of, (bytearray(view), 0, *layout)
    start = _address(view) - _address(memoryview(view.obj))
    return view_of, (view.obj, start, *layout)


def _address(view: memoryview) -> int:
    import ctypes

    return ctypes.addressof(ctypes.c_char.from_buffer(view))


def view_of(owner: Any, start: int, length: int, form: Any, shape: Any, readonly: bool) -> Any:
    """A view of `length` bytes of an owner's memory."""
    view = memoryview(owner).cast("B")[start : start + length]
    if length:
        view = view.cast(form, shape)
    return view.toreadonly() if readonly else view
