"""Rewrite the statements whose meaning depends on a kernel."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from jupyter_spawnsafe.syntax.text import comment
from jupyter_spawnsafe.syntax.tree import all_statements, dotted
from jupyter_spawnsafe.translate.context import Context


def drop_top_level_globals(context: Context) -> None:
    """At the top level `global` does nothing, but in one file it is an error after any use of the name."""
    for statement in context.skeleton.tree.body:
        if isinstance(statement, ast.Global):
            context.editor.replace_statement(statement, [comment(ast.unparse(statement))])


def drop_kernel_restarts(context: Context) -> None:
    """Colab notebooks kill their own process to restart after an install."""
    for statement, call in _calls_of("kill", context):
        target = call.args[0] if call.args else None
        is_own_process = isinstance(target, ast.Call) and dotted(target.func) == "os.getpid"
        source = context.editor.source(statement)
        if is_own_process and context.always_runs and re.search(r"\b9\b|SIGKILL", source):
            context.editor.replace_statement(statement, context.set_aside("disarmed", "it restarts the kernel", source))


def import_after_chdir(context: Context) -> None:
    """A notebook imports from its current folder, and a script from the one that it lies in."""
    for statement, _ in _calls_of("chdir", context):
        if context.imports_local_modules_later:
            context.editor.add_after(statement, f"{context.helper('import_from_here')}()")


def _calls_of(function: str, context: Context) -> Iterator[tuple[ast.Expr, ast.Call]]:
    """Enter each statement that only calls this function of `os`."""
    if function not in context.skeleton.code or not context.draft.is_notebook:
        return
    for statement in all_statements(context.skeleton.tree):
        match statement:
            case ast.Expr(value=ast.Call() as call) if dotted(call.func) in (function, f"os.{function}"):
                context.enter(statement)
                yield statement, call
