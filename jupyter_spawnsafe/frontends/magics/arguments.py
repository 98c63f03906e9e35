"""The magics' options and their `--help`."""

from __future__ import annotations

import argparse
import ast
import math
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from IPython.core.error import UsageError

from jupyter_spawnsafe.options import STRATEGIES, ReducerOptions, split_words

VERIFY_SECONDS = 30.0
_STRING_SPACE_OR_CHARACTER = re.compile(r"""("{3}|'{3}|["'])(?:\\.|.)*?\1|\s+|.""", re.S)


class HelpShown(Exception):
    """`--help` was asked for, and printed."""


class MagicParser(argparse.ArgumentParser):
    """A parser that raises where argparse would exit, and that remembers what it was told, for completion."""

    def __init__(self, prog: str, **keywords: Any) -> None:
        self.options: dict[str, argparse.Action] = {}
        """By flag, such as `--watch`."""
        self.subcommands: dict[str, MagicParser] = {}
        super().__init__(prog, allow_abbrev=False, **keywords)

    def add_argument(self, *names: Any, **keywords: Any) -> argparse.Action:
        action = super().add_argument(*names, **keywords)
        self.options |= {flag: action for flag in action.option_strings if flag.startswith("--")}
        return action

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage().rstrip()}")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise HelpShown


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


def spawncheck_parser() -> MagicParser:
    parser = MagicParser("%spawncheck", description="Name all that would fail in spawned workers.")
    parser.add_argument(
        "expressions", nargs="*", metavar="EXPR", help="default: the cells run so far, and live objects"
    )
    parser.add_argument("--format", choices=["text", "json"], help="default: HTML in a notebook, text in a terminal")
    parser.add_argument("--verify", action="store_true", help="also rebuild the objects in a new interpreter")
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=VERIFY_SECONDS,
        metavar="SECONDS",
        help="for --verify (default: %(default)g)",
    )
    parser.add_argument("--watch", choices=["on", "off"], help="report each time that workers start")
    return parser


def spawnsafe_parser() -> MagicParser:
    parser = MagicParser("%spawnsafe", description="Make this notebook work with spawned workers.")
    actions = parser.add_subparsers(dest="action", prog="%spawnsafe")
    parser.subcommands = actions.choices
    on = actions.add_parser("on", help="send the notebook's code and globals to spawned workers")
    ReducerOptions.add_arguments(on)
    actions.add_parser("off", help="put back what `on` changed")
    actions.add_parser("status", help="say what is on, and what was last sent")
    export = actions.add_parser("export", help="write the cells run so far as a script")
    export.add_argument("path", metavar="PATH")
    export.add_argument("--strategy", choices=STRATEGIES, help="default: auto")
    export.add_argument("--force", action="store_true", help="replace a file that differs")
    return parser


def parse_spawncheck(line: str) -> argparse.Namespace:
    options = spawncheck_parser().parse_intermixed_args(list(_python_words(line)))
    options.expressions = list(_expressions([word.strip() for word in options.expressions]))
    return options


def parse_spawnsafe(line: str) -> argparse.Namespace:
    return spawnsafe_parser().parse_args(split_words(line))


def _python_words(line: str) -> Iterator[str]:
    """Split at the spaces that stand outside brackets and strings, up to a comment."""
    word = ""
    depth = 0
    for match in _STRING_SPACE_OR_CHARACTER.finditer(line):
        piece = match[0]
        if piece == "#":
            break
        if piece in ("(", "[", "{"):
            depth += 1
        elif piece in (")", "]", "}"):
            depth -= 1
        if not piece.isspace() or depth > 0:
            word += piece
        elif word:
            yield word
            word = ""
    if word:
        yield word


def _expressions(words: list[str]) -> Iterator[str]:
    """Join words into expressions: `a + b c` is two, and so is `a, b`."""
    while words:
        length, node = _longest_expression(words)
        text = " ".join(words[:length])
        words = words[length:]
        if isinstance(node, ast.Tuple) and not text.startswith("("):
            for element in node.elts:
                yield ast.get_source_segment(text, element) or ""
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and _parsed(node.value):
            yield node.value  # Quoted, as for a shell.
        else:
            yield text


def _longest_expression(words: list[str]) -> tuple[int, ast.expr]:
    """How many of the first words make one expression, and its tree."""
    for length in range(len(words), 0, -1):
        node = _parsed(" ".join(words[:length]))
        if node is not None:
            return length, node
    raise UsageError(f"`{' '.join(words)}` is not a Python expression")


def _parsed(text: str) -> ast.expr | None:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
