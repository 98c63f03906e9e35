"""Where a live function or class was typed."""

from __future__ import annotations

import ast
import contextlib
import dis
import inspect
import linecache
import os
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from jupyter_spawnsafe.checker.live.history import History
from jupyter_spawnsafe.documents.document import Place, SourceError
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, FunctionNode, parameters
from jupyter_spawnsafe.syntax.tree import string_value
from jupyter_spawnsafe.translate.result import PlainCell
from jupyter_spawnsafe.translate.translator import parse_module


@dataclass(frozen=True)
class Site:
    """A node of the source, with what it stands in."""

    cell: PlainCell
    node: ast.stmt | ast.expr
    around: tuple[FunctionNode | ast.ClassDef, ...]

    @property
    def qualname(self) -> str:
        outer = (_name(node) + ("" if isinstance(node, ast.ClassDef) else ".<locals>") for node in self.around)
        return ".".join([*outer, _name(self.node)])

    @property
    def place(self) -> Place:
        return self.cell.place(self.node)

    def beside(self, node: ast.stmt | ast.expr) -> Site:
        return Site(self.cell, node, self.around)


class Origins:
    def __init__(self, history: History) -> None:
        self.history = history
        self._modules: dict[str, list[PlainCell]] = {}
        self._sites: dict[int, list[Site]] = {}

    @cached_property
    def cells(self) -> list[PlainCell]:
        """The notebook's code, newest first. In a script, the script."""
        if self.history.cells:
            return list(reversed(self.history.translation.cells))
        return self.module(vars(sys.modules["__main__"]).get("__file__"))

    def module(self, filename: str | None) -> list[PlainCell]:
        """A module's source: the `%%writefile` cell that wrote it, or else its file."""
        if not isinstance(filename, str) or not os.path.isfile(filename):
            return []
        if filename not in self._modules:
            self._modules[filename] = self._read(Path(filename))
        return self._modules[filename]

    def home_of(self, kind: type) -> list[PlainCell]:
        module = getattr(kind, "__module__", None)
        return (
            self.cells
            if module == "__main__"
            else self.module(getattr(sys.modules.get(module or ""), "__file__", None))
        )

    def sites(self, cells: list[PlainCell]) -> Iterator[Site]:
        for cell in cells:
            if id(cell) not in self._sites:
                self._sites[id(cell)] = list(_all_sites(cell))
            yield from self._sites[id(cell)]

    def of_code(self, code: CodeType) -> Site | None:
        if count := self.history.cell_compiled_as(code.co_filename):
            cells = [cell for cell in self.cells if cell.cell.number == count]
        elif code.co_filename.startswith(("<timed", "<magic")):  # `%time` and `%timeit` keep no source.
            cells = [cell for cell in self.cells if "time" in cell.cell.text and "%" in cell.cell.text]
        else:
            cells = self.module(code.co_filename)
        candidates = [site for site in self.sites(cells) if _could_be(site.node, code)]
        return min(candidates, key=lambda site: _distance(site, code), default=None)

    def of_class(self, kind: type) -> Site | None:
        """A class does not know its source, but its methods do."""
        for member in list(vars(kind).values()):
            function = _function_behind(member)
            site = function and self.of_code(function.__code__)
            if site and site.around and _name(owner := site.around[-1]) == kind.__name__:
                return Site(site.cell, owner, site.around[:-1])
        sites = list(self.sites(self.home_of(kind)))
        classes = [site for site in sites if isinstance(site.node, ast.ClassDef)]
        if statements := [site for site in classes if site.qualname == kind.__qualname__]:
            is_replaced = inspect.getattr_static(sys.modules[kind.__module__], kind.__name__, kind) is not kind
            return statements[1 if is_replaced and len(statements) > 1 else 0]
        return next((site for site in sites if _makes_class(site.node, kind)), None)

    def _read(self, path: Path) -> list[PlainCell]:
        written = self.history.translation.written if self.history.cells else ()
        for file in reversed(written):
            if path.as_posix().endswith("/" + file.path.removeprefix("./").lstrip("/")):
                return [file.module]
        with contextlib.suppress(SourceError):
            return [parse_module(path)]
        return []


