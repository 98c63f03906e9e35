"""Read a script that was exported. Its helpers are known by what they do, and are not analysed as its owner's code."""

from __future__ import annotations

import ast
import builtins
import re
import sys
from dataclasses import replace

from jupyter_spawnsafe.documents.document import Document
from jupyter_spawnsafe.syntax.scopes import Scopes
from jupyter_spawnsafe.translate.result import Helper, PlainCell, Translation
from jupyter_spawnsafe.translate.snippets import EFFECTS
from jupyter_spawnsafe.translate.snippets.embed import snippet_names, summaries, summary

BUNDLE_NAME = "jupyter_spawnsafe.zip"

# The conditions and comments by which a script says who runs what.
GUARD = 'if __name__ == "__main__":'
PARENT_AND_WORKERS = 'if __name__ in ("__main__", "__mp_main__"):'
WORKERS_NEED_THIS = "# Workers need this too. They inherit the folder, path and environment that were set above."
ALL_BUT_WORKERS = 'if __name__ != "__mp_main__":'
WORKERS_SKIP_THESE = "# Workers do not use these, and start sooner without them."
KEEP_ORDER = "# Packages are imported in the notebook's order, which may matter.\n# isort: skip_file"


def exported_translation(document: Document, script: PlainCell) -> Translation:
    """The cell keeps all its text, and its tree loses the helpers."""
    helpers = []
    own = []
    for node in script.tree.body:
        name = helper_name(node)
        if name:
            first, last = lines_of(node, script.lines)
            code = "\n".join(script.lines[first - 1 : last])
            helpers.append(Helper(name, code, EFFECTS.get(snippet_of(name), "none")))
        else:
            own.append(node)
    cell = replace(script, tree=ast.Module(own, []))
    return Translation(document, (cell,), helpers=tuple(helpers), is_exported=True)


def snippet_of(name: str) -> str:
    """A helper gets a number where the document has taken its name."""
    return re.sub(r"_\d+$", "", name)


def helper_name(node: ast.stmt) -> str | None:
    """The name that a statement defines, if it has a snippet's name and docstring and uses nothing of the owner's."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        name = node.name
    elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and isinstance(node.value, ast.Call):
        name = node.targets[0].id
    else:
        return None
    if snippet_of(name) not in snippet_names() or summary(node) not in summaries(snippet_of(name)):
        return None
    return name if all(map(_is_ours_or_pythons, Scopes().of_statement(node).free)) else None


def _is_ours_or_pythons(name: str) -> bool:
    module = re.sub(r"^std_|_(module)?$", "", name)  # The aliases of a module whose name is taken.
    return snippet_of(name) in snippet_names() or module in sys.stdlib_module_names or hasattr(builtins, name)


def lines_of(node: ast.stmt, lines: list[str]) -> tuple[int, int]:
    """The first and last line of a top-level statement, with the decorators and comments directly above it."""
    first = node.lineno
    while first > 1 and lines[first - 2].startswith(("@", "#")):
        first -= 1
    return first, node.end_lineno or node.lineno
