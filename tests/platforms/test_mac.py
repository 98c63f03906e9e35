"""Runs in the environment that `python tests/run.py platforms mac` makes."""

import pytest

from tests import harness

pytestmark = pytest.mark.core

HABITS = """
import multiprocessing, os, resource, tempfile, torch

def habits():
    return (
        torch.multiprocessing.get_sharing_strategy(),
        resource.getrlimit(resource.RLIMIT_NOFILE)[0],
        multiprocessing.get_start_method(),
        os.path.islink(tempfile.gettempdir()),
    )

for method in ("spawn", "fork"):
    with multiprocessing.get_context(method).Pool(1) as pool:
        print(*pool.apply(habits))
"""
MANY_TENSORS = """
import torch

class Rows(torch.utils.data.Dataset):
    def __init__(self):
        self.rows = [torch.full((3,), float(number)) for number in range(1000)]
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, index):
        return self.rows[index]

batches = list(torch.utils.data.DataLoader(Rows(), batch_size=2, num_workers=2, collate_fn=lambda rows: sum(rows)))
print(len(batches), int(sum(batches)[0]))
"""
MANY_POOLS = """
import multiprocessing, os, threading
from jupyter_spawnsafe.runtime.launch.preload import spares

def open_descriptors():
    spares.dismiss()  # How many wait at this moment depends on the clock.
    for thread in threading.enumerate():
        if thread.name == "spawnsafe-output":
            thread.join()
    return len(os.listdir("/dev/fd"))

def one_pool():
    with multiprocessing.Pool(1) as pool:
        pool.apply(lambda: table)
    pool.join()

table = bytes(2_000_000)
one_pool()
before = open_descriptors()
for _ in range(12):
    one_pool()
print(open_descriptors() - before < 6)
"""


def printed(cell, folder):
    return harness.run_cells([harness.ENABLE, cell], folder).splitlines()


def test_workers_have_the_habits_and_fork_is_there(tmp_path):
    assert printed(HABITS, tmp_path) == ["file_system 256 spawn True", "file_system 256 fork True"]


def test_more_tensors_than_descriptors_go_to_workers_and_back(tmp_path):
    assert printed(MANY_TENSORS, tmp_path) == ["500 499500"]


def test_pools_leave_no_descriptors_behind(tmp_path):
    assert printed(MANY_POOLS, tmp_path) == ["True"]
