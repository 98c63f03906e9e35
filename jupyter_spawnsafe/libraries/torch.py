"""PyTorch. tests/checker/live/test_private_names.py fails if a private name here moves."""

import threading
from typing import Any

from jupyter_spawnsafe.libraries.multiprocessing import start_method_in
from jupyter_spawnsafe.libraries.schema import GENERATOR, Library, LiveApi, Refused, WorkerApi


def _has_thread_workers(loader: Any) -> bool:
    """A context's processes can be threads, as with MONAI's `use_thread_workers`."""
    return issubclass(getattr(loader.multiprocessing_context, "Process", object), threading.Thread)


def _read_tensor(tensor: Any) -> tuple[bool, str]:
    is_on_host = tensor.is_cpu or tensor.is_meta
    return tensor.requires_grad and not tensor.is_leaf, "" if is_on_host else tensor.device.type


def _may_hold_tensor(name: str) -> bool:
    return ".utils.data." not in name or name.endswith(".TensorDataset")


LOADER = WorkerApi(
    "DataLoader workers",
    "loader",
    "torch torchdata",
    "DataLoader StatefulDataLoader",
    parameters="dataset batch_size shuffle sampler batch_sampler num_workers collate_fn pin_memory drop_last timeout "
    "worker_init_fn multiprocessing_context",
    sends="dataset collate_fn worker_init_fn",
    worker_count="num_workers",
    context="multiprocessing_context",
    initializer="worker_init_fn",
    datasets="dataset",
    samplers="sampler batch_sampler",
    collate="collate_fn",
    batch="torch.batch",
)
"""The static half, from which other libraries derive their loaders. The live half covers subclasses by itself."""
_LIVE_LOADER = LiveApi(
    "torch.utils.data",
    "DataLoader",
    sends={"dataset": "dataset", "collate_fn": "collate_fn", "worker_init_fn": "worker_init_fn"},
    has_workers=lambda loader: loader.num_workers > 0,
    uses_threads=_has_thread_workers,
    start_method=start_method_in("_DataLoader__multiprocessing_context"),
    started_in={"torch.utils.data.dataloader.__init__": "loader"},
)
_SPAWN = WorkerApi(
    "the ranks of torch.multiprocessing",
    "call",
    "torch.multiprocessing",
    "spawn start_processes",
    parameters="fn args nprocs join daemon start_method",
    sends="fn args",
    context="start_method",
    always_spawns=True,
    function="fn",
    arguments="args",
)
_SAVE = WorkerApi(
    "torch.save",
    "save",
    "torch",
    "torch.save serialization.save",
    parameters="obj f pickle_module",
    sends="obj",
    by_value_if="pickle_module",
    pickled_in={"torch.serialization.save": "obj"},
)

