"""Writes a plan out as the text of a script."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable
from itertools import groupby

from jupyter_spawnsafe.analysis.facts.queries import SENDER, launches_as_a_kernel
from jupyter_spawnsafe.export.plan.placement import packages_of
from jupyter_spawnsafe.export.plan.planner import Plan
from jupyter_spawnsafe.export.write.header import BUNDLE_NAME
from jupyter_spawnsafe.export.write.last_values import show_last_values
from jupyter_spawnsafe.export.write.layout import Piece, Section, lay_out
from jupyter_spawnsafe.libraries import GENERATORS
from jupyter_spawnsafe.libraries.dotted import package_of
from jupyter_spawnsafe.options import ReducerOptions
from jupyter_spawnsafe.syntax.scopes import ImportNode, own_statements
from jupyter_spawnsafe.syntax.text import indent, literal
from jupyter_spawnsafe.syntax.tree import string_value
from jupyter_spawnsafe.translate.result import Translation

_GUARD = 'if __name__ == "__main__":'
_PARENT_AND_WORKERS = 'if __name__ in ("__main__", "__mp_main__"):'
_INDENT = "    "
_WIDTH = 100
_ONE_BLANK_LINE = "\n\n"
_TWO_BLANK_LINES = "\n\n\n"


def emit(translation: Translation, plan: Plan, reducer_options: ReducerOptions | None, *, bundle: bool = False) -> str:
    """The whole script but its header. `reducer_options` is None for a standalone script."""
    docstring = _take_docstring(plan)
    show_last_values(translation, plan)
    if plan.placement.awaits:
        _drop_declarations(plan)
    import_section, *sections = lay_out(plan, {helper.name for helper in translation.helpers})
    _add_worker_setup(sections[0], plan, reducer_options)

    parts = [helper.code.strip("\n") for helper in translation.helpers]
    guards = _Guards(plan, sections)
    for section in sections:
        parts += _module_level(section.module_level)
        parts.append(guards.around(section))
    parts.append("\n".join(plan.outline.closing))
    body = _separated(parts, _TWO_BLANK_LINES)

    # Last, because writing the rest may ask for imports.
    imports = _imports(translation, plan, import_section, _find_bundle(plan) if bundle else "")
    top = _separated(["\n".join(plan.outline.opening), docstring, imports], _ONE_BLANK_LINE)
    first_part = next(filter(None, parts), "")
    gap = _TWO_BLANK_LINES if _starts_with_definition(first_part) else _ONE_BLANK_LINE
    return _separated([top, body], gap) + "\n"


def _separated(parts: Iterable[str], gap: str) -> str:
    return gap.join(part for part in parts if part)


def _starts_with_definition(text: str) -> bool:
    first = next((line for line in text.split("\n") if line and not line.startswith("#")), "")
    return first.startswith(("def ", "class ", "async def ", "@"))


def _take_docstring(plan: Plan) -> str:
    """Take the document's docstring, if it has one, out of the statements to lay out. It has to stay first."""
    blocks = plan.outline.blocks
    first = blocks[0].node if blocks else None
    if not isinstance(first, ast.Expr) or string_value(first.value) is None:
        return ""
    block = blocks.pop(0)
    return "\n".join([*block.prose, *block.above, plan.texts.of(block.cell).statement(block.span), *block.below])


def _add_worker_setup(section: Section, plan: Plan, reducer_options: ReducerOptions | None) -> None:
    """Add what makes spawned workers behave: calls at the start of the first guard, and definitions above it."""
    calls = _opening_calls(plan, reducer_options)
    if calls:
        if section.guarded:
            section.guarded[0].spaced = True
        section.guarded.insert(0, Piece("\n".join(calls)))
    definitions = list(plan.names.snippets)
    if any("print" in launch.names_used for launch in plan.placement.facts.launches if launch.spawns):
        reason = "# Keeps what workers print in order with the rest, and from being lost when a pool ends them."
        call = f"{plan.names.imported('sys')}.stdout.reconfigure(line_buffering=True)"
        definitions.append(f"{reason}\n{_PARENT_AND_WORKERS}\n{_INDENT}{call}")
    section.module_level += [Piece(code, is_definition=True) for code in definitions]


