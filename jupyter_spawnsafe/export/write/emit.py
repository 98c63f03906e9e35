"""Writes a plan out as the text of a script."""

from __future__ import annotations

import ast
import sys
from itertools import groupby

from jupyter_spawnsafe.analysis.reproduction import SENDER
from jupyter_spawnsafe.export.plan.placement import packages_of
from jupyter_spawnsafe.export.plan.planner import Plan
from jupyter_spawnsafe.export.write.layout import Piece, Section, lay_out
from jupyter_spawnsafe.libraries.knowledge import package_of
from jupyter_spawnsafe.syntax.scopes import ImportNode, own_statements
from jupyter_spawnsafe.syntax.text import indent, literal
from jupyter_spawnsafe.translate.result import Translation

_GUARD = 'if __name__ == "__main__":'
_PARENT_AND_WORKERS = 'if __name__ in ("__main__", "__mp_main__"):'
_INDENT = "    "
_WIDTH = 100


def emit(translation: Translation, plan: Plan, reducer_arguments: str | None) -> str:
    """All but the header. `reducer_arguments` is None for a standalone script."""
    names, facts = plan.names, plan.placement.facts
    docstring = _take_docstring(translation, plan)
    if plan.placement.awaits:
        _drop_declarations(plan)
    sections = lay_out(plan, {helper.name for helper in translation.helpers})
    helpers = [helper.code.strip("\n") for helper in translation.helpers]
    opening = _opening_calls(plan, reducer_arguments)
    senders = list(names.snippets)
    if any("print" in launch.words for launch in facts.launches if launch.spawns):
        reason = "# Keeps what workers print in order with the rest, and from being lost when a pool ends them."
        senders.append(
            f"{reason}\n{_PARENT_AND_WORKERS}\n{_INDENT}{names.imported('sys')}.stdout.reconfigure(line_buffering=True)"
        )
    sections[1].module_level += (Piece(code, is_definition=True) for code in senders)
    if opening:
        sections[1].guarded.insert(0, Piece("\n".join(opening)))
        for piece in sections[1].guarded[1:2]:
            piece.spaced = True

    guards = _Guards(plan, sections)
    body = [part for section in sections[1:] for part in (*_module_level(section.module_level), guards.around(section))]
    top = "\n\n".join(
        filter(None, ["\n".join(plan.outline.opening), docstring, _imports(translation, plan, sections[0])])
    )
    parts = list(filter(None, [*helpers, *body, "\n".join(plan.outline.closing)]))
    gap = "\n\n\n" if parts and _starts_with_definition(parts[0]) else "\n\n"
    return (top + gap if top and parts else top) + "\n\n\n".join(parts) + "\n"


def _starts_with_definition(text: str) -> bool:
    first = next((line for line in text.split("\n") if line and not line.startswith("#")), "")
    return first.startswith(("def ", "class ", "async def ", "@"))


def _take_docstring(translation: Translation, plan: Plan) -> str:
    blocks = plan.outline.blocks
    first = blocks[0].node if blocks else None
    if not (
        isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant) and isinstance(first.value.value, str)
    ):
        return ""
    block = blocks.pop(0)
    return "\n".join([*block.prose, *block.above, plan.texts.of(block.cell).statement(block.span), *block.below])


def _opening_calls(plan: Plan, reducer_arguments: str | None) -> list[str]:
    names, calls = plan.names, []
    if reducer_arguments is not None:
        return [f"{names.imported('jupyter_spawnsafe')}.enable({reducer_arguments})"]
    if plan.sends_modules:
        calls.append(f"{names.snippet('send_modules_by_name')}()")
    if plan.sent:
        calls.append(_wrapped(f"{names.snippet(SENDER)}(", [literal(read.name) for read in plan.sent], ")"))
    return calls


def _wrapped(opening: str, items: list[str], closing: str) -> str:
    line = f"{opening}{', '.join(items)}{closing}"
    return line if len(line) <= _WIDTH else "\n".join([opening, *(f"{_INDENT}{item}," for item in items), closing])


def _imports(translation: Translation, plan: Plan, section: Section) -> str:
    """The document's imports in their own order, after those that generated code needs."""
    future, own, seen = list[Piece](), list[Piece](), set[str]()
    for piece in section.module_level:
        plain = ast.unparse(piece.node) if isinstance(piece.node, ImportNode) else ""
        seen.add(plain)
        (future if plain.startswith("from __future__ ") else own).append(piece)
    # A setting among the imports may use what translation imports, so those always come first.
    has_settings = any(not isinstance(piece.node, ImportNode) for piece in own)
    wanted = sorted({*translation.imports, *plan.names.imports}, key=lambda line: (line.startswith("from"), line))
    ours = [line for line in wanted if "jupyter_spawnsafe" in line and line not in seen]
    standard = [line for line in wanted if "jupyter_spawnsafe" not in line and (has_settings or line not in seen)]
    if has_settings:
        own = [piece for piece in own if piece.above or piece.text not in standard]
    elif standard:
        while own and not own[0].above and "#" not in own[0].text and _is_standard(own[0]):
            standard.append(own.pop(0).text)
    standard.sort(key=lambda line: (line.startswith("from"), line))
    return "\n\n".join(filter(None, [_joined(future), "\n".join(standard), _joined(own), "\n".join(ours)]))


