"""`display` and `%%capture`."""

from __future__ import annotations

import contextlib
import io
import sys
import types
from collections.abc import Iterator
from typing import Any


def pretty_text(value: Any, column: int = 0, margin: int = 0, after: int = 0) -> str:
    """The text that a notebook shows: a container that does not fit its line gets a line for each item."""
    kind: Any = type(value)
    brackets: str | None = {list: "[]", tuple: "()", set: "{}", dict: "{}"}.get(kind)
    if kind is type:
        return f"{value.__module__}.{value.__qualname__}".removeprefix("builtins.")
    if not brackets or not value or margin > 10:
        return repr(value)
    if kind is set:
        with contextlib.suppress(TypeError):
            value = sorted(value)
    items = [(f"{key!r}: ", item) for key, item in value.items()] if kind is dict else [("", item) for item in value]
    end = ",)" if kind is tuple and len(items) == 1 else brackets[1]
    flat = brackets[0] + ", ".join(key + pretty_text(item, -sys.maxsize, margin + 1) for key, item in items) + end
    if column < 0 or (column + len(flat) + after <= 79 and "\n" not in flat):
        return flat
    lines = []
    for number, (key, item) in enumerate(items, 1):
        start = (column if number == 1 else margin) + 1 + len(key)
        lines.append(key + pretty_text(item, start, margin + 1, after + len(end) if number == len(items) else 1))
    return brackets[0] + (",\n" + " " * (margin + 1)).join(lines) + end


def display(*values: Any, display_id: object = None, **options: object) -> Any:
    """Print what a notebook shows as text. The text of a table or a picture goes to standard error."""
    for value in values:
        forms = (getattr(type(value), f"_repr_{form}_", None) for form in ("html", "png", "svg", "markdown", "latex"))
        is_rich = hasattr(type(value), "savefig") or [form for form in forms if form and form(value) is not None]
        if hasattr(sys.stdout, "displayed"):
            sys.stdout.displayed.append(types.SimpleNamespace(data={"text/plain": pretty_text(value)}))
        else:
            print(pretty_text(value), file=sys.stderr if is_rich else sys.stdout)
    return types.SimpleNamespace(display=display, update=do_nothing) if display_id else None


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
        sys.stdout.write(self.stdout + "".join(output.data["text/plain"] + "\n" for output in self.outputs))
        sys.stderr.write(self.stderr)

    show = __call__


@contextlib.contextmanager
def capture_output(stdout: bool = True, stderr: bool = True, displays: bool = True) -> Iterator[CapturedOutput]:
    """Do what %%capture does."""
    captured, out, err = CapturedOutput(), io.StringIO(), io.StringIO()
    if displays:
        out.displayed = captured.outputs  # type: ignore[attr-defined]
    usual = sys.stdout, sys.stderr
    sys.stdout, sys.stderr = out if stdout else sys.stdout, err if stderr else sys.stderr
    try:
        yield captured
    finally:
        sys.stdout, sys.stderr = usual
        captured.stdout, captured.stderr = out.getvalue(), err.getvalue()
