"""`# spawnsafe: ignore[rule]` comments."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from jupyter_spawnsafe.checker.finding import Finding
from jupyter_spawnsafe.checker.rules import UnknownRuleError, rules_named
from jupyter_spawnsafe.documents.document import Document

_DIRECTIVE = re.compile(r"#\s*spawnsafe\s*:\s*ignore(?![\w-])(?:\s*\[(?P<names>[^\]\n]*)\]?)?")
# Not `tokenize`, which gives up on IPython's syntax.
_STRING_OR_COMMENT = re.compile(
    r"""("{3}|'{3})(?:\\.|[^\\])*?\1|"(?:\\.|[^\\"\n])*"|'(?:\\.|[^\\'\n])*'|(?P<comment>#[^\n]*)""", re.S
)


def unsuppressed(findings: Iterable[Finding], document: Document) -> list[Finding]:
    """The findings that no comment silences, and a warning for each name in a comment that is not a rule."""
    comments = {
        (cell.number, cell.first_line + offset): (line, names)
        for cell in document.cells
        if cell.kind == "code"
        for offset, line, names in _directives(cell.text)
    }

    def silenced(finding: Finding) -> bool:
        if finding.line and (finding.cell is not None or finding.path == document.name):
            found = comments.get((finding.cell, finding.line))
            return found is not None and finding.rule in _resolve(found[1])[0]
        # It stands in a module beside the document.
        return any(finding.rule in _resolve(names)[0] for _, _, names in _directives(finding.snippet))

    advice = "correct the name; until then it silences nothing"
    misspelt = [
        Finding("misspelt-ignore", "warning", document.name, cell, number, 1, problem, advice, snippet=line)
        for (cell, number), (line, names) in comments.items()
        for problem in _resolve(names)[1]
    ]
    return [finding for finding in findings if not silenced(finding)] + misspelt


def _directives(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """For each ignore comment: its line's offset in `text`, that line, and the names in its brackets."""
    if not _DIRECTIVE.search(text):
        return
    lines = text.split("\n")
    for token in _STRING_OR_COMMENT.finditer(text):
        if directives := list(_DIRECTIVE.finditer(token["comment"] or "")):
            offset = text.count("\n", 0, token.start())
            listed = ",".join("all" if found["names"] is None else found["names"] for found in directives)
            yield offset, lines[offset], listed.replace(",", " ").split()


def _resolve(names: list[str]) -> tuple[set[str], list[str]]:
    rules: set[str] = set()
    problems = []
    for name in names:
        try:
            rules |= rules_named([name])
        except UnknownRuleError as error:
            problems.append(str(error))
    return rules, problems
