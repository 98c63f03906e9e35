"""The text of a function that is lifted to the top level."""

from __future__ import annotations

import ast
import copy

from jupyter_spawnsafe.export.script_names import ScriptNames
from jupyter_spawnsafe.syntax.editor import NestedEditor
from jupyter_spawnsafe.syntax.positions import Positioned
from jupyter_spawnsafe.syntax.scopes import annotations_of, defaults, parameters
from jupyter_spawnsafe.syntax.text import dedent, indent, literal
from jupyter_spawnsafe.syntax.tokens import lines_inside_strings


def rewrite_signature(
    names: ScriptNames,
    node: ast.FunctionDef | ast.AsyncFunctionDef,
    text: NestedEditor,
    captured: list[str],
    passed: dict[str, ast.expr],
) -> None:
    """Put the `captured` variables first among the parameters, and drop the defaults that are `passed` instead."""
    if captured:
        opening = text.find("(", text.name_span(node)[1]) + 1
        leading = ", ".join(captured)
        if not node.args.posonlyargs:
            leading += ", /"
        if parameters(node.args):
            leading += ", "
        text.replace((opening, opening), leading)
    for parameter in parameters(node.args):
        if default := passed.get(parameter.arg):
            closing = text.code[text.end(parameter) : text.start(default)].count("(")
            end = text.end(default)
            for _ in range(closing):
                end = text.find(")", end) + 1
            text.replace((text.end(parameter), end), "")
    # The names in an annotation may be local, or not yet there at the top of the script.
    for annotation in annotations_of(node):
        if any(isinstance(part, ast.Name) and names.uses(part.id) for part in ast.walk(annotation)):
            text.replace(text.span(annotation), literal(ast.unparse(annotation)))


def argument_text(text: NestedEditor, node: ast.expr) -> str:
    rendered = text.render(text.span(node))
    return f"({rendered})" if isinstance(node, ast.NamedExpr | ast.Yield) else rendered


def def_of_lambda(
    text: NestedEditor, node: ast.Lambda, name: str, captured: list[str], no_defaults: bool, margin: str = ""
) -> str:
    """The text of a `def` that does what the lambda does, with the `captured` variables as its first parameters."""
    signature = copy.copy(node.args)
    signature.posonlyargs = [*(ast.arg(capture) for capture in captured), *signature.posonlyargs]
    if no_defaults:
        signature.defaults, signature.kw_defaults = [], [None] * len(signature.kwonlyargs)
    heads: list[Positioned] = [*parameters(node.args), *defaults(node.args).values()]
    colon = text.find(":", max((text.end(part) for part in heads), default=text.start(node)))
    body = text.render((colon + 1, text.end(node))).strip()
    if "\n" in body:
        if text.end(node.body) == text.end(node) and not _is_one_statement(body):
            body = f"(\n    {_aligned(body)}\n)"
        else:
            # Its later lines keep their depth relative to the line on which the lambda began.
            line = text.code[text.line_start(colon) : colon]
            body = dedent(line[: len(line) - len(line.lstrip())] + body)
    statement = indent(f"return {body}", "    ")
    return f"def {name}({ast.unparse(signature)}):\n{indent(statement, margin)}"


def _aligned(body: str) -> str:
    """Bring the lines of an expression to one depth, but for those inside a string."""
    inside_strings = lines_inside_strings(f"({body})")
    first, *others = body.split("\n")
    lines = [first.lstrip()]
    for index, line in enumerate(others, start=1):
        lines.append(line if index in inside_strings else f"    {line.lstrip()}")
    return "\n".join(lines)


def _is_one_statement(body: str) -> bool:
    try:
        return len(ast.parse(body).body) == 1 and not body.startswith("#")
    except SyntaxError:
        return False
