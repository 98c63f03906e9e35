"""Plain Python that works in a notebook, and not, or not safely, in a script."""

from __future__ import annotations

import ast
import re
import shlex

from jupyter_spawnsafe.syntax.text import comment
from jupyter_spawnsafe.syntax.tree import all_statements, dotted, string_value
from jupyter_spawnsafe.translate.colab.content_paths import SHELL_CALL
from jupyter_spawnsafe.translate.colab.locations import ROOT_AT_START, locate
from jupyter_spawnsafe.translate.context import Context
from jupyter_spawnsafe.translate.ipython.fields import FIELD, Untranslatable
from jupyter_spawnsafe.translate.shell.lines import review

_TQDM_NAMES = {"tqdm_notebook": "tqdm", "tnrange": "trange"}
_TQDM_MODULE = re.compile(r"tqdm\.(notebook|_tqdm_notebook)")
_TQDM_MEMBER = re.compile(
    r"tqdm\.(?:notebook\.(?=\w+$))?(tqdm_notebook|tnrange|(?<=notebook\.)tqdm|(?<=notebook\.)trange)"
)
_CALLS = re.compile(r"system|subprocess|rmtree|kill|chdir")
_KAGGLE_FOLDER = re.compile(r"^[^#\n]*(?<![\w.])/kaggle/working\b", re.M)


def plain_progress_bars(context: Context) -> None:
    """tqdm's notebook bars need widgets. `tqdm.auto` is the same bar wherever it runs."""
    code, editor = context.skeleton.code, context.editor
    if "tqdm" not in code or not ("notebook" in code or "tnrange" in code):
        return
    for node, _ in editor.remaining(context.skeleton.tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)) and (imports := _tqdm_imports(node)):
            editor.replace_statement(node, [comment(editor.source(node))] * ("#" in editor.source(node)) + imports)
        elif isinstance(node, ast.Attribute) and (match := _TQDM_MEMBER.fullmatch(dotted(node))):
            editor.replace(node, f"tqdm.{_TQDM_NAMES.get(match[1], match[1])}")


def _tqdm_imports(node: ast.Import | ast.ImportFrom) -> list[str] | None:
    """The imports to use instead, if any part of one needs widgets."""
    by_module: dict[str, list[str]] = {}
    changed = False
    for alias in node.names:
        module = "" if isinstance(node, ast.Import) else "." * node.level + (node.module or "")
        name, bound = alias.name, alias.asname
        if not module and _TQDM_MODULE.fullmatch(name):
            name = "tqdm.auto"
        elif module == "tqdm" and name == "notebook":
            name, bound = "auto", bound or name
        elif _TQDM_MODULE.fullmatch(module) or (module == "tqdm" and name in _TQDM_NAMES):
            module, name, bound, changed = "tqdm.auto", _TQDM_NAMES.get(name, name), bound or name, True
        changed |= name != alias.name
        by_module.setdefault(module, []).append(name + (f" as {bound}" if bound and bound != name else ""))
    lines = [
        (f"from {module} " if module else "") + f"import {', '.join(names)}" for module, names in by_module.items()
    ]
    return lines if changed else None


def drop_top_level_globals(context: Context) -> None:
    """At the top level `global` does nothing, but in one file it is an error after any use of the name."""
    for statement in context.skeleton.tree.body if "global" in context.skeleton.code else ():
        if isinstance(statement, ast.Global):
            context.editor.replace_statement(statement, [comment(ast.unparse(statement))])


def review_calls(context: Context) -> None:
    """Treat calls that do what a shell line does as we treat that line."""
    if not _CALLS.search(context.skeleton.code) or not context.progress.is_notebook:
        return
    for statement in all_statements(context.skeleton.tree):
        if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
            context.enter(statement)
            if parts := _set_aside(call, context):
                context.editor.replace_statement(statement, parts)
            elif dotted(call.func) in ("os.chdir", "chdir") and context.imports_local_modules_later:
                context.editor.add_after(statement, f"{context.helper('import_from_here')}()")


def _set_aside(call: ast.Call, context: Context) -> list[str] | None:
    callee, source = dotted(call.func), context.editor.source(context.statement)
    first = call.args[0] if call.args else None
    if callee == "os.kill" and isinstance(first, ast.Call) and dotted(first.func) == "os.getpid":
        restarts = context.always_runs and re.search(r"\b9\b|SIGKILL", source)
        return context.set_aside("disarmed", "it restarts the kernel", source) if restarts else None
    text = _command_text(first)
    if text is None or FIELD.search(text):
        return None
    if callee in ("shutil.rmtree", "rmtree") and ROOT_AT_START.match(text) and locate(None, text) != "inside":
        return context.set_aside("disarmed", "it would delete all that is in the working folder", source)
    if not SHELL_CALL.fullmatch(callee):
        return None
    try:
        found = review(text, context)
    except Untranslatable:
        return None
    if found.harmful:
        return context.set_aside("disarmed", found.harmful[0][1], source)
    return [comment(source)] if found.only_installs else None


def _command_text(node: ast.expr | None) -> str | None:
    if not isinstance(node, (ast.List, ast.Tuple)):
        return string_value(node)
    words = ["python" if dotted(item) == "sys.executable" else string_value(item) for item in node.elts]
    known = [word for word in words if word is not None]
    return shlex.join(known) if len(known) == len(words) else None


def make_kaggle_folder(context: Context) -> None:
    """/kaggle/working is there before a notebook starts, so no notebook makes it."""
    progress, body, text = context.progress, context.skeleton.tree.body, context.skeleton.cell.text
    if progress.has_kaggle_folder or not body or "/kaggle" not in text or not _KAGGLE_FOLDER.search(text):
        return
    progress.has_kaggle_folder = True
    code = f'{context.module("os")}.makedirs(f"{{{context.root(body[0])}}}/working", exist_ok=True)'
    context.editor.add_first(code)
