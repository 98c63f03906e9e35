"""Which names a piece of code binds, and which it takes from outside."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, cast, get_args

from jupyter_spawnsafe.syntax.tree import dotted, string_value

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
DefinitionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
ComprehensionNode = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
ScopeNode = FunctionNode | ast.ClassDef | ComprehensionNode
ImportNode = ast.Import | ast.ImportFrom
_INERT = frozenset({ast.Constant, ast.Call, ast.keyword, ast.Assign, ast.Expr, ast.Subscript, ast.BinOp, ast.Tuple})
_SCOPES = frozenset(get_args(ScopeNode))


@dataclass
class Scope:
    bound: dict[str, list[ast.AST]] = field(default_factory=dict)
    """Its own names, each with the nodes that bind or delete it."""
    free: dict[str, ast.Name] = field(default_factory=dict)
    """Names that it or a scope inside it takes from an enclosing function, or else from the module."""
    global_reads: dict[str, ast.Name] = field(default_factory=dict)
    """Names that it or a scope inside it reads under a `global` statement."""
    global_writes: dict[str, ast.AST] = field(default_factory=dict)
    nonlocal_writes: set[str] = field(default_factory=set)
    """Names that it or a scope inside it assigns under a `nonlocal` statement."""
    declared_global: set[str] = field(default_factory=set)
    used: dict[str, ast.Name] = field(default_factory=dict)
    """Every name that it reads, its own too, and those that inner scopes take from it."""
    attributes: set[str] = field(default_factory=set)
    """Attribute names in it and in the scopes inside it."""
    imports: set[str] = field(default_factory=set)
    """Packages that it or a scope inside it imports."""
    yields: bool = False
    awaits: bool = False


def parameters(arguments: ast.arguments) -> list[ast.arg]:
    starred = [parameter for parameter in (arguments.vararg, arguments.kwarg) if parameter]
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *starred]


def defaults(arguments: ast.arguments) -> dict[str, ast.expr]:
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [
        *zip(positional[len(positional) - len(arguments.defaults) :], arguments.defaults, strict=True),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default}


def annotations_of(node: FunctionNode) -> list[ast.expr]:
    found = [parameter.annotation for parameter in parameters(node.args)]
    return [annotation for annotation in (*found, getattr(node, "returns", None)) if annotation]


def imported_name(node: ImportNode, alias: ast.alias) -> str:
    return alias.asname or (alias.name.partition(".")[0] if isinstance(node, ast.Import) else alias.name)


@dataclass(frozen=True)
class MainGuard:
    """An `if` statement with a branch that a worker skips when it imports the module."""

    branch: Literal["body", "orelse"]
    """The branch that only the parent can run. Workers run the other one, and the parent may."""
    is_certain: bool
    """Whether the parent always takes that branch. Behind a second condition it may not."""


def main_guard(node: ast.AST) -> MainGuard | None:
    """Recognise `if __name__ == "__main__":`, also turned round, negated, or joined with other conditions."""
    if not isinstance(node, ast.If):
        return None
    in_worker = _outcome(node.test, "__mp_main__")
    in_parent = _outcome(node.test, "__main__")
    if in_worker is None or in_worker == in_parent:
        return None
    if in_worker:
        return MainGuard("orelse", is_certain=in_parent is False)
    return MainGuard("body", is_certain=in_parent is True)


def is_main_guard(node: ast.AST) -> bool:
    """Whether this is a guard whose body the parent always runs, so that the body can stand in its place."""
    return main_guard(node) == MainGuard("body", is_certain=True)


def _outcome(test: ast.expr, module_name: str) -> bool | None:
    """The truth of a condition where `__name__` is `module_name`. None if it depends on something else."""
    if isinstance(test, ast.Compare):
        return _comparison_outcome(test, module_name)
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        operand = _outcome(test.operand, module_name)
        return None if operand is None else not operand
    if isinstance(test, ast.BoolOp):
        operands = [_outcome(value, module_name) for value in test.values]
        deciding = isinstance(test.op, ast.Or)
        if deciding in operands:
            return deciding
        if None not in operands:
            return not deciding
    return None


def _comparison_outcome(test: ast.Compare, module_name: str) -> bool | None:
    if len(test.ops) != 1:
        return None
    operator, name, other = test.ops[0], test.left, test.comparators[0]
    if dotted(other) == "__name__":
        name, other = other, name
    if dotted(name) != "__name__":
        return None
    if isinstance(operator, ast.In | ast.NotIn) and isinstance(other, ast.Tuple | ast.List | ast.Set):
        accepted = [string_value(element) for element in other.elts]
    elif isinstance(operator, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
        # Neither module name is a part of the other, so `in` between strings asks the same as `==`.
        accepted = [string_value(other)]
    else:
        return None
    # A comparison with another name tells nothing: an imported module has the same one in every process.
    if "__main__" not in accepted or None in accepted:
        return None
    is_negated = isinstance(operator, ast.NotEq | ast.NotIn)
    return (module_name in accepted) != is_negated


def _outer_parts(node: ScopeNode) -> list[ast.AST]:
    """What the enclosing scope evaluates when it reaches `node`."""
    if isinstance(node, ast.ClassDef):
        return [*node.decorator_list, *node.bases, *node.keywords]
    if isinstance(node, FunctionNode):
        return [*getattr(node, "decorator_list", ()), *defaults(node.args).values(), *annotations_of(node)]
    return [node.generators[0].iter]


def _inner_parts(node: ScopeNode) -> list[ast.AST]:
    if isinstance(node, ast.Lambda):
        return [node.body]
    if isinstance(node, DefinitionNode):
        return list(node.body)
    first, *others = node.generators
    results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
    return [first.target, *first.ifs, *others, *results]


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run in the scope where `roots` stand, in source order."""
    stack = list(roots)[::-1]
    while stack:
        node = stack.pop()
        yield node
        kind = type(node)
        if kind in _SCOPES:
            stack += _outer_parts(cast(ScopeNode, node))[::-1]
        elif kind is not ast.Name and kind is not ast.Constant:
            for name in kind._fields[::-1]:
                child = getattr(node, name)
                if type(child) is list:
                    stack += [part for part in child[::-1] if isinstance(part, ast.AST)]
                elif name != "ctx" and isinstance(child, ast.AST):
                    stack.append(child)


