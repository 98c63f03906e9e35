"""Copy a definition out of this folder, spelled for the names that a document leaves free.

A snippet is a function, class or assignment at the top level of any other file in the folder. The files are read as
text, and never imported.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from jupyter_spawnsafe.syntax.editor import Editor
from jupyter_spawnsafe.syntax.names import NameKind
from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.translate.snippets import PLAIN_FORMS, RELEASED_DOCSTRINGS

_FILES = sorted(file for file in Path(__file__).parent.glob("*.py") if file.stem not in ("__init__", "embed"))
_MARKED_NAME = regex("\0(\\w+)\0")
_TOOL_COMMENT = regex(r"  # (type: ignore|noqa: E743).*")
# Only the document calls the methods of these classes, so those that it never mentions can be left out.
_TRIMMED_CLASSES = ("ShellLines",)


class _Snippet(NamedTuple):
    code: str
    """With the comments and decorators above it."""
    global_names: dict[str, NameKind]
    """All that its file defines or imports, and the builtins."""


def snippet_code(
    name: str, spell: Callable[[str, NameKind], str], is_mentioned: Callable[[str], bool] = lambda method: True
) -> str:
    """The text of a snippet, without annotations.

    `spell` gives the text to use for each global name in it, its own included. `is_mentioned` tells whether the
    document may call a method.
    """
    snippet = _find(name)
    methods = re.findall(r"^    def (\w+)", snippet.code, re.M) if name in _TRIMMED_CLASSES else []
    unmentioned = frozenset(method for method in methods if not is_mentioned(method))
    template = _template(name, unmentioned)
    return _MARKED_NAME.sub(lambda match: spell(match[1], snippet.global_names[match[1]]), template)


@cache
def snippet_names(stem: str | None = None) -> frozenset[str]:
    """Those of all files, or of one."""
    definitions = re.compile(r"^(?:def |class |(?=\w+ = ))(\w{2,})", re.M)
    files = [file for file in _FILES if stem in (None, file.stem)]
    return frozenset(name for file in files for name in definitions.findall(_text(file)))


def summaries(name: str) -> list[str]:
    """What `summary` can give for a snippet in a script."""
    forms = (name, PLAIN_FORMS.get(name, name))
    found = [summary(ast.parse(_find(form).code).body[0]) for form in forms]
    if name in RELEASED_DOCSTRINGS:
        found.append(RELEASED_DOCSTRINGS[name])
    return found


def summary(node: ast.stmt) -> str:
    """The first line of its docstring, if it has one."""
    if not isinstance(node, ast.FunctionDef | ast.ClassDef):
        return ""
    return (ast.get_docstring(node) or "").partition("\n")[0]


@cache
def _find(name: str) -> _Snippet:
    for file in _FILES:
        # The first test saves parsing the file.
        if name in _text(file) and name in _snippets(file):
            return _snippets(file)[name]
    raise LookupError(f"no snippet is called {name}")


@cache
def _text(file: Path) -> str:
    return file.read_text("utf-8")


@cache
def _snippets(file: Path) -> dict[str, _Snippet]:
    lines = _text(file).split("\n")
    global_names: dict[str, NameKind] = dict.fromkeys(vars(builtins), "builtin")
    found = {}
    for node in ast.parse(_text(file)).body:
        if isinstance(node, ast.Import):
            global_names[node.names[0].name] = "module"
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.Assign)):
            name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else node.name
            first = node.lineno - 1
            while lines[first - 1].startswith(("@", "#")):
                first -= 1
            global_names[name] = "snippet"
            found[name] = _Snippet("\n".join(lines[first : node.end_lineno]), global_names)
    return found


@cache
def _template(name: str, unmentioned: frozenset[str]) -> str:
    """A snippet's text as it will be embedded, but with each global name between two NULs."""
    snippet = _find(name)
    editor = Editor(snippet.code)
    definition = ast.parse(snippet.code).body[0]
    if isinstance(definition, (ast.FunctionDef, ast.ClassDef)):
        editor.replace_span(*editor.name_span(definition), _marked(name))
    for method in _unused_methods(definition, unmentioned):
        start, end = editor.span(method)
        line_above = editor.line_start(editor.line_start(start) - 1)
        editor.replace_span(line_above - 1, end, "")
    # The editor drops the edits that lie inside text which is taken out.
    for node in ast.walk(definition):
        _drop_annotation(node, editor)
        if isinstance(node, ast.Name) and node.id in snippet.global_names:
            editor.replace(node, _marked(node.id))
    code, _ = editor.result()
    return _TOOL_COMMENT.sub("", code)


def _marked(name: str) -> str:
    return f"\0{name}\0"


def _drop_annotation(node: ast.AST, editor: Editor) -> None:
    """Snippets are formatted by ruff, so the spaces around an annotation are known."""
    if isinstance(node, (ast.arg, ast.AnnAssign)) and node.annotation:
        start, end = editor.span(node.annotation)
        if isinstance(node, ast.arg) and editor.code.startswith(" = ", end):
            editor.replace_span(start - len(": "), end + len(" = "), "=")
        else:
            editor.replace_span(start - len(": "), end, "")
    elif isinstance(node, ast.FunctionDef) and node.returns:
        start, end = editor.span(node.returns)
        editor.replace_span(start - len(" -> "), end, "")
    elif isinstance(node, ast.ClassDef) and node.bases:
        base = node.bases[0]
        if isinstance(base, ast.Subscript):
            editor.replace_span(editor.end(base.value), editor.end(base), "")


def _unused_methods(definition: ast.stmt, unmentioned: frozenset[str]) -> list[ast.FunctionDef]:
    """The unmentioned methods that no mentioned one calls."""
    methods = [node for node in ast.iter_child_nodes(definition) if isinstance(node, ast.FunctionDef)]
    called = set()
    for method in methods:
        if method.name not in unmentioned:
            called |= {node.attr for node in ast.walk(method) if isinstance(node, ast.Attribute)}
    return [method for method in methods if method.name in unmentioned - called]
