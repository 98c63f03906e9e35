"""Puts a module's repairs into its text: new imports and definitions between its statements, and guards around them."""

from __future__ import annotations

import ast
from collections import defaultdict

from jupyter_spawnsafe.export.plan.lift.lifter import Lifter
from jupyter_spawnsafe.fixer.imports import add_import, start_with_comments
from jupyter_spawnsafe.fixer.module_home import ModuleHome
from jupyter_spawnsafe.syntax.positions import Positions
from jupyter_spawnsafe.syntax.scopes import DefinitionNode
from jupyter_spawnsafe.syntax.text import shift


def rewritten(home: ModuleHome, lifter: Lifter, guarded: list[list[ast.stmt]]) -> str:
    """The module's new text. `guarded` has the runs of top-level statements that each get a guard."""
    text, style = home.text, home.style
    runs = {run[0]: run for run in guarded}
    first_of_run = {node: run[0] for run in guarded for node in run}
    new_above: defaultdict[ast.stmt, list[str]] = defaultdict(list)
    for lifted in lifter.lifted:
        statement = lifted.block.node
        new_above[first_of_run.get(statement, statement)].append(lifted.text())

    page = _Page()
    position = 0
    for statement in home.cell.tree.body:
        if statement not in new_above and statement not in runs and statement not in lifter.rewritten:
            continue
        start = start_with_comments(text, statement)
        page.add(text.render((position, start)))
        position = start
        for definition in new_above[statement]:
            page.add_apart(f"{definition}\n", style.gap)
        if statement in runs:
            position = _end_of_lines(text, runs[statement][-1])
            body = shift(text.render((start, position)), "", style.indent)
            page.add_apart(f"if __name__ == {style.literal('__main__')}:\n{body}", 1)
        elif statement in lifter.rewritten:
            position = _end_of_lines(text, statement)
            page.add_apart(text.render((start, position)), style.gap)
    page.add(text.render((position, len(text.code))))
    return _with_imports(page.text, list(home.new_imports), style.gap)


def has_lines_to_itself(text: Positions, run: list[ast.stmt]) -> bool:
    start, end = text.start(run[0]), text.end(run[-1])
    return start == text.line_start(start) and text.with_comment(end) == text.line_end(end)


def _end_of_lines(text: Positions, node: ast.stmt) -> int:
    return min(text.line_end(text.end(node)) + 1, len(text.code))


def _with_imports(code: str, imports: list[str], gap: int) -> str:
    for statement in imports:
        tree = ast.parse(code)
        start, end, new = add_import(Positions(code), tree, statement)
        following = next((node for node in tree.body if node.lineno > code.count("\n", 0, end)), None)
        if new.endswith("\n\n") and isinstance(following, DefinitionNode):
            new += "\n" * (gap - 1)
        code = code[:start] + new + code[end:]
    return code


class _Page:
    """Text that grows by whole lines. Blank lines are added where new code needs them, and never taken away."""

    def __init__(self) -> None:
        self.text = ""
        self._wanted = 0
        """The blank lines that the last addition wants after it."""

    def add(self, lines: str) -> None:
        if lines.strip():
            leading = lines.count("\n", 0, len(lines) - len(lines.lstrip()))
            self._space(self._wanted - leading)
            self._wanted = 0
        self.text += lines

    def add_apart(self, lines: str, blank_lines: int) -> None:
        self._wanted = max(self._wanted, blank_lines)
        self.add(lines)
        self._wanted = blank_lines

    def _space(self, blank_lines: int) -> None:
        if self.text.strip():
            present = self.text.count("\n", len(self.text.rstrip())) - 1
            self.text += "\n" * (blank_lines - present)
