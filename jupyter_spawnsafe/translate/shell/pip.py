"""Read what a `pip install` line asks for."""

from __future__ import annotations

import re
from collections.abc import Sequence

from jupyter_spawnsafe.libraries.distributions import DISTRIBUTIONS, OUR_NAME, distribution_name
from jupyter_spawnsafe.translate.shell.commands import sort_arguments

_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"
_EXTRAS = rf"(?:\[ *{_NAME}(?: *, *{_NAME})* *\])?"
_VERSION = r"v?\d+(?:\.\d+)*(?:[.-]?(?:a|b|rc|post|dev)\d*)*"
_CLAUSE = rf" *(?:(?:==|!=) *{_VERSION}(?:\.\*|\+[a-z0-9.]+)?|(?:~=|<=|>=|<|>) *{_VERSION})"
_ADDRESS = r"(?:git\+)?(?:https?|ssh)://[\w.~:/@%+=&?#-]+"
_MARKER = r"""(?: *; *[a-z_]+ *[<>=!]=? *(?:'[\w. ]*'|"[\w. ]*"))?"""
_REQUIREMENT = re.compile(rf"{_NAME}{_EXTRAS}(?:(?:{_CLAUSE}(?: *,{_CLAUSE})*)?{_MARKER}| *@ *{_ADDRESS})", re.ASCII)
_ARCHIVE = re.compile(r"\.(whl|zip|tar\.gz|tgz|txt)$")
_CREDENTIALS = re.compile(r"(?<=://)(?!git@)[^/@\s]*@")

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
    first = next((index for index, value in enumerate(rest) if not value.startswith("-")), len(rest))
    return list(rest[first:])


def requested(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The valid requirements among the arguments of `pip install`, and all else that it was told to use."""
    options, operands = sort_arguments(arguments, [*_SOURCES, *_EDITABLE, *_OTHERS_WITH_VALUE.split()])
    named, others = [], [f"{option} {value}" for option, value in options if option in _SOURCES]
    for operand in [*operands, *(value for option, value in options if option in _EDITABLE)]:
        requirement = _requirement(_CREDENTIALS.sub("", operand).strip())
        if OUR_NAME in operand.lower().replace("_", "-"):
            continue
        if requirement:
            named.append(requirement)
        else:
            others.append(operand)
    return named, [_CREDENTIALS.sub("", other) for other in others]


def _requirement(text: str) -> str | None:
    if len(text) > 500:
        return None
    if re.fullmatch(_ADDRESS, text, re.ASCII):
        # An address needs a name before it. Only its own `egg=`, or a well-known repository, gives one.
        egg = re.search(r"[#&]egg=([\w.-]+)", text)
        repository = re.match(r"git\+\w+://[^/]+/[^/]+/([\w-]+)(?:\.git)?/?(?:@|$)", text)
        known = repository and distribution_name(repository[1]) in DISTRIBUTIONS.values()
        name = egg[1] if egg else distribution_name(repository[1]) if repository and known else ""
        text = f"{name} @ {text}"
    is_file = "@" not in text and _ARCHIVE.search(text)
    return text if _REQUIREMENT.fullmatch(text) and not is_file and not re.search(r"~= *\d+(?![\d.])", text) else None


def merged(requirements: Sequence[str]) -> tuple[str, ...]:
    """One requirement a distribution. As with pip, a later one wins, unless it is a bare name."""
    chosen: dict[str, str] = {}
    for requirement in requirements:
        name = distribution_name(requirement)
        if name not in chosen or not re.fullmatch(_NAME, requirement):
            chosen[name] = requirement
    return tuple(chosen.values())
