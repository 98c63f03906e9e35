"""What a translation has gathered so far, and the place that it has come to."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from jupyter_spawnsafe.documents.document import Cell, Document, Host, Place
from jupyter_spawnsafe.libraries.distributions import may_be_local
from jupyter_spawnsafe.options import ReducerOptions
from jupyter_spawnsafe.syntax.editor import Editor
from jupyter_spawnsafe.syntax.text import comment
from jupyter_spawnsafe.syntax.tree import all_statements, string_value
from jupyter_spawnsafe.translate.colab.locations import ROOT_IN_TEXT
from jupyter_spawnsafe.translate.file_access import FileAccess
from jupyter_spawnsafe.translate.generated_names import GeneratedNames
from jupyter_spawnsafe.translate.ipython.fields import FIELD, Fields
from jupyter_spawnsafe.translate.ipython.skeleton import Skeleton
from jupyter_spawnsafe.translate.result import Note, Root, WrittenFile

if TYPE_CHECKING:
    from jupyter_spawnsafe.translate.protection.python_access import AccessFinder

NoteKind = Literal["unparsable", "untranslated", "disarmed", "colab", "manual"]

_MARKS = {"unparsable": "does not parse", "untranslated": "not translated", "disarmed": "not run"}


@dataclass
class Draft:
    """What holds for the whole document."""

    document: Document
    skeletons: Sequence[Skeleton]
    names: GeneratedNames
    host: Host | None
    root: Root
    folder: str | None
    """The working folder, as a path on the host. None once it cannot be known."""
    notes: list[Note] = field(default_factory=list)
    history_uses: list[tuple[str, Note]] = field(default_factory=list)
    """Each name of the kernel's history that is read, with the note for it unless it can be given a value."""
    written: list[WrittenFile] = field(default_factory=list)
    pip_installs: list[tuple[str, ...]] = field(default_factory=list)
    programs: set[str] = field(default_factory=set)
    reducer_options: ReducerOptions | None = None
    runs_files: bool = False
    """Whether `%run` has defined names that cannot be seen."""
    uses_root: bool = False
    has_kaggle_folder: bool = False
    accesses: list[tuple[Place, FileAccess]] = field(default_factory=list)
    unread_calls: list[tuple[Place, str, tuple[FileAccess, ...]]] = field(default_factory=list)
    """The calls into packages of which nothing is known: each with its package, and its arguments as paths."""
    root_may_split_at: Place | None = None

    @cached_property
    def has_cd(self) -> bool:
        """Whether a `%cd` may fail, or lead elsewhere than to the root."""
        magics = (magic for skeleton in self.skeletons for magic in skeleton.magics if magic.name == "%cd")
        return any(magic.arguments.removeprefix("-q").strip(" /") != "content" for magic in magics)

    @cached_property
    def redirects_output(self) -> bool:
        """Whether `sys.stdout` may be something else than the process's own output."""
        texts = (skeleton.cell.text for skeleton in self.skeletons if not skeleton.is_comment)
        return any(word in text for text in texts for word in ("capture", "redirect_stdout", "sys.stdout"))

    @cached_property
    def access_finder(self) -> AccessFinder:
        from jupyter_spawnsafe.translate.protection.python_access import AccessFinder  # Few documents need it.

        bindings = (binding for skeleton in self.skeletons for binding in skeleton.bindings)
        # A function may be called in any folder that the document visits.
        return AccessFinder(bindings, None if self.has_cd else self.folder)

    @cached_property
    def mentions_root(self) -> bool:
        return any(ROOT_IN_TEXT.search(cell.text) for cell in self.document.cells if cell.kind == "code")

    @cached_property
    def last_local_import(self) -> tuple[int, int]:
        """The cell's index and the line of the last import of a module that may lie in the working folder."""
        found = (pair for pairs in self.names.bindings.values() for pair in pairs)
        return max(((index, b.line) for index, b in found if may_be_local(b.imported)), default=(-1, 0))

    @property
    def is_notebook(self) -> bool:
        """False for a script that shows no sign of having been one. Its Python is taken at its word."""
        if self.document.kind != "script" or len(self.document.cells) > 1:
            return True
        return bool(self.skeletons[0].magics or self.mentions_root or self.host)


def place_of(path: str, cell: Cell, lines: Sequence[str], typed: int) -> Place:
    text = lines[min(max(typed, 1), len(lines)) - 1]
    start = len(text) - len(text.lstrip()) + 1
    return Place(path, cell.number, cell.first_line + typed - 1, start, max(start, len(text.rstrip()) + 1), text)


def marked_comment(kind: NoteKind, reason: str, source: str) -> list[str]:
    return [comment(f"spawnsafe: {_MARKS[kind]}: {reason}"), comment(source)]


