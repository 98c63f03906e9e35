"""Dotted names such as `torch.utils.data.DataLoader`, and the patterns that stand for sets of them."""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterable
from functools import lru_cache

BUILTINS = frozenset(dir(builtins)) - {"__name__", "__doc__", "_", "display", "get_ipython"}
"""Python's own builtins, without those that IPython adds."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def package_of(name: str) -> str:
    return name.partition(".")[0]


def last_of(name: str) -> str:
    return name.rpartition(".")[2]


@lru_cache(maxsize=4096)
def short(name: str) -> str:
    """`package.Last`, which is the same by whatever path a library's object is imported."""
    return f"{package_of(name)}.{last_of(name)}"


class NameSet:
    """The dotted names that match some patterns, each of which starts with its package.

    - `torch.ReLU` is that object by any path, so also `torch.nn.modules.activation.ReLU`.
    - `*` is any text within one part: `torch.*` has `torch.zeros` but not `torch.nn.Linear`.
    - `**` is any text: `torchvision.transforms.**` is all below that module. `numpy.**` has `numpy` itself too.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self._short_names: set[str] = set()
        self._packages: set[str] = set()
        self._families: dict[str, list[str]] = {}
        self._answers: dict[str, bool] = {}
        for pattern in " ".join(texts).split():
            package = package_of(pattern)
            if "*" not in pattern:
                self._short_names.add(short(pattern))
            elif pattern == f"{package}.**":
                self._packages.add(package)
            else:
                self._families.setdefault(package, []).append(pattern)

    def __contains__(self, name: str) -> bool:
        answer = self._answers.get(name)
        if answer is None:
            answer = self._answers[name] = self._has(name)
        return answer

    def _has(self, name: str) -> bool:
        package = package_of(name)
        if package in self._packages or short(name) in self._short_names:
            return True
        return any(_matches(family, name) for family in self._families.get(package, ()))

    def has_all_of(self, package: str) -> bool:
        return package in self._packages


@lru_cache(maxsize=4096)
def _matches(family: str, name: str) -> bool:
    prefix, _, rest = family.partition("*")
    if not name.startswith(prefix):
        return False
    if rest == "*":  # Most families are a prefix, and need no regular expression compiled.
        return True
    expression = re.escape(family).replace(r"\*\*", ".*").replace(r"\*", "[^.]*")
    return re.fullmatch(expression, name) is not None
