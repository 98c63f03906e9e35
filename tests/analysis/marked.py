"""Checks code in which each line that should be reported ends in `# RULE`."""

import re
import textwrap

from jupyter_spawnsafe.checker.static import check_document
from jupyter_spawnsafe.documents.document import Cell, Document


def findings(code, kind="notebook", folder=None):
    cell = Cell(None if kind == "script" else 1, "code", textwrap.dedent(code).strip("\n"))
    return check_document(Document("marked", kind, (cell,), folder))


def assert_marked(code, prefix="unpicklable-", kind="notebook", folder=None):
    """The findings whose rule starts with `prefix` are those that the comments name, without that prefix."""
    lines = textwrap.dedent(code).strip("\n").split("\n")
    marked = {(number, mark[1]) for number, line in enumerate(lines, 1) if (mark := re.search(r"  # ([\w-]+)$", line))}
    found = findings(code, kind, folder)
    assert {(f.line, f.rule.removeprefix(prefix)) for f in found if f.rule.startswith(prefix)} == marked
    return found
