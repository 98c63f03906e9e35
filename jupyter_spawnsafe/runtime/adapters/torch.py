"""torch: its tensors in a snapshot, its settings, the DataLoader, and `torch.save`.

torch's own reducers would move a starting worker's tensors to shared memory, which fork does not. Messages keep them.
"""

from __future__ import annotations

import pickle
from types import SimpleNamespace

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.adapters import numpy as arrays
from jupyter_spawnsafe.runtime.errors import SaveError
from jupyter_spawnsafe.runtime.launch.multiprocessing_hooks import start_together
from jupyter_spawnsafe.runtime.library_state.call_settings import value_setting
from jupyter_spawnsafe.runtime.pickling.base import Call, identity
from jupyter_spawnsafe.runtime.process import state, tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    from jupyter_spawnsafe.runtime.pickling.base import SnapshotPickler
    from jupyter_spawnsafe.runtime.process.hooks import Hooks

# Private names. The others are marked where they are used.
_START_LOADER = "_MultiProcessingDataLoaderIter.__init__"  # Starts all of a DataLoader's workers.
_SAVE_FUNCTIONS = ("_save", "_legacy_save")  # Below `torch.save`, which people import by name.
_LOADER_WORKER = "torch.utils.data._utils.worker"  # Only indices come through its queues.
_SUBMODULES = "_modules"  # The dictionary behind a module's attributes and indices.

_SMALL = 1 << 20  # Up to this size a worker takes a copy, which unlike mapped memory can be resized.


def install(hooks: Hooks) -> None:
    hooks.after("torch.utils.data.dataloader", _hook_loader)
    hooks.after("torch.serialization", _hook_saves)


def _hook_loader(hooks: Hooks, dataloader: ModuleType) -> None:
    hooks.wrap(dataloader, _START_LOADER, start_together, purpose="give a DataLoader's workers one snapshot")


def _hook_saves(hooks: Hooks, serialization: ModuleType) -> None:
    for name in _SAVE_FUNCTIONS:
        hooks.wrap(serialization, name, _save, purpose="help torch.save with lambdas and local classes")


def _save(stock: Callable[..., Any], obj: object, file: Any, pickle_module: Any, *rest: Any, **keywords: Any) -> Any:
    from jupyter_spawnsafe.runtime.channels import saves

    if pickle_module is not pickle:
        return stock(obj, file, pickle_module, *rest, **keywords)
    if state.switch.saves:
        by_value = SimpleNamespace(Pickler=saves.ByValuePickler, dump=pickle.dump, __name__="pickle")
        return stock(obj, file, by_value, *rest, **keywords)
    try:
        return stock(obj, file, pickle, *rest, **keywords)
    except (pickle.PicklingError, AttributeError) as error:
        culprits = saves.culprits(obj)
        if not culprits:
            raise
        raise SaveError(
            f"torch.save cannot pickle {'; '.join(culprits)}.\n"
            "Save model.state_dict() instead: it holds only tensors, and loads anywhere. To save the whole object, "
            "run `%spawnsafe on --saves` or `jupyter_spawnsafe.enable(saves=True)`; "
            "such a file is tied to this version of Python."
        ) from error


def _reduce_tensor(pickler: SnapshotPickler, tensor: Any) -> Any:
    if tensor.device.type not in ("cpu", "meta"):
        if not pickler.is_needed:
            raise TypeError(f"a tensor on {tensor.device} is sent only to a worker that is known to read it")
        return pickler.handle(tensor, lazy=True)
    reduced = tensor.__reduce_ex__(5)
    gradient = tensor.grad if tensor.is_leaf else None
    if gradient is None or len(reduced) > 2:
        return reduced
    make, arguments = reduced
    return _with_gradient, (Call(make, *arguments), gradient)


def _with_gradient(tensor: Any, gradient: Any) -> Any:
    tensor.grad = gradient
    return tensor


def _reduce_typed_storage(pickler: SnapshotPickler, storage: Any) -> Any:
    # Private: `untyped()` warns that this class is deprecated.
    return _make_typed_storage, (storage._untyped_storage, storage.dtype)


