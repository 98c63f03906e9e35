"""Turns lambdas, local functions and local classes into top-level definitions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from jupyter_spawnsafe.analysis.values.abstract import Class, Function, Site, instances
from jupyter_spawnsafe.analysis.values.graph import changes_to, parts_of
from jupyter_spawnsafe.export.plan.blocker import Blocker
from jupyter_spawnsafe.export.plan.blocks import Block
from jupyter_spawnsafe.export.plan.lift import factories, lambda_names
from jupyter_spawnsafe.export.plan.lift.captures import ancestors, check_capture, owner_of
from jupyter_spawnsafe.export.plan.lift.home import Home, Lifted
from jupyter_spawnsafe.export.plan.lift.signature import add_imports, argument_text, def_of_lambda, rewrite_signature
from jupyter_spawnsafe.export.plan.placement import evaluated_names, is_dataclass_part
from jupyter_spawnsafe.export.script_names import snake_case
from jupyter_spawnsafe.syntax.editor import NestedEditor
from jupyter_spawnsafe.syntax.positions import Span
from jupyter_spawnsafe.syntax.scopes import DefinitionNode, FunctionNode, defaults, own_nodes, parameters
from jupyter_spawnsafe.syntax.text import shift
from jupyter_spawnsafe.syntax.tree import all_nodes

__all__ = ["Lifted", "Lifter"]


class _Job(NamedTuple):
    """One definition, and where it stands."""

    site: Site
    around: list[ast.AST]
    block: Block
    text: NestedEditor


class _Captures(NamedTuple):
    """What a definition takes from the code around it, and will not find at the top level."""

    names: list[str]
    """The variables to pass."""
    imports: list[str]
    """The statements to repeat for the others."""


class Lifter:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.lifted: list[Lifted] = []
        self.rewritten: set[ast.AST] = set()
        """Top-level assignments of a lambda, which have become a `def`."""
        self.passed: dict[ast.AST, list[str]] = {}
        """For each definition that was lifted: the variables that it is now given."""
        self._twins: dict[object, tuple[str, Block]] = {}
        self._removed: set[ast.AST] = set()
        """Local definitions that have become globals under their own name."""
        self._outcomes: dict[ast.AST, Blocker | None] = {}

    def lift(self, site: Site) -> None:
        """Edit the code of the definition at `site`, or raise the reason why that cannot be proved right."""
        if site.node not in self._outcomes:
            self._outcomes[site.node] = Blocker(site, "this and another local definition use each other")
            try:
                self._lift(site)
                self._outcomes[site.node] = None
            except Blocker as blocker:
                self._outcomes[site.node] = blocker
        if failure := self._outcomes[site.node]:
            raise failure

    def _lift(self, site: Site) -> None:
        node, around = site.node, ancestors(site)
        job = _Job(site, around, self.home.block_of(site, around), self.home.texts.of(site.cell))
        if not isinstance(node, FunctionNode | ast.ClassDef):
            raise Blocker(site, "this type is made by a call, and pickle cannot find it by its name")
        for made in self.home.made(node):
            if made.inspected:
                raise Blocker(made.inspected, f"this could tell if the definition at {site.place} were moved")
            if made.changes:
                raise Blocker(made.changes[0].site, f"this changes the local definition at {site.place}")
        _check_context(site, around)
        if isinstance(node, ast.ClassDef):
            self._lift_class(job, node)
        else:
            self._lift_function(job, node)

    def _lift_function(self, job: _Job, node: FunctionNode) -> None:
        """Make a top-level function, which a `partial` gives the captured variables and the computed defaults."""
        home, text = self.home, job.text
        captured, imports = self._captures(job, home.scopes.inside(node).free)
        passed = defaults(node.args)
        if all(map(_is_immutable, passed.values())):
            passed = {}
        if captured == [getattr(node, "name", "")] and not passed and self._keeps_name(job):
            captured = []  # It only calls itself.
        self._check_function(job, node, captured, passed)
        self.passed[node] = captured
        needs_partial = bool(captured or passed)
        if isinstance(node, ast.Lambda) and not needs_partial and not imports and self._rewrite_assignment(job, node):
            return
        partial = home.partial(job.block) if needs_partial else ""

        def reference(name: str) -> str:
            if not needs_partial:
                return name
            keywords = [f"{key}={argument_text(text, value)}" for key, value in passed.items()]
            return f"{partial}({', '.join([name, *captured, *keywords])})"

        if isinstance(node, ast.Lambda):
            name = self._define_lambda(job, node, _Captures(captured, imports), no_defaults=bool(passed))
            text.replace(text.span(node), lambda: reference(name))
        else:
            _, moved_text = self._move(job, node, reference if needs_partial else None)
            rewrite_signature(home, job.block, node, captured, passed)
            add_imports(text, node, imports)
            self.lifted.append(Lifted(job.block, moved_text))

    def _define_lambda(self, job: _Job, node: ast.Lambda, captures: _Captures, *, no_defaults: bool) -> str:
        """Give the name of a `def` for the lambda. One that is written twice, as for training and test, gets one."""
        twin = ast.dump(node), *map(tuple, captures), id(job.block.cell)
        if twin in self._twins:
            name, earlier_block = self._twins[twin]
            if earlier_block.span <= job.block.span and "#" not in job.text.render(job.text.span(node)):
                return name
        name = self.home.new_name("", self.home.names_for(node, job.around))
        self._twins[twin] = name, job.block

        def definition() -> str:
            return def_of_lambda(self.home, job.text, node, name, *captures, no_defaults=no_defaults)

        self.lifted.append(Lifted(job.block, definition))
        return name

    def _captures(self, job: _Job, names: Iterable[str]) -> _Captures:
        """Those of the names that it captures, once the definitions among them have been lifted where they can be."""
        captures = _Captures([], [])
        for name in names:
            owner = owner_of(name, job.site.node, job.around, self.home.scopes)
            binders = self.home.scopes.inside(owner).bound[name] if owner else self.home.parent_only(name)
            if not binders:
                continue
            binder, *others = binders
            if not others and binder is not job.site.node and self.home.made(binder):
                assert isinstance(binder, DefinitionNode)
                with suppress(Blocker):
                    self.lift(Site(job.site.cell, binder))
            if not others and (statement := self.home.import_of(job.site, name, binder)):
                captures.imports.append(statement)
            elif binder not in self._removed:
                captures.names.append(name)
        return captures

    def _check_captures(self, job: _Job, captured: list[str]) -> None:
        for name in captured:
            if owner_of(name, job.site.node, job.around, self.home.scopes):
                check_capture(name, job.site, job.around, self.home.scopes)
            self.home.check_passed(job.site, name, job.around)

    def _check_function(self, job: _Job, node: FunctionNode, captured: list[str], passed: dict[str, ast.expr]) -> None:
        site, signature = job.site, node.args
        copies = [made for made in self.home.made(node) if isinstance(made, Function)]
        self._check_captures(job, captured)
        if any(made.wraps for made in copies):
            raise Blocker(site, "this has taken another function's name")
        if (captured or passed) and any(made.bound_as_method for made in copies):
            raise Blocker(site, "this closure is used as a method, and a `partial` does not bind `self`")
        if (captured or passed) and (tests := [made.type_tested for made in copies if made.type_tested]):
            raise Blocker(tests[0], f"this could tell the closure at {site.place} from a `partial`")
        for made in copies:
            if made.deep_copied and _holds_state(made, captured):
                raise Blocker(made.deep_copied, f"this shares the closure at {site.place}, and would copy a `partial`")
        for name in passed:
            self.home.check_default(site, name)
        positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        if passed and signature.defaults:
            required = len(positional) - len(signature.defaults)
            overridden = any(made.most_positional > required for made in copies)
            if overridden or signature.vararg or required < len(signature.posonlyargs):
                raise Blocker(site, "this has a computed default that a caller may give by position")

    def _rewrite_assignment(self, job: _Job, node: ast.Lambda) -> bool:
        """Turn a top-level `name = lambda ...` into a `def` of that name, and say whether it was one."""
        statement, text = job.block.node, job.text
        if not (isinstance(statement, ast.Assign) and statement.value is node and len(statement.targets) == 1):
            return False
        target = statement.targets[0]
        if not (isinstance(target, ast.Name) and self.home.take_as_definition(statement, target.id)):
            return False
        margin = text.margin(text.start(statement))
        text.replace(text.span(statement), lambda: def_of_lambda(self.home, text, node, target.id, margin=margin))
        self.rewritten.add(statement)
        return True

    def _keeps_name(self, job: _Job) -> bool:
        """Whether it can simply move: nothing else has its name, and its place needs no `pass`."""
        node = job.site.node
        owner = next((part for part in job.around if isinstance(part, FunctionNode | ast.ClassDef)), None)
        if not isinstance(node, DefinitionNode) or isinstance(owner, ast.ClassDef):
            return False
        suites = (getattr(job.around[0], field, []) for field in ("body", "orelse", "finalbody"))
        suite = next(suite for suite in suites if node in suite)
        has_company = any(other is not node and other not in self._removed for other in suite)
        return has_company and self.home.is_free_at_top(node.name)

    def _move(
        self, job: _Job, node: DefinitionNode, reference: Callable[[str], str] | None
    ) -> tuple[str, Callable[[], str]]:
        """Take a definition out of its function, leaving what binds its name there. Give its new name and its text."""
        text, span = job.text, _whole(job.text, node)
        if not reference and self._keeps_name(job):
            self._removed.add(node)
            if self.home.moves_comments:
                span = text.with_comments_above(span[0]), span[1]
            text.remove(span)
            name = self.home.names.take(node.name)
        else:
            owner = lambda_names.owner_name(job.around)
            prefix = owner.title().replace("_", "") if isinstance(node, ast.ClassDef) else f"{owner}_"
            plain = node.name.lstrip("_") or "function"
            name = self.home.new_name(plain, [f"apply_{plain}" if plain in owner else f"{prefix}{plain}".lstrip("_")])
            text.replace(span, lambda: f"{node.name} = {reference(name) if reference else name}")
            text.replace(text.name_span(node), name)
        return name, lambda: self.home.at_margin(text, span, node)

    def _lift_class(self, job: _Job, node: ast.ClassDef) -> None:
        site, scopes = job.site, self.home.scopes
        copies = [made for made in self.home.made(node) if isinstance(made, Class)]
        if any(cls.frame.kind == "class" for cls in copies):
            raise Blocker(site, "this class stands inside a local class")
        outside = [name for name in scopes.of_statement(node).free if name != node.name]
        captures = self._captures(job, outside)
        calls = [part for part in own_nodes([node, *node.body]) if isinstance(part, ast.Call)]
        if any(map(_has_hooks, copies)) or not all(map(is_dataclass_part, calls)):
            raise Blocker(site, f"the local class `{node.name}` runs code as it is defined")
        if changes := changes_to(copies):
            raise Blocker(changes[0].site, f"this changes the local class `{node.name}`")
        evaluated = [
            name
            for name in dict.fromkeys(use.id for use in evaluated_names(node))
            if name in outside and name not in captures.names and not owner_of(name, node, job.around, scopes)
        ]
        if captures.names or captures.imports:
            self._check_captures(job, captures.names)
            factories.check_factory(site, copies, captures.names, self.home.programs)
            self._make_again(job, node, captures, evaluated)
        else:
            self._move_class(job, node, evaluated)
        self.passed[node] = captures.names

    def _move_class(self, job: _Job, node: ast.ClassDef, evaluated: list[str]) -> None:
        needs = dict.fromkeys(self.home.provide_for_class(job.site, evaluated, job.block))
        for earlier in self.lifted:
            if earlier.block is job.block:  # It may derive from a class that was lifted just before.
                needs |= dict.fromkeys(earlier.needs)
        name, moved_text = self._move(job, node, None)
        suffix = ""
        if name != node.name:
            suffix = f"\n\n\n{name}.__name__ = {self.home.literal(node.name)}"
            for use in all_nodes(node):
                if isinstance(use, ast.Name) and use.id == node.name:
                    job.text.replace(job.text.span(use), name)
        self.lifted.append(Lifted(job.block, lambda: moved_text() + suffix, tuple(needs)))

    def _make_again(self, job: _Job, node: ast.ClassDef, captures: _Captures, evaluated: list[str]) -> None:
        """Let a class's instances call its factory as they load. A class that has no pure factory is given one."""
        home, text = self.home, job.text
        factory = factories.pure_factory(node, job.around, captures.names)
        home.provide_for_factory(job.site, evaluated, factory)
        stem = snake_case(node.name)
        if factory:
            factory_name, arguments = factory.name, [parameter.arg for parameter in parameters(factory.args)]
        else:
            factory_name, arguments = home.new_name("", [f"make_{stem}_class"]), captures.names
            head = f"def {factory_name}({', '.join(arguments)}):"
            span = _whole(text, node)
            text.replace(span, f"{node.name} = {factory_name}({', '.join(arguments)})")

            def definition() -> str:
                body = [*captures.imports, f"{home.at_margin(text, span, node)}\n", f"return {node.name}"]
                return "\n".join([head, shift("\n".join(body), "", home.indent)])

            self.lifted.append(Lifted(job.block, definition))
        maker = home.new_name("", [f"new_{stem}"])
        lineages = [ancestor for made in home.made(node) if isinstance(made, Class) for ancestor in made.lineage]
        has_getstate = any("__getstate__" in ancestor.attrs for ancestor in lineages)
        factories.add_reduce(text, node, maker, arguments, home.indent, has_getstate=has_getstate)
        self.lifted.append(
            Lifted(job.block, lambda: factories.def_of_maker(maker, factory_name, arguments, home.indent))
        )