def _all_sites(cell: PlainCell) -> Iterator[Site]:
    waiting: list[tuple[ast.AST, tuple[FunctionNode | ast.ClassDef, ...]]] = [(cell.tree, ())]
    while waiting:
        node, around = waiting.pop()
        if isinstance(node, DefinitionNode | ast.Lambda | ast.GeneratorExp | ast.Call | ast.Dict | ast.stmt):
            yield Site(cell, node, around)
        inside = (*around, node) if isinstance(node, FunctionNode | ast.ClassDef) else around
        waiting += [(child, inside) for child in ast.iter_child_nodes(node)][::-1]


def _name(node: ast.AST) -> str:
    if isinstance(node, DefinitionNode):
        return node.name
    return "<lambda>" if isinstance(node, ast.Lambda) else "<genexpr>" if isinstance(node, ast.GeneratorExp) else ""


def _could_be(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.ClassDef) or _name(node) != code.co_name:
        return False
    names = {parameter.arg for parameter in parameters(node.args)} if isinstance(node, FunctionNode) else set()
    return all(name in code.co_varnames or name.startswith("__") for name in names)


def _distance(site: Site, code: CodeType) -> tuple[int, ...]:
    """Line numbers alone do not decide: IPython's differ from those typed, and lambdas may share a line."""
    first = site.beside(next(iter(getattr(site.node, "decorator_list", ())), site.node)).place
    compiled = [line.strip() for line in linecache.getlines(code.co_filename)]
    typed = [line.strip() for line in site.cell.cell.text.split("\n")]
    is_other_line = False
    if code.co_firstlineno <= len(compiled):
        text = compiled[code.co_firstlineno - 1]
        is_other_line = first.text.strip() != text or (
            typed[: first.line - site.cell.cell.first_line].count(text)
            != compiled[: code.co_firstlineno - 1].count(text)
        )
    return (
        is_other_line,
        len(_words_of(site.node) ^ _words_in(code)),
        abs(first.line - 1 - code.co_firstlineno),
        _is_elsewhere(site.node, code),
    )


def _words_of(node: ast.AST) -> set[str]:
    words = set()
    for part in ast.walk(node):
        if isinstance(part, ast.Constant):
            words.add(repr(part.value))
        words.add(getattr(part, "id", None) or getattr(part, "attr", None) or getattr(part, "arg", None) or "None")
    return words


def _words_in(code: CodeType) -> set[str]:
    words = {"None", *code.co_names, *code.co_varnames, *code.co_freevars}
    for constant in code.co_consts:
        words |= _words_in(constant) if isinstance(constant, CodeType) else {repr(constant)}
    return words


def _is_elsewhere(node: ast.AST, code: CodeType) -> bool:
    """From Python 3.11, code knows its columns. Before, only what a lambda does tells it from its neighbour."""
    if not isinstance(node, ast.Lambda):
        return False
    if hasattr(code, "co_positions"):
        return all(end != node.body.end_col_offset for _, _, _, end in code.co_positions())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        constants = compile(ast.Expression(node), "<lambda>", "eval", dont_inherit=True).co_consts
    return all(_steps(other) != _steps(code) for other in constants if isinstance(other, CodeType))


def _steps(code: CodeType) -> list[object]:
    """Alike whether a name is a global or is captured."""
    return [
        step.argval if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else (step.opname, step.argrepr)
        for step in dis.get_instructions(code)
    ]


def _function_behind(member: Any) -> FunctionType | None:
    if type(member) in (staticmethod, classmethod):
        member = member.__func__
    elif type(member) is property:
        member = member.fget
    return member if type(member) is FunctionType else None


def _makes_class(node: ast.AST, kind: type) -> bool:
    """As `namedtuple("Row", ...)`, `Enum("Kind", ...)` and `type("Name", ...)` do."""
    if not isinstance(node, ast.Call) or len(node.args) + len(node.keywords) < 2:
        return False
    return string_value(node.args[0] if node.args else node.keywords[0].value) == kind.__name__
