"""Makes a script show the results that its notebook showed as the last values of cells."""

from __future__ import annotations

import ast
from functools import partial

from jupyter_spawnsafe.analysis.facts import Facts
from jupyter_spawnsafe.export.plan.planner import Plan
from jupyter_spawnsafe.libraries.any_library import DRAWING_CALL, SUMMARY_METHODS
from jupyter_spawnsafe.libraries.dotted import last_of
from jupyter_spawnsafe.libraries.plotting import SHOWS_NO_DATA
from jupyter_spawnsafe.syntax.editor import NestedEditor
from jupyter_spawnsafe.translate.last_value import SHOW_VALUE, last_value
from jupyter_spawnsafe.translate.result import PlainCell, Translation


def show_last_values(translation: Translation, plan: Plan) -> None:
    if translation.is_exported or (translation.document.kind == "script" and len(translation.cells) == 1):
        return
    for cell in translation.cells:
        statement = _last_value_of(cell)
        if statement is None or statement not in plan.outline.owner or plan.placement.is_hoisted(statement):
            continue
        if _is_a_result(statement, cell.cell.shown, plan.placement.facts):
            text = plan.texts.of(cell)
            text.replace(text.span(statement), partial(_call, plan.names.snippet(SHOW_VALUE), statement, text))


def _last_value_of(cell: PlainCell) -> ast.Expr | None:
    body = cell.tree.body
    if cell.cell.fails_on_purpose and body and isinstance(body[-1], ast.Try):
        body = body[-1].body
    return last_value(cell.cell, cell.code, cell.typed_lines, body)


def _is_a_result(statement: ast.Expr, saved: str | None, facts: Facts) -> bool:
    value = statement.value
    if isinstance(value, ast.Constant) and not isinstance(value.value, int | float):
        return False  # A string that stands for a comment, or `...`.
    if not isinstance(value, ast.Call | ast.Await | ast.ListComp | ast.BoolOp | ast.IfExp):
        return True  # It can be there for nothing but its value.
    callee = ast.unparse(value.func) if isinstance(value, ast.Call) else ""
    if callee in ("print", "display") or DRAWING_CALL.fullmatch(callee):
        return False
    if saved is not None:
        return not SHOWS_NO_DATA.match(saved)
    effects = facts.effects.get(statement)
    if effects is None or effects.writes:
        return False
    return not (effects.impurity or effects.changed) or last_of(callee) in SUMMARY_METHODS


def _call(function: str, statement: ast.Expr, text: NestedEditor) -> str:
    value = text.render(text.span(statement), moved=True)
    if isinstance(statement.value, ast.Tuple) and not _has_brackets(statement.value, text):
        value = f"({value})"
    if isinstance(statement.value, ast.NamedExpr) and text.start(statement) < text.start(statement.value):
        return f"{function}{value}"
    return f"{function}({value})"


def _has_brackets(node: ast.Tuple, text: NestedEditor) -> bool:
    """Whether a tuple is written in brackets. `(a), (b)` is not, though it starts and ends with one."""
    if not node.elts:
        return True
    start = text.start(node)
    before_first = text.code[start : text.start(node.elts[0])]
    after_first = text.code[text.end(node.elts[0]) : text.find(",", text.end(node.elts[0]))]
    return before_first.count("(") > after_first.count(")")
