"""Tell whether an exported script is arranged as a new plan would have it, so that it needs no rewriting."""

from __future__ import annotations

import ast
from typing import NamedTuple

from jupyter_spawnsafe.syntax.parse import parse
from jupyter_spawnsafe.syntax.scopes import ImportNode, imported_name, is_main_guard, own_statements
from jupyter_spawnsafe.translate.exported import ALL_BUT_WORKERS
from jupyter_spawnsafe.translate.rewrites.script_metadata import METADATA_BLOCK, listed_dependencies


class _Arrangement(NamedTuple):
    module_level: set[str]
    """Without imports, which may be merged and sorted."""
    guarded: list[str]
    skipped_imports: set[str]
    """The names whose import workers skip."""


def is_as_planned(script: str, planned: str) -> bool:
    old, new = _arrangement(script), _arrangement(planned)
    has_same_places = old.module_level == new.module_level and old.guarded == new.guarded
    workers_lack_nothing = old.skipped_imports <= new.skipped_imports
    return has_same_places and workers_lack_nothing and _dependencies(planned) <= _dependencies(script)


def _arrangement(script: str) -> _Arrangement:
    found = _Arrangement(set(), [], set())
    lines = script.split("\n")
    for node in parse(script).body:
        if isinstance(node, ast.If) and is_main_guard(node) and not node.orelse:
            found.guarded.extend(map(ast.dump, node.body))
        elif lines[node.lineno - 1] == ALL_BUT_WORKERS and all(map(_is_import, own_statements(node)[1:])):
            imports = [part for part in own_statements(node) if isinstance(part, ImportNode)]
            found.skipped_imports.update(imported_name(part, alias) for part in imports for alias in part.names)
        elif not _is_import(node):
            found.module_level.add(ast.dump(node))
    return found


def _is_import(node: ast.stmt) -> bool:
    return isinstance(node, ImportNode)


def _dependencies(script: str) -> set[str]:
    block = METADATA_BLOCK.search(script)
    try:
        return set(listed_dependencies(block[1])) if block else set()
    except (ValueError, RecursionError):
        return set()
