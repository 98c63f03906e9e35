"""torch: its tensors in a snapshot, its settings, the DataLoader, and `torch.save`.

torch's own reducers would move a starting worker's tensors to shared memory, which fork does not. Messages keep them.
"""

from __future__ import annotations

import os
import pickle
import sys
from contextlib import suppress
from types import SimpleNamespace

from jupyter_spawnsafe.objects import private
from jupyter_spawnsafe.runtime.adapters import numpy as arrays
from jupyter_spawnsafe.runtime.errors import SaveError
from jupyter_spawnsafe.runtime.launch.multiprocessing_hooks import lacks_the_notebook, start_together
from jupyter_spawnsafe.runtime.library_state.call_settings import carried_calls, value_setting
from jupyter_spawnsafe.runtime.pickling.base import Call, identity
from jupyter_spawnsafe.runtime.pickling.reducers import instances
from jupyter_spawnsafe.runtime.pickling.reducers.instances import LeftBehindError
from jupyter_spawnsafe.runtime.process import state, tables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    from jupyter_spawnsafe.runtime.process.hooks import Hooks
    from jupyter_spawnsafe.runtime.snapshot.freezer import Freezer

# Private names. The others are marked where they are used.
_START_LOADER = "_MultiProcessingDataLoaderIter.__init__"  # Starts all of a DataLoader's workers.
_SAVE_FUNCTIONS = ("_save", "_legacy_save")  # Below `torch.save`, which people import by name.
_LOADER_WORKER = "torch.utils.data._utils.worker"  # Only indices come through its queues.
_SUBMODULES = "_modules"  # The dictionary behind a module's attributes and indices.
_MAKES_PARAMETER = "_rebuild_parameter"  # It makes a plain Parameter, whatever the class was.

_HOST_DEVICES = ("cpu", "meta")
_SMALL = 1 << 20  # Up to this size a worker takes a copy, which unlike mapped memory can be resized.


def install(hooks: Hooks) -> None:
    hooks.after("torch.utils.data.dataloader", _hook_loader)
    hooks.after("torch.serialization", _hook_saves)


def _hook_loader(hooks: Hooks, dataloader: ModuleType) -> None:
    hooks.wrap(dataloader, _START_LOADER, start_together, purpose="give a DataLoader's workers one snapshot")
    hooks.wrap(dataloader, "DataLoader.__iter__", _iterate, purpose="replace a DataLoader's persistent workers")


def _iterate(stock: Callable[[Any], Any], loader: Any) -> Any:
    """Drop persistent workers that cannot work, with which a loader that has failed once would fail for ever."""
    # Private: the iterator that a loader keeps, and its processes.
    iterator = getattr(loader, "_iterator", None)
    workers = getattr(iterator, "_workers", ())
    if iterator is not None and any(not worker.is_alive() or lacks_the_notebook(worker) for worker in workers):
        loader._iterator = None
        with suppress(RuntimeError):  # That a worker has died.
            iterator._shutdown_workers()
    return stock(loader)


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


def _reduce_tensor(pickler: Freezer, tensor: Any) -> Any:
    if _is_plain(tensor):
        storage = tensor.untyped_storage()
        layout = (tensor.storage_offset(), tuple(tensor.shape), tensor.stride())
        return _make_tensor, (pickler.canonical(storage._cdata, storage), tensor.dtype, *layout)
    if tensor.device.type not in _HOST_DEVICES:
        return _reduce_on_device(pickler, tensor)
    reduced = tensor.__reduce_ex__(5)
    if len(reduced) > 2:
        return reduced
    make, arguments = reduced
    if make.__name__.startswith(_MAKES_PARAMETER) and type(tensor).__module__ != "torch.nn.parameter":
        make, arguments = _with_class, (Call(make, *arguments), type(tensor))
    if any(hooks := _gradient_hooks(tensor)):
        make, arguments = _with_hooks, (Call(make, *arguments), *hooks)
    gradient = tensor.grad if tensor.is_leaf else None
    if gradient is None:
        return make, arguments
    return _with_gradient, (Call(make, *arguments), gradient)


def _is_plain(tensor: Any) -> bool:
    """Whether a tensor is no more than a window on a storage. A dataset may hold a million such."""
    torch = sys.modules["torch"]
    if type(tensor) is not torch.Tensor or not tensor.is_cpu or tensor.layout is not torch.strided or vars(tensor):
        return False
    if tensor.requires_grad or tensor.grad is not None or tensor.is_quantized or tensor.is_nested:
        return False
    return not (tensor.is_conj() or tensor.is_neg() or any(getattr(tensor, "names", ())))


def _make_tensor(storage: Any, dtype: Any, offset: int, shape: tuple[int, ...], stride: tuple[int, ...]) -> Any:
    import torch

    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, offset, shape, stride)


