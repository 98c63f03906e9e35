"""What a script cannot settle for its owner."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterator

from jupyter_spawnsafe.documents.document import Document
from jupyter_spawnsafe.syntax.tree import dotted, string_value
from jupyter_spawnsafe.translate.context import Context, place_of
from jupyter_spawnsafe.translate.result import Note

_CUDA = "CUDA is hard-coded; choose a device that this machine has"
_CALLS = (
    (
        r"(plt|pylab|(matplotlib\.)?pyplot)\.show",
        "plt.show() waits until its window is closed; MPLBACKEND=Agg skips it",
    ),
    (
        r"(.*\.)?(notebook_login|interpreter_login)|login|(wandb|huggingface_hub|kagglehub)\.login",
        "this asks for a login",
    ),
)
_MENTION = re.compile(r"""\.cuda\(|["']cuda|\.show\(|login\(""")
_HISTORY = re.compile(r"(_(?<!\w_)(?:_{0,2}|\d+)|Out(?=\[))(?!\w|,.*(?:=| in ))")
_ASKS_FIRST = re.compile(r"(?i)cuda|gpu|device")


def advise(context: Context) -> None:
    code = context.skeleton.code
    if not _MENTION.search(code):
        return
    lines = [0]
    for line in code.split("\n"):
        lines.append(lines[-1] + bool(_MENTION.search(line)))
    found = []
    waiting: list[tuple[ast.AST, bool]] = [(context.skeleton.tree, False)]
    while waiting:
        node, has_asked = waiting.pop()
        if isinstance(node, (ast.stmt, ast.expr)):
            if lines[node.end_lineno or node.lineno] == lines[node.lineno - 1]:
                continue
            found += [(node, message) for message in _advice(node) if not (has_asked and message == _CUDA)]
        if isinstance(node, (ast.If, ast.IfExp)):
            has_asked = has_asked or bool(_ASKS_FIRST.search(context.editor.source(node.test)))
        waiting += [(child, has_asked or isinstance(node, ast.Compare)) for child in ast.iter_child_nodes(node)]
    for node, message in reversed(found):
        context.note("manual", message, node)


def _advice(node: ast.AST) -> Iterator[str]:
    if re.fullmatch(r"cuda(:\d*)?", string_value(node) or ""):
        yield _CUDA
    elif isinstance(node, ast.Call):
        if isinstance(node.func, ast.Attribute) and node.func.attr == "cuda":
            yield _CUDA
        yield from (message for pattern, message in _CALLS if re.fullmatch(pattern, dotted(node.func)))


def note_history_names(context: Context) -> None:
    """A script has no `Out`, and its `_` is not the last result."""
    suspects = {name for name in _HISTORY.findall(context.skeleton.code) if name not in context.progress.names.bindings}
    if not suspects or "*" in context.progress.names.bindings:
        return
    names = [node for node in ast.walk(context.skeleton.tree) if isinstance(node, (ast.Name, ast.arg))]
    reads = [node for node in names if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    suspects -= {node.arg if isinstance(node, ast.arg) else node.id for node in set(names) - set(reads)}
    for node in reads:
        if node.id in suspects:
            context.note("manual", f"`{node.id}` is the kernel's history, which a script lacks; use a variable", node)


def order_notes(document: Document) -> Iterator[Note]:
    """Cells that were last run before the one above them."""
    run = [cell for cell in document.cells if cell.execution_count and cell.text.strip()]
    for above, cell in itertools.pairwise(run):
        if document.kind == "notebook" and (cell.execution_count or 0) < (above.execution_count or 0):
            place = place_of(document.name, cell, cell.text.split("\n", 1), 1)
            yield Note("manual", place, "was run out of order, before the cell above it; the script runs top to bottom")
