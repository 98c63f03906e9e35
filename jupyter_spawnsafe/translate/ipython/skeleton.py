"""Take IPython's syntax out of a cell, so that the rest can be parsed.

What is left is the cell's "skeleton": Python with a numbered call, a placeholder, where each magic or shell line stood.
The code inside `%time`, `%%capture` and their like stays code.
"""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from jupyter_spawnsafe.documents.document import Cell
from jupyter_spawnsafe.documents.ipython_lines import Statement, end_of_command, statement_at
from jupyter_spawnsafe.syntax.bindings import Binding, bindings
from jupyter_spawnsafe.syntax.parse import parse
from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.text import comment, dedent, indent
from jupyter_spawnsafe.syntax.tokens import has_code, indentation, lines_inside_strings
from jupyter_spawnsafe.translate.ipython.nbconvert_calls import magic_of_call

PLACEHOLDER = "_ipython_syntax_"

# Magics that are typed without their `%`. The groups are the indentation, the name and the word after it.
_AUTOMAGIC = regex(
    r"^([ \t]*)(pip3?|conda|mamba|uv|cd|ls|ll|pwd|mkdir|rmdir|cat|cp|mv|rm|env|set_env|run|time|timeit|matplotlib|pylab"
    r"|load_ext|reload_ext|autoreload|config|who|whos|history|clear|reset|lsmagic|tensorboard|spawnsafe|spawncheck)"
    r"(?:[ \t]*$|[ \t]+(?![ \t=,(\[#]|[-+*/%&|^@<>:!]{1,2}=)(\w*))",
    re.M,
)
_MAY_BE_IPYTHON = regex(r"\n[ \t\f]*[!%?]|=[ \t]*[!%]|\?[ \t]*\n|get_ipython\(")
_INDENTED = regex(r"(?:[^\S\n]*(?:#.*)?\n)*[ \t\f]+[^\s#]")
_HELP = regex(r"\s*[^\s#?][^#?\n]*\?\??\s*")
_COMMAND_WITH_QUESTION_MARK = regex(r"\s*(!|%\w+\s)|.*= *[!%]")
_CELL_MAGIC = regex(r"%%(\w+|!)(\s.*)?")
_PROMPT = regex(r"^[ \t]*(?:>>>(?: |$)|In \[\d+\]: )", re.M)
_ANY_PROMPT = regex(r"[ \t]*(?:>>>|In \[\d+\]:|\.\.\.+:|\.\.\.)(?: |$)")
_RUN_THEIR_CODE = regex(r"%%?(time|prun|memit)\Z|%%capture\Z")
_TIME_AND_PROFILE_OPTIONS = regex(r"^(--no-raise-error\s+|-[rq]\s+|-[lsTDti]\s*\S+\s+)+")
_FUTURE_IMPORT = regex(r"from __future__ import [^(\\;]*")
_TIMEIT_OPTIONS = regex(r"^(-[nrp] ?\d+\s*|-[tcq]\s+)+")
_MAX_NESTING = 20


class Line(NamedTuple):
    text: str
    typed: int
    """The number of the cell's line that it came from."""


class Magic(NamedTuple):
    name: str
    """Such as `%cd` or `%%bash`. `!` is a shell line, `!!` one whose output is wanted, and `?` is help.

    `start` and `stop` stand around the code of `%time`, and `misplaced` is a cell magic below the top of its cell.
    """
    arguments: str
    source: str
    """As typed, to be kept as a comment."""
    typed: int
    body: tuple[Line, ...] = ()

    @property
    def text(self) -> str:
        """The body as IPython passes it on."""
        if not self.body:
            return ""
        return _text_of(self.body).removesuffix("\n") + "\n"


@dataclass(frozen=True)
class Skeleton:
    cell: Cell
    code: str
    tree: ast.Module
    typed_lines: tuple[int, ...]
    """For each line of `code`, the line of the cell that it came from."""
    magics: tuple[Magic, ...] = ()
    """The argument of a placeholder is an index into these."""
    is_comment: bool = False
    """Whether all of the cell became comments: it is Markdown, raw, or does not parse."""

    @cached_property
    def bindings(self) -> list[Binding]:
        return bindings(self.tree, self.code)