def _reduce_on_device(pickler: Freezer, tensor: Any) -> Any:
    """Share a CUDA tensor with a worker that was asked to spawn. A forked worker could not use it at all."""
    if tensor.device.type != "cuda":
        raise LeftBehindError(f"a tensor on {tensor.device} cannot be shared: keep it on the CPU for workers")
    if not pickler.context.was_asked_for:
        raise LeftBehindError(
            f"a tensor on {tensor.device} is shared only where the code asks for spawn: keep it on the CPU for workers"
        )
    if not pickler.is_needed:
        raise LeftBehindError(f"a tensor on {tensor.device} is sent only to a worker that is known to read it")
    return pickler.handle(tensor, lazy=True)


def _with_class(parameter: Any, cls: type) -> Any:
    parameter.__class__ = cls
    return parameter


def _gradient_hooks(tensor: Any) -> list[list[Any]]:
    """Private: torch has no public way to list them, and leaves them out of a pickle."""
    kinds = (getattr(tensor, name, None) for name in ("_backward_hooks", "_post_accumulate_grad_hooks"))
    return [list(hooks.values()) if hooks and tensor.is_leaf and tensor.requires_grad else [] for hooks in kinds]


def _with_hooks(tensor: Any, before: list[Any], after: list[Any]) -> Any:
    for hook in before:
        tensor.register_hook(hook)
    for hook in after:
        tensor.register_post_accumulate_grad_hook(hook)
    return tensor


def _with_gradient(tensor: Any, gradient: Any) -> Any:
    tensor.grad = gradient
    return tensor


def _reduce_typed_storage(pickler: Freezer, storage: Any) -> Any:
    # Private: `untyped()` warns that this class is deprecated.
    return _make_typed_storage, (storage._untyped_storage, storage.dtype)


def _make_typed_storage(storage: Any, dtype: Any) -> Any:
    import torch

    make: Any = torch.storage.TypedStorage
    return make(wrap_storage=storage, dtype=dtype, _internal=True)  # Private: it spares the same warning.


def _reduce_storage(pickler: Freezer, storage: Any) -> Any:
    # Private: `_cdata` is the same for all Python objects that wrap one storage.
    first = pickler.canonical(storage._cdata, storage)
    if first is not storage:
        return identity, (first,)
    if storage.device.type != "cpu":
        raise LeftBehindError(f"a storage on {storage.device} cannot be sent to a worker")
    size = storage.nbytes()
    if not size:
        return type(storage), ()
    if pickler.shares_arguments and not storage.is_shared():
        storage.share_memory_()
    shared = _reduce_shared(pickler, storage) if storage.is_shared() else None
    if shared is not None:
        return shared
    is_resizable = hasattr(storage, "resizable") and storage.resizable()  # torch 2.2 does not tell.
    if not is_resizable:  # `torch.from_numpy` may have made it, and it does not say from which array.
        borrowed = arrays.borrowed_memory_at(pickler, storage.data_ptr(), size)
        if borrowed is not None:
            return _make_storage, (borrowed, False)
    return _make_storage, (_private_memory(pickler, storage), is_resizable and size <= _SMALL)


def _private_memory(pickler: Freezer, storage: Any) -> Call:
    return pickler.memory(storage.data_ptr(), storage.nbytes(), storage, storage.data_ptr)


def _reduce_shared(pickler: Freezer, storage: Any) -> Any:
    """Reduce shared memory so that it costs a worker nothing until it is used, or return None if it is private.

    Every batch from a DataLoader is shared. torch's reducer takes a descriptor for each, or a count that only a worker
    which loads it gives back. These are the private methods that it calls.
    """
    try:
        number = storage._get_shared_fd()
    except RuntimeError:  # The strategy "file_system" shared it.
        pickler.keep(storage)
        return _open_by_name, storage._share_filename_cpu_()
    if number >= 0:
        return _open_by_descriptor, (pickler.open_file(number, storage, is_writable=True), storage.nbytes())
    if storage.filename is None:
        return None
    return type(storage).from_file, (os.path.abspath(storage.filename), True, storage.nbytes())


def _open_by_name(manager: bytes, name: bytes, size: int) -> Any:
    import torch

    storages: Any = torch.UntypedStorage
    storage = storages._new_shared_filename_cpu(manager, name, size)
    # Like a forked worker, this one is not counted among the users. It ends without giving anything back.
    state.worker.kept_alive.append(storage)
    storage._shared_decref()
    return storage


def _open_by_descriptor(descriptor: int, size: int) -> Any:
    import torch

    storages: Any = torch.UntypedStorage
    try:
        return storages._new_shared_fd_cpu(descriptor, size)
    finally:
        os.close(descriptor)


def _make_storage(memory: memoryview, is_copied: bool) -> Any:
    import torch

    storage: Any = torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
    return storage.clone() if is_copied else storage


def _memory_under_array(pickler: Freezer, base: Any) -> arrays.Memory | None:
    """The memory of the tensor that `tensor.numpy()` was called on, if this is one."""
    if not (_is_of_torch(base) and hasattr(base, "untyped_storage")):
        return None
    storage = base.untyped_storage()
    if storage.is_shared():
        return Call(_bytes_of_storage, storage), storage.data_ptr()
    return _private_memory(pickler, storage), storage.data_ptr()


def _bytes_of_storage(storage: Any) -> Any:
    import torch

    return torch.empty(0, dtype=torch.uint8).set_(storage).numpy()


