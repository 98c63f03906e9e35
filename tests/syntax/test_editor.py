"""Edits by position."""

import ast

import pytest

from jupyter_spawnsafe.syntax.editor import Editor, NestedEditor, splice
from jupyter_spawnsafe.syntax.positions import Positions


def test_splice_sorts_its_edits_and_drops_one_inside_another():
    assert splice("abcdef", [(4, 4, "1"), (0, 3, "X"), (1, 2, "no"), (4, 4, "2"), (5, 6, "")]) == "Xd12e"


def test_positions_count_characters_and_include_decorators():
    code = "é = '→'; x = ü\n@ (\n  a)\nasync def  ñ(): pass"
    _, assignment, function = ast.parse(code).body
    positions = Positions(code)
    assert positions.source(assignment.value) == "ü"
    assert positions.source(function) == code.partition("\n")[2]
    assert code[slice(*positions.name_span(function))] == "ñ"


@pytest.mark.parametrize(
    ("code", "parts", "expected", "lines"),
    [
        ("a\nold\nb", [], "a\nb", (1, 3)),
        ("a\nold  # why\nb", [], "a\n# why\nb", (1, 2, 3)),
        ("if a:\n  old\nb", ["# gone"], "if a:\n  # gone\n  pass\nb", (1, 2, 2, 3)),
        ("if a:\n  old", ["x = '''\n'''", "y"], "if a:\n  x = '''\n'''\n  y", (1, 2, 2, 2)),
        ("a; old; b", ["# gone", "x", "y"], "a; x; y; b", (1,)),
        ("if a: old", [], "if a: pass", (1,)),
    ],
)
def test_a_replaced_statement_leaves_python_whose_lines_can_be_traced(code, parts, expected, lines):
    tree = ast.parse(code)
    editor = Editor(code)
    [old] = [node for node in ast.walk(tree) if isinstance(node, ast.Expr) and node.value.id == "old"]
    editor.replace_statement(old, parts)
    assert editor.result(tree) == (expected, lines)


def test_text_that_moves_takes_along_the_edits_inside_it():
    code = "f(g(x))"
    inner = ast.parse(code).body[0].value.args[0]
    editor = NestedEditor(code)
    editor.replace(editor.span(inner), lambda: f"[{editor.render(editor.span(inner), moved=True)}]")
    editor.replace(editor.span(inner.args[0]), "y")
    assert editor.render((0, len(code))) == "f([g(y)])"