def skeleton_of(cell: Cell, is_bound: Callable[[str], bool]) -> Skeleton:
    """Parse a cell. Raises SyntaxError, with the typed line, or TooDeep.

    `is_bound` tells whether an earlier cell binds a name, which then hides the magic of that name.
    """
    if "\0" in cell.text or (not cell.text.isascii() and re.search("[\ud800-\udfff]", cell.text)):
        raise SyntaxError("it holds a character that Python source cannot")
    if not _may_have_ipython_syntax(cell.text):
        return Skeleton(cell, cell.text, parse(cell.text), tuple(range(1, cell.text.count("\n") + 2)))
    extractor = _MagicExtractor(cell.text, is_bound)
    lines = extractor.extract([Line(text, number) for number, text in enumerate(cell.text.split("\n"), 1)], depth=0)
    code = _text_of(lines)
    try:
        tree = parse(code)
    except SyntaxError as error:
        number = min(max(error.lineno or 1, 1), len(lines))
        error.lineno = lines[number - 1].typed
        raise
    return Skeleton(cell, code, tree, tuple(line.typed for line in lines), tuple(extractor.magics))


def _may_have_ipython_syntax(text: str) -> bool:
    """A quick look, which errs on the side of yes."""
    is_indented = _INDENTED.match(text)
    return bool(is_indented or _MAY_BE_IPYTHON.search(f"\n{text}\n") or _AUTOMAGIC.search(text) or _has_prompts(text))


