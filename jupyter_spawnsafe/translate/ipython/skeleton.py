"""Lift IPython's syntax out of a cell, leaving Python with a numbered call in the place of each magic."""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from jupyter_spawnsafe.documents.document import Cell
from jupyter_spawnsafe.syntax.bindings import Binding, bindings
from jupyter_spawnsafe.syntax.parse import parse
from jupyter_spawnsafe.syntax.text import comment, dedent, indent
from jupyter_spawnsafe.syntax.tokens import end_of_command, lines_inside_strings, statement_at
from jupyter_spawnsafe.translate.ipython.nbconvert_calls import magic_of_call

PLACEHOLDER = "_ipython_syntax_"

# Magics that are typed without their `%`.
_AUTOMAGIC = re.compile(
    r"^([ \t]*)(pip3?|conda|mamba|uv|cd|ls|ll|pwd|mkdir|rmdir|cat|cp|mv|rm|env|set_env|run|time|timeit|matplotlib|pylab"
    r"|load_ext|reload_ext|autoreload|config|who|whos|history|clear|reset|lsmagic|tensorboard|spawnsafe|spawncheck)"
    r"(?:[ \t]*$|[ \t]+(?![ \t=,(\[#]|[-+*/%&|^@<>:!]{1,2}=)(\w*))",
    re.M,
)
_MAY_BE_IPYTHON = re.compile(r"\n[ \t\f]*[!%?]|=[ \t]*[!%]|\?[ \t]*\n|get_ipython\(")
_INDENTED = re.compile(r"(?:[^\S\n]*(?:#.*)?\n)*[ \t\f]+[^\s#]")
_HELP = re.compile(r"\s*[^\s#?][^#?\n]*\?\??\s*")
_PROMPT = re.compile(r"^[ \t]*(?:>>>(?: |$)|In \[\d+\]: )", re.M)
_ANY_PROMPT = re.compile(r"[ \t]*(?:>>>|In \[\d+\]:|\.\.\.+:|\.\.\.)(?: |$)")
_RUN_THEIR_CODE = re.compile(r"%%?(time|prun|memit)\Z|%%capture\Z")
_TIMEIT_OPTIONS = re.compile(r"^(-[nrp] ?\d+\s*|-[tcq]\s+)+")
_MAX_NESTING = 20


@dataclass(frozen=True)
class Line:
    text: str
    typed: int


@dataclass(frozen=True)
class Magic:
    name: str
    """Such as `%cd` or `%%bash`. `!` is a shell line, `!!` one whose output is wanted, and `?` is help."""
    arguments: str
    source: str
    """As typed, to be kept as a comment."""
    typed: int
    body: tuple[Line, ...] = ()

    @property
    def text(self) -> str:
        """The body as IPython passes it on."""
        return "\n".join(line.text for line in self.body).removesuffix("\n") + "\n" if self.body else ""


@dataclass(frozen=True)
class Skeleton:
    cell: Cell
    code: str
    tree: ast.Module
    typed_lines: tuple[int, ...]
    magics: tuple[Magic, ...] = ()
    is_comment: bool = False

    @cached_property
    def bindings(self) -> list[Binding]:
        return bindings(self.tree, self.code)


def skeleton_of(cell: Cell, is_bound: Callable[[str], bool]) -> Skeleton:
    """`is_bound` tells whether an earlier cell hides a magic. Raises SyntaxError, with the typed line, or TooDeep."""
    if "\0" in cell.text or (not cell.text.isascii() and re.search("[\ud800-\udfff]", cell.text)):
        raise SyntaxError("it holds a character that Python source cannot")
    if not _has_ipython_syntax(cell.text):
        return Skeleton(cell, cell.text, parse(cell.text), tuple(range(1, cell.text.count("\n") + 2)))
    lifter = _Lifter(cell.text, is_bound)
    lines = lifter.cell([Line(text, number) for number, text in enumerate(cell.text.split("\n"), 1)], 0)
    code = "\n".join(line.text for line in lines)
    try:
        return Skeleton(cell, code, parse(code), tuple(line.typed for line in lines), tuple(lifter.magics))
    except SyntaxError as error:
        error.lineno = lines[min(max(error.lineno or 1, 1), len(lines)) - 1].typed
        raise


def _has_ipython_syntax(text: str) -> bool:
    """A quick look, which errs on the side of yes."""
    is_indented = _INDENTED.match(text)
    return bool(is_indented or _MAY_BE_IPYTHON.search(f"\n{text}\n") or _AUTOMAGIC.search(text) or _has_prompts(text))


