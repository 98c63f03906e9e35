"""The reducers beside a real CUDA device. Without one these are skipped, and test_torch_adapter.py simulates some."""

import pytest

from tests.runtime import programs
from tests.runtime.against_fork import assert_same, printed

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
METHODS = pytest.mark.parametrize("method", ["spawn", "forkserver"])


@METHODS
def test_training_on_the_device_with_a_loader(tmp_path, method):
    program = """
        import torch
        from torch.utils.data import DataLoader, Dataset
        torch.manual_seed(0)
        torch.cuda.manual_seed_all(0)
        torch.backends.cudnn.benchmark = True
        device = torch.device("cuda")
        model = torch.nn.Linear(4, 1).to(device)
        optimizer = torch.optim.SGD(model.parameters(), 0.05)
        scaler, stream, noise = torch.amp.GradScaler(), torch.cuda.Stream(), torch.Generator(device)
        X = torch.randn(16, 4).pin_memory()
        class Data(Dataset):
            def __init__(self):
                self.unused = [model, torch.ones(1, device=device), stream, noise]
                self.transform = lambda x: x + torch.rand(4)
            def __len__(self): return len(X)
            def __getitem__(self, index): return self.transform(X[index])
        def step(x):
            optimizer.zero_grad()
            scaler.scale(model(x.to(device)).square().mean()).backward()
            scaler.step(optimizer)
            scaler.update()
        for epoch in range(3):
            for x in DataLoader(Data(), 4, shuffle=True, num_workers=2, pin_memory=True):
                step(x)
        print(model.weight.tolist())
    """
    assert_same(tmp_path, program, method)


def test_a_pool_that_leaves_the_device_alone_takes_none_of_its_memory(tmp_path):
    program = """
        import torch
        model = torch.nn.Linear(4, 1).cuda()
        def predict(x): return model(x)
        def has_cuda(): return torch.cuda.is_initialized()
        print(ask(has_cuda))
    """
    assert printed(tmp_path, program) == ["False"]


def test_a_worker_that_uses_a_tensor_on_the_device_is_told(tmp_path):
    program = """
        import torch
        weights = torch.ones(3, device="cuda")
        def total(): return weights.sum().item()
        print(failure(ask, total).replace("\\n", " "))
        print(weights.tolist())
    """
    error, kept = printed(tmp_path, program)
    assert error.startswith("UnsentError") and "weights" in error and "asks for spawn" in error
    assert kept == "[1.0, 1.0, 1.0]"


@METHODS
@pytest.mark.parametrize(
    "seeding",
    [
        "torch.manual_seed(5)",
        "torch.cuda.manual_seed(5)",
        "torch.manual_seed(5); torch.cuda.manual_seed_all(6)",
        "torch.cuda.manual_seed(6); torch.manual_seed(5)",
        "torch.cuda.manual_seed_all(6); torch.cuda.manual_seed(5)",
    ],
)
def test_a_worker_that_is_the_first_to_use_the_device_has_the_notebook_s_seed(tmp_path, method, seeding):
    program = f"""
        import torch
        {seeding}
        def draw(): return torch.rand(2, device="cuda").tolist(), torch.cuda.initial_seed()
        print(ask(draw))
    """
    assert_same(tmp_path, program, method)


@METHODS
def test_a_worker_that_is_the_first_to_use_the_device_has_the_notebook_s_flags(tmp_path, method):
    program = """
        import torch
        from torch.backends import cuda, cudnn
        cuda.matmul.allow_tf32 = True
        cudnn.allow_tf32 = False
        cudnn.deterministic = True
        def product():
            x = torch.linspace(0, 1, 256 * 256, device="cuda").view(256, 256)
            return (x @ x).sum().item(), cudnn.allow_tf32, cudnn.deterministic
        print(ask(product))
    """
    assert_same(tmp_path, program, method)


def test_the_default_device_does_not_start_cuda_in_the_parent(tmp_path):
    program = """
        import torch
        torch.set_default_device("cuda")
        def where(): return str(torch.ones(1).device)
        print(ask(where), torch.cuda.is_initialized())
    """
    assert_same(tmp_path, program)


