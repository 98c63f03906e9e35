"""The cells that a kernel has run."""

from __future__ import annotations

import linecache
import re
import sys
import traceback
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any

from jupyter_spawnsafe.checker.finding import KERNEL
from jupyter_spawnsafe.checker.live import internals
from jupyter_spawnsafe.documents.document import Cell, Document
from jupyter_spawnsafe.translate.result import Translation
from jupyter_spawnsafe.translate.translator import translate

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_OUR_LINE = re.compile(r"%?(spawncheck|spawnsafe\s+(status|export)|(re|un)?load_ext\s+jupyter_spawnsafe)\b.*|#.*|")
_CHECKS = re.compile(r"^\s*%?spawncheck\b|\bjupyter_spawnsafe\.check\(", re.M)
_ANSI = re.compile(r"\x1b\[[\d;]*m")
_SPAWN_FAILURE = re.compile(
    r"\b(Pickling|MaybeEncoding|Unsendable|Save)Error|BrokenProcessPool|ProcessExitedException"
    r"|[Cc]an(no|')t (pickle|get local|get attribute)|\b(be|or) pickled|through inheritance|Cowardly refusing"
    r"|DataLoader worker.*exited unexpectedly|compatible with an interactive env|_share_filename_"
)


@dataclass(frozen=True)
class Failure:
    error: str
    """The exception's name."""
    is_spawn_fault: bool
    """Whether it is about pickling or a worker that could not start."""
    line: int | None
    """The line, at the cell's top level, that raised."""


@dataclass(frozen=True)
class History:
    cells: tuple[Cell, ...] = ()
    """In the order of running, numbered by execution count, without those that only call our magics."""
    compiled: dict[str, int] = field(default_factory=dict)
    """By the text that IPython compiled for it, the last run of each cell."""
    failures: dict[int, Failure] = field(default_factory=dict)
    checks: tuple[int, ...] = ()
    """The cells that ran a check."""

    @classmethod
    def of(cls, shell: InteractiveShell | None) -> History:
        manager = shell and shell.history_manager
        if shell is None or not manager:
            return cls()
        cells, compiled, checks, count = [], {}, [], 0
        inputs = list(zip(manager.input_hist_raw[1:], manager.input_hist_parsed[1:], strict=False))
        unstored = max(shell.execution_count - len(inputs), 0)
        for position, (typed, parsed) in enumerate(inputs, 1):
            count = _count_of(typed, range(count + 1, position + unstored + 1), shell.user_ns)
            text = typed.replace("\r\n", "\n")
            compiled[parsed.strip()] = count
            if _CHECKS.search(text):
                checks.append(count)
            if not all(_OUR_LINE.fullmatch(line.strip()) for line in text.split("\n")):
                cells.append(Cell(count, "code", text, execution_count=count))
        history = cls(tuple(cells), compiled, {}, tuple(checks))
        history.failures.update(_failures(manager, history))
        return history

    def document(self, cells: tuple[Cell, ...] | None = None) -> Document:
        return Document(KERNEL, "history", self.cells if cells is None else cells, _working_folder())

    @cached_property
    def translation(self) -> Translation:
        return translate(self.document())

    def cell_compiled_as(self, filename: str) -> int | None:
        """File names differ by front end and version, so this goes by the text that is cached under the name."""
        text = cached_source(filename).strip()
        if not text or text in self.compiled:
            return self.compiled.get(text)
        # `%%capture` runs its body as a cell of its own.
        runs = (cell for cell in reversed(self.cells) if "%%capture" in cell.text)
        code = [line for line in text.split("\n") if "get_ipython()" not in line]
        return next((cell.number for cell in runs if code and all(line in cell.text for line in code)), None)


def running_shell() -> InteractiveShell | None:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def cached_source(filename: str) -> str:
    return "".join(linecache.getlines(filename))


def is_spawn_failure(error: BaseException) -> bool:
    try:
        said = f"{type(error).__name__}: {error}"
    except Exception:  # Its `__str__` raises.
        said = ""
    return bool(_SPAWN_FAILURE.search(said)) or any(map(internals.is_pickling, frames_of(error)))


def last_error() -> BaseException | None:
    return getattr(sys, "last_value", None)


def frames_of(error: BaseException | None) -> list[FrameType]:
    """Those of its traceback from the outside in, then those of the errors behind it."""
    frames: list[FrameType] = []
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        frames += [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        error = error.__cause__ or error.__context__
    return frames


def cell_of(error: BaseException | None, history: History) -> tuple[int, int] | None:
    """The cell that an error ended, and the line."""
    for frame, line in traceback.walk_tb(error.__traceback__ if error else None):
        if count := history.cell_compiled_as(frame.f_code.co_filename):
            typed = next((cell.text for cell in history.cells if cell.number == count), "")
            return count, line + _blank_lines_above(typed)
    return None


def _blank_lines_above(typed: str) -> int:
    """IPython drops them before it compiles a cell."""
    return typed[: len(typed) - len(typed.lstrip())].count("\n")


def _count_of(typed: str, candidates: range, namespace: dict[str, Any]) -> int:
    """IPython counts some cells that it does not store. It sets `_i7` for those that it does, until a `%reset`."""
    return next((count for count in candidates if namespace.get(f"_i{count}") == typed), candidates.start)


def _failures(manager: object, history: History) -> dict[int, Failure]:
    failures, texts = {}, {cell.number: cell.text for cell in history.cells}
    for count, stored in internals.stored_errors(manager).items():
        name, shown = str(stored.get("ename")), _ANSI.sub("", "\n".join(stored.get("traceback") or ()))
        at = re.search(r"\bIn ?\[\d+\], line (\d+)", shown)
        line = at and int(at[1]) + _blank_lines_above(texts.get(count, ""))
        failures[count] = Failure(name, bool(_SPAWN_FAILURE.search(f"{name}: {stored.get('evalue')}")), line)
    error = last_error()
    # The text of a cell leads to its last run, which is not known to be the one that failed.
    if error is not None and not failures and (ended := cell_of(error, history)):
        first_run = next((number for number, text in texts.items() if text == texts.get(ended[0])), None)
        failures[first_run or ended[0]] = Failure(type(error).__name__, is_spawn_failure(error), ended[1])
    return failures


def _working_folder() -> Path | None:
    try:
        return Path.cwd()
    except OSError:  # It was deleted.
        return None
