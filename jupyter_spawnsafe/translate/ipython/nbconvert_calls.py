"""Recognise `get_ipython().run_line_magic(...)` and its like, which is how nbconvert writes magics into a script."""

from __future__ import annotations

import ast
from typing import NamedTuple

from jupyter_spawnsafe.syntax.parse import parse
from jupyter_spawnsafe.syntax.tree import string_value

_SHELL_METHODS = {"system": "!", "system_raw": "!", "system_piped": "!", "getoutput": "!!"}


class MagicCall(NamedTuple):
    """A call, in the parts that it would have as a magic."""

    target: str
    """`x = `, if the result is assigned."""
    name: str
    arguments: str
    body: str
    comment: str
    """The comments on its lines, joined."""


def magic_of_call(source: str) -> MagicCall | None:
    """The magic that a statement calls, if all of it is known before the run."""
    try:
        statements = parse(source).body
    except SyntaxError:
        return None
    if len(statements) != 1 or not isinstance(statements[0], (ast.Expr, ast.Assign)):
        return None
    statement = statements[0]
    call = statement.value
    if not isinstance(call, ast.Call) or call.keywords or call.lineno > 1:
        return None
    if not isinstance(call.func, ast.Attribute) or not is_shell_method(call.func):
        return None
    texts = []
    for argument in call.args:
        text = _text(argument)
        if text is None or _cannot_be_typed(text):
            return None
        texts.append(text)
    parts = _magic_parts(call.func.attr, texts, is_assigned=isinstance(statement, ast.Assign))
    # The columns of `ast` count bytes.
    lines = source.encode().split(b"\n")
    target = lines[0][: call.col_offset].decode()
    is_in_parentheses = target.count("(") != target.count(")")
    if parts is None or is_in_parentheses:
        return None
    name, arguments, body = parts
    return MagicCall(target, name, arguments.strip(), body, _comments(lines, statement))


def is_shell_method(node: ast.AST) -> bool:
    """Whether this is `get_ipython().something`."""
    match node:
        case ast.Attribute(value=ast.Call(func=ast.Name(id="get_ipython"), args=[])):
            return True
    return False


def _magic_parts(method: str, texts: list[str], is_assigned: bool) -> tuple[str, str, str] | None:
    """The name, the arguments and the body of the magic that a method of the shell runs."""
    match method, texts:
        case _, [command] if method in _SHELL_METHODS:
            return _SHELL_METHODS[method], command, ""
        case "magic", [command]:
            name, _, arguments = command.lstrip("%").partition(" ")
            return f"%{name}", arguments, ""
        case "run_line_magic", [name, arguments]:
            return f"%{name}", arguments, ""
        case "run_cell_magic", [name, arguments, body] if not is_assigned:
            return f"%%{name}", arguments, body
    return None


def _comments(lines: list[bytes], statement: ast.stmt) -> str:
    comments = [b"#" + line.partition(b"  #")[2] for line in lines[:-1] if b"  #" in line]
    comments.append(lines[-1][statement.end_col_offset :].strip(b" ;"))
    return b" ".join(comments).decode().strip()


def _cannot_be_typed(text: str) -> bool:
    return any(character in "\0\r" or "\ud800" <= character <= "\udfff" for character in text)


def _text(node: ast.expr) -> str | None:
    """The value of a string, with the fields of an f-string written as IPython's. None for anything else."""
    if not isinstance(node, ast.JoinedStr):
        return string_value(node)
    parts = []
    for part in node.values:
        if not isinstance(part, ast.FormattedValue):
            parts.append(string_value(part) or "")
        elif part.format_spec or part.conversion != -1:
            return None
        else:
            parts.append("{" + ast.unparse(part.value) + "}")
    return "".join(parts)
