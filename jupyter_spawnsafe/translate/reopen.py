"""Take back what an export arranged for workers, so that a script which was edited since can be planned anew."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest

from jupyter_spawnsafe.libraries.distributions import OUR_NAME, distribution_name
from jupyter_spawnsafe.syntax.parse import parse
from jupyter_spawnsafe.syntax.patterns import regex
from jupyter_spawnsafe.syntax.scopes import imported_name, is_main_guard
from jupyter_spawnsafe.syntax.text import EXPORT_MARK
from jupyter_spawnsafe.syntax.tree import all_nodes, dotted, string_value
from jupyter_spawnsafe.translate import exported
from jupyter_spawnsafe.translate.exported import helper_name, lines_of, snippet_of
from jupyter_spawnsafe.translate.result import Helper, PlainCell, Translation, WrittenFile
from jupyter_spawnsafe.translate.rewrites.script_metadata import METADATA_BLOCK, listed_dependencies
from jupyter_spawnsafe.translate.snippets.embed import snippet_names

# The lines and lists of a header that each export writes anew.
_WRITTEN_ANEW = regex(
    rf"^({re.escape(EXPORT_MARK)}|# (Keep \S+ beside this script|Needs {OUR_NAME}|To hand this script|Also imports,"
    r"|Mind the name:)).*\n|^# (Uses the reducers, because|May still fail or differ):\n(# - .*\n)*",
    re.M,
)
_OUR_METADATA = regex(r'# (requires-python|dependencies|checksum|names\.| +"|\]|\[tool\.spawnsafe\.export\])|#$')
_HEADER = regex(rf"(.*\n)*?{re.escape(EXPORT_MARK)}.*\n(#.*\n)*")
_OUR_STATEMENTS = regex(
    r"if __name__ in \('__main__', '__mp_main__'\):\s+\w+\.stdout\.reconfigure\(line_buffering=True\)"
    rf"|\w+\.path\.append\(.*'{re.escape(exported.BUNDLE_NAME)}'\)\)"
)
_AS_A_NOTEBOOK = "jupyter_spawnsafe.enable(notebook=True)"
_OUR_CONDITIONS = (exported.PARENT_AND_WORKERS, exported.ALL_BUT_WORKERS)
_OUR_COMMENTS = (exported.WORKERS_NEED_THIS, exported.WORKERS_SKIP_THESE)


def reopen(translation: Translation) -> Translation:
    """The owner's code in an exported script, with the helpers that it uses, as if it had just been translated."""
    (script,) = translation.cells
    header = _HEADER.match(f"{script.code}\n")
    assert header
    lines = _Lines(script)
    lines.drop(1, header[0].count("\n"))
    if (start := script.code.find(f"\n\n{exported.KEEP_ORDER}\n")) > 0:
        blank_line = script.code.count("\n", 0, start) + 2
        lines.drop(blank_line, blank_line + len(exported.KEEP_ORDER.splitlines()))
    for node in lines.tree.body:
        _take_back(node, lines, translation.helpers)
    helpers = _helpers_to_keep(translation.helpers, lines.names_left())
    imports = _take_our_imports(lines, helpers)

    remarks, requirements = _read_header(header[0])
    opening = replace(script, code=remarks, tree=ast.Module([], []), typed_lines=(1,) * (remarks.count("\n") + 1))
    cells, written = _cut_after_written_modules(lines, helpers)
    document = translation.document
    if _AS_A_NOTEBOOK in script.code:  # Its launchers go on choosing as they do in a kernel.
        document = replace(document, kind="notebook")
    return Translation(
        document, (opening, *cells), imports, helpers, written, pip_installs=(requirements,), is_exported=True
    )


class _Lines:
    """The lines of a script that are left, by their numbers, so that messages name the lines of the file."""

    def __init__(self, script: PlainCell) -> None:
        self.script = script
        self.tree = parse(script.code)
        self.left = dict(enumerate(script.lines, 1))

    def drop(self, first: int, last: int) -> None:
        for number in range(first, last + 1):
            self.left.pop(number, None)

    def drop_statement(self, node: ast.stmt) -> None:
        """One that shares a line with another stays."""
        last = node.end_lineno or node.lineno
        before = self.script.lines[node.lineno - 1].encode()[: node.col_offset]
        after = self.script.lines[last - 1].encode()[node.end_col_offset :]
        if not before.strip() and not after.strip().startswith(b";"):
            self.drop(node.lineno, last)

    def names_left(self) -> set[str]:
        return {node.id for node in all_nodes(self.tree) if isinstance(node, ast.Name) and node.lineno in self.left}

    def cell(self, first: int, last: int, *, is_guarded: bool) -> PlainCell:
        """With `is_guarded`, its first lines stand under a guard that opens above them."""
        numbered = [(number, line) for number, line in self.left.items() if first <= number <= last]
        if is_guarded:
            numbered.insert(0, (first, exported.GUARD))
        code = "\n".join(line for _, line in numbered)
        typed = tuple(number for number, _ in numbered)
        return replace(self.script, code=code, tree=parse(code), typed_lines=typed or (1,))


