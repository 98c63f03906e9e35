"""Turn a document into plain Python.

Each cell is first parsed with placeholders for IPython's syntax, so that all the names of the document are known. Then
each cell's text is edited in place.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from jupyter_spawnsafe.documents.document import Cell, Document, Host, SourceError
from jupyter_spawnsafe.documents.read import read_module
from jupyter_spawnsafe.syntax.deep_stack import MAX_DEPTH, deep_stack
from jupyter_spawnsafe.syntax.parse import TooDeep, explain, parse
from jupyter_spawnsafe.syntax.text import comment, conflict_line, is_exported, wrapped_prose
from jupyter_spawnsafe.translate.colab.content_paths import rebase_strings
from jupyter_spawnsafe.translate.colab.host import host_of
from jupyter_spawnsafe.translate.colab.locations import ROOT, follow
from jupyter_spawnsafe.translate.colab.stand_ins import StandIns
from jupyter_spawnsafe.translate.colab.start import defines_root, enter_root, make_kaggle_folder, with_root
from jupyter_spawnsafe.translate.context import Context, Draft, marked_comment, place_of
from jupyter_spawnsafe.translate.exported import exported_translation
from jupyter_spawnsafe.translate.generated_names import GeneratedNames
from jupyter_spawnsafe.translate.ipython.line_magics import translate_magics
from jupyter_spawnsafe.translate.ipython.skeleton import Skeleton, skeleton_of
from jupyter_spawnsafe.translate.protection.guards import guard_calls
from jupyter_spawnsafe.translate.result import Note, PlainCell, Root, Translation
from jupyter_spawnsafe.translate.rewrites import kernel_idioms
from jupyter_spawnsafe.translate.rewrites.advice import (
    advise,
    autoreload_notes,
    figure_notes,
    note_history_names,
    order_notes,
)
from jupyter_spawnsafe.translate.rewrites.deliberate_errors import catch_error
from jupyter_spawnsafe.translate.rewrites.last_result import bind_last_results
from jupyter_spawnsafe.translate.rewrites.progress_bars import plain_progress_bars
from jupyter_spawnsafe.translate.rewrites.script_metadata import take_metadata

_TOO_DEEP = f"is nested too deeply: the limit is {MAX_DEPTH:,} levels, or less where this Python refuses first"


@deep_stack
def translate(document: Document, *, catch_errors: bool = False) -> Translation:
    """Translate every cell. With `catch_errors`, the code itself goes on after a cell that fails on purpose.

    Raises SourceError for code past the limits, and for a script without cells that does not parse.
    """
    if document.kind == "script" and len(document.cells) == 1 and is_exported(document.cells[0].text):
        try:
            return exported_translation(document, _as_it_is(document.name, document.cells[0]))
        except SourceError:
            pass  # Someone has edited it, perhaps with IPython's syntax.
    notes: list[Note] = []
    skeletons = list(_skeletons(document, notes))
    host = host_of(document)
    draft, cells = _translate_cells(document, skeletons, host, Root())
    root = Root()
    if host:
        from jupyter_spawnsafe.translate.protection.choice import choose_root  # `check` starts sooner without it.

        root = choose_root(draft)
    if root.own_folder or root.may_split_at:
        # What is safe to run depends on the root, and the root on all that the first pass has seen.
        draft, cells = _translate_cells(document, skeletons, host, root)
    served: set[int | None] = set()
    if document.kind == "notebook" and not any(each.is_global for _, each in draft.names.bindings.get("_", ())):
        cells, served = bind_last_results(cells)
    notes += [note for name, note in draft.history_uses if name != "_" or note.place.cell not in served]
    if catch_errors:
        cells = tuple(
            catch_error(cell, draft.names, index) if cell.cell.fails_on_purpose else cell
            for index, cell in enumerate(cells)
        )
    draft.names.define_plain_helpers()
    notes += [*draft.notes, *order_notes(document), *autoreload_notes(draft), *figure_notes(document)]
    order = {cell.number: index for index, cell in enumerate(document.cells)}
    helpers = with_root(draft.names.helpers, root)
    has_root = any(map(defines_root, draft.names.helpers)) or bool(root.deleted)
    return Translation(
        document,
        cells,
        imports=draft.names.imports,
        helpers=helpers,
        written=tuple(draft.written),
        notes=tuple(sorted(dict.fromkeys(notes), key=lambda note: (order[note.place.cell], note.place.line))),
        pip_installs=tuple(draft.pip_installs),
        programs=tuple(sorted(draft.programs)),
        reducer_options=draft.reducer_options,
        root=root if host and has_root else None,
    )


def _translate_cells(
    document: Document, skeletons: list[Skeleton], host: Host | None, root: Root
) -> tuple[Draft, tuple[PlainCell, ...]]:
    changes_folder_unseen = any("chdir(" in skeleton.code for skeleton in skeletons)
    folder = None if changes_folder_unseen else follow(ROOT, root.start)
    draft = Draft(document, skeletons, GeneratedNames(skeletons), host, root, folder)
    stand_ins = StandIns(draft)
    cells = tuple(_plain_cell(draft, index, stand_ins) for index in range(len(skeletons)))
    return draft, cells


@deep_stack
def parse_module(path: Path) -> PlainCell:
    """A module beside the notebook, untranslated. Raises SourceError."""
    return _as_it_is(str(path), Cell(None, "code", read_module(path)))


@deep_stack
def parse_text(text: str, name: str) -> PlainCell:
    """The same, for a module's text. Raises SourceError."""
    return _as_it_is(name, Cell(None, "code", text))


