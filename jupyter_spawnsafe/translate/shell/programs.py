"""What is known of programs: which only read, which files the others change, and which change the machine."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.translate.file_access import AccessKind
from jupyter_spawnsafe.translate.shell.commands import Invocation, sort_arguments

SHELLS = ("sh", "bash", "zsh", "dash")

# All patterns are for a program and its arguments, joined by spaces.
_INSTALLS = "it installs software on this machine"
_CHANGES_SETTINGS = "it changes this machine's settings"
_MACHINE_CHANGES = (
    (r"(sudo|su|doas)( |$)", "it needs root"),
    (r"(apt|apt-get|aptitude|apt-key|add-apt-repository|dpkg|yum|dnf|apk|pacman|snap|brew)( |$)", _INSTALLS),
    (r"(conda|mamba|micromamba) (install|update|upgrade|remove|uninstall|create|config|init|env)\b", _INSTALLS),
    (r"(npm|yarn) .*(-g|--global|global)\b|(make|ninja|gem|cargo) (.* )?install\b", _INSTALLS),
    (r"python[\d.]* (\S*/)?setup\.py (.* )?(install|develop)\b|(ba)?sh .*(conda|forge)\S*\.sh", _INSTALLS),
    (r"jupyter[ -](nbextension|labextension|serverextension|kernelspec|contrib) (?!list)", _INSTALLS),
    (r"(kill|pkill|killall|taskkill|reboot|shutdown|halt|poweroff)( |$)|fuser .*-\w*k", "it ends other processes"),
    (r"(systemctl|service|mount|umount|fusermount|mkfs\S*|mkswap|swapon|sysctl|crontab) ", _CHANGES_SETTINGS),
    (r"(useradd|usermod|passwd|chpasswd|ldconfig|locale-gen|update-alternatives|ssh-keygen)( |$)", _CHANGES_SETTINGS),
    (r"git config (.* )?--(global|system)\b|pip[\d.]* config (set|unset)", _CHANGES_SETTINGS),
)

_READERS = r"""
    : \[ \[\[ basename break case cat cmp column comm continue cut date df diff dirname du echo env exit false file
    free grep egrep head hostname id jq less ls lsb_release lscpu md5sum more nproc nvcc nvidia-smi paste printenv
    printf ps pwd read readlink realpath rev seq set sha1sum sha256sum sleep stat tail test tr tree true type ulimit
    uname uniq unset uptime wait wc whereis which whoami yes
"""
_FILE_PROGRAMS = """
    7z awk cd chmod cp curl cut find gdown git gunzip gzip kaggle ln mkdir mv rm rmdir sed sort tar touch unrar unzip
    wget zip
"""
NEED_NO_TERMINAL = frozenset({*_READERS.split(), *_FILE_PROGRAMS.split()} - {"column", "less", "more", "ls", "test"})
"""They print the same words to a file as to a terminal, but for progress bars."""
_ONLY_READS = regex(
    rf"({'|'.join(_READERS.split())})( |$)"
    r"|\S+ (--version|-V|--help)$"
    r"|(conda|mamba|(python[\d.]* -m )?pip[\d.]*) (list|show|freeze|info|check)\b"
    r"|git (status|log|diff|show|rev-parse|describe|lfs (install|version))\b"
    r"|command -v "
    r"|(sort|shuf)(?!.* (-\w*o|--output))( |$)"
    r"|sed(?!.* (-\w*i|--in-place)) "
    r"|awk(?!.*(system|>|\||-f|-i)) "
    r"|find(?!.* -(delete|exec|ok|fprint|fls))( |$)"
)
# Programs that change only the files which `_OPERANDS` finds, unless one of these options is given.
_DOWNLOADS = regex(r"git (clone|init|config|fetch)\b|(huggingface-cli|hf) (download|login)\b|kaggle \w+ download\b")
_REMOVES_ITS_INPUT = regex(r"(tar|rsync) .*--(remove-|unlink|recursive-unlink|to-command)|zip (.* )?(-\w*m|--move)")
_WRITES_HERE = regex(r"(wget|gdown|unzip|unrar) |git (clone|init|pull|checkout|reset|clean)|tar -?\w*x")


class _Operands(NamedTuple):
    """Which of a program's arguments name the files that it changes in one way."""

    kind: AccessKind
    positions: slice = slice(0)
    options: str = ""
    """Options whose value names them, in place of the positions."""
    other_options: str = ""
    """Those that take a value too."""
    only_if: str = ""
    """A pattern that its arguments have to match."""


_ALL = slice(None)
_LAST = slice(-1, None)
_TARGET_FOLDER = "-t --target-directory"
_COPIES = _Operands("create", _LAST, _TARGET_FOLDER, "-m", only_if=r"\S \S")
_OPERANDS: dict[str, tuple[_Operands, ...]] = {
    **dict.fromkeys(("rm", "rmdir", "unlink", "shred"), (_Operands("delete", _ALL),)),
    **dict.fromkeys(("mkdir", "touch"), (_Operands("create", _ALL, other_options="-m -d -r"),)),
    **dict.fromkeys(("tee", "truncate"), (_Operands("overwrite", _ALL, other_options="-s -r"),)),
    **dict.fromkeys(("chmod", "chown", "chgrp"), (_Operands("create", _LAST), _Operands("create", slice(1, None)))),
    **dict.fromkeys(
        ("gzip", "gunzip", "bzip2", "bunzip2", "xz"), (_Operands("delete", _ALL, only_if=r"^(?!(.* )?-\w*c)"),)
    ),
    **dict.fromkeys(("install", "scp"), (_COPIES,)),
    "cp": (_Operands("overwrite", _LAST, _TARGET_FOLDER, only_if=r"\S \S"),),
    "ln": (_Operands("overwrite", slice(1, None)),),
    "mv": (
        _Operands("delete", slice(-1), only_if=r"^(?!(.* )?(-t|--target))"),
        _Operands("delete", _ALL, other_options=_TARGET_FOLDER, only_if=r"(^| )(-t|--target)"),
        _Operands("overwrite", _LAST, _TARGET_FOLDER),
    ),
    "rsync": (_COPIES, _Operands("delete", _LAST, only_if="--del")),
    "sed": (_Operands("overwrite", slice(1, None), only_if=r"(^| )(-\w*i|--in-place)"),),
    "wget": (
        _Operands("overwrite", options="-O -o --output-document", other_options="-P"),
        _Operands("create", options="-P --directory-prefix", other_options="-O -o"),
    ),
    "curl": (_Operands("overwrite", options="-o --output --output-dir", other_options="-H -X -d -u -A"),),
    "gdown": (_Operands("overwrite", options="-O --output"),),
    "unzip": (_Operands("create", options="-d"),),
    "unrar": (_Operands("create", slice(2, None)),),
    "7z": (_Operands("create", options="-o"),),
    "zip": (_Operands("create", slice(1)),),
    "tar": (
        _Operands("create", options="-C --directory", other_options="-f", only_if=r"^-?\w*x|(^| )(-\w*x|--extract)"),
        _Operands("overwrite", options="-f --file", other_options="-C", only_if=r"(^| )(-[a-z]*c|--create)"),
        _Operands("overwrite", slice(1, 2), only_if=r"^[a-z]*c[a-z]*f"),
    ),
    "git": (_Operands("create", slice(2, 3), other_options="-b --branch --depth -c -C", only_if=r"^clone "),),
    "kaggle": (_Operands("create", options="-p --path"),),
    "dd": (),
}
_LONGEST_LINE = 2000
"""Bounds the time that the patterns take."""


def machine_change(call: Invocation) -> str | None:
    """How a command changes the machine, in a clause."""
    line = _line(call)
    return next((reason for pattern, reason in _MACHINE_CHANGES if re.match(pattern, line)), None)


def only_reads(call: Invocation) -> bool:
    return bool(_ONLY_READS.match(_line(call)))


def is_understood(call: Invocation) -> bool:
    """Whether a command is known to change no files but those that `changed_files` gives, or new ones."""
    line = _line(call)
    if call.program in ("git", "kaggle", "huggingface-cli", "hf"):
        return only_reads(call) or bool(_DOWNLOADS.match(line))
    if call.program in _OPERANDS:
        return not _REMOVES_ITS_INPUT.match(line)
    return only_reads(call)


def changed_files(call: Invocation) -> Iterator[tuple[AccessKind, str]]:
    """The paths that a command changes, as typed, each with what it does to it."""
    arguments = " ".join(call.values)[:_LONGEST_LINE]
    names_its_output = False
    for row in _OPERANDS.get(call.program, ()):
        if not re.search(row.only_if, arguments):
            continue
        wanted = row.options.split()
        options, operands = sort_arguments(call.values, [*wanted, *row.other_options.split()])
        named = [value for option, value in options if option in wanted]
        for path in named or operands[row.positions]:
            names_its_output = True
            yield row.kind, path
    if call.program == "dd":
        yield from (("overwrite", value.removeprefix("of=")) for value in call.values if value.startswith("of="))
    if not names_its_output and _WRITES_HERE.match(_line(call)):
        yield "create", "."


def _line(call: Invocation) -> str:
    return " ".join([call.program, *call.values])[:_LONGEST_LINE]