def _take_back(node: ast.stmt, lines: _Lines, helpers: Iterable[Helper]) -> None:
    if helper_name(node) or (isinstance(node, ast.If | ast.Expr) and _OUR_STATEMENTS.fullmatch(ast.unparse(node))):
        lines.drop(*lines_of(node, lines.script.lines))
    elif lines.left.get(node.lineno) in _OUR_CONDITIONS and isinstance(node, ast.If) and not node.orelse:
        lines.left[node.lineno] = exported.GUARD  # The plan decides again who runs its statements.
        if lines.left.get(node.lineno - 1) in _OUR_COMMENTS:
            del lines.left[node.lineno - 1]
    elif isinstance(node, ast.If) and is_main_guard(node) and not node.orelse:
        for statement in _set_up_calls(node.body, helpers):
            lines.drop_statement(statement)
        if not any(statement.lineno in lines.left for statement in node.body):
            lines.drop(node.lineno, node.lineno)
    elif isinstance(node, ast.AsyncFunctionDef):  # The work of a notebook with a top-level `await`.
        for statement in _set_up_calls(node.body[:-1], helpers):
            lines.drop_statement(statement)


def _set_up_calls(body: list[ast.stmt], helpers: Iterable[Helper]) -> Iterator[ast.stmt]:
    """The calls that send things to workers. One with options for the reducers stays: no plan can tell those."""
    senders = {helper.name for helper in helpers if _is_for_workers(helper)}
    for index, statement in enumerate(body):
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            turns_reducers_on = index == 0 and ast.unparse(statement) in ("jupyter_spawnsafe.enable()", _AS_A_NOTEBOOK)
            if turns_reducers_on or dotted(statement.value.func) in senders:
                yield statement


def _is_for_workers(helper: Helper) -> bool:
    return snippet_of(helper.name) in snippet_names("workers")


def _helpers_to_keep(helpers: tuple[Helper, ...], used: set[str]) -> tuple[Helper, ...]:
    """Those for workers are written anew, unless the owner's code has come to use them."""
    if any(_is_for_workers(helper) and helper.name in used for helper in helpers):
        return helpers
    return tuple(helper for helper in helpers if not _is_for_workers(helper))


def _take_our_imports(lines: _Lines, helpers: tuple[Helper, ...]) -> tuple[str, ...]:
    """Drop the imports that only generated code used, and give those that the helpers still need."""
    used_before = {node.id for node in all_nodes(lines.tree) if isinstance(node, ast.Name)}
    only_ours = used_before - lines.names_left()
    used_by_helpers = {word for helper in helpers for word in re.findall(r"(\w+)\.", helper.code)}
    needed = []
    for node in lines.tree.body:
        if isinstance(node, ast.Import):
            aliases = [alias for alias in node.names if "." not in alias.name]
            names = {imported_name(node, alias): f"import {ast.unparse(alias)}" for alias in aliases}
            needed += [statement for name, statement in names.items() if name in used_by_helpers]
            if len(names) == len(node.names) and names.keys() <= only_ours:
                lines.drop_statement(node)
    return tuple(dict.fromkeys(needed))


def _cut_after_written_modules(
    lines: _Lines, helpers: tuple[Helper, ...]
) -> tuple[list[PlainCell], tuple[WrittenFile, ...]]:
    """The analysis reads a module that `%%writefile` made from the end of its cell on, so each ends a cell again."""
    writers = {helper.name for helper in helpers if snippet_of(helper.name) == "write_file"}
    cells: list[PlainCell] = []
    written = []
    first, is_guarded = 1, False
    guards = [node for node in lines.tree.body if isinstance(node, ast.If) and is_main_guard(node) and not node.orelse]
    for guard in guards:
        for statement, following in zip_longest(guard.body, guard.body[1:]):
            last = statement.end_lineno or statement.lineno
            module = _written_module(statement, writers, lines.script)
            if module and not (following and following.lineno == last):
                cells.append(lines.cell(first, last, is_guarded=is_guarded))
                written.append(WrittenFile(module[0], len(cells), module[1]))  # The header's remarks come first.
                first, is_guarded = last + 1, following is not None
    cells.append(lines.cell(first, len(lines.script.lines), is_guarded=is_guarded))
    return cells, tuple(written)


def _written_module(statement: ast.stmt, writers: set[str], script: PlainCell) -> tuple[str, PlainCell] | None:
    """The path and the code of the Python file that a statement writes, if both are plain strings."""
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not isinstance(call, ast.Call) or dotted(call.func) not in writers or call.keywords or len(call.args) != 2:
        return None
    path, code = map(string_value, call.args)
    if path is None or code is None or not path.endswith(".py"):
        return None
    last = call.end_lineno or call.lineno
    count = code.count("\n") + 1
    typed = tuple(max(call.lineno, last - lines_below) for lines_below in reversed(range(count)))
    try:
        return path, replace(script, code=code, tree=parse(code), typed_lines=typed)
    except SyntaxError:
        return None


def _read_header(header: str) -> tuple[str, tuple[str, ...]]:
    """The comments that still hold, such as what is left for a person, and the dependencies."""
    requirements: list[str] = []
    if block := METADATA_BLOCK.search(header):
        is_all_ours = all(map(_OUR_METADATA.match, block[1].splitlines()))
        try:
            requirements = listed_dependencies(block[1])
        except (ValueError, RecursionError):
            is_all_ours = False
        # A script may have only one block. With a second `#` it is an ordinary comment.
        header = header.replace(block[0], "" if is_all_ours else f"#{block[0]}")
    remarks = re.sub(r"(?m)(^#?\n)+", "#\n", _WRITTEN_ANEW.sub("", header))
    others = tuple(each for each in requirements if distribution_name(each) != OUR_NAME)
    return remarks.removeprefix("#\n").removesuffix("#\n").strip("\n"), others
