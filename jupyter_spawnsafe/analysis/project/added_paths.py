"""The folders that a file adds to `sys.path`, where they are literal or are computed from `__file__`."""

from __future__ import annotations

import ast
import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

from jupyter_spawnsafe.libraries.dotted import last_of, words
from jupyter_spawnsafe.syntax.tree import all_nodes, dotted

_UNCHANGED = words("abspath realpath normpath fspath str resolve absolute as_posix expanduser")
_JOINS = words("join joinpath Path PurePath")
_CONSTANTS = {"pardir": "..", "curdir": ".", "sep": "/"}
_MOST_VALUES = 8
_MOST_STEPS = 2_000


def added_paths(tree: ast.Module, file: Path, working_folders: list[Path]) -> list[Path]:
    """The folders that exist among them. A relative one is tried from each folder that the program may be run in."""
    evaluator = _Evaluator(tree, file)
    texts = [text for node in _additions(tree) for text in evaluator.values(node)]
    folders = (os.path.abspath(start / text) for text in texts if "\0" not in text for start in working_folders)
    return [Path(folder) for folder in dict.fromkeys(folders) if os.path.isdir(folder)]


def _additions(tree: ast.Module) -> Iterator[ast.expr]:
    for node in all_nodes(tree):
        if isinstance(node, ast.Call) and node.args:
            callee = dotted(node.func) or ""
            if callee.endswith(("path.append", "path.insert", "path.extend", "addsitedir")):
                yield node.args[-1]
        elif isinstance(node, ast.Assign | ast.AugAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Subscript):
                target = target.value
            if dotted(target) == "sys.path":
                yield from (part for part in all_nodes(node.value) if isinstance(part, ast.List))


class _Evaluator:
    """Evaluates path expressions. A name has every value that the file gives it anywhere, also as an argument."""

    def __init__(self, tree: ast.Module, file: Path) -> None:
        self._file = file
        self._meanings: dict[str, list[ast.expr]] = defaultdict(list)
        self._under_way: set[ast.expr] = set()
        self._steps = 0
        nodes = list(all_nodes(tree))
        functions = {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}
        for node in nodes:
            if isinstance(node, ast.Assign):
                self._bind(node.targets[0], node.value)
            elif isinstance(node, ast.AnnAssign) and node.value:
                self._bind(node.target, node.value)
            elif isinstance(node, ast.For):
                self._bind(node.target, node.iter)
            elif isinstance(node, ast.Call) and (function := functions.get(dotted(node.func) or "")):
                for parameter, argument in zip(function.args.args, node.args, strict=False):
                    self._meanings[parameter.arg].append(argument)

    def _bind(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Name):
            self._meanings[target.id].append(value)

    def values(self, node: ast.expr) -> list[str]:
        """The paths that an expression may be, or that a list of them may hold."""
        self._steps += 1
        if node in self._under_way or self._steps > _MOST_STEPS:
            return []
        self._under_way.add(node)
        found = list(islice(self._values(node), _MOST_VALUES))
        self._under_way.remove(node)
        return found

    def _values(self, node: ast.expr) -> Iterator[str]:
        match node:
            case ast.Constant(value=str(text)):
                yield text
            case ast.Name(id="__file__"):
                yield str(self._file)
            case ast.Name(id=name):
                for meaning in self._meanings[name]:
                    yield from self.values(meaning)
            case ast.List(elts=elements) | ast.Tuple(elts=elements):
                for element in elements:
                    yield from self.values(element)
            case ast.Attribute(value=path, attr="parent"):
                yield from self._above(path, 1)
            case ast.Attribute(attr=name) if name in _CONSTANTS:
                yield _CONSTANTS[name]
            case ast.Subscript(value=ast.Attribute(value=path, attr="parents"), slice=ast.Constant(value=int(index))):
                yield from self._above(path, index + 1)
            case ast.Subscript(value=ast.Call(args=[path]) as call, slice=ast.Constant(value=0)):
                if (dotted(call.func) or "").endswith("path.split"):
                    yield from self._above(path, 1)
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                yield from self._joined([left, right])
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                yield from map("".join, product(self.values(left), self.values(right)))
            case ast.JoinedStr(values=parts):
                yield from map("".join, product(*map(self.values, parts)))
            case ast.FormattedValue(value=inner):
                yield from self.values(inner)
            case ast.Call():
                yield from self._of_call(node)

    def _of_call(self, node: ast.Call) -> Iterator[str]:
        name = last_of(dotted(node.func) or "")
        arguments = node.args
        if isinstance(node.func, ast.Attribute):
            name = node.func.attr
            if name == "joinpath" or not arguments:
                arguments = [node.func.value, *arguments]
        if name in ("getcwd", "cwd") or (name == "Path" and not node.args):
            yield "."
        elif name == "dirname" and arguments:
            yield from self._above(arguments[0], 1)
        elif name in _UNCHANGED and arguments:
            yield from self.values(arguments[0])
        elif name in _JOINS and arguments:
            yield from self._joined(arguments)

    def _above(self, path: ast.expr, levels: int) -> Iterator[str]:
        for text in self.values(path):
            yield os.path.normpath(os.path.join(text, *[".."] * min(levels, _MOST_STEPS)))

    def _joined(self, parts: list[ast.expr]) -> Iterator[str]:
        for texts in product(*map(self.values, parts)):
            yield os.path.join(*texts)
