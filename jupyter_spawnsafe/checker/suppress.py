"""`# spawnsafe: ignore[rule]` comments."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from jupyter_spawnsafe.checker.finding import Finding, Route
from jupyter_spawnsafe.checker.rules import UnknownRuleError, rules_named
from jupyter_spawnsafe.documents.document import Document

_DIRECTIVE = re.compile(r"#\s*spawnsafe\s*:\s*ignore(?![\w-])(?:\s*\[(?P<names>[^\]\n]*)\]?)?")
# Not `tokenize`, which gives up on IPython's syntax.
_STRING_OR_COMMENT = re.compile(
    r"""("{3}|'{3})(?:\\.|[^\\])*?\1|"(?:\\.|[^\\"\n])*"|'(?:\\.|[^\\'\n])*'|(?P<comment>#[^\n]*)""", re.S
)


@dataclass
class _IgnoreComment:
    offset: int
    """How many lines stand above it."""
    text: str
    """Its whole line."""
    rules: set[str] = field(default_factory=set)
    misspelt: dict[str, str] = field(default_factory=dict)
    """Each name in it that means no rule, with the message that says so."""


def unsuppressed(findings: Iterable[Finding], document: Document) -> list[Finding]:
    """The findings that no comment silences, and a warning for each name in a comment that is not a rule."""
    comments: dict[tuple[int | None, int], _IgnoreComment] = {}
    for cell in document.cells:
        if cell.kind == "code":
            for comment in _ignore_comments(cell.text):
                comments[cell.number, cell.first_line + comment.offset] = comment

    def is_silenced(finding: Finding) -> bool:
        if finding.line and (finding.cell is not None or finding.path == document.name):
            comment = comments.get((finding.cell, finding.line))
            return comment is not None and finding.rule in comment.rules
        # The finding is in a module beside the document, of which only this line is at hand.
        return any(finding.rule in comment.rules for comment in _ignore_comments(finding.snippet))

    kept = [finding for finding in findings if not is_silenced(finding)]
    for (cell_number, line), comment in comments.items():
        kept += _misspellings(comment, document.name, cell_number, line)
    return kept


def _misspellings(comment: _IgnoreComment, path: str, cell: int | None, line: int) -> Iterator[Finding]:
    advice = "correct the name; until then it silences nothing"
    for name, message in comment.misspelt.items():
        route = Route(culprit=name)  # It tells two names on one line apart.
        yield Finding(
            "misspelt-ignore", "warning", path, cell, line, 1, message, advice, route=route, snippet=comment.text
        )


def _ignore_comments(text: str) -> Iterator[_IgnoreComment]:
    if not _DIRECTIVE.search(text):
        return
    lines = text.split("\n")
    for token in _STRING_OR_COMMENT.finditer(text):
        names = _names_in(token["comment"] or "")
        if not names:
            continue
        offset = text.count("\n", 0, token.start())
        comment = _IgnoreComment(offset, lines[offset])
        for name in names:
            try:
                comment.rules |= rules_named([name])
            except UnknownRuleError as error:
                comment.misspelt[name] = str(error)
        yield comment


def _names_in(comment: str) -> list[str]:
    """The names in the brackets of a comment's directives. One without brackets means `all`."""
    names = []
    for directive in _DIRECTIVE.finditer(comment):
        if directive["names"] is None:
            names.append("all")
        else:
            names += directive["names"].replace(",", " ").split()
    return names
