"""Read what a `pip install` line asks for.

`packaging` is slow to import, and only the header of a script needs it. So it is imported where it is used.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

from jupyter_spawnsafe.libraries.distributions import DISTRIBUTIONS, OUR_NAME, distribution_name
from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.translate.shell.commands import sort_arguments

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_MAX_REQUIREMENT_LENGTH = 500
# Signs of a field or a shell variable that is filled in only when the line runs, and of an escape.
_NOT_LITERAL = frozenset("{}$`\\")
_FILE_SUFFIXES = (".whl", ".zip", ".tar.gz", ".tgz", ".txt")
# Addresses that someone else can install from.
_REMOTE = ("http://", "https://", "ssh://", "git+http://", "git+https://", "git+ssh://")
_CREDENTIALS = regex(r"(?<=://)(?!git@)[^/@\s]*@")

_SOURCES = ("-r", "--requirement", "-c", "--constraint", "-f", "--find-links", "-i", "--index-url", "--extra-index-url")
_EDITABLE = ("-e", "--editable")
_OTHERS_WITH_VALUE = """
    -t --target --prefix --root --src --platform --python --python-version --implementation --abi --no-binary
    --only-binary --upgrade-strategy --progress-bar --trusted-host --cache-dir --log --timeout --default-timeout
    --retries --proxy --use-deprecated --use-feature --root-user-action -C --config-settings --global-option
    --install-option --exists-action --cert --torch-backend
"""


def pip_arguments(program: str, values: Sequence[str], is_python: bool) -> list[str] | None:
    """What a command passes to pip, from the subcommand on, if it runs pip."""
    if is_python and list(values[:2]) == ["-m", "pip"]:
        rest = values[2:]
    elif program == "uv" and list(values[:1]) == ["pip"]:
        rest = values[1:]
    elif re.fullmatch(r"pip[\d.]*", program):
        rest = values
    else:
        return None
    # pip's own options, such as `-q`, come before the subcommand.
    return list(itertools.dropwhile(lambda value: value.startswith("-"), rest))


def requested(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The valid requirements among the arguments of `pip install`, and all else that it was told to use.

    Scripts get shared, so neither list has passwords or tokens.
    """
    options, operands = sort_arguments(arguments, [*_SOURCES, *_EDITABLE, *_OTHERS_WITH_VALUE.split()])
    operands += [value for option, value in options if option in _EDITABLE]
    named = []
    others = [f"{option} {value}" for option, value in options if option in _SOURCES]
    for operand in operands:
        if OUR_NAME in operand.lower().replace("_", "-"):
            continue
        text = _CREDENTIALS.sub("", operand).strip()
        if text.startswith(_REMOTE):
            text = f"{_name_in_address(text)} @ {text}"
        if _is_portable(text):
            named.append(text)
        else:
            others.append(operand)
    return named, [_CREDENTIALS.sub("", other) for other in others]


def merged(requirements: Sequence[str]) -> tuple[str, ...]:
    """One requirement a distribution. As with pip, a later one wins, unless it is a bare name."""
    chosen: dict[str, str] = {}
    for text in requirements:
        name = distribution_name(text)
        requirement = _parsed(text)
        is_bare_name = requirement is not None and requirement.name == text
        if name not in chosen or not is_bare_name:
            chosen[name] = text
    return tuple(chosen.values())


def _is_portable(text: str) -> bool:
    """Whether this is a requirement that means the same on another machine."""
    if len(text) > _MAX_REQUIREMENT_LENGTH or not (text.isascii() and text.isprintable()) or _NOT_LITERAL & set(text):
        return False
    requirement = _parsed(text)
    if requirement is None:
        return False
    if requirement.url:
        return requirement.url.startswith(_REMOTE)
    # `a.whl` is a valid name too, but pip takes it for a file.
    return not requirement.name.endswith(_FILE_SUFFIXES)


def _parsed(text: str) -> Requirement | None:
    from packaging.requirements import Requirement

    try:
        return Requirement(text)
    except ValueError:
        return None


def _name_in_address(address: str) -> str:
    """The distribution at an address, if its `egg=` says so or it is a well-known repository. Otherwise nothing."""
    try:
        parts = urlsplit(address)
    except ValueError:
        return ""
    fragment = parse_qs(parts.fragment)
    if "egg" in fragment:
        return fragment["egg"][0].partition("=")[0]
    path, _, _revision = parts.path.partition("@")
    match path.strip("/").split("/"):
        # What lies in a subdirectory is not the repository's own distribution.
        case [_owner, repository] if parts.scheme.startswith("git+") and "subdirectory" not in fragment:
            name = repository.removesuffix(".git")
            if "." not in name and distribution_name(name) in DISTRIBUTIONS.values():
                return distribution_name(name)
    return ""