def _may_bind(text: str, name: str) -> bool:
    return bool(re.search(rf"\b{name}[ \t]*[=,:)]|(?:\b(?:as|import|def|class|for)|,)[ \t]+{name}\b", text))


class _Lifter:
    def __init__(self, text: str, is_bound_earlier: Callable[[str], bool]) -> None:
        self.magics: list[Magic] = []
        self._text, self._is_bound_earlier = text, is_bound_earlier
        self._hidden: dict[str, bool] = {}

    def cell(self, lines: list[Line], depth: int) -> list[Line]:
        if depth > _MAX_NESTING:
            raise SyntaxError("its magics are nested too deeply")
        first = next((index for index, line in enumerate(lines) if line.text.strip()[:1] not in ("", "#")), None)
        if first is None:
            return lines
        lines = _without_margin(lines, first)
        if re.fullmatch(r"%%(\w+|!)(\s.*)?", lines[first].text):
            head, body = lines[first], tuple(lines[first + 1 :])
            name, arguments = _split_name(head.text)
            source = "\n".join(line.text for line in lines[first:]).rstrip()
            return [*lines[:first], *self._magic(Magic(name, arguments, source, head.typed, body), "", depth)]
        text = "\n".join(line.text for line in lines)
        if _has_prompts(text):
            return self.cell([_without_prompt(line) for line in lines], depth + 1)
        return list(self._statements(text, lines, depth))

    def _statements(self, text: str, lines: list[Line], depth: int) -> Iterator[Line]:
        start = index = 0
        while index < len(lines):
            automagic = self._automagic(lines[index].text)
            statement = None if automagic is not None else statement_at(text, start)
            end = statement.end if statement else end_of_command(text, start)
            count = text.count("\n", start, end) + 1
            source, typed = text[start:end], lines[index].typed
            escape = automagic if not statement else None if statement.escape is None else statement.escape - start
            margin = source[: len(source) - len(source.lstrip(" \t\f"))]
            if "?" in source and _HELP.fullmatch(source) and not re.match(r"\s*(!|%\w+\s)|.*= *[!%]", source):
                yield from self._magic(Magic("?", "", source.strip(), typed), margin, depth)
            elif escape is not None:
                yield from self._magic(_line_magic(source, escape, typed), source[:escape], depth)
            elif "get_ipython(" in source and (call := magic_of_call(source.strip())):
                body = tuple(Line(part, typed) for part in call.body.split("\n")) if call.body else ()
                magic = Magic(call.name, call.arguments, source.strip(), typed, body)
                yield from [Line(margin + call.comment, typed)] if call.comment else ()
                yield from self._magic(magic, margin + call.target, depth)
            else:
                yield from lines[index : index + count]
            start, index = end + 1, index + count

    def _automagic(self, line: str) -> int | None:
        """Where the magic starts, if the line is one without its `%`."""
        match = _AUTOMAGIC.match(line)
        if not match:
            return None
        name, word = match[2], match[3]
        if word and keyword.iskeyword(word):
            return None
        if not word and name not in self._hidden:
            self._hidden[name] = self._is_bound_earlier(name) or _may_bind(self._text, name)
        # Two words in a row are never Python.
        return len(match[1]) if word or not self._hidden[name] else None

    def _magic(self, magic: Magic, before: str, depth: int) -> list[Line]:
        """The lines for a magic that stands after `before`: indentation, and perhaps the target of an assignment."""
        if magic.name.lstrip("%") == "timeit" and (once := self._timed_once(magic, before)):
            return [Line(f"{before}# {magic.name[-7:]}, run once:", magic.typed), *self._magic(once, before, depth)]
        if not _RUN_THEIR_CODE.match(magic.name) or (magic.name[1] != "%" and not magic.arguments):
            return [Line(before + self._placeholder(magic), magic.typed)]
        margin = before[: len(before) - len(before.lstrip(" \t\f"))]
        if magic.name.startswith("%%"):
            body = self.cell(list(magic.body), depth + 1)
        else:
            code = re.sub(r"^(--no-raise-error\s+|-[rq]\s+|-[lsTDti]\s*\S+\s+)+", "", magic.arguments)
            body = self.cell([Line(before.lstrip() + code, magic.typed)], depth + 1)
        if magic.name == "%%capture":
            return self._capture(magic, margin, body)
        last = body[-1].typed if body else magic.typed
        if magic.name.lstrip("%") != "time":
            return [Line(margin + comment(magic.name), magic.typed), *_indented(body, margin)]
        while body and not body[-1].text.strip():
            body.pop()
        variable = "cell_started" if magic.name == "%%time" else "started"
        start, stop = (self._placeholder(replace(magic, name=name, arguments=variable)) for name in ("start", "stop"))
        return [Line(margin + start, magic.typed), *_indented(body, margin), Line(margin + stop, last)]

    def _timed_once(self, magic: Magic, before: str) -> Magic | None:
        """`%timeit` as `%time`, unless its result is wanted, or a name that it kept to itself would now replace one."""
        code = _TIMEIT_OPTIONS.sub("", magic.arguments)
        body = (*([Line(code, magic.typed)] if code else []), *magic.body)
        text = "\n".join(line.text for line in body)
        try:
            names = {binding.name for binding in bindings(parse(dedent(text)), text) if binding.is_global}
        except SyntaxError:
            return None
        if (
            before.strip()
            or not text.strip()
            or code.startswith("-")
            or any(self._is_used(name, magic) for name in names)
        ):
            return None
        is_cell = magic.name.startswith("%%")
        return replace(magic, name=magic.name.removesuffix("it"), arguments="" if is_cell else code, body=body)

    def _is_used(self, name: str, magic: Magic) -> bool:
        is_in_this_cell = not magic.body and len(self._text) > len(magic.source) and self._text.count(name) > 1
        return is_in_this_cell or self._is_bound_earlier(name)

    def _capture(self, magic: Magic, margin: str, body: list[Line]) -> list[Line]:
        words = magic.arguments.partition("#")[0].split()
        name = next((word for word in words if word.isidentifier() and not keyword.iskeyword(word)), None)
        if all(line.text.strip()[:1] in ("", "#") for line in body):
            body = [*body, Line("pass", magic.typed)]
        future = [line for line in body if re.fullmatch(r"from __future__ import [^(\\;]*", line.text)]
        body = [line for line in body if line not in future]
        note = "  #" + magic.arguments.partition("#")[2] if "#" in magic.arguments else ""
        head = f"{margin}with {self._placeholder(magic)}{f' as {name}' if name else ''}:{note}"
        return [*future, Line(head, magic.typed), *_indented(body or [Line("pass", magic.typed)], margin + "    ")]

    def _placeholder(self, magic: Magic) -> str:
        self.magics.append(magic)
        return f"{PLACEHOLDER}({len(self.magics) - 1})"


