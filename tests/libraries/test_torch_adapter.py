"""torch's modules, shared memory and devices."""

import pytest

from tests import harness
from tests.runtime.against_fork import assert_same, printed

KEPT = """
        import gc, glob, torch
        from torch.utils.data import DataLoader, TensorDataset
        torch.multiprocessing.set_sharing_strategy({!r})
        def files(): return len(glob.glob(f"/dev/shm/torch_{{os.getpid()}}_*"))
        kept = [torch.tensor([n]).share_memory_() for n in range(300)]
        def total():
            kept[0][0] += 1
            kept[-1][0] += 1
            return int(torch.cat(kept).sum())
        with mp.Pool(1) as idle:
            idle.apply(int)
        with mp.Pool(1) as pool:
            print(pool.apply(total), kept[0].item(), kept[-1].item())
        print(files())
        kept.clear()
        gc.collect()
        print(files())
"""


def test_modules_and_generators(tmp_path):
    program = """
        import warnings, torch
        from torch import nn
        warnings.simplefilter("ignore")
        torch.manual_seed(0), torch.set_default_dtype(torch.float64), torch.set_num_threads(1)
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc, self.drop, self.calls = nn.Linear(3, 2), nn.Dropout(), 0
            def forward(self, x):
                self.calls += 1
                return self.drop(self.fc(x))
            @torch.jit.export
            def size(self) -> int: return self.calls
        @torch.jit.script
        def double(x): return 2 * x
        class Own(nn.Parameter): pass
        x, eager, own = torch.ones(3), Net().eval().share_memory(), Own(torch.ones(1))
        scripted, chain = torch.jit.script(eager), torch.jit.script(nn.Sequential(nn.Linear(3, 3), nn.ReLU()))
        scripted.label, size = "own", scripted.size
        scripted(x).sum().backward()
        traced, traced_function = torch.jit.trace(nn.Linear(3, 1), x), torch.jit.trace(lambda x: x + 1, x)
        frozen = torch.jit.freeze(torch.jit.script(nn.Linear(3, 1).eval()))
        norms = nn.utils.weight_norm, nn.utils.spectral_norm, nn.utils.parametrizations.weight_norm
        normed = [norm(nn.Linear(3, 2)) for norm in (*norms, nn.utils.parametrizations.spectral_norm)]
        normed.append(nn.Sequential(nn.utils.parametrizations.orthogonal(nn.Linear(3, 3))))
        generators = [torch.Generator().manual_seed(5), torch.default_generator]
        def write_weight():
            scripted.fc.weight.data[0, 0] = 9
            return eager.fc.weight[0, 0].item()
        show(
            scripted=lambda: (scripted(x).tolist(), scripted.size(), scripted.label, scripted.fc.bias.grad.tolist()),
            method=lambda: size(),
            chain=lambda: (chain(x).tolist(), len(chain), [layer.original_name for layer in chain.children()]),
            traced=lambda: (traced(x).tolist(), type(traced), traced_function(x).tolist(), frozen(x).tolist()),
            function=lambda: (double(x).tolist(), double.name, type(own)),
            normed=lambda: [(type(module).__name__, module(x).tolist()) for module in normed],
            generators=lambda: [torch.rand(1, generator=each).item() for each in (*generators, None)],
            shared=write_weight,
        )
        print(eager.fc.weight[0, 0].item())
    """
    lines = assert_same(tmp_path, program)
    assert lines[-1] == "9.0"


@pytest.mark.parametrize(("strategy", "files"), [("file_descriptor", "0"), ("file_system", "300")])
def test_hundreds_of_shared_tensors_stay_shared_and_are_freed(tmp_path, strategy, files):
    assert printed(tmp_path, KEPT.format(strategy), "forkserver") == ["44852 1 300", files, "0"]


def test_arguments_are_shared_only_where_the_code_asks_for_spawn(tmp_path):
    program = """
        import torch
        from concurrent.futures import ProcessPoolExecutor
        from jupyter_spawnsafe.runtime.launch import start_requests
        def shares(start):
            tensor = torch.zeros(1)
            start(tensor)
            for child in mp.active_children(): child.terminate()  # Sharing is settled as a worker starts.
            return tensor.is_shared()
        def process(context): return lambda tensor: context.Process(target=id, args=(tensor,)).start()
        def pool(context): return lambda tensor: context.Pool(1, id, (tensor,)).terminate()
        def executor(context): return lambda tensor: ProcessPoolExecutor(1, context, id, (tensor,)).submit(int)
        print(shares(process(mp.get_context())))
        named = mp.get_context("spawn")
        print(*map(shares, [process(named), pool(named), executor(named)]))
        print(*map(shares, [process(mp), pool(mp), executor(None)]))
        with start_requests.converted(): print(shares(process(named)))
        mp.set_start_method("spawn", force=True)
        print(shares(process(mp)))
    """
    assert printed(tmp_path, program) == ["False", "True True True", "False False False", "False", "True"]


def test_a_device_tensor_stops_only_the_worker_that_uses_it(tmp_path):
    program = """
        import torch
        class OnMps(torch.Tensor): device = torch.device("mps")
        class OnCuda(torch.Tensor): device = torch.device("cuda")
        class Data:
            def __init__(self):
                self.mps, self.cuda = (torch.ones(1).as_subclass(cls) for cls in (OnMps, OnCuda))
                self.model, self.meta = torch.nn.ReLU(), torch.empty(2, device="meta")
                self.model.register_buffer("scale", self.cuda)
            def __len__(self): return 1
            def __getitem__(self, index):
                return [str(self.meta.shape), *(failure(repr, each) for each in (self.mps, self.cuda, self.model))]
        print(*next(iter(torch.utils.data.DataLoader(Data(), None, num_workers=1))), sep="\\n")
    """
    shape, mps, cuda, model = printed(tmp_path, program)
    assert shape == "torch.Size([2])"
    assert mps.startswith("UnsentError") and ".mps (of type OnMps)" in mps
    assert cuda.startswith("UnsentError") and "asks for spawn" in cuda
    assert ".model (of type torch.nn.modules.activation.ReLU) from being sent" in model


def test_a_storage_need_not_tell_whether_it_is_resizable(tmp_path):
    program = """
        import torch
        def absent(self): raise AttributeError("resizable")  # As in torch 2.2.
        torch.UntypedStorage.resizable = property(absent)
        tensor = torch.arange(3)
        print(give(lambda: tensor.tolist()))
    """
    assert printed(tmp_path, program) == ["[0, 1, 2]"]


def test_a_loader_whose_persistent_workers_failed_works_once_the_reducers_are_on(tmp_path):
    failing = """
from torch.utils.data import DataLoader
class Squares:
    def __len__(self): return 3
    def __getitem__(self, index): return index**2
loader = DataLoader(Squares(), None, num_workers=1, persistent_workers=True)
try:
    list(loader)
except RuntimeError:
    print("failed")
"""
    cells = [failing, "%load_ext jupyter_spawnsafe\n%spawnsafe on", "print(list(loader), list(loader))"]
    lines = harness.run_cells(cells, tmp_path).splitlines()
    assert (lines[0], lines[-1]) == ("failed", "[0, 1, 4] [0, 1, 4]")
