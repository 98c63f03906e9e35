"""Tell where a shell could split the root's path into words, and quoting the command's text would not stop that.

`rm -rf $OUT` in a folder named `proj copy` deletes `proj`.
"""

from __future__ import annotations

import re

from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.translate.colab.locations import ROOT_IN_TEXT
from jupyter_spawnsafe.translate.ipython.fields import FIELD
from jupyter_spawnsafe.translate.shell import programs
from jupyter_spawnsafe.translate.shell.commands import Invocation, invocation
from jupyter_spawnsafe.translate.shell.lex import Command, Pipeline

_QUOTED = regex(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.S)
_EXPANSION = regex(r"[$`]")
_VARIABLE = regex(r"\$\{?(\w+)")
_BOUND = regex(r"\b(\w+)=|\b(?:for|read(?: -r)?) (\w+)")
_FULL_PATHS = regex(r"\b(pwd|PWD|OLDPWD|realpath|readlink)\b")
_RUN_SHELL_CODE = (*programs.SHELLS, "eval", "source", ".", "make")


def may_split_root(text: str, pipelines: list[Pipeline]) -> bool:
    """Whether these pipelines of a shell text may change files by a word that was cut out of the root's path."""
    commands = [command for pipeline in pipelines for command in pipeline.commands]
    calls = [call for call in map(invocation, commands) if call]
    if any(_runs_unread_shell_code(call) for call in calls):
        return True
    if not _may_hold_root(text):
        return False
    if any("xargs" in call.wrappers and not programs.only_reads(call) for call in calls):
        return True
    return any(_changes_a_bare_expansion(command, text) for command in commands)


def _runs_unread_shell_code(call: Invocation) -> bool:
    if programs.only_reads(call):
        return False
    is_script = call.program.endswith(".sh") or call.word.value.startswith("./")
    return is_script or call.program in _RUN_SHELL_CODE


def _may_hold_root(text: str) -> bool:
    """Whether the root's path can get into one of the text's variables or pipes."""
    if ROOT_IN_TEXT.search(text) or FIELD.search(text) or _FULL_PATHS.search(text):
        return True
    bound = {name for names in _BOUND.findall(text) for name in names}
    return not bound.issuperset(_VARIABLE.findall(text))


def _changes_a_bare_expansion(command: Command, text: str) -> bool:
    words = [target for _, target in command.redirects]
    call = invocation(command)
    if call and not programs.only_reads(call) and call.program != "export":
        words += [call.word, *call.arguments]
    return any(_EXPANSION.search(_QUOTED.sub("", text[word.start : word.end])) for word in words)
