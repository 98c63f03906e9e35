"""Spell out the path or the command that an expression makes, as far as the text tells."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Callable

from jupyter_spawnsafe.translate.colab.locations import UNKNOWN_PART, is_absolute

_JOINS = frozenset({"os.path.join", "posixpath.join", "pathlib.Path", "pathlib.PurePath", "pathlib.PosixPath"})
_KEEPS_ITS_ARGUMENT = frozenset(
    {"str", "os.fspath", "os.path.abspath", "os.path.expanduser", "os.path.normpath", "os.path.realpath"}
)
_KEEPS_ITS_OWNER = frozenset({"absolute", "as_posix", "expanduser", "resolve"})
TEMPORARY = "\udffe"
"""Stands for a folder that `tempfile` has made, which holds nothing of the user's."""
_FOLDERS = {"os.getcwd": ".", "pathlib.Path.cwd": ".", "pathlib.Path.home": "~", "tempfile.mkdtemp": TEMPORARY}
# Each variable may be spelled several times, so a chain of them can grow without bound.
_MOST_VARIABLES = 50


class PathSpeller:
    """Spells one expression.

    `full_name` gives the dotted name that a callee was imported as, and `value_of` the one value of a variable.
    """

    def __init__(self, full_name: Callable[[ast.expr], str], value_of: Callable[[str], ast.expr | None]) -> None:
        self._full_name = full_name
        self._value_of = value_of
        self.variables = 0
        """How many variables the spelling went through."""

    def spell(self, node: ast.expr | None) -> str:
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.JoinedStr(values=parts):
                return "".join(map(self.spell, parts))
            case ast.FormattedValue(value=value, conversion=-1, format_spec=None):
                return self.spell(value)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self.spell(left) + self.spell(right)
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                return self._join([left, right])
            case ast.Name(id=name) if self.variables < _MOST_VARIABLES:
                self.variables += 1
                return self.spell(self._value_of(name))
            case ast.Attribute(value=owner, attr="parent"):
                return posixpath.join(self.spell(owner), "..")
            case ast.Call():
                return self._call(node)
        return UNKNOWN_PART

    def _call(self, call: ast.Call) -> str:
        name = self._full_name(call.func)
        if name in _FOLDERS:
            return _FOLDERS[name]
        if name in _JOINS:
            return self._join(call.args)
        if name in _KEEPS_ITS_ARGUMENT and len(call.args) == 1:
            return self.spell(call.args[0])
        if isinstance(call.func, ast.Attribute) and call.func.attr in _KEEPS_ITS_OWNER:
            return self.spell(call.func.value)
        return UNKNOWN_PART

    def _join(self, parts: list[ast.expr]) -> str:
        path = ""
        for text in map(self.spell, parts):
            path = text if is_absolute(text) else posixpath.join(path, text)
        return path or "."
