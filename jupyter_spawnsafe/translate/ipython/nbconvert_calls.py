"""Recognise `get_ipython().run_line_magic(...)` and its like, which is how nbconvert writes magics into a script."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from jupyter_spawnsafe.syntax.parse import parse
from jupyter_spawnsafe.syntax.tree import string_value

_SHELL_METHODS = {"system": "!", "system_raw": "!", "system_piped": "!", "getoutput": "!!"}


@dataclass(frozen=True)
class MagicCall:
    target: str
    """`x = `, if the result is assigned."""
    name: str
    arguments: str
    body: str
    comment: str


def magic_of_call(source: str) -> MagicCall | None:
    """The magic that a statement calls, if all of it is known before the run."""
    try:
        statements = parse(source).body
    except SyntaxError:
        return None
    match statements:
        case [
            ast.Expr(value=ast.Call() as call) | ast.Assign(value=ast.Call() as call) as statement,
        ] if is_shell_method(call.func) and not call.keywords:
            texts = [_text(argument) for argument in call.args]
        case _:
            return None
    known = [text for text in texts if text is not None]
    if len(known) < len(texts) or call.lineno > 1 or not isinstance(call.func, ast.Attribute):
        return None
    match call.func.attr, known:
        case method, [command] if method in _SHELL_METHODS:
            name, arguments, body = _SHELL_METHODS[method], command, ""
        case "magic", [command]:
            name, _, arguments = ("%" + command.lstrip("%")).partition(" ")
            body = ""
        case "run_line_magic", [magic, arguments]:
            name, body = f"%{magic}", ""
        case "run_cell_magic", [magic, arguments, body] if isinstance(statement, ast.Expr):
            name = f"%%{magic}"
        case _:
            return None
    lines = source.encode().split(b"\n")
    remarks = [b"#" + line.partition(b"  #")[2] for line in lines[:-1] if b"  #" in line]
    remarks.append(lines[-1][statement.end_col_offset :].strip(b" ;"))
    target = lines[0][: call.col_offset].decode()
    if target.count("(") != target.count(")") or any(map(_cannot_be_typed, known)):
        return None
    return MagicCall(target, name, arguments.strip(), body, b" ".join(remarks).decode().strip())


def is_shell_method(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(value=ast.Call(func=ast.Name(id="get_ipython"), args=[])):
            return True
    return False


def _cannot_be_typed(text: str) -> bool:
    return any(character in "\0\r" or "\ud800" <= character <= "\udfff" for character in text)


def _text(node: ast.expr) -> str | None:
    """A string, with the fields of an f-string as IPython would take them."""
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
