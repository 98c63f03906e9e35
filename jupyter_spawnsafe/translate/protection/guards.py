"""Treat the Python calls that delete, move or run a command as we treat the shell lines that do."""

from __future__ import annotations

import ast
import shlex
from typing import TYPE_CHECKING

from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.text import comment
from jupyter_spawnsafe.syntax.tree import all_statements, dotted
from jupyter_spawnsafe.translate.colab.locations import ROOT_IN_TEXT, UNKNOWN_PART, locate
from jupyter_spawnsafe.translate.context import Context
from jupyter_spawnsafe.translate.file_access import FileAccess
from jupyter_spawnsafe.translate.ipython.fields import FIELD, Untranslatable
from jupyter_spawnsafe.translate.shell.lines import Review, deletion_check, review

if TYPE_CHECKING:
    from jupyter_spawnsafe.translate.protection.python_access import FileUse

_RUNS_A_COMMAND = regex(r"system|subprocess|popen|getoutput")
_ALWAYS_BY_SHELL = regex(r"system\w*|popen|get\w*output")
_UNKNOWN_FIELD = "..."
_OUTSIDE = {"delete": "it deletes outside the working folder", "overwrite": "it writes outside the working folder"}


def guard_calls(context: Context) -> None:
    """Rewrite one cell's calls, and record what they do to files.

    A notebook that was not hosted has met these files before, so only its commands are looked at.
    """
    draft, tree = context.draft, context.skeleton.tree
    if not draft.is_notebook or not (draft.host or _RUNS_A_COMMAND.search(context.skeleton.code)):
        return
    statements = list(all_statements(tree))
    replaced = set(filter(context.editor.is_replaced, statements))
    alone = {statement.value: statement for statement in statements if isinstance(statement, ast.Expr)}
    for use in draft.access_finder.uses(tree, replaced):
        statement = alone.get(use.call) if use.call else None
        context.enter(statement or _statement_around(use.callee, statements))
        if context.editor.is_replaced(context.statement):
            continue
        if use.kind == "shell":
            _guard_command(use, statement, context)
        elif use.kind == "unread":
            draft.unread_calls.append((context.place(use.callee), draft.access_finder.package(use), use.accesses))
        elif draft.host:
            _guard_files(use, statement, context)


def _statement_around(node: ast.expr, statements: list[ast.stmt]) -> ast.stmt:
    start = node.lineno, node.col_offset
    before = [statement for statement in statements if (statement.lineno, statement.col_offset) <= start]
    # A decorator stands before its own statement.
    return before[-1] if before else statements[0]


def _guard_files(use: FileUse, statement: ast.Expr | None, context: Context) -> None:
    deletes = any(access.kind == "delete" for access in use.accesses)
    outside = [access for access in use.accesses if access.kind in _OUTSIDE and _lies(access, "outside")]
    if deletes and outside and statement:
        source = context.editor.source(statement)
        context.editor.replace_statement(statement, context.set_aside("disarmed", _OUTSIDE[outside[0].kind], source))
        return
    context.record(use.accesses, use.callee)
    if deletes and outside:
        context.note("disarmed", f"not run: {_OUTSIDE[outside[0].kind]}", use.callee)
    elif outside:
        context.note("manual", "this writes outside the working folder", use.callee)
    if deletes and not all(access.is_literal and _lies(access, "inside") for access in use.accesses):
        _wrap(use.callee, f"{context.helper('only_inside_root')}(", ")", context)


def _lies(access: FileAccess, location: str) -> bool:
    return locate(access.folder, access.path) == location


def _guard_command(use: FileUse, statement: ast.Expr | None, context: Context) -> None:
    command = use.command
    if use.call is None or command is None:
        _record_unknown(use, context)
        return
    text, is_in_place = _command_text(command, context)
    is_typed_whole = is_in_place and not FIELD.search(text)
    if not context.draft.host and not (statement and is_typed_whole):
        return
    try:
        found = review(text, context, is_literal=is_in_place, start=_start_folder(use, context))
    except Untranslatable:
        _record_unknown(use, context)
        return
    by_shell = _goes_through_a_shell(use.call)
    if found.harmful:
        _disarm(use, command, statement, found, by_shell, context)
    elif found.only_installs and statement and is_typed_whole:
        context.editor.replace_statement(statement, [comment(context.editor.source(statement))])
    elif context.draft.host:
        _check_at_run_time(command, found, by_shell, is_in_place, context)


