"""`jupyter spawnsafe rule`."""

from __future__ import annotations

import textwrap
from argparse import Namespace

from jupyter_spawnsafe.checker.rules import RULES
from jupyter_spawnsafe.frontends.settings import unknown
from jupyter_spawnsafe.frontends.terminal import CommandError


def main(options: Namespace) -> int:
    if options.name is None:
        width = max(map(len, RULES))
        print("\n".join(f"{name:{width}}  {rule.summary}" for name, rule in RULES.items()))
        return 0
    if options.name not in RULES:
        raise CommandError(unknown("rule", options.name, RULES))
    rule = RULES[options.name]
    sections = [
        f"{rule.name}: {rule.summary}",
        *map(_fill, rule.explanation.split("\n\n")),
        "Example:",
        textwrap.indent(rule.example.strip("\n"), "    "),
        _fill(f"Help: {rule.help}"),
    ]
    if rule.errors:
        sections += ["It shows as:", textwrap.indent("\n".join(rule.errors), "    ")]
    print("\n\n".join(sections))
    return 0


def _fill(paragraph: str) -> str:
    return textwrap.fill(" ".join(paragraph.split()), 79, break_long_words=False, break_on_hyphens=False)
