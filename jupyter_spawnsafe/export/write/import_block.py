"""Writes the imports at the top of a script. The standard library's are sorted; other packages keep their order."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable, Iterator
from itertools import pairwise, takewhile

from jupyter_spawnsafe.export.plan.placement import is_star_import, packages_of
from jupyter_spawnsafe.export.write.layout import Piece
from jupyter_spawnsafe.export.write.pieces import joined, module_level
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.syntax.scopes import ImportNode, is_lazy
from jupyter_spawnsafe.translate.exported import KEEP_ORDER

_WIDTH = 88


def import_block(pieces: list[Piece], generated: set[str], path_setting: str) -> list[str]:
    """Its groups: `__future__`, the standard library, and the rest. `generated` has the lines that our code needs."""
    future = [piece for piece in pieces if isinstance(piece.node, ast.ImportFrom) and piece.node.module == "__future__"]
    own = [piece for piece in pieces if piece not in future]
    # A setting among the imports may use what generated code imports, and no import may pass it.
    before_settings = list(takewhile(lambda piece: isinstance(piece.node, ImportNode), own))
    has_settings = len(before_settings) < len(own)
    standard = list(_sortable(before_settings))
    own = [piece for piece in own if piece not in standard and (piece.above or piece.text not in generated)]

    made = [*standard, *(piece for piece in before_settings if piece in own and not path_setting)]
    missing = generated - {line for piece in made for line in _single_imports(piece.text)}
    ours = {line for line in missing if "jupyter_spawnsafe" in line}
    own += [Piece(line, spaced=True, node=ast.parse(line).body[0]) for line in sorted(ours)]
    if not has_settings and not any(piece.rebinds for piece in own):
        own.sort(key=lambda piece: piece.workers_skip)
    mark = _settle_order(own)
    top = _sorted_imports([*(missing - ours), *(piece.text for piece in standard)])
    return [mark, joined(future), top, path_setting, *module_level(own)]


def _sortable(imports: list[Piece]) -> Iterator[Piece]:
    """The standard library's imports that can go to the top. A comment keeps the run of them that it heads."""
    has_heading = False
    for index, piece in enumerate(imports):
        if piece.node and is_star_import(piece.node):
            return  # It may bind any name.
        goes_on = index > 0 and _are_of_one_cell(imports[index - 1], piece) and not piece.spaced
        has_heading = _is_plain_standard(piece) and bool(piece.above or (has_heading and goes_on))
        if _is_plain_standard(piece) and not has_heading and "#" not in piece.text:
            yield piece


def _are_of_one_cell(earlier: Piece, piece: Piece) -> bool:
    return bool(earlier.block and piece.block and earlier.block.cell is piece.block.cell)


def _is_plain_standard(piece: Piece) -> bool:
    """Whether it is an import from the standard library whose place cannot matter."""
    node = piece.node
    if not isinstance(node, ImportNode) or piece.rebinds or is_lazy(node):
        return False
    return all(package_of(module) in sys.stdlib_module_names for module in packages_of(node))


def _settle_order(pieces: list[Piece]) -> str:
    """Join the imports of several cells. Where that leaves them unsorted, give the comment that tells linters why."""
    imports = [piece for piece in pieces if isinstance(piece.node, ImportNode)]
    ours = [piece for piece in imports if piece.block is None and "jupyter_spawnsafe" in piece.text]
    if len(imports) == len(pieces) and len(ours) == 1 and not any(piece.above for piece in pieces):
        pieces.remove(ours[0])
        later = (index for index, piece in enumerate(pieces) if _rank(piece.text) > _rank(ours[0].text))
        pieces.insert(next(later, len(pieces)), ours[0])
    is_in_order = True
    for earlier, piece in pairwise(pieces):
        if _are_of_one_cell(earlier, piece) or earlier not in imports or piece not in imports:
            continue
        piece.spaced = False
        if earlier.workers_skip == piece.workers_skip and _rank(earlier.text) >= _rank(piece.text):
            is_in_order = False
    return "" if is_in_order else KEEP_ORDER


def _rank(line: str) -> tuple[bool, str]:
    """Its place among the imports of its group, as isort has it."""
    keyword, module = line.split()[:2]
    return keyword == "from", module.lower()


def _single_imports(statement: str) -> list[str]:
    """An import as one statement for each of its names."""
    node = ast.parse(statement).body[0]
    assert isinstance(node, ImportNode)
    start = f"from {'.' * node.level}{node.module or ''} import" if isinstance(node, ast.ImportFrom) else "import"
    return [f"{start} {ast.unparse(alias)}" for alias in node.names]


def _sorted_imports(statements: Iterable[str]) -> str:
    """In isort's order. Statements that take names from the same module become one."""
    lines = []
    by_module: dict[str, list[str]] = {}
    for statement in dict.fromkeys(statements):
        if statement.startswith("from ") and " as " not in statement:
            by_module.setdefault(statement.split()[1], []).append(statement)
        else:
            lines.append(statement)
    for module, same in by_module.items():
        names = {line.split()[-1] for statement in same for line in _single_imports(statement)}
        lines += same if len(same) == 1 else [_from_import(f"from {module} import", sorted(names))]
    return "\n".join(sorted(lines, key=lambda line: (_rank(line), line)))


def _from_import(start: str, names: list[str]) -> str:
    names.sort(key=lambda name: (not (name.isupper() and len(name) > 1), not name[0].isupper(), name.lower()))
    line = f"{start} {', '.join(names)}"
    if len(line) <= _WIDTH:
        return line
    return "\n".join([f"{start} (", *(f"    {name}," for name in names), ")"])
