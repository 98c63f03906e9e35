"""The rows of `check` on a project, which is generated: packages of datasets, models and helpers, with entry points."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.rows import Row, interleave

LINES_PER_SECOND = 2000
SMALL, LARGE = 6, 60
LAYERS = 12

DATA = """\
import numpy as np
from torch.utils.data import DataLoader, Dataset

from common.helpers import clip


class Rows(Dataset):
    def __init__(self, path, transform):
        self.rows = np.load(path + ".npy")
        self.transform = transform

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.transform(clip(self.rows[index]))


def make_loader(options):
    rows = Rows(options.path, lambda row: row * options.scale)
    return DataLoader(rows, batch_size=8, num_workers=2)
"""
LAYER = """

class Block{n}(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.inner = {inner}

    def forward(self, x):
        for layer in self.layers:
            x = x + torch.relu(layer(x))
        return self.inner(x)
"""
TRAIN = """\
import argparse

import torch

from {package}.data import make_loader
from {package}.model import Block{last}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--path")
    parser.add_argument("--scale", type=float, default=2)
    options = parser.parse_args()
    model = Block{last}(16)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for epoch in range(10):
        for batch in make_loader(options):
            model(batch).sum().backward()
            optimizer.step()


if __name__ == "__main__":
    main()
"""


def write_project(root: Path, packages: int) -> int:
    """Returns its number of lines."""
    blocks = (LAYER.format(n=n, inner=f"Block{n - 1}(width)" if n else "nn.Identity()") for n in range(LAYERS))
    model = "import torch\nfrom torch import nn\n" + "".join(blocks)
    files = {"common/__init__.py": "", "common/helpers.py": "def clip(row):\n    return row.clip(0, 1)\n"}
    for package in (f"task{n}" for n in range(packages)):
        files |= {f"{package}/__init__.py": "", f"{package}/data.py": DATA, f"{package}/model.py": model}
        files[f"tools/train_{package}.py"] = TRAIN.format(package=package, last=LAYERS - 1)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")
    return sum(text.count("\n") for text in files.values())


def cpu_seconds(root: Path, *command: str) -> tuple[float, str]:
    before = sum(os.times()[2:4])
    printed = subprocess.run([sys.executable, "-m", *command, "."], cwd=root, capture_output=True, text=True).stdout
    return sum(os.times()[2:4]) - before, printed


def check(root: Path, culprits: int) -> float:
    seconds, printed = cpu_seconds(root, "jupyter_spawnsafe", "check", "--jobs", "1", "--format", "json")
    # An analysis that gave up would be fast for the wrong reason.
    assert [finding["rule"] for finding in json.loads(printed)["findings"]] == ["unpicklable-lambda"] * culprits
    return seconds


def rows() -> Iterator[Row]:
    if sys.platform == "win32":  # It does not report the CPU time of children.
        return
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small"), Path(folder, "large")
        few, many = write_project(small, SMALL), write_project(large, LARGE)
        rivals = {
            "small": partial(check, small, SMALL),
            "large": partial(check, large, LARGE),
            "text": lambda: cpu_seconds(large, "jupyter_spawnsafe", "check", "--jobs", "1")[0],
            "pyflakes": lambda: cpu_seconds(large, "pyflakes")[0],
        }
        seconds = interleave(rivals, rounds=3)
    cost = seconds["text"] / many * LINES_PER_SECOND
    yield Row(
        f"`check` on a generated project of {many:,} lines, CPU",
        f"at most 1 s for each {LINES_PER_SECOND:,} lines",
        f"{cost:.2f} s",
        cost <= 1,
        f"ours {seconds['text']:.1f} s; as JSON, which does not try `fix`, {seconds['large']:.1f} s; "
        f"pyflakes {seconds['pyflakes']:.1f} s",
    )
    growth = seconds["large"] / many / (seconds["small"] / few)
    figures = f"{seconds['small']:.1f} and {seconds['large']:.1f} s"
    yield Row(
        "The same beside a tenth of it", "linear, within 20%", f"cost of a line {growth:.2f}x", growth <= 1.2, figures
    )
