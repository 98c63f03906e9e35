"""The rows of the comparison of packages, as a share of the rest of a DataLoader's start."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.rows import Row

LIMIT = 0.1
ROUNDS = {"first": 7, "later": 3, "cpu": 3}
KERNELS = {"plain": "torch, pandas, transformers and tqdm", "lightning": "those and Lightning"}


def measure(kernel: str, way: str) -> float:
    command = [sys.executable, str(Path(__file__).with_name("training_notebook.py")), kernel, way]
    return float(subprocess.run(command, capture_output=True, check=True, text=True).stdout.split()[-1])


def rows() -> Iterator[Row]:
    for kernel, packages in KERNELS.items():
        first, later, cpu = (median(measure(kernel, way) for _ in range(rounds)) for way, rounds in ROUNDS.items())
        yield Row(
            f"Added to a DataLoader's start by comparing packages, with {packages}",
            f"at most {LIMIT:.0%}",
            f"{max(first, later):.1%}",
            max(first, later) <= LIMIT,
            f"first start {first:.1%}, later ones {later:.1%}; CPU time of the first start {cpu:.1%}",
        )
