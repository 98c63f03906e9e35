"""A module as the home of the definitions that are lifted in it. Nothing else in it moves."""

from __future__ import annotations

import ast
import os
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from jupyter_spawnsafe.analysis.facts import Facts
from jupyter_spawnsafe.analysis.values.abstract import (
    ABSENT,
    Definition,
    Event,
    External,
    Function,
    Instance,
    Module,
    Obj,
    Site,
    instances,
    present,
)
from jupyter_spawnsafe.analysis.values.graph import changes_to, parts_of
from jupyter_spawnsafe.analysis.values.heap import history_of
from jupyter_spawnsafe.documents.document import Document
from jupyter_spawnsafe.export.edits import Texts
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.blocks import Block
from jupyter_spawnsafe.export.plan.lift.captures import ancestors, owner_of
from jupyter_spawnsafe.export.plan.lift.factories import values_of
from jupyter_spawnsafe.export.plan.lift.home import Home
from jupyter_spawnsafe.export.plan.placement import is_star_import
from jupyter_spawnsafe.export.script_names import ScriptNames
from jupyter_spawnsafe.fixer.names import names_for_lambda
from jupyter_spawnsafe.fixer.style import style_of
from jupyter_spawnsafe.libraries.dotted import BUILTINS
from jupyter_spawnsafe.syntax.editor import NestedEditor
from jupyter_spawnsafe.syntax.positions import Span
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, ImportNode, import_target, imported_name
from jupyter_spawnsafe.syntax.text import shift
from jupyter_spawnsafe.syntax.tree import all_statements, dotted
from jupyter_spawnsafe.translate.result import PlainCell, Translation

_SEE_LOCALS = ("locals", "eval", "exec")