class _MagicExtractor:
    """Replaces the magics of one cell by placeholders. `depth` counts the magics that the lines stand inside."""

    def __init__(self, text: str, is_bound_earlier: Callable[[str], bool]) -> None:
        self.magics: list[Magic] = []
        self._text = text
        self._is_bound_earlier = is_bound_earlier
        self._variables: dict[str, bool] = {}

    def extract(self, lines: list[Line], depth: int) -> list[Line]:
        """The Python for a whole cell, or for the code inside a magic, which IPython reads the same way."""
        if depth > _MAX_NESTING:
            raise SyntaxError("its magics are nested too deeply")
        first = next((index for index, line in enumerate(lines) if has_code(line.text)), None)
        if first is None:
            return lines
        lines = _without_margin(lines, first)
        if _CELL_MAGIC.fullmatch(lines[first].text):
            return lines[:first] + self._replace_magic(_cell_magic(lines[first:]), "", depth)
        text = _text_of(lines)
        if _has_prompts(text):
            return self.extract([_without_prompt(line) for line in lines], depth + 1)
        result = []
        start = index = 0
        while index < len(lines):
            statement = self._statement_at(text, start, lines[index].text)
            count = text.count("\n", start, statement.end) + 1
            result += self._replace_statement(statement, lines[index : index + count], depth)
            start = statement.end + 1
            index += count
        return result

    def _statement_at(self, text: str, start: int, first_line: str) -> Statement:
        if self._is_automagic(first_line):
            return Statement(start, end_of_command(text, start), start + len(indentation(first_line)))
        return statement_at(text, start)

    def _is_automagic(self, line: str) -> bool:
        """Whether a line is a magic without its `%`."""
        match = _AUTOMAGIC.match(line)
        if not match:
            return False
        name, next_word = match[2], match[3]
        if next_word:
            # Two words in a row are never Python, unless the second is a keyword.
            return not keyword.iskeyword(next_word)
        if name not in self._variables:
            self._variables[name] = self._is_bound_earlier(name) or _may_bind(self._text, name)
        return not self._variables[name]

    def _replace_statement(self, statement: Statement, lines: list[Line], depth: int) -> list[Line]:
        source = _text_of(lines)
        typed = lines[0].typed
        margin = indentation(source)
        if _asks_for_help(source):
            return self._replace_magic(Magic("?", "", source.strip(), typed), margin, depth)
        if statement.escape is not None:
            escape = statement.escape - statement.start
            return self._replace_magic(_line_magic(source, escape, typed), source[:escape], depth)
        call = magic_of_call(source.strip()) if "get_ipython(" in source else None
        if not call:
            return lines
        body = tuple(Line(part, typed) for part in call.body.split("\n")) if call.body else ()
        magic = Magic(call.name, call.arguments, source.strip(), typed, body)
        replacement = self._replace_magic(magic, margin + call.target, depth)
        if call.comment:
            replacement.insert(0, Line(margin + call.comment, typed))
        return replacement

    def _replace_magic(self, magic: Magic, before: str, depth: int) -> list[Line]:
        """The lines for a magic that stands after `before`: indentation, and perhaps the target of an assignment."""
        bare_name = magic.name.lstrip("%")
        is_cell_magic = magic.name.startswith("%%")
        once = self._timed_once(magic, before) if bare_name == "timeit" else None
        if once:
            return [Line(f"{before}# %timeit, run once:", magic.typed), *self._replace_magic(once, before, depth)]
        if not _RUN_THEIR_CODE.match(magic.name) or not (is_cell_magic or magic.arguments):
            return [Line(before + self._placeholder(magic), magic.typed)]

        if is_cell_magic:
            body = self.extract(list(magic.body), depth + 1)
        else:
            code = _TIME_AND_PROFILE_OPTIONS.sub("", magic.arguments)
            body = self.extract([Line(before.lstrip() + code, magic.typed)], depth + 1)
        margin = indentation(before)
        if bare_name == "capture":
            return self._captured(magic, margin, body)
        if bare_name == "time":
            return self._timed(magic, margin, body)
        return [Line(margin + comment(magic.name), magic.typed), *_indented(body, margin)]

    def _timed(self, magic: Magic, margin: str, body: list[Line]) -> list[Line]:
        """The code of `%time`, between a placeholder that starts a clock and one that reads it."""
        last_line = body[-1].typed if body else magic.typed
        while body and not body[-1].text.strip():
            body.pop()
        variable = "cell_started" if magic.name == "%%time" else "started"
        start = self._placeholder(magic._replace(name="start", arguments=variable))
        stop = self._placeholder(magic._replace(name="stop", arguments=variable))
        return [Line(margin + start, magic.typed), *_indented(body, margin), Line(margin + stop, last_line)]

    def _timed_once(self, magic: Magic, before: str) -> Magic | None:
        """`%timeit` as `%time`, unless its result is wanted, or a name that it kept to itself would now replace one."""
        code = _TIMEIT_OPTIONS.sub("", magic.arguments)
        body = magic.body
        if code:
            body = (Line(code, magic.typed), *body)
        text = _text_of(body)
        is_assigned = bool(before.strip())
        has_other_options = code.startswith("-")
        if is_assigned or has_other_options or not text.strip():
            return None
        try:
            tree = parse(dedent(text))
        except SyntaxError:
            return None
        names = {binding.name for binding in bindings(tree, text) if binding.is_global}
        if any(self._is_used_outside(name, magic) for name in names):
            return None
        if magic.name.startswith("%%"):
            return magic._replace(name="%%time", arguments="", body=body)
        return magic._replace(name="%time", arguments=code, body=body)

    def _is_used_outside(self, name: str, magic: Magic) -> bool:
        shares_its_cell = not magic.body and len(self._text) > len(magic.source)
        return (shares_its_cell and self._text.count(name) > 1) or self._is_bound_earlier(name)

    def _captured(self, magic: Magic, margin: str, body: list[Line]) -> list[Line]:
        """The code of `%%capture`, in a `with` block."""
        options, hash_sign, remark = magic.arguments.partition("#")
        variables = [word for word in options.split() if word.isidentifier() and not keyword.iskeyword(word)]
        head = f"{margin}with {self._placeholder(magic)}"
        if variables:
            head += f" as {variables[0]}"
        head += ":"
        if hash_sign:
            head += f"  #{remark}"
        # A `__future__` import cannot stand in a block.
        future_imports = [line for line in body if _FUTURE_IMPORT.fullmatch(line.text)]
        body = [line for line in body if line not in future_imports]
        if not any(has_code(line.text) for line in body):
            body.append(Line("pass", magic.typed))
        return [*future_imports, Line(head, magic.typed), *_indented(body, margin + "    ")]

    def _placeholder(self, magic: Magic) -> str:
        self.magics.append(magic)
        return f"{PLACEHOLDER}({len(self.magics) - 1})"


