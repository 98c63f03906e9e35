"""Findings as HTML, for a notebook's output."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

from jupyter_spawnsafe.checker.finding import Finding
from jupyter_spawnsafe.checker.render import details, file_and_cell, folded, one_line, split_snippet

# JupyterLab's variables follow its theme. Elsewhere the fallbacks read on light and on dark.
_CSS_COLOURS = {"error": "var(--jp-error-color1, #e5484d)", "warning": "var(--jp-warn-color1, #d98200)"}
_CSS_TINTS = {"error": "rgba(229,72,77,0.25)", "warning": "rgba(240,150,0,0.3)"}
_CSS_CODE = "font-family:var(--jp-code-font-family, monospace);color:inherit;white-space:pre-wrap"
_CSS_SHADE = "background:rgba(128,128,128,0.12)"


def render_html(findings: Iterable[Finding], summary: str = "", verdict: str = "") -> str:
    """A fragment with inline styles only. Its classes keep MathJax away from the user's dollar signs."""
    content = "".join(_card(first) + _fold(alike) for first, *alike in folded(findings))
    if verdict:
        content = f'<div style="margin:0.4em 0;font-weight:bold">{_prose(verdict)}</div>{content}'
    if summary:
        content += f'<div style="margin:0.4em 0">{_prose(summary)}</div>'
    return f'<div class="spawnsafe-report tex2jax_ignore mathjax_ignore" style="line-height:1.5">{content}</div>'


def _fold(findings: Sequence[Finding]) -> str:
    if not findings:
        return ""
    label = f'<summary style="cursor:pointer">The same goes for {len(findings)} more</summary>'
    return f'<details style="margin-left:1em">{label}{"".join(map(_card, findings))}</details>'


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
    place = file_and_cell(finding)
    if finding.line:
        place.append(f"line {finding.line}")
    parts = [
        f'<div><b style="background:{_CSS_TINTS[finding.severity]};padding:0.1em 0.4em;border-radius:3px">'
        f"{escape(finding.severity)}</b> <b>{escape(finding.rule)}</b>"
        f' <span style="opacity:0.75;margin-left:0.5em">{escape(", ".join(place))}</span></div>',
        f"<div>{_prose(one_line(finding.message))}</div>",
    ]
    if finding.snippet.strip():
        before, marked, after = map(escape, split_snippet(finding))
        parts.append(
            f'<pre style="{_CSS_CODE};{_CSS_SHADE};margin:0.4em 0;padding:0.4em 0.7em;border-radius:3px">'
            f'<span style="opacity:0.75">{finding.line or ""}  </span>{before.lstrip()}'
            f'<span style="font-weight:bold;border-bottom:2px solid {colour}">{marked}</span>{after}</pre>'
        )
    for label, text in details(finding):
        content = _code(text) if label == "path" else _prose(text)
        parts.append(
            f'<div style="display:flex"><span style="opacity:0.75;flex:0 0 6.5em">{label}</span>'
            f"<span>{content}</span></div>"
        )
    return f'<div style="border-left:3px solid {colour};margin:0.7em 0;padding-left:0.8em">{"".join(parts)}</div>'
