"""IPython's `{expression}` and `$name` in a magic or a shell line, and the Python string that fills them in.

While such a line is lexed and rewritten, each of these fields is one character, its "mark".
"""

from __future__ import annotations

import ast
import re
import string
from collections.abc import Callable, Iterator
from typing import NamedTuple

from jupyter_spawnsafe.syntax.parse import parse
from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.scopes import names_bound_by
from jupyter_spawnsafe.syntax.text import block_literal, literal
from jupyter_spawnsafe.syntax.tree import all_nodes

# A mark is a lone surrogate. No source text holds one, and a shell lexer takes it for a letter.
FIELD = regex("[\ud800-\udfff]")
_FIRST_MARK = 0xD800
_MARK_COUNT = 0x800
_DOLLAR_OR_QUOTE = regex(r"\$(\$?[\w.]+)|'")
_FILE_SUFFIX = regex(r".*\.(txt|csv|tsv|zip|gz|tar|json|py|sh|log|png|jpg|pt|pth|npy|yaml|bak|out)\Z")


class Untranslatable(Exception):
    """A magic or a shell line has no translation. The message says why, in a clause."""


class Fields:
    """The expressions that the marks in one magic's text stand for."""

    def __init__(self, format_function: Callable[[], str]) -> None:
        """`format_function` spells the builtin `format`. It is called only if that is needed."""
        self._expressions: list[str] = []
        self._format_function = format_function

    def mark(self, expression: str) -> str:
        """The mark for an expression."""
        if expression not in self._expressions:
            self._expressions.append(expression)
        if len(self._expressions) > _MARK_COUNT:
            raise Untranslatable("it has too many fields")
        return chr(_FIRST_MARK + self._expressions.index(expression))

    def expression(self, mark: str) -> str:
        return self._expressions[ord(mark) - _FIRST_MARK]

    def expand(self, text: str, is_defined: Callable[[str, bool], bool]) -> str:
        """Mark the fields of a line. As in IPython, if one of them would fail, the whole line is left to the shell.

        `is_defined` is asked about each name, and told whether the shell could mean it too.
        """
        try:
            parts = list(_split(text))
        except ValueError:
            return text
        if not all(_would_work(part, is_defined) for part in parts if isinstance(part, _Field)):
            return text
        return "".join(self.mark(part.expression.strip()) if isinstance(part, _Field) else part for part in parts)

    def code(self, text: str) -> str:
        """A Python expression for the text."""
        expressions = [self.expression(mark) for mark in FIELD.findall(text)]
        if not expressions:
            return literal(text)
        pieces = FIELD.split(text)
        # Before Python 3.12 a field cannot hold a backslash, a `#` or the quotes of its string.
        quotes = [quote for quote in "\"'" if not re.search(rf"[{quote}\\#\n]", "".join(expressions))]
        if quotes:
            return _f_string(pieces, expressions, min(quotes, key=text.count))
        return _concatenation(pieces, expressions, self._format_function())

    def block_code(self, text: str) -> str:
        """A Python expression for text of several lines, whose fields are plain names."""
        if not FIELD.search(text):
            return block_literal(text)
        template = FIELD.sub(lambda mark: "{" + self.expression(mark[0]) + "}", _with_braces_doubled(text))
        return "f" + block_literal(template)


def _f_string(pieces: list[str], expressions: list[str], quote: str) -> str:
    """`pieces` are the texts around the expressions, so there is one more of them."""
    body = _escaped(pieces[0], quote)
    for expression, piece in zip(expressions, pieces[1:], strict=True):
        # Bare, these would be taken for a format, a conversion or a doubled brace.
        if re.search(r"[:!=,]|^\{", _without_inner_brackets(expression)):
            expression = f"({expression})"
        body += "{" + expression + "}" + _escaped(piece, quote)
    return f"f{quote}{body}{quote}"


def _concatenation(pieces: list[str], expressions: list[str], format_function: str) -> str:
    terms = [literal(pieces[0])]
    for expression, piece in zip(expressions, pieces[1:], strict=True):
        terms += [f"{format_function}(({expression}))", literal(piece)]
    return "(" + " + ".join(term for term in terms if term != '""') + ")"


def _escaped(text: str, quote: str) -> str:
    """Text as it has to be written inside an f-string."""
    escaped = "".join(repr(character)[1:-1] for character in text)
    return _with_braces_doubled(escaped.replace(quote, "\\" + quote))


def _with_braces_doubled(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _without_inner_brackets(expression: str) -> str:
    return re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", expression)


class _Field(NamedTuple):
    expression: str
    has_dollar: bool
    """Whether it was written with `$`, so that the shell could mean it too."""


def _split(text: str) -> Iterator[str | _Field]:
    """Plain text and fields, by the rules of IPython's DollarFormatter. Raises ValueError for a stray brace."""
    for plain, expression, format_spec, conversion in string.Formatter().parse(text):
        yield from _split_at_dollars(plain)
        if expression is None:
            continue
        if format_spec:
            # For IPython the colon is a part of the expression, as in a slice.
            expression += f":{format_spec}"
        if conversion in ("r", "a"):
            expression = f"({expression}).__repr__()"
        yield _Field(expression, has_dollar=plain.endswith("$"))


def _split_at_dollars(text: str) -> Iterator[str | _Field]:
    """`$name` is a field and `$$name` is the shell's `$name`, unless an odd number of single quotes follows."""
    position = 0
    quotes_left = text.count("'")
    for match in _DOLLAR_OR_QUOTE.finditer(text):
        if match[0] == "'":
            quotes_left -= 1
        elif quotes_left % 2 == 0:
            yield text[position : match.start()]
            position = match.end()
            if match[1].startswith("$"):
                yield match[1]
            else:
                yield _Field(match[1], has_dollar=True)
    yield text[position:]


def _would_work(field: _Field, is_defined: Callable[[str, bool], bool]) -> bool:
    """Whether IPython could evaluate a field, as far as that can be told without running it."""
    try:
        # First, because only this guards against code that is too deep or does not compile.
        parse(f"lambda: ({field.expression}\n)")
        tree = ast.parse(field.expression.strip(), mode="eval")
    except SyntaxError:
        return False
    # `$name.txt` asks for an attribute that a string lacks.
    if field.has_dollar and _FILE_SUFFIX.match(field.expression):
        return False
    if "#" in _without_inner_brackets(field.expression):
        return False
    mentioned = {node.id for node in all_nodes(tree) if isinstance(node, ast.Name)}
    bound = {name for node in all_nodes(tree) for name in names_bound_by(node)}
    return all(is_defined(name, field.has_dollar) for name in mentioned - bound)