def _start_folder(use: FileUse, context: Context) -> str:
    if use.folder is None:
        return ""
    spelled = context.draft.access_finder.path_text(use.folder)
    if UNKNOWN_PART not in spelled:
        return spelled
    return _template(use.folder, context) or spelled.replace(UNKNOWN_PART, context.fields.mark(_UNKNOWN_FIELD))


def _record_unknown(use: FileUse, context: Context) -> None:
    context.record([FileAccess("unknown", UNKNOWN_PART)], use.callee)
    context.note_root_may_split()


def _goes_through_a_shell(call: ast.Call) -> bool:
    name = call.func.attr if isinstance(call.func, ast.Attribute) else dotted(call.func)
    return bool(_ALWAYS_BY_SHELL.fullmatch(name)) or any(keyword.arg == "shell" for keyword in call.keywords)


def _command_text(command: ast.expr, context: Context) -> tuple[str, bool]:
    """The text of a command, and whether each of its fields is an expression that can be evaluated at the call."""
    items = command.elts if isinstance(command, (ast.List, ast.Tuple)) else None
    words = [_template(item, context) for item in items or [command]]
    known = [word for word in words if word is not None]
    if len(known) < len(words) or (items is None and isinstance(command, ast.Name)):
        text = context.draft.access_finder.command_text(command)
        return text.replace(UNKNOWN_PART, context.fields.mark(_UNKNOWN_FIELD)), False
    return (known[0] if items is None else shlex.join(known)), True


def _template(node: ast.expr, context: Context) -> str | None:
    """A string with a field for each part that is computed, unless computing it twice could make a difference."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Attribute() if dotted(node) == "sys.executable":
            return "python"
        case (
            ast.FormattedValue(value=value, conversion=-1, format_spec=None)
            | ast.Call(func=ast.Name(id="str"), args=[value])
        ):
            return _template(value, context)
        case ast.JoinedStr(values=parts):
            pieces = [_template(part, context) for part in parts]
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            pieces = [_template(left, context), _template(right, context)]
        case _:
            return context.fields.mark(dotted(node)) if dotted(node) else None
    return None if None in pieces else "".join(filter(None, pieces))


def _disarm(
    use: FileUse, command: ast.expr, statement: ast.Expr | None, found: Review, by_shell: bool, context: Context
) -> None:
    reason = found.harmful[0][1]
    if statement:
        source = context.editor.source(statement)
        context.editor.replace_statement(statement, context.set_aside("disarmed", reason, source))
    else:
        # Its result is used, so the call stays, with a command that does nothing.
        context.note("disarmed", f"not run: {reason}", use.callee)
        _wrap(command, "", f" if False else {_idle_command(by_shell, context)}", context)


def _check_at_run_time(command: ast.expr, found: Review, by_shell: bool, is_in_place: bool, context: Context) -> None:
    if not is_in_place and context.draft.access_finder.words_of(command) is None:
        context.note_root_may_split()
    elif by_shell and (ROOT_IN_TEXT.search(found.text) or FIELD.search(found.text)):
        _wrap(command, f"{context.helper('quote_root')}(", ")", context)
    unknown = context.fields.mark(_UNKNOWN_FIELD)
    if found.doubtful and not any(unknown in path for path in found.doubtful):
        _wrap(command, "", f" if {deletion_check(found, context)} else {_idle_command(by_shell, context)}", context)


def _idle_command(by_shell: bool, context: Context) -> str:
    return '"exit 0"' if by_shell else f'[{context.module("sys")}.executable, "-c", ""]'


def _wrap(node: ast.expr, before: str, after: str, context: Context) -> None:
    start, end = context.editor.span(node)
    if before:
        context.editor.replace_span(start, start, before)
    context.editor.replace_span(end, end, after)
