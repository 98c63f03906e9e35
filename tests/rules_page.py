"""Writes docs/rules.md from the rules themselves: `python -m tests.rules_page`."""

from jupyter_spawnsafe.checker.rules import RULES, Rule
from tests import harness

PAGE = harness.ROOT / "docs" / "rules.md"
INTRODUCTION = """\
<!-- Written by `python -m tests.rules_page` from jupyter_spawnsafe/checker/rules.py. Edit that file, not this one. -->
# Rules

A finding is an *error* if the code will fail or differ under spawn, and a *warning* if it may. Each one also says
whether it breaks in a kernel, as a script or both. To silence one, end its line with `# spawnsafe: ignore[RULE]`.
[Error messages](errors.md) leads from a traceback to its rule."""


def code(text: str) -> str:
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def section(rule: Rule) -> str:
    paragraphs = [
        f"## {rule.name}",
        f"{rule.summary} {rule.explanation}",
        f"<!-- skip: it shows a fault; tests/manual/test_rule_pages.py checks it -->\n```python\n{rule.example}\n```",
        f"**Fix:** {rule.help}.",
    ]
    if rule.errors:
        paragraphs += ["It shows as:", "\n".join(f"- {code(error)}" for error in rule.errors)]
    return "\n\n".join(paragraphs)


def page() -> str:
    rows = [f"| [`{rule.name}`](#{rule.name}) | {rule.summary} |" for rule in RULES.values()]
    table = "\n".join(["| Rule | Fault |", "| --- | --- |", *rows])
    return "\n\n".join([INTRODUCTION, table, *map(section, RULES.values())]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
