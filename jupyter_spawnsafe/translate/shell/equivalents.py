"""Plain uses of programs that some platforms lack, as calls that need only the standard library."""

from __future__ import annotations

import re
from collections.abc import Callable

from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.translate.context import Context
from jupyter_spawnsafe.translate.shell.commands import sort_arguments
from jupyter_spawnsafe.translate.shell.lex import Command

_WGET_WITH_VALUE = {"-O": "path", "--output-document": "path", "-P": "folder", "--directory-prefix": "folder"}
_WGET_EXISTING = {"--no-clobber": "keep", "-c": "continue", "--continue": "continue", "-N": "update"}
_WGET_LONG_FORMS = {"-nc": "--no-clobber", "-nv": "--no-verbose", "--timestamping": "-N"}
_WGET_INSECURE = "--no-check-certificate"
_WGET_IGNORED = {"-q", "--quiet", "--no-verbose", "--show-progress", "--progress"}
_HAS_A_LOGIN = regex(r"(\w+://)?[^/]*@")


def equivalent(command: Command, context: Context) -> str | None:
    """A call that does what the command does, if there is one."""
    if not command.words or any(word.expands for word in command.words):
        return None
    program, *values = [word.value for word in command.words]
    if program not in _EQUIVALENTS:
        return None
    for operator, target in command.redirects:
        only_silences = ">" in operator and target.value in ("/dev/null", "1", "2")
        if not only_silences:
            return None
    if any(_needs_the_shell(value, context) for value in values):
        return None
    return _EQUIVALENTS[program](values, context)


def _needs_the_shell(value: str, context: Context) -> bool:
    """Whether a word has a field that is known to hold a pattern, an option or several words."""
    known = context.resolve(value)
    if known == value:
        return False
    return bool(re.search(r"[*\"']|^[-~]", known)) or (" " in known and "/" not in known)


def _mkdir(values: list[str], context: Context) -> str | None:
    options, paths = sort_arguments(values)
    if not paths or any(option not in ("-p", "--parents") for option, _ in options):
        return None
    arguments = [context.string(path) for path in paths]
    if not options:
        arguments.append("parents=False")
    return f"{context.helper('make_folders')}({', '.join(arguments)})"


def _wget(values: list[str], context: Context) -> str | None:
    options, urls = sort_arguments([_WGET_LONG_FORMS.get(value, value) for value in values], _WGET_WITH_VALUE)
    names = {option for option, _ in options}
    if len(urls) != 1 or not names <= {*_WGET_WITH_VALUE, *_WGET_EXISTING, *_WGET_IGNORED, _WGET_INSECURE}:
        return None
    keywords = {_WGET_WITH_VALUE[option]: value for option, value in options if option in _WGET_WITH_VALUE}
    existing = {_WGET_EXISTING[name] for name in names if name in _WGET_EXISTING}
    is_to_a_stream = re.fullmatch(r"-?|/dev/.*", keywords.get("path", "file"))
    if len(keywords) > 1 or len(existing) > 1 or is_to_a_stream or _HAS_A_LOGIN.match(context.resolve(urls[0])):
        return None
    # wget ignores -N where it is told the file's name.
    if existing and not (existing == {"update"} and "path" in keywords):
        keywords["existing"] = existing.pop()
    arguments = [context.string(urls[0])]
    arguments += [f"{name}={context.string(value)}" for name, value in keywords.items()]
    if _WGET_INSECURE in names:
        arguments.append("insecure=True")
    return f"{context.helper('download_url')}({', '.join(arguments)})"


def _unzip(values: list[str], context: Context) -> str | None:
    options, archives = sort_arguments(values, ["-d"])
    names = {option for option, _ in options}
    if len(archives) != 1 or "*" in archives[0] or not names <= {"-q", "-o", "-d"}:
        return None
    folders = [value for option, value in options if option == "-d"]
    arguments = [context.string(path) for path in [archives[0], *folders[:1]]]
    if "-o" in names:
        arguments.append("overwrite=True")
    return f"{context.helper('unzip_archive')}({', '.join(arguments)})"


_EQUIVALENTS: dict[str, Callable[[list[str], Context], str | None]] = {"mkdir": _mkdir, "unzip": _unzip, "wget": _wget}
