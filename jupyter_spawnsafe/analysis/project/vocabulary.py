"""The words without which code cannot start workers, pickle for them, or hide that it does."""

from __future__ import annotations

import re
from collections.abc import Set

from jupyter_spawnsafe import libraries
from jupyter_spawnsafe.libraries.any_library import PARALLEL_KEYWORD
from jupyter_spawnsafe.libraries.dotted import last_of, package_of

_KEYWORD = re.compile(r"""\b(\w+)(?:[ \t]*=(?!=)|["'])""")
"""A keyword argument, or a key that may become one."""
_TELLING_ENDINGS = ("Loader", "Pool", "Process", "Executor", "Trainer")


def _index() -> tuple[set[str], dict[str, set[str]]]:
    """The words that tell by themselves; and everyday ones, such as `dump`, with the packages that make each an API."""
    telling = {"multiprocessing", "get_context", "set_start_method", "exec"}
    telling.update(last_of(row.runner) for row in libraries.DELAYED_CALLS)
    everyday: dict[str, set[str]] = {}
    for api in libraries.WORKER_APIS:
        packages = {package_of(package) for package in api.packages.split()}
        if api.methods:
            telling |= packages  # Another file may call the method.
        for name in api.names.split():
            word = last_of(name.removesuffix(".*"))
            if word.endswith(_TELLING_ENDINGS):
                telling.add(word)
            else:
                everyday.setdefault(word, set()).update(packages)
    return telling, everyday


_TELLING, _EVERYDAY = _index()


def speaks_of_workers(text: str, words: Set[str]) -> bool:
    """Whether code may make a call that the analysis takes for a worker API. `words` are those of its text."""
    if not _TELLING.isdisjoint(words):
        return True
    # A star import may bring the package.
    has_any_package = "import *" in text
    if any(has_any_package or not _EVERYDAY[word].isdisjoint(words) for word in _EVERYDAY.keys() & words):
        return True
    keywords = set(_KEYWORD.findall(text))
    if any(map(PARALLEL_KEYWORD.search, keywords)):
        return True
    return any(libraries.find_method_api("", word, keywords) for word in words if "_" in word)