def _line_magic(source: str, escape: int, typed: int) -> Magic:
    command = _joined(source[escape:])
    is_assigned = bool(source[:escape].strip())
    if command.startswith("!"):
        name, arguments = ("!!", command[2:]) if command[1:2] == "!" else ("!!" if is_assigned else "!", command[1:])
    elif command.startswith("?"):
        name, arguments = "?", ""
    else:
        name, arguments = _split_name(command if command.startswith("%") else f"%{command}")
        # A cell magic counts only at the top of its cell.
        name = "misplaced" if name.startswith("%%") else name
    return Magic(name, arguments.strip(), source.strip(), typed)


def _joined(command: str) -> str:
    """One line out of several. The layout of the continued lines goes, unless it is inside quotes."""
    pieces, quotes = command.split("\\\n"), [0, 0]
    for index, piece in enumerate(pieces[:-1]):
        quotes = [quotes[0] + piece.count('"'), quotes[1] + piece.count("'")]
        if not (quotes[0] % 2 or quotes[1] % 2):
            pieces[index], pieces[index + 1] = piece.rstrip(), pieces[index + 1].lstrip()
    return " ".join(pieces).rstrip()


def _split_name(command: str) -> tuple[str, str]:
    # Colab's notebooks often have a space after the `%`.
    command = re.sub(r"^% +", "%", command)
    name = re.split(r"[\s(]", command, maxsplit=1)[0]
    return name, command[len(name) :].strip()


def _indented(lines: list[Line], prefix: str) -> list[Line]:
    texts = indent("\n".join(line.text for line in lines), prefix).split("\n")
    return [Line(text, line.typed) for text, line in zip(texts, lines, strict=False)]


def _without_margin(lines: list[Line], first: int) -> list[Line]:
    """Like IPython, take the first line's indentation off every line, in strings too."""
    text = lines[first].text
    margin = text[: len(text) - len(text.lstrip(" \t\f"))]
    if not margin.rpartition("\f")[2]:
        return lines
    return [Line(line.text.removeprefix(margin), line.typed) for line in lines]


def _has_prompts(text: str) -> bool:
    if ">>>" not in text and "In [" not in text:
        return False
    inside = lines_inside_strings(text)
    return any(_PROMPT.match(line) and index not in inside for index, line in enumerate(text.split("\n")))


def _without_prompt(line: Line) -> Line:
    prompt = _ANY_PROMPT.match(line.text)
    return Line(line.text[prompt.end() :], line.typed) if prompt else line