def _may_bind(text: str, name: str) -> bool:
    """Whether text that cannot be parsed yet looks as if it binds a name."""
    return bool(re.search(rf"\b{name}[ \t]*[=,:)]|(?:\b(?:as|import|def|class|for)|,)[ \t]+{name}\b", text))


def _asks_for_help(source: str) -> bool:
    """Whether a statement is `name?` or `name??`."""
    return "?" in source and bool(_HELP.fullmatch(source)) and not _COMMAND_WITH_QUESTION_MARK.match(source)


def _cell_magic(lines: list[Line]) -> Magic:
    head, *body = lines
    name, arguments = _split_name(head.text)
    return Magic(name, arguments, _text_of(lines).rstrip(), head.typed, tuple(body))


def _line_magic(source: str, escape: int, typed: int) -> Magic:
    """The magic, shell line or request for help that starts at the offset `escape` of a statement."""
    command = _joined(source[escape:])
    is_assigned = bool(source[:escape].strip())
    if command.startswith("!!"):
        name, arguments = "!!", command[2:]
    elif command.startswith("!"):
        name = "!!" if is_assigned else "!"
        arguments = command[1:]
    elif command.startswith("?"):
        name, arguments = "?", ""
    else:
        name, arguments = _split_name("%" + command.removeprefix("%"))
    if name.startswith("%%"):
        # A cell magic counts only at the top of its cell.
        name = "misplaced"
    return Magic(name, arguments.strip(), source.strip(), typed)


def _joined(command: str) -> str:
    """Make one line of those that backslashes join. The space around each break goes, unless it is inside quotes."""
    pieces = command.split("\\\n")
    double_quotes = single_quotes = 0
    for index in range(len(pieces) - 1):
        double_quotes += pieces[index].count('"')
        single_quotes += pieces[index].count("'")
        if double_quotes % 2 == 0 and single_quotes % 2 == 0:
            pieces[index] = pieces[index].rstrip()
            pieces[index + 1] = pieces[index + 1].lstrip()
    return " ".join(pieces).rstrip()


def _split_name(command: str) -> tuple[str, str]:
    """The name of a magic, and its arguments."""
    # Colab's notebooks often have a space after the `%`.
    command = re.sub(r"^% +", "%", command)
    name = re.split(r"[\s(]", command, maxsplit=1)[0]
    return name, command[len(name) :].strip()


def _text_of(lines: Iterable[Line]) -> str:
    return "\n".join(line.text for line in lines)


def _indented(lines: list[Line], prefix: str) -> list[Line]:
    texts = indent(_text_of(lines), prefix).split("\n")
    return [Line(text, line.typed) for text, line in zip(texts, lines, strict=False)]


def _without_margin(lines: list[Line], first: int) -> list[Line]:
    """Like IPython, take the first line's indentation off every line, in strings too."""
    margin = indentation(lines[first].text)
    # A form feed sets the column back to 0.
    if not margin or margin.endswith("\f"):
        return lines
    return [Line(line.text.removeprefix(margin), line.typed) for line in lines]


def _has_prompts(text: str) -> bool:
    """Whether the text was pasted from a session, with its `>>>` or `In [1]:`."""
    if ">>>" not in text and "In [" not in text:
        return False
    inside = lines_inside_strings(text)
    return any(_PROMPT.match(line) and index not in inside for index, line in enumerate(text.split("\n")))


def _without_prompt(line: Line) -> Line:
    prompt = _ANY_PROMPT.match(line.text)
    if not prompt:
        return line
    return Line(line.text[prompt.end() :], line.typed)
