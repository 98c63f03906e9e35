"""tqdm's notebook bars need widgets. `tqdm.auto` is the same bar wherever it runs."""

from __future__ import annotations

import ast

from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.scopes import is_lazy
from jupyter_spawnsafe.syntax.text import comment
from jupyter_spawnsafe.syntax.tree import dotted
from jupyter_spawnsafe.translate.context import Context

_PLAIN_NAMES = {"tqdm_notebook": "tqdm", "tnrange": "trange"}
_WIDGET_MODULE = regex(r"tqdm\.(notebook|_tqdm_notebook)")
_WIDGET_MEMBER = regex(
    r"tqdm\.(?:notebook\.(?=\w+$))?(tqdm_notebook|tnrange|(?<=notebook\.)tqdm|(?<=notebook\.)trange)"
)


def plain_progress_bars(context: Context) -> None:
    code, editor = context.skeleton.code, context.editor
    if "tqdm" not in code or not ("notebook" in code or "tnrange" in code):
        return
    for node, _ in editor.remaining(context.skeleton.tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            _replace_import(node, context)
        elif isinstance(node, ast.Attribute) and (member := _WIDGET_MEMBER.fullmatch(dotted(node))):
            editor.replace(node, f"tqdm.{_PLAIN_NAMES.get(member[1], member[1])}")


def _replace_import(node: ast.Import | ast.ImportFrom, context: Context) -> None:
    typed_module = ""
    if isinstance(node, ast.ImportFrom):
        typed_module = "." * node.level + (node.module or "")
    typed = [(typed_module, alias.name, alias.asname) for alias in node.names]
    plain = [_plain_import(*part) for part in typed]
    if plain == typed:
        return
    names_by_module: dict[str, list[str]] = {}
    for module, name, bound in plain:
        spelled = name if bound in (None, name) else f"{name} as {bound}"
        names_by_module.setdefault(module, []).append(spelled)
    source = context.editor.source(node)
    lines = [comment(source)] if "#" in source else []
    for module, names in names_by_module.items():
        prefix = f"from {module} " if module else ""
        if is_lazy(node):
            prefix = f"lazy {prefix}"
        lines.append(f"{prefix}import {', '.join(names)}")
    context.editor.replace_statement(node, lines)


def _plain_import(module: str, name: str, bound: str | None) -> tuple[str, str, str | None]:
    """What to import in place of `from module import name as bound`. A plain `import` has no module."""
    if not module and _WIDGET_MODULE.fullmatch(name):
        return "", "tqdm.auto", bound
    if module == "tqdm" and name == "notebook":
        return "tqdm", "auto", bound or name
    if _WIDGET_MODULE.fullmatch(module) or (module == "tqdm" and name in _PLAIN_NAMES):
        return "tqdm.auto", _PLAIN_NAMES.get(name, name), bound or name
    return module, name, bound