def _check_context(site: Site, around: list[ast.AST]) -> None:
    decorators = getattr(site.node, "decorator_list", [])
    if not all(map(is_dataclass_part, decorators)) or getattr(site.node, "type_params", None):
        raise Blocker(site, "a decorated or generic local definition cannot be moved as it is")
    if any(isinstance(node, ast.JoinedStr) for node in around):
        raise Blocker(site, "this stands inside an f-string")
    if any(isinstance(node, ast.ClassDef) for node in around) and not isinstance(site.node, ast.ClassDef):
        words = (getattr(node, "attr", None) or getattr(node, "id", "") for node in all_nodes(site.node))
        if any(word in ("super", "__class__") or _is_private(word) for word in words):
            raise Blocker(site, "this uses `super()` or a private name, which work only inside their class")


def _holds_state(function: Function, captured: list[str]) -> bool:
    """Whether a copy of what it captures, or of a default, may come to differ from the original."""
    held = [obj for name in captured for obj in factories.values_of(function, name)]
    held += function.targets("default")
    return any(obj.cls or obj.changes for obj in instances(parts_of(held)))


def _has_hooks(cls: Class) -> bool:
    return bool(cls.metaclass) or any("__init_subclass__" in ancestor.attrs for ancestor in cls.lineage[1:])


def _is_private(name: str) -> bool:
    """Whether Python mangles it inside a class."""
    return name.startswith("__") and not name.endswith("__")


def _whole(text: NestedEditor, node: ast.stmt) -> Span:
    """A statement with the comment that ends its last line."""
    return text.start(node), text.with_comment(text.end(node))


def _is_immutable(node: ast.expr) -> bool:
    return all(isinstance(part, ast.Constant | ast.Tuple | ast.UnaryOp | ast.USub) for part in all_nodes(node))