class ModuleHome(Home):
    marks_positional = False  # Many projects still run on a Python without `/`.
    moves_comments = True

    def __init__(self, cell: PlainCell, programs: Sequence[Facts], parent_only: Collection[str]) -> None:
        """`cell` is the file as it was typed. `parent_only` are its globals that a worker's import does not give."""
        alone = Translation(Document(cell.path, "script", (cell.cell,)), (cell,))
        super().__init__(programs, Texts(), ScriptNames(alone, programs[0]))
        self.cell = cell
        self.text = self.texts.of(cell)
        self.style = style_of(self.text, cell.tree)
        self.indent = self.style.indent
        self.new_imports: dict[str, None] = {}
        self.needed: dict[str, None] = {}
        """The globals that lifted classes evaluate, which a guard must leave to workers."""
        self._parent_only = parent_only
        self._blocks = {node: Block(cell, node, self.text.span(node)) for node in cell.tree.body}
        self._bindings: dict[str, list[tuple[ast.AST, ast.stmt]]] = {}
        """For each global: the nodes that bind it, each with its top-level statement."""
        for statement in cell.tree.body:
            scope = self.scopes.of_statement(statement)
            for name, nodes in scope.bound.items():
                self._bindings.setdefault(name, []).extend((node, statement) for node in nodes)
            for name, node in scope.global_writes.items():
                self._bindings.setdefault(name, []).append((node, statement))
        self._made: dict[tuple[int, int], dict[Definition, Facts]] = {}
        """By line and column, since an entry point is analysed from another tree, that of its translation."""
        for facts, made in _definitions_in(os.path.realpath(cell.path), programs):
            place = made[0].site.place
            self._made.setdefault((place.line, place.column), {}).update(dict.fromkeys(made, facts))

    def _copies(self, node: ast.AST) -> dict[Definition, Facts]:
        if not isinstance(node, DefinitionNode | ast.Lambda | ast.Call):
            return {}
        place = self.cell.place(node)
        return self._made.get((place.line, place.column), {})

    def made(self, node: ast.AST) -> list[Definition]:
        return list(self._copies(node))

    def block_of(self, site: Site, around: list[ast.AST]) -> Block:
        if not around or not self.made(site.node):
            raise Blocker(site, "there is no local definition here that could move")
        statement = around[-1]
        assert isinstance(statement, ast.stmt)
        return self._blocks[statement]

    def is_free_at_top(self, name: str) -> bool:
        if len(self.names.uses(name)) != 1:
            return False
        if name in self._bindings:  # It stands under the guard.
            return True
        if self._looks_up_locals:
            return False
        return name not in self._globals_read and not self._may_be_starred_over(name)

    @cached_property
    def _globals_read(self) -> set[str]:
        scopes = map(self.scopes.of_statement, self.cell.tree.body)
        return {name for scope in scopes for name in (*scope.free, *scope.global_reads)}

    def _may_be_starred_over(self, name: str) -> bool:
        """Whether a module that imports `*` from this one could lose a name of its own to a new one."""
        return any(name in module.attrs for module in self._modules())

    def _modules(self) -> Iterator[Module]:
        return (module for facts in self.programs for module in (facts.main, *facts.own_modules))

    @cached_property
    def _star_imports(self) -> list[ast.stmt]:
        return [node for node in all_statements(self.cell.tree) if is_star_import(node)]

    @cached_property
    def _looks_up_locals(self) -> bool:
        """Whether any code here may find a local variable by a string, and so would miss one that has moved out."""
        calls = (node for node in ast.walk(self.cell.tree) if isinstance(node, ast.Call))
        return any(
            dotted(call.func) in _SEE_LOCALS or (dotted(call.func) == "vars" and not call.args) for call in calls
        )

    def take_as_definition(self, statement: ast.Assign, name: str) -> bool:
        start, end = self.text.span(statement)
        has_its_lines = start == self.text.line_start(start) and self.text.with_comment(end) == self.text.line_end(end)
        return has_its_lines and len(self._bindings[name]) == 1

    def provide_for_class(self, site: Site, names: list[str], block: Block) -> tuple[ast.AST, ...]:
        for name in names:
            if doubt := self._doubt_on_import(name, block):
                raise Blocker(site, f"this class needs `{name}`, which {doubt}")
        if names and any("__subclasses__" in facts.mentioned for facts in self.programs):
            raise Blocker(site, "`__subclasses__` would list this class before its function has run")
        self._check_steady(site, names, moves=True)
        return ()

    def _doubt_on_import(self, name: str, block: Block) -> str:
        """Why a global may not be ready for a class above `block`, which every import of the file would make."""
        statements = [statement for _, statement in self._bindings.get(name, ())]
        if not statements and name not in BUILTINS:
            statements = self._star_imports
        if any(statement.lineno >= block.node.lineno for statement in statements):
            return "is assigned further down"
        if any(isinstance(statement, ast.If | ast.Try) for statement in statements):
            return "is assigned under a condition"
        for module in self._modules():
            is_this_file = module.cell and os.path.realpath(module.cell.path) == os.path.realpath(self.cell.path)
            if is_this_file and any(_is_loading_around(obj, module) for obj in module.attrs.get(name, ())):
                return "imports this file in its turn"
        return ""

    def provide_for_factory(self, site: Site, names: list[str], factory: ast.FunctionDef | None) -> None:
        if factory and len(self._bindings[factory.name]) > 1:
            raise Blocker(site, f"its factory `{factory.name}` has several meanings")
        self._check_steady(site, [*names, factory.name] if factory else names, moves=False)

    def _check_steady(self, site: Site, names: list[str], *, moves: bool) -> None:
        """Raise unless importing gives each name what it is when the class is made."""
        self.needed |= dict.fromkeys(names)
        for cls in self.made(site.node):
            module = cls.frame.module
            imported = module.loaded if module.loaded and not moves else _outermost(cls).allocated
            for name in names:
                values = values_of(cls, name)
                events = [*changes_to(values, certain_only=True), *_reassignments(module, name)]
                events += (event for obj in values if isinstance(obj, Module) for event in obj.reassigned.values())
                for event in events:
                    if event.time > imported or (event.guarded and not module.loaded):
                        raise Blocker(event.site, f"this changes `{name}`, which the class at {site.place} needs")

    def parent_only(self, name: str) -> list[ast.AST]:
        if name not in self._parent_only:
            return []
        return [node for node, _ in self._bindings.get(name, ())]

    def check_passed(self, site: Site, name: str, around: list[ast.AST]) -> None:
        is_global = not owner_of(name, site.node, around, self.scopes)
        for made, facts in self._copies(site.node).items():
            if is_global and not _has_its_last_value(name, made, facts):
                raise Blocker(site, f"this reads the global `{name}` when it is called, which may be assigned later")
            _check_sent(site, name, values_of(made, name), facts)

    def check_default(self, site: Site, name: str) -> None:
        for made, facts in self._copies(site.node).items():
            if isinstance(made, Function):
                _check_sent(site, name, made.defaults.get(name, ()), facts)

    def import_of(self, site: Site, name: str, binder: ast.AST) -> str:
        if not isinstance(binder, ImportNode):
            return ""
        is_sure = any(binder in getattr(node, "body", ()) for node in ancestors(site) if _is_plain_suite(node))
        values = [obj for made in self.made(site.node) for obj in values_of(made, name)]
        # An object from another module is passed, since the parent may have changed it.
        if not is_sure or not all(isinstance(obj, External | Module | Definition) for obj in values):
            return ""
        aliases = [alias for alias in binder.names if imported_name(binder, alias) == name]
        if isinstance(binder, ast.ImportFrom):
            # Importing again would give what was put in its place since.
            if any(_reassignments(module, alias.name) for module in self._modules() for alias in aliases):
                return ""
            return ast.unparse(ast.ImportFrom(binder.module, aliases, binder.level))
        return ast.unparse(ast.Import(aliases))

    def is_known_at_top(self, name: str, block: Block) -> bool:
        bindings = self._bindings.get(name, ())
        is_only_global = len(self.names.uses(name)) == len(bindings)
        return is_only_global and all(_comes_before(statement, block) for _, statement in bindings)

    def names_for(self, node: ast.Lambda, around: list[ast.AST]) -> list[str]:
        return names_for_lambda(node, around)

    def new_name(self, own: str, candidates: list[str]) -> str:
        """It is private: it is no part of the module's interface, and `import *` leaves it out."""
        return self.names.fresh(*(f"_{name.lstrip('_')}" for name in (own, *candidates) if name))

    def partial(self, block: Block) -> str:
        if self._imports("partial", "functools.partial", block):
            return "partial"
        if self._imports("functools", "functools", block):
            return "functools.partial"
        if self._partial_may_clash():
            module = self.names.imported("functools")
            self.new_imports["import functools" if module == "functools" else f"import functools as {module}"] = None
            return f"{module}.partial"
        self.new_imports["from functools import partial"] = None
        return self.names.take("partial")

    def _partial_may_clash(self) -> bool:
        """Whether the name may mean something else here, or in a module that imports `*` from this one."""
        if self._star_imports or set(self.names.uses("partial")) - {"functools.partial"}:
            return True
        meanings = (obj for module in self._modules() for obj in present(module.attrs.get("partial", ())))
        return not all(isinstance(obj, External) and obj.name == "functools.partial" for obj in meanings)

    def _imports(self, name: str, meaning: str, block: Block) -> bool:
        """Whether a plain import above `block` gives the name this meaning, and nothing gives it another."""
        above = [node for node, top in self._bindings.get(name, ()) if node is top and _comes_before(top, block)]
        imports = [node for node in above if isinstance(node, ImportNode)]
        meanings = {import_target(node, alias) for node in imports for alias in node.names}
        return meaning in meanings and set(self.names.uses(name)) == {meaning}

    def literal(self, value: str) -> str:
        return self.style.literal(value)

    def at_margin(self, text: NestedEditor, span: Span, node: ast.stmt) -> str:
        margin = text.margin(span[0])
        return _shift_docstrings(shift(margin + text.render(span, moved=True), margin, ""), margin)