LIBRARY = Library(
    distributions={"torch": "torch"},
    star_exports={"torch": "torch", "nn": "torch.nn"},
    pure="torch.device torch.is_available torch.no_grad torch.enable_grad torch.inference_mode torch.autocast "
    "torch.ReLU torch.GELU torch.Tanh torch.Sigmoid torch.SiLU torch.LeakyReLU torch.Identity "
    "torch.CrossEntropyLoss torch.MSELoss",
    returns_data="torch.* torch.functional.** torch.**.functional.**",
    keeps_arguments="torch.compile",
    harmless_state="torch.backends.** torch.cuda.** torch.mps.** torch.set_start_method torch.set_num_** "
    "torch.set_float32_matmul_precision torch.set_detect_anomaly torch.use_deterministic_algorithms",
    worker_apis=(LOADER._replace(live=_LIVE_LOADER), _SPAWN, _SAVE),
    like_multiprocessing="torch.multiprocessing.**",
    refused={
        Refused("a scripted module", reducers_send=True): "torch.jit.script torch.jit.trace torch.jit.load "
        "torch.jit.trace_module",
        Refused("a weight-normed module", reducers_send=True): "torch.weight_norm",
        GENERATOR: "torch.parameters torch.named_parameters",
        Refused("a TensorBoard writer", reducers_send=False): "torch.SummaryWriter tensorboardX.SummaryWriter",
    },
    unpicklers="torch",
    lazy="torchdata.**",
    models="torch.nn.**",
    devices="torch.device",
    shares_when_sent=_may_hold_tensor,
    views_buffers="torch.frombuffer",
    draws_unseen="torch",
    nameless_bases="Dataset IterableDataset",
    spawn_errors=(
        "ProcessExitedException",
        "DataLoader worker.*exited unexpectedly",
        "_share_filename_",
        "Cowardly refusing",
    ),
    live_classes={
        "tensor": "torch.Tensor",
        "module": "torch.nn.Module",
        "module list": "torch.nn.Sequential torch.nn.ModuleList",
    },
    read_tensor=_read_tensor,
    submodules="_modules",
    stateless="torch.** tensorboardX.**",
    state_setters="torch.distributed.init_process_group torch.library.** torch.ops.load_library "
    "torch.utils.cpp_extension.** torch.serialization.add_safe_globals "
    "torch.serialization.safe_globals torch.use_deterministic_algorithms "
    "torch.autograd.forward_ad.** torch.utils.data.non_deterministic "
    "torch.rename_privateuse1_backend torch.nn.attention.**",
    only_reads="torch.**",
    faithful_members="torch.**",
    faithful="torch.* torch.nn.** torch.utils.data.** torch.linalg.** torch.fft.** torch.special.** "
    "torch.distributions.** torch.cuda.is_available torch.cuda.device_count "
    "torch.multiprocessing.*Queue torch.multiprocessing.*Lock torch.multiprocessing.*Event "
    "torch.multiprocessing.*Value torch.multiprocessing.*Array torch.multiprocessing.*Pipe "
    "torch.multiprocessing.*Process",
    unfaithful="torch.compile torch.Generator torch.vmap torch.children torch.modules torch.named_children "
    "torch.named_modules torch.buffers torch.named_buffers torch.grad_fn torch.nn.utils.prune.** "
    "torch.nn.utils.parametriz** torch.spectral_norm torch.weight_norm torch.manual_seed",
    spoils_arguments="torch.weight_norm torch.spectral_norm torch.nn.utils.prune.** torch.nn.utils.parametriz** "
    "torch.register_hook torch.register_post_accumulate_grad_hook torch.retain_grad",
    lost_in_copies={"torch": "grad is_shared is_pinned data_ptr _base _version resize_"},
    harmless_variables="CUDA_* CUBLAS_* NCCL_* TORCH_HOME PYTORCH_CUDA_ALLOC_CONF MASTER_ADDR MASTER_PORT",
    splits_views="torch.from_numpy torch.as_tensor torch.asarray torch.from_dlpack",
    keeps_attributes="torch.nn.** torch.utils.data.**",
    hidden_objects="torch.default_generator",
    seeds="torch.manual_seed torch.seed torch.set_rng_state",
    repeatable="torch.set_default_dtype torch.set_default_tensor_type torch.set_printoptions "
    "torch.set_sharing_strategy torch.set_flush_denormal torch.hub.set_dir",
    generators={
        "torch": "torch get_rng_state set_rng_state",
    },
    records_gradients="torch.nn.modules.** torch.nn.Linear torch.nn.Conv* torch.nn.Sequential torch.nn.Module "
    "torch.nn.Embedding* torch.nn.*Norm* torch.nn.LSTM* torch.nn.GRU* torch.nn.RNN* "
    "torch.nn.Transformer* torch.nn.MultiheadAttention",
    gradient_modes="torch.no_grad torch.inference_mode torch.set_grad_enabled torch.autocast",
    uses_state_of={
        "torch": "numpy",
    },
    used_once={
        "random_split": "generator",
    },
    stores_objects="torch.* torch.functional.** torch.**.functional.**",
    stored_attributes="torch.data",
    unfaithful_keywords={
        "torch": "requires_grad",
    },
    calls_no_methods="torch.nn.** torch.utils.data.** torch.optim.** torch.batch",
    scoped_state="torch.device",
)
