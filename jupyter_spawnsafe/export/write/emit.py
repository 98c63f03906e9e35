"""Writes a plan out as the text of a script."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from jupyter_spawnsafe.analysis.facts.queries import SENDER, launches_as_a_kernel
from jupyter_spawnsafe.export.plan.placement import evaluated_names
from jupyter_spawnsafe.export.plan.planner import Plan
from jupyter_spawnsafe.export.write.import_block import import_block
from jupyter_spawnsafe.export.write.last_values import show_last_values
from jupyter_spawnsafe.export.write.layout import Piece, Section, lay_out
from jupyter_spawnsafe.export.write.pieces import INDENT, ONE_BLANK_LINE, TWO_BLANK_LINES, joined, module_level
from jupyter_spawnsafe.export.write.worker_imports import spare_imports
from jupyter_spawnsafe.libraries import GENERATORS
from jupyter_spawnsafe.options import ReducerOptions
from jupyter_spawnsafe.syntax.scopes import own_statements
from jupyter_spawnsafe.syntax.text import indent, literal
from jupyter_spawnsafe.syntax.tree import string_value
from jupyter_spawnsafe.translate.exported import (
    BUNDLE_NAME,
    GUARD,
    PARENT_AND_WORKERS,
    snippet_of,
)
from jupyter_spawnsafe.translate.result import Translation

_WIDTH = 100


def emit(translation: Translation, plan: Plan, reducer_options: ReducerOptions | None, *, bundle: bool = False) -> str:
    """The whole script but its header. `reducer_options` is None for a standalone script."""
    docstring = _take_docstring(plan)
    show_last_values(translation, plan)
    if plan.placement.awaits:
        _drop_declarations(plan)
    spare = spare_imports(plan, is_standalone=reducer_options is None)
    import_section, *sections = lay_out(plan, {helper.name for helper in translation.helpers}, spare)
    _add_helpers(sections[0], translation, plan)
    _add_worker_setup(sections[0], plan, reducer_options)

    parts = []
    guards = _Guards(plan, sections)
    for section in sections:
        parts += module_level(section.module_level)
        parts.append(guards.around(section))
    parts.append("\n".join(plan.outline.closing).rstrip())
    body = _separated(parts, TWO_BLANK_LINES)

    # Last, because writing the rest may ask for imports.
    path_setting = _find_bundle(plan) if bundle else ""
    imports = import_block(import_section.module_level, {*translation.imports, *plan.names.imports}, path_setting)
    top = _separated(["\n".join(plan.outline.opening), docstring, *imports], ONE_BLANK_LINE)
    first_part = next(filter(None, parts), "")
    gap = TWO_BLANK_LINES if _starts_with_definition(first_part) else ONE_BLANK_LINE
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


def _add_helpers(section: Section, translation: Translation, plan: Plan) -> None:
    """They follow the owner's definitions, unless those use one as they are made. The root's folder comes first."""
    effects = plan.placement.facts.effects
    used_early = {name for node in plan.placement.chosen for name in effects[node].reads}
    used_early |= {use.id for node in plan.lifter.passed for use in evaluated_names(node)}
    first = [helper for helper in translation.helpers if snippet_of(helper.name) == "CONTENT_ROOT"]
    last = [helper for helper in translation.helpers if helper not in first]
    if any(helper.name in used_early for helper in last):
        first, last = first + last, []
    section.module_level[:0] = [Piece(helper.code.strip("\n"), is_definition=True) for helper in first]
    section.module_level += [Piece(helper.code.strip("\n"), is_definition=True) for helper in last]


def _add_worker_setup(section: Section, plan: Plan, reducer_options: ReducerOptions | None) -> None:
    """Add what makes spawned workers behave: calls at the start of the first guard, and definitions above it."""
    calls = _opening_calls(plan, reducer_options)
    has_own_call = bool(section.guarded) and section.guarded[0].text.startswith("jupyter_spawnsafe.enable(")
    if calls and not (has_own_call and calls == ["jupyter_spawnsafe.enable()"]):
        if section.guarded:
            section.guarded[0].spaced = True
        section.guarded.insert(0, Piece("\n".join(calls)))
    definitions = list(plan.names.snippets)
    if any("print" in launch.names_used for launch in plan.placement.facts.launches if launch.spawns):
        reason = "# Keeps what workers print in order with the rest, and from being lost when a pool ends them."
        call = f"{plan.names.imported('sys')}.stdout.reconfigure(line_buffering=True)"
        definitions.append(f"{reason}\n{PARENT_AND_WORKERS}\n{INDENT}{call}")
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
    return "\n".join([f"{function}(", *(f"{INDENT}{argument}," for argument in arguments), ")"])


def _find_bundle(plan: Plan) -> str:
    """It goes last on the path, so that it never hides an installed copy, which has the magics too."""
    path = f"{plan.names.imported('os')}.path"
    bundle = f"{path}.join({path}.dirname({path}.realpath(__file__)), {literal(BUNDLE_NAME)})"
    return f"{plan.names.imported('sys')}.path.append({bundle})"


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
        body = joined(section.guarded, around_definitions=ONE_BLANK_LINE)
        if section not in self._async_sections:
            return f"{GUARD}\n{indent(body, INDENT)}"
        name = self._names.fresh("main", "async_main")
        declarations = _global_statements(self._bound_names(section))
        function_body = indent(_separated([declarations, body], ONE_BLANK_LINE), INDENT)
        return f"async def {name}():\n{function_body}{TWO_BLANK_LINES}{GUARD}\n{indent(self._run(name), INDENT)}"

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
        if lines and len(f"{INDENT}{lines[-1]}, {name}") <= _WIDTH:
            lines[-1] += f", {name}"
        else:
            lines.append(f"global {name}")
    return "\n".join(lines)
