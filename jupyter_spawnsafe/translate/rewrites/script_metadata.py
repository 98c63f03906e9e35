"""A PEP 723 block in a cell. A script may have only one, so it is merged into the header's."""

from __future__ import annotations

import re

from jupyter_spawnsafe.syntax.tokens import lines_inside_strings
from jupyter_spawnsafe.translate.context import Context
from jupyter_spawnsafe.translate.shell.pip import requested

_BLOCK = re.compile(r"^# /// script\n((?:#(?: .*)?\n)*?)# ///$", re.M)
_DEPENDENCIES = re.compile(r"""^# dependencies *= *\[((?:"[^"]*"|'[^']*'|[^\]"'])*)\]""", re.M)


def take_metadata(context: Context) -> None:
    code = context.skeleton.code
    block = _BLOCK.search(code) if "# ///" in code else None
    if not block or code.count("\n", 0, block.start()) in lines_inside_strings(code):
        return
    context.editor.replace_span(block.start(), block.start(), "#")
    if listed := _DEPENDENCIES.search(block[1]):
        named, others = requested([double or single for double, single in re.findall("\"(.*?)\"|'(.*?)'", listed[1])])
        context.progress.requirements += named
        context.progress.unnamed_requirements += others