def _as_it_is(name: str, cell: Cell) -> PlainCell:
    try:
        return PlainCell(name, cell, cell.text, parse(cell.text), tuple(range(1, cell.text.count("\n") + 2)))
    except SyntaxError as error:
        raise _not_python(name, error, cell, None) from None
    except TooDeep:
        raise SourceError.about(name, _TOO_DEEP) from None


def _not_python(name: str, error: SyntaxError, cell: Cell, written_for: tuple[int, int] | None) -> SourceError:
    line = cell.first_line + (error.lineno or 1) - 1
    return SourceError.about(name, f"line {line} does not parse as Python: {explain(error, cell.text, written_for)}")


def _too_deep(name: str, cell: Cell) -> SourceError:
    where = f"cell {cell.number}" if cell.number is not None else f"the code from line {cell.first_line}"
    return SourceError.about(name, f"{where} {_TOO_DEEP}")


def _skeletons(document: Document, notes: list[Note]) -> Iterator[Skeleton]:
    earlier: list[Skeleton] = []
    bound: set[str] = set()

    def is_bound(name: str) -> bool:
        while earlier:
            bound.update(binding.name for binding in earlier.pop().bindings if binding.is_global)
        return name in bound

    for cell in document.cells:
        if cell.kind != "code":
            yield _commented(cell)
            continue
        try:
            skeleton = skeleton_of(cell, is_bound)
        except TooDeep:
            raise _too_deep(document.name, cell) from None
        except SyntaxError as error:
            if document.kind == "script" and (len(document.cells) == 1 or conflict_line(cell.text)):
                raise _not_python(document.name, error, cell, None) from None
            cause = explain(error, cell.text, document.python)
            place = place_of(document.name, cell, cell.text.split("\n"), error.lineno or 1)
            notes.append(Note("unparsable", place, f"this cell does not parse: {cause}"))
            skeleton = _commented(cell, marked_comment("unparsable", cause, "")[0])
        earlier.append(skeleton)
        yield skeleton


def _commented(cell: Cell, mark: str = "") -> Skeleton:
    """A cell as nothing but comments, under a line that says why if there is a `mark`."""
    if not cell.text.strip():
        numbered = []
    elif cell.kind == "markdown":
        numbered = wrapped_prose(cell.text.rstrip())
    else:
        numbered = list(enumerate(cell.text.split("\n"), 1))
    code = comment("\n".join(line for _, line in numbered)) if numbered else ""
    typed = [number for number, _ in numbered] or [1]
    if mark:
        code = f"{mark}\n{code}"
        typed.insert(0, 1)
    return Skeleton(cell, code, ast.Module([], []), tuple(typed), is_comment=True)


def _plain_cell(draft: Draft, index: int, stand_ins: StandIns) -> PlainCell:
    skeleton, name = draft.skeletons[index], draft.document.name
    if skeleton.is_comment:
        return PlainCell(name, skeleton.cell, skeleton.code, skeleton.tree, skeleton.typed_lines)
    context = Context(draft, index)
    try:
        _rewrite(context, stand_ins)
        if not context.editor.changed:
            return PlainCell(name, skeleton.cell, skeleton.code, skeleton.tree, skeleton.typed_lines)
        code, typed = context.editor.result(None if context.is_all_comments else skeleton.tree)
        if context.is_all_comments:
            code = re.sub(r"(?m)^    ", "", code)
        return PlainCell(name, skeleton.cell, code, parse(code), typed)
    except TooDeep:
        raise _too_deep(name, skeleton.cell) from None
    except SyntaxError as error:
        # Such as a magic after `if x: y =`, where no statement of several lines fits.
        cause = f"its translation does not compile ({error.msg})"
        context.note_line("untranslated", f"not translated: {cause}", 1)
        left = _commented(skeleton.cell, marked_comment("untranslated", cause, "")[0])
        return PlainCell(name, left.cell, left.code, left.tree, left.typed_lines)


def _rewrite(context: Context, stand_ins: StandIns) -> None:
    """Whole statements are replaced first, so that no helper is added for code that is gone."""
    take_metadata(context)
    if context.skeleton.magics:
        translate_magics(context)
    kernel_idioms.drop_top_level_globals(context)
    kernel_idioms.drop_kernel_restarts(context)
    kernel_idioms.import_after_chdir(context)
    guard_calls(context)
    plain_progress_bars(context)
    stand_ins.rewrite(context)
    rebase_strings(context)
    make_kaggle_folder(context)
    enter_root(context)
    advise(context)
    note_history_names(context)