def _is_standard(piece: Piece) -> bool:
    """Whether it is an import from the standard library whose place among others like it cannot matter."""
    node = piece.node
    return (
        isinstance(node, ImportNode)
        and all(package_of(module) in sys.stdlib_module_names for module in packages_of(node))
        and not piece.rebinds
    )


def _joined(pieces: list[Piece], *, around_definitions: str = "\n\n\n") -> str:
    text, previous = [], None
    for piece in pieces:
        if previous:
            moved_apart = bool(piece.above) and not (
                piece.block and previous.block and piece.block.cell is previous.block.cell
            )
            gap = "\n\n" if piece.spaced or moved_apart else "\n"
            text.append(around_definitions if piece.is_definition or previous.is_definition else gap)
        text.append("\n".join([*piece.above, piece.text]))
        previous = piece
    return "".join(text)


def _module_level(pieces: list[Piece]) -> list[str]:
    parts = []
    for needs_setup, group in groupby(pieces, lambda piece: piece.needs_setup):
        if needs_setup:
            reason = "# Workers need this too. They inherit the folder, path and environment that were set above."
            body = indent(_joined(list(group), around_definitions="\n\n"), _INDENT)
            parts.append(f"{reason}\n{_PARENT_AND_WORKERS}\n{body}")
        else:
            parts.append(_joined(list(group)))
    return parts


def _drop_declarations(plan: Plan) -> None:
    """Inside the function that top-level `await` needs, a global can be neither annotated nor declared late."""
    for block in plan.outline.blocks:
        text = plan.texts.of(block.cell)
        for node in own_statements(block.node) if block.node not in plan.placement.chosen else ():
            if isinstance(node, ast.Global) or (isinstance(node, ast.AnnAssign) and not node.value):
                text.replace(text.span(node), "pass")
            elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                text.replace((text.end(node.target), text.find("=", text.end(node.annotation))), " ")


class _Guards:
    """Guards are bare, so that their names stay globals. Only top-level `await` gets a function."""

    def __init__(self, plan: Plan, sections: list[Section]) -> None:
        self.names, self.scopes = plan.names, plan.placement.facts.scopes
        self._in_loop = [section for section in sections if plan.placement.awaits and self._needs_loop(section)]
        self._loop = ""

    def _needs_loop(self, section: Section) -> bool:
        scopes = [self.scopes.of_statement(piece.node) for piece in section.guarded if piece.node]
        return any(scope.awaits or "asyncio" in scope.free for scope in scopes)

    def around(self, section: Section) -> str:
        if not section.guarded:
            return ""
        body = _joined(section.guarded, around_definitions="\n\n")
        if not any(section is other for other in self._in_loop):
            return f"{_GUARD}\n{indent(body, _INDENT)}"
        bound = [name for piece in section.guarded for name in self._bound(piece)]
        name, asyncio = self.names.fresh("main", "async_main"), self.names.imported("asyncio")
        declared = "".join(f"global {', '.join(line)}\n" for line in _in_lines(list(dict.fromkeys(bound))))
        start = f"{asyncio}.run({name}())"
        if len(self._in_loop) > 1:
            # One loop for all, since a task may outlive the part that made it.
            opening = "" if self._loop else f"{(loop := self.names.fresh('event_loop'))} = {asyncio}.new_event_loop()\n"
            self._loop = self._loop or loop
            start = f"{opening}{self._loop}.run_until_complete({name}())"
        function = indent(f"{declared}\n{body}".lstrip("\n"), _INDENT)
        return f"async def {name}():\n{function}\n\n\n{_GUARD}\n{indent(start, _INDENT)}"

    def _bound(self, piece: Piece) -> list[str]:
        return list(self.scopes.of_statement(piece.node or ast.parse(piece.text).body[0]).bound)


def _in_lines(names: list[str]) -> list[list[str]]:
    lines: list[list[str]] = []
    for name in names:
        if not lines or len(", ".join([*lines[-1], name])) > _WIDTH - len("    global "):
            lines.append([])
        lines[-1].append(name)
    return lines
