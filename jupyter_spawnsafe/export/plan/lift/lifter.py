"""Turns lambdas, local functions and local classes into top-level definitions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from jupyter_spawnsafe.analysis.facts import Effects
from jupyter_spawnsafe.analysis.values.abstract import Class, Definition, Function, Site
from jupyter_spawnsafe.analysis.values.graph import changes_to
from jupyter_spawnsafe.export.edits import Texts
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.blocks import Block
from jupyter_spawnsafe.export.plan.lift import lambda_names
from jupyter_spawnsafe.export.plan.lift.captures import ancestors, check_capture
from jupyter_spawnsafe.export.plan.lift.signature import argument_text, def_of_lambda, rewrite_signature
from jupyter_spawnsafe.export.plan.placement import Placement, Proof, evaluated_names, is_dataclass_part
from jupyter_spawnsafe.export.script_names import ScriptNames
from jupyter_spawnsafe.syntax.editor import NestedEditor
from jupyter_spawnsafe.syntax.positions import Span
from jupyter_spawnsafe.syntax.scopes import (
    DefinitionNode,
    FunctionNode,
    defaults,
    own_nodes,
)
from jupyter_spawnsafe.syntax.text import literal


@dataclass(frozen=True)
class Lifted:
    """A new top-level definition, which goes before the block that it came out of."""

    block: Block
    text: Callable[[], str]
    needs: tuple[ast.AST, ...] = ()


class Lifter:
    def __init__(self, placement: Placement, texts: Texts, names: ScriptNames) -> None:
        self.placement, self.facts, self.texts, self.names = placement, placement.facts, texts, names
        self.lifted: list[Lifted] = []
        self.rewritten: set[ast.AST] = set()
        """Top-level assignments of a lambda, which have become a `def`."""
        self._twins: dict[object, tuple[str, Block]] = {}
        self._removed: set[ast.AST] = set()
        """Local definitions that have become globals under their own name."""
        self._outcomes: dict[ast.AST, Blocker | None] = {}

    def lift(self, definition: Definition) -> None:
        """Edit the script, or raise the reason why that cannot be proved right."""
        node = definition.site.node
        if node not in self._outcomes:
            self._outcomes[node] = Blocker(definition.site, "this and another local definition use each other")
            try:
                self._lift(definition)
                self._outcomes[node] = None
            except Blocker as blocker:
                self._outcomes[node] = blocker
        if failure := self._outcomes[node]:
            raise failure

    def _lift(self, definition: Definition) -> None:
        site = definition.site
        if definition.frame.module is not self.facts.main:
            raise Blocker(site, f"this belongs to the module `{definition.frame.module.name}`, which is not rewritten")
        if isinstance(site.node, ast.Call):
            raise Blocker(site, "this type is made by a call, and pickle cannot find it by its name")
        around = ancestors(site)
        block = next(self.placement.outline.owner[node] for node in around if node in self.placement.outline.owner)
        for made in self.facts.definitions[site.node]:
            if made.inspected:
                raise Blocker(made.inspected, f"this could tell if the definition at {site.place} were moved")
            if made.changes:
                raise Blocker(made.changes[0].site, f"this changes the local definition at {site.place}")
        self._check_context(site, around)
        if isinstance(definition, Function):
            self._lift_function(definition, around, block)
        elif isinstance(definition, Class):
            self._lift_class(definition, around, block)

    def _check_context(self, site: Site, around: list[ast.AST]) -> None:
        decorators = getattr(site.node, "decorator_list", [])
        if not all(map(is_dataclass_part, decorators)) or getattr(site.node, "type_params", None):
            raise Blocker(site, "a decorated or generic local definition cannot be moved as it is")
        if any(isinstance(node, ast.JoinedStr) for node in around):
            raise Blocker(site, "this stands inside an f-string")
        if any(isinstance(node, ast.ClassDef) for node in around) and not isinstance(site.node, ast.ClassDef):
            words = (getattr(node, "attr", None) or getattr(node, "id", "") for node in ast.walk(site.node))
            if any(word in ("super", "__class__") or _is_private(word) for word in words):
                raise Blocker(site, "this uses `super()` or a private name, which work only inside their class")

    def _lift_function(self, function: Function, around: list[ast.AST], block: Block) -> None:
        """Make a top-level function, which a `partial` gives the captured variables and the computed defaults."""
        node, text = function.node, self.texts.of(function.site.cell)
        captured = self._still_local(function, function.scope.free)
        passed = defaults(node.args)
        if all(map(_is_immutable, passed.values())):
            passed = {}
        if captured == [getattr(node, "name", "")] and not passed and self._keeps_name(node, around):
            captured = []  # It only calls itself.
        self._check_function(function, captured, passed, around)
        needs_partial = bool(captured or passed)
        if isinstance(node, ast.Lambda) and not needs_partial and self._rewrite_assignment(node, block, text):
            return
        partial = self.names.imported("functools", "partial") if needs_partial else ""

        def reference(name: str) -> str:
            if not needs_partial:
                return name
            keywords = [f"{key}={argument_text(text, value)}" for key, value in passed.items()]
            return f"{partial}({', '.join([name, *captured, *keywords])})"

        if isinstance(node, ast.Lambda):
            name = self._define_lambda(node, around, block, captured, no_defaults=bool(passed))
            text.replace(text.span(node), lambda: reference(name))
        else:
            self._move(node, around, text, reference if needs_partial else None)
            rewrite_signature(self.names, node, text, captured, passed)
            self.lifted.append(Lifted(block, lambda: text.statement(_whole(text, node), moved=True)))

    def _define_lambda(
        self, node: ast.Lambda, around: list[ast.AST], block: Block, captured: list[str], *, no_defaults: bool
    ) -> str:
        """Give the name of a `def` for the lambda. One that is written twice, as for training and test, gets one."""
        text = self.texts.of(block.cell)
        twin = ast.dump(node), tuple(captured), id(block.cell)
        if twin in self._twins:
            name, earlier_block = self._twins[twin]
            if earlier_block.span <= block.span and "#" not in text.render(text.span(node)):
                return name
        name = self.names.fresh(*lambda_names.candidates(node, around))
        self._twins[twin] = name, block
        self.lifted.append(Lifted(block, lambda: def_of_lambda(text, node, name, captured, no_defaults)))
        return name

    def _still_local(self, user: Definition, names: Iterable[str]) -> list[str]:
        """Those of the names that it captures, once the definitions among them have been lifted where they can be."""
        captured = []
        for name in names:
            if frame := user.frame.owner_of(name):
                binder, *others = frame.scope.bound[name]
                if not others and binder is not user.site.node and binder in self.facts.definitions:
                    with suppress(Blocker):
                        self.lift(self.facts.definitions[binder][-1])
                if binder not in self._removed:
                    captured.append(name)
        return captured

    def _check_function(
        self, function: Function, captured: list[str], passed: dict[str, ast.expr], around: list[ast.AST]
    ) -> None:
        site, signature = function.site, function.node.args
        copies = [made for made in self.facts.definitions[site.node] if isinstance(made, Function)]
        for name in captured:
            check_capture(name, site, around, self.facts.scopes)
        if any(made.wraps for made in copies):
            raise Blocker(site, "this has taken another function's name")
        if (captured or passed) and any(made.bound_as_method for made in copies):
            raise Blocker(site, "this closure is used as a method, and a `partial` does not bind `self`")
        positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        if passed and signature.defaults:
            required = len(positional) - len(signature.defaults)
            overridden = any(made.most_positional > required for made in copies)
            if overridden or signature.vararg or required < len(signature.posonlyargs):
                raise Blocker(site, "this has a computed default that a caller may give by position")

    def _rewrite_assignment(self, node: ast.Lambda, block: Block, text: NestedEditor) -> bool:
        """Turn a top-level `name = lambda ...` into a `def` of that name, and say whether it was one."""
        statement = block.node
        if not (isinstance(statement, ast.Assign) and statement.value is node and len(statement.targets) == 1):
            return False
        target = statement.targets[0]
        if not (isinstance(target, ast.Name) and self.placement.is_settled(target.id)):
            return False
        self.placement.demand(statement)
        text.replace(
            text.span(statement),
            lambda: def_of_lambda(text, node, target.id, [], False, text.margin(text.start(statement))),
        )
        self.rewritten.add(statement)
        return True

    def _keeps_name(self, node: ast.AST, around: list[ast.AST]) -> bool:
        """Whether it can simply move: nothing else has its name, and its place needs no `pass`."""
        owner = next((part for part in around if isinstance(part, FunctionNode | ast.ClassDef)), None)
        if not (isinstance(node, DefinitionNode) and isinstance(owner, FunctionNode)):
            return False
        is_unique = len(self.names.uses(node.name)) == 1 and not self.placement.is_read_as_global(node.name)
        suites = (getattr(around[0], field, []) for field in ("body", "orelse", "finalbody"))
        suite = next(suite for suite in suites if node in suite)
        return is_unique and any(other is not node and other not in self._removed for other in suite)

    def _move(
        self, node: DefinitionNode, around: list[ast.AST], text: NestedEditor, reference: Callable[[str], str] | None
    ) -> str:
        """Take a definition out of its function, leaving what binds its name there. Give its new name."""
        if not reference and self._keeps_name(node, around):
            self._removed.add(node)
            text.remove(_whole(text, node))
            return self.names.take(node.name)
        owner = lambda_names.owner_name(around)
        prefix = owner.title().replace("_", "") if isinstance(node, ast.ClassDef) else f"{owner}_"
        plain = node.name.lstrip("_") or "function"
        name = self.names.fresh(f"apply_{plain}" if plain in owner else f"{prefix}{plain}".lstrip("_"))
        text.replace(_whole(text, node), lambda: f"{node.name} = {reference(name) if reference else name}")
        text.replace(text.name_span(node), name)
        return name

    def _lift_class(self, cls: Class, around: list[ast.AST], block: Block) -> None:
        site, node, text = cls.site, cls.site.node, self.texts.of(cls.site.cell)
        assert isinstance(node, ast.ClassDef)
        if cls.frame.kind == "class":
            raise Blocker(site, "this class stands inside a local class")
        outside = [name for name in self.facts.scopes.of_statement(node).free if name != node.name]
        if captured := self._still_local(cls, outside):
            raise Blocker(site, f"the local class `{node.name}` uses `{captured[0]}`, which is known only at run time")
        calls = [part for part in own_nodes([node, *node.body]) if isinstance(part, ast.Call)]
        has_hooks = cls.metaclass or any("__init_subclass__" in ancestor.attrs for ancestor in cls.lineage[1:])
        if has_hooks or not all(map(is_dataclass_part, calls)):
            raise Blocker(site, f"the local class `{node.name}` runs code as it is defined")
        if changes := changes_to(self.facts.definitions[node]):
            raise Blocker(changes[0].site, f"this changes the local class `{node.name}`")
        proof = Proof()
        evaluated = dict.fromkeys(use.id for use in evaluated_names(node))
        for name in evaluated:
            if name not in outside or cls.frame.owner_of(name):
                continue
            if name in self.facts.bindings and not self.placement.is_settled(name):
                raise Blocker(site, f"the local class `{node.name}` needs `{name}`, which has several meanings")
            self.placement.need_name(name, node, Effects(cls.allocated), proof)
        for needed in proof.needs:
            self.placement.demand(needed)
        for earlier in self.lifted:
            if earlier.block is block:  # It may derive from a class that was lifted just before.
                proof.needs |= dict.fromkeys(earlier.needs)
        name = self._move(node, around, text, None)
        suffix = ""
        if name != node.name:
            suffix = f"\n\n\n{name}.__name__ = {literal(node.name)}"
            for use in ast.walk(node):
                if isinstance(use, ast.Name) and use.id == node.name:
                    text.replace(text.span(use), name)
        self.lifted.append(
            Lifted(block, lambda: text.statement(_whole(text, node), moved=True) + suffix, tuple(proof.needs))
        )


def _is_private(name: str) -> bool:
    """Whether Python mangles it inside a class."""
    return name.startswith("__") and not name.endswith("__")


def _whole(text: NestedEditor, node: ast.stmt) -> Span:
    """A statement with the comment that ends its last line."""
    return text.start(node), text.with_comment(text.end(node))


def _is_immutable(node: ast.expr) -> bool:
    return all(
        isinstance(part, ast.Constant | ast.Tuple | ast.UnaryOp | ast.USub | ast.Load) for part in ast.walk(node)
    )
