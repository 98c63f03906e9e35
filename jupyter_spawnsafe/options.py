"""The choices that a user makes, as types that every layer shares."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, get_args

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace
    from collections.abc import Collection, Sequence

Strategy = Literal["auto", "hoist", "cloudpickle"]
"""How a script is exported: standalone (`hoist`), with the reducers (`cloudpickle`), or standalone where it can be."""
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)

Format = Literal["text", "json", "github"]
"""How a report is written."""
FORMATS: tuple[Format, ...] = get_args(Format)


class OptionsError(Exception):
    """The words after `%spawnsafe on` are not its options. The message is one line."""


class ReducerOptions(NamedTuple):
    """The options of `%spawnsafe on`. Its fields are the parameters of `jupyter_spawnsafe.enable`."""

    saves: bool = False
    preload: bool | None = None
    exclude: tuple[str, ...] = ()

    @classmethod
    def parse(cls, words: Sequence[str]) -> ReducerOptions:
        """Read the words after `%spawnsafe on`.

        Raises `OptionsError` wherever the magic would not turn the reducers on, so for `--help` too.
        """
        import argparse

        class Parser(argparse.ArgumentParser):
            def error(self, message: str) -> NoReturn:
                raise OptionsError(message)

        parser = Parser("%spawnsafe on", add_help=False, allow_abbrev=False)
        cls.add_arguments(parser)
        return cls.from_arguments(parser.parse_args(words))

    @staticmethod
    def add_arguments(parser: ArgumentParser, *, has_operands: bool = False) -> None:
        """Declare the options on a parser. If operands follow them, `--exclude` takes one word each time."""
        parser.add_argument(
            "--saves", action="store_true", help="let torch.save and pickle write lambdas, for this Python only"
        )
        parser.add_argument(
            "--preload", action="store_const", const=True, help="keep interpreters ready, so that workers start sooner"
        )
        parser.add_argument(
            "--no-preload",
            dest="preload",
            action="store_const",
            const=False,
            help="keep none ready, even when workers keep being restarted",
        )
        parser.add_argument(
            "--exclude",
            nargs=1 if has_operands else "+",
            action="extend",
            type=_global_names,
            default=[],
            metavar="NAME",
            help="globals that are never sent to a worker",
        )

    @classmethod
    def from_arguments(cls, arguments: Namespace) -> ReducerOptions:
        """Collect the result of a parser that was given to `add_arguments`."""
        excluded = tuple(name for names in arguments.exclude for name in names)
        return cls(arguments.saves, arguments.preload, excluded)

    def keywords(self) -> dict[str, Any]:
        """The keyword arguments for `enable`, without those that have their default."""
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}


def split_words(line: str) -> list[str]:
    """The words after `%spawnsafe`, up to a comment. Quotes group, and a backslash is a character, as in a path."""
    quoted = r"'[^']*'|" r'"[^"]*"'
    words = []
    for word in re.findall(rf"(?:{quoted}|\S)+", line):
        if word.startswith("#"):
            break
        words.append(re.sub(quoted, lambda match: match[0][1:-1], word))
    return words


def unknown(what: str, name: str, known: Collection[str]) -> str:
    """The message for a name that is not among the `known` ones, with the closest of those."""
    from difflib import get_close_matches

    close = get_close_matches(name.lower(), known, n=1)
    if name and not close:
        close = [word for word in known if name.lower() in word]
    if close:
        return f"unknown {what} `{name}`; did you mean `{close[0]}`?"
    return f"unknown {what} `{name}`; choose from {', '.join(known)}"


def _global_names(word: str) -> list[str]:
    """Split one word of `--exclude` at its commas and spaces."""
    from argparse import ArgumentTypeError

    names = word.replace(",", " ").split()
    for name in names:
        if not all(step.isidentifier() for step in name.split(".")):
            raise ArgumentTypeError(f"{name!r} is not the name of a global")
    return names
