"""Split shell text into pipelines, commands and words. It accepts any text, and runs none."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.translate.ipython.fields import Untranslatable

_SPACE = regex(r"(?:[^\S\n]|\\\n)*")
_REST_OF_LINE = regex(r"[^\n]*")
_REDIRECT = regex(r"(?:\d{0,2}|&)(?:<<<|<<-?|>>|>\||[<>]&|<>|[<>](?!\())")
_OPERATOR = regex(r"&&|\|\||\|&|;;|[;&|()\n]")
_BARE = regex(r"""[^\s;&|<>()'"\\`$]+""")
_IN_SINGLE_QUOTES = regex(r"[^']*")
_IN_DOUBLE_QUOTES = regex(r"""[^"\\`$]+""")
# A glob, a brace expansion or a home folder. A `?` after a colon is taken for a part of an address.
_EXPANSION = regex(r"[*\[{]|^~|^[^:]*\?")
_KEYWORDS = frozenset({"if", "then", "elif", "else", "fi", "do", "done", "while", "until", "!", "{", "}", "esac"})
_MAX_NESTING = 30


class Word(NamedTuple):
    value: str
    """Without its quotes."""
    start: int
    end: int
    expands: bool
    """Whether the shell would do more than take the quotes off."""


@dataclass
class Command:
    words: list[Word] = field(default_factory=list)
    redirects: list[tuple[str, Word]] = field(default_factory=list)
    """Each operator, such as `2>`, with the word after it."""
    is_piped_to: bool = False


@dataclass
class Pipeline:
    """Commands that are joined by `|`, with the offsets of their text."""

    start: int
    end: int
    commands: list[Command] = field(default_factory=list)
    """Its own, and those in its `$(...)`."""
    ending: str = ""
    """The operator after it."""
    depth: int = 0
    """How many parentheses it stands in."""
    documents: list[tuple[int, int]] = field(default_factory=list)
    """The spans of its here-documents."""


class ShellText(NamedTuple):
    pipelines: list[Pipeline]
    comments: list[str]
    functions: set[str]
    """The names of the functions that the text defines."""


def lex(text: str) -> ShellText:
    lexer = _Lexer(text)
    return ShellText(list(lexer.pipelines("", 0)), lexer.comments, lexer.functions)


class _Lexer:
    """Reads the text once, from left to right, and calls itself for each `$(...)`.

    Inside such a substitution, `closer` is the character that ends it, and `nesting` counts those around.
    """

    def __init__(self, text: str) -> None:
        self.comments: list[str] = []
        self.functions: set[str] = set()
        self._text = text
        self._at = 0
        self._documents: list[tuple[str, Pipeline]] = []
        """The delimiters of the here-documents that start on the next line."""

    def pipelines(self, closer: str, nesting: int) -> Iterator[Pipeline]:
        if nesting > _MAX_NESTING:
            raise Untranslatable("its commands are nested too deeply")
        pipeline = Pipeline(-1, -1)
        command = Command()
        depth = 0
        while True:
            operator = self._read_command(command, pipeline, closer, nesting)
            is_last = not operator or (operator == closer and not depth)
            if operator == "(" and command.words:
                self.functions.add(command.words[-1].value)
            is_case_pattern = operator == ")" and not depth and not is_last
            if (command.words or command.redirects) and not is_case_pattern:
                pipeline.commands.append(command)

            # A pipe at the end of a line goes on in the next.
            is_pipe_open = operator == "\n" and command.is_piped_to and not command.words
            command = Command(is_piped_to=operator in ("|", "|&") or is_pipe_open)
            if not command.is_piped_to:
                pipeline.ending = operator
                pipeline.depth = depth
                if pipeline.commands and not is_case_pattern:
                    yield pipeline
                pipeline = Pipeline(-1, -1)

            if is_last:
                return
            if operator == "(":
                depth += 1
            elif operator == ")":
                depth = max(depth - 1, 0)
            elif operator == "\n":
                self._skip_documents()

    def _read_command(self, command: Command, pipeline: Pipeline, closer: str, nesting: int) -> str:
        """Fill in a command's words and redirections. Returns the operator after it, empty at the end of the text."""
        while True:
            self._take(_SPACE)
            start = self._at
            if self._text.startswith("#", start):
                self.comments.append(self._rest_of_line())
                continue
            redirect = self._take(_REDIRECT)
            if redirect:
                self._take(_SPACE)
                target = self._word(pipeline, closer, nesting)
                command.redirects.append((redirect, target))
                if redirect.lstrip("0123456789") in ("<<", "<<-"):
                    self._documents.append((target.value, pipeline))
                self._extend(pipeline, start)
                continue
            operator = self._operator(closer)
            if operator or self._at >= len(self._text):
                return operator
            word = self._word(pipeline, closer, nesting)
            if command.words or word.value not in _KEYWORDS:
                command.words.append(word)
                self._extend(pipeline, start)

    def _operator(self, closer: str) -> str:
        if closer == "`" and self._text.startswith("`", self._at):
            self._at += 1
            return "`"
        return self._take(_OPERATOR)

    def _extend(self, pipeline: Pipeline, start: int) -> None:
        """Let a pipeline's span cover what was just read from `start` on."""
        if pipeline.start < 0:
            pipeline.start = start
        pipeline.end = self._at

    def _word(self, pipeline: Pipeline, closer: str, nesting: int) -> Word:
        start = self._at
        parts = []
        expands = False
        in_double_quotes = False
        while self._at < len(self._text):
            character = self._text[self._at]
            plain = self._take(_IN_DOUBLE_QUOTES if in_double_quotes else _BARE)
            if plain:
                parts.append(plain)
                if not in_double_quotes and _EXPANSION.search(plain):
                    expands = True
            elif character == "`" and closer == "`":
                break
            elif self._text.startswith(("`", "$(", "<(", ">("), self._at):
                parts.append(self._substitution(pipeline, nesting))
                expands = True
            elif character == "'":
                content, closing_quote = self._single_quoted()
                parts.append(content)
                if not closing_quote:
                    expands = True
            elif character == "\\":
                escaped = self._text[self._at + 1 : self._at + 2]
                self._at += 1 + len(escaped)
                parts.append(_unescaped(escaped, in_double_quotes))
                # On Windows this is part of a path.
                if escaped.isalnum() and not in_double_quotes:
                    expands = True
            elif character == '"':
                self._at += 1
                in_double_quotes = not in_double_quotes
            elif character == "$":
                self._at += 1
                parts.append("$")
                expands = True
            else:
                break
        # What a quote that is never closed means is left to the shell.
        return Word("".join(parts), start, self._at, expands or in_double_quotes)

    def _substitution(self, pipeline: Pipeline, nesting: int) -> str:
        """Read `$(...)` or its like, add the commands in it to the pipeline, and return its text."""
        start = self._at
        if self._text[start] == "`":
            closer = "`"
            self._at += 1
        else:
            closer = ")"
            self._at += 2
        inner = list(self.pipelines(closer, nesting + 1))
        is_arithmetic = self._text.startswith("$((", start)
        if not is_arithmetic:
            pipeline.commands += [command for nested in inner for command in nested.commands]
        return self._text[start : self._at]

    def _single_quoted(self) -> tuple[str, str]:
        """Read from an opening quote. Returns the content, and the closing quote if there is one."""
        self._at += 1
        content = self._take(_IN_SINGLE_QUOTES)
        closing_quote = self._text[self._at : self._at + 1]
        self._at += len(closing_quote)
        return content, closing_quote

    def _skip_documents(self) -> None:
        """Pass over the here-documents that the last line opened, which hold text and no commands."""
        for delimiter, pipeline in self._documents:
            start = self._at
            while self._at < len(self._text):
                line = self._rest_of_line()
                self._at = min(self._at + 1, len(self._text))
                if line.strip() == delimiter:
                    break
            pipeline.documents.append((start, self._at))
        self._documents.clear()

    def _rest_of_line(self) -> str:
        return self._take(_REST_OF_LINE)

    def _take(self, pattern: re.Pattern[str]) -> str:
        """Read what matches here, which may be nothing."""
        match = pattern.match(self._text, self._at)
        if not match:
            return ""
        self._at = match.end()
        return match[0]


def _unescaped(character: str, in_double_quotes: bool) -> str:
    """What a backslash and the character after it stand for."""
    if character == "\n":
        return ""
    if in_double_quotes and character not in '"\\`$':
        return "\\" + character
    return character
