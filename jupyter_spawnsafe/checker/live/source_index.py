"""Find where a live function or class was typed."""

from __future__ import annotations

import ast
import inspect
import linecache
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from jupyter_spawnsafe.checker.live.code_match import compiled_name, could_be, is_another_lambda, unshared_words
from jupyter_spawnsafe.checker.live.history import History
from jupyter_spawnsafe.documents.document import Place, SourceError
from jupyter_spawnsafe.syntax.scopes import FunctionNode
from jupyter_spawnsafe.syntax.tree import string_value
from jupyter_spawnsafe.translate.result import PlainCell
from jupyter_spawnsafe.translate.translator import parse_module

_Enclosing = tuple[FunctionNode | ast.ClassDef, ...]


@dataclass(frozen=True)
class SourceNode:
    """A node of the source, with what it stands in."""

    cell: PlainCell
    node: ast.stmt | ast.expr
    enclosing: _Enclosing
    """The functions and classes around it, outermost first."""

    @property
    def qualname(self) -> str:
        names = []
        for outer in self.enclosing:
            names.append(compiled_name(outer))
            if not isinstance(outer, ast.ClassDef):
                names.append("<locals>")
        return ".".join([*names, compiled_name(self.node)])

    @property
    def place(self) -> Place:
        return self.cell.place(self.node)

    def beside(self, node: ast.stmt | ast.expr) -> SourceNode:
        """Another node of the same scope."""
        return SourceNode(self.cell, node, self.enclosing)


class SourceIndex:
    """The source of a notebook and of the modules that its objects come from, each parsed once."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._modules: dict[str, list[PlainCell]] = {}
        self._nodes: dict[int, list[SourceNode]] = {}

    @cached_property
    def cells(self) -> list[PlainCell]:
        """The notebook's code, newest first. In a script, the script."""
        if self.history.cells:
            return list(reversed(self.history.translation.cells))
        return self._module(vars(sys.modules["__main__"]).get("__file__"))

    def nodes(self, cells: list[PlainCell] | None = None) -> Iterator[SourceNode]:
        """The statements, and the expressions that can make an object, of some cells or else of the notebook."""
        if cells is None:
            cells = self.cells
        for cell in cells:
            if id(cell) not in self._nodes:
                self._nodes[id(cell)] = list(_nodes_of(cell))
            yield from self._nodes[id(cell)]

    def of_code(self, code: CodeType) -> SourceNode | None:
        """The function, lambda or generator expression that was compiled to this code."""
        candidates = [site for site in self.nodes(self._cells_of_file(code.co_filename)) if could_be(site.node, code)]
        return min(candidates, key=lambda site: _mismatch(site, code), default=None)

    def of_class(self, kind: type) -> SourceNode | None:
        """The statement or the call that made a class."""
        statement = self._around_methods_of(kind)
        if statement is not None:
            return statement
        sites = list(self.nodes(self._cells_of_module(getattr(kind, "__module__", None))))
        classes = [site for site in sites if isinstance(site.node, ast.ClassDef)]
        statements = [site for site in classes if site.qualname == kind.__qualname__]
        if not statements:
            return next((site for site in sites if _makes_class(site.node, kind)), None)
        is_replaced = inspect.getattr_static(sys.modules[kind.__module__], kind.__name__, kind) is not kind
        if is_replaced and len(statements) > 1:
            return statements[1]  # The newest made the class that has the name now.
        return statements[0]

    def _around_methods_of(self, kind: type) -> SourceNode | None:
        """The class statement that holds one of the methods. A class does not know its source, but they do."""
        for member in list(vars(kind).values()):
            function = _function_behind(member)
            method = self.of_code(function.__code__) if function else None
            if method is not None and method.enclosing:
                owner = method.enclosing[-1]
                if compiled_name(owner) == kind.__name__:
                    return SourceNode(method.cell, owner, method.enclosing[:-1])
        return None

    def _cells_of_file(self, filename: str) -> list[PlainCell]:
        count = self.history.cell_compiled_as(filename)
        if count:
            return [plain for plain in self.cells if plain.cell.number == count]
        if filename.startswith(("<timed", "<magic")):  # `%time` and `%timeit` keep no source.
            return [plain for plain in self.cells if "time" in plain.cell.text and "%" in plain.cell.text]
        return self._module(filename)

    def _cells_of_module(self, name: str | None) -> list[PlainCell]:
        if name == "__main__":
            return self.cells
        module = sys.modules.get(name or "")
        return self._module(getattr(module, "__file__", None))

    def _module(self, filename: str | None) -> list[PlainCell]:
        if not isinstance(filename, str) or not os.path.isfile(filename):
            return []
        if filename not in self._modules:
            self._modules[filename] = self._read(Path(filename))
        return self._modules[filename]

    def _read(self, path: Path) -> list[PlainCell]:
        """A module's source: the `%%writefile` cell that wrote it, or else its file."""
        written = self.history.translation.written if self.history.cells else ()
        for file in reversed(written):
            ending = "/" + file.path.removeprefix("./").lstrip("/")
            if path.as_posix().endswith(ending):
                return [file.module]
        try:
            return [parse_module(path)]
        except SourceError:
            return []


def _nodes_of(cell: PlainCell) -> Iterator[SourceNode]:
    """Yield a cell's nodes in the order of the text. There is no recursion, because a tree can be very deep."""
    waiting: list[tuple[ast.AST, _Enclosing]] = [(cell.tree, ())]
    while waiting:
        node, enclosing = waiting.pop()
        if isinstance(node, ast.stmt | ast.Lambda | ast.GeneratorExp | ast.Call | ast.Dict):
            yield SourceNode(cell, node, enclosing)
        if isinstance(node, FunctionNode | ast.ClassDef):
            enclosing = (*enclosing, node)
        children = list(ast.iter_child_nodes(node))
        waiting += [(child, enclosing) for child in reversed(children)]


def _mismatch(site: SourceNode, code: CodeType) -> tuple[int, ...]:
    """A key that is least for the code's own source.

    Line numbers alone do not decide: IPython's differ from those typed, and lambdas may share a line.
    """
    decorators = getattr(site.node, "decorator_list", ())
    first = site.cell.place(decorators[0] if decorators else site.node)
    return (
        _is_on_another_line(first, site.cell, code),
        unshared_words(site.node, code),
        abs(first.line - 1 - code.co_firstlineno),
        is_another_lambda(site.node, code),
    )


def _is_on_another_line(place: Place, plain: PlainCell, code: CodeType) -> bool:
    """Whether the code's first line has another text than `place`, or is another occurrence of that text."""
    compiled = [line.strip() for line in linecache.getlines(code.co_filename)]
    if code.co_firstlineno > len(compiled):
        return False
    text = compiled[code.co_firstlineno - 1]
    if place.text.strip() != text:
        return True
    typed = [line.strip() for line in plain.cell.text.split("\n")]
    typed_above = typed[: place.line - plain.cell.first_line]
    compiled_above = compiled[: code.co_firstlineno - 1]
    return typed_above.count(text) != compiled_above.count(text)


def _function_behind(member: Any) -> FunctionType | None:
    if type(member) in (staticmethod, classmethod):
        member = member.__func__
    elif type(member) is property:
        member = member.fget
    return member if type(member) is FunctionType else None


def _makes_class(node: ast.AST, kind: type) -> bool:
    """Whether a node is a call like `namedtuple("Row", ...)`, `Enum("Kind", ...)` or `type("Name", ...)`."""
    if not isinstance(node, ast.Call):
        return False
    arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
    return len(arguments) >= 2 and string_value(arguments[0]) == kind.__name__
