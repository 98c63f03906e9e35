"""Scanning and indenting, against Python's own reading of the text."""

import ast
import io
import re
import tokenize
import warnings
from pathlib import Path

import pytest

from jupyter_spawnsafe.documents.ipython_lines import Statement, statement_at
from jupyter_spawnsafe.syntax.text import dedent, indent
from jupyter_spawnsafe.syntax.tokens import has_code, lines_inside_strings, logical_lines

TRICKY = [
    "if a:\n\ts = '''\n\tx\n'''\n\tif b:\n\t\tc",
    "if a:\n     \tif b:\n         c = 'x\\\n y'",
    "\fa = 1\nif a:\n  \f  b = (1,\n2) + \\\n3\n# it's\n  c = r'\\'' f'{a:\"^3}' f'''{a\n}\n\n'''",
]


@pytest.mark.parametrize("text", TRICKY)
def test_indenting_changes_no_value(text):
    moved = indent(text, "    ")
    assert ast.dump(ast.Module(ast.parse(f"if 1:\n{moved}").body[0].body, [])) == ast.dump(ast.parse(text))
    assert ast.dump(ast.parse(dedent(moved))) == ast.dump(ast.parse(text))


@pytest.mark.parametrize("module", [ast, tokenize, re, warnings], ids=lambda module: module.__name__)
def test_the_scanner_agrees_with_pythons(module):
    text = Path(module.__file__).read_text("utf-8")
    inside, ends, opened = set(), set(), []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        kind = tokenize.tok_name[token.type]
        opened += [token.start[0]] if kind in ("STRING", "FSTRING_START") else []
        inside |= set(range(opened.pop(), token.end[0])) if kind in ("STRING", "FSTRING_END") else set()
        ends |= {token.start[0]} if kind == "NEWLINE" else set()
    assert lines_inside_strings(text) == inside
    found = list(logical_lines(text))
    assert {text.count("\n", 0, end) + 1 for start, end in found if has_code(text[start:end])} == ends
    assert all(statement_at(text, start) == Statement(start, end) for start, end in found)