ASKS_FOR_SPAWN = """
    import torch, torch.multiprocessing
    from torch.utils.data import DataLoader, TensorDataset
    def add(rank, tensor, model):
        tensor += 1
        with torch.no_grad():
            model.weight.fill_(2)
        torch.cuda.synchronize()
    def double(tensor): return (2 * tensor).cpu()
    if __name__ == "__main__":
        tensor, model = torch.zeros(2, device="cuda"), torch.nn.Linear(2, 1).cuda()
        process = mp.get_context("spawn").Process(target=add, args=(0, tensor, model))
        process.start(); process.join()
        print(tensor.tolist(), model.weight.tolist())
        torch.multiprocessing.spawn(add, (tensor, model))
        print(tensor.tolist())
        with mp.get_context("spawn").Pool(2) as pool:
            print(pool.map(double, [tensor, tensor + 1]))
        data = TensorDataset(torch.arange(8.0, device="cuda"))
        print([x.tolist() for x, in DataLoader(data, 2, num_workers=2, multiprocessing_context="spawn")])
        print(data.tensors[0].tolist())
"""


@pytest.mark.parametrize("default", ["spawn", "fork"])
def test_code_that_asks_for_spawn_shares_as_it_does_without_us(tmp_path, default):
    expected = programs.printed(tmp_path / "stock", ASKS_FOR_SPAWN, default, enable=None)
    assert expected[:2] == ["[1.0, 1.0] [[2.0, 2.0]]", "[2.0, 2.0]"]
    assert programs.printed(tmp_path / "ours", ASKS_FOR_SPAWN, default) == expected


def test_code_that_asks_for_spawn_may_read_a_global_on_the_device(tmp_path):
    program = """
        import torch
        model = torch.nn.Linear(2, 1, bias=False).cuda().requires_grad_(False)
        model.weight.fill_(2)
        def predict(x): return model(torch.full((2,), x, device="cuda")).item()
        with mp.get_context("spawn").Pool(2) as pool:
            print(pool.map(predict, [1.0, 2.0, 3.0, 4.0], 1))
    """
    assert printed(tmp_path, program) == ["[4.0, 8.0, 12.0, 16.0]"]


LIGHTNING = """
    import lightning, torch
    torch.manual_seed(0)
    X = torch.randn(16, 4)
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.fc, self.act, self.drop = torch.nn.Linear(4, 1), lambda x: 2 * x, torch.nn.Dropout()
        def on_train_start(self):
            print("started by", type(mp.current_process()).__name__, "on", self.device, flush=True)
        def training_step(self, x, index): return self.act(self.fc(self.drop(x))).square().mean()
        def configure_optimizers(self): return torch.optim.SGD(self.parameters(), 0.05)
    model = Model()
    {touch}
    quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False)
    trainer = lightning.Trainer(accelerator="gpu", devices=1, strategy="ddp_notebook", max_epochs=1, **quiet)
    trainer.fit(model, torch.utils.data.DataLoader(X, 4))
    print("weights", model.fc.weight.tolist())
"""


def trained(folder, touch, enable="notebook=True"):
    lines = programs.printed(folder, LIGHTNING.format(touch=touch), "fork", enable)
    return [line for line in lines if line.startswith(("started by", "weights"))]


@pytest.mark.parametrize(
    ("touch", "process"),
    [
        ("pass", "ForkProcess"),
        ("torch.cuda.is_available()", "SpawnProcess"),
        ("torch.ones(1).cuda()", "SpawnProcess"),
    ],
)
def test_lightning_trains_to_fork_s_weights_after_cuda_was_touched(tmp_path, touch, process):
    _, weights = trained(tmp_path / "stock", "pass", enable=None)
    assert trained(tmp_path / "ours", touch) == [f"started by {process} on cuda:0", weights]


def test_a_model_that_is_on_the_device_already_is_named(tmp_path):
    result = programs.run(tmp_path, LIGHTNING.format(touch="model.cuda()"), "fork", "notebook=True")
    assert result.status != 0
    assert "UnsentError" in result.err and "keep it on the CPU" in result.err