def _shift_docstrings(code: str, margin: str) -> str:
    """Take the margin off the later lines of docstrings too."""
    lines = code.split("\n")
    for node in all_statements(ast.parse(code)):
        if isinstance(node, DefinitionNode) and ast.get_docstring(node) is not None:
            docstring = node.body[0]
            for index in range(docstring.lineno, docstring.end_lineno or 0):
                lines[index] = lines[index].removeprefix(margin)
    return "\n".join(lines)


def _definitions_in(file: str, programs: Sequence[Facts]) -> Iterator[tuple[Facts, list[Definition]]]:
    is_this_file: dict[str, bool] = {}
    for facts in programs:
        for made in facts.definitions.values():
            path = made[0].site.cell.path
            if path not in is_this_file:
                is_this_file[path] = os.path.realpath(path) == file
            if is_this_file[path]:
                yield facts, made


def _comes_before(statement: ast.stmt, block: Block) -> bool:
    """Whether an import or a definition surely runs before the block, in workers too."""
    return isinstance(statement, ImportNode | DefinitionNode) and statement.lineno < block.node.lineno


def _is_loading_around(obj: Obj, module: Module) -> bool:
    """Whether it is a module that has run only in part while `module` is imported."""
    return isinstance(obj, Module) and obj.allocated < module.allocated and obj.loaded > module.loaded


