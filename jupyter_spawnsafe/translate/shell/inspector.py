"""Follow a shell text, to list what it does to files and to find the commands that must not run here."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.translate.colab.locations import COMPUTED, UNKNOWN_PART, is_absolute, locate
from jupyter_spawnsafe.translate.file_access import AccessKind, FileAccess
from jupyter_spawnsafe.translate.shell import programs
from jupyter_spawnsafe.translate.shell.commands import ASSIGNMENT, Invocation, invocation, sort_arguments
from jupyter_spawnsafe.translate.shell.lex import Command, Pipeline, lex

_NOT_FILES = regex(r"/dev/(null|stdout|stderr|tty|fd/\d+)$|-?$")
_VARIABLE = regex(r"\$\{?(\w+)\}?")
_WILDCARD = regex(r"[*?\[{]")
_PYTHON = regex(r"python[\d.]*")
_REMOVERS = ("rm", "rmdir", "mv", "shred")
_MOST_NESTING = 5
_LONGEST_VALUE = 2000


class Surroundings(NamedTuple):
    """What holds where a shell text runs."""

    folder: str | None
    """The working folder as a path on the host, if it is known."""
    resolve: Callable[[str], str] = str
    """Fills in the fields whose values are known."""
    may_be_stranded: bool = False
    """Whether a `%cd` may have failed, and left the run in another folder than it seems to be in."""
    root_is_disposable: bool = False
    start: str = ""
    """Where the shell starts, as a path from the working folder."""


@dataclass
class Verdict:
    """What one pipeline does."""

    refusal: str | None = None
    """Why it must not run, in a clause."""
    accesses: list[FileAccess] = field(default_factory=list)
    doubtful: list[str] = field(default_factory=list)
    """Paths to delete, of which only the run can tell where they lead."""
    empties_root: bool = False

    def refuse(self, reason: str | None) -> None:
        self.refusal = self.refusal or reason


class Inspector:
    """Judges the pipelines of one shell text in order, following its `cd` and its variables."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._around = surroundings
        self._moved = [surroundings.start]
        """Where `cd` has led, for each level of parentheses."""
        self._may_not_have_moved = False
        self._variables: dict[str, str] = {}
        self._verdict = Verdict()

    def judge(self, pipeline: Pipeline) -> Verdict:
        self._verdict = Verdict()
        self._pipeline(pipeline, 0)
        return self._verdict

    def _pipeline(self, pipeline: Pipeline, nesting: int) -> None:
        del self._moved[pipeline.depth + 1 :]
        while len(self._moved) <= pipeline.depth:
            self._moved.append(self._moved[-1])
        for command in pipeline.commands:
            self._command(command, pipeline, nesting)
        if self._moved[-1] != self._around.start and pipeline.ending != "&&":
            self._may_not_have_moved = True

    def _command(self, command: Command, pipeline: Pipeline, nesting: int) -> None:
        for operator, target in command.redirects:
            joins_streams = operator.endswith("&") and target.value.isdigit()
            if ">" in operator and not joins_streams:
                self._write("overwrite", target.value)
        call = invocation(command)
        values = [word.value for word in command.words]
        if call is None or call.program == "export":
            for assignment in filter(None, map(ASSIGNMENT.match, values)):
                self._variables[assignment[1]] = self._filled(assignment[2])
        elif call.program == "for":
            self._start_loop(values)
        elif call.program in ("cd", "pushd", "popd"):
            self._change_folder(call)
        else:
            self._program(call, pipeline, nesting)

    def _start_loop(self, values: list[str]) -> None:
        match values:
            case [_, name, "in", only]:
                self._variables[name] = self._filled(only)
            case [_, name, *_]:
                self._variables.pop(name, None)
        for value in values[3:]:
            if _WILDCARD.search(value):
                self._record("list", posixpath.dirname(value) or ".")

    def _change_folder(self, call: Invocation) -> None:
        if call.program == "popd" or call.values == ["-"]:
            self._moved[-1] = "$OLDPWD"
        else:
            folders = [value for value in call.values if not value.startswith("-")]
            self._moved[-1] = self._path(folders[0] if folders else "~")

    def _program(self, call: Invocation, pipeline: Pipeline, nesting: int) -> None:
        self._verdict.refuse(programs.machine_change(call))
        arguments = " ".join(call.values)[:_LONGEST_VALUE]
        if call.program in programs.SHELLS and _downloads(pipeline):
            self._verdict.refuse("it runs an installer from the network")
        if call.program == "eval" or (call.program in programs.SHELLS and "-c" in call.values):
            self._inner_text(arguments.partition("-c ")[2] or arguments, nesting)
        elif call.program == "find" and re.search(r"-delete|-exec(dir)? (rm|mv|shred)\b", arguments):
            self._delete_found(call)
        elif "xargs" in call.wrappers and not programs.only_reads(call):
            self._fed_by_xargs(call, pipeline)
        elif script := _python_script(call):
            self._record("run", script)
        elif not programs.is_understood(call):
            self._verdict.accesses.append(FileAccess("unknown", self._around.resolve(call.program)))
        if call.program in ("ls", "find"):
            for path in _searched(call):
                self._record("list", path)
        for kind, path in programs.changed_files(call):
            if kind == "delete":
                self._delete(path)
            else:
                self._write(kind, path)

    def _inner_text(self, text: str, nesting: int) -> None:
        if nesting > _MOST_NESTING:
            self._verdict.refuse("its commands are nested too deeply to be checked")
            return
        outer = self._moved
        self._moved = outer[-1:]
        for pipeline in lex(text).pipelines:
            self._pipeline(pipeline, nesting + 1)
        self._moved = outer

    def _fed_by_xargs(self, call: Invocation, pipeline: Pipeline) -> None:
        source = invocation(pipeline.commands[0])
        if call.program not in _REMOVERS:
            self._verdict.accesses.append(FileAccess("unknown", f"xargs {call.program}"))
        elif source and source.program in ("find", "ls"):
            self._delete_found(source)
        else:
            self._verdict.refuse("it deletes files that it does not name")

    def _delete_found(self, call: Invocation) -> None:
        is_choosy = any(re.match(r"-i?(name|path|regex|size|empty)", value) for value in call.values)
        for path in _searched(call):
            self._delete(posixpath.join(path, "some*" if is_choosy else "*"))

    def _write(self, kind: AccessKind, path: str) -> None:
        if _NOT_FILES.match(path):
            return
        self._record(kind, path)
        if locate(self._around.folder, self._around.resolve(self._path(path))) == "outside":
            self._verdict.refuse("it writes outside the working folder")

    def _delete(self, path: str) -> None:
        self._record("delete", path)
        full = self._path(path)
        known = self._around.resolve(full)
        # The shell splits the value of a field into words.
        words = known.split() if known != full else [full]
        locations = {locate(self._around.folder, word) for word in words}
        is_sweeping = not self._filled(path).strip("./*")
        if "outside" in locations:
            self._verdict.refuse("it deletes outside the working folder")
        elif "root" in locations or (is_sweeping and self._may_not_have_moved):
            self._empty_root(path)
        elif "unknown" in locations or (self._around.may_be_stranded and not is_absolute(known)):
            self._verdict.doubtful.append(full)
            if COMPUTED.match(self._filled(path)):  # It may be absolute, and then no `cd` counts.
                self._verdict.doubtful.append(self._filled(path))

    def _empty_root(self, path: str) -> None:
        self._verdict.empties_root = True
        if not self._around.root_is_disposable:
            self._verdict.refuse("it would delete all that is in the working folder")
        # CONTENT_ROOT may yet name a folder of the user's.
        self._verdict.doubtful.append(self._path(path))
        if self._may_not_have_moved:
            self._verdict.doubtful.append(self._filled(path))

    def _record(self, kind: AccessKind, path: str) -> None:
        full = self._around.resolve(self._path(path))
        is_plain = not COMPUTED.search(self._path(path)) and not COMPUTED.search(path) and not _WILDCARD.search(path)
        may_be_elsewhere = self._may_not_have_moved or self._around.may_be_stranded
        is_literal = is_plain and (is_absolute(path) or not may_be_elsewhere)
        if kind == "overwrite" and _WILDCARD.search(full):
            # A wildcard stands for files that are there already.
            self._verdict.accesses.append(FileAccess("list", ".", self._around.folder))
            full = UNKNOWN_PART
        self._verdict.accesses.append(FileAccess(kind, full, self._around.folder, is_literal))

    def _path(self, path: str) -> str:
        """A path as it reads from the folder that the text starts in."""
        path = self._filled(path)
        if self._around.resolve(path).startswith(("~", "$", "/")):
            return path
        return posixpath.join(self._moved[-1], path)

    def _filled(self, text: str) -> str:
        known = self._variables | {"PWD": "."}
        text = text.replace("$(pwd)", ".")
        return _VARIABLE.sub(lambda match: known.get(match[1], match[0]), text)[:_LONGEST_VALUE]


def _downloads(pipeline: Pipeline) -> bool:
    return any(command.words[0].value in ("curl", "wget") for command in pipeline.commands if command.words)


def _python_script(call: Invocation) -> str | None:
    """The file in `python FILE.py ...`."""
    values = [value for value in call.values if value != "-u"]
    if _PYTHON.fullmatch(call.program) and values and values[0].endswith(".py"):
        return values[0]
    return None


def _searched(call: Invocation) -> Iterator[str]:
    """The paths that `find` or `ls` starts from."""
    if call.program == "find":
        paths = []
        for value in call.values:
            if value.startswith(("-", "(", "!")):
                break
            paths.append(value)
    else:
        paths = sort_arguments(call.values)[1]
    yield from paths or ["."]
