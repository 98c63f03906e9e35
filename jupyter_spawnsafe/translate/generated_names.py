"""Spell the modules, builtins and helpers that generated code uses, so that nothing in the document can hide them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from functools import cached_property

from jupyter_spawnsafe.syntax.bindings import Binding
from jupyter_spawnsafe.translate.ipython.skeleton import Skeleton
from jupyter_spawnsafe.translate.result import Helper
from jupyter_spawnsafe.translate.snippets import EFFECTS
from jupyter_spawnsafe.translate.snippets.embed import NameKind, snippet_code

# What `from numpy import *`, `from os import *`, `from time import *` and their like replace, of all that we use.
_STAR_IMPORTS_HIDE = frozenset({"bool", "open", "time", "compile", "print", "types"})


class Names:
    def __init__(self, skeletons: Sequence[Skeleton]) -> None:
        self._skeletons = skeletons
        self._imports: dict[str, str] = {}
        self._spelled: dict[str, str] = {}
        self._helpers: dict[str, Helper] = {}
        self._released: set[str] = set()
        self._scopes: dict[str, tuple[bool, set[int]]] = {}

    @property
    def imports(self) -> tuple[str, ...]:
        spelled = sorted((module, name) for name, module in self._imports.items())
        return tuple(f"import {module}" + (f" as {name}" if name != module else "") for module, name in spelled)

    @property
    def helpers(self) -> tuple[Helper, ...]:
        # The one thing that a person may want to change comes first.
        root = self._spelled.get("CONTENT_ROOT")
        return tuple(sorted(self._helpers.values(), key=lambda helper: helper.name != root))

    @cached_property
    def bindings(self) -> dict[str, list[tuple[int, Binding]]]:
        """For each name, what binds it, with the index of the cell."""
        found: dict[str, list[tuple[int, Binding]]] = {}
        for index, skeleton in enumerate(self._skeletons):
            for binding in skeleton.bindings:
                found.setdefault(binding.name, []).append((index, binding))
        return found

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall(r"\w+", "\n".join(each.code for each in self._skeletons if not each.is_comment)))

    @cached_property
    def _typed_words(self) -> set[str]:
        texts = (each.cell.text for each in self._skeletons if not each.is_comment)
        return set(re.findall(r"\.\w+|_exit_code", "\n".join(texts)))

    def is_typed(self, word: str) -> bool:
        """Whether `_exit_code`, or an attribute with its dot, is anywhere in the code, magics included."""
        return word in self._typed_words

    def release(self, name: str) -> None:
        """Let a helper have a name that the document uses, because that is what the document means by it."""
        self._released.add(name)

    def fresh(self, name: str) -> str:
        """A name that the document does not use. Asking again gives the same one."""
        candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        return next(free for free in candidates if free not in self._words or free in self._released)

    def module(self, module: str, cell: int | None = None) -> str:
        """A module's name in a cell, or in a helper."""
        name = self.fresh(f"{module}_module") if self._is_hidden(module, cell, module) else module
        self._imports[name] = module
        return name

    def builtin(self, name: str, cell: int | None = None) -> str:
        hidden = self._is_hidden(name, cell, f"builtins.{name}")
        return f"{self.module('builtins', cell)}.{name}" if hidden else name

    def helper(self, snippet: str) -> str:
        if snippet not in self._spelled:
            name = self._spelled[snippet] = self.fresh(snippet)
            code = snippet_code(snippet, self._spell, lambda method: self.is_typed(f".{method}"))
            self._helpers[name] = Helper(name, code, EFFECTS.get(snippet, "none"))
        return self._spelled[snippet]

    def alias(self, name: str, value: str) -> None:
        """Define one of the document's own names among the helpers."""
        if name != value:
            self._helpers[name] = Helper(name, f"{name} = {value}")

    def _spell(self, name: str, kind: NameKind) -> str:
        return self.helper(name) if kind == "snippet" else self.module(name) if kind == "module" else self.builtin(name)

    def _is_hidden(self, name: str, cell: int | None, meaning: str) -> bool:
        if name in _STAR_IMPORTS_HIDE and "*" in self.bindings:
            return True
        if name not in self._scopes:
            # Even a local import of the same module hides it, until that line has run.
            others = [(index, found) for index, found in self.bindings.get(name, ()) if found.imported != meaning]
            local = {index for index, found in self.bindings.get(name, ()) if not found.is_global}
            self._scopes[name] = any(found.is_global for _, found in others), local
        everywhere, cells = self._scopes[name]
        return everywhere or cell in cells
