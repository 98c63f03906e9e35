"""Tab completion for the magics, from their parsers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from IPython.core.error import TryNext

from jupyter_spawnsafe.frontends.magics.arguments import spawncheck_parser, spawnsafe_parser

_PARSERS = {"spawncheck": spawncheck_parser, "spawnsafe": spawnsafe_parser}


def complete(shell: Any, event: Any) -> list[str]:
    """IPython's `complete_command` hook. It offers actions, options and variables, and leaves paths to IPython."""
    head, _, word = event.text_until_cursor.rpartition(" ")
    matches = [choice for choice in _choices(head.split(), word, shell) if choice.startswith(word)]
    # IPython replaces only the `symbol`, which may lack the dashes.
    kept = len(word) - len(event.symbol)
    return [match[kept:] for match in matches]


def _choices(before: list[str], word: str, shell: Any) -> Iterable[str]:
    """All that may follow the finished words `before`, of which the first is the magic."""
    make_parser = _PARSERS.get(before[0].lstrip("%")) if before else None
    if make_parser is None:
        raise TryNext
    parser = make_parser()
    action = None
    if parser.subcommands:
        if len(before) == 1:
            return parser.subcommands
        action = before[1]
        parser = parser.subcommands.get(action, parser)

    option = parser.options.get(before[-1])
    if option is not None and option.choices:
        return option.choices
    if word.startswith("-"):
        return parser.options
    if word.isidentifier() and action != "export":
        return [name for name in shell.user_ns if name not in shell.user_ns_hidden]
    raise TryNext