def own_statements(root: ast.AST) -> list[ast.stmt]:
    """A statement and those in its suites, but not those in the functions and classes that it defines."""
    found, stack = list[ast.stmt](), [root]
    while stack:
        node = stack.pop()
        if isinstance(node, ast.stmt):
            found.append(node)
        if not isinstance(node, DefinitionNode):
            for name in ("finalbody", "orelse", "handlers", "cases", "body"):
                stack += getattr(node, name, ())[::-1]
    return found


class Scopes:
    """Computes each scope once."""

    def __init__(self) -> None:
        self._inside: dict[ast.AST, Scope] = {}
        self._around: dict[ast.AST, Scope] = {}

    def inside(self, node: ScopeNode) -> Scope:
        if node not in self._inside:
            self._inside[node] = self._build(_inner_parts(node), node)
        return self._inside[node]

    def of_statement(self, node: ast.stmt | ast.expr) -> Scope:
        """What one top-level statement does to the module's names."""
        if node not in self._around:
            self._around[node] = self._build([node], None)
        return self._around[node]

    def _build(self, roots: list[ast.AST], owner: ScopeNode | None) -> Scope:
        scope, nonlocals = Scope(), set[str]()
        inherited: dict[str, ast.Name] = {}
        if isinstance(owner, FunctionNode):
            scope.bound = {parameter.arg: [parameter] for parameter in parameters(owner.args)}
        for node in own_nodes(roots):
            if type(node) in _INERT:
                continue
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                scope.used.setdefault(node.id, node)
                continue
            if isinstance(node, ast.Attribute):
                scope.attributes.add(node.attr)
                continue
            for name in _names_bound_by(node):
                scope.bound.setdefault(name, []).append(node)
            if isinstance(node, ScopeNode):
                self._absorb(scope, node, inherited)
            elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                scope.used.setdefault(node.target.id, node.target)
            elif isinstance(node, ast.Global):
                scope.declared_global.update(node.names)
            elif isinstance(node, ast.Nonlocal):
                nonlocals.update(node.names)
            elif isinstance(node, ImportNode):
                modules = [node.module or ""] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                scope.imports.update(module.partition(".")[0] for module in modules)
            elif isinstance(node, ast.Yield | ast.YieldFrom):
                scope.yields = True
            elif isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith):
                scope.awaits = True
        scope.used = inherited | scope.used
        if owner is None:
            scope.free = scope.used
        else:
            _settle(scope, nonlocals, sees_own_names=not isinstance(owner, ast.ClassDef))
        return scope

    def _absorb(self, scope: Scope, node: ScopeNode, inherited: dict[str, ast.Name]) -> None:
        inner = self.inside(node)
        for name, use in inner.free.items():
            inherited.setdefault(name, use)
        scope.global_reads |= inner.global_reads
        scope.global_writes |= inner.global_writes
        scope.nonlocal_writes |= inner.nonlocal_writes
        scope.attributes |= inner.attributes
        scope.imports |= inner.imports
        if isinstance(node, ComprehensionNode):
            scope.awaits |= inner.awaits or any(generator.is_async for generator in node.generators)
            # `:=` binds outside the comprehension.
            for part in own_nodes(_inner_parts(node)):
                if isinstance(part, ast.NamedExpr):
                    scope.bound.setdefault(part.target.id, []).append(part.target)


def _settle(scope: Scope, nonlocals: set[str], *, sees_own_names: bool) -> None:
    for name in sorted(scope.declared_global):
        if name in scope.bound:
            scope.global_writes[name] = scope.bound.pop(name)[0]
        if name in scope.used:
            scope.global_reads[name] = scope.used[name]
    for name in nonlocals & scope.bound.keys():
        scope.nonlocal_writes.add(name)
        binder = scope.bound.pop(name)[0]
        if isinstance(binder, ast.Name):
            scope.used.setdefault(name, binder)
    # A class body falls back on the outer name, and its methods never see its own.
    hidden = scope.declared_global | (scope.bound.keys() if sees_own_names else set())
    scope.free = {name: use for name, use in scope.used.items() if name not in hidden}


def _names_bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, DefinitionNode):
        return [node.name]
    if isinstance(node, ImportNode):
        return [imported_name(node, alias) for alias in node.names if alias.name != "*"]
    if isinstance(node, ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
        return [node.name] if node.name else []
    if isinstance(node, ast.MatchMapping):
        return [node.rest] if node.rest else []
    return []
