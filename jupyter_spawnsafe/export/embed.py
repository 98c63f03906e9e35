"""Copies a snippet's definitions into a script, under names that are free there."""

from __future__ import annotations

import ast
import re
from importlib import resources

from jupyter_spawnsafe.analysis.knowledge import BUILTINS
from jupyter_spawnsafe.export.names import Names

_TYPE_COMMENT = re.compile(r"  # type: ignore.*")
_ANNOTATION = re.compile(r"(?<=\w): (?:str|list\[object\])(?=[,)])| -> [^:]+(?=:$)", re.M)


def embed(snippet: str, names: Names) -> tuple[str, dict[str, str]]:
    """The code, and what each of its definitions is called in the script."""
    source = resources.files("jupyter_spawnsafe.export.snippets").joinpath(f"{snippet}.py").read_text("utf-8")
    source = _ANNOTATION.sub("", _TYPE_COMMENT.sub("", source))
    tree, spelling = ast.parse(source), dict[str, str]()
    definitions = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    for node in tree.body:
        if isinstance(node, ast.Import):
            package, dot, _ = node.names[0].name.partition(".")
            spelling[package] = names.imported(package)
            if dot:
                spelling[node.names[0].name] = names.imported(*node.names[0].name.split("."))
    spelling |= {node.name: names.fresh(node.name) for node in definitions}
    used = (part.id for part in ast.walk(tree) if isinstance(part, ast.Name) and part.id in BUILTINS)
    spelling |= {name: names.builtin(name) for name in used}
    code = "\n".join(source.rstrip().split("\n")[definitions[0].lineno - 1 :])
    words = "|".join(map(re.escape, sorted(spelling, key=len, reverse=True)))
    return re.sub(rf"(?<![\w.])({words})(?=[(.,:])", lambda match: spelling[match[1]], code), spelling
