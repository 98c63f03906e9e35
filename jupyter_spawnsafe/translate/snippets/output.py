"""`display`, `%%capture` and the last values of cells."""

from __future__ import annotations

import contextlib
import io
import re
import sys
import types
from collections.abc import Iterator
from typing import Any


def show_value(value: object) -> None:
    """Show a cell's last value, unless it is a part of a figure or has only an address."""
    text = repr(value)
    if value is not None and not re.match(r"(array)?\W*<(Axes|Figure|matplotlib)|<.* at 0x\w+>$", text):
        sys.stdout.flush()
        print(text, file=sys.stderr)


def pretty_text(value: Any, column: int = 0, depth: int = 0, after: int = 0) -> str:
    """The text that a notebook shows: a container that does not fit its line gets a line for each item.

    The text starts at `column`, and `after` more characters follow it. With a negative column it stays on one line.
    """
    kind: Any = type(value)
    if kind is type:
        return f"{value.__module__}.{value.__qualname__}".removeprefix("builtins.")
    if kind not in (list, tuple, set, dict) or not value or depth > 10:
        return repr(value)
    opening, closing = {list: ("[", "]"), tuple: ("(", ")")}.get(kind, ("{", "}"))
    if kind is tuple and len(value) == 1:
        closing = ",)"
    if kind is set:
        with contextlib.suppress(TypeError):
            value = sorted(value)
    items = [("", item) for item in value]
    if kind is dict:
        items = [(f"{key!r}: ", item) for key, item in value.items()]

    parts = [key + pretty_text(item, -sys.maxsize, depth + 1) for key, item in items]
    one_line = opening + ", ".join(parts) + closing
    fits = column + len(one_line) + after <= 79 and "\n" not in one_line
    if fits or column < 0:
        return one_line
    lines: list[str] = []
    for key, item in items:
        is_last = len(lines) == len(items) - 1
        following = after + len(closing) if is_last else len(",")
        lines.append(key + pretty_text(item, column + 1 + len(key), depth + 1, following))
        column = depth
    separator = ",\n" + " " * (depth + 1)
    return opening + separator.join(lines) + closing


def is_rich(value: object) -> bool:
    """Whether a notebook shows it as a table, a formula or a picture."""
    for form in ("html", "png", "svg", "markdown", "latex"):
        method = getattr(type(value), f"_repr_{form}_", None)
        if method and method(value) is not None:
            return True
    return hasattr(type(value), "savefig")


def display(*values: Any, display_id: object = None, **options: object) -> Any:
    """Print what a notebook shows as text. The text of a table or a picture goes to standard error."""
    for value in values:
        text = pretty_text(value)
        if hasattr(sys.stdout, "displayed"):  # Inside %%capture.
            sys.stdout.displayed.append(types.SimpleNamespace(data={"text/plain": text}))
        else:
            print(text, file=sys.stderr if is_rich(value) else sys.stdout)
    if display_id:
        return types.SimpleNamespace(display=display, update=do_nothing)
    return None


class RichOutput:
    """Stands for HTML, a picture or a sound, which only a notebook can show."""

    def __init__(self, data: object = None, *args: object, **options: object) -> None:
        self.data = data

    def __repr__(self) -> str:
        return self.data if isinstance(self.data, str) and len(self.data) < 2000 else "<output for a notebook>"

    def _repr_html_(self) -> str:
        return repr(self)


def do_nothing(*args: object, **options: object) -> None:
    """Stands for a call that only makes sense in a notebook."""


class CapturedOutput:
    def __init__(self) -> None:
        self.stdout = self.stderr = ""
        self.outputs: list[Any] = []

    def __str__(self) -> str:
        return self.stdout

    def __call__(self) -> None:
        sys.stdout.write(self.stdout)
        for output in self.outputs:
            print(output.data["text/plain"])
        sys.stderr.write(self.stderr)

    show = __call__


@contextlib.contextmanager
def capture_output(stdout: bool = True, stderr: bool = True, displays: bool = True) -> Iterator[CapturedOutput]:
    """Do what %%capture does."""
    captured = CapturedOutput()
    out, err = io.StringIO(), io.StringIO()
    if displays:
        out.displayed = captured.outputs  # type: ignore[attr-defined]
    usual = sys.stdout, sys.stderr
    if stdout:
        sys.stdout = out
    if stderr:
        sys.stderr = err
    try:
        yield captured
    finally:
        sys.stdout, sys.stderr = usual
        captured.stdout, captured.stderr = out.getvalue(), err.getvalue()
