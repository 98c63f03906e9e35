"""Find the program of a command, and sort its arguments."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.translate.shell.lex import Command, Word

ASSIGNMENT = regex(r"([A-Za-z_]\w*)\+?=(.*)", re.S)

# Programs that run the rest of their line, with their options that take a value.
_WRAPPERS = {
    "builtin": "",
    "command": "",
    "env": "-u -C",
    "exec": "",
    "nice": "-n",
    "nohup": "",
    "setsid": "",
    "stdbuf": "-i -o -e",
    "time": "-f -o",
    "timeout": "-s -k",
    "xargs": "-n -I -P -d -L -a",
}


class Invocation(NamedTuple):
    word: Word
    """The program as typed."""
    arguments: tuple[Word, ...]
    wrappers: tuple[str, ...]

    @property
    def program(self) -> str:
        return self.word.value.rpartition("/")[2]

    @property
    def values(self) -> list[str]:
        return [word.value for word in self.arguments]


def invocation(command: Command) -> Invocation | None:
    """What a command runs, behind variable assignments and wrappers such as `nohup`."""
    words, wrappers, index = command.words, [], 0
    while index < len(words):
        value = words[index].value
        if value in _WRAPPERS and index + 1 < len(words) and words[index + 1].value != "-v":
            wrappers.append(value)
        elif wrappers and re.match(r"-|\d[\d.]*[smhd]?$", value):
            index += value in _WRAPPERS[wrappers[-1]].split()
        elif not ASSIGNMENT.match(value):
            return Invocation(words[index], tuple(words[index + 1 :]), tuple(wrappers))
        index += 1
    return None


def sort_arguments(values: Sequence[str], with_value: Collection[str] = ()) -> tuple[list[tuple[str, str]], list[str]]:
    """Options with their values, and operands, as getopt would find them. `with_value` names those that take one."""
    options: list[tuple[str, str]] = []
    operands: list[str] = []
    rest = iter(values)
    for value in rest:
        if value == "--":
            operands += rest
        elif value.startswith("--"):
            name, equals, given = value.partition("=")
            options.append((name, next(rest, "") if name in with_value and not equals else given))
        elif value.startswith("-") and value != "-":
            for position, letter in enumerate(value[1:], 2):
                if f"-{letter}" in with_value:
                    options.append((f"-{letter}", value[position:] or next(rest, "")))
                    break
                options.append((f"-{letter}", ""))
        else:
            operands.append(value)
    return options, operands
