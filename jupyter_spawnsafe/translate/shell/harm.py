"""Which commands were harmless on a throw-away machine, and are not on one's own."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from jupyter_spawnsafe.translate.colab.locations import follow, locate
from jupyter_spawnsafe.translate.shell.commands import ASSIGNMENT, Invocation, invocation, sort_arguments
from jupyter_spawnsafe.translate.shell.lex import Command, Pipeline, lex

_INSTALLS = "it installs software on this machine"
_CHANGES_SETTINGS = "it changes this machine's settings"
# Patterns for a program and its arguments, joined by spaces.
_HARMFUL = (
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
_SHELLS = ("sh", "bash", "zsh", "dash")
_NOT_FILES = re.compile(r"/dev/(null|stdout|stderr|tty|fd/\d+)$|-?$")
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_ALL = slice(None)


@dataclass(frozen=True)
class Touches:
    """Which of a program's arguments name files that it changes."""

    writes: slice = field(default_factory=lambda: slice(0))
    deletes: slice = field(default_factory=lambda: slice(0))
    output_options: str = ""
    other_options: str = ""
    """Those that take a value too."""
    only_if: str = ""
    """A pattern that its arguments have to match."""


_LAST = slice(-1, None)
_COPIES = Touches(_LAST, output_options="-t --target-directory", other_options="-m", only_if=r"\S \S")
_TOUCHES: dict[str, tuple[Touches, ...]] = {
    **dict.fromkeys(("rm", "rmdir", "unlink", "shred"), (Touches(deletes=_ALL),)),
    **dict.fromkeys(("mkdir", "touch", "tee", "truncate"), (Touches(_ALL, other_options="-m -s -d -r"),)),
    **dict.fromkeys(("chmod", "chown", "chgrp"), (Touches(_LAST), Touches(slice(1, None)))),
    **dict.fromkeys(("gzip", "gunzip", "bzip2", "bunzip2", "xz"), (Touches(_ALL, only_if=r"^(?!(.* )?-\w*c)"),)),
    **dict.fromkeys(("cp", "install", "scp"), (_COPIES,)),
    "ln": (Touches(slice(1, None)),),
    "mv": (Touches(_LAST, slice(-1), "-t --target-directory"),),
    "rsync": (_COPIES, Touches(deletes=_LAST, only_if="--delete")),
    "sed": (Touches(slice(1, None), only_if=r"(^| )(-\w*i|--in-place)"),),
    "wget": (Touches(output_options="-O -P -o --output-document --directory-prefix"),),
    "curl": (Touches(output_options="-o --output --output-dir", other_options="-H -X -d -u -A"),),
    "gdown": (Touches(output_options="-O --output"),),
    "unzip": (Touches(output_options="-d"),),
    "unrar": (Touches(slice(2, None)),),
    "7z": (Touches(output_options="-o"),),
    "zip": (Touches(slice(1)),),
    "tar": (
        Touches(output_options="-C --directory", other_options="-f", only_if=r"^-?\w*x|(^| )(-\w*x|--extract)"),
        Touches(output_options="-f --file", other_options="-C", only_if=r"(^| )(-[a-z]*c|--create)"),
        Touches(slice(1, 2), only_if=r"^[a-z]*c[a-z]*f"),
    ),
    "git": (Touches(slice(2, 3), other_options="-b --branch --depth -c -C", only_if=r"^clone "),),
    "kaggle": (Touches(output_options="-p --path"),),
}
_WRITES_HERE = re.compile(r"(wget|gdown|unzip|unrar) |git (clone|init|pull|checkout|reset|clean)|tar -?\w*x")