def _is_of_torch(value: object) -> bool:
    return str(type(value).__module__).startswith("torch")


def _is_shared_when_reduced(value: object) -> bool:
    return _is_of_torch(value) and type(value) in private.registered_reducers()


def _reduce_module(pickler: Any, module: Any) -> Any:
    """Reduce the modules that refuse pickle: scripted ones, and those with a parametrization such as weight norm."""
    if isinstance(module, sys.modules["torch"].jit.ScriptModule):
        return _reduce_script(pickler, module)
    if "parametrizations" in vars(module).get(_SUBMODULES, ()):
        return instances.copy(module)
    return NotImplemented


def _reduce_script(pickler: Any, script: Any) -> Any:
    from jupyter_spawnsafe.runtime.adapters import _torch_scripts

    return _torch_scripts.reduce(pickler, script)


def _reduce_generator(pickler: Any, generator: Any) -> Any:
    torch = sys.modules["torch"]
    if generator is torch.default_generator and pickler.is_snapshot:
        return getattr, (torch, "default_generator")
    if generator.device.type != "cpu":
        return NotImplemented
    # torch 2.2 cannot pickle it, and later releases move its state to shared memory.
    return _make_generator, (bytes(generator.get_state().tolist()),)


def _make_generator(content: bytes) -> Any:
    import torch

    return torch.Generator().set_state(torch.frombuffer(bytearray(content), dtype=torch.uint8))


def _default_device(torch: Any) -> str | None:
    # Private: older releases have no getter, and that of newer ones makes a tensor, which would start CUDA.
    modes = torch.overrides._get_current_function_mode_stack()
    devices = [str(mode.device) for mode in modes if type(mode).__name__ == "DeviceContext"]
    device = devices[-1] if devices else torch._C._get_default_device()
    return None if device == "cpu" else device


def _set_default_device(torch: Any, device: str) -> None:
    torch.set_default_device(device)


def _device_seeds(backend: Any) -> list[tuple[str, dict[str, Any]]]:
    """The name and the arguments of each call of `torch.cuda.random` that is to run as a worker starts the device."""
    if backend.is_initialized():
        # No forked worker could use the device. A spawned one gets the notebook's seed, if it has given one.
        seed = backend.initial_seed()
        return [("manual_seed_all", {"seed": seed})] if seed == sys.modules["torch"].initial_seed() else []
    # Private: until then torch keeps each call as a closure over its arguments.
    waiting = [*backend._queued_calls, *filter(None, backend._lazy_seed_tracker.get_calls())]
    return [_call_behind(closure) for closure, _ in waiting if closure.__module__ == backend.random.__name__]


def _call_behind(closure: Any) -> tuple[str, dict[str, Any]]:
    name = closure.__qualname__.partition(".")[0]
    values = [cell.cell_contents for cell in closure.__closure__ or ()]
    parameters = [variable.removesuffix("_copy") for variable in closure.__code__.co_freevars]  # As in torch 2.2.
    return name, dict(zip(parameters, values, strict=True))


def _set_device_seeds(backend: Any, calls: list[tuple[str, dict[str, Any]]]) -> None:
    for name, arguments in calls:
        getattr(backend.random, name)(**arguments)


def _print_options(torch: Any) -> dict[str, Any]:
    return dict(vars(torch._tensor_str.PRINT_OPTS))  # Private: there is no getter.


def _set_print_options(torch: Any, values: dict[str, Any]) -> None:
    torch.set_printoptions(**values)


tables.snapshot_reducers += [
    tables.SubclassReducer("torch", "Tensor", _reduce_tensor, overrides_registered=True),
    tables.SubclassReducer("torch", "UntypedStorage", _reduce_storage, overrides_registered=True),
    tables.SubclassReducer("torch", "TypedStorage", _reduce_typed_storage, overrides_registered=True),
]
tables.family_reducers["torch.nn.modules.module.Module"] = _reduce_module
tables.reducers["torch._C.Generator"] = _reduce_generator
tables.reducers |= dict.fromkeys(
    ("torch.jit.ScriptFunction", "torch.ScriptFunction", "torch.ScriptMethod", "torch._C.ScriptMethod"), _reduce_script
)
arrays.foreign_memory.append(_memory_under_array)
tables.settings += [
    value_setting("torch", "get_rng_state", "set_rng_state"),
    tables.Setting("torch.cuda", "the seeding of CUDA", _device_seeds, _set_device_seeds),
    value_setting("torch", "get_default_dtype", "set_default_dtype"),
    tables.Setting("torch", "torch's default device", _default_device, _set_default_device),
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
# The rows above carry what these set, or it is a device's or a process group's, which a forked worker cannot use.
carried_calls.update(
    [
        "torch.random.*",
        "torch.cuda.*",
        "torch.mps.*",
        "torch.xpu.*",
        "torch.nn.init.*",
        "torch.autograd.*",
        "torch.multiprocessing.*",
        "torch.distributed.*",
        "torch.save",
        "torch.load",
        "torch.compile",
        "torch.use_deterministic_algorithms",
        "torch.set_printoptions",
        "torch.set_default_device",
        "torch.set_num_interop_threads",
    ]
)
