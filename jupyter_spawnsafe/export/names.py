"""Names for generated code that collide with nothing in the document."""

from __future__ import annotations

import ast
import keyword
import re
from itertools import count

from jupyter_spawnsafe.analysis.facts import Facts
from jupyter_spawnsafe.analysis.reproduction import import_target
from jupyter_spawnsafe.libraries.knowledge import BUILTINS
from jupyter_spawnsafe.syntax.scopes import ImportNode, imported_name
from jupyter_spawnsafe.translate.result import Translation
from jupyter_spawnsafe.translate.snippets.embed import NameKind, snippet_code


class Names:
    def __init__(self, translation: Translation, facts: Facts) -> None:
        self._cells = (facts.prelude, *translation.cells)
        self._given = {helper.name for helper in translation.helpers}
        self._meanings: dict[str, list[str | None]] | None = None
        self._aliases: dict[str, str] = {}
        self.imports: list[str] = []
        """The imports that generated code needs."""
        self.snippets: list[str] = []

    def uses(self, name: str) -> list[str | None]:
        """One entry for each binding of the name in any scope: what it imports, or None."""
        if self._meanings is None:
            self._meanings = {}
            for cell in self._cells:
                for node in ast.walk(cell.tree):
                    self._note(node, self._meanings)
        return self._meanings.get(name, [])

    def is_free(self, name: str) -> bool:
        self.uses(name)
        taken = name in (self._meanings or {}) or name in self._given or name in BUILTINS or keyword.iskeyword(name)
        return name.isidentifier() and not name.startswith("__") and not taken

    def fresh(self, *candidates: str) -> str:
        """The first candidate that is free, or else the first with a number."""
        numbered = (f"{candidates[0]}_{number}" for number in count(2))
        name = next(filter(self.is_free, candidates), None) or next(filter(self.is_free, numbered))
        return self.take(name)

    def take(self, name: str) -> str:
        self._given.add(name)
        return name

    def imported(self, module: str, member: str = "") -> str:
        """What to call a module of the standard library, or a member of one, anywhere in the script."""
        target, plain = (f"{module}.{member}", member) if member else (module, module)
        if target not in self._aliases:
            usable = plain not in self._given and all(meaning == target for meaning in self.uses(plain))
            alias = self._aliases[target] = self.take(plain) if usable else self.fresh(f"{plain}_", f"std_{plain}")
            line = f"from {module} import {member}" if member else f"import {module}"
            self.imports.append(line if alias == plain else f"{line} as {alias}")
        return self._aliases[target]

    def builtin(self, name: str) -> str:
        return f"{self.imported('builtins')}.{name}" if self.uses(name) else name

    def snippet(self, name: str) -> str:
        """Copy a definition from the snippets into the script, and give the name that it has there."""
        if name not in self._aliases:
            self._aliases[name] = self.fresh(name)
            self.snippets.append(snippet_code(name, self._spell, lambda method: True))
        return self._aliases[name]

    def _spell(self, name: str, kind: NameKind) -> str:
        return (
            self.snippet(name) if kind == "snippet" else self.imported(name) if kind == "module" else self.builtin(name)
        )

    @staticmethod
    def _note(node: ast.AST, meanings: dict[str, list[str | None]]) -> None:
        if isinstance(node, ast.Name):
            uses = meanings.setdefault(node.id, [])
            if not isinstance(node.ctx, ast.Load):
                uses.append(None)
        elif isinstance(node, ImportNode):
            for alias in node.names:
                meanings.setdefault(imported_name(node, alias), []).append(import_target(node, alias))
        elif not isinstance(node, ast.alias | ast.keyword):
            name = getattr(node, "name", None) or getattr(node, "arg", None) or getattr(node, "rest", None)
            if isinstance(name, str):
                meanings.setdefault(name, []).append(None)


def snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    return re.sub(r"[^a-z0-9]+", "_", words).strip("_")