class Inspector:
    """Judges the pipelines of one shell text in order, following its `cd` and its variables."""

    def __init__(self, folder: str | None, resolve: Callable[[str], str]) -> None:
        self.doubtful: list[str] = []
        """Paths to delete, of which only the run can tell where they lead."""
        self._folder, self._resolve = folder, resolve
        self._moved = [""]
        """Where `cd` has led, for each level of parentheses."""
        self._may_not_have_moved = False
        self._variables: dict[str, str] = {}

    def harm(self, pipeline: Pipeline, nesting: int = 0) -> str | None:
        """Why a pipeline must not run, in a clause."""
        self._moved = [*self._moved, *self._moved[-1:] * pipeline.depth][: pipeline.depth + 1]
        reason = next(
            (reason for command in pipeline.commands for reason in self._harms(command, pipeline, nesting)), None
        )
        self._may_not_have_moved |= bool(self._moved[-1]) and pipeline.ending != "&&"
        return reason

    def _harms(self, command: Command, pipeline: Pipeline, nesting: int) -> Iterator[str]:
        for operator, target in command.redirects:
            if ">" in operator and not (operator.endswith("&") and target.value.isdigit()):
                yield from self._writes(target.value)
        call = invocation(command)
        values = [word.value for word in command.words]
        if call is None or call.program == "export":
            self._variables |= {found[1]: self._filled(found[2]) for found in map(ASSIGNMENT.match, values) if found}
        elif call.program == "for":
            self._variables |= {values[1]: self._filled(values[3])} if len(values) == 4 else {}
        elif call.program in ("cd", "pushd"):
            self._moved[-1] = self._path(next((value for value in call.values if value[:1] != "-"), "~"))
            self._moved[-1] = "$OLDPWD" if call.values == ["-"] else self._moved[-1]
        elif call.program == "popd":
            self._moved[-1] = "$OLDPWD"
        else:
            yield from self._program_harms(call, command, pipeline, nesting)

    def _program_harms(self, call: Invocation, command: Command, pipeline: Pipeline, nesting: int) -> Iterator[str]:
        arguments = " ".join(call.values)[:2000]
        line = f"{call.program} {arguments}".rstrip()
        yield from (reason for pattern, reason in _HARMFUL if re.match(pattern, line))
        downloads = any(word.value in ("curl", "wget") for other in pipeline.commands for word in other.words[:1])
        if call.program in _SHELLS and downloads:
            yield "it runs an installer from the network"
        if (call.program in _SHELLS and "-c" in call.values) or call.program == "eval":
            yield from self._inner_harms(arguments.partition("-c ")[2] or arguments, nesting)
        if call.program == "dd":
            yield from (reason for value in call.values if value[:3] == "of=" for reason in self._writes(value[3:]))
        if call.program == "find" and re.search(r"-delete|-exec(dir)? (rm|mv|shred)\b", arguments):
            yield from self._deletes_found(call)
        if "xargs" in call.wrappers and call.program in ("rm", "rmdir", "mv", "shred"):
            source = invocation(pipeline.commands[0])
            is_listing = source and source.program in ("find", "ls")
            yield from (
                self._deletes_found(source) if source and is_listing else ["it deletes files that it does not name"]
            )
        written = []
        for touches in _TOUCHES.get(call.program, ()):
            if re.search(touches.only_if, arguments):
                outputs = touches.output_options.split()
                options, operands = sort_arguments(call.values, [*outputs, *touches.other_options.split()])
                named = [value for option, value in options if option in outputs]
                written += named or operands[touches.writes]
                deleted = operands if named and call.program == "mv" else operands[touches.deletes]
                yield from (reason for path in deleted for reason in self._deletes(path))
        yield from (
            reason for path in written or ["."] * bool(_WRITES_HERE.match(line)) for reason in self._writes(path)
        )

    def _inner_harms(self, text: str, nesting: int) -> Iterator[str]:
        if nesting > 5:
            yield "its commands are nested too deeply to be checked"
            return
        moved = self._moved
        self._moved = moved[-1:]
        reasons = [self.harm(pipeline, nesting + 1) for pipeline in lex(text).pipelines]
        self._moved = moved
        yield from filter(None, reasons)

    def _deletes_found(self, call: Invocation) -> Iterator[str]:
        first_option = next((index for index, value in enumerate(call.values) if value[:1] in "-(!"), len(call.values))
        is_choosy = any(re.match(r"-i?(name|path|regex|size|empty)", value) for value in call.values)
        paths = call.values[:first_option] if call.program == "find" else sort_arguments(call.values)[1]
        for path in paths or ["."]:
            yield from self._deletes(posixpath.join(path, "some") if is_choosy else path)

    def _writes(self, path: str) -> Iterator[str]:
        if not _NOT_FILES.match(path) and locate(self._folder, self._resolve(self._path(path))) == "outside":
            yield "it writes outside the working folder"

    def _deletes(self, path: str) -> Iterator[str]:
        full = self._path(path)
        words = self._resolve(full).split() if self._resolve(full) != full else [full]
        locations = {locate(self._folder, word) for word in words}
        is_sweeping = not self._filled(path).strip("./*")
        if "outside" in locations:
            yield "it deletes outside the working folder"
        elif "root" in locations or (is_sweeping and self._may_not_have_moved):
            yield "it would delete all that is in the working folder"
        elif "unknown" in locations or (follow(None, full) is None and (is_sweeping or ".." in full)):
            # A `%cd` that failed leaves the run in another folder than it seems to be in.
            self.doubtful.append(full)

    def _path(self, path: str) -> str:
        path = self._filled(path)
        return path if self._resolve(path)[:1] in "~$/" else posixpath.join(self._moved[-1], path)

    def _filled(self, text: str) -> str:
        known = self._variables | {"PWD": "."}
        return _VARIABLE.sub(lambda match: known.get(match[1], match[0]), text.replace("$(pwd)", "."))[:2000]
