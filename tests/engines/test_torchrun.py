"""An exported training script under torchrun: two ranks on loopback, each with two spawned DataLoader workers."""

import json
import socket
import sys

import pytest

from tests import harness

CELLS = [
    """import json, multiprocessing, os
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler, get_worker_info""",
    """dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
inputs = torch.randn(64, 3) * 5
scale = float(inputs.std())""",
    """class Line(Dataset):
    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 64

    def __getitem__(self, index):
        x = self.transform(inputs[index])
        return x, x.sum()[None], f"rank {rank} worker {get_worker_info().id} of {os.getppid()}"

data = Line(lambda x: x / scale)
loader = DataLoader(data, batch_size=8, sampler=DistributedSampler(data), num_workers=2, persistent_workers=True)""",
    """model = nn.parallel.DistributedDataParallel(nn.Linear(3, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
workers = set()
for epoch in range(5):
    loader.sampler.set_epoch(epoch)
    for x, y, names in loader:
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()
        workers.update(name.removesuffix(f" of {os.getpid()}") for name in names)""",
    """with open(f"{multiprocessing.get_start_method()}-{rank}.json", "w") as file:
    json.dump({"weights": model.module.weight[0].tolist(), "workers": sorted(workers)}, file)
dist.barrier()
dist.destroy_process_group()""",
]


def torchrun(script, method):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    env = harness.machine(method) | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    harness.run([sys.executable, "-m", "torch.distributed.run", *options, script.name], script.parent, env).ok()
    return [json.loads((script.parent / f"{method}-{rank}.json").read_text()) for rank in range(2)]


@pytest.fixture(scope="module")
def under_fork(tmp_path_factory):
    if "fork" not in harness.METHODS:
        pytest.skip("needs fork")
    script = tmp_path_factory.mktemp("flat") / "flat.py"
    script.write_text("\n".join(CELLS))
    return torchrun(script, "fork")


@pytest.mark.parametrize("strategy", ["hoist", "cloudpickle"])
def test_both_ranks_learn_what_they_learn_under_fork(tmp_path, under_fork, strategy):
    harness.write_notebook(tmp_path / "train.ipynb", CELLS)
    harness.spawnsafe("export", "train.ipynb", "--strategy", strategy, folder=tmp_path).ok()
    ranks = torchrun(tmp_path / "train.py", "spawn")
    assert ranks == under_fork
    for number, rank in enumerate(ranks):
        assert rank["workers"] == [f"rank {number} worker 0", f"rank {number} worker 1"]
        assert rank["weights"] == pytest.approx([1, 1, 1], abs=0.02)
