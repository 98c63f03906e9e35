"""What Python 3.15's syntax means to the translation. tests/cases/python315 has the whole notebooks."""

import ast

import pytest

from jupyter_spawnsafe.syntax.scopes import Scopes
from tests.translate.support import code

pytestmark = pytest.mark.core

REWRITTEN = {
    "lazy import json": "lazy import json",
    "lazy import json, IPython": "lazy import json",
    "lazy from tqdm.notebook import tqdm": "lazy from tqdm.auto import tqdm",
    "lazy import tqdm.notebook as bars": "lazy import tqdm.auto as bars",
}


@pytest.mark.parametrize("text", REWRITTEN)
def test_a_lazy_import_stays_lazy(text):
    assert code(text).strip() == REWRITTEN[text]


@pytest.mark.parametrize("text", ["{**a for a in b if c}", "[*a for a in b if c]", "(*a for a in b if c)"])
def test_the_names_of_a_comprehension_that_unpacks(text):
    assert Scopes().of_statement(ast.parse(text).body[0]).free.keys() == {"b", "c"}
