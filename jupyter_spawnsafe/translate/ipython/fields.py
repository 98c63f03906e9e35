"""IPython's `{expression}` and `$name`, and the Python string that fills them in."""

from __future__ import annotations

import ast
import re
import string
from collections.abc import Callable

from jupyter_spawnsafe.syntax.parse import parse
from jupyter_spawnsafe.syntax.text import block_literal, literal

# In a template, each field is one lone surrogate. No source text holds one, and a shell lexer takes it for a letter.
FIELD = re.compile("[\ud800-\udfff]")
_FIRST_MARK, _MARKS = 0xD800, 0x800
_DOLLAR = re.compile(r"\$(\$?[\w.]+)|'")
_FILE_SUFFIX = re.compile(r".*\.(txt|csv|tsv|zip|gz|tar|json|py|sh|log|png|jpg|pt|pth|npy|yaml|bak|out)\Z")


class Untranslatable(Exception):
    """The message says why, in a clause."""


class Fields:
    """The expressions that the marks in one magic's text stand for."""

    def __init__(self, format_function: Callable[[], str]) -> None:
        self._expressions: list[str] = []
        self._format_function = format_function

    def mark(self, expression: str) -> str:
        if expression not in self._expressions:
            self._expressions.append(expression)
        if len(self._expressions) > _MARKS:
            raise Untranslatable("it has too many fields")
        return chr(_FIRST_MARK + self._expressions.index(expression))

    def expression(self, mark: str) -> str:
        return self._expressions[ord(mark) - _FIRST_MARK]

    def expand(self, text: str, is_defined: Callable[[str, bool], bool]) -> str:
        """Mark the fields of a line. As in IPython, if one of them would fail, the whole line is left to the shell.

        `is_defined` is asked about each name, and told whether the shell could mean it too.
        """
        try:
            parts = _split(text)
        except ValueError:
            return text
        if not all(_would_work(field, is_dollar, is_defined) for _, field, is_dollar in parts if field is not None):
            return text
        return "".join(before + ("" if field is None else self.mark(field.strip())) for before, field, _ in parts)

    def code(self, text: str) -> str:
        """A Python expression for the text."""
        expressions = [self.expression(mark) for mark in FIELD.findall(text)]
        pieces = FIELD.split(text)
        if not expressions:
            return literal(text)
        # Before Python 3.12 a field cannot hold a backslash, a `#` or the quotes of its string.
        quotes = [quote for quote in "\"'" if not re.search(rf"[{quote}\\#\n]", "".join(expressions))]
        if not quotes:
            calls = [f"{self._format_function()}(({expression}))" for expression in expressions]
            terms = [term for pair in zip(map(literal, pieces), [*calls, '""'], strict=True) for term in pair]
            return "(" + " + ".join(term for term in terms if term != '""') + ")"
        quote = min(quotes, key=text.count)
        escaped = [_in_f_string(piece, quote) for piece in pieces]
        fields = [
            f"{{({field})}}" if re.search(r"[:!=,]|^\{", _outline(field)) else f"{{{field}}}" for field in expressions
        ]
        return f"f{quote}" + "".join(piece + field for piece, field in zip(escaped, [*fields, ""], strict=True)) + quote

    def block_code(self, text: str) -> str:
        """A Python expression for text of several lines, whose fields are plain names."""
        if not FIELD.search(text):
            return block_literal(text)
        doubled = text.replace("{", "{{").replace("}", "}}")
        return "f" + block_literal(FIELD.sub(lambda mark: f"{{{self.expression(mark[0])}}}", doubled))


def _in_f_string(text: str, quote: str) -> str:
    escaped = "".join("\\" + quote if character == quote else repr(character)[1:-1] for character in text)
    return escaped.replace("{", "{{").replace("}", "}}")


def _outline(expression: str) -> str:
    """An expression without what stands in its innermost brackets."""
    return re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", expression)


def _split(text: str) -> list[tuple[str, str | None, bool]]:
    """Text, the field after it, and whether that was written with `$`, by the rules of IPython's DollarFormatter."""
    parts: list[tuple[str, str | None, bool]] = []
    for plain, field, specification, conversion in string.Formatter().parse(text):
        position, quotes_left, before = 0, plain.count("'"), ""
        for match in _DOLLAR.finditer(plain):
            if match[0] == "'":
                quotes_left -= 1
            elif quotes_left % 2 == 0:
                before += plain[position : match.start()]
                position = match.end()
                if match[1].startswith("$"):
                    before += match[1]
                else:
                    parts.append((before, match[1], True))
                    before = ""
        if field is not None:
            field += f":{specification}" if specification else ""
            field = f"({field}).__repr__()" if conversion in ("r", "a") else field
        parts.append((before + plain[position:], field, plain.endswith("$")))
    return parts


def _would_work(field: str, is_dollar: bool, is_defined: Callable[[str, bool], bool]) -> bool:
    try:
        parse(f"lambda: ({field}\n)")
        tree = ast.parse(field.strip(), mode="eval")
    except SyntaxError:
        return False
    names = [node for node in ast.walk(tree) if isinstance(node, (ast.Name, ast.arg))]
    own = {node.arg if isinstance(node, ast.arg) else node.id for node in names if not _is_read(node)}
    read = {node.id for node in names if isinstance(node, ast.Name)} - own
    # `$name.txt` asks for an attribute that a string lacks.
    asks_for_suffix = is_dollar and _FILE_SUFFIX.match(field)
    return not asks_for_suffix and "#" not in _outline(field) and all(is_defined(name, is_dollar) for name in read)


def _is_read(node: ast.Name | ast.arg) -> bool:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
