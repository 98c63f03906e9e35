"""Pick the names that generated code uses, so that it and the user's code cannot hide each other's."""

from __future__ import annotations

import itertools
import keyword
from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple

NameKind = Literal["snippet", "module", "builtin"]
"""What a global name in a snippet refers to."""


class _Import(NamedTuple):
    module: str
    member: str
    name: str

    def statement(self) -> str:
        statement = f"from {self.module} import {self.member}" if self.member else f"import {self.module}"
        if self.name != (self.member or self.module):
            statement += f" as {self.name}"
        return statement


class Names(ABC):
    """Hands out free names, and records the imports and snippets that were given one.

    A subclass says which names the user's code has taken, and where snippets come from. Its user's code may have
    several parts; `part` is the index of the one in which a name is to be used, and None is the module's top level.
    """

    ALIASES: ClassVar[tuple[str, ...]]
    """What to import a module as where its own name is hidden, in order of preference. `{}` is that name."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._imports: dict[str, _Import] = {}
        self._aliases: dict[str, str] = {}
        self._snippet_names: dict[str, str] = {}

    @abstractmethod
    def _is_used(self, name: str) -> bool:
        """Whether a new global of this name could change what the user's code means."""

    @abstractmethod
    def _is_hidden(self, name: str, meaning: str, part: int | None) -> bool:
        """Whether the user's code may make `name` mean something else there than the full name `meaning`."""

    @abstractmethod
    def _define_snippet(self, snippet: str, name: str) -> None:
        """Record the definition of a snippet, with its global names as `_spell` gives them."""

    @property
    def imports(self) -> tuple[str, ...]:
        """The import statements that generated code needs, sorted by module."""
        return tuple(each.statement() for each in sorted(self._imports.values()))

    def unused(self, *candidates: str) -> str:
        """The first candidate that is free, or else the first with a number. It stays free."""
        numbered = (f"{candidates[0]}_{number}" for number in itertools.count(2))
        return next(filter(self._is_free, itertools.chain(candidates, numbered)))

    def take(self, name: str) -> str:
        """Keep a name from being handed out."""
        self._taken.add(name)
        return name

    def fresh(self, *candidates: str) -> str:
        """Take the first candidate that is free, or else the first with a number."""
        return self.take(self.unused(*candidates))

    def imported(self, module: str, member: str = "", part: int | None = None) -> str:
        """Import a module, or a member of one, and give the name to call it by."""
        name = member or module
        meaning = f"{module}.{member}" if member else module
        is_given_away = name in self._taken and self._imports.get(name) != _Import(module, member, name)
        if is_given_away or self._is_hidden(name, meaning, part):
            if meaning not in self._aliases:
                self._aliases[meaning] = self.unused(*(alias.format(name) for alias in self.ALIASES))
            name = self._aliases[meaning]
        self._imports[name] = _Import(module, member, name)
        return self.take(name)

    def builtin(self, name: str, part: int | None = None) -> str:
        """An expression for a builtin."""
        if self._is_hidden(name, f"builtins.{name}", part):
            return f"{self.imported('builtins', part=part)}.{name}"
        return name

    def snippet(self, snippet: str) -> str:
        """Copy a snippet into the script, after those that it uses, and give the name that it has there."""
        if snippet not in self._snippet_names:
            # Named first, because its own text mentions it.
            name = self.take(self.unused(snippet))
            self._snippet_names[snippet] = name
            self._define_snippet(snippet, name)
        return self._snippet_names[snippet]

    def _spell(self, name: str, kind: NameKind) -> str:
        if kind == "snippet":
            return self.snippet(name)
        if kind == "module":
            return self.imported(name)
        return self.builtin(name)

    def _is_free(self, name: str) -> bool:
        # Inside a class, Python would mangle a name that starts with two underscores.
        if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("__"):
            return False
        return name not in self._taken and not self._is_used(name)
