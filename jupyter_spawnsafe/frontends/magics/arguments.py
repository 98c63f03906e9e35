"""The magics' options, their `--help`, and their completion."""

from __future__ import annotations

import argparse
import ast
import math
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from IPython.core.error import TryNext, UsageError

VERIFY_SECONDS = 30.0
_PIECE = re.compile(r"""("{3}|'{3}|["'])(?:\\.|.)*?\1|\s+|.""", re.S)
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")


class HelpShown(Exception):
    """`--help` was asked for, and printed."""


class _Parser(argparse.ArgumentParser):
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


def _names(text: str) -> list[str]:
    names = [name for name in text.split(",") if name]
    if wrong := [name for name in names if not name.isidentifier()]:
        raise argparse.ArgumentTypeError(f"{wrong[0]!r} is not the name of a global")
    return names


def spawncheck_parser() -> argparse.ArgumentParser:
    parser = _Parser("%spawncheck", description="Name all that would fail in spawned workers.", allow_abbrev=False)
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


def spawnsafe_parser() -> argparse.ArgumentParser:
    parser = _Parser("%spawnsafe", description="Make this notebook work with spawned workers.", allow_abbrev=False)
    actions = parser.add_subparsers(dest="action", prog="%spawnsafe")
    on = actions.add_parser("on", help="send the notebook's code and globals to spawned workers", allow_abbrev=False)
    on.add_argument(
        "--saves", action="store_true", help="let torch.save and pickle write lambdas, for this Python only"
    )
    on.add_argument("--preload", action="store_true", help="keep interpreters ready, so that workers start sooner")
    on.add_argument(
        "--exclude", nargs="+", action="extend", type=_names, default=[], metavar="NAME", help="globals to keep at home"
    )
    actions.add_parser("off", help="put back what `on` changed")
    actions.add_parser("status", help="say what is on, and what was last sent")
    export = actions.add_parser("export", help="write the cells run so far as a script", allow_abbrev=False)
    export.add_argument("path", metavar="PATH")
    export.add_argument("--strategy", choices=["auto", "hoist", "cloudpickle"], help="default: auto")
    export.add_argument("--force", action="store_true", help="replace a file that differs")
    return parser


def parse_spawncheck(line: str) -> argparse.Namespace:
    options = spawncheck_parser().parse_intermixed_args(list(_python_words(line)))
    options.expressions = list(_expressions([word.strip() for word in options.expressions]))
    return options


def parse_spawnsafe(line: str) -> argparse.Namespace:
    """Quotes group, and a backslash is just a character, as in a Windows path."""
    words = []
    for word in _WORD.findall(line):
        if word.startswith("#"):
            break
        words.append(re.sub(r""""([^"]*)"|'([^']*)'""", lambda quoted: quoted[0][1:-1], word))
    return spawnsafe_parser().parse_args(words)


def complete(shell: Any, event: Any) -> list[str]:
    """IPython's `complete_command` hook. It offers actions, options and variables, and leaves paths to IPython."""
    typed = event.text_until_cursor
    magic, *before = typed[: len(typed) - len(typed.rpartition(" ")[2])].split() or [""]
    word = typed.rpartition(" ")[2]
    values = {"--format": "text json", "--watch": "on off", "--strategy": "auto hoist cloudpickle"}
    options = {
        "spawncheck": "--format --verify --timeout --watch --help",
        "on": "--saves --preload --exclude --help",
        "export": "--strategy --force --help",
    }
    if before and before[-1] in values:
        choices = values[before[-1]]
    elif magic.lstrip("%") == "spawnsafe" and not before:
        choices = "on off status export"
    elif magic and word.startswith("-"):
        choices = options.get(magic.lstrip("%")) or options.get(before[0], "")
    elif word.isidentifier() and before[:1] != ["export"]:
        choices = " ".join(name for name in shell.user_ns if name not in shell.user_ns_hidden)
    else:
        raise TryNext
    # IPython replaces only the `symbol`, which may lack the dashes.
    return [choice[len(word) - len(event.symbol) :] for choice in choices.split() if choice.startswith(word)]


def _python_words(line: str) -> Iterator[str]:
    """Split at the spaces that stand outside brackets and strings, up to a comment."""
    word, depth = "", 0
    for piece in (match[0] for match in _PIECE.finditer(line)):
        if piece == "#":
            break
        depth += (piece in "([{") - (piece in ")]}")
        if not piece.isspace() or depth > 0:
            word += piece
        elif word:
            yield word
            word = ""
    if word:
        yield word


def _expressions(words: list[str]) -> Iterator[str]:
    """`a + b c` is two expressions: the longest run of words that parses is one."""
    while words:
        runs = ((end, _parsed(" ".join(words[:end]))) for end in range(len(words), 0, -1))
        end, node = next(((end, node) for end, node in runs if node), (0, None))
        if node is None:
            raise UsageError(f"`{' '.join(words)}` is not a Python expression")
        text, words = " ".join(words[:end]), words[end:]
        if isinstance(node, ast.Tuple) and not text.startswith("("):
            yield from (ast.get_source_segment(text, element) or "" for element in node.elts)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and _parsed(node.value):
            yield node.value  # Quoted, as for a shell.
        else:
            yield text


def _parsed(text: str) -> ast.expr | None:
    try:
        return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
