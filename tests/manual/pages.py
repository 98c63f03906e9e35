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
    found = []
    for fence in _FENCE.finditer(text):
        line = text.count("\n", 0, fence.start("fence")) + 1
        content = fence["text"]
        if fence["indent"]:
            content = textwrap.dedent(content)
        found.append(Block(line, fence["language"], content, fence["directive"] or "", fence["argument"] or ""))
    return found


def links(page: Path) -> list[str]:
    """The targets of links and images that lie inside the project."""
    prose = re.sub(r"(`+).+?\1", "", _prose(page))
    targets = re.findall(r"""\]\(([^)\s]+)|(?:src|href)="([^"]+)|^\[[^]]+\]: *(\S+)""", prose, re.M)
    return [target for target in map("".join, targets) if not re.match(r"\w+:", target)]


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    names: set[str] = set()
    for heading in re.findall(r"^#+ +(.*)", _prose(page), re.M):
        words = re.sub(r"[^\w\- ]", "", heading.strip().lower())
        stem = words.replace(" ", "-")
        name = stem
        copies = 0
        while name in names:
            copies += 1
            name = f"{stem}-{copies}"
        names.add(name)
    return names


def matches(shown: str, actual: str) -> bool:
    """Whether `actual` is what the manual shows. `...` stands for anything, and blank lines do not count."""

    def squeezed(text: str) -> str:
        return "\n".join(line.rstrip() for line in text.split("\n") if line.strip())

    parts = re.split(r"\s*\.\.\.\s*", squeezed(shown))
    pattern = ".*?".join(map(re.escape, parts))
    return re.fullmatch(pattern, squeezed(actual), re.S) is not None


def _prose(page: Path) -> str:
    return _FENCE.sub("", page.read_text("utf-8"))
