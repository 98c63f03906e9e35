"""Plain uses of programs that some platforms lack, as calls that need only the standard library."""

from __future__ import annotations

import re
from collections.abc import Callable

from jupyter_spawnsafe.translate.context import Context
from jupyter_spawnsafe.translate.shell.commands import sort_arguments
from jupyter_spawnsafe.translate.shell.lex import Command

_WGET_WITH_VALUE = {"-O": "path", "--output-document": "path", "-P": "folder", "--directory-prefix": "folder"}
_WGET_ONCE = {"--no-clobber", "-c", "--continue", "-N", "--timestamping"}
_WGET_IGNORED = {"-q", "--quiet", "--no-verbose", "--show-progress", "--progress", "--no-check-certificate"}


def equivalent(command: Command, context: Context) -> str | None:
    """A call that does what the command does, if there is one."""
    if not command.words or command.words[0].value not in _EQUIVALENTS or any(word.expands for word in command.words):
        return None
    if any(
        ">" not in operator or target.value not in ("/dev/null", "1", "2") for operator, target in command.redirects
    ):
        return None
    program, *values = [word.value for word in command.words]
    # A field that is known to hold several words or a pattern is one for the shell.
    known = [context.resolve(value) for value in values if context.resolve(value) != value]
    if any(re.search(r"[*\"']|^[-~]", value) or (" " in value and "/" not in value) for value in known):
        return None
    return _EQUIVALENTS[program](values, context)


def _mkdir(values: list[str], context: Context) -> str | None:
    options, paths = sort_arguments(values)
    if not paths or any(option not in ("-p", "--parents") for option, _ in options):
        return None
    arguments = [*map(context.string, paths), *([] if options else ["parents=False"])]
    return f"{context.helper('make_folders')}({', '.join(arguments)})"


def _wget(values: list[str], context: Context) -> str | None:
    long_forms = {"-nc": "--no-clobber", "-nv": "--no-verbose"}
    options, urls = sort_arguments([long_forms.get(value, value) for value in values], _WGET_WITH_VALUE)
    names = {option for option, _ in options}
    named = {_WGET_WITH_VALUE[option]: value for option, value in options if option in _WGET_WITH_VALUE}
    is_plain = names <= {*_WGET_WITH_VALUE, *_WGET_ONCE, *_WGET_IGNORED} and len(named) < 2
    if len(urls) != 1 or not is_plain or re.fullmatch(r"-?|/dev/.*", named.get("path", "file")):
        return None
    arguments = [context.string(urls[0]), *(f"{name}={context.string(value)}" for name, value in named.items())]
    return f"{context.helper('download_url')}({', '.join(arguments + ['again=False'] * bool(names & _WGET_ONCE))})"


def _unzip(values: list[str], context: Context) -> str | None:
    options, archives = sort_arguments(values, ["-d"])
    if len(archives) != 1 or "*" in archives[0] or any(option not in ("-q", "-o", "-d") for option, _ in options):
        return None
    paths = [archives[0], *[value for option, value in options if option == "-d"][:1]]
    return f"{context.helper('unzip_archive')}({', '.join(map(context.string, paths))})"


_EQUIVALENTS: dict[str, Callable[[list[str], Context], str | None]] = {"mkdir": _mkdir, "unzip": _unzip, "wget": _wget}
