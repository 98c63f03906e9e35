"""What a file may import, read from its text without parsing it, so that one edited file costs little to check.

It errs towards more: an import in a docstring counts. That only makes the analysis run an entry point in vain.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from jupyter_spawnsafe.analysis.project.vocabulary import speaks_of_workers
from jupyter_spawnsafe.libraries.any_library import IMPORTERS
from jupyter_spawnsafe.libraries.dotted import last_of

_START = r"(?:^|[;:])[ \t]*(?:lazy[ \t]+)?"
_FROM = re.compile(_START + r"from[ \t]*(\.*)[ \t]*([\w.]*)[ \t]+import\b[ \t]*(\([^)]*\)|[^\n;#]*)", re.M)
_PLAIN = re.compile(_START + r"import[ \t]+([^\n;#]*)", re.M)
_COMMENT_OR_ALIAS = re.compile(r"#.*|\bas\s+\w+")
_DOTTED = re.compile(r"[\w.]+")
_GUARD = re.compile(r"^if\b.*\b__name__\b.*__main__|^if\b.*__main__.*\b__name__\b", re.M)
_WORD = re.compile(r"\w+")
_IMPORTERS = frozenset(map(last_of, IMPORTERS))


class Import(NamedTuple):
    level: int
    """How many dots it starts with."""
    parts: tuple[str, ...]
    """The dotted name. The last part of a `from` import may be no module."""


class Outline(NamedTuple):
    imports: tuple[Import, ...] = ()
    has_guard: bool = False
    computes_imports: bool = False
    """Whether it imports modules by names that it computes, and so may import any."""
    speaks_of_workers: bool = False
    words: frozenset[str] = frozenset()
    """If it computes imports: all its words, among which those of the names are."""


def outline_of(text: str) -> Outline:
    text = text.replace("\\\n", " ")
    imports = [Import(0, _parts(name)) for listed in _PLAIN.findall(text) for name in _names(listed)]
    for dots, module, listed in _FROM.findall(text):
        for name in _names(listed) or [""]:
            imports.append(Import(len(dots), _parts(f"{module}.{name}")))
    words = set(_WORD.findall(text))
    has_guard = "__main__" in words and bool(_GUARD.search(text))
    computes_imports = not words.isdisjoint(_IMPORTERS)
    kept = frozenset(words if computes_imports else ())
    return Outline(tuple(dict.fromkeys(imports)), has_guard, computes_imports, speaks_of_workers(text, words), kept)


def _names(listed: str) -> list[str]:
    return _DOTTED.findall(_COMMENT_OR_ALIAS.sub("", listed))


def _parts(name: str) -> tuple[str, ...]:
    return tuple(filter(None, name.split(".")))