def _opening_calls(plan: Plan, reducer_options: ReducerOptions | None) -> list[str]:
    names = plan.names
    if reducer_options is not None:
        keywords = reducer_options.keywords()
        if launches_as_a_kernel(plan.placement.facts):
            keywords["notebook"] = True
        return [f"{names.imported('jupyter_spawnsafe')}.enable({_keyword_arguments(keywords)})"]
    calls = []
    if plan.sends_modules:
        calls.append(_call(names.snippet("send_modules_by_name"), []))
    by_package: dict[str, dict[str, None]] = {}
    for read in plan.sent:
        for launch in read.launches:
            by_package.setdefault(launch.api.started_by, {})[literal(read.name)] = None
    for package, sent in by_package.items():
        if package:
            calls.append(_call(names.snippet(f"{SENDER}_of"), [literal(package), *sent]))
        else:
            calls.append(_call(names.snippet(SENDER), list(sent)))
    if plan.sent_attributes:
        attributes = [literal(read.name) for read in plan.sent_attributes]
        calls.insert(0, _call(names.snippet("send_class_attributes"), attributes))
    for package in plan.sent_generators:
        calls.append(_call(names.snippet("send_random_state"), list(map(literal, GENERATORS[package].split()))))
    return calls


def _keyword_arguments(keywords: dict[str, object]) -> str:
    arguments = []
    for name, value in keywords.items():
        text = f"[{', '.join(map(literal, value))}]" if isinstance(value, tuple) else repr(value)
        arguments.append(f"{name}={text}")
    return ", ".join(arguments)


def _call(function: str, arguments: list[str]) -> str:
    """A call on one line if that fits, and otherwise with a line for each argument."""
    line = f"{function}({', '.join(arguments)})"
    if len(line) <= _WIDTH:
        return line
    return "\n".join([f"{function}(", *(f"{_INDENT}{argument}," for argument in arguments), ")"])


def _find_bundle(plan: Plan) -> str:
    """It goes last on the path, so that it never hides an installed copy, which has the magics too."""
    path = f"{plan.names.imported('os')}.path"
    bundle = f"{path}.join({path}.dirname({path}.realpath(__file__)), {literal(BUNDLE_NAME)})"
    return f"{plan.names.imported('sys')}.path.append({bundle})"


def _imports(translation: Translation, plan: Plan, section: Section, path_setting: str) -> str:
    """Four groups: `__future__`, what generated code needs, the document's own in their order, and this package."""
    future: list[Piece] = []
    own: list[Piece] = []
    for piece in section.module_level:
        if isinstance(piece.node, ast.ImportFrom) and piece.node.module == "__future__":
            future.append(piece)
        else:
            own.append(piece)
    already_made = {ast.unparse(piece.node) for piece in own if isinstance(piece.node, ImportNode)}
    wanted = {*translation.imports, *plan.names.imports}
    ours = {line for line in wanted if "jupyter_spawnsafe" in line}

    has_settings = any(not isinstance(piece.node, ImportNode) for piece in own)
    if has_settings or path_setting:
        # A setting among the imports may use what translation imports, so those always come first.
        standard = list(wanted - ours)
        own = [piece for piece in own if piece.above or piece.text not in standard]
    else:
        standard = list(wanted - ours - already_made)
        while standard and own and _can_be_sorted_in(own[0]):
            standard.append(own.pop(0).text)
    groups = [_joined(future), _sorted_imports(standard), path_setting, _joined(own)]
    groups.append(_sorted_imports(ours - already_made))
    return _separated(groups, _ONE_BLANK_LINE)


def _sorted_imports(lines: Iterable[str]) -> str:
    return "\n".join(sorted(lines, key=lambda line: (line.startswith("from"), line)))


def _can_be_sorted_in(piece: Piece) -> bool:
    """Whether it is an import from the standard library, with no comment, whose place among its like cannot matter."""
    if not isinstance(piece.node, ImportNode) or piece.rebinds or piece.above or "#" in piece.text:
        return False
    return all(package_of(module) in sys.stdlib_module_names for module in packages_of(piece.node))


