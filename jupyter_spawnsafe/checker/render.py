"""Findings as text, JSON, GitHub annotations and HTML. Nothing here knows a rule."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Iterable, Sequence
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


def render_json(findings: Iterable[Finding], unread: Sequence[str] = ()) -> str:
    """One JSON object. `unread` holds a message for each file that could not be checked."""
    report: dict[str, object] = {"findings": [asdict(finding) for finding in findings]}
    if unread:
        report["unread"] = unread
    return json.dumps(report, indent=2)


def render_github(findings: Iterable[Finding]) -> str:
    """One workflow command a line."""
    return "\n".join(map(_annotation, findings))


def render_html(findings: Iterable[Finding], summary: str = "") -> str:
    """A fragment with inline styles only. Its classes keep MathJax away from the user's dollar signs."""
    content = "".join(map(_card, findings))
    if summary:
        content += f'<div style="margin:0.4em 0">{_prose(summary)}</div>'
    return f'<div class="spawnsafe-report tex2jax_ignore mathjax_ignore" style="line-height:1.5">{content}</div>'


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


def _file_and_cell(finding: Finding) -> list[str]:
    parts = []
    if finding.path and finding.path != KERNEL:
        parts.append(one_line(finding.path))
    if finding.cell is not None:
        parts.append(f"cell {finding.cell}")
    return parts


def _location(finding: Finding) -> str:
    """Such as `train.ipynb:cell 4:7:16`."""
    numbers = [str(number) for number in (finding.line, finding.column) if number]
    return ":".join(_file_and_cell(finding) + numbers)


def _details(finding: Finding) -> list[tuple[str, str]]:
    """The labelled lines under the snippet."""
    breaks = "breaks" if finding.severity == "error" else "may break"
    rows = [("path", finding.route), (breaks, _BREAKS[finding.breaks]), ("help", finding.help)]
    return [(label, one_line(text)) for label, text in rows if text]


def _split_snippet(finding: Finding) -> tuple[str, str, str]:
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


def _paragraph(finding: Finding, colour: bool) -> str:
    def paint(text: str, style: str) -> str:
        return f"\x1b[{_ANSI[style]}m{text}\x1b[0m" if colour else text

    rule = finding.rule if finding.severity == "error" else f"{finding.rule} (warning)"
    title = f"{paint(rule, finding.severity)}: {one_line(finding.message)}"
    location = _location(finding)
    if location:
        title = f"{paint(location, 'strong')}: {title}"
    lines = [title]

    number = str(finding.line or " ")
    blank = " " * len(number)
    if finding.snippet.strip():
        before, marked, after = _split_snippet(finding)
        margin = paint(f"{blank} |", "margin")
        numbered_margin = paint(f"{number} |", "margin")
        carets = paint("^" * max(_width(marked), 1), finding.severity)
        lines.append(margin)
        lines.append(f"{numbered_margin} {before}{marked}{after}")
        lines.append(f"{margin} {' ' * _width(before)}{carets}")
    for label, text in _details(finding):
        lines.append(f"{blank} {paint('=', 'margin')} {paint(label, 'strong')}: {text}")
    return "\n".join(lines)


def _annotation(finding: Finding) -> str:
    properties: dict[str, object] = {"title": finding.rule, "file": finding.path}
    if finding.cell is None:  # A line of a cell is not a line of the notebook's file.
        properties |= {"line": finding.line, "col": finding.column, "endColumn": finding.end_column}
    listed = ",".join(f"{name}={_github_property(str(value))}" for name, value in properties.items() if value)
    lines = [f"{_location(finding)}: {one_line(finding.message)}"]
    lines += [f"{label}: {text}" for label, text in _details(finding)]
    return f"::{finding.severity} {listed}::" + _github_message("\n".join(lines))


def _github_message(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _github_property(text: str) -> str:
    return _github_message(text).replace(":", "%3A").replace(",", "%2C")


def _code(text: str) -> str:
    return f'<code style="{_CSS_CODE};{_CSS_SHADE};padding:0 0.25em;border-radius:3px">{escape(text)}</code>'


def _prose(text: str) -> str:
    """The text as HTML, with what stands between backticks as code."""
    parts = text.split("`")
    if len(parts) % 2 == 0:  # A backtick has no partner.
        return escape(text)
    return "".join(_code(part) if index % 2 else escape(part) for index, part in enumerate(parts))


def _card(finding: Finding) -> str:
    colour = _CSS_COLOURS[finding.severity]
    place = _file_and_cell(finding)
    if finding.line:
        place.append(f"line {finding.line}")
    parts = [
        f'<div><b style="background:{_CSS_TINTS[finding.severity]};padding:0.1em 0.4em;border-radius:3px">'
        f"{escape(finding.severity)}</b> <b>{escape(finding.rule)}</b>"
        f' <span style="opacity:0.75;margin-left:0.5em">{escape(", ".join(place))}</span></div>',
        f"<div>{_prose(one_line(finding.message))}</div>",
    ]
    if finding.snippet.strip():
        before, marked, after = map(escape, _split_snippet(finding))
        parts.append(
            f'<pre style="{_CSS_CODE};{_CSS_SHADE};margin:0.4em 0;padding:0.4em 0.7em;border-radius:3px">'
            f'<span style="opacity:0.75">{finding.line or ""}  </span>{before.lstrip()}'
            f'<span style="font-weight:bold;border-bottom:2px solid {colour}">{marked}</span>{after}</pre>'
        )
    for label, text in _details(finding):
        content = _code(text) if label == "path" else _prose(text)
        parts.append(
            f'<div style="display:flex"><span style="opacity:0.75;flex:0 0 6.5em">{label}</span>'
            f"<span>{content}</span></div>"
        )
    return f'<div style="border-left:3px solid {colour};margin:0.7em 0;padding-left:0.8em">{"".join(parts)}</div>'
