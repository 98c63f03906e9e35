"""Reads the pages of the manual: their examples, links and headings. docs/testing.md has the conventions."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from tests.harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_FENCE = re.compile(
    r"^(?: *<!-- *(?P<directive>\w+):? *(?P<argument>[^\n]*?) *-->\n+)?"
    r"(?P<indent> *)(?P<fence>`{3,})(?P<language>[\w-]*)[^\n]*\n(?P<text>.*?)^(?P=indent)(?P=fence) *$",
    re.M | re.S,
)


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    text: str
    directive: str
    argument: str


def blocks(page: Path) -> list[Block]:
    text = page.read_text("utf-8")
    return [
        Block(
            text.count("\n", 0, found.start("fence")) + 1,
            found["language"],
            textwrap.dedent(found["text"]) if found["indent"] else found["text"],
            found["directive"] or "",
            found["argument"] or "",
        )
        for found in _FENCE.finditer(text)
    ]


def links(page: Path) -> list[str]:
    """The targets of links and images that lie inside the project."""
    prose = re.sub(r"(`+).+?\1", "", _prose(page))
    targets = re.findall(r"""\]\(([^)\s]+)|(?:src|href)="([^"]+)|^\[[^]]+\]: *(\S+)""", prose, re.M)
    return [target for target in map("".join, targets) if not re.match(r"\w+:", target)]


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    names: set[str] = set()
    for heading in re.findall(r"^#+ +(.*)", _prose(page), re.M):
        name = stem = re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-")
        copies = 0
        while name in names:
            name = f"{stem}-{(copies := copies + 1)}"
        names.add(name)
    return names


def matches(shown: str, actual: str) -> bool:
    """Whether `actual` is what the manual shows. `...` stands for anything, and blank lines do not count."""

    def squeezed(text: str) -> str:
        return "\n".join(line.rstrip() for line in text.split("\n") if line.strip())

    parts = re.split(r"\s*\.\.\.\s*", squeezed(shown))
    return re.fullmatch(".*?".join(map(re.escape, parts)), squeezed(actual), re.S) is not None


def _prose(page: Path) -> str:
    return _FENCE.sub("", page.read_text("utf-8"))