def _joined(pieces: list[Piece], *, around_definitions: str = _TWO_BLANK_LINES) -> str:
    parts = []
    for index, piece in enumerate(pieces):
        if index:
            parts.append(_gap(pieces[index - 1], piece, around_definitions))
        parts.append("\n".join([*piece.above, piece.text]))
    return "".join(parts)


def _gap(previous: Piece, piece: Piece, around_definitions: str) -> str:
    if piece.is_definition or previous.is_definition:
        return around_definitions
    are_of_one_cell = piece.block and previous.block and piece.block.cell is previous.block.cell
    if piece.spaced or (piece.above and not are_of_one_cell):
        return _ONE_BLANK_LINE
    return "\n"


def _module_level(pieces: list[Piece]) -> list[str]:
    """The text of each run of pieces. Those that need the parent's setup do not run in a plain import."""
    parts = []
    for needs_setup, group in groupby(pieces, lambda piece: piece.needs_setup):
        if needs_setup:
            reason = "# Workers need this too. They inherit the folder, path and environment that were set above."
            body = indent(_joined(list(group), around_definitions=_ONE_BLANK_LINE), _INDENT)
            parts.append(f"{reason}\n{_PARENT_AND_WORKERS}\n{body}")
        else:
            parts.append(_joined(list(group)))
    return parts


def _drop_declarations(plan: Plan) -> None:
    """Remove guarded annotations and `global` statements, which the function around top-level `await` cannot hold."""
    for block in plan.outline.blocks:
        if block.node in plan.placement.chosen:
            continue
        text = plan.texts.of(block.cell)
        for node in own_statements(block.node):
            if isinstance(node, ast.Global) or (isinstance(node, ast.AnnAssign) and not node.value):
                text.replace(text.span(node), "pass")
            elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                equals_sign = text.find("=", text.end(node.annotation))
                text.replace((text.end(node.target), equals_sign), " ")


class _Guards:
    """Writes the guard of each section.

    A guard is bare, so that its names stay globals. Only top-level `await` gets a function, run on an event loop.
    """

    def __init__(self, plan: Plan, sections: list[Section]) -> None:
        self._names = plan.names
        self._scopes = plan.placement.facts.scopes
        self._async_sections = [section for section in sections if plan.placement.awaits and self._needs_loop(section)]
        self._loop_name = ""

    def around(self, section: Section) -> str:
        if not section.guarded:
            return ""
        body = _joined(section.guarded, around_definitions=_ONE_BLANK_LINE)
        if section not in self._async_sections:
            return f"{_GUARD}\n{indent(body, _INDENT)}"
        name = self._names.fresh("main", "async_main")
        declarations = _global_statements(self._bound_names(section))
        function_body = indent(_separated([declarations, body], _ONE_BLANK_LINE), _INDENT)
        return f"async def {name}():\n{function_body}{_TWO_BLANK_LINES}{_GUARD}\n{indent(self._run(name), _INDENT)}"

    def _needs_loop(self, section: Section) -> bool:
        scopes = [self._scopes.of_statement(piece.node) for piece in section.guarded if piece.node]
        return any(scope.awaits or "asyncio" in scope.free for scope in scopes)

    def _bound_names(self, section: Section) -> list[str]:
        names: list[str] = []
        for piece in section.guarded:
            node = piece.node or ast.parse(piece.text).body[0]
            names += self._scopes.of_statement(node).bound
        return list(dict.fromkeys(names))

    def _run(self, function: str) -> str:
        """The code that runs a section's function."""
        asyncio = self._names.imported("asyncio")
        if len(self._async_sections) == 1:
            return f"{asyncio}.run({function}())"
        # One loop for all, since a task may outlive the section that made it.
        lines = []
        if not self._loop_name:
            self._loop_name = self._names.fresh("event_loop")
            lines.append(f"{self._loop_name} = {asyncio}.new_event_loop()")
        lines.append(f"{self._loop_name}.run_until_complete({function}())")
        return "\n".join(lines)


def _global_statements(names: list[str]) -> str:
    """Declare the names, in as many statements as it takes to fit the width."""
    lines: list[str] = []
    for name in names:
        if lines and len(f"{_INDENT}{lines[-1]}, {name}") <= _WIDTH:
            lines[-1] += f", {name}"
        else:
            lines.append(f"global {name}")
    return "\n".join(lines)
