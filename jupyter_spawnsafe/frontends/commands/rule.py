"""`jupyter spawnsafe rule`."""

from __future__ import annotations

import textwrap
from argparse import Namespace

from jupyter_spawnsafe.checker.rules import RULES, Rule
from jupyter_spawnsafe.frontends.terminal import CommandError
from jupyter_spawnsafe.options import unknown


def main(options: Namespace) -> int:
    if options.name is None:
        width = max(map(len, RULES))
        for name, rule in RULES.items():
            print(f"{name:{width}}  {rule.summary}")
    elif options.name in RULES:
        print(_explain(RULES[options.name]))
    else:
        raise CommandError(unknown("rule", options.name, RULES))
    return 0


def _explain(rule: Rule) -> str:
    sections = [
        f"{rule.name}: {rule.summary}",
        *map(_fill, rule.explanation.split("\n\n")),
        "Example:",
        textwrap.indent(rule.example.strip("\n"), "    "),
        _fill(f"Help: {rule.help}"),
    ]
    if rule.errors:
        sections += ["It shows as:", textwrap.indent("\n".join(rule.errors), "    ")]
    return "\n\n".join(sections)


def _fill(paragraph: str) -> str:
    return textwrap.fill(" ".join(paragraph.split()), 79, break_long_words=False, break_on_hyphens=False)
