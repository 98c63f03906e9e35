"""Which branch of an `if` only the parent runs."""

import ast
import itertools

import pytest

from jupyter_spawnsafe.syntax.scopes import MainGuard, is_main_guard, main_guard

GUARDS = {
    '__name__ == "__main__"': MainGuard("body", is_certain=True),
    '"__main__" == __name__': MainGuard("body", is_certain=True),
    '__name__ in ("__main__", "builtins")': MainGuard("body", is_certain=True),
    '"__main__" in __name__': MainGuard("body", is_certain=True),
    'not __name__ != "__main__"': MainGuard("body", is_certain=True),
    '__name__ == "__main__" and a': MainGuard("body", is_certain=False),
    'a and (b and __name__ == "__main__")': MainGuard("body", is_certain=False),
    '__name__ == "__main__" and (a or b)': MainGuard("body", is_certain=False),
    '__name__ == "__main__" and a or __name__ == "__main__" and b': MainGuard("body", is_certain=False),
    '__name__ != "__main__"': MainGuard("orelse", is_certain=True),
    '__name__ not in ["__main__"]': MainGuard("orelse", is_certain=True),
    '__name__ != "__main__" or a': MainGuard("orelse", is_certain=False),
    'not (__name__ == "__main__" and a)': MainGuard("orelse", is_certain=False),
}
OTHERS = [
    "a",
    '__name__ == "__main__" or a',
    '__name__ != "__main__" and a',
    '__name__ in ("__main__", "__mp_main__")',
    '__name__ in ("__main__", a)',
    '__name__ == "helpers"',
    "__name__ == a",
    'a.__name__ == "__main__"',
    '__name__ >= "__main__"',
]


def statement(test):
    return ast.parse(f"if {test}: pass").body[0]


@pytest.mark.parametrize("test", GUARDS)
def test_a_guard_is_what_python_makes_of_it(test):
    guard = main_guard(statement(test))
    assert guard == GUARDS[test]

    def branches(name):
        outcomes = (eval(test, {"__name__": name, "a": a, "b": b}) for a, b in itertools.product((0, 1), repeat=2))
        return {"body" if outcome else "orelse" for outcome in outcomes}

    assert guard.branch not in branches("__mp_main__")
    assert guard.is_certain == (branches("__main__") == {guard.branch})


@pytest.mark.parametrize("test", OTHERS)
def test_other_conditions_guard_nothing(test):
    assert main_guard(statement(test)) is None


def test_only_a_body_that_the_parent_always_runs_can_replace_its_guard():
    assert is_main_guard(statement('__name__ == "__main__"'))
    assert not is_main_guard(statement('__name__ == "__main__" and a'))
    assert not is_main_guard(statement('__name__ != "__main__"'))
    assert not is_main_guard(ast.parse('while __name__ == "__main__": pass').body[0])
