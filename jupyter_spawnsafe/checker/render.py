"""Findings as text, JSON, GitHub annotations and HTML. Nothing here knows a rule."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Iterable
from dataclasses import asdict
from html import escape

from jupyter_spawnsafe.checker.finding import KERNEL, Finding

_BREAKS = {"kernel": "in a kernel", "script": "as a script", "both": "in a kernel and as a script"}
_WIDEST_SNIPPET = 160
_ANSI = {"error": "1;31", "warning": "1;33", "strong": "1", "margin": "1;34"}
# JupyterLab's variables follow its theme. Elsewhere the fallbacks read on light and on dark.
_CSS_COLOURS = {"error": "var(--jp-error-color1, #e5484d)", "warning": "var(--jp-warn-color1, #d98200)"}
_CSS_TINTS = {"error": "rgba(229,72,77,0.25)", "warning": "rgba(240,150,0,0.3)"}
_CSS_CODE = "font-family:var(--jp-code-font-family, monospace);color:inherit;white-space:pre-wrap"
_CSS_SHADE = "background:rgba(128,128,128,0.12)"


def render_text(findings: Iterable[Finding], *, colour: bool = False) -> str:
    """One paragraph a finding, without a final line end."""
    return "\n\n".join(_paragraph(finding, colour) for finding in findings)


def render_json(findings: Iterable[Finding]) -> str:
    return json.dumps({"findings": [asdict(finding) for finding in findings]}, indent=2)


def render_github(findings: Iterable[Finding]) -> str:
    """One workflow command a line."""
    return "\n".join(map(_annotation, findings))


def render_html(findings: Iterable[Finding], summary: str = "") -> str:
    """A fragment with inline styles only. Its classes keep MathJax away from the user's dollar signs."""
    closing = f'<div style="margin:0.4em 0">{_prose(summary)}</div>' if summary else ""
    cards = "".join(map(_card, findings))
    return f'<div class="spawnsafe-report tex2jax_ignore mathjax_ignore" style="line-height:1.5">{cards}{closing}</div>'


def printable(text: str) -> str:
    """Text on one line, with nothing in it that a terminal would obey or could not encode."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def _location(finding: Finding) -> str:
    path = None if finding.path == KERNEL else finding.path
    cell = None if finding.cell is None else f"cell {finding.cell}"
    return printable(":".join(str(part) for part in (path, cell, finding.line, finding.column) if part))


def _details(finding: Finding) -> list[tuple[str, str]]:
    breaks = "breaks" if finding.severity == "error" else "may break"
    rows = [("path", finding.route), (breaks, _BREAKS[finding.breaks]), ("help", finding.help)]
    return [(label, printable(text)) for label, text in rows if text]


def _split_snippet(finding: Finding) -> tuple[str, str, str]:
    """What stands before the culprit on its line, the culprit, and what follows it."""
    line, start = finding.snippet.rstrip(), (finding.column or 1) - 1
    end = (finding.end_column or 1) - 1
    if end <= start:
        start, end = max(start, len(line) - len(line.lstrip())), len(line)
    before, marked, after = (
        printable(part.replace("\t", "    ")) for part in (line[:start], line[start:end], line[end:])
    )
    if len(before + marked + after) > _WIDEST_SNIPPET:
        side = _WIDEST_SNIPPET // 4
        before = "..." + before[-side:] if len(before) > side else before
        if len(marked) > 2 * side:
            marked, after = marked[: 2 * side], "..."
        after = after[:side] + "..." if len(after) > side else after
    return before, marked, after


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _paragraph(finding: Finding, colour: bool) -> str:
    def paint(text: str, style: str) -> str:
        return f"\x1b[{_ANSI[style]}m{text}\x1b[0m" if colour else text

    rule = finding.rule if finding.severity == "error" else f"{finding.rule} (warning)"
    title = f"{paint(rule, finding.severity)}: {printable(finding.message)}"
    lines = [f"{paint(location, 'strong')}: {title}" if (location := _location(finding)) else title]
    number = str(finding.line or " ")
    blank = " " * len(number)
    if finding.snippet.strip():
        before, marked, after = _split_snippet(finding)
        margin = paint(f"{blank} |", "margin")
        carets = paint("^" * max(_width(marked), 1), finding.severity)
        source = f"{paint(f'{number} |', 'margin')} {before}{marked}{after}"
        lines += [margin, source, f"{margin} {' ' * _width(before)}{carets}"]
    lines += [f"{blank} {paint('=', 'margin')} {paint(label, 'strong')}: {text}" for label, text in _details(finding)]
    return "\n".join(lines)


def _annotation(finding: Finding) -> str:
    def data(text: str) -> str:
        return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")

    properties: dict[str, object] = {"title": finding.rule, "file": finding.path}
    if finding.cell is None:  # A line of a cell is not a line of the notebook's file.
        properties |= {"line": finding.line, "col": finding.column, "endColumn": finding.end_column}
    listed = ",".join(
        f"{name}={data(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
        if value
    )
    lines = [f"{_location(finding)}: {printable(finding.message)}"]
    lines += [f"{label}: {text}" for label, text in _details(finding)]
    return f"::{finding.severity} {listed}::" + data("\n".join(lines))


def _code(text: str) -> str:
    return f'<code style="{_CSS_CODE};{_CSS_SHADE};padding:0 0.25em;border-radius:3px">{escape(text)}</code>'


def _prose(text: str) -> str:
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return escape(text)
    return "".join(_code(part) if index % 2 else escape(part) for index, part in enumerate(parts))


def _card(finding: Finding) -> str:
    colour = _CSS_COLOURS[finding.severity]
    path = "" if finding.path == KERNEL else printable(finding.path)
    cell = "" if finding.cell is None else f"cell {finding.cell}"
    place = ", ".join(filter(None, [path, cell, f"line {finding.line}" if finding.line else ""]))
    parts = [
        f'<div><b style="background:{_CSS_TINTS[finding.severity]};padding:0.1em 0.4em;border-radius:3px">'
        f"{escape(finding.severity)}</b> <b>{escape(finding.rule)}</b>"
        f' <span style="opacity:0.75;margin-left:0.5em">{escape(place)}</span></div>',
        f"<div>{_prose(printable(finding.message))}</div>",
    ]
    if finding.snippet.strip():
        before, marked, after = map(escape, _split_snippet(finding))
        parts.append(
            f'<pre style="{_CSS_CODE};{_CSS_SHADE};margin:0.4em 0;padding:0.4em 0.7em;border-radius:3px">'
            f'<span style="opacity:0.75">{finding.line or ""}  </span>{before.lstrip()}'
            f'<span style="font-weight:bold;border-bottom:2px solid {colour}">{marked}</span>{after}</pre>'
        )
    for label, text in _details(finding):
        parts.append(
            f'<div style="display:flex"><span style="opacity:0.75;flex:0 0 6.5em">{label}</span>'
            f"<span>{_code(text) if label == 'path' else _prose(text)}</span></div>"
        )
    return f'<div style="border-left:3px solid {colour};margin:0.7em 0;padding-left:0.8em">{"".join(parts)}</div>'
