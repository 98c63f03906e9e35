"""The rows of the comparison of packages, as a share of the rest of a DataLoader's start."""

from collections.abc import Iterator

from benchmarks.rows import Row
from benchmarks.workers import compare

LIMIT = 0.1
KERNELS = {"plain": "torch, pandas, transformers and tqdm", "lightning": "those and Lightning"}


def rows() -> Iterator[Row]:
    for kernel, packages in KERNELS.items():
        first, later, cpu = (compare("comparison", "ours", 3, kernel, way)["ours"] for way in ("first", "later", "cpu"))
        yield Row(
            f"Added to a DataLoader's start by comparing packages, with {packages}",
            f"at most {LIMIT:.0%}",
            f"{max(first, later):.0%}",
            max(first, later) <= LIMIT,
            f"first start {first:.1%}, later ones {later:.1%}; CPU time of the first start {cpu:.1%}",
        )
