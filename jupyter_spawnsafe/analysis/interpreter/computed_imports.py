"""`import_module(f"data.{name}_dataset")`: the modules of a project that an import by a computed name may mean."""

from __future__ import annotations

import ast
import re
from itertools import islice, product
from pathlib import Path
from typing import TYPE_CHECKING

from jupyter_spawnsafe.analysis.values.abstract import UNKNOWN, Arguments, Site, Values, constants, strings, union
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.syntax.scopes import own_nodes
from jupyter_spawnsafe.syntax.tree import child_nodes

if TYPE_CHECKING:
    from jupyter_spawnsafe.analysis.interpreter.machine import Interpreter

_ANY = ["*"]
_FIELD = re.compile(r"%[sd]|\{[^{}]*\}")
_MOST_PATTERNS = 12


def import_by_call(run: Interpreter, importer: str, arguments: Arguments, site: Site) -> Values:
    """What an importing call returns. Nothing, if it is not known to mean the program's own modules."""
    finder = run.imports.finder
    if not finder.in_project:
        return ()
    patterns = _patterns_of(run, arguments, 0, "name")
    if importer == "importlib.import_module":
        packages = _patterns_of(run, arguments, 1, "package")
        patterns = [_absolute(pattern, package) for pattern in patterns for package in packages]
    names = [name for pattern in patterns for name in finder.names_like(pattern, Path(site.cell.path))]
    modules = [run.imports.module(name, site) for name in names]
    if importer == "builtins.__import__" and not arguments.at(3, "fromlist"):
        modules = [run.imports.module(package_of(name), site) for name in names]
    is_exact = len(names) == len(patterns) and set(names) == set(patterns)
    return union(*modules, UNKNOWN if modules and not is_exact else ())


def _patterns_of(run: Interpreter, arguments: Arguments, index: int, keyword: str) -> list[str]:
    values = arguments.at(index, keyword)
    if constants(values):
        return strings(values) or _ANY
    node = arguments.written.get(index) or arguments.written.get(keyword)
    return _patterns(run, node, set()) if node else _ANY


def _absolute(name: str, package: str) -> str:
    relative = name.lstrip(".")
    if relative == name:
        return name
    level = len(name) - len(relative)
    return ".".join([*[*package.split("."), "__init__"][:-level], relative])


def _patterns(run: Interpreter, node: ast.expr, followed: set[str]) -> list[str]:
    """The texts that an expression may be, with `*` for each part that is not known."""
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.Name(id="__package__"):
            return [run.imports.package_of(run.frame.module)]
        case ast.Name(id=name) if name not in followed:
            values = run.load(name, run.site(node))
            if constants(values):
                return strings(values) or _ANY
            assigned = _assigned_to(run, name)
            return [each for value in assigned for each in _patterns(run, value, followed | {name})] or _ANY
        case ast.FormattedValue(value=inner):
            return _patterns(run, inner, followed)
        case ast.JoinedStr(values=parts):
            return _joined(run, parts, followed)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _joined(run, [left, right], followed)
        case ast.BinOp(left=template, op=ast.Mod()) | ast.Call(func=ast.Attribute(value=template, attr="format")):
            return [_FIELD.sub("*", each) for each in _patterns(run, template, followed)]
    return _ANY


def _joined(run: Interpreter, parts: list[ast.expr], followed: set[str]) -> list[str]:
    combinations = product(*(_patterns(run, part, followed) for part in parts))
    return ["".join(texts) for texts in islice(combinations, _MOST_PATTERNS)]


def _assigned_to(run: Interpreter, name: str) -> list[ast.expr]:
    """What the code under way assigns to one of its variables."""
    function = run.frame.function
    body = child_nodes(function.node if function else run.frame.cell.tree)
    assignments = (node for node in own_nodes(body) if isinstance(node, ast.Assign))
    return [node.value for node in assignments if getattr(node.targets[0], "id", "") == name]
