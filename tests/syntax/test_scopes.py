"""What code binds and what it takes from outside, with Python's own symbol tables as the judge."""

import ast
import symtable

import pytest

from jupyter_spawnsafe.syntax.bindings import bindings
from jupyter_spawnsafe.syntax.scopes import Scopes, defaults, import_target, imported_name, own_statements

BINDERS = {
    "a = b = c": "a b",
    "a, [b, *c] = d": "a b c",
    "a.b = c[d] = e": "",
    "a += b": "a",
    "a: b = c": "a",
    "del a, b.c": "a",
    "for a, b in c: d = 1\nelse: e = 1": "a b d e",
    "with a as (b, c), d as e.f: pass": "b c",
    "try: pass\nexcept A as b: pass\nfinally: c = 1": "b c",
    "import a.b, c.d as e": "a e",
    "from a import b, c as d": "b d",
    "def a(b, c=d): e = 1": "a",
    "class A(B): c = 1": "A",
    "match a:\n case [b, *c] | (c, b): pass\n case {1: d, **e} as f: pass\n case G(h=i): pass": "b c d e f i",
    "print(a := 1)": "a",
    "for _ in (a := b): pass": "_ a",
    "with (a := b): pass": "a",
    "a[(b := 1)] = 2": "b",
    "def a(b=(c := 1)): pass": "a c",
    "[[(a := b) for b in c] for d in e]": "a",
    "lambda a: (b := a)": "",
}


def first_statement(code):
    return ast.parse(code).body[0]


def inside(code):
    return Scopes().inside(first_statement(code))


@pytest.mark.parametrize("code", BINDERS)
def test_what_a_statement_binds(code):
    expected = set(BINDERS[code].split())
    assert set(Scopes().of_statement(first_statement(code)).bound) == expected
    assert {binding.name for binding in bindings(ast.parse(code), code) if binding.is_global} == expected
    function = "def f():\n " + code.replace("\n", "\n ")
    namespace = {}
    exec(function, namespace)
    compiled = namespace["f"].__code__
    # From Python 3.12 on, the variables of a comprehension are among those of the function around it.
    in_comprehension = {"b", "d"} if code.startswith("[[") else set()
    assert {*compiled.co_varnames, *compiled.co_cellvars} - in_comprehension == expected


@pytest.mark.parametrize(
    "code",
    [
        "def f(a, b=c): return a + d",
        "def f():\n x = 1\n def g(): return x + y",
        "def f():\n class C:\n  x = 1\n  def m(self): return x",
        "def f(): return [a + b for a in c if d]",
        "def f():\n import os\n return os.sep + sep",
        "def f():\n x = 1\n def g():\n  nonlocal x\n  x += y",
        "def f():\n @a\n def g(b: c = d) -> e: return b",
        "def f(): return lambda a, b=c: a + d",
    ],
)
def test_the_free_names_of_a_function_are_the_globals_that_python_looks_up(code):
    tables = symtable.symtable(code, "<code>", "exec").get_children()
    for table in tables:
        tables += table.get_children()
    symbols = [symbol for table in tables for symbol in table.get_symbols()]
    assert set(inside(code).free) == {symbol.get_name() for symbol in symbols if symbol.is_global()}


def test_a_class_body_may_read_the_outer_value_of_a_name_that_it_binds():
    assert set(inside("class C: size = size").free) == {"size"}


def test_global_and_nonlocal_statements_are_seen_from_outside():
    scope = inside("def f():\n a = 0\n def g():\n  global b, c\n  nonlocal a\n  a = b = c")
    assert set(scope.bound) == {"a", "g"}
    assert (set(scope.global_writes), set(scope.global_reads), scope.nonlocal_writes) == ({"b"}, {"c"}, {"a"})
    assert not scope.free


@pytest.mark.parametrize(
    ("body", "yields", "awaits"),
    [
        ("yield", True, False),
        ("await a", False, True),
        ("[a async for a in b]", False, True),
        ("[await a for a in b]", False, True),
        ("lambda: (yield)", False, False),
        ("async def g(): await a", False, False),
    ],
)
def test_yield_and_await_belong_to_the_nearest_function(body, yields, awaits):
    scope = inside(f"async def f():\n {body}")
    assert (scope.yields, scope.awaits) == (yields, awaits)


def test_attributes_and_imports_include_those_of_inner_scopes():
    scope = inside("def f():\n import a.b\n def g():\n  from c.d import e\n  return e.h.i")
    assert (scope.imports, scope.attributes) == ({"a", "c"}, {"h", "i"})


@pytest.mark.parametrize(
    ("code", "name", "target"),
    [
        ("import a.b", "a", "a"),
        ("import a.b as c", "c", "a.b"),
        ("from a import b as c", "c", "a.b"),
        ("from .a import b", "b", ".a.b"),
    ],
)
def test_what_an_import_binds(code, name, target):
    node = first_statement(code)
    assert (imported_name(node, node.names[0]), import_target(node, node.names[0])) == (name, target)


def test_bindings_list_inner_names_and_star_imports_too():
    code = "from a import *\ndef f(b, *c):\n    global d\n    import e.g"
    assert [(each.name, each.line, each.is_global, each.imported) for each in bindings(ast.parse(code), code)] == [
        ("*", 1, True, "a"),
        ("f", 2, True, ""),
        ("b", 2, False, ""),
        ("c", 2, False, ""),
        ("d", 3, True, ""),
        ("e", 4, False, "e"),
    ]


def test_defaults_are_matched_to_their_parameters():
    found = defaults(first_statement("def f(a, b=1, /, c=2, *, d, e=3): pass").args)
    assert {name: node.value for name, node in found.items()} == {"b": 1, "c": 2, "e": 3}


def test_own_statements_stop_at_definitions():
    code = "try:\n a\n def f():\n  b\nexcept E:\n c\nelse:\n d\nfinally:\n e"
    assert [node.lineno for node in own_statements(first_statement(code))] == [1, 2, 3, 6, 8, 10]
