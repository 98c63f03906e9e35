"""Merge a PEP 723 block in a cell into the header's, since a script may have only one."""

from __future__ import annotations

import re
import sys

from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.tokens import lines_inside_strings
from jupyter_spawnsafe.translate.context import Context

METADATA_BLOCK = regex(r"^# /// script\n((?:#(?: .*)?\n)*?)# ///$", re.M)


def take_metadata(context: Context) -> None:
    code = context.skeleton.code
    block = METADATA_BLOCK.search(code) if "# ///" in code else None
    if not block:
        return
    index = code.count("\n", 0, block.start())
    if index in lines_inside_strings(code):
        return
    # With a second `#` it is an ordinary comment.
    context.editor.replace_span(block.start(), block.start(), "#")
    try:
        dependencies = listed_dependencies(block[1])
    except (ValueError, RecursionError) as error:
        message = f"add this block's dependencies to the header; they cannot be read: {error}"
        context.note_line("manual", message, context.skeleton.typed_lines[index])
        return
    context.draft.pip_installs.append(tuple(dependencies))


def listed_dependencies(comments: str) -> list[str]:
    """What the commented TOML of a block lists. Raises ValueError."""
    # Imported here, since few notebooks have a block.
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    toml = "\n".join(line[len("# ") :] for line in comments.split("\n"))
    dependencies = tomllib.loads(toml).get("dependencies", [])
    if not isinstance(dependencies, list) or not all(isinstance(each, str) for each in dependencies):
        raise ValueError("`dependencies` is not a list of strings")
    return dependencies
