"""The text of a function that is lifted to the top level."""

from __future__ import annotations

import ast
import copy
from collections.abc import Sequence

from jupyter_spawnsafe.export.plan.blocks import Block
from jupyter_spawnsafe.export.plan.lift.home import Home
from jupyter_spawnsafe.syntax.editor import NestedEditor
from jupyter_spawnsafe.syntax.positions import Positioned
from jupyter_spawnsafe.syntax.scopes import annotations_of, defaults, parameters
from jupyter_spawnsafe.syntax.text import shift
from jupyter_spawnsafe.syntax.tokens import indentation, lines_inside_strings
from jupyter_spawnsafe.syntax.tree import all_nodes


def rewrite_signature(
    home: Home,
    block: Block,
    node: ast.FunctionDef | ast.AsyncFunctionDef,
    captured: list[str],
    passed: dict[str, ast.expr],
) -> None:
    """Put the `captured` variables first among the parameters, and drop the defaults that are `passed` instead."""
    text = home.texts.of(block.cell)
    if captured:
        opening = text.find("(", text.name_span(node)[1]) + 1
        leading = ", ".join(captured)
        if _needs_slash(home, node.args) and not node.args.posonlyargs:
            leading += ", /"
        if parameters(node.args):
            leading += ","
            if text.code[opening] != "\n":
                leading += " "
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
        names = [part.id for part in all_nodes(annotation) if isinstance(part, ast.Name)]
        if not all(home.is_known_at_top(name, block) for name in names):
            text.replace(text.span(annotation), home.literal(ast.unparse(annotation)))


def _needs_slash(home: Home, signature: ast.arguments) -> bool:
    return home.marks_positional or bool(signature.kwarg or signature.posonlyargs)


def add_imports(text: NestedEditor, node: ast.FunctionDef | ast.AsyncFunctionDef, imports: list[str]) -> None:
    """Put import statements at the start of a function's body, after its docstring."""
    if not imports:
        return
    has_docstring = ast.get_docstring(node) is not None and len(node.body) > 1
    start = text.start(node.body[has_docstring])
    if margin := text.margin(start):
        line_above_ends = text.line_start(text.with_comments_above(start)) - 1
        text.replace((line_above_ends, line_above_ends), "".join(f"\n{margin}{statement}" for statement in imports))
    else:
        text.replace((start, start), "".join(f"{statement}; " for statement in imports))


def argument_text(text: NestedEditor, node: ast.expr) -> str:
    rendered = text.render(text.span(node))
    return f"({rendered})" if isinstance(node, ast.NamedExpr | ast.Yield) else rendered


def def_of_lambda(
    home: Home,
    text: NestedEditor,
    node: ast.Lambda,
    name: str,
    captured: Sequence[str] = (),
    imports: Sequence[str] = (),
    *,
    no_defaults: bool = False,
    margin: str = "",
) -> str:
    """The text of a `def` that does what the lambda does, with the `captured` variables as its first parameters."""
    signature = copy.copy(node.args)
    leading = [ast.arg(capture) for capture in captured]
    if _needs_slash(home, signature):
        signature.posonlyargs = [*leading, *signature.posonlyargs]
    else:
        signature.args = [*leading, *signature.args]
    if no_defaults:
        signature.defaults, signature.kw_defaults = [], [None] * len(signature.kwonlyargs)
    # `unparse` writes a name as it is, and so each default as it was typed.
    signature.defaults = [ast.Name(text.source(default)) for default in signature.defaults]
    signature.kw_defaults = [default and ast.Name(text.source(default)) for default in signature.kw_defaults]
    heads: list[Positioned] = [*parameters(node.args), *defaults(node.args).values()]
    colon = text.find(":", max((text.end(part) for part in heads), default=text.start(node)))
    body = text.render((colon + 1, text.end(node))).strip()
    if "\n" in body:
        if text.end(node.body) == text.end(node) and not _is_one_statement(body):
            body = f"(\n{home.indent}{_aligned(body, home.indent)}\n)"
        else:
            # Its later lines keep their depth relative to the line on which the lambda began.
            line = text.code[text.line_start(colon) : colon]
            body = shift(body, indentation(line), "")
    statements = "\n".join([*imports, f"return {body}"])
    return f"def {name}({ast.unparse(signature)}):\n{shift(statements, '', margin + home.indent)}"


def _aligned(body: str, margin: str) -> str:
    """Bring the lines of an expression to one depth, but for those inside a string."""
    inside_strings = lines_inside_strings(f"({body})")
    first, *others = body.split("\n")
    lines = [first.lstrip()]
    for index, line in enumerate(others, start=1):
        lines.append(line if index in inside_strings else margin + line.lstrip())
    return "\n".join(lines)


def _is_one_statement(body: str) -> bool:
    try:
        return len(ast.parse(body).body) == 1 and not body.startswith("#")
    except SyntaxError:
        return False
