"""The names of the modules, builtins and helpers that translated magics and shell lines use."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from jupyter_spawnsafe.syntax import names
from jupyter_spawnsafe.syntax.bindings import Binding
from jupyter_spawnsafe.translate.ipython.skeleton import Skeleton
from jupyter_spawnsafe.translate.result import Helper
from jupyter_spawnsafe.translate.snippets import EFFECTS, PLAIN_FORMS
from jupyter_spawnsafe.translate.snippets.embed import snippet_code

STAR_IMPORTS_HIDE = frozenset(
    {"all", "any", "bool", "bytes", "compile", "io", "open", "print", "re", "stat", "time", "types"}
)
"""What a star import from numpy, sympy, os, time and their like replaces, of all that generated code uses."""


class GeneratedNames(names.Names):
    """Translated code stays where it was typed, so a local variable hides a name only in its own cell."""

    ALIASES = ("{}_module",)

    def __init__(self, skeletons: Sequence[Skeleton]) -> None:
        super().__init__()
        self._skeletons = skeletons
        self._helpers: dict[str, Helper] = {}
        self._undefined: dict[str, str] = {}
        """The name of each helper that its plain form has done for so far."""
        self._released: set[str] = set()
        self._hiding_cells: dict[str, set[int | None]] = {}

    @property
    def helpers(self) -> tuple[Helper, ...]:
        # The one thing that a person may want to change comes first.
        root = self._snippet_names.get("CONTENT_ROOT")
        return tuple(sorted(self._helpers.values(), key=lambda helper: helper.name != root))

    @cached_property
    def bindings(self) -> dict[str, list[tuple[int, Binding]]]:
        """For each name, what binds it, with the index of the cell."""
        found: dict[str, list[tuple[int, Binding]]] = {}
        for index, skeleton in enumerate(self._skeletons):
            for binding in skeleton.bindings:
                found.setdefault(binding.name, []).append((index, binding))
        return found

    def is_typed(self, word: str) -> bool:
        """Whether `_exit_code`, or an attribute with its dot, is anywhere in the code, magics included."""
        return word in self._typed_words

    def release(self, name: str) -> None:
        """Let a helper have a name that the document uses, because that is what the document means by it."""
        self._released.add(name)

    def alias(self, name: str, value: str) -> None:
        """Define one of the document's own names among the helpers."""
        if name != value:
            self._helpers[name] = Helper(name, f"{name} = {value}")

    def fresh(self, *candidates: str) -> str:
        return self.unused(*candidates)

    def module(self, module: str, cell: int | None = None) -> str:
        return self.imported(module, part=cell)

    def helper(self, snippet: str) -> str:
        if snippet in self._undefined:
            self._define_snippet(snippet, self._undefined.pop(snippet))
        return self.snippet(snippet)

    def plain_helper(self, snippet: str) -> str:
        """As `helper`, for a use that the snippet's plain form will do for."""
        if snippet not in self._snippet_names:
            self._undefined[snippet] = self._snippet_names[snippet] = self.take(self.unused(snippet))
        return self._snippet_names[snippet]

    def define_plain_helpers(self) -> None:
        """Call this once all uses are known."""
        for snippet, name in self._undefined.items():
            self._snippet_names[PLAIN_FORMS[snippet]] = name
            code = snippet_code(PLAIN_FORMS[snippet], self._spell)
            self._helpers[name] = Helper(name, code, EFFECTS.get(snippet, "none"))

    @cached_property
    def _words(self) -> set[str]:
        """Every word of the code. Those in strings count, since a string may be evaluated."""
        codes = [skeleton.code for skeleton in self._skeletons if not skeleton.is_comment]
        return set(re.findall(r"\w+", "\n".join(codes)))

    @cached_property
    def _typed_words(self) -> set[str]:
        texts = [skeleton.cell.text for skeleton in self._skeletons if not skeleton.is_comment]
        return set(re.findall(r"\.\w+|_exit_code", "\n".join(texts)))

    def _is_used(self, name: str) -> bool:
        return name in self._words and name not in self._released

    def _is_hidden(self, name: str, meaning: str, part: int | None) -> bool:
        if name in STAR_IMPORTS_HIDE and "*" in self.bindings:
            return True
        if meaning not in self._hiding_cells:
            self._hiding_cells[meaning] = self._find_hiding_cells(name, meaning)
        cells = self._hiding_cells[meaning]
        return None in cells or part in cells

    def _find_hiding_cells(self, name: str, meaning: str) -> set[int | None]:
        """The cells in which a local variable hides the name, and None if a global hides it in all."""
        cells: set[int | None] = set()
        for index, binding in self.bindings.get(name, ()):
            if not binding.is_global:
                # Even a local import of the same module hides it, until that line has run.
                cells.add(index)
            elif binding.imported != meaning:
                cells.add(None)
        return cells

    def _define_snippet(self, snippet: str, name: str) -> None:
        code = snippet_code(snippet, self._spell, lambda method: self.is_typed(f".{method}"))
        self._helpers[name] = Helper(name, code, EFFECTS.get(snippet, "none"))
