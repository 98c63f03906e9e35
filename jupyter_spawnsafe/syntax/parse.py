"""Parse code as an interactive shell would compile it, and explain why some does not parse."""

from __future__ import annotations

import ast
import re
import sys
import warnings

from jupyter_spawnsafe.syntax.deep_stack import MAX_DEPTH
from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.text import conflict_line
from jupyter_spawnsafe.syntax.tree import child_nodes

# What to look for on the line of a syntax error, and the first version of Python that has it.
_NEWER_SYNTAX = (
    (r"\bexcept\s*\*", (3, 11), "`except*`"),
    (r"\w\[\s*\*\w", (3, 11), "`*` in a subscript"),
    (r"^\s*type\s+\w+\s*(\[.*\])?\s*=", (3, 12), "the `type` statement"),
    (r"\b(def|class)\s+\w+\s*\[[^\]=]*=", (3, 13), "a default for a type parameter"),
    (r"\b(def|class)\s+\w+\s*\[", (3, 12), "a list of type parameters"),
    (r"""\b[rR]?[fF][rR]?(["'])(?:(?!\1).)*\{[^{}]*(\1[^{}]*\1|\\)[^{}]*\}""", (3, 12), "this f-string"),
    (r"""(?<![\w"'\\%])(t|rt|tr)["']""", (3, 14), "a template string"),
    (r"^\s*except\s+[\w.]+(\s*,\s*[\w.]*[A-Z][\w.]*)+\s*:", (3, 14), "`except` without parentheses"),
    (r"^\s*lazy\s+(import|from)\b", (3, 15), "a lazy import"),
    (r"[\[({]\s*\*{1,2}[\w(\[{][^,]*\sfor\s", (3, 15), "unpacking in a comprehension"),
)
_PYTHON_2 = regex(r"^\s*(print\s+[^\s(=]|exec\s+[\"'\w]|except\s+[\w.]+\s*,\s*[a-z]\w*\s*:)")


class TooDeep(Exception):
    """The code is nested past the limit."""


def parse(code: str) -> ast.Module:
    """The tree of code that compiles statement by statement, with top-level `await`. Raises SyntaxError or TooDeep."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = _compiled_tree(code)
    except (RecursionError, MemoryError):
        raise TooDeep from None
    except ValueError as error:
        raise SyntaxError("it holds a character that Python source cannot") from error
    if len(code) > MAX_DEPTH and _is_too_deep(tree):
        raise TooDeep
    return tree


def _compiled_tree(code: str) -> ast.Module:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        # First, because the compiler checks its depth, and `ast.parse` of Python 3.10 does not.
        compile(code, "<cell>", "exec", flags, dont_inherit=True)
    except SyntaxError:
        # Compiled one at a time, a late `__future__` import or `global` is no error.
        tree = ast.parse(code, "<cell>")
        for statement in tree.body:
            compile(ast.Module([statement], []), "<cell>", "exec", flags, dont_inherit=True)
        return tree
    return ast.parse(code, "<cell>")


def _is_too_deep(tree: ast.Module) -> bool:
    # A statement has fewer levels than characters, so short ones need no walk.
    level: list[ast.AST] = [
        node for node in tree.body if node.end_lineno != node.lineno or (node.end_col_offset or 0) > MAX_DEPTH // 2
    ]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in child_nodes(node)]
        if not level:
            return False
    return True


def explain(error: SyntaxError, code: str, written_for: tuple[int, int] | None) -> str:
    """The cause of a syntax error, in a clause. `written_for` is the version of Python that the code last ran on."""
    lines = code.split("\n")
    number = min(error.lineno or 1, len(lines))
    # Cut short, because the patterns are slow on a very long line.
    line = lines[number - 1][:500]
    this = "this is Python {}.{}".format(*sys.version_info)
    if conflict_line(code) or re.match(r"`?(<{7}|={7}|>{7})", line):
        return "it has merge conflict markers"
    for pattern, version, what in _NEWER_SYNTAX:
        if sys.version_info < version and re.search(pattern, line):
            return f"{what} needs a newer Python, {version[0]}.{version[1]} or later, and {this}"
    if _PYTHON_2.match(line):
        return "it is Python 2"
    if written_for and written_for > sys.version_info[:2]:
        return f"{error.msg} (it was written for a newer Python, {written_for[0]}.{written_for[1]}, and {this})"
    return error.msg
