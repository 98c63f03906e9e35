"""Where lifted definitions go: the top of an exported script, or of a module that is repaired in place."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jupyter_spawnsafe.analysis.facts import Facts
from jupyter_spawnsafe.analysis.values.abstract import Definition, Site
from jupyter_spawnsafe.export.edits import Texts
from jupyter_spawnsafe.export.plan.blocks import Block
from jupyter_spawnsafe.export.plan.lift import lambda_names
from jupyter_spawnsafe.export.script_names import ScriptNames
from jupyter_spawnsafe.syntax.editor import NestedEditor
from jupyter_spawnsafe.syntax.positions import Span
from jupyter_spawnsafe.syntax.scopes import Scopes
from jupyter_spawnsafe.syntax.text import literal


@dataclass(frozen=True)
class Lifted:
    """A new top-level definition, which goes before the block that it came out of."""

    block: Block
    text: Callable[[], str]
    needs: tuple[ast.AST, ...] = ()


class Home(ABC):
    """All that lifting has to know of the code around a definition. The defaults are those of an exported script."""

    indent = "    "
    """One level of indentation."""
    marks_positional = True
    """Whether captured variables are always followed by `/`, and not only where a keyword could clash with one."""
    moves_comments = False
    """Whether the comment lines above a definition go with it."""

    def __init__(self, programs: Sequence[Facts], texts: Texts, names: ScriptNames) -> None:
        self.programs = programs
        """What is known of each program that runs this code."""
        self.scopes: Scopes = programs[0].scopes
        self.texts = texts
        self.names = names

    @abstractmethod
    def made(self, node: ast.AST) -> list[Definition]:
        """Each function or class that the programs made from a node."""

    @abstractmethod
    def block_of(self, site: Site, around: list[ast.AST]) -> Block:
        """The top-level statement that holds a definition."""

    @abstractmethod
    def is_free_at_top(self, name: str) -> bool:
        """Whether a local definition can become a global of the same name."""

    @abstractmethod
    def take_as_definition(self, statement: ast.Assign, name: str) -> bool:
        """Whether a top-level assignment of a lambda may become a `def`. If so, workers are made to run it."""

    @abstractmethod
    def provide_for_class(self, site: Site, names: list[str], block: Block) -> tuple[ast.AST, ...]:
        """Give the statements that bind the globals which a class evaluates, if it is to stand before `block`."""

    @abstractmethod
    def provide_for_factory(self, site: Site, names: list[str], factory: ast.FunctionDef | None) -> None:
        """Make sure that workers have a factory, and the globals that its class evaluates as the parent had them."""

    def parent_only(self, name: str) -> list[ast.AST]:
        """If workers lack this global, so that it has to be passed like a local variable: the nodes that bind it."""
        return []

    def check_passed(self, site: Site, name: str, around: list[ast.AST]) -> None:  # noqa: B027
        """Raise if there is a reason of its own not to pass a variable to the lifted definition."""

    def check_default(self, site: Site, name: str) -> None:  # noqa: B027
        """The same for the computed default of a parameter."""

    def import_of(self, site: Site, name: str, binder: ast.AST) -> str:
        """An import that gives the lifted definition a captured name, where that is better than passing it."""
        return ""

    def is_known_at_top(self, name: str, block: Block) -> bool:
        """Whether an annotation before `block` can use the name."""
        return not self.names.uses(name)

    def names_for(self, node: ast.Lambda, around: list[ast.AST]) -> list[str]:
        return lambda_names.candidates(node, around)

    def new_name(self, own: str, candidates: list[str]) -> str:
        """A name for a new global. `own` is that of the definition that it stands for, if there is one."""
        return self.names.generate(own, candidates)

    def partial(self, block: Block) -> str:
        return self.names.imported("functools", "partial")

    def literal(self, value: str) -> str:
        return literal(value)

    def at_margin(self, text: NestedEditor, span: Span, node: ast.stmt) -> str:
        """The text of a definition that has moved, at the left margin."""
        return text.statement(span, moved=True)
