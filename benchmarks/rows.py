"""What a benchmark module gives to `run.py`: a function `rows()` that yields one `Row` for each line of the table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Row:
    work: str
    target: str
    result: str  # the ratio that the target speaks of, such as "1.04x"
    met: bool
    figures: str  # ours beside the rivals', such as "ours 1.2 s, fork 1.1 s"


def interleave(rivals: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Measure each rival once a round, so that a slow minute hits all alike, and return the medians."""
    samples: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, measure in rivals.items():
            samples[name].append(measure())
    return {name: median(values) for name, values in samples.items()}
