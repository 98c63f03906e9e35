"""Lightning's and accelerate's launchers give fork's weights without fork."""

import json
import time

import psutil
import pytest

from tests import harness

pytestmark = pytest.mark.skipif("fork" not in harness.METHODS, reason="fork is the oracle")
SECONDS = 600

LIGHTNING = """
import multiprocessing, time, torch, {package} as L
from {strategies} import DDPStrategy
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
X = torch.randn(16, 4)

def data(workers=0):
    return DataLoader(TensorDataset(X, X.sum(1, keepdim=True)), batch_size=4, num_workers=workers)

def how_started():
    return type(multiprocessing.current_process()).__name__

class Model(L.LightningModule):
    def __init__(self, k, hook):
        super().__init__()
        self.fc, self.act, self.hook = torch.nn.Linear(4, 1), lambda x: x * k, hook
    def on_train_start(self):
        self.hook(self.global_rank)
    def training_step(self, batch, index):
        loss = ((self.act(self.fc(batch[0])) - batch[1]) ** 2).mean()
        self.log("loss", loss)
        return loss
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.05)

def fit(workers=0, hook=lambda rank: rank == 1 and print(how_started(), flush=True), **options):
    torch.manual_seed(1)
    model = Model(2, hook)
    quiet = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False)
    trainer = L.Trainer(accelerator="cpu", devices=2, max_epochs=1, **quiet, **options)
    trainer.fit(model, data(workers))
    print(model.fc.weight.tolist(), trainer.callback_metrics, trainer.state.finished)

def train(fabric, model):
    if fabric.global_rank == 1:
        print(how_started(), flush=True)
    wrapped, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), 0.05))
    for x, y in fabric.setup_dataloaders(data()):
        optimizer.zero_grad()
        fabric.backward(((wrapped(x) - y) ** 2).mean())
        optimizer.step()
    X.add_(1)
    return model.weight.tolist()

def launch(Fabric):
    torch.manual_seed(1)
    model = torch.nn.Linear(4, 1)
    print(Fabric(accelerator="cpu", devices=2).launch(train, model), model.weight.tolist(), X.sum())
"""
UNIFIED = LIGHTNING.format(package="lightning", strategies="lightning.pytorch.strategies")
STANDALONE = LIGHTNING.format(package="pytorch_lightning", strategies="pytorch_lightning.strategies")
ACCELERATE = """
import multiprocessing, os, socket, torch
from accelerate import Accelerator, notebook_launcher

os.environ["ACCELERATE_USE_CPU"] = "true"
torch.manual_seed(0)
X, model = torch.randn(16, 4), torch.nn.Linear(4, 1)

def train(model, check):
    accelerator = Accelerator(cpu=True)
    check(accelerator.process_index)
    loader = torch.utils.data.DataLoader(X, batch_size=4)
    wrapped, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.05), loader)
    for x in loader:
        optimizer.zero_grad()
        accelerator.backward(wrapped(x).square().mean())
        optimizer.step()
    accelerator.print(type(multiprocessing.current_process()).__name__, model.weight.tolist(), flush=True)

def launch(check=lambda rank: None):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    notebook_launcher(train, (model, check), num_processes=2, use_port=str(port))
    print(model.weight.tolist())
"""
AS_ON_WINDOWS = """
import multiprocessing, torch.multiprocessing
multiprocessing.get_all_start_methods = torch.multiprocessing.get_all_start_methods = lambda: ["spawn"]
"""


def printed(kernel, cell):
    """Without gloo's own lines, which it writes in no fixed order."""
    lines = kernel.run(cell, SECONDS).printed.splitlines()
    return "\n".join(line for line in lines if "Gloo" not in line and "peer ranks" not in line).strip()


def spawned(text):
    assert "ForkProcess" in text
    return text.replace("ForkProcess", "SpawnProcess")


@pytest.fixture(scope="module")
def forked(tmp_path_factory):
    with harness.kernel(tmp_path_factory.mktemp("fork"), "fork") as kernel:
        kernel.run(UNIFIED, SECONDS)
        return {"fit": printed(kernel, "fit()"), "fabric": printed(kernel, "launch(L.Fabric)")}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with harness.kernel(tmp_path_factory.mktemp("spawn")) as kernel:
        kernel.run(UNIFIED, SECONDS)
        kernel.run(harness.ENABLE)
        yield kernel


