"""Copy a definition out of `snippets`, spelled for the names that a document leaves free."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from jupyter_spawnsafe.syntax.editor import Editor

NameKind = Literal["snippet", "module", "builtin"]

_FILES = ("shell", "files", "root", "output", "hosted", "workers")
_GLOBAL_NAME = re.compile("\0(\\w+)\0")
_TOOL_COMMENT = re.compile(r"  # (type: ignore|noqa).*")


@dataclass(frozen=True)
class _Snippet:
    code: str
    global_names: dict[str, NameKind]


def snippet_code(name: str, spell: Callable[[str, NameKind], str], is_mentioned: Callable[[str], bool]) -> str:
    """The text of a snippet without annotations, and without the methods that nothing mentions.

    `spell` gives the text to use for each global name in it, its own included.
    """
    snippet = _find(name)
    methods = re.findall(r"^    def (\w+)", snippet.code, re.M) if name == "ShellLines" else []
    template = _template(name, frozenset(method for method in methods if not is_mentioned(method)))
    return _GLOBAL_NAME.sub(lambda match: spell(match[1], snippet.global_names[match[1]]), template)


@cache
def _template(name: str, unmentioned: frozenset[str]) -> str:
    """A snippet's text with each global name between two NULs."""
    snippet = _find(name)
    editor = Editor(snippet.code)
    definition = ast.parse(snippet.code).body[0]
    unused = _unused_methods(definition, unmentioned)
    for method in unused:
        first = method.lineno - len(method.decorator_list)
        editor.replace_span(editor.offset(first - 1, 0) - 1, editor.span(method)[1], "")
    waiting: list[ast.AST] = [definition]
    while waiting:
        node = waiting.pop()
        annotations = list(_drop_annotations(node, editor))
        waiting += [child for child in ast.iter_child_nodes(node) if child not in annotations and child not in unused]
        if isinstance(node, ast.Name) and node.id in snippet.global_names:
            editor.replace(node, f"\0{node.id}\0")
    code = _TOOL_COMMENT.sub("", editor.result()[0])
    return re.sub(rf"^(def|class) {name}\b", f"\\1 \0{name}\0", code, flags=re.M)


@cache
def _find(name: str) -> _Snippet:
    return next(snippet for file in _FILES if name in _text(file) and (snippet := _snippets(file).get(name)))


@cache
def _text(file: str) -> str:
    return (Path(__file__).parent / f"{file}.py").read_text("utf-8")


@cache
def _snippets(file: str) -> dict[str, _Snippet]:
    lines = _text(file).split("\n")
    kinds: dict[str, NameKind] = dict.fromkeys(vars(builtins), "builtin")
    found = {}
    for node in ast.parse(_text(file)).body:
        if isinstance(node, ast.Import):
            kinds[node.names[0].name] = "module"
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.Assign)):
            name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else node.name
            first = node.lineno - 1
            while lines[first - 1].startswith(("@", "#")):
                first -= 1
            kinds[name] = "snippet"
            found[name] = _Snippet("\n".join(lines[first : node.end_lineno]), kinds)
    return found


def _drop_annotations(node: ast.AST, editor: Editor) -> Iterator[ast.expr]:
    if isinstance(node, (ast.arg, ast.AnnAssign)) and node.annotation:
        start, end = editor.span(node.annotation)
        has_default = isinstance(node, ast.arg) and editor.text.startswith(" = ", end)
        editor.replace_span(start - len(": "), end + 3 * has_default, "=" * has_default)
        yield node.annotation
    elif isinstance(node, ast.FunctionDef) and node.returns:
        start, end = editor.span(node.returns)
        editor.replace_span(start - len(" -> "), end, "")
        yield node.returns
    elif isinstance(node, ast.ClassDef) and node.bases and isinstance(base := node.bases[0], ast.Subscript):
        editor.replace_span(editor.span(base.value)[1], editor.span(base)[1], "")
        yield base.slice


def _unused_methods(definition: ast.stmt, unmentioned: frozenset[str]) -> list[ast.FunctionDef]:
    methods = [node for node in ast.iter_child_nodes(definition) if isinstance(node, ast.FunctionDef)]
    used = {method.name for method in methods} - unmentioned
    inner = (node for method in methods if method.name in used for node in ast.walk(method))
    used |= {node.attr for node in inner if isinstance(node, ast.Attribute)}
    return [method for method in methods if method.name not in used]
