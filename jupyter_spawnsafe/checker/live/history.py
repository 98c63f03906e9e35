"""The cells that a kernel has run."""

from __future__ import annotations

import linecache
import re
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any

from jupyter_spawnsafe.checker.finding import KERNEL
from jupyter_spawnsafe.checker.live import internals
from jupyter_spawnsafe.documents.document import Cell, Document
from jupyter_spawnsafe.libraries import SPAWN_ERRORS
from jupyter_spawnsafe.objects.private import stored_errors
from jupyter_spawnsafe.translate.result import Translation
from jupyter_spawnsafe.translate.translator import translate

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_OUR_LINE = re.compile(r"%?(spawncheck|spawnsafe\s+(status|export)|(re|un)?load_ext\s+jupyter_spawnsafe)\b.*|#.*|")
_CHECKS = re.compile(r"^\s*%?spawncheck\b|\bjupyter_spawnsafe\.check\(", re.M)
_ANSI = re.compile(r"\x1b\[[\d;]*m")
# Python and the libraries raise plain TypeErrors and RuntimeErrors for these, and IPython keeps only an error's text.
_SPAWN_FAILURE = re.compile(
    r"\b(Pickling|MaybeEncoding|Unsendable|Save)Error|BrokenProcessPool"
    r"|[Cc]an(no|')t (pickle|get local|get attribute)|\b(be|or) pickled|through inheritance|" + "|".join(SPAWN_ERRORS)
)


@dataclass(frozen=True)
class CellFailure:
    """The error that ended a cell."""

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
    failures: dict[int, CellFailure] = field(default_factory=dict)
    checks: tuple[int, ...] = ()
    """The cells that ran a check."""

    @classmethod
    def of(cls, shell: InteractiveShell | None) -> History:
        """Read a shell's history. Without a shell, it is empty."""
        if shell is None or not shell.history_manager:
            return cls()
        cells, compiled, checks = [], {}, []
        for count, typed, parsed in _inputs(shell.history_manager, shell):
            text = typed.replace("\r\n", "\n")
            compiled[parsed.strip()] = count
            if _CHECKS.search(text):
                checks.append(count)
            if not all(_OUR_LINE.fullmatch(line.strip()) for line in text.split("\n")):
                cells.append(Cell(count, "code", text, execution_count=count))
        history = cls(tuple(cells), compiled, checks=tuple(checks))
        failures = _stored_failures(shell.history_manager, history) or _last_failure(history)
        return replace(history, failures=failures)

    def document(self, cells: tuple[Cell, ...] | None = None) -> Document:
        """These cells, or else all of them, as a document."""
        if cells is None:
            cells = self.cells
        return Document(KERNEL, "history", cells, _working_folder())

    @cached_property
    def translation(self) -> Translation:
        return translate(self.document())

    def cell_compiled_as(self, filename: str) -> int | None:
        """The number of the cell that IPython compiled under a file name.

        Those names differ by front end and version, so this goes by the text that is cached under the name.
        """
        text = cached_source(filename).strip()
        if not text or text in self.compiled:
            return self.compiled.get(text)
        # `%%capture` runs its body as a cell of its own.
        code = [line for line in text.split("\n") if "get_ipython()" not in line]
        for cell in reversed(self.cells):
            if code and "%%capture" in cell.text and all(line in cell.text for line in code):
                return cell.number
        return None

    def text_of(self, number: int) -> str:
        """A cell as it was typed. Empty if it only called our magics."""
        return next((cell.text for cell in self.cells if cell.number == number), "")


def running_shell() -> InteractiveShell | None:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def cached_source(filename: str) -> str:
    return "".join(linecache.getlines(filename))


def is_spawn_failure(error: BaseException) -> bool:
    """Whether an error is about pickling, or about a worker that could not start."""
    try:
        said = f"{type(error).__name__}: {error}"
    except Exception:  # Its `__str__` raises.
        said = ""
    return bool(_SPAWN_FAILURE.search(said)) or any(map(internals.is_pickling, frames_of(error)))


def last_error() -> BaseException | None:
    return getattr(sys, "last_value", None)


def frames_of(error: BaseException | None) -> list[FrameType]:
    """The frames of an error's traceback from the outside in, then those of the errors behind it."""
    frames: list[FrameType] = []
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        frames += [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        error = error.__cause__ or error.__context__
    return frames


def cell_of(error: BaseException, history: History) -> tuple[int, int] | None:
    """The cell that an error ended, and the line."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        count = history.cell_compiled_as(frame.f_code.co_filename)
        if count:
            return count, _typed_line(line, history.text_of(count))
    return None


def _typed_line(compiled_line: int, typed: str) -> int:
    """A line's number in the cell as typed. IPython drops leading blank lines before it compiles a cell."""
    leading_space = typed[: len(typed) - len(typed.lstrip())]
    return compiled_line + leading_space.count("\n")


def _inputs(manager: Any, shell: InteractiveShell) -> Iterator[tuple[int, str, str]]:
    """Each stored cell's execution count, its text as typed, and its text as compiled."""
    inputs = list(zip(manager.input_hist_raw[1:], manager.input_hist_parsed[1:], strict=False))
    # IPython counts some cells that it does not store. It sets `_i7` for those that it does, until a `%reset`.
    unstored = max(shell.execution_count - len(inputs), 0)
    count = 0
    for position, (typed, parsed) in enumerate(inputs, 1):
        candidates = range(count + 1, position + unstored + 1)
        matching = (number for number in candidates if shell.user_ns.get(f"_i{number}") == typed)
        count = next(matching, count + 1)
        yield count, typed, parsed


def _stored_failures(manager: object, history: History) -> dict[int, CellFailure]:
    """The failures that IPython 9 remembers. It keeps them as text, so the line is read from the traceback."""
    failures = {}
    for count, stored in stored_errors(manager).items():
        name = str(stored.get("ename"))
        is_spawn_fault = bool(_SPAWN_FAILURE.search(f"{name}: {stored.get('evalue')}"))
        shown = _ANSI.sub("", "\n".join(stored.get("traceback") or ()))
        position = re.search(r"\bIn ?\[\d+\], line (\d+)", shown)
        line = _typed_line(int(position[1]), history.text_of(count)) if position else None
        failures[count] = CellFailure(name, is_spawn_fault, line)
    return failures


def _last_failure(history: History) -> dict[int, CellFailure]:
    """The one failure that older versions of IPython remember."""
    error = last_error()
    if error is None:
        return {}
    ended = cell_of(error, history)
    if ended is None:
        return {}
    last_run, line = ended
    # The text of a cell leads to its last run, which is not known to be the one that failed.
    text = history.text_of(last_run)
    first_run = next((cell.number for cell in history.cells if cell.text == text), None)
    return {first_run or last_run: CellFailure(type(error).__name__, is_spawn_failure(error), line)}


def _working_folder() -> Path | None:
    try:
        return Path.cwd()
    except OSError:  # It was deleted.
        return None
