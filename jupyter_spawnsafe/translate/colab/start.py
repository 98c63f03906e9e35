"""Prepare the folder that stands for /content, before the document's own code runs."""

from __future__ import annotations

import ast
import re

from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.text import literal
from jupyter_spawnsafe.syntax.tree import string_value
from jupyter_spawnsafe.translate.context import Context
from jupyter_spawnsafe.translate.result import Helper, Root

_DEFAULT_ROOT = '.getenv("CONTENT_ROOT") or "."'
"""In the snippet that defines the root."""
_KAGGLE_FOLDER = regex(r"^[^#\n]*(?<![\w.])/kaggle/working\b", re.M)
_FIRST_LINES = regex(r"(#!.*\n)?(#.*coding[:=].*\n)?")


def defines_root(helper: Helper) -> bool:
    return _DEFAULT_ROOT in helper.code


def with_root(helpers: tuple[Helper, ...], root: Root) -> tuple[Helper, ...]:
    """The helpers, with the document's own folder as the default root if it has one."""
    if root.own_folder is None:
        return helpers
    own = _DEFAULT_ROOT.replace('"."', literal(root.own_folder))
    return tuple(helper._replace(code=helper.code.replace(_DEFAULT_ROOT, own)) for helper in helpers)


def enter_root(context: Context) -> None:
    """Open the first cell that has code with the calls that check the root and go there."""
    draft, root = context.draft, context.draft.root
    first = next((skeleton for skeleton in draft.skeletons if skeleton.tree.body), None)
    if context.skeleton is not first:
        return
    calls = []
    if root.may_split_at and (root.own_folder or draft.mentions_root):
        calls.append(f"{context.helper('require_plain_root')}({literal(str(root.may_split_at))})")
    if root.own_folder:
        subfolder = literal(root.start) if root.start else ""
        calls.append(f"{context.helper('start_in_root')}({subfolder})")
    _open_with(calls, context)


def make_kaggle_folder(context: Context) -> None:
    """/kaggle/working is there before a notebook starts, so no notebook makes it."""
    draft, body = context.draft, context.skeleton.tree.body
    if draft.has_kaggle_folder or draft.root.start or not body:
        return
    if "/kaggle" in context.skeleton.cell.text and _KAGGLE_FOLDER.search(context.skeleton.cell.text):
        draft.has_kaggle_folder = True
        folder = f'f"{{{context.root(body[0])}}}/working"'
        _open_with([f"{context.module('os')}.makedirs({folder}, exist_ok=True)"], context)


def _open_with(statements: list[str], context: Context) -> None:
    """Put statements at the top of a cell, but below what Python wants first."""
    leading = None
    for statement in context.skeleton.tree.body:
        is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
        is_docstring = isinstance(statement, ast.Expr) and string_value(statement.value) is not None
        if not (is_future or is_docstring):
            break
        leading = statement
    top = context.skeleton.code.startswith(("#!", "# -*-")) and _FIRST_LINES.match(context.skeleton.code)
    if leading:
        for code in statements:
            context.editor.add_after(leading, code)
    elif top:
        context.editor.replace_span(top.end(), top.end(), "".join(f"{code}\n" for code in statements))
    elif statements:
        context.editor.add_first("\n".join(statements))
