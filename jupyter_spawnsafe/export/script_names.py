"""The names of what an export adds to a translated document: lifted functions, imports and snippets."""

from __future__ import annotations

import ast
import re
from functools import cached_property
from typing import NamedTuple

from jupyter_spawnsafe.analysis.facts import Facts
from jupyter_spawnsafe.libraries.dotted import BUILTINS
from jupyter_spawnsafe.syntax import names
from jupyter_spawnsafe.syntax.scopes import ImportNode, import_target, imported_name, names_bound_by
from jupyter_spawnsafe.syntax.tree import all_nodes
from jupyter_spawnsafe.translate.generated_names import STAR_IMPORTS_HIDE
from jupyter_spawnsafe.translate.result import Translation
from jupyter_spawnsafe.translate.snippets.embed import snippet_code


class Generated(NamedTuple):
    """A definition that the export has named."""

    own: str
    """The name that its owner gave it, if any."""
    candidates: list[str]


class ScriptNames(names.Names):
    """Code moves between scopes in an export, so a name that is bound in any scope counts as hidden in all."""

    ALIASES = ("{}_", "std_{}")

    def __init__(self, translation: Translation, facts: Facts) -> None:
        super().__init__()
        self._cells = (facts.prelude, *translation.cells)
        self.snippets: list[str] = []
        """The code of the snippets that were asked for."""
        self.generated: dict[str, Generated] = {}
        """The names that may end up in a pickle."""
        for helper in translation.helpers:
            self.take(helper.name)

    def generate(self, own: str, candidates: list[str]) -> str:
        """Name a top-level definition. `own` is the name that its owner gave it, if any."""
        name = self.fresh(*candidates)
        self.generated[name] = Generated(own, candidates)
        return name

    def is_open(self, name: str) -> bool:
        """Whether a generated definition could have this name."""
        return name in self.generated or self._is_free(name)

    def uses(self, name: str) -> list[str | None]:
        """One entry for each binding of the name in any scope: what it imports, or None."""
        return self._bindings.get(name, [])

    @cached_property
    def _bindings(self) -> dict[str, list[str | None]]:
        """`uses` for every name in the document. One that is only read has an empty list."""
        found: dict[str, list[str | None]] = {}
        for node in (node for cell in self._cells for node in all_nodes(cell.tree)):
            if isinstance(node, ImportNode):
                for alias in node.names:
                    found.setdefault(imported_name(node, alias), []).append(import_target(node, alias))
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                found.setdefault(node.id, [])
            else:
                type_parameters = [parameter.name for parameter in getattr(node, "type_params", ())]
                for name in (*names_bound_by(node), *type_parameters):
                    found.setdefault(name, []).append(None)
        return found

    def _is_used(self, name: str) -> bool:
        return name in self._bindings or name in BUILTINS

    def _is_hidden(self, name: str, meaning: str, part: int | None) -> bool:
        if name in STAR_IMPORTS_HIDE and self.uses("*"):
            return True
        return any(imported != meaning for imported in self.uses(name))

    def _define_snippet(self, snippet: str, name: str) -> None:
        self.snippets.append(snippet_code(snippet, self._spell))


def snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    return re.sub(r"[^a-z0-9]+", "_", words).strip("_")
