"""Split shell text into pipelines, commands and words. It accepts any text, and runs none."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from jupyter_spawnsafe.translate.ipython.fields import Untranslatable

_SPACE = re.compile(r"(?:[^\S\n]|\\\n)*")
_REDIRECT = re.compile(r"(?:\d{0,2}|&)(?:<<<|<<-?|>>|>\||[<>]&|<>|[<>](?!\())")
_OPERATOR = re.compile(r"&&|\|\||\|&|;;|[;&|()\n]")
_BARE = re.compile(r"""[^\s;&|<>()'"\\`$]+""")
_IN_QUOTES = re.compile(r"""[^"\\`$]+""")
_KEYWORDS = frozenset({"if", "then", "elif", "else", "fi", "do", "done", "while", "until", "!", "{", "}", "esac"})
_MAX_NESTING = 30


@dataclass(frozen=True)
class Word:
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
    is_piped_to: bool = False


@dataclass
class Pipeline:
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


@dataclass(frozen=True)
class ShellText:
    pipelines: list[Pipeline]
    comments: list[str]
    functions: set[str]


def lex(text: str) -> ShellText:
    lexer = _Lexer(text)
    return ShellText(list(lexer.pipelines("", 0)), lexer.comments, lexer.functions)


class _Lexer:
    def __init__(self, text: str) -> None:
        self.comments: list[str] = []
        self.functions: set[str] = set()
        self._text, self._at = text, 0
        self._documents: list[tuple[str, Pipeline]] = []

    def pipelines(self, closer: str, nesting: int) -> Iterator[Pipeline]:
        if nesting > _MAX_NESTING:
            raise Untranslatable("its commands are nested too deeply")
        pipeline, command, depth = Pipeline(-1, -1), Command(), 0
        while True:
            self._take(_SPACE)
            start = self._at
            if self._text.startswith("#", start):
                self.comments.append(self._rest_of_line())
            elif redirect := self._take(_REDIRECT):
                self._take(_SPACE)
                target = self._word(pipeline, closer, nesting)
                command.redirects.append((redirect, target))
                if redirect.lstrip("0123456789") in ("<<", "<<-"):
                    self._documents.append((target.value, pipeline))
                self._extend(pipeline, start)
            elif (operator := self._operator(closer)) is None:
                word = self._word(pipeline, closer, nesting)
                if command.words or word.value not in _KEYWORDS:
                    command.words.append(word)
                    self._extend(pipeline, start)
            else:
                closes = not operator or (operator == closer and not depth)
                if operator == "(" and command.words:
                    self.functions.add(command.words[-1].value)
                is_case_pattern = operator == ")" and not depth and not closes
                if (command.words or command.redirects) and not is_case_pattern:
                    pipeline.commands.append(command)
                waits = operator == "\n" and command.is_piped_to and not command.words
                command = Command(is_piped_to=operator in ("|", "|&") or waits)
                if not command.is_piped_to:
                    pipeline.ending, pipeline.depth = operator, depth
                    yield from [pipeline] if pipeline.commands and not is_case_pattern else ()
                    pipeline = Pipeline(-1, -1)
                if closes:
                    return
                depth = max(depth + (operator == "(") - (operator == ")"), 0)
                if operator == "\n":
                    self._skip_documents()

    def _operator(self, closer: str) -> str | None:
        """Empty at the end of the text."""
        if closer == "`" and self._text.startswith("`", self._at):
            self._at += 1
            return "`"
        return "" if self._at >= len(self._text) else self._take(_OPERATOR) or None

    def _extend(self, pipeline: Pipeline, start: int) -> None:
        pipeline.start, pipeline.end = start if pipeline.start < 0 else pipeline.start, self._at

    def _word(self, pipeline: Pipeline, closer: str, nesting: int) -> Word:
        text, start = self._text, self._at
        parts, expands, quoted = [], False, False
        while self._at < len(text):
            here, character = self._at, text[self._at]
            if plain := self._take(_IN_QUOTES if quoted else _BARE):
                parts.append(plain)
                expands |= not quoted and bool(re.search(r"[*\[{]|^~|^[^:]*\?", plain))
            elif character == "`" and closer == "`":
                break
            elif character == "`" or text.startswith(("$(", "<(", ">("), here):
                self._at += 1 if character == "`" else 2
                inner = list(self.pipelines("`" if character == "`" else ")", nesting + 1))
                if not text.startswith("$((", here):
                    pipeline.commands += [command for nested in inner for command in nested.commands]
                parts.append(text[here : self._at])
                expands = True
            elif character == "'":
                end = text.find("'", here + 1)
                self._at = len(text) if end < 0 else end + 1
                parts.append(text[here + 1 : self._at].removesuffix("'"))
                expands |= end < 0
            elif character == "\\":
                escaped = text[here + 1 : here + 2]
                expands |= escaped.isalnum() and not quoted  # On Windows this is part of a path.
                parts.append(
                    "" if escaped == "\n" else "\\" + escaped if quoted and escaped not in '"\\`$' else escaped
                )
                self._at = min(here + 2, len(text))
            elif character in '"$':
                quoted ^= character == '"'
                expands |= character == "$"
                parts.append(character.strip('"'))
                self._at += 1
            else:
                break
        return Word("".join(parts), start, self._at, expands or quoted)

    def _skip_documents(self) -> None:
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
        start, end = self._at, self._text.find("\n", self._at)
        self._at = len(self._text) if end < 0 else end
        return self._text[start : self._at]

    def _take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self._text, self._at)
        self._at = match.end() if match else self._at
        return match[0] if match else ""
