"""Note what only a person can put right: a hard-coded GPU, a login, history, reloads, figures, cells' order."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Iterator

from jupyter_spawnsafe.documents.document import Document
from jupyter_spawnsafe.libraries.distributions import may_be_local
from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.scopes import names_bound_by
from jupyter_spawnsafe.syntax.tree import all_nodes, child_nodes, dotted, string_value
from jupyter_spawnsafe.translate.context import Context, Draft, place_of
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
# Code without any of these needs no advice, and is not walked.
_CLUE = regex(r"""\.cuda\(|["']cuda|\.show\(|login\(""")
_DEVICE_TEST = regex(r"(?i)cuda|gpu|device")
# `_`, `__`, `___`, `_3` and `Out[`, but not in what looks like a tuple of targets.
_HISTORY = regex(r"(_(?<!\w_)(?:_{0,2}|\d+)|Out(?=\[))(?!\w|,.*(?:=| in ))")
_LEAVES_FILES_ALONE = regex(r"\s*(#|[!%](cat|head|tail|ls|wc|grep|pycat|python3?|run)\b[^>]*$)")
_DRAWS = regex(r"^[^#]*\b(plt|pyplot)\.(subplots?|figure|plot|scatter|bar|hist|imshow)\(")
_PUTS_OUT_A_FIGURE = regex(r"^[^#\n]*\b(show|savefig|pause|add_figure|FuncAnimation)\(", re.M)
_UPDATES_A_CLONE = regex(r"\bgit (pull|checkout|switch|apply|merge|reset)\b")


def advise(context: Context) -> None:
    """Note the calls that wait for a person, and the uses of CUDA that no test for it stands around."""
    code = context.skeleton.code
    if not _CLUE.search(code):
        return
    has_clue = [bool(_CLUE.search(line)) for line in code.split("\n")]
    clues_up_to_line = [0, *itertools.accumulate(has_clue)]
    found = []
    waiting: list[tuple[ast.AST, bool]] = [(context.skeleton.tree, False)]
    while waiting:
        node, tests_device = waiting.pop()
        if isinstance(node, (ast.stmt, ast.expr)):
            if clues_up_to_line[node.end_lineno or node.lineno] == clues_up_to_line[node.lineno - 1]:
                continue
            for message in _advice(node):
                if not (tests_device and message is _CUDA):
                    found.append((node, message))
        tests_device = tests_device or _may_test_device(node, context)
        waiting += [(child, tests_device) for child in child_nodes(node)]
    # The walk went from the last node to the first.
    for node, message in reversed(found):
        context.note("manual", message, node)


def _may_test_device(node: ast.AST, context: Context) -> bool:
    if isinstance(node, (ast.If, ast.IfExp)):
        return bool(_DEVICE_TEST.search(context.editor.source(node.test)))
    return isinstance(node, ast.Compare)


def _advice(node: ast.AST) -> Iterator[str]:
    if re.fullmatch(r"cuda(:\d*)?", string_value(node) or ""):
        yield _CUDA
    elif isinstance(node, ast.Call):
        if isinstance(node.func, ast.Attribute) and node.func.attr == "cuda":
            yield _CUDA
        for pattern, message in _CALLS:
            if re.fullmatch(pattern, dotted(node.func)):
                yield message


def note_history_names(context: Context) -> None:
    """Note the uses of `Out` and of `_` as the last result, which a script does not have."""
    bindings = context.draft.names.bindings
    suspects = {name for name in _HISTORY.findall(context.skeleton.code) if name not in bindings}
    if not suspects or "*" in bindings:
        return
    nodes = list(all_nodes(context.skeleton.tree))
    # `bindings` lacks the variables of lambdas and comprehensions.
    for node in nodes:
        suspects.difference_update(names_bound_by(node))
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in suspects:
            message = f"`{node.id}` is the kernel's history, which a script lacks; use a variable"
            context.draft.history_uses.append((node.id, Note("manual", context.place(node), message)))


def autoreload_notes(draft: Draft) -> Iterator[Note]:
    """A note for each line that may rewrite a module which an earlier cell has imported, if %autoreload is on."""
    magics = [magic for skeleton in draft.skeletons for magic in skeleton.magics]
    if not any(magic.name == "%autoreload" and magic.arguments not in ("0", "off") for magic in magics):
        return
    imported: dict[str, None] = {}
    for skeleton in draft.skeletons:
        lines = skeleton.cell.text.split("\n") if imported and not skeleton.is_comment else []
        for number, line in enumerate(lines, 1):
            if module := _rewritten_module(line, imported):
                message = (
                    f"%autoreload would load `{module}` anew after this, and a script keeps what it first imported"
                )
                yield Note("manual", place_of(draft.document.name, skeleton.cell, lines, number), message)
        for binding in skeleton.bindings:
            if may_be_local(binding.imported):
                imported |= dict.fromkeys(binding.imported.split("."))


def _rewritten_module(line: str, modules: dict[str, None]) -> str | None:
    if _LEAVES_FILES_ALONE.match(line):
        return None
    if _UPDATES_A_CLONE.search(line):
        return next(iter(modules))
    return next((name for name in re.findall(r"(\w+)(?:/__init__)?\.py\b", line) if name in modules), None)


def figure_notes(document: Document) -> Iterator[Note]:
    """A note at the first figure of a notebook that leaves it to the kernel to show them all."""
    cells = [cell for cell in document.cells if cell.kind == "code"]
    if document.kind != "notebook" or any(_PUTS_OUT_A_FIGURE.search(cell.text) for cell in cells):
        return
    for cell in cells:
        lines = cell.text.split("\n")
        if number := next((number for number, line in enumerate(lines, 1) if _DRAWS.match(line)), None):
            message = "a script does not show figures by itself; add plt.show() or plt.savefig()"
            yield Note("manual", place_of(document.name, cell, lines, number), message)
            return


def order_notes(document: Document) -> Iterator[Note]:
    """A note for each cell of a notebook that was last run before the one above it."""
    if document.kind != "notebook":
        return
    cells = [cell for cell in document.cells if cell.execution_count and cell.text.strip()]
    for above, cell in itertools.pairwise(cells):
        if (cell.execution_count or 0) < (above.execution_count or 0):
            place = place_of(document.name, cell, cell.text.split("\n", 1), 1)
            yield Note("manual", place, "was run out of order, before the cell above it; the script runs top to bottom")