def _is_plain_suite(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.With | ast.If)


def _outermost(definition: Definition) -> Definition:
    while definition.frame.function:
        definition = definition.frame.function
    return definition


def _reassignments(module: Module, name: str) -> list[Event]:
    return [module.reassigned[key] for key in (name, "*") if key in module.reassigned]


def _has_its_last_value(name: str, definition: Definition, facts: Facts) -> bool:
    """Whether a global of the entry point is set when a definition is made, and is never assigned after that."""
    if definition.frame.module is not facts.main:
        return False
    writes = facts.writes.get(name, [])
    binders_seen = {event.site.node for event in writes}
    is_assigned_unseen = len(binders_seen) < len(facts.bindings.get(name, ()))
    if is_assigned_unseen or any(event.time > definition.allocated or not event.statement for event in writes):
        return False
    earlier = [values for time, values in history_of(facts.main.attrs, name) if time < definition.allocated]
    return bool(earlier) and ABSENT not in earlier[-1]


def _check_sent(site: Site, name: str, values: Sequence[Obj], facts: Facts) -> None:
    """Raise unless a pickled copy of the values serves a worker as well as the originals."""
    if refused := _refusal(values, facts):
        raise Blocker(site, f"this uses `{name}`, and with it {refused}, which pickle refuses too")
    telling = {obj for obj in instances(parts_of(values)) if _copies_differ(obj, facts)}
    imported = [obj for members in facts.module_members.values() for obj in members]
    imported += (obj for read in facts.reads.values() if read.name != name for obj in read.values)
    if telling and not telling.isdisjoint(parts_of(imported)):
        raise Blocker(site, f"workers would have two copies of `{name}`, one sent and one as a global")


def _copies_differ(obj: Instance, facts: Facts) -> bool:
    """Whether a worker could tell two copies of an object apart."""
    is_changed = any(event.in_worker for event in obj.changes)
    return is_changed or obj.origin == "builtins.object" or (bool(facts.identity_tests) and obj.kind != "tuple")


def _refusal(values: Sequence[Obj], facts: Facts) -> str:
    """What pickle refuses in the values, other than definitions, which can be lifted in their turn."""
    for obj in values:
        if isinstance(obj, Module) or (isinstance(obj, External) and obj.name in facts.library_modules):
            return "a module"
    parts = {obj for obj in parts_of(values) if isinstance(obj, Instance)}
    obstacles = (culprit for read in facts.reads.values() for culprit in read.obstacles.values())
    for culprit in (*facts.culprits.values(), *obstacles):
        if culprit.kind == "object" and culprit.obj in parts:
            return culprit.refused.noun
    return ""
