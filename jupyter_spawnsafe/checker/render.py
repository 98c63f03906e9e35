"""Findings as text, JSON and GitHub annotations. Nothing here knows a rule."""

from __future__ import annotations

import json
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from functools import partial

from jupyter_spawnsafe.checker.advice import as_help
from jupyter_spawnsafe.checker.finding import KERNEL, Finding

_BREAKS = {"kernel": "in a kernel", "script": "as a script", "both": "in a kernel and as a script"}
_WIDEST_SNIPPET = 160
_MOST_UNFOLDED = 5
_ANSI = {"error": "1;31", "warning": "1;33", "strong": "1", "margin": "1;34"}


def render_text(findings: Iterable[Finding], *, colour: bool = False) -> str:
    """One paragraph a finding, with a line for each that is folded into it. There is no final line end."""
    paint = partial(_paint, colour=colour)
    return "\n\n".join(_paragraph(first, alike, paint) for first, *alike in folded(findings))


def folded(findings: Iterable[Finding]) -> list[list[Finding]]:
    """The findings in groups. Where one command cures many, those with the same rule and help go together."""
    findings = list(findings)
    tally = Counter(as_help(finding.help).cure for finding in findings)
    groups: dict[object, list[Finding]] = {}
    for index, finding in enumerate(findings):
        cure = as_help(finding.help).cure
        is_folded = cure is not None and tally[cure] > _MOST_UNFOLDED
        key = (finding.rule, finding.help, finding.breaks) if is_folded else index
        groups.setdefault(key, []).append(finding)
    return list(groups.values())


def render_json(findings: Iterable[Finding], unread: Sequence[str] = ()) -> str:
    """One JSON object. `unread` holds a message for each file that could not be checked."""
    report: dict[str, object] = {"findings": [asdict(finding) for finding in findings]}
    if unread:
        report["unread"] = unread
    return json.dumps(report, indent=2)


def render_github(findings: Iterable[Finding]) -> str:
    """One workflow command a line."""
    return "\n".join(map(_annotation, findings))


def one_line(text: str) -> str:
    """The text on one line, with nothing in it that a terminal would obey or could not encode."""
    if text.isprintable():
        return text
    return "".join(map(_visible, text))


def _visible(character: str) -> str:
    if character.isprintable():
        return character
    if character.isspace():
        return " "
    return ascii(character)[1:-1]


def file_and_cell(finding: Finding) -> list[str]:
    parts = []
    if finding.path and finding.path != KERNEL:
        parts.append(one_line(finding.path))
    if finding.cell is not None:
        parts.append(f"cell {finding.cell}")
    return parts


def location(finding: Finding) -> str:
    """Such as `train.ipynb:cell 4:7:16`."""
    numbers = [str(number) for number in (finding.line, finding.column) if number]
    return ":".join(file_and_cell(finding) + numbers)


def details(finding: Finding) -> list[tuple[str, str]]:
    """The labelled lines under the snippet."""
    breaks = "breaks" if finding.severity == "error" else "may break"
    rows = [("path", finding.route), (breaks, _BREAKS[finding.breaks]), ("help", finding.help)]
    return [(label, one_line(text)) for label, text in rows if text]


def split_snippet(finding: Finding) -> tuple[str, str, str]:
    """What stands before the culprit on its line, the culprit, and what follows it."""
    line = finding.snippet.rstrip()
    start = (finding.column or 1) - 1
    end = (finding.end_column or 1) - 1
    if end <= start:  # The rest of the line is meant.
        indent = len(line) - len(line.lstrip())
        start, end = max(start, indent), len(line)
    parts = line[:start], line[start:end], line[end:]
    before, marked, after = (one_line(part.replace("\t", "    ")) for part in parts)
    if len(before + marked + after) > _WIDEST_SNIPPET:
        return _shortened(before, marked, after)
    return before, marked, after


def _shortened(before: str, marked: str, after: str) -> tuple[str, str, str]:
    """Give the culprit half of the width, and each side a quarter."""
    side = _WIDEST_SNIPPET // 4
    if len(before) > side:
        before = "..." + before[-side:]
    if len(marked) > 2 * side:
        marked, after = marked[: 2 * side], "..."
    elif len(after) > side:
        after = after[:side] + "..."
    return before, marked, after


def _width(text: str) -> int:
    """How many columns of a terminal the text takes."""
    spacing = [character for character in text if not unicodedata.combining(character)]
    wide = [character for character in spacing if unicodedata.east_asian_width(character) in ("W", "F")]
    return len(spacing) + len(wide)


def _paint(text: str, style: str, *, colour: bool) -> str:
    return f"\x1b[{_ANSI[style]}m{text}\x1b[0m" if colour else text


def _title(finding: Finding, paint: Callable[[str, str], str]) -> str:
    rule = finding.rule if finding.severity == "error" else f"{finding.rule} (warning)"
    title = f"{paint(rule, finding.severity)}: {one_line(finding.message)}"
    place = location(finding)
    return f"{paint(place, 'strong')}: {title}" if place else title


def _paragraph(finding: Finding, alike: Sequence[Finding], paint: Callable[[str, str], str]) -> str:
    lines = [_title(finding, paint)]
    number = str(finding.line or " ")
    blank = " " * len(number)
    if finding.snippet.strip():
        before, marked, after = split_snippet(finding)
        margin = paint(f"{blank} |", "margin")
        numbered_margin = paint(f"{number} |", "margin")
        carets = paint("^" * max(_width(marked), 1), finding.severity)
        lines.append(margin)
        lines.append(f"{numbered_margin} {before}{marked}{after}")
        lines.append(f"{margin} {' ' * _width(before)}{carets}")
    for label, text in details(finding):
        lines.append(f"{blank} {paint('=', 'margin')} {paint(label, 'strong')}: {text}")
    if alike:
        lines.append(f"{blank} {paint('=', 'margin')} the same goes for {len(alike)} more:")
    for other in alike:
        route = f"; path: {one_line(other.route)}" if other.route else ""
        lines.append(_title(other, paint) + route)
    return "\n".join(lines)


def _annotation(finding: Finding) -> str:
    properties: dict[str, object] = {"title": finding.rule, "file": finding.path}
    if finding.cell is None:  # A line of a cell is not a line of the notebook's file.
        properties |= {"line": finding.line, "col": finding.column, "endColumn": finding.end_column}
    listed = ",".join(f"{name}={_github_property(str(value))}" for name, value in properties.items() if value)
    lines = [f"{location(finding)}: {one_line(finding.message)}"]
    lines += [f"{label}: {text}" for label, text in details(finding)]
    return f"::{finding.severity} {listed}::" + _github_message("\n".join(lines))


def _github_message(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _github_property(text: str) -> str:
    return _github_message(text).replace(":", "%3A").replace(",", "%2C")