def _make_typed_storage(storage: Any, dtype: Any) -> Any:
    import torch

    make: Any = torch.storage.TypedStorage
    return make(wrap_storage=storage, dtype=dtype, _internal=True)  # Private: it spares the same warning.


def _reduce_storage(pickler: SnapshotPickler, storage: Any) -> Any:
    # Private: `_cdata` is the same for all Python objects that wrap one storage.
    first = pickler.canonical(storage._cdata, storage)
    if first is not storage:
        return identity, (first,)
    size = storage.nbytes()
    if not size:
        return type(storage), ()
    if storage.is_shared() or pickler.shares_arguments:
        return pickler.handle(storage, lazy=True)
    if not storage.resizable():  # `torch.from_numpy` may have made it, and it does not say from which array.
        borrowed = arrays.memory_in_a_global(pickler, storage.data_ptr(), size)
        if borrowed is not None:
            return _make_storage, (borrowed, False)
    is_copied = storage.resizable() and size <= _SMALL
    return _make_storage, (pickler.memory(storage.data_ptr(), size, storage), is_copied)


def _make_storage(memory: memoryview, is_copied: bool) -> Any:
    import torch

    storage: Any = torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
    return storage.clone() if is_copied else storage


def _memory_under_array(pickler: SnapshotPickler, base: Any) -> arrays.Memory | None:
    """The memory of the tensor that `tensor.numpy()` was called on, if this is one."""
    if not (_is_of_torch(base) and hasattr(base, "untyped_storage")):
        return None
    storage = base.untyped_storage()
    if storage.is_shared():
        return Call(_bytes_of_storage, storage), storage.data_ptr()
    return pickler.memory(storage.data_ptr(), storage.nbytes(), storage), storage.data_ptr()


def _bytes_of_storage(storage: Any) -> Any:
    import torch

    return torch.empty(0, dtype=torch.uint8).set_(storage).numpy()


def _is_of_torch(value: object) -> bool:
    return str(type(value).__module__).startswith("torch")


def _is_shared_when_reduced(value: object) -> bool:
    return _is_of_torch(value) and type(value) in private.registered_reducers()


def _print_options(torch: Any) -> dict[str, Any]:
    return dict(vars(torch._tensor_str.PRINT_OPTS))  # Private: there is no getter.


def _set_print_options(torch: Any, values: dict[str, Any]) -> None:
    torch.set_printoptions(**values)


tables.snapshot_reducers += [
    tables.SubclassReducer("torch", "Tensor", _reduce_tensor, overrides_registered=True),
    tables.SubclassReducer("torch", "UntypedStorage", _reduce_storage, overrides_registered=True),
    tables.SubclassReducer("torch", "TypedStorage", _reduce_typed_storage, overrides_registered=True),
]
arrays.foreign_memory.append(_memory_under_array)
tables.settings += [
    value_setting("torch", "get_rng_state", "set_rng_state"),
    value_setting("torch", "get_default_dtype", "set_default_dtype"),
    value_setting("torch", "get_num_threads", "set_num_threads"),
    value_setting("torch", "is_grad_enabled", "set_grad_enabled"),
    value_setting("torch", "get_deterministic_debug_mode", "set_deterministic_debug_mode"),
    value_setting("torch", "get_float32_matmul_precision", "set_float32_matmul_precision"),
    value_setting("torch", "is_anomaly_enabled", "set_anomaly_enabled"),
    value_setting("torch.multiprocessing", "get_sharing_strategy", "set_sharing_strategy"),
    tables.Setting("torch", "torch's print options", _print_options, _set_print_options),
]
tables.memory_sharers.append(_is_shared_when_reduced)
tables.child_tables.append(_SUBMODULES)
tables.repairs["Tensor"] = "send tensor.detach().cpu()"
tables.workers_without_tasks.add(_LOADER_WORKER)
tables.spawning_functions.add(("torch.multiprocessing.spawn", "spawn"))
tables.preloaded.add("torch")
