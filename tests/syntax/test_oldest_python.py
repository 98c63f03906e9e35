"""The version that a script's header asks for."""

import sys

import pytest

from jupyter_spawnsafe.syntax.oldest_python import oldest_python

NEEDS = {
    "match a:\n case 1: '\\d'": 10,
    "from frozendict import frozendict\nfrozendict()": 10,
    "def f(sentinel): return sentinel": 10,
    "try: pass\nexcept* E: pass": 11,
    "type A = int": 12,
    "class A[T = int]: pass": 13,
    "t'{a}'": 14,
    "lazy import a": 15,
    "[*a for a in b]": 15,
    "{**a for a in b}": 15,
    "def f(): return sentinel('A')": 15,
}


@pytest.mark.parametrize("code", [code for code, minor in NEEDS.items() if minor <= sys.version_info.minor])
def test_the_oldest_python(code):
    assert oldest_python(code) == f"3.{NEEDS[code]}"
