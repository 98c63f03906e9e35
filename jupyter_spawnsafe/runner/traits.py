"""What the text of the user's code says about which of its results can be expected to repeat."""

from __future__ import annotations

import contextlib
import itertools
import re
from dataclasses import dataclass
from pathlib import Path

_MOST_FILES = 500
_READS_A_CLOCK = re.compile(
    r"\b(time|perf_counter|monotonic|process_time|default_timer|now|timeit)(_ns)?\(|%time|tqdm|verbose|\.(fit|train)\("
)
_TAKES_WHAT_COMES_FIRST = re.compile(
    r"unordered|as_completed|FIRST_COMPLETED|Queue\(|callback|Thread|Manager\(|\.wait\("
)
_APPENDS = re.compile(r"""["']a[bt+]?["']\)|mode=["']a|, ["']a[bt+]?["'],|FileHandler|filename=""")
_USES_STDERR = re.compile(r"stderr|loguru|structlog")
_ASKS_FOR_A_KERNEL = re.compile(r"get_ipython|ipykernel|__IPYTHON__|__file__|JPY_|\bps1\b|sys\.modules")
_IMPORT_LINE = re.compile(r"^[ \t]*(?:from|import)[ \t].*", re.M)


@dataclass(frozen=True)
class Traits:
    reads_a_clock: bool
    takes_what_comes_first: bool
    """The order of its results is that in which workers or threads happen to finish."""
    appends: bool
    """Several processes may add lines to one file."""
    uses_stderr: bool
    """Otherwise standard error holds only the notices of libraries."""
    asks_for_a_kernel: bool
    """It may do something else in a script, by its own choice."""


def traits_of(typed: str, translated: str, folder: Path) -> Traits:
    """`folder` holds the modules that the code may import."""
    modules = _imported_sources(translated, folder)
    code = f"{typed}\n{modules}"
    return Traits(
        reads_a_clock=bool(_READS_A_CLOCK.search(code)),
        takes_what_comes_first=bool(_TAKES_WHAT_COMES_FIRST.search(code)),
        appends=bool(_APPENDS.search(code)),
        uses_stderr=bool(_USES_STDERR.search(code)),
        asks_for_a_kernel=bool(_ASKS_FOR_A_KERNEL.search(f"{translated}\n{modules.replace('__file__', '')}")),
    )


def _imported_sources(code: str, folder: Path) -> str:
    """The text of each module or package in the folder that an import names, and of those that they name."""
    texts = [code]
    seen: set[str] = set()
    for text in texts:
        names = set(re.findall(r"\w+", " ".join(_IMPORT_LINE.findall(text)))) - seen
        seen |= names
        for top, name in itertools.product((folder, folder / "src"), sorted(names)):
            files = itertools.chain([top / f"{name}.py"], (top / name).glob("**/*.py"))
            for file in itertools.islice(files, max(0, _MOST_FILES - len(texts))):
                with contextlib.suppress(OSError):
                    texts += [file.read_text("utf-8", "replace")] if file.is_file() else []
    return "\n".join(texts[1:])
