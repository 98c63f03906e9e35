"""What one run produced, sorted by cell."""

from __future__ import annotations

import ast
import contextlib
import json
import os
import re
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import pairwise
from pathlib import Path
from typing import Any

from jupyter_spawnsafe.runner.compare.volatile import Volatile, screen_lines, without_warnings
from jupyter_spawnsafe.runner.leaves import Leaf, Leaves, Store, flatten
from jupyter_spawnsafe.runner.observe import probe
from jupyter_spawnsafe.runner.steps import Step

_STDERR_LINES = 25
_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\]")
# They tell of the kernel, of the start method, or of a cache that the first run fills.
_MACHINERY_LOGGERS = re.compile(r"(py\.warnings|multiprocess(ing)?|IPKernelApp|traitlets|tornado|asyncio|matplotlib)\b")
# What such a cell printed on the machine that saved it says nothing about this one.
_MACHINE_BOUND = re.compile(r"^\s*(!|%?(pip|conda|cd)\s|%%(bash|sh|shell)\b)|drive\.mount\(|files\.upload\(", re.M)
_NUMPY_NUMBER = re.compile(r"\bnp\.(?:float|u?int)\d+\(([^()]*)\)")


class Channel(Enum):
    PRINTED = "printed lines"
    WORKERS_PRINTED = "lines that workers printed"
    STDERR = "lines on standard error"
    LOGGED = "log records"
    WORKERS_LOGGED = "log records of workers"
    LIBRARIES_LOGGED = "log records of libraries"


@dataclass
class Results:
    """Each table is keyed by the label of a cell, in the order in which they ran."""

    lines: dict[Channel, dict[str, list[str]]] = field(default_factory=lambda: {channel: {} for channel in Channel})
    values: dict[str, Leaves] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """By name, as `FileWatch.changes` gives them."""
    log_lines: dict[str, str] = field(default_factory=dict)
    """For each line that a log handler wrote, the record's message."""
    failure: str = ""
    """Why it did not reach its end, as the rest of a sentence."""
    last_cell: str = ""
    complaints: list[str] = field(default_factory=list)
    """The end of standard error."""

    def all_lines(self, channel: Channel) -> list[str]:
        return [line for lines in self.lines[channel].values() for line in lines]


def read_journal(folder: Path, volatile: Volatile, at_home: Callable[[str], str]) -> Results:
    """`at_home` puts the real paths in place of those of the scratch copy."""
    results = Results()
    starts: list[tuple[str, list[int]]] = []
    seen_records = set()
    for event in _events(folder):
        if event["event"] == "cell":
            results.last_cell = event["label"]
            starts.append((event["label"], event["sizes"]))
        elif not starts:
            continue
        elif event["event"] == "value":
            results.values[results.last_cell] = {path: Leaf(*leaf) for path, leaf in event["leaves"].items()}
        elif event["event"] == "error":
            results.errors[results.last_cell] = event["name"]
        else:
            first, *rest = screen_lines(at_home(event["text"])) or [""]
            results.log_lines |= {first: at_home(event["message"])} | dict.fromkeys(rest, "")
            if tuple(event["record"]) not in seen_records:  # Each of its handlers reports it.
                seen_records.add(tuple(event["record"]))
                _add_record(results, event, volatile, at_home)

    channels = (Channel.PRINTED, Channel.STDERR, Channel.WORKERS_PRINTED, Channel.STDERR)
    for index, (name, channel) in enumerate(zip(probe.STREAMS, channels, strict=True)):
        data = (folder / name).read_bytes()
        offsets = [*(sizes[index] for _, sizes in starts), len(data)]
        texts = [at_home(data[start:end].decode(errors="replace")) for start, end in pairwise(offsets)]
        for (label, _), lines in zip(starts, _whole_lines(texts), strict=True):
            lines = without_warnings(lines) if channel is Channel.STDERR else lines
            printed = (line for line in lines if line not in results.log_lines)
            results.lines[channel].setdefault(label, []).extend(volatile.steady(printed))
    for name in ("workers.stderr", "stderr"):
        text = at_home((folder / name).read_bytes().decode(errors="replace"))
        results.complaints += screen_lines(text)[-_STDERR_LINES:]
    return results


def _events(folder: Path) -> Iterator[dict[str, Any]]:
    for line in (folder / probe.EVENTS).read_bytes().splitlines():
        with contextlib.suppress(ValueError):  # Its process was ended as it wrote.
            yield json.loads(line)


def _add_record(results: Results, event: dict[str, Any], volatile: Volatile, at_home: Callable[[str], str]) -> None:
    file, logger = str(event["file"]), str(event["logger"])
    is_standard = file.startswith(sysconfig.get_path("stdlib") + os.sep)
    channel = Channel.WORKERS_LOGGED if event["in_worker"] else Channel.LOGGED
    if is_standard or _INSTALLED.search(file):
        channel = Channel.LIBRARIES_LOGGED
        if event["level"] == "DEBUG" or _MACHINERY_LOGGERS.match(logger):
            return
    lines = screen_lines(at_home(f"{event['level']} {logger}: {event['message']}"))
    results.lines[channel].setdefault(results.last_cell, []).extend(volatile.steady(lines))


def _whole_lines(texts: list[str]) -> list[list[str]]:
    """Split what each cell printed into lines. A line that is left open belongs to the cell that ends it."""
    cells = []
    open_line = ""
    for text in texts:
        whole, end, open_line = (open_line + text).rpartition("\n")
        cells.append(screen_lines(whole + end))
    if open_line:
        last_to_print = max(index for index, text in enumerate(texts) if text)
        cells[last_to_print] += screen_lines(open_line)
    return cells


def read_saved(program: Sequence[Step], root: Path, volatile: Volatile, store: Store) -> Results:
    """What a notebook saved, of the cells that say something about this machine. `root` stands for /content."""
    results = Results()
    cells = {step.label: step.cell for step in program if step.cell}
    texts = [re.sub(r"/content\b", lambda _: str(root), cell.printed or "") for cell in cells.values()]
    for (label, cell), lines in zip(cells.items(), _whole_lines(texts), strict=True):
        if cell.printed is None or _MACHINE_BOUND.search(cell.text):
            continue
        results.lines[Channel.PRINTED][label] = volatile.steady(lines)
        # Only plain data can be read back from its text.
        with contextlib.suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            shown = _NUMPY_NUMBER.sub(r"\1", cell.shown or "")
            if "..." not in shown:
                results.values[label] = flatten(ast.literal_eval(shown), store)
    return results