class Context:
    """One cell while it is rewritten."""

    def __init__(self, draft: Draft, index: int) -> None:
        self.draft, self.index = draft, index
        self.skeleton = draft.skeletons[index]
        self.editor = Editor(self.skeleton.code, self.skeleton.typed_lines)
        self.fields = Fields(lambda: self.builtin("format"))
        self.statement: ast.stmt = ast.Pass()
        self.is_all_comments = False

    def enter(self, statement: ast.stmt) -> None:
        """Turn to a statement that holds a magic or a shell line."""
        self.statement, self.fields = statement, Fields(lambda: self.builtin("format"))

    def helper(self, snippet: str) -> str:
        return self.draft.names.helper(snippet)

    def module(self, name: str) -> str:
        return self.draft.names.module(name, self.index)

    def builtin(self, name: str) -> str:
        return self.draft.names.builtin(name, self.index)

    def note(self, kind: NoteKind, message: str, node: ast.stmt | ast.expr | None = None) -> None:
        self.draft.notes.append(Note(kind, self.place(node), message))

    def place(self, node: ast.stmt | ast.expr | None = None) -> Place:
        """The typed line of a node, or of the current statement."""
        typed = self.skeleton.typed_lines[(node or self.statement).lineno - 1]
        return place_of(self.draft.document.name, self.skeleton.cell, self._typed, typed)

    def record(self, accesses: Iterable[FileAccess], node: ast.expr | None = None) -> None:
        self.draft.accesses += [(self.place(node), access) for access in accesses]

    def note_root_may_split(self) -> None:
        self.draft.root_may_split_at = self.draft.root_may_split_at or self.place()

    def note_line(self, kind: NoteKind, message: str, typed: int) -> None:
        place = place_of(self.draft.document.name, self.skeleton.cell, self._typed, typed)
        self.draft.notes.append(Note(kind, place, message))

    def set_aside(self, kind: NoteKind, reason: str, source: str, node: ast.stmt | None = None) -> list[str]:
        """Note that some code is left out, and return the marked comment that takes its place."""
        self.note(kind, f"{_MARKS[kind]}: {reason}", node)
        return marked_comment(kind, reason, source)

    def root(self, node: ast.stmt | ast.expr | None = None) -> str:
        """The name of the constant that stands for /content."""
        if not self.draft.uses_root:
            self.draft.uses_root = True
            self.note("colab", "this path exists only on Colab or Kaggle", node)
        return self.helper("CONTENT_ROOT")

    def expand(self, text: str) -> str:
        return self.fields.expand(text, self._is_defined)

    def rebase(self, text: str) -> str:
        return ROOT_IN_TEXT.sub(lambda _: self.fields.mark(self.root()), text)

    def string(self, text: str) -> str:
        """Python for text that may have fields, with /content rebased."""
        return self.fields.code(self.rebase(text))

    def resolve(self, text: str) -> str:
        """Fill in the fields that name a string which the document assigns once."""
        return FIELD.sub(lambda mark: self._constant(self.fields.expression(mark[0])) or mark[0], text)

    @property
    def always_runs(self) -> bool:
        return self.statement in self._unconditional

    @property
    def imports_local_modules_later(self) -> bool:
        return self.draft.last_local_import >= (self.index, self.statement.lineno)

    def _constant(self, name: str) -> str | None:
        match self.draft.names.bindings.get(name):
            case [(_, binding)] if isinstance(binding.statement, ast.Assign):
                value = string_value(binding.statement.value)
                return None if value and FIELD.search(value) else value
        return None

    def _is_defined(self, name: str, shell_may_mean_it: bool) -> bool:
        bindings = self.draft.names.bindings
        in_function = self.statement in self._in_definitions
        for index, binding in bindings.get(name, ()):
            if in_function and (binding.is_global or index == self.index):
                return True
            if binding.is_global and (index, binding.line) < (self.index, self.statement.lineno):
                return True
        may_be_unseen = (self.draft.runs_files or "*" in bindings) and not shell_may_mean_it
        return hasattr(builtins, name) or may_be_unseen

    @cached_property
    def _typed(self) -> list[str]:
        return self.skeleton.cell.text.split("\n")

    @cached_property
    def _in_definitions(self) -> set[ast.stmt]:
        found: set[ast.stmt] = set()
        for node in all_statements(self.skeleton.tree):
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)) and node not in found:
                found.update(all_statements(node))
        return found

    @cached_property
    def _unconditional(self) -> set[ast.stmt]:
        body = self.skeleton.tree.body
        return {*body, *(inner for node in body if isinstance(node, ast.With) for inner in node.body)}