def test_fabric_leaves_the_parent_s_tensors_alone(kernel, forked):
    """It comes first: `ddp_spawn` moves the data to shared memory, which forked ranks would write to as well."""
    assert printed(kernel, "launch(L.Fabric)") == spawned(forked["fabric"])


@pytest.mark.parametrize(
    "options",
    [
        "workers=1",
        "strategy='ddp_spawn'",
        "strategy=DDPStrategy(start_method='fork')",
        "strategy=DDPStrategy(find_unused_parameters=True)",
    ],
)
def test_a_trainer(kernel, forked, options):
    assert printed(kernel, f"fit({options})") == spawned(forked["fit"])


def test_a_rank_s_error_names_the_cell_and_line(kernel):
    kernel.run("def fail(rank):\n    return 1 / (rank - 1)")
    output = kernel.attempt("fit(hook=fail)", SECONDS)
    assert "ZeroDivisionError" in output.error and "return 1 / (rank - 1)" in output.error
    assert 'File "<cell ' in output.error and "line 2, in fail" in output.error


def test_ctrl_c_leaves_no_rank(kernel, tmp_path):
    hook = f"lambda rank: (open({str(tmp_path)!r} + f'/{{__import__(\"os\").getpid()}}', 'w'), time.sleep({SECONDS}))"
    request = kernel.client.execute(f"fit(hook={hook})")
    deadline = time.monotonic() + SECONDS
    while len(list(tmp_path.iterdir())) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.2)
    psutil.Process(kernel.manager.provisioner.pid).send_signal(2)  # Only the kernel, as on Windows.
    assert kernel.collect(request).error
    assert [file.name for file in tmp_path.iterdir() if psutil.pid_exists(int(file.name))] == []


def test_the_standalone_packages_where_there_is_no_fork(tmp_path, forked):
    with harness.kernel(tmp_path) as kernel:
        for cell in (harness.ENABLE, AS_ON_WINDOWS, STANDALONE, "from lightning_fabric import Fabric"):
            kernel.run(cell, SECONDS)
        assert printed(kernel, "fit(strategy='ddp_notebook')") == spawned(forked["fit"])
        assert printed(kernel, "launch(Fabric)") == spawned(forked["fabric"])


def test_where_fork_is_the_default_only_cuda_changes_that(tmp_path, forked):
    with harness.kernel(tmp_path, "fork") as kernel:
        kernel.run(harness.ENABLE)
        kernel.run(UNIFIED, SECONDS)
        assert printed(kernel, "fit()") == forked["fit"]
        kernel.run("import sys\ndef once():\n    return 'spawnsafe' in sys._getframe(1).f_code.co_filename")
        kernel.run("torch.cuda.is_initialized = once")
        assert printed(kernel, "fit()") == spawned(forked["fit"])


def test_a_moved_name_is_said_and_the_rest_works(tmp_path):
    with harness.kernel(tmp_path) as kernel:
        kernel.run("import lightning.fabric.connector as module\ndel module._Connector", SECONDS)
        assert "has no _Connector._check_strategy_and_fallback" in kernel.run(harness.ENABLE).stderr
        cell = "from multiprocessing import Pool\nprint(Pool(1).map(lambda x: x + 1, [1]))"
        assert kernel.run(cell, SECONDS).printed == "[2]\n"


def test_notebook_launcher(tmp_path):
    with harness.kernel(tmp_path, "fork") as kernel:
        kernel.run(ACCELERATE, SECONDS)
        expected = spawned(printed(kernel, "launch()"))
    with harness.kernel(tmp_path) as kernel:
        kernel.run(ACCELERATE, SECONDS)
        kernel.run(harness.ENABLE)
        assert printed(kernel, "launch()") == expected
        kernel.run("def fail(rank):\n    return 1 / (rank - 1)")
        error = kernel.attempt("launch(fail)", SECONDS).error
        assert "line 2, in fail" in error and 'File "<cell ' in error


def test_the_example_notebook(tmp_path):
    cells = json.loads((harness.ROOT / "notebooks/two_devices.ipynb").read_text("utf-8"))["cells"]
    with harness.kernel(tmp_path) as kernel:
        outputs = [printed(kernel, "".join(cell["source"])) for cell in cells if cell["cell_type"] == "code"]
    assert outputs[-1].endswith("[0.5, 0.5, 0.5, 0.5]")
