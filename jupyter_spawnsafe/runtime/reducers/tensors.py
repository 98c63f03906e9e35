"""Tensors at a worker's start. torch's own reducers would move them to shared memory, which fork does not."""

from __future__ import annotations

from jupyter_spawnsafe.runtime import internals
from jupyter_spawnsafe.runtime.reducers import arrays
from jupyter_spawnsafe.runtime.reducers.calls import Call, first

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_spawnsafe.runtime.start.freezer import Freezer

_SMALL = 1 << 20  # Up to this size a worker takes a copy, which unlike mapped memory can be resized.


def reduce_tensor(freezer: Freezer, tensor: Any) -> Any:
    if tensor.device.type not in ("cpu", "meta"):
        if not freezer.needed:
            raise TypeError(f"a tensor on {tensor.device} is sent only to a worker that is known to read it")
        return freezer.handle(tensor, lazy=True)
    reduced = tensor.__reduce_ex__(5)
    gradient = tensor.grad if tensor.is_leaf else None
    if gradient is None or len(reduced) > 2:
        return reduced
    return _with_gradient, (Call(reduced[0], *reduced[1]), gradient)


def _with_gradient(tensor: Any, gradient: Any) -> Any:
    tensor.grad = gradient
    return tensor


def reduce_typed_storage(freezer: Freezer, storage: Any) -> Any:
    return _typed, (internals.untyped_storage(storage), storage.dtype)


def _typed(storage: Any, dtype: Any) -> Any:
    import torch

    return internals.typed_storage(torch, storage, dtype)


def reduce_storage(freezer: Freezer, storage: Any) -> Any:
    same = freezer.canonical(internals.storage_identity(storage), storage)
    if same is not storage:
        return first, (same,)
    size = storage.nbytes()
    if not size:
        return type(storage), ()
    if storage.is_shared() or freezer.shares_tensors:
        return freezer.handle(storage, lazy=True)
    if not storage.resizable() and (borrowed := arrays.under_tensor(freezer, storage.data_ptr(), size)):
        return _storage, (borrowed, False)
    return _storage, (freezer.memory(storage.data_ptr(), size, storage), storage.resizable() and size <= _SMALL)


def _storage(memory: memoryview, copy: bool) -> Any:
    import torch

    storage = torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
    return storage.clone() if copy else storage  # type: ignore[no-untyped-call, unused-ignore]
